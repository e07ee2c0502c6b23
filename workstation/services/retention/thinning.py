"""Bound what one alarm stores, however long it lasts, by reducing its middle to samples.

The sampling interval doubles as the alarm lengthens. Intervals are aligned to the alarm's start, so each
thinning keeps a subset of the previous one's samples.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import batched
from typing import NamedTuple

from sqlalchemy import ColumnElement, case, delete, func, or_, select
from sqlalchemy.orm import Session

from workstation.db.database import Database
from workstation.db.models.alarms import DRONE_KIND, UNINDEXED_KIND, Alarm, AlarmTrack, alarm_events
from workstation.db.models.changes import AlarmChange
from workstation.db.models.detections import EventRecord
from workstation.db.models.drops import DropRecord
from workstation.db.models.evidence import Clip, Snapshot
from workstation.schemas.changes import ChangeType
from workstation.services.evidence.file_store import MIN_ORPHAN_AGE_SECONDS
from workstation.services.retention.candidates import CHANGE_FEED_RETENTION, CLIP_EVENT_JOIN_CONDITION
from workstation.services.retention.deletion import EVENT_DELETE_BATCH_SIZE, BatchDeleter
from workstation.services.retention.notices import record_alarm_thinning

# The sum of the events' drone counts: about 4 minutes of 40 drones, or 3 hours of one.
MAX_UNTHINNED_SIZE = 10_000
FULL_DETAIL_DURATION = timedelta(minutes=2)  # At the start and at the end.
SIGHTING_LEAD_TIME, SIGHTING_DETAIL_DURATION = timedelta(seconds=5), timedelta(seconds=20)
MAX_DETAILED_SIGHTINGS = 30
MAX_SAMPLES_PER_CAMERA = 200
MAX_CLIPS_PER_CAMERA = 20
MIN_SAMPLE_INTERVAL = timedelta(seconds=1)
# The evidence store does not delete a younger file, and the event's clip may still arrive.
MIN_THINNED_SNAPSHOT_AGE = timedelta(seconds=MIN_ORPHAN_AGE_SECONDS, minutes=10)

_LINKS = alarm_events.c


class LinkedEvent(NamedTuple):
    """The attributes of an alarm's event that decide whether it is kept."""

    id: int
    camera_id: int
    seen_at: datetime
    received_at: datetime
    has_snapshot: bool
    has_clip: bool


def select_surplus_events(
    events: Sequence[LinkedEvent], *, sighting_times: Sequence[datetime], now: datetime
) -> list[int]:
    """Return the ids of the `events` of one alarm to delete. `events` must be ordered by `seen_at`.

    Keep those near the start, the end and `sighting_times`. Of the rest, keep per camera the first clip and
    the first snapshot (or event) of each interval, for at most `MAX_CLIPS_PER_CAMERA` and
    `MAX_SAMPLES_PER_CAMERA` intervals.
    """
    start, end = events[0].seen_at, events[-1].seen_at
    detailed_ranges = [
        (start, start + FULL_DETAIL_DURATION),
        (end - FULL_DETAIL_DURATION, end),
        *((time - SIGHTING_LEAD_TIME, time + SIGHTING_DETAIL_DURATION) for time in sighting_times),
    ]
    clip_ids = _select_sample_ids(
        [event for event in events if event.has_clip], start, end, MAX_CLIPS_PER_CAMERA
    )
    candidates = [event for event in events if not event.has_clip or event.id in clip_ids]
    candidates.sort(key=lambda event: not event.has_snapshot)
    sample_ids = clip_ids | _select_sample_ids(candidates, start, end, MAX_SAMPLES_PER_CAMERA)
    return [
        event.id
        for event in events
        if event.id not in sample_ids
        and not any(first <= event.seen_at <= last for first, last in detailed_ranges)
        and not (event.has_snapshot and now - event.received_at < MIN_THINNED_SNAPSHOT_AGE)
    ]


def thin_long_alarms(database: Database, deleter: BatchDeleter, now: datetime) -> Iterator[None]:
    """Thin each recent alarm that exceeds `MAX_UNTHINNED_SIZE` and is not retained; yield after each step."""
    for alarm_id, started_at, last_seen_at in list_thinnable_alarms(database, now):
        if last_seen_at - started_at > 2 * FULL_DETAIL_DURATION:
            yield from _thin_alarm(database, deleter, alarm_id, now)
        if started_at < now - CHANGE_FEED_RETENTION:
            yield from _delete_old_continuations(database, alarm_id, now)


def list_thinnable_alarms(database: Database, now: datetime) -> list[tuple[int, datetime, datetime]]:
    """Return the id, the start and the end of each recent drone alarm that is not retained."""
    query = select(Alarm.id, Alarm.started_at, Alarm.last_seen_at).where(
        Alarm.last_seen_at > now - CHANGE_FEED_RETENTION,
        Alarm.merged_into_id.is_(None),
        ~Alarm.retention_hold,
        UNINDEXED_KIND == DRONE_KIND,
    )
    with database.open_read_session() as session:
        return [(row.id, row.started_at, row.last_seen_at) for row in session.execute(query)]


