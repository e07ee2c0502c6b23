"""ORM model of the OpenID Connect provider."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from shared.messages import generate_id
from workstation.db.base import BaseWithId
from workstation.db.encrypted_columns import EncryptedText


class IdentityProvider(BaseWithId):
    """The settings and health of single sign-on. There is at most one row, and each save replaces it."""

    __tablename__ = "identity_providers"

    uid: Mapped[str] = mapped_column(default=generate_id)
    settings: Mapped[dict[str, Any]] = mapped_column(JSON)  # A `SingleSignOnSettings`.
    # Deferred, so that the sign-in page does not depend on the secret key. Empty for a public client.
    client_secret: Mapped[str] = mapped_column(EncryptedText, deferred=True)
    problem: Mapped[str | None]
    failing_since: Mapped[datetime | None]
    checked_at: Mapped[datetime | None]
