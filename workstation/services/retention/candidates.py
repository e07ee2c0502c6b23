"""Queries that select deletable rows, and the alarms to evict when the disk is nearly full."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, and_, case, func, or_, select, text
from sqlalchemy.orm import Session, aliased

from workstation.db.models.alarms import BENIGN_OUTCOMES, DRONE_KIND, Alarm, alarm_events
from workstation.db.models.changes import AlarmChange
from workstation.db.models.detections import Detection, EventRecord, Track
from workstation.db.models.evidence import Clip, RecordingRequest, Snapshot
from workstation.services.alarms.clips import has_overlapping_alarm
from workstation.services.evidence.file_store import DiskUsage

# Changes are deleted with their alarm, and a feed client may be disconnected for 24 h.
CHANGE_FEED_RETENTION = timedelta(hours=25)

CLIP_EVENT_JOIN_CONDITION = and_(EventRecord.node_id == Clip.node_id, EventRecord.uid == Clip.event_uid)

NEGLIGIBLE_DISK_FRACTION = 0.01
MAX_EVICTIONS_PER_PASS = 1000

_DATABASE_SIZE_QUERIES = {
    "sqlite": text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"),
    "postgresql": text("SELECT pg_database_size(current_database())"),
}
_IS_BENIGN_ALARM = or_(
    Alarm.kind != DRONE_KIND,
    Alarm.suppressed_by.is_not(None),
    Alarm.outcome.in_(BENIGN_OUTCOMES),
)


def select_deletable_alarms(*, seen_before: datetime, now: datetime) -> Select[Any]:
    """Select the ids of alarms last seen before `seen_before` that may be deleted.

    Exclude alarms that are ongoing, unacknowledged, on retention hold, or changed within
    `CHANGE_FEED_RETENTION`. A merged alarm is deleted by cascade with the alarm that it was merged into.
    """
    merged_alarm = aliased(Alarm)
    recent_changes = select(AlarmChange.number).where(
        AlarmChange.alarm_id == Alarm.id, AlarmChange.time > now - CHANGE_FEED_RETENTION
    )
    merged_alarm_changes = select(AlarmChange.number).join(
        merged_alarm, merged_alarm.id == AlarmChange.alarm_id
    )
    return select(Alarm.id).where(
        Alarm.last_seen_at < seen_before,
        ~Alarm.ongoing,
        ~Alarm.needs_acknowledgement,
        ~Alarm.retention_hold,
        Alarm.merged_into_id.is_(None),
        ~recent_changes.exists(),
        ~merged_alarm_changes.where(
            merged_alarm.merged_into_id == Alarm.id, AlarmChange.time > now - CHANGE_FEED_RETENTION
        ).exists(),
    )


def select_deletable_events() -> Select[Any]:
    """Select the ids of events that belong to no alarm."""
    belongs_to_alarm = (
        select(alarm_events.c.event_id).where(alarm_events.c.event_id == EventRecord.id).exists()
    )
    return select(EventRecord.id).where(~belongs_to_alarm)


def select_deletable_tracks() -> Select[Any]:
    """Select the ids of tracks that have no detections."""
    return select(Track.id).where(~select(Detection.id).where(Detection.track_id == Track.id).exists())


def select_deletable_clips() -> Select[Any]:
    """Select the ids of clips that belong to no event, alarm or request."""
    event_query = select(EventRecord.id).where(CLIP_EVENT_JOIN_CONDITION)
    alarm_query = select(Alarm.id).where(Alarm.clip_id == Clip.id)
    request_query = select(RecordingRequest.id).where(RecordingRequest.uid == Clip.request_uid)
    return select(Clip.id).where(
        ~event_query.exists(), ~alarm_query.exists(), ~request_query.exists(), ~has_overlapping_alarm()
    )


def sum_requested_video_bytes(session: Session) -> int:
    """Return the size of the requested clips that belong to no alarm."""
    request_query = select(RecordingRequest.uid).where(RecordingRequest.alarm_id.is_(None))
    return session.scalar(select(func.sum(Clip.size_bytes)).where(Clip.request_uid.in_(request_query))) or 0


def is_database_size_significant(session: Session, disk: DiskUsage) -> bool:
    """Return True if the database occupies at least `NEGLIGIBLE_DISK_FRACTION` of `disk`."""
    size_bytes: int = session.scalar(_DATABASE_SIZE_QUERIES[session.get_bind().dialect.name])
    return size_bytes >= NEGLIGIBLE_DISK_FRACTION * disk.total_bytes


def list_eviction_candidates(
    session: Session, id_query: Select[Any], *, required_bytes: int
) -> Sequence[int]:
    """Return the ids from `id_query` of alarms with a snapshot: benign ones first, then oldest first.

    Return an empty list if all their evidence is smaller than `required_bytes`: other data filled the disk.
    """
    event_ids = select(alarm_events.c.event_id).where(alarm_events.c.alarm_id.in_(id_query))
    snapshot_bytes_query = select(func.sum(Snapshot.size_bytes)).where(Snapshot.event_id.in_(event_ids))
    clip_bytes_query = (
        select(func.sum(Clip.size_bytes))
        .join(EventRecord, CLIP_EVENT_JOIN_CONDITION)
        .where(EventRecord.id.in_(event_ids))
    )
    latest_time = session.scalar(id_query.with_only_columns(func.max(Alarm.last_seen_at)))
    if latest_time is None:
        return []
    incursion_clip_bytes_query = select(func.sum(Clip.size_bytes)).where(
        Clip.margin_start < latest_time, has_overlapping_alarm(~Alarm.retention_hold)
    )
    bytes_queries = (snapshot_bytes_query, clip_bytes_query, incursion_clip_bytes_query)
    if sum(session.scalar(query) or 0 for query in bytes_queries) < required_bytes:
        return []
    ordered_query = id_query.order_by(case((_IS_BENIGN_ALARM, 0), else_=1), Alarm.last_seen_at)
    return session.scalars(
        ordered_query.where(Alarm.snapshot_id.is_not(None)).limit(MAX_EVICTIONS_PER_PASS)
    ).all()
