"""Reopening of an alarm that has more drones than a user acknowledged."""

from datetime import datetime

from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.schemas.changes import ChangeType
from workstation.services.changes import record_alarm_change


def reopen_alarm(session: Session, alarm: Alarm, now: datetime) -> None:
    """Make `alarm` sound again, without the acknowledgement, outcome and note that the timeline retains."""
    if alarm.suppressed_by is None:
        alarm.announced_at, alarm.escalated_at = now, None
    alarm.reopened_at = now
    alarm.acknowledged_at = alarm.acknowledged_by = alarm.note = alarm.note_by = None
    alarm.closed_at = alarm.closed_by = alarm.outcome = None
    record_alarm_change(session, alarm=alarm, change_type=ChangeType.REOPENED, now=now)
