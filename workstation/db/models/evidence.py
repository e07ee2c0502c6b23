"""ORM models of snapshots, clips, buffered clip chunks and requests for recordings."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint, true
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import EventRecord


class Snapshot(BaseWithId):
    """Metadata of an event's JPEG frame and its optional crop."""

    __tablename__ = "snapshots"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    event_id: Mapped[int] = mapped_column(ForeignKey("events.id", ondelete="CASCADE"), unique=True)
    time: Mapped[datetime]
    sha256: Mapped[str] = mapped_column(index=True)  # The file's key in the evidence store.
    size_bytes: Mapped[int]
    drone_count: Mapped[int]
    objects: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    crop_sha256: Mapped[str | None] = mapped_column(index=True)
    crop_box: Mapped[list[float] | None] = mapped_column(JSON(none_as_null=True))

    event: Mapped[EventRecord] = relationship(lazy="joined")


class Clip(BaseWithId):
    """Metadata of an MP4 clip.

    A clip with a `ClipDescription` belongs to alarms by camera and time, and has the description's id as
    `event_uid`. One without, as from version 0.1.0, belongs to the event `event_uid`, which it may precede.
    """

    __tablename__ = "clips"
    __table_args__ = (
        UniqueConstraint("node_id", "event_uid"),
        Index(None, "camera_id", "started_at"),
        AUTOINCREMENT_TABLE_OPTIONS,
    )

    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    event_uid: Mapped[str]
    received_at: Mapped[datetime]
    sha256: Mapped[str] = mapped_column(index=True)
    size_bytes: Mapped[int]

    # From the description, in server time.
    camera_id: Mapped[int | None]
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    width: Mapped[int | None]
    height: Mapped[int | None]
    request_uid: Mapped[str | None] = mapped_column(index=True)
    # The time span widened by `INCURSION_MARGIN`, or null if the clip answers a request. Stored because date
    # arithmetic differs between SQLite and PostgreSQL.
    margin_start: Mapped[datetime | None]
    margin_end: Mapped[datetime | None]


class RecordingRequest(BaseWithId):
    """A request for a range of a node's rolling recording. Its clips have `uid` as their `request_uid`."""

    __tablename__ = "recording_requests"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    uid: Mapped[str] = mapped_column(unique=True)
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), index=True)
    # If set, the clips are evidence of that alarm, and are kept as long as it is.
    alarm_id: Mapped[int | None] = mapped_column(ForeignKey("alarms.id", ondelete="CASCADE"), index=True)
    requested_at: Mapped[datetime]
    requested_by: Mapped[str]
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime]
    is_answered: Mapped[bool] = mapped_column(default=False, server_default=true())
    # The part of the range that the node has, if it has answered and has any.
    recorded_from: Mapped[datetime | None]
    recorded_until: Mapped[datetime | None]

    camera: Mapped[Camera] = relationship()


class ClipChunk(BaseWithId):
    """One chunk of a clip, buffered until all `count` chunks have arrived."""

    __tablename__ = "clip_chunks"
    __table_args__ = (UniqueConstraint("node_id", "event_uid", "count", "index"),)

    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    event_uid: Mapped[str]
    count: Mapped[int]
    index: Mapped[int]
    received_at: Mapped[datetime]
    data: Mapped[bytes]
