"""Stores events, and correlates those that contain a drone into alarms."""

from collections.abc import Callable, Sequence
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from shared.alerts import has_advisory, is_alert
from shared.messages import Event
from workstation.db.models.detections import Detection, EventRecord
from workstation.services.advisories.recording import record_advisories
from workstation.services.alarms.correlation import correlate_incursion
from workstation.services.alarms.drops import record_drops
from workstation.services.cameras.drills import record_drill_completion
from workstation.services.cameras.entity_resolver import EntityResolver
from workstation.services.detections.node_clock import NodeClock, get_last_detection_time
from workstation.services.detections.storage import ResolvedEvent, insert_events
from workstation.services.evidence.media import (
    SnapshotHashes,
    attach_clip_to_alarms,
    create_snapshot,
    find_event_snapshot,
)
from workstation.services.ingest.aircraft_tracks import name_aircraft_tracks, remove_aircraft_tracks
from workstation.services.ingest.incursion_reports import iter_incursion_reports
from workstation.services.ingest.parsing import ValidMessage
from workstation.services.ptz.identifications import record_identifications


def store_events(
    session: Session, *, valid_messages: Sequence[ValidMessage], resolver: EntityResolver
) -> None:
    """Store the events among `valid_messages`, and raise or update their alarms and advisories.

    Idempotent: a duplicate adds nothing, except a snapshot that could not be stored the first time.
    """
    events = [
        (valid_message, valid_message.message)
        for valid_message in valid_messages
        if isinstance(valid_message.message, Event)
    ]
    resolved_events = [
        _resolve_event(event, valid_message.node, valid_message.received_at, resolver)
        for valid_message, event in events
    ]
    for (valid_message, event), resolved_event, inserted_id in zip(
        events, resolved_events, insert_events(session, resolved_events), strict=True
    ):
        if inserted_id and resolver.has_adsb_receiver:
            name_aircraft_tracks(session, event_id=inserted_id, now=valid_message.received_at)
        if valid_message.snapshot_hashes or (inserted_id and (is_alert(event) or has_advisory(event))):
            record_query = select(EventRecord).filter_by(
                node_id=resolver.node_ids[valid_message.node], uid=event.id
            )
            record = session.scalars(record_query).one()
            if inserted_id or not find_event_snapshot(session, event=record):
                to_server_time = (
                    resolved_event.to_server_time
                    if inserted_id
                    else _reconstruct_node_clock(session, event, record).to_server_time
                )
                _process_alert_event(
                    session,
                    event,
                    record,
                    valid_message.snapshot_hashes,
                    to_server_time,
                    valid_message.received_at,
                    has_adsb_receiver=resolver.has_adsb_receiver,
                )
        if inserted_id:
            record_identifications(session, event=event, event_id=inserted_id, now=valid_message.received_at)


def _resolve_event(event: Event, node_name: str, now: datetime, resolver: EntityResolver) -> ResolvedEvent:
    node_clock = NodeClock.from_event(event, now)
    entity_ids = (
        resolver.node_ids[node_name],
        resolver.camera_ids[node_name, event.camera],
        resolver.get_area_id(node_name, event.camera, event.area),
    )
    return ResolvedEvent(event, *entity_ids, node_clock.sent_at, now, node_clock.to_server_time)


def _reconstruct_node_clock(session: Session, event: Event, record: EventRecord) -> NodeClock:
    """Return a clock that maps a duplicate `event` to the times stored for `record`, its first copy.

    The node's clock may have been stepped between the two copies.
    """
    last_stored_time = session.scalars(
        select(func.max(Detection.time)).where(Detection.event_id == record.id)
    ).one()
    return NodeClock(
        get_last_detection_time(event) + (record.received_at - last_stored_time), record.received_at
    )


def _process_alert_event(
    session: Session,
    event: Event,
    record: EventRecord,
    snapshot_hashes: SnapshotHashes | None,
    to_server_time: Callable[[datetime], datetime],
    now: datetime,
    *,
    has_adsb_receiver: bool,
) -> None:
    snapshot = None
    if event.snapshot and snapshot_hashes:
        snapshot_time = to_server_time(event.snapshot.time)
        snapshot = create_snapshot(
            session, event=record, snapshot=event.snapshot, hashes=snapshot_hashes, time=snapshot_time
        )
    if has_adsb_receiver:
        event = remove_aircraft_tracks(session, event, record, now)
    for report in iter_incursion_reports(session, event, record, snapshot, to_server_time):
        correlate_incursion(session, report=report, now=now)
    record_drops(session, event=event, record=record, to_server_time=to_server_time, now=now)
    record_advisories(
        session, event=event, record=record, snapshot=snapshot, to_server_time=to_server_time, now=now
    )
    if snapshot:
        attach_clip_to_alarms(session, event=record, now=now)
    if event.drill:
        record_drill_completion(session, uid=event.drill, camera=record.camera, now=now)
