"""Audit entries for data that retention deletes before its age limit, and the query that displays them."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.db.models.audit import AuditEntry
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.authorization import Actor, Role
from workstation.services.audit import record_audit_entry
from workstation.services.formatting import format_alarm_location, format_alarm_title
from workstation.services.site import get_site_policy

RETENTION_ACTOR = Actor("retention", Role.ADMINISTRATOR, "console")
ALARM_EVICTED_ACTION = "retention.alarm_deleted"
DETECTIONS_EVICTED_ACTION = "retention.detections_deleted"
ALARM_THINNED_ACTION = "alarm.thinned"
DETECTION_AUDIT_INTERVAL = timedelta(hours=1)  # The deletion recurs every minute, and entries are permanent.


def record_alarm_eviction(session: Session, alarm: Alarm, *, disk_percent: int, now: datetime) -> None:
    """Audit the early deletion of `alarm`, with enough detail to identify it afterwards."""
    response = AlarmResponse.from_row(alarm)
    detail = (
        f"Alarm {alarm.id} ({format_alarm_title(response)} at {format_alarm_location(response)}, "
        f"{get_site_policy(session).site_time_zone.format_full(alarm.started_at)}) was deleted, "
        f"because the disk is over {disk_percent}% full"
    )
    record_audit_entry(session, actor=RETENTION_ACTOR, action=ALARM_EVICTED_ACTION, detail=detail, now=now)


def record_detection_eviction(
    session: Session, *, received_until: datetime, disk_percent: int, now: datetime
) -> None:
    """Audit the early deletion of detections, unless it was audited within `DETECTION_AUDIT_INTERVAL`."""
    recent_query = select(AuditEntry.id).where(
        AuditEntry.action == DETECTIONS_EVICTED_ACTION,
        AuditEntry.time > now - DETECTION_AUDIT_INTERVAL,
        AuditEntry.time <= now,
    )
    if not session.scalar(recent_query.limit(1)):
        detail = (
            "Detections that belong to no alarm were deleted up to "
            f"{get_site_policy(session).site_time_zone.format_full(received_until)}, "
            f"because the disk is over {disk_percent}% full"
        )
        record_audit_entry(
            session, actor=RETENTION_ACTOR, action=DETECTIONS_EVICTED_ACTION, detail=detail, now=now
        )


def record_alarm_thinning(session: Session, alarm_id: int, now: datetime) -> None:
    """Audit the first thinning of an alarm. The entry appears in the alarm's timeline."""
    if not session.scalar(select(AuditEntry.id).filter_by(alarm_id=alarm_id, action=ALARM_THINNED_ACTION)):
        record_audit_entry(
            session,
            actor=RETENTION_ACTOR,
            action=ALARM_THINNED_ACTION,
            alarm_id=alarm_id,
            detail="Its start, its end and each new object are kept in full, and the rest as samples",
            now=now,
        )


def find_latest_eviction(session: Session, *, since: datetime) -> AuditEntry | None:
    """Return the audit entry of the latest early deletion for disk space, if there is one from `since`."""
    query = select(AuditEntry).where(
        AuditEntry.action.in_((ALARM_EVICTED_ACTION, DETECTIONS_EVICTED_ACTION)), AuditEntry.time >= since
    )
    return session.scalar(query.order_by(AuditEntry.time.desc(), AuditEntry.id.desc()).limit(1))
