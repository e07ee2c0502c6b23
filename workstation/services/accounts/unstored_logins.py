"""Logins that the database refused to store, so that a user can still sign in and see unrecorded alarms.

They are kept in the memory of one process until the database accepts them.
"""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from sqlalchemy import update
from sqlalchemy.orm import Session

from workstation.db.database import Database
from workstation.db.models.accounts import LoginAttempt, SecondFactor, User

MAX_UNSTORED_LOGINS = 1000  # Of each kind. The oldest is dropped.

LoginWriter = Callable[[Session], object]


@dataclass(frozen=True)
class UnstoredSession:
    token_hash: str
    user: User  # As it was when it was authenticated.
    write_login: LoginWriter


@dataclass
class UnstoredLogins:
    """Hold `lock` to change the other attributes."""

    sessions: deque[UnstoredSession] = field(default_factory=lambda: deque(maxlen=MAX_UNSTORED_LOGINS))
    failures: deque[LoginWriter] = field(default_factory=lambda: deque(maxlen=MAX_UNSTORED_LOGINS))
    attempts: list[LoginAttempt] = field(default_factory=list)  # For throttling only. They are never stored.
    # The columns of `SecondFactor` that checking a code changes, by user id.
    second_factor_states: dict[int, dict[str, object]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


_logins_by_database: WeakKeyDictionary[Database, UnstoredLogins] = WeakKeyDictionary()


def get_unstored_logins(database: Database) -> UnstoredLogins:
    return _logins_by_database.get(database) or _logins_by_database.setdefault(database, UnstoredLogins())


def is_authentication_valid(authenticated_user: User, current_user: User | None) -> bool:
    """Return False if the user has since been deleted, disabled, or given a password or a second factor."""
    return (
        current_user is not None
        and not current_user.is_disabled
        and current_user.password_hash == authenticated_user.password_hash
        and (not current_user.has_second_factor or authenticated_user.has_second_factor)
    )


def find_unstored_session_user(database: Database, *, token_hash: str) -> User | None:
    """Return the user of an unstored session, or None if there is none or it is no longer valid."""
    logins = get_unstored_logins(database)
    # Without the lock, which is held during a write: copying a deque is atomic.
    user = next((entry.user for entry in logins.sessions.copy() if entry.token_hash == token_hash), None)
    if user is None:
        return None
    with database.open_read_session() as session:
        current_user = session.get(User, user.id)
        return current_user if is_authentication_valid(user, current_user) else None


def store_unstored_logins(database: Database) -> None:
    """Store any sessions, audit entries and used codes. Raises DBAPIError if that fails again."""
    logins = get_unstored_logins(database)
    with logins.lock:
        writers = [*logins.failures, *(entry.write_login for entry in logins.sessions)]
        if writers or logins.second_factor_states:
            with database.begin_write_transaction() as session:
                for user_id, state in logins.second_factor_states.items():
                    session.execute(update(SecondFactor).filter_by(user_id=user_id).values(state))
                for write_login in writers:
                    write_login(session)
            logins.failures.clear()
            logins.sessions.clear()
            logins.second_factor_states.clear()
