"""ORM models of the alarm change log."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import Base, BaseWithId


class AlarmChange(Base):
    """One change to an alarm. `number` increases by one per change, in commit order."""

    __tablename__ = "changes"
    __table_args__ = (Index(None, "alarm_id", "what"),)

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    time: Mapped[datetime]
    alarm_id: Mapped[int] = mapped_column(ForeignKey("alarms.id", ondelete="CASCADE"))
    change_type: Mapped[str] = mapped_column("what")  # A `ChangeType` value.
    alarm: Mapped[dict[str, Any]] = mapped_column(JSON)  # An `AlarmRecord`: the alarm just after the change.


class ChangeCounter(BaseWithId):
    """The latest change numbers. The first migration inserts the only row."""

    __tablename__ = "change_counter"

    last_number: Mapped[int]
    last_notifiable_number: Mapped[int] = mapped_column("last_news")
