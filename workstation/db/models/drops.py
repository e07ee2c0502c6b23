"""ORM model of possible drops."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import BaseWithId


class DropRecord(BaseWithId):
    """An object that one camera saw separate from a drone and fall. It belongs to its event's alarms."""

    __tablename__ = "drops"

    event_id: Mapped[int] = mapped_column(ForeignKey("events.id", ondelete="CASCADE"), index=True)
    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id", ondelete="CASCADE"), index=True)
    suppressed: Mapped[bool]  # The flag of the drone's detection: an event can belong to two alarms.
    released_at: Mapped[datetime]
    drone_box: Mapped[list[float]] = mapped_column(JSON)  # At `released_at`.
    fall_path: Mapped[list[dict[str, Any]]] = mapped_column(JSON)  # The fields of each `FallSample`.
