"""The check of a signed-in user's password before a change to their own credentials."""

from datetime import datetime

from shared.errors import UserError
from workstation.db.database import Database
from workstation.db.models.accounts import hash_token
from workstation.services.accounts.hashing import verify_password
from workstation.services.accounts.throttling import (
    LoginClient,
    reset_failed_attempts,
    try_record_login_attempt,
)
from workstation.services.accounts.users import find_user_by_name

TOO_MANY_ATTEMPTS_MESSAGE = "Too many attempts. Wait a minute and try again."


class TooManyAttemptsError(UserError):
    """The limit on password attempts has been reached."""


def require_current_password(
    database: Database, *, name: str, password: str, session_token: str, now: datetime
) -> None:
    """Raise UserError unless `password` is that of the user `name`. Attempts are limited per session."""
    client = LoginClient(f"session {hash_token(session_token)}", is_known=True)
    if not try_record_login_attempt(database, client=client, name=name, now=now):
        raise TooManyAttemptsError(TOO_MANY_ATTEMPTS_MESSAGE)
    with database.open_read_session() as session:
        user = find_user_by_name(session, name=name)
    if not verify_password(password, user.password_hash if user else None):
        raise UserError("The current password is incorrect.")
    reset_failed_attempts(database, client=client, name=name)
