"""An alarm's timeline: system changes from the change log, and user actions from the audit log."""

from datetime import timedelta
from itertools import zip_longest

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from workstation.db.models.advisories import Advisory
from workstation.db.models.alarms import INCURSION_KINDS, Alarm, AlarmTrack
from workstation.db.models.audit import AuditEntry
from workstation.db.models.changes import AlarmChange
from workstation.schemas.alarms import TimelineEntry
from workstation.schemas.changes import ChangeType
from workstation.schemas.marks import MARK_LABELS
from workstation.services.alarms.drops import list_alarm_drops

MAX_TIMELINE_ENTRIES = 500  # Per source; the latest are shown.
# A swarm is confirmed one drone at a time. Increases this close together become one entry.
COUNT_INCREASE_COALESCE_INTERVAL = timedelta(seconds=3)

_SYSTEM_CHANGE_LABELS: dict[str, str] = {
    ChangeType.RAISED: "Raised",
    ChangeType.COUNT_INCREASED: "Count increased to {drone_count}",
    ChangeType.REOPENED: "Reopened: new drone detected",
    ChangeType.ESCALATED: "Escalated: not acknowledged in time",
    ChangeType.CLIP_ATTACHED: "Clip attached",
    ChangeType.CLEARED: "Fault ended",
    ChangeType.MERGED: "Alarm {id} merged into alarm {merged_into}",
}
_USER_ACTION_LABELS = {
    "alarm.acknowledged": "Acknowledged",
    "alarm.closed": "Closed",
    "alarm.noted": "Note",
    "alarm.identified": "Zoomed view",
    "alarm.kept": "Retained",
    "alarm.released": "Retention removed",
    "alarm.thinned": "Thinned to limit its size",
    "alarm.exported": "Exported",
    "recording.requested": "Video requested",
}


def build_alarm_timeline(session: Session, alarm: Alarm) -> list[TimelineEntry]:
    """Return the timeline of `alarm` and of the alarms merged into it, oldest first."""
    alarm_ids = [alarm.id, *session.scalars(select(Alarm.id).filter_by(merged_into_id=alarm.id))]
    changes_query = (
        select(AlarmChange)
        .where(AlarmChange.alarm_id.in_(alarm_ids), AlarmChange.change_type.in_(_SYSTEM_CHANGE_LABELS))
        .order_by(AlarmChange.number.desc())
    )
    audit_query = select(AuditEntry).where(AuditEntry.alarm_id.in_(alarm_ids)).order_by(AuditEntry.id.desc())
    timeline = [
        TimelineEntry(
            time=alarm.started_at, what="First seen" if alarm.kind in INCURSION_KINDS else "Started"
        )
    ]
    advisory_query = select(func.min(Advisory.started_at)).join(
        AlarmTrack, AlarmTrack.track_id == Advisory.track_id
    )
    if advisory_time := session.scalar(
        advisory_query.where(AlarmTrack.alarm_id == alarm.id, Advisory.started_at < AlarmTrack.first_seen_at)
    ):
        timeline.append(TimelineEntry(time=advisory_time, what="Began as an advisory: unidentified object"))
    changes = session.scalars(changes_query.limit(MAX_TIMELINE_ENTRIES)).all()[::-1]
    for change, next_change in zip_longest(changes, changes[1:]):
        if change.change_type == ChangeType.CLEARED and alarm.kind in INCURSION_KINDS:
            continue  # "Last seen" is the end of an incursion.
        if (
            next_change
            and change.change_type == next_change.change_type == ChangeType.COUNT_INCREASED
            and next_change.time - change.time <= COUNT_INCREASE_COALESCE_INTERVAL
        ):
            continue
        timeline.append(TimelineEntry(time=change.time, what=_format_change_label(change)))
    timeline += [
        TimelineEntry(time=drop.released_at, what=MARK_LABELS["drop"], detail=f"Seen by {event.camera.name}")
        for drop, event in (list_alarm_drops(session, alarm) if alarm.drop_count else [])
    ]
    for entry in session.scalars(audit_query.limit(MAX_TIMELINE_ENTRIES)).all()[::-1]:
        label = _USER_ACTION_LABELS.get(entry.action, entry.action)
        timeline.append(
            TimelineEntry(
                time=entry.time,
                what=label,
                by=entry.actor,
                by_key=entry.actor_kind == "key",
                detail=entry.detail,
            )
        )
    if alarm.kind in INCURSION_KINDS and not alarm.ongoing:
        timeline.append(TimelineEntry(time=alarm.last_seen_at, what="Last seen"))
    return sorted(timeline, key=lambda entry: entry.time)


def _format_change_label(change: AlarmChange) -> str:
    if change.change_type == ChangeType.REOPENED and change.alarm.get("reopened_by") == "drop":
        return "Reopened: possible drop"
    return _SYSTEM_CHANGE_LABELS[change.change_type].format_map(change.alarm)
