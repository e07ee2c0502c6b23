"""Queries that relate clips and alarms. One clip can show several alarms, which therefore share it."""

from typing import Any

from sqlalchemy import ColumnElement, Select, and_, or_, select

from shared.media import INCURSION_MARGIN, MAX_CLIP_DURATION
from workstation.db.models.alarms import INCURSION_KINDS, UNINDEXED_KIND, Alarm, alarm_cameras, alarm_events
from workstation.db.models.detections import EventRecord
from workstation.db.models.evidence import Clip, RecordingRequest, Snapshot


def select_incursion_clips(alarm: Alarm) -> Select[Any]:
    """Select the described clips that the alarm's cameras recorded within `INCURSION_MARGIN` of it."""
    camera_ids = [camera.id for camera in alarm.cameras] if alarm.kind in INCURSION_KINDS else []
    return select(Clip).where(
        Clip.camera_id.in_(camera_ids),
        _is_overlapping(Clip, alarm),
        Clip.started_at.between(  # Redundant, but it bounds the index scan.
            alarm.started_at - INCURSION_MARGIN - MAX_CLIP_DURATION, alarm.last_seen_at + INCURSION_MARGIN
        ),
    )


def select_requested_clips(alarm_id: int) -> Select[Any]:
    """Select the clips that were requested for the alarm, or for an alarm that was merged into it."""
    alarm_ids_query = select(Alarm.id).where(or_(Alarm.id == alarm_id, Alarm.merged_into_id == alarm_id))
    request_uids_query = select(RecordingRequest.uid).where(RecordingRequest.alarm_id.in_(alarm_ids_query))
    return select(Clip).where(Clip.request_uid.in_(request_uids_query))


def select_alert_clips(alarm_id: int) -> Select[Any]:
    """Select the clips without a description of the alarm's events, ordered by the time of each snapshot."""
    return (
        select(Clip)
        .join(EventRecord, and_(EventRecord.node_id == Clip.node_id, EventRecord.uid == Clip.event_uid))
        .join(Snapshot, Snapshot.event_id == EventRecord.id)
        .join(alarm_events, alarm_events.c.event_id == EventRecord.id)
        .where(alarm_events.c.alarm_id == alarm_id)
        .order_by(Snapshot.time, Clip.sha256)
    )


def select_overlapping_alarms(clip: Clip | type[Clip]) -> Select[Any]:
    """Select the alarms whose `select_incursion_clips` includes `clip`: a row, or the class to correlate."""
    camera_query = select(alarm_cameras).where(
        alarm_cameras.c.alarm_id == Alarm.id, alarm_cameras.c.camera_id == clip.camera_id
    )
    return (
        select(Alarm)
        .where(
            _is_overlapping(clip, Alarm),
            camera_query.correlate_except(alarm_cameras).exists(),
            Alarm.merged_into_id.is_(None),
            UNINDEXED_KIND.in_(INCURSION_KINDS),
        )
        .order_by(Alarm.last_seen_at)  # That index starts the scan at the clip's time.
    )


def has_overlapping_alarm(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Return the condition that a `Clip` belongs, by camera and time, to an alarm that meets `conditions`."""
    alarm_query = select_overlapping_alarms(Clip).where(*conditions).with_only_columns(Alarm.id)
    return alarm_query.limit(1).correlate(Clip).scalar_subquery().is_not(None)


def _is_overlapping(clip: Any, alarm: Any) -> ColumnElement[bool]:
    return and_(alarm.last_seen_at > clip.margin_start, alarm.started_at < clip.margin_end)
