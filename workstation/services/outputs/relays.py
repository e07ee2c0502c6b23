"""The desired state of a relay. It follows from the unacknowledged alarms, never from a queue of changes."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import INCURSION_KINDS, UNINDEXED_KIND, Alarm
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.outputs.health import get_output_alarm_subject
from workstation.services.outputs.notifications import (
    Notification,
    format_notification_body,
    format_notification_title,
)
from workstation.services.site import get_site_policy

_ALARM_BATCH_SIZE = 20


def find_unacknowledged_alarm(
    session: Session, output_id: int, output_filter: OutputFilter
) -> AlarmResponse | None:
    """Return the latest unacknowledged alarm that passes `output_filter`, or None.

    The fault alarm about the output itself does not count: the siren would sound when it recovers.
    """
    query = select(Alarm).where(
        Alarm.needs_acknowledgement, Alarm.subject.is_distinct_from(get_output_alarm_subject(output_id))
    )
    if "fault" not in output_filter.kinds:  # Avoids loading a flood of faults.
        query = query.where(UNINDEXED_KIND.in_(INCURSION_KINDS))
    query = query.order_by(Alarm.announced_at.desc()).execution_options(yield_per=_ALARM_BATCH_SIZE)
    with session.scalars(query) as alarms:
        return next(filter(output_filter.matches_alarm, map(AlarmResponse.from_row, alarms)), None)


def build_relay_notification(session: Session, alarm: AlarmResponse | None, now: datetime) -> Notification:
    """Return a notification of the type "on" for `alarm`, or of the type "off" if it is None."""
    policy = get_site_policy(session)
    if alarm is None:
        return Notification("", "off", now, policy.name, "No unacknowledged alarm", [])
    body_lines = format_notification_body(
        alarm_at_change=alarm,
        current_alarm=alarm,
        changed_at=now,
        location_text=None,
        local_time=policy.site_time_zone,
        now=now,
    )
    title = format_notification_title("raised", alarm)
    return Notification("", "on", now, policy.name, title, body_lines, alarm=alarm)
