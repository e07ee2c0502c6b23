"""Login sessions."""

from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.database import Database
from workstation.db.errors import suppress_refused_write
from workstation.db.models.accounts import LoginSession, User, hash_token
from workstation.errors import NotFoundError
from workstation.schemas.authorization import Actor
from workstation.services.accounts.hashing import generate_token, verify_password
from workstation.services.accounts.second_factor import (
    CODE_STATE_COLUMNS,
    INCORRECT_CODE_MESSAGE,
    check_code,
    find_second_factor,
    is_challenge_valid,
    issue_challenge,
)
from workstation.services.accounts.unstored_logins import (
    UnstoredSession,
    find_unstored_session_user,
    get_unstored_logins,
    is_authentication_valid,
    store_unstored_logins,
)
from workstation.services.accounts.users import find_user_by_name, make_user_actor
from workstation.services.audit import record_audit_entry

# Measured from the last use, so the session of an open dashboard never expires.
SESSION_IDLE_TIMEOUT = timedelta(days=7)

# The order matters: a browser's User-Agent may also contain the tokens that follow its own.
_BROWSER_NAMES_BY_TOKEN = {"Edg/": "Edge", "Firefox/": "Firefox", "Chrome/": "Chrome", "Safari/": "Safari"}
_OPERATING_SYSTEM_NAMES = ("Android", "iPhone", "iPad", "Windows", "Mac", "Linux")


class SecondFactorRequiredError(UserError):
    """The password is correct. Pass `challenge` and a code to `create_second_factor_session`."""

    def __init__(self, challenge: str, message: str = "") -> None:
        super().__init__(message)
        self.challenge = challenge


def create_login_session(
    database: Database, *, name: str, password: str, address: str, browser: str | None, now: datetime
) -> str | None:
    """Log in and return the token for the session cookie, or None if the login is wrong or disabled.

    Raises SecondFactorRequiredError if the user has a second factor.
    If the database refuses the write, the login is kept in memory for `store_unstored_logins`.
    """
    with database.open_read_session() as session:
        user = find_user_by_name(session, name=name)
        has_second_factor = user is not None and user.has_second_factor
    is_valid = verify_password(password, user.password_hash if user else None)
    if user is None:
        return None  # Not audited: an unknown name is often a password typed in the wrong field.
    is_valid = is_valid and not user.is_disabled
    if is_valid and has_second_factor:
        raise SecondFactorRequiredError(issue_challenge(user, now))
    token = generate_token() if is_valid else None
    write_login = partial(record_login, user=user, token=token, address=address, browser=browser, now=now)
    # A restricted session could do nothing without writes.
    with (
        nullcontext() if user.must_change_password else suppress_refused_write(),
        database.begin_write_transaction() as session,
    ):
        return write_login(session)
    unstored_logins = get_unstored_logins(database)
    with unstored_logins.lock:
        if token:
            unstored_logins.sessions.append(UnstoredSession(hash_token(token), user, write_login))
        else:
            unstored_logins.failures.append(write_login)
    return token


def create_second_factor_session(
    database: Database,
    *,
    name: str,
    challenge: str,
    code: str,
    address: str,
    browser: str | None,
    now: datetime,
) -> str | None:
    """Finish a login with `code`. Return the session's token, or None if `challenge` is no longer valid.

    Raises SecondFactorRequiredError, with the reason, if `code` is rejected.
    If the database refuses the write, the login and the code's use are kept in memory.
    """
    with database.open_read_session() as session:  # An anonymous client must not take the write lock.
        user = find_user_by_name(session, name=name)
        if not (user and user.has_second_factor and is_challenge_valid(user, challenge, now)):
            return None
    if user.is_disabled:
        return None
    token = generate_token()
    write_login = partial(record_login, user=user, token=token, address=address, browser=browser, now=now)
    write_failure = partial(
        record_audit_entry,
        actor=make_user_actor(user),
        action="user.sign_in_failed",
        detail=f"from {address}: incorrect code",
        now=now,
    )
    with suppress_refused_write():
        store_unstored_logins(database)  # Otherwise a code that was used in memory would be valid again.
        with database.begin_write_transaction() as session:
            if (factor := find_second_factor(session, user)) is None:
                return None
            if (rejection := check_code(factor, code, now)) is None:
                return write_login(session)
            if rejection == INCORRECT_CODE_MESSAGE:
                write_failure(session)
        raise SecondFactorRequiredError(challenge, rejection)
    unstored_logins = get_unstored_logins(database)
    with unstored_logins.lock, database.open_read_session() as session, session.no_autoflush:
        if (factor := find_second_factor(session, user)) is None:
            return None
        for column, value in unstored_logins.second_factor_states.get(user.id, {}).items():
            setattr(factor, column, value)
        rejection = check_code(factor, code, now)
        unstored_logins.second_factor_states[user.id] = {
            column: getattr(factor, column) for column in CODE_STATE_COLUMNS
        }
        if rejection is None:
            unstored_logins.sessions.append(UnstoredSession(hash_token(token), user, write_login))
            return token
        if rejection == INCORRECT_CODE_MESSAGE:
            unstored_logins.failures.append(write_failure)
    raise SecondFactorRequiredError(challenge, rejection)


