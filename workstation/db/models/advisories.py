"""The ORM model of advisories."""

from datetime import datetime

from sqlalchemy import JSON, ForeignKey, Index, func, select
from sqlalchemy.orm import Mapped, column_property, mapped_column, relationship

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId
from workstation.db.models.alarms import AlarmTrack
from workstation.db.models.cameras import Area, Camera
from workstation.db.models.detections import Track
from workstation.db.models.evidence import Snapshot


class Advisory(BaseWithId):
    """A track that its node reported as unidentified. It is deleted with the track.

    Its state is not stored: it follows from `last_seen_at` and `alarm_id`, in any order of events.
    """

    __tablename__ = "advisories"
    __table_args__ = (Index(None, "started_at", "id"), AUTOINCREMENT_TABLE_OPTIONS)

    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id", ondelete="CASCADE"), unique=True)
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"))
    area_id: Mapped[int] = mapped_column(ForeignKey("areas.id"))
    simulated: Mapped[bool]
    started_at: Mapped[datetime]
    last_seen_at: Mapped[datetime] = mapped_column(index=True)
    notified_at: Mapped[datetime | None] = mapped_column(index=True)  # When it chimed and went to outputs.
    suppressed_by: Mapped[str | None]
    box: Mapped[list[float]] = mapped_column(JSON)  # At `last_seen_at`, in a frame of the following size.
    width: Mapped[int]
    height: Mapped[int]
    snapshot_id: Mapped[int | None] = mapped_column(
        ForeignKey("snapshots.id", ondelete="SET NULL"), index=True
    )
    # What a pan-tilt-zoom camera has found: a drone, with its own track, or a bird until `settled_until`.
    identified_as: Mapped[str | None]
    identifying_track_id: Mapped[int | None] = mapped_column()
    settled_until: Mapped[datetime | None]
    # The alarm that has had the track as a drone since it was last unidentified, or has the identifying one.
    alarm_id: Mapped[int | None] = column_property(
        select(func.max(AlarmTrack.alarm_id))
        .where(
            ((AlarmTrack.track_id == track_id) & (AlarmTrack.last_seen_at >= last_seen_at))
            | (AlarmTrack.track_id == identifying_track_id)
        )
        .correlate_except(AlarmTrack)
        .scalar_subquery()
    )

    track: Mapped[Track] = relationship(lazy="selectin")
    camera: Mapped[Camera] = relationship(lazy="selectin")
    area: Mapped[Area] = relationship(lazy="selectin")
    snapshot: Mapped[Snapshot | None] = relationship(lazy="selectin")
