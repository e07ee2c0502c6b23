"""Possible drops: their storage, their count in an alarm, and the reopening of an alarm that gains one."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.messages import Event
from workstation.db.models.alarms import DRONE_KIND, Alarm, alarm_events
from workstation.db.models.detections import EventRecord, Track
from workstation.db.models.drops import DropRecord
from workstation.schemas.changes import ChangeType
from workstation.services.alarms.incursions import get_drone_flag
from workstation.services.alarms.reopening import reopen_alarm
from workstation.services.changes import record_alarm_change

# Reports from different cameras that are this close in time are one drop. It covers their clocks' offset.
SAME_DROP_INTERVAL = timedelta(seconds=2)
MAX_DROPS_PER_EVENT = 8
MAX_LISTED_DROPS = 200

DropRow = tuple[DropRecord, EventRecord]


def record_drops(
    session: Session,
    *,
    event: Event,
    record: EventRecord,
    to_server_time: Callable[[datetime], datetime],
    now: datetime,
) -> None:
    """Store the drops of `event`, which is stored as `record` and is linked to its alarms. Idempotent.

    An alarm that gains a drop gets a new revision, so no earlier acknowledgement covers the drop.
    """
    reports = [
        (track.id, detection, detection.drop)
        for track in event.tracks
        for detection in track.detections
        if detection.drop and (detection.confirmed or detection.suppressed)
    ]
    if not reports or event.drill or session.scalar(select(DropRecord.id).filter_by(event_id=record.id)):
        return
    for track_uid, detection, drop in reports[:MAX_DROPS_PER_EVENT]:
        track_query = select(Track.id).filter_by(camera_id=record.camera_id, uid=track_uid)
        session.add(
            DropRecord(
                event_id=record.id,
                track_id=session.scalars(track_query).one(),
                suppressed=not detection.confirmed,
                released_at=to_server_time(detection.time) - timedelta(seconds=drop.age_seconds),
                drone_box=list(drop.drone_box),
                fall_path=[sample.model_dump() for sample in drop.path],
            )
        )
    session.flush()
    alarms_query = (
        select(Alarm)
        .join(alarm_events)
        .where(alarm_events.c.event_id == record.id, Alarm.kind == DRONE_KIND, Alarm.merged_into_id.is_(None))
    )
    for alarm in session.scalars(alarms_query).all():
        _update_drop_count(session, alarm, now)


def list_alarm_drops(session: Session, alarm: Alarm) -> list[DropRow]:
    """Return the latest `MAX_LISTED_DROPS` drops of `alarm` with their events, oldest first."""
    query = (
        select(DropRecord, EventRecord)
        .join(EventRecord, EventRecord.id == DropRecord.event_id)
        .join(alarm_events, alarm_events.c.event_id == DropRecord.event_id)
        .where(
            alarm_events.c.alarm_id == alarm.id,
            DropRecord.suppressed == (get_drone_flag(alarm.suppressed_by) == "suppressed"),
        )
        .order_by(DropRecord.released_at.desc(), DropRecord.id.desc())
    )
    return [(drop, event) for drop, event in session.execute(query.limit(MAX_LISTED_DROPS))][::-1]


def count_distinct_drops(rows: Sequence[DropRow]) -> int:
    """Count `rows`, which are oldest first. Simultaneous reports count as the most from one camera."""
    groups: list[tuple[datetime, Counter[int]]] = []  # The first release time, and the count by camera id.
    for drop, event in rows:
        if not groups or drop.released_at - groups[-1][0] > SAME_DROP_INTERVAL:
            groups.append((drop.released_at, Counter()))
        groups[-1][1][event.camera_id] += 1
    return sum(max(counts.values()) for _, counts in groups)


def _update_drop_count(session: Session, alarm: Alarm, now: datetime) -> None:
    rows = list_alarm_drops(session, alarm)
    if (drop_count := count_distinct_drops(rows)) <= alarm.drop_count:
        return
    alarm.drop_count, alarm.last_drop_at = drop_count, rows[-1][0].released_at
    alarm.revision = alarm.drop_revision = alarm.revision + 1
    if alarm.acknowledged_at:
        reopen_alarm(session, alarm, now)
    else:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.UPDATED, now=now)
