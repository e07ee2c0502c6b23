"""Creates and extends advisories from events, and decides which of them notify."""

from collections.abc import Callable
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from shared.alerts import is_advisory
from shared.messages import Event
from workstation.db.models.advisories import Advisory
from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.cameras import Area
from workstation.db.models.detections import EventRecord, Track
from workstation.db.models.evidence import Snapshot
from workstation.db.models.outputs import Delivery, Output
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.advisories.queries import build_active_condition
from workstation.services.suppressions import find_suppression_reason, list_overlapping_suppressions

# These limits keep a flock of gulls below ISA-18.2's flood rate of 10 alarms in 10 minutes.
AREA_NOTIFICATION_INTERVAL = timedelta(minutes=2)
SITE_NOTIFICATION_WINDOW = timedelta(minutes=10)
MAX_SITE_NOTIFICATIONS = 10
CONCURRENT_DRONE_AGE = timedelta(seconds=3)  # Each camera reports once a second.


def record_advisories(
    session: Session,
    *,
    event: Event,
    record: EventRecord,
    snapshot: Snapshot | None,
    to_server_time: Callable[[datetime], datetime],
    now: datetime,
) -> None:
    """Create or extend an advisory for each unidentified track of `event`, which is stored as `record`.

    Idempotent, and independent of the order of events. Call it after the event's drones are correlated.
    """
    detections_by_uid = {
        track.id: detections
        for track in event.tracks
        if (detections := sorted(filter(is_advisory, track.detections), key=lambda item: item.time))
    }
    if not detections_by_uid or event.drill:
        return
    query = select(Track.id, Track.uid, Advisory).outerjoin(Advisory, Advisory.track_id == Track.id)
    rows = session.execute(
        query.where(Track.camera_id == record.camera_id, Track.uid.in_(detections_by_uid)).order_by(Track.id)
    ).all()
    event_time = to_server_time(max(detections[-1].time for detections in detections_by_uid.values()))
    suppression_reason = _find_suppression_reason(session, record, len(rows), event_time)
    for track_id, uid, advisory in rows:
        detections = detections_by_uid[uid]
        started_at, last_seen_at = to_server_time(detections[0].time), to_server_time(detections[-1].time)
        if advisory is None:
            advisory = Advisory(
                track_id=track_id,
                camera_id=record.camera_id,
                started_at=started_at,
                last_seen_at=last_seen_at,
            )
            session.add(advisory)
        advisory.started_at = min(advisory.started_at, started_at)
        if last_seen_at >= advisory.last_seen_at:
            advisory.last_seen_at, advisory.box = last_seen_at, list(detections[-1].box)
            advisory.width, advisory.height = record.width, record.height
            advisory.area_id, advisory.simulated = record.area_id, record.simulated
            advisory.suppressed_by = suppression_reason
        if snapshot and _rank_snapshot(snapshot, uid) > _rank_snapshot(advisory.snapshot, uid):
            advisory.snapshot = snapshot
    session.flush()
    _notify_if_due(session, record, [track_id for track_id, _, _ in rows], now)


def _find_suppression_reason(
    session: Session, record: EventRecord, object_count: int, time: datetime
) -> str | None:
    """Count each unidentified object as a drone, so that an authorised flight silences no extra object."""
    # A flight with serial numbers covers only drones that are identified.
    windows = [
        window for window in list_overlapping_suppressions(session, time, time) if not window.serial_numbers
    ]
    if not windows:
        return None
    drone_count = session.scalar(
        select(func.max(Alarm.drone_count)).where(
            Alarm.ongoing,
            Alarm.area_id == record.area_id,
            Alarm.kind == DRONE_KIND,
            Alarm.suppressed_by.is_distinct_from("zone"),
            Alarm.last_seen_at > time - CONCURRENT_DRONE_AGE,
        )
    )
    return find_suppression_reason(
        windows,
        area_id=record.area_id,
        camera_id=record.camera_id,
        drone_count=object_count + (drone_count or 0),
        time=time,
    )


def _rank_snapshot(snapshot: Snapshot | None, track_uid: str) -> tuple[bool, float]:
    """Return a sort key: a snapshot whose crop has the track is best, then the latest that has it at all."""
    boxes = [item["box"] for item in (snapshot.objects if snapshot else ()) if item["track"] == track_uid]
    if not snapshot or not boxes:
        return False, float("-inf")
    left, top, width, height = snapshot.crop_box or (0, 0, -1, -1)
    return 0 <= boxes[0][0] - left <= width and 0 <= boxes[0][1] - top <= height, snapshot.time.timestamp()


def _notify_if_due(session: Session, record: EventRecord, track_ids: list[int], now: datetime) -> None:
    """Notify of one active advisory among `track_ids` that has not notified, if the rate limits allow.

    An advisory that a limit holds back is tried again with each of its events.
    """
    advisory = session.scalar(
        select(Advisory)
        .filter_by(notified_at=None, suppressed_by=None)
        .where(Advisory.track_id.in_(track_ids), build_active_condition(now))
        .order_by(Advisory.snapshot_id.is_(None), Advisory.id)
        .limit(1)
    )
    if advisory is None:
        return
    # A simulated camera must not use up a real camera's notifications.
    recent_notifications = session.execute(
        select(Advisory.area_id, Advisory.notified_at).where(
            Advisory.notified_at > now - SITE_NOTIFICATION_WINDOW,
            Advisory.notified_at <= now + SITE_NOTIFICATION_WINDOW,  # The clock may have been set back.
            Advisory.simulated == record.simulated,
        )
    ).all()
    if len(recent_notifications) >= MAX_SITE_NOTIFICATIONS or any(
        area_id == advisory.area_id and time and abs(now - time) < AREA_NOTIFICATION_INTERVAL
        for area_id, time in recent_notifications
    ):
        return
    advisory.notified_at = now
    area_name = session.get_one(Area, advisory.area_id).name
    for output_id, fields in session.execute(select(Output.id, Output.filter).filter_by(enabled=True)).all():
        output_filter = OutputFilter.model_construct(**fields)
        if output_filter.advisories and output_filter.matches_area(area_name, simulated=advisory.simulated):
            session.add(
                Delivery(
                    output_id=output_id, advisory_id=advisory.id, notification_type="advisory", queued_at=now
                )
            )
