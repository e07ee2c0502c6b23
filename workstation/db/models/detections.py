"""ORM models of events, tracks and detections."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId
from workstation.db.models.cameras import Camera


def _make_confirmed_track_index(name: str, *columns: str) -> Index:
    is_confirmed = text("confirmed_at IS NOT NULL")
    return Index(name, *columns, sqlite_where=is_confirmed, postgresql_where=is_confirmed)


class EventRecord(BaseWithId):
    """A stored event. The unique key (`node_id`, `uid`) makes ingest idempotent."""

    __tablename__ = "events"
    __table_args__ = (UniqueConstraint("node_id", "uid"),)

    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    uid: Mapped[str]  # The id assigned by the node.
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"))
    area_id: Mapped[int] = mapped_column(ForeignKey("areas.id"))  # At event time: cameras change area.
    sent_at: Mapped[datetime]  # The only column in node time instead of server time.
    received_at: Mapped[datetime]
    simulated: Mapped[bool]
    drill: Mapped[bool]
    width: Mapped[int]
    height: Mapped[int]
    drone_count: Mapped[int]

    camera: Mapped[Camera] = relationship()


class Track(BaseWithId):
    """One object over time, in one camera."""

    __tablename__ = "tracks"
    __table_args__ = (
        UniqueConstraint("camera_id", "uid"),
        Index("tracks_by_start", "started_at", "id"),
        Index("tracks_by_camera", "camera_id", "started_at", "id"),
        _make_confirmed_track_index("confirmed_tracks", "started_at", "id"),
        _make_confirmed_track_index("confirmed_tracks_by_camera", "camera_id", "started_at", "id"),
        AUTOINCREMENT_TABLE_OPTIONS,
    )

    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"))
    uid: Mapped[str]
    started_at: Mapped[datetime]
    last_seen_at: Mapped[datetime]
    confirmed_at: Mapped[datetime | None]  # When it was first classified as a drone, suppressed or not.


class Detection(BaseWithId):
    """One bounding box in one frame, in source pixels."""

    __tablename__ = "detections"
    __table_args__ = (
        Index(None, "camera_id", "time", "id"),
        Index("detections_by_camera_and_kind", "camera_id", "confirmed", "label", "time", "id"),
        Index("detections_by_kind", "confirmed", "label", "time", "id"),
        AUTOINCREMENT_TABLE_OPTIONS,
    )

    event_id: Mapped[int] = mapped_column(ForeignKey("events.id", ondelete="CASCADE"), index=True)
    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id"), index=True)
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"))  # Denormalised for the indexes.
    time: Mapped[datetime]
    label: Mapped[str]
    score: Mapped[float]
    confirmed: Mapped[bool]
    suppressed: Mapped[bool]
    left: Mapped[float]
    top: Mapped[float]
    width: Mapped[float]
    height: Mapped[float]
    # In degrees, and null unless a pan-tilt-zoom camera has reported them.
    bearing: Mapped[float | None]
    elevation: Mapped[float | None]
    angular_size: Mapped[float | None]

    camera: Mapped[Camera] = relationship(lazy="selectin")
    event: Mapped[EventRecord] = relationship(lazy="selectin")
