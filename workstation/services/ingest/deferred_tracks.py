"""Resolves the brief tracks that ingest deferred because another camera's report could still link them.

A track that has ended causes no further event, so the alarm timers make the decision.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import DRONE_KIND, MAX_INCURSION_GAP, Alarm, AlarmTrack, alarm_events
from workstation.db.models.detections import Detection, EventRecord
from workstation.schemas.changes import ChangeType
from workstation.services.alarms.drone_count import DEBOUNCE_DURATION, TimeSpan
from workstation.services.alarms.reopening import reopen_alarm
from workstation.services.alarms.sightings import show_sighting
from workstation.services.alarms.track_linking import MAX_REPORT_DELAY, TrackLinker
from workstation.services.changes import record_alarm_change
from workstation.services.geolocation.identity import TrackBearings

BRIEF_TRACK_REASON = "Briefly confirmed as a drone, and not linked to another camera's track"


def plan_deferred_track_actions(
    session: Session, alarm: Alarm, now: datetime
) -> Iterator[Callable[[], None]]:
    """Yield an action for each deferred track of `alarm` whose last event is `MAX_REPORT_DELAY` old."""
    if alarm.kind != DRONE_KIND or alarm.suppressed_by or len(alarm.cameras) < 2:
        return
    unlinked_query = (
        select(Detection.track_id, func.max(Detection.event_id))
        .add_columns(func.min(Detection.time), func.max(Detection.time))
        .join(alarm_events, alarm_events.c.event_id == Detection.event_id)
        .where(
            alarm_events.c.alarm_id == alarm.id,
            alarm_events.c.seen_at >= alarm.last_seen_at - MAX_INCURSION_GAP,
            Detection.confirmed,
            ~select(AlarmTrack).filter_by(alarm_id=alarm.id, track_id=Detection.track_id).exists(),
        )
        .group_by(Detection.track_id)
    )
    for track_id, event_id, start, end in session.execute(unlinked_query).all():
        span = TimeSpan(start, end)
        if start < alarm.started_at or span.duration > DEBOUNCE_DURATION:
            continue
        window = span.expand_by(MAX_REPORT_DELAY)
        nearby_query = select(AlarmTrack.camera_id).where(
            AlarmTrack.alarm_id == alarm.id,
            AlarmTrack.last_seen_at >= window.start,
            AlarmTrack.first_seen_at <= window.end,
        )
        nearby_camera_ids = set(session.scalars(nearby_query))
        event = session.get_one(EventRecord, event_id)
        # A track that is near another of its own camera is a transient box, and stays unlinked.
        is_deferred = bool(nearby_camera_ids) and event.camera_id not in nearby_camera_ids
        if is_deferred and now - event.received_at >= MAX_REPORT_DELAY:
            yield partial(_link_deferred_track, session, alarm, event, track_id, span, now)


def _link_deferred_track(
    session: Session, alarm: Alarm, event: EventRecord, track_id: int, span: TimeSpan, now: datetime
) -> None:
    linker = TrackLinker(
        session,
        alarm=alarm,
        event=event,
        spans={track_id: span},
        drone_count=1,
        compare_bearings=TrackBearings(session, span).compare_tracks,
        can_defer=False,
    )
    if not (new_objects := linker.link_tracks()):
        return
    show_sighting(session, alarm, new_objects[0], reason=BRIEF_TRACK_REASON)
    if alarm.acknowledged_at is None:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.UPDATED, now=now)
    else:
        alarm.revision += 1
        reopen_alarm(session, alarm, now)
