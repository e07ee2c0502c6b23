"""Notifications about drones whose alarms the database refused to store."""

from datetime import datetime

from shared.constants import MIN_SWARM_SIZE
from workstation.db.models.alarms import DRONE_KIND, MAX_INCURSION_GAP
from workstation.schemas.alarms import AlarmResponse, get_alarm_severity
from workstation.schemas.monitoring import UnstoredAlarm
from workstation.schemas.site import SitePolicy
from workstation.services.outputs.notifications import (
    Notification,
    format_notification_body,
    format_notification_title,
)

UNSTORED_ALARM_ID = 0
UNSTORED_ALARM_REASON = "A node reports a drone. The workstation cannot store the alarm."


def build_unstored_alarm_response(alarm: UnstoredAlarm, now: datetime) -> AlarmResponse:
    """Return `alarm` as an unacknowledged drone alarm whose id is `UNSTORED_ALARM_ID`."""
    null_fields = {name: None for name, field in AlarmResponse.model_fields.items() if field.is_required()}
    return AlarmResponse.model_validate(
        null_fields
        | alarm.model_dump(exclude={"uid"})
        | {
            "id": UNSTORED_ALARM_ID,
            "kind": DRONE_KIND,
            "state": "ongoing" if now - alarm.last_seen_at <= MAX_INCURSION_GAP else "cleared",
            "severity": get_alarm_severity(DRONE_KIND, alarm.drone_count),
            "swarm": alarm.drone_count >= MIN_SWARM_SIZE,
            "reason": UNSTORED_ALARM_REASON,
            "announced_at": alarm.raised_at,
            "keep": False,
        }
    )


def build_unstored_alarm_notification(
    alarm: AlarmResponse, *, uid: str, notification_type: str, policy: SitePolicy, now: datetime
) -> Notification:
    """Return the notification of a result of `build_unstored_alarm_response`, without any database access."""
    return Notification(
        uid=uid,
        notification_type=notification_type,
        time=alarm.raised_at,
        site_name=policy.name,
        title=f"{format_notification_title(notification_type, alarm)}, not recorded",
        body_lines=format_notification_body(
            alarm_at_change=alarm,
            current_alarm=alarm,
            changed_at=alarm.raised_at,
            location_text=None,
            local_time=policy.site_time_zone,
            now=now,
        ),
        alarm=alarm,
    )
