"""The ORM model of a pan-tilt-zoom camera's settings."""

from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import Base
from workstation.db.models.cameras import Camera


class PtzSettingsRecord(Base):
    """A camera's `PtzSettings`. They replace its pose, which can only describe a fixed view."""

    __tablename__ = "ptz_settings"

    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), primary_key=True, autoincrement=False)
    fields: Mapped[dict[str, Any]] = mapped_column(JSON)

    camera: Mapped[Camera] = relationship(lazy="joined")
