"""ORM models of users, login sessions, login attempts and API keys."""

import hashlib
from datetime import datetime

from sqlalchemy import JSON, ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseCredential, BaseWithId
from workstation.db.encrypted_columns import EncryptedText


class User(BaseCredential):
    """An account that logs in with a password or, if it has an `external_id`, with single sign-on."""

    __tablename__ = "users"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    name: Mapped[str]
    normalized_name: Mapped[str] = mapped_column("folded_name", unique=True)  # NFKC, case-folded.
    role: Mapped[str]
    password_hash: Mapped[str]
    created_at: Mapped[datetime]
    must_change_password: Mapped[bool] = mapped_column(default=False, server_default=false())
    is_disabled: Mapped[bool] = mapped_column(default=False, server_default=false())  # It cannot sign in.
    external_id: Mapped[str | None]  # The provider's issuer and the user's subject, separated by a space.
    external_groups: Mapped[list[str]] = mapped_column(JSON, server_default="[]")  # As of the last login.

    second_factor: Mapped[SecondFactor | None] = relationship(viewonly=True)

    @property
    def is_external(self) -> bool:
        return self.external_id is not None

    @property
    def has_second_factor(self) -> bool:
        return self.second_factor is not None and self.second_factor.is_confirmed


class SecondFactor(BaseWithId):
    """A user's TOTP secret. It is required at login once a first code has confirmed it."""

    __tablename__ = "second_factors"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), unique=True)
    secret: Mapped[str] = mapped_column(EncryptedText, deferred=True)  # Base32.
    is_confirmed: Mapped[bool] = mapped_column(default=False)
    last_time_step: Mapped[int] = mapped_column(default=0)  # Of the last accepted code, to prevent its reuse.
    failure_count: Mapped[int] = mapped_column(default=0)  # Consecutive wrong codes.
    failed_at: Mapped[datetime | None]


class LoginSession(BaseWithId):
    """A browser's login session. Only the hash of its token is stored."""

    __tablename__ = "sign_ins"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    token_hash: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime]
    last_used_at: Mapped[datetime] = mapped_column("used_at")
    address: Mapped[str | None]
    browser: Mapped[str | None]
    # Created while its user had `must_change_password`. It authorises nothing except that change.
    is_restricted: Mapped[bool] = mapped_column(default=False, server_default=false())

    user: Mapped[User] = relationship(lazy="joined")


class LoginAttempt(BaseWithId):
    """A failed or still unverified login attempt within the throttle window."""

    __tablename__ = "sign_in_attempts"

    time: Mapped[datetime]
    address: Mapped[str]  # The key of a `LoginClient`.
    name_hash_prefix: Mapped[str] = mapped_column("name_mark")


class ApiKey(BaseCredential):
    """A bearer token's hash, role, scopes and rate limit in requests `per_minute`."""

    __tablename__ = "api_keys"

    name: Mapped[str]  # Not unique: during rotation the old and the new key are both valid.
    role: Mapped[str]
    token_hash: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
    scopes: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    per_minute: Mapped[int]


def hash_token(token: str) -> str:
    """Return the SHA-256 hex digest of `token`. A fast hash is sufficient for 256 random bits."""
    return hashlib.sha256(token.encode()).hexdigest()
