"""ORM models of dead letters and the process registry."""

from datetime import datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import Base, BaseWithId


class DeadLetter(BaseWithId):
    """A malformed message, stored for diagnosis."""

    __tablename__ = "set_aside_messages"

    received_at: Mapped[datetime]
    topic: Mapped[str]
    reason: Mapped[str]
    size_bytes: Mapped[int]
    payload_prefix: Mapped[bytes] = mapped_column("payload_start")


class ProcessStatus(Base):
    """The status that a running workstation process publishes to the other processes."""

    __tablename__ = "processes"

    uid: Mapped[str] = mapped_column(primary_key=True)
    last_heartbeat_at: Mapped[datetime] = mapped_column("seen_at")
    connected: Mapped[bool]  # Whether it is connected to the broker.
    connection_changed_at: Mapped[datetime] = mapped_column("since")
    # The [camera id, width in pixels] of each preview that its clients have requested.
    requested_widths: Mapped[list[list[int]]] = mapped_column("watched", JSON)
