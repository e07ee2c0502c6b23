"""Limits on password attempts, which all workstation processes share through the database.

An attempt is counted against its address, unless the client has already proved that it acts for the user,
with a login session or a device token. Other clients therefore cannot lock such a client out.
"""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from workstation.db.database import Database
from workstation.db.errors import suppress_refused_write
from workstation.db.models.accounts import LoginAttempt, User, hash_token
from workstation.services.accounts.hashing import generate_token
from workstation.services.accounts.names import normalize_username
from workstation.services.accounts.unstored_logins import get_unstored_logins
from workstation.services.accounts.users import find_user_by_name

LOGIN_THROTTLE_WINDOW = timedelta(minutes=1)
MAX_ATTEMPTS_PER_USERNAME = 5  # Per client, so that an attacker cannot lock out a user.
MAX_ATTEMPTS_PER_ADDRESS = 20
FLOOD_ATTEMPT_COUNT = 100  # From this total on, the next limit replaces the previous one.
MAX_ATTEMPTS_PER_ADDRESS_IN_FLOOD = 2
MAX_TOTAL_ATTEMPTS = 400  # Bounds the CPU time that Argon2 takes from alarms.


@dataclass(frozen=True)
class LoginClient:
    """The source of password attempts. Only the limit per user name applies to one that `is_known`."""

    key: str
    is_known: bool = False


def issue_device_token(database: Database, *, name: str) -> str:
    """Return a token that proves a successful login as `name`, until the password changes.

    It grants no access. It is empty if the user no longer exists.
    """
    with database.open_read_session() as session:
        user = find_user_by_name(session, name=name)
    return _sign_device_id(generate_token(), user) if user else ""


def identify_login_client(database: Database, *, address: str, name: str, device_token: str) -> LoginClient:
    """Return a known client if `device_token` was issued for the user `name`, else that of `address`."""
    with database.open_read_session() as session:
        user = find_user_by_name(session, name=name)
    device_id = device_token.partition(".")[0]
    if (
        user
        and device_token.isascii()
        and hmac.compare_digest(device_token, _sign_device_id(device_id, user))
    ):
        return LoginClient(f"device {device_id}", is_known=True)
    return LoginClient(address)


def _sign_device_id(device_id: str, user: User) -> str:
    return f"{device_id}.{hmac.digest(user.password_hash.encode(), device_id.encode(), 'sha256').hex()}"


def try_record_login_attempt(database: Database, *, client: LoginClient, name: str, now: datetime) -> bool:
    """Record an attempt and return True, or return False if an attempt limit has been reached.

    Call it before verifying the password, so that concurrent attempts are counted too. If the database
    refuses the write, this process counts the attempt in memory.
    """
    attempt = LoginAttempt(time=now, address=client.key, name_hash_prefix=_compute_name_hash_prefix(name))
    with database.open_read_session() as session:  # Rejects a flood without taking the write lock.
        if not _is_below_attempt_limits(session, client, name, now):
            return False
    with suppress_refused_write(), database.begin_write_transaction() as session:
        if not _is_below_attempt_limits(session, client, name, now):
            return False
        session.execute(
            delete(LoginAttempt).where(
                ~LoginAttempt.time.between(now - LOGIN_THROTTLE_WINDOW, now + LOGIN_THROTTLE_WINDOW)
            )
        )
        session.add(attempt)
        return True
    logins = get_unstored_logins(database)
    with logins.lock, database.open_read_session() as session:
        logins.attempts = [
            other for other in logins.attempts if abs(now - other.time) <= LOGIN_THROTTLE_WINDOW
        ]
        if is_permitted := _is_below_attempt_limits(session, client, name, now, logins.attempts):
            logins.attempts.append(attempt)
        return is_permitted


def reset_failed_attempts(database: Database, *, client: LoginClient, name: str) -> None:
    """Delete the stored attempts for `name` from `client`."""
    with suppress_refused_write(), database.begin_write_transaction() as session:
        session.execute(
            delete(LoginAttempt).filter_by(
                address=client.key, name_hash_prefix=_compute_name_hash_prefix(name)
            )
        )


def _is_below_attempt_limits(
    session: Session,
    client: LoginClient,
    name: str,
    now: datetime,
    unstored_attempts: Sequence[LoginAttempt] = (),
) -> bool:
    stored_attempts = session.execute(
        select(LoginAttempt.address, LoginAttempt.name_hash_prefix).where(
            LoginAttempt.time.between(now - LOGIN_THROTTLE_WINDOW, now + LOGIN_THROTTLE_WINDOW)
        )
    ).all()
    recent_attempts = [
        *stored_attempts,
        *((other.address, other.name_hash_prefix) for other in unstored_attempts),
    ]
    name_hash_prefixes = [prefix for client_key, prefix in recent_attempts if client_key == client.key]
    if name_hash_prefixes.count(_compute_name_hash_prefix(name)) >= MAX_ATTEMPTS_PER_USERNAME:
        return False
    is_flood = len(recent_attempts) >= FLOOD_ATTEMPT_COUNT
    address_limit = MAX_ATTEMPTS_PER_ADDRESS_IN_FLOOD if is_flood else MAX_ATTEMPTS_PER_ADDRESS
    return client.is_known or (
        len(name_hash_prefixes) < address_limit and len(recent_attempts) < MAX_TOTAL_ATTEMPTS
    )


def _compute_name_hash_prefix(name: str) -> str:
    """Return a 20-bit hash of `name`: too short to reveal a password that was typed as the name."""
    return hash_token(normalize_username(name))[:5]
