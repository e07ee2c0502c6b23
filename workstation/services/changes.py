"""The alarm change log, and the feed that reads it.

Change numbers come from a counter row instead of a sequence, so that a rollback leaves no gap. Writers are
serialised, so a reader that has seen number N has missed no lower number.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.database import Database
from workstation.db.models.alarms import Alarm
from workstation.db.models.changes import AlarmChange, ChangeCounter
from workstation.db.pagination import decode_cursor_timestamp, encode_cursor_timestamp
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.changes import (
    MISSED_ITEM_TYPE,
    ChangeType,
    FeedItem,
    FeedPage,
    deserialize_alarm,
    serialize_alarm,
)

CHANGE_POLL_INTERVAL_SECONDS = 0.05  # For commits by other processes. Local commits notify immediately.

LATEST_FEED_CURSOR = "now"
FEED_CURSOR_PATTERN = r"^(now|[0-9]{1,15}(-[0-9]{1,17})?)$"

_CHANGES_DELETED_MESSAGE = "Changes {} to {} have been deleted with their alarms. Read the alarms again."
_DATABASE_RESTORED_MESSAGE = (
    "The cursor is not in this database, for example after a backup was restored. Read the alarms again."
)


@dataclass(frozen=True)
class FeedCursor:
    """A position in the feed. `time` disambiguates `number`, which is reused after a backup is restored."""

    number: int
    time: datetime | None = None

    def __str__(self) -> str:
        return f"{self.number}-{encode_cursor_timestamp(self.time)}" if self.time else str(self.number)

    @classmethod
    def from_string(cls, text: str) -> FeedCursor:
        number, _, timestamp = text.partition("-")
        return cls(int(number), decode_cursor_timestamp(timestamp) if timestamp else None)


def record_alarm_change(session: Session, *, alarm: Alarm, change_type: ChangeType, now: datetime) -> None:
    """Append the current state of `alarm` to the change log, in the caller's write transaction."""
    session.flush()  # Assigns the id of a new alarm.
    counter = _get_change_counter(session)
    counter.last_number += 1
    if change_type != ChangeType.CONTINUED:
        counter.last_notifiable_number = counter.last_number
    stored_alarm = serialize_alarm(AlarmResponse.from_row(alarm))
    session.add(
        AlarmChange(
            number=counter.last_number,
            time=now,
            alarm_id=alarm.id,
            change_type=change_type,
            alarm=stored_alarm,
        )
    )


def get_last_notifiable_change_number(session: Session) -> int:
    """Return the number of the latest change of any type except `CONTINUED`."""
    return session.scalars(select(ChangeCounter.last_notifiable_number)).one()


async def wait_for_notifiable_change(
    database: Database, *, after_number: int, timeout_seconds: float
) -> None:
    """Return when a notifiable change has a number above `after_number`, or after `timeout_seconds`."""
    loop, commit_event = asyncio.get_running_loop(), asyncio.Event()
    deadline = loop.time() + timeout_seconds
    with database.listen_for_commits(lambda: loop.call_soon_threadsafe(commit_event.set)):
        while (
            loop.time() < deadline
            and await asyncio.to_thread(_read_last_notifiable_number, database) <= after_number
        ):
            with suppress(TimeoutError):
                await asyncio.wait_for(commit_event.wait(), CHANGE_POLL_INTERVAL_SECONDS)
            commit_event.clear()


def read_feed(session: Session, *, cursor: str, limit: int, now: datetime) -> FeedPage:
    """Return up to `limit` items after `cursor`. A `missed` item replaces deleted or unknown changes."""
    last_number = session.scalars(select(ChangeCounter.last_number)).one()
    end_cursor = FeedCursor(last_number, _get_change_time(session, last_number))
    start_cursor, items = end_cursor if cursor == LATEST_FEED_CURSOR else FeedCursor.from_string(cursor), []
    if start_cursor.number > last_number or (
        start_cursor.time and _get_change_time(session, start_cursor.number) not in (None, start_cursor.time)
    ):
        start_cursor = _find_cursor_before(session, start_cursor.time) if start_cursor.time else end_cursor
        items.append(_build_missed_item(start_cursor, _DATABASE_RESTORED_MESSAGE, now))
    changes_query = (
        select(AlarmChange)
        .where(AlarmChange.number > start_cursor.number, AlarmChange.number <= last_number)
        .order_by(AlarmChange.number)
    )
    changes, number = session.scalars(changes_query.limit(limit)).all(), start_cursor.number
    for change in changes:
        if change.number > number + 1:
            items.append(_build_deleted_range_item(number, FeedCursor(change.number - 1), now))
        number = change.number
        fields = {"time": change.time, "what": change.change_type, "alarm": deserialize_alarm(change.alarm)}
        items.append(FeedItem.model_validate({"id": str(FeedCursor(number, change.time)), **fields}))
    if len(changes) < limit and number < last_number:
        items.append(_build_deleted_range_item(number, end_cursor, now))
    del items[limit:]
    return FeedPage(items=items, next_cursor=items[-1].id if items else str(start_cursor))


def _get_change_counter(session: Session) -> ChangeCounter:
    if "counter" not in session.info:  # A write session is one transaction, so the row can be cached.
        session.info["counter"] = session.scalars(select(ChangeCounter)).one()
    counter: ChangeCounter = session.info["counter"]
    return counter


def _read_last_notifiable_number(database: Database) -> int:
    with database.open_read_session() as session:
        return get_last_notifiable_change_number(session)


def _get_change_time(session: Session, number: int) -> datetime | None:
    return session.scalar(select(AlarmChange.time).filter_by(number=number))


def _find_cursor_before(session: Session, time: datetime) -> FeedCursor:
    """Return the cursor of the last change before `time`, so that changes since a restore are delivered."""
    query = (
        select(AlarmChange.number, AlarmChange.time)
        .where(AlarmChange.time < time)
        .order_by(AlarmChange.number.desc())
    )
    return FeedCursor(*session.execute(query.limit(1)).first() or (0, None))


def _build_deleted_range_item(after_number: int, end_cursor: FeedCursor, now: datetime) -> FeedItem:
    return _build_missed_item(
        end_cursor, _CHANGES_DELETED_MESSAGE.format(after_number + 1, end_cursor.number), now
    )


def _build_missed_item(cursor: FeedCursor, detail: str, now: datetime) -> FeedItem:
    return FeedItem(id=str(cursor), time=now, what=MISSED_ITEM_TYPE, alarm=None, detail=detail)
