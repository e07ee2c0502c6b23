"""Account operations for the command line. They work before the first start and while the server runs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.files import write_private_file
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.schemas.accounts import ApiKeyResponse
from workstation.schemas.authorization import CONSOLE_ACTOR, Role, parse_role
from workstation.services.accounts.api_keys import (
    create_api_key,
    list_active_api_keys,
    revoke_api_keys_by_name,
)
from workstation.services.accounts.hashing import generate_password, hash_password, verify_password
from workstation.services.accounts.login import list_active_login_sessions, revoke_login_session
from workstation.services.accounts.second_factor import remove_second_factor
from workstation.services.accounts.users import (
    create_user,
    find_user_by_name,
    get_all_users,
    get_user_by_name_or_raise,
    set_user_disabled,
    set_user_password,
)
from workstation.settings import Settings

INITIAL_ADMINISTRATOR_NAME = "admin"
INITIAL_PASSWORD_FILENAME = "first-password"


@dataclass(frozen=True)
class UserCredentials:
    name: str
    password: str = field(repr=False)


def create_key(
    settings: Settings,
    *,
    name: str,
    role: str,
    scopes: list[str] | None = None,
    per_minute: int | None = None,
) -> str:
    """Create an API key and return its token. `per_minute` is its request rate limit."""
    with _open_transaction(settings) as session:
        return create_api_key(
            session,
            name=name,
            role=parse_role(role),
            scopes=scopes,
            per_minute=per_minute,
            actor=CONSOLE_ACTOR,
            now=get_utc_now(),
        )


def list_keys(settings: Settings) -> list[ApiKeyResponse]:
    with _open_transaction(settings) as session:
        return [ApiKeyResponse.model_validate(key) for key in list_active_api_keys(session)]


def revoke_key(settings: Settings, *, name: str) -> None:
    with _open_transaction(settings) as session:
        revoke_api_keys_by_name(session, name=name, actor=CONSOLE_ACTOR, now=get_utc_now())


def add_user(settings: Settings, *, name: str, role: str, password: str | None = None) -> UserCredentials:
    """Create a user and return the credentials. A password is generated if `password` is None."""
    password = generate_password() if password is None else password
    password_hash = hash_password(password)
    with _open_transaction(settings) as session:
        create_user(
            session,
            name=name,
            role=parse_role(role),
            password_hash=password_hash,
            actor=CONSOLE_ACTOR,
            now=get_utc_now(),
        )
    return UserCredentials(name, password)


def reset_password(settings: Settings, *, name: str, password: str | None = None) -> UserCredentials:
    """Set a user's password, generated if None, remove any second factor, and return the credentials."""
    password = generate_password() if password is None else password
    password_hash = hash_password(password)
    with _open_transaction(settings) as session:
        user, now = get_user_by_name_or_raise(session, name), get_utc_now()
        set_user_password(session, user=user, password_hash=password_hash, actor=CONSOLE_ACTOR, now=now)
        remove_second_factor(session, user=user, actor=CONSOLE_ACTOR, now=now)
    return UserCredentials(name, password)


def disable_user(settings: Settings, *, name: str, is_disabled: bool = True) -> None:
    """Disable the user, or enable them if `is_disabled` is False."""
    with _open_transaction(settings) as session:
        user = get_user_by_name_or_raise(session, name)
        set_user_disabled(session, user=user, is_disabled=is_disabled, actor=CONSOLE_ACTOR, now=get_utc_now())


def revoke_user_sessions(settings: Settings, *, name: str) -> None:
    now = get_utc_now()
    with _open_transaction(settings) as session:
        for login_session in list_active_login_sessions(
            session, username=get_user_by_name_or_raise(session, name).name, now=now
        ):
            revoke_login_session(
                session, login_session_id=login_session.id, username=None, actor=CONSOLE_ACTOR, now=now
            )


def ensure_initial_credentials(settings: Settings, *, require_change: bool = True) -> UserCredentials | None:
    """Return the initial administrator's credentials, or None once the site has its own administrator
    password.

    The first start generates a password for `admin`. It is stored in a private file until it is changed, so
    that every start can print it again. With `require_change`, signing in with it leads only to the form that
    replaces it. Earlier login sessions are unaffected, so that an open dashboard keeps sounding.
    """
    password_path = settings.data_dir / INITIAL_PASSWORD_FILENAME
    with _open_transaction(settings) as session:
        administrator = find_user_by_name(session, name=INITIAL_ADMINISTRATOR_NAME)
        if administrator is None and all(user.role != Role.ADMINISTRATOR for user in get_all_users(session)):
            password = generate_password()
            write_private_file(password_path, password.encode())
            create_user(
                session,
                name=INITIAL_ADMINISTRATOR_NAME,
                role=Role.ADMINISTRATOR,
                password_hash=hash_password(password),
                actor=CONSOLE_ACTOR,
                now=get_utc_now(),
            )
            get_user_by_name_or_raise(
                session, INITIAL_ADMINISTRATOR_NAME
            ).must_change_password = require_change
            return UserCredentials(INITIAL_ADMINISTRATOR_NAME, password)
        if (
            administrator
            and password_path.exists()
            and verify_password(password := password_path.read_text(), administrator.password_hash)
        ):
            administrator.must_change_password = require_change
            return UserCredentials(administrator.name, password)
        password_path.unlink(missing_ok=True)
        return None


@contextmanager
def _open_transaction(settings: Settings) -> Iterator[Session]:
    try:
        with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
            yield session
    except OSError as error:
        raise UserError(f"Cannot use {error.filename or settings.data_dir}: {error.strerror}") from error
