"""The namespace that users and API keys share, because alarms record only the name of who acted."""

import unicodedata

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.accounts import ApiKey, User
from workstation.errors import ConflictError
from workstation.schemas.authorization import CONSOLE_ACTOR


def normalize_username(name: str) -> str:
    """Return the form in which names are compared: stripped, NFKC-normalised and case-folded."""
    return unicodedata.normalize("NFKC", name.strip()).casefold()


def raise_if_name_is_taken(session: Session, name: str, *, allow_key_names: bool = False) -> None:
    """Raise ConflictError if `name` is that of a user, the console or, unless allowed, an active API key."""
    normalized_name = normalize_username(name)
    if normalized_name == CONSOLE_ACTOR.name:
        raise ConflictError(f"The name {name!r} is reserved for actions from the command line")
    if session.scalar(select(User.id).filter_by(normalized_name=normalized_name)):
        raise ConflictError(f"There is already a user named {name!r}")
    key_names = session.scalars(select(ApiKey.name).filter_by(revoked_at=None)).all()
    if not allow_key_names and normalized_name in map(normalize_username, key_names):
        raise ConflictError(f"There is already an API key named {name!r}")
