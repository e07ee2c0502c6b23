"""Creation, lookup and revocation of API keys."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.accounts import ApiKey, hash_token
from workstation.errors import NotFoundError
from workstation.schemas.accounts import DEFAULT_REQUESTS_PER_MINUTE, MAX_REQUESTS_PER_MINUTE
from workstation.schemas.authorization import Actor, Role, parse_account_name, parse_scopes
from workstation.services.accounts.hashing import generate_token
from workstation.services.accounts.names import raise_if_name_is_taken
from workstation.services.audit import record_audit_entry


def create_api_key(
    session: Session,
    *,
    name: str,
    role: Role,
    scopes: Iterable[str] | None = None,
    per_minute: int | None = None,
    actor: Actor,
    now: datetime,
) -> str:
    """Create an API key and return its token, of which only the hash is stored.

    `scopes` of None grants all except `accounts:*`. Raises UserError for an invalid name, scope or rate
    limit, and ConflictError for the name of a user.
    """
    name, token = parse_account_name(name), f"skypicket_{generate_token()}"
    raise_if_name_is_taken(session, name, allow_key_names=True)  # Two keys share a name during rotation.
    granted_scopes = None if scopes is None else parse_scopes(scopes)
    if per_minute is not None and not 1 <= per_minute <= MAX_REQUESTS_PER_MINUTE:
        raise UserError(
            f"The rate limit must be 1 to {MAX_REQUESTS_PER_MINUTE:,} requests per minute, not {per_minute}"
        )
    session.add(
        ApiKey(
            name=name,
            role=role.value,
            scopes=granted_scopes,
            per_minute=per_minute or DEFAULT_REQUESTS_PER_MINUTE,
            token_hash=hash_token(token),
            created_at=now,
        )
    )
    permissions = ", ".join([role.value, *(granted_scopes or [])])
    record_audit_entry(session, actor=actor, action="key.created", detail=f"{name} ({permissions})", now=now)
    return token


def revoke_api_keys_by_name(session: Session, *, name: str, actor: Actor, now: datetime) -> None:
    """Revoke every active key called `name`. Raises UserError if there is none."""
    keys = session.scalars(select(ApiKey).filter_by(name=parse_account_name(name), revoked_at=None)).all()
    if not keys:
        raise UserError(f"There is no key named {name!r}")
    for key in keys:
        revoke_api_key(session, key_id=key.id, actor=actor, now=now)


def revoke_api_key(session: Session, *, key_id: int, actor: Actor, now: datetime) -> None:
    """Revoke one key. Raises NotFoundError if it does not exist or is already revoked."""
    key = session.get(ApiKey, key_id)
    if key is None or key.revoked_at:
        raise NotFoundError("There is no such key")
    key.revoked_at = now
    record_audit_entry(session, actor=actor, action="key.revoked", detail=key.name, now=now)


def list_active_api_keys(session: Session) -> list[ApiKey]:
    return list(session.scalars(select(ApiKey).filter_by(revoked_at=None).order_by(ApiKey.name, ApiKey.id)))


def find_api_key(session: Session, *, token: str) -> ApiKey | None:
    """Return the active key for `token`, or None."""
    return session.scalar(select(ApiKey).filter_by(token_hash=hash_token(token), revoked_at=None))