def record_login(
    session: Session, *, user: User, token: str | None, address: str, browser: str | None, now: datetime
) -> str | None:
    """Audit a login, which has failed if `token` is None. Return `token` if its session is added."""
    # The password may have been reset during verification, precisely to revoke this access.
    if not is_authentication_valid(user, session.get(User, user.id)):
        token = None
    action = "user.signed_in" if token else "user.sign_in_failed"
    record_audit_entry(session, actor=make_user_actor(user), action=action, detail=f"from {address}", now=now)
    if token is None:
        return None
    session.execute(delete(LoginSession).where(LoginSession.last_used_at < now - SESSION_IDLE_TIMEOUT))
    client_fields = {"address": address, "browser": browser}
    session.add(
        LoginSession(
            user_id=user.id,
            token_hash=hash_token(token),
            created_at=now,
            last_used_at=now,
            is_restricted=user.must_change_password,
            **client_fields,
        )
    )
    return token


def authenticate_session(
    database: Database, *, token: str, is_restricted: bool = False, now: datetime
) -> Actor | None:
    """Return the user of the session `token`, or None if the session is unknown or has expired.

    A restricted session, which may only replace the first password, is found only with `is_restricted`.
    """
    # Memory first, since the session may be moving from there to the database.
    if not is_restricted and (user := find_unstored_session_user(database, token_hash=hash_token(token))):
        return make_user_actor(user)
    query = select(LoginSession).filter_by(token_hash=hash_token(token), is_restricted=is_restricted)
    with database.open_read_session() as session:
        login_session = session.scalar(query)
    return (
        make_user_actor(login_session.user)
        if login_session and now - login_session.last_used_at <= SESSION_IDLE_TIMEOUT
        else None
    )


def find_login_session_user(session: Session, *, token: str) -> User | None:
    """Return the user of the login session `token`, or None if it has been revoked."""
    login_session = session.scalar(select(LoginSession).filter_by(token_hash=hash_token(token)))
    return login_session.user if login_session else None


def refresh_login_session(database: Database, *, token: str, now: datetime) -> None:
    """Restart the idle timeout. Separate from `authenticate_session`, which must work on a full disk."""
    with database.begin_write_transaction() as session:
        session.execute(update(LoginSession).filter_by(token_hash=hash_token(token)).values(last_used_at=now))


def end_login_session(database: Database, *, token: str, actor: Actor, now: datetime) -> None:
    """Log out: delete the session `token`."""
    store_unstored_logins(database)
    with database.begin_write_transaction() as session:
        session.execute(delete(LoginSession).filter_by(token_hash=hash_token(token)))
        record_audit_entry(session, actor=actor, action="user.signed_out", now=now)


def list_active_login_sessions(
    session: Session, *, username: str | None = None, now: datetime
) -> list[LoginSession]:
    """Return the unexpired sessions of `username`, or of all users if it is None, newest first."""
    query = (
        select(LoginSession)
        .where(LoginSession.last_used_at >= now - SESSION_IDLE_TIMEOUT)
        .order_by(LoginSession.id.desc())
    )
    return list(session.scalars(query.where(LoginSession.user.has(name=username)) if username else query))


def revoke_login_session(
    session: Session, *, login_session_id: int, username: str | None, actor: Actor, now: datetime
) -> None:
    """Delete a session. Raises NotFoundError if it does not exist or, given `username`, is another user's."""
    login_session = session.get(LoginSession, login_session_id)
    if login_session is None or username not in (None, login_session.user.name):
        raise NotFoundError("There is no such sign-in")
    session.delete(login_session)
    detail = f"{login_session.user.name}, from {login_session.address or 'an unknown address'}"
    record_audit_entry(session, actor=actor, action="user.sign_in_revoked", detail=detail, now=now)


def describe_user_agent(user_agent: str) -> str | None:
    """Return a summary such as "Chrome on Android", or None if neither part is recognised."""
    browser = next((name for token, name in _BROWSER_NAMES_BY_TOKEN.items() if token in user_agent), None)
    system = next((name for name in _OPERATING_SYSTEM_NAMES if name in user_agent), None)
    return " on ".join(filter(None, [browser, system])) or None
