"""User actions on alarms. The first user to act wins; the others get a ConflictError that names them."""

from datetime import datetime

from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.alarms import DRONE_KIND, Alarm, AlarmOutcome
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.changes import ChangeType
from workstation.services.alarms.reopening import reopen_alarm
from workstation.services.alarms.sightings import set_track_outcomes
from workstation.services.audit import AuditChanges, diff_values, record_audit_entry
from workstation.services.changes import record_alarm_change


def get_alarm_or_raise(session: Session, alarm_id: int) -> Alarm:
    alarm = session.get(Alarm, alarm_id)
    if alarm is None:
        raise NotFoundError("There is no such alarm")
    return alarm


def acknowledge_alarm(
    session: Session,
    *,
    alarm_id: int,
    seen_revision: int | None,
    actor: Actor,
    note: str | None,
    now: datetime,
) -> Alarm:
    """Acknowledge the alarm and return it. Idempotent for the same `actor` and `note`.

    `seen_revision` is the revision that the user saw, or None for the current one. If the alarm has gained a
    drone since, the acknowledgement is recorded and the alarm reopens.

    Raises ConflictError if the alarm is merged or is otherwise already acknowledged.
    """
    alarm = get_alarm_or_raise(session, alarm_id)
    if alarm.acknowledged_by == actor.name and note in (None, alarm.note):
        return alarm
    if alarm.acknowledged_by is not None:
        raise ConflictError(f"{alarm.acknowledged_by} has already acknowledged this alarm")
    _raise_if_merged(alarm)
    _mark_acknowledged(alarm, actor, now)
    _record_user_action(session, alarm, ChangeType.ACKNOWLEDGED, actor, now, note=note)
    return _reopen_if_outdated(session, alarm, seen_revision, now)


def close_alarm(
    session: Session,
    *,
    alarm_id: int,
    outcome: AlarmOutcome,
    previous_outcome: AlarmOutcome | None,
    seen_revision: int | None,
    actor: Actor,
    note: str | None,
    now: datetime,
) -> Alarm:
    """Set the alarm's `outcome`, acknowledge it if necessary, and return it.

    The outcome applies to the tracks of the sighting that the user saw: see `acknowledge_alarm`.
    To correct an outcome, pass the current one as `previous_outcome`. Raises ConflictError if that differs or
    the alarm is merged, and UserError unless it is a drone alarm.
    """
    alarm = get_alarm_or_raise(session, alarm_id)
    if alarm.kind != DRONE_KIND:
        raise UserError("Only a drone alarm has an outcome. Acknowledge this one instead")
    if (alarm.closed_by, alarm.outcome) == (actor.name, outcome) and note in (None, alarm.note):
        return alarm
    if alarm.outcome not in (None, previous_outcome):
        raise ConflictError(f"{alarm.closed_by} has already closed this alarm as {alarm.outcome}")
    _raise_if_merged(alarm)
    if alarm.acknowledged_by is None:
        _mark_acknowledged(alarm, actor, now)
    changes = diff_values({"outcome": alarm.outcome}, {"outcome": outcome})
    alarm.outcome, alarm.closed_by, alarm.closed_at = outcome, actor.name, now
    revision = alarm.revision if seen_revision is None else seen_revision
    set_track_outcomes(session, alarm, outcome=outcome, seen_revision=revision)
    _record_user_action(
        session, alarm, ChangeType.CLOSED, actor, now, note=note, detail=outcome, changes=changes
    )
    return _reopen_if_outdated(session, alarm, seen_revision, now)


def add_alarm_note(session: Session, *, alarm_id: int, actor: Actor, note: str, now: datetime) -> Alarm:
    alarm = get_alarm_or_raise(session, alarm_id)
    return _record_user_action(session, alarm, ChangeType.NOTE_ADDED, actor, now, note=note)


def set_retention_hold(
    session: Session, *, alarm_id: int, retention_hold: bool, actor: Actor, now: datetime
) -> Alarm:
    """Set or release the alarm's exemption from retention. Raises ConflictError if it is merged."""
    alarm = get_alarm_or_raise(session, alarm_id)
    _raise_if_merged(alarm)
    if alarm.retention_hold == retention_hold:
        return alarm
    alarm.retention_hold = retention_hold
    change_type = ChangeType.HOLD_SET if retention_hold else ChangeType.HOLD_RELEASED
    return _record_user_action(session, alarm, change_type, actor, now)


def _raise_if_merged(alarm: Alarm) -> None:
    if alarm.merged_into_id is not None:
        raise ConflictError(f"This alarm is now part of alarm {alarm.merged_into_id}")


def _reopen_if_outdated(session: Session, alarm: Alarm, seen_revision: int | None, now: datetime) -> Alarm:
    if seen_revision is not None and seen_revision < alarm.revision:
        reopen_alarm(session, alarm, now)
    return alarm


def _mark_acknowledged(alarm: Alarm, actor: Actor, now: datetime) -> None:
    alarm.acknowledged_at, alarm.acknowledged_by = now, actor.name
    alarm.acknowledged_count = alarm.drone_count
    if alarm.response_seconds is None:
        alarm.response_seconds = max(0.0, (now - alarm.raised_at).total_seconds())


def _record_user_action(
    session: Session,
    alarm: Alarm,
    change_type: ChangeType,
    actor: Actor,
    now: datetime,
    *,
    note: str | None = None,
    detail: str | None = None,
    changes: AuditChanges | None = None,
) -> Alarm:
    """Store any `note`, write the change and the audit entry, and return `alarm`."""
    if note:
        alarm.note, alarm.note_by = note, actor.name
    record_alarm_change(session, alarm=alarm, change_type=change_type, now=now)
    detail = ": ".join(filter(None, [detail, note])) or None
    record_audit_entry(
        session,
        actor=actor,
        action=f"alarm.{change_type}",
        alarm_id=alarm.id,
        detail=detail,
        changes=changes,
        now=now,
    )
    return alarm
