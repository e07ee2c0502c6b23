"""ORM model of the site policy."""

from typing import Any

from sqlalchemy import JSON, false
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import BaseWithId


class SiteRecord(BaseWithId):
    """The `SitePolicy` and the default model's hash, as JSON. The first migration inserts the only row."""

    __tablename__ = "site"

    policy: Mapped[dict[str, Any]] = mapped_column(JSON)
    # True until the secrets that version 0.1.0 stored are encrypted, and their plaintext is erased.
    has_plaintext_secrets: Mapped[bool] = mapped_column(default=False, server_default=false())
