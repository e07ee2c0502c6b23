"""ORM models of ADS-B and Remote ID receivers, their reports, and the tracks that agree with aircraft."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId
from workstation.db.encrypted_columns import EncryptedJson

ReceiverKind = Literal["adsb", "remote_id"]


class Receiver(BaseWithId):
    """An ADS-B or Remote ID receiver. `source` contains secrets, which must not reach a log or a page."""

    __tablename__ = "receivers"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    name: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    source: Mapped[dict[str, Any]] = mapped_column(EncryptedJson, deferred=True)
    enabled: Mapped[bool] = mapped_column(default=True)
    revision: Mapped[int] = mapped_column(default=0)  # Incremented when `source` or `enabled` changes.
    polled_at: Mapped[datetime | None]
    detail: Mapped[str | None]  # The result of the last poll.
    healthy_since: Mapped[datetime | None]
    failing_since: Mapped[datetime | None]
    test_result: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))


class AirspaceReport(BaseWithId):
    """The state that an aircraft or a drone broadcast at one time. Rows are deleted within minutes."""

    __tablename__ = "airspace_reports"
    __table_args__ = (Index(None, "kind", "time"),)

    receiver_id: Mapped[int] = mapped_column(ForeignKey("receivers.id", ondelete="CASCADE"))
    kind: Mapped[str]
    time: Mapped[datetime]
    identifier: Mapped[str]  # The ICAO address or the serial number.
    latitude: Mapped[float | None]
    longitude: Mapped[float | None]
    altitude: Mapped[float | None]  # Metres above the WGS 84 ellipsoid, unless `is_barometric`.
    is_barometric: Mapped[bool] = mapped_column(default=False)
    speed: Mapped[float | None]  # Over the ground, in metres per second.

    # ADS-B only.
    flight: Mapped[str | None]
    category: Mapped[str | None]  # The emitter category, such as A3.
    course: Mapped[float | None]  # Degrees clockwise from true north.
    turn_rate: Mapped[float | None]  # Degrees per second, clockwise.
    climb_rate: Mapped[float | None]  # Metres per second.

    # Remote ID only.
    height: Mapped[float | None]  # Metres above the ground or the take-off point.
    pilot_latitude: Mapped[float | None]
    pilot_longitude: Mapped[float | None]


class AircraftMatch(BaseWithId):
    """A track that agrees, or once agreed, with an aircraft."""

    __tablename__ = "aircraft_matches"
    __table_args__ = (Index(None, "pose_id", "matched_at"),)

    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id", ondelete="CASCADE"), unique=True)
    pose_id: Mapped[int] = mapped_column(ForeignKey("placements.id", ondelete="CASCADE"))
    address: Mapped[str]
    flight: Mapped[str | None]
    matched_at: Mapped[datetime] = mapped_column(index=True)  # The last detection that agreed.
    is_named: Mapped[bool] = mapped_column(default=False)
    # Set while the alarm of a new track is withheld: its first withheld detection, and the deadline.
    held_since: Mapped[datetime | None]
    held_until: Mapped[datetime | None] = mapped_column(index=True)
    # The observed minus the predicted direction in degrees, and the predicted rates in degrees per second.
    bearing_error: Mapped[float | None]
    elevation_error: Mapped[float | None]
    bearing_rate: Mapped[float | None]
    elevation_rate: Mapped[float | None]

    @property
    def label(self) -> str:
        return f"{self.flight} (ICAO {self.address})" if self.flight else f"ICAO {self.address}"
