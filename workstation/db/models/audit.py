"""ORM model of the audit log."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId


class AuditEntry(BaseWithId):
    """One audited action. Triggers from the first migration reject updates and deletes."""

    __tablename__ = "audit_entries"
    __table_args__ = (
        Index(None, "time", "id"),
        Index(None, "actor", "time"),
        Index(None, "action", "time"),
        AUTOINCREMENT_TABLE_OPTIONS,
    )

    time: Mapped[datetime]
    actor: Mapped[str]
    actor_kind: Mapped[str]
    action: Mapped[str]
    alarm_id: Mapped[int | None] = mapped_column(index=True)  # No foreign key: entries outlive alarms.
    detail: Mapped[str | None]
    changes: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))  # See `diff_values`.