def compute_sample_interval(duration: timedelta, max_interval_count: int) -> timedelta:
    """Return the shortest power of two seconds of which `max_interval_count` span `duration`."""
    interval = MIN_SAMPLE_INTERVAL
    while interval * max_interval_count < duration:
        interval *= 2
    return interval


def _select_sample_ids(
    events: Sequence[LinkedEvent], start: datetime, end: datetime, max_interval_count: int
) -> set[int]:
    """Return the id of each camera's first entry of `events` in each interval from `start` to `end`."""
    interval = compute_sample_interval(end - start, max_interval_count)
    ids_by_interval = {
        (event.camera_id, (event.seen_at - start) // interval): event.id for event in events[::-1]
    }
    return set(ids_by_interval.values())


def _thin_alarm(database: Database, deleter: BatchDeleter, alarm_id: int, now: datetime) -> Iterator[None]:
    with database.open_read_session() as session:
        size = session.scalar(select(func.sum(_LINKS.drone_count)).where(_LINKS.alarm_id == alarm_id))
        if (size or 0) <= MAX_UNTHINNED_SIZE:
            return
        surplus_ids = select_surplus_events(
            _list_linked_events(session, alarm_id),
            sighting_times=list_sighting_times(session, alarm_id),
            now=now,
        )
    for id_batch in batched(surplus_ids, EVENT_DELETE_BATCH_SIZE, strict=False):
        with database.begin_write_transaction() as session:
            unlinked_ids = _unlink_events(session, alarm_id, id_batch)
            if unlinked_ids:
                record_alarm_thinning(session, alarm_id, now)
        yield
        yield from deleter.delete_events(unlinked_ids)


def _list_linked_events(session: Session, alarm_id: int) -> list[LinkedEvent]:
    rows = session.execute(
        select(EventRecord.id, EventRecord.camera_id, _LINKS.seen_at, EventRecord.received_at)
        .add_columns(select(Snapshot.id).where(Snapshot.event_id == EventRecord.id).exists())
        .add_columns(select(Clip.id).where(CLIP_EVENT_JOIN_CONDITION).exists())
        .join(alarm_events, _LINKS.event_id == EventRecord.id)
        .where(_LINKS.alarm_id == alarm_id)
        .order_by(_LINKS.seen_at, EventRecord.id)
    )
    return [LinkedEvent(*row) for row in rows]


def list_sighting_times(session: Session, alarm_id: int) -> Sequence[datetime]:
    """Return the start of the alarm's drops and latest sightings. Those closed as a drone take priority."""
    started_at = func.min(AlarmTrack.first_seen_at)
    is_drone = func.max(case((AlarmTrack.outcome == "drone", 1), else_=0))
    query = select(started_at).where(AlarmTrack.alarm_id == alarm_id).group_by(AlarmTrack.sighting)
    drop_query = select(DropRecord.released_at).join(alarm_events, _LINKS.event_id == DropRecord.event_id)
    return [
        *session.scalars(query.order_by(is_drone.desc(), started_at.desc()).limit(MAX_DETAILED_SIGHTINGS)),
        *session.scalars(drop_query.where(_LINKS.alarm_id == alarm_id).limit(MAX_DETAILED_SIGHTINGS)),
    ]


def _unlink_events(session: Session, alarm_id: int, event_ids: Sequence[int]) -> Sequence[int]:
    """Remove `event_ids` from the alarm and from merged alarms, and return those that were removed.

    Nothing is removed from an alarm that has been retained meanwhile, nor an event that an alarm displays.
    """
    if session.scalar(select(Alarm.retention_hold).filter_by(id=alarm_id)):
        return []
    query = select(EventRecord.id).where(EventRecord.id.in_(event_ids), ~_is_displayed_event())
    unlinked_ids = session.scalars(query).all()
    is_merged_alarm = select(Alarm.id).where(Alarm.id == _LINKS.alarm_id, Alarm.merged_into_id.is_not(None))
    session.execute(
        delete(alarm_events).where(
            _LINKS.event_id.in_(unlinked_ids), or_(_LINKS.alarm_id == alarm_id, is_merged_alarm.exists())
        )
    )
    return unlinked_ids


def _is_displayed_event() -> ColumnElement[bool]:
    snapshot_query = select(Alarm.id).join(Alarm.snapshot).where(Snapshot.event_id == EventRecord.id)
    clip_query = select(Alarm.id).join(Alarm.clip).where(CLIP_EVENT_JOIN_CONDITION)
    drop_query = select(DropRecord.id).where(DropRecord.event_id == EventRecord.id)
    return snapshot_query.exists() | clip_query.exists() | drop_query.exists()


def _delete_old_continuations(database: Database, alarm_id: int, now: datetime) -> Iterator[None]:
    """Delete the alarm's `continued` changes that the feed no longer guarantees."""
    query = select(AlarmChange.number).where(
        AlarmChange.alarm_id == alarm_id,
        AlarmChange.change_type == ChangeType.CONTINUED,
        AlarmChange.time < now - CHANGE_FEED_RETENTION,
    )
    with database.open_read_session() as session:
        numbers = session.scalars(query).all()
    for number_batch in batched(numbers, EVENT_DELETE_BATCH_SIZE, strict=False):
        with database.begin_write_transaction() as session:
            session.execute(delete(AlarmChange).where(AlarmChange.number.in_(number_batch)))
        yield
