"""Stores the note of an action on an alarm even if the action conflicts, so that no text is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy.orm import Session

from workstation.db.database import Database
from workstation.errors import ConflictError
from workstation.schemas.authorization import Actor
from workstation.services.alarms.actions import add_alarm_note, get_alarm_or_raise


def store_rejected_note(
    session: Session, error: ConflictError, *, alarm_id: int, actor: Actor, note: str | None, now: datetime
) -> str:
    """Store the `note` of an action that failed with `error`, and return the message for the user.

    A repeated request stores it only once.
    """
    if not note:
        return str(error)
    alarm = get_alarm_or_raise(session, alarm_id)
    if (alarm.note, alarm.note_by) != (note, actor.name):
        add_alarm_note(session, alarm_id=alarm_id, actor=actor, note=note, now=now)
    return f"{error}. Your note was added"


@contextmanager
def begin_alarm_action(
    database: Database, *, alarm_id: int, actor: Actor, note: str | None, now: datetime
) -> Iterator[Session]:
    """Yield a write transaction. After a ConflictError, store `note` in a second one and raise it again."""
    try:
        with database.begin_write_transaction() as session:
            yield session
    except ConflictError as error:
        with database.begin_write_transaction() as session:
            message = store_rejected_note(session, error, alarm_id=alarm_id, actor=actor, note=note, now=now)
        raise ConflictError(message) from None
