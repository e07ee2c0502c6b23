"""ORM model of suppression windows."""

from datetime import datetime

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId
from workstation.db.models.cameras import Area, Camera


class SuppressionWindow(BaseWithId):
    """A finite interval: an authorised flight (`area`, `drone_count`) or a shelved `camera`."""

    __tablename__ = "suppression_windows"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    kind: Mapped[str]
    area_id: Mapped[int | None] = mapped_column(ForeignKey("areas.id"))
    camera_id: Mapped[int | None] = mapped_column(ForeignKey("cameras.id"))
    drone_count: Mapped[int | None]
    # If set, the flight applies only to drones that broadcast one of these by Remote ID.
    serial_numbers: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    starts_at: Mapped[datetime]
    ends_at: Mapped[datetime] = mapped_column(index=True)
    cancelled_at: Mapped[datetime | None]  # Set if it was ended before `starts_at`. It then never applies.
    reason: Mapped[str]
    created_by: Mapped[str]

    area: Mapped[Area | None] = relationship(lazy="joined")
    camera: Mapped[Camera | None] = relationship(lazy="joined")
