"""ORM model of alarms, with its association tables and enumerated values."""

from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Table, cast, event, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, Base, BaseWithId, UtcDateTime
from workstation.db.models.cameras import Area, Camera, Node
from workstation.db.models.evidence import Clip, Snapshot

AlarmKind = Literal[
    "drone",
    "drill",
    "camera_fault",
    "node_silent",
    "broker_lost",
    "disk_full",
    "output_failing",
    "no_coverage",
    "sign_on_failing",
    "receiver_failing",
]
AlarmOutcome = Literal["drone", "authorised", "bird", "aircraft", "other"]
SuppressionReason = Literal["zone", "authorised", "shelved", "aircraft"]

DRONE_KIND: AlarmKind = "drone"  # Every real incursion, swarms included.
DRILL_KIND: AlarmKind = "drill"
INCURSION_KINDS = (DRONE_KIND, DRILL_KIND)  # The other kinds are faults.
BENIGN_OUTCOMES = ("authorised", "bird", "aircraft", "other")

MAX_INCURSION_GAP = timedelta(seconds=30)  # Detections at most this far apart are one incursion.

STATISTICS_BUCKET_SECONDS = 900  # Every UTC offset is a multiple of 15 minutes.

alarm_cameras = Table(
    "alarm_cameras",
    Base.metadata,
    Column("alarm_id", ForeignKey("alarms.id", ondelete="CASCADE"), primary_key=True),
    Column("camera_id", ForeignKey("cameras.id"), primary_key=True),
    Index(None, "camera_id", "alarm_id"),
)

# The events that contain an alarm's drones. They link the alarm to its tracks, snapshots and clips.
alarm_events = Table(
    "alarm_events",
    Base.metadata,
    Column("alarm_id", ForeignKey("alarms.id", ondelete="CASCADE"), primary_key=True),
    Column("event_id", ForeignKey("events.id"), primary_key=True, index=True),
    Column("seen_at", UtcDateTime, nullable=False),  # The event's last detection in this alarm.
    Column("drone_count", BigInteger, nullable=False),
    Index(None, "alarm_id", "seen_at"),
)


def _make_partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    # SQLite uses a partial index only if the query has the same condition text; SQLAlchemy emits `= 1`.
    return Index(
        name,
        *columns,
        unique=unique,
        sqlite_where=text(where.replace("true", "1")),
        postgresql_where=text(where),
    )


class Alarm(BaseWithId):
    """One incursion, drill or fault, with its acknowledgement state."""

    __tablename__ = "alarms"
    __table_args__ = (
        _make_partial_index(
            "one_ongoing_drone_alarm_per_area",
            "area_id",
            where="ongoing = true AND kind = 'drone' AND suppressed_by IS NULL",
            unique=True,
        ),
        _make_partial_index("ongoing_alarms", "started_at", where="ongoing = true"),
        _make_partial_index("waiting_alarms", "started_at", where="waiting = true"),
        _make_partial_index(
            "waiting_alarms_by_kind", "kind", "escalated_at", "announced_at", where="waiting = true"
        ),
        _make_partial_index("suppressed_alarms", "started_at", where="suppressed_by IS NOT NULL"),
        _make_partial_index("merged_alarms", "merged_into_id", where="merged_into_id IS NOT NULL"),
        _make_partial_index("alarms_by_outcome", "outcome", "started_at", where="outcome IS NOT NULL"),
        Index(None, "started_at", "id"),
        Index(None, "kind", "started_at"),
        Index(None, "area_id", "started_at"),
        Index(None, "area_id", "last_seen_at"),
        Index(None, "last_seen_at", "started_at"),
        *(
            _make_partial_index(name, *columns, where="charted_quarter IS NOT NULL")
            for name, *columns in (
                ("counted_alarms", "charted_quarter", "outcome", "response_seconds"),
                ("counted_alarms_by_area", "area_id", "outcome", "charted_quarter"),
                ("counted_alarms_by_camera", "camera_id", "outcome", "charted_quarter"),
            )
        ),
        AUTOINCREMENT_TABLE_OPTIONS,
    )

    kind: Mapped[str]
    subject: Mapped[str | None]  # Identifies the drill, the aircraft or the faulty component.
    area_id: Mapped[int | None] = mapped_column(ForeignKey("areas.id"))  # Every drone alarm has one.
    camera_id: Mapped[int | None] = mapped_column(ForeignKey("cameras.id"))  # The camera that raised it.
    node_id: Mapped[int | None] = mapped_column(ForeignKey("nodes.id"))  # For a fault.
    component: Mapped[str | None]  # For a fault: the name of the output, receiver or identity provider.
    reason: Mapped[str | None]
    model_hash: Mapped[str | None]  # The SHA-256 of the model that raised it, if its node reports one.
    simulated: Mapped[bool] = mapped_column(default=False)
    suppressed_by: Mapped[str | None]  # If set, it never sounds and needs no acknowledgement.

    raised_at: Mapped[datetime]  # Creation time: long after `started_at` if the node was disconnected.
    started_at: Mapped[datetime]
    last_seen_at: Mapped[datetime]
    ongoing: Mapped[bool]
    drone_count: Mapped[int] = mapped_column(default=0)
    drop_count: Mapped[int] = mapped_column(default=0, server_default="0")  # Distinct possible drops.
    last_drop_at: Mapped[datetime | None]
    drop_revision: Mapped[int | None]  # The `revision` that the latest drop added.
    snapshot_id: Mapped[int | None] = mapped_column(ForeignKey("snapshots.id"), index=True)
    clip_id: Mapped[int | None] = mapped_column(ForeignKey("clips.id"), index=True)
    remote_id: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))  # A `RemoteIdSummary`.

    announced_at: Mapped[datetime]  # When it last began to sound.
    reopened_at: Mapped[datetime | None]
    # Increases with each new object, drop and reopening. A user's action covers the revision that it names.
    revision: Mapped[int] = mapped_column(default=0, server_default="0")
    sighting: Mapped[int | None]  # The `AlarmTrack.sighting` that the snapshot, clip and reason describe.
    escalated_at: Mapped[datetime | None]
    acknowledged_at: Mapped[datetime | None]
    acknowledged_by: Mapped[str | None]  # A name, not a foreign key: it outlives the account.
    acknowledged_count: Mapped[int] = mapped_column(default=0)  # `drone_count` at the acknowledgement.
    response_seconds: Mapped[float | None]  # From `raised_at` to the first acknowledgement.
    note: Mapped[str | None]  # The latest note. The audit log has all notes.
    note_by: Mapped[str | None]
    outcome: Mapped[str | None]
    closed_at: Mapped[datetime | None]
    closed_by: Mapped[str | None]
    retention_hold: Mapped[bool] = mapped_column("keep", default=False)  # Exempts it from deletion.
    # Set when a late event shows that two alarms were one incursion. The row remains for its URLs.
    merged_into_id: Mapped[int | None] = mapped_column(ForeignKey("alarms.id", ondelete="CASCADE"))

    # Derived by `_update_derived_columns`, and stored so that the pages' queries are index-only scans.
    needs_acknowledgement: Mapped[bool] = mapped_column("waiting")
    statistics_bucket: Mapped[int | None] = mapped_column("charted_quarter")  # Null if it is not counted.

    area: Mapped[Area | None] = relationship(lazy="joined")
    node: Mapped[Node | None] = relationship(lazy="joined")
    cameras: Mapped[set[Camera]] = relationship(secondary=alarm_cameras, lazy="selectin")
    snapshot: Mapped[Snapshot | None] = relationship(lazy="selectin")
    clip: Mapped[Clip | None] = relationship()

    @property
    def late(self) -> bool:
        """True if the alarm sounded more than `MAX_INCURSION_GAP` after the last detection."""
        return self.announced_at - self.last_seen_at > MAX_INCURSION_GAP


# For a query that has a more selective condition. SQLite has no per-value statistics, so with `Alarm.kind` it
# would prefer the index on `kind`, and read every drone alarm.
UNINDEXED_KIND = cast(Alarm.kind, Alarm.kind.type)


class AlarmTrack(Base):
    """A drone track of an alarm, with the object that it belongs to and the outcome that a user gave it."""

    __tablename__ = "alarm_tracks"
    __table_args__ = (Index(None, "alarm_id", "last_seen_at"),)

    alarm_id: Mapped[int] = mapped_column(ForeignKey("alarms.id", ondelete="CASCADE"), primary_key=True)
    track_id: Mapped[int] = mapped_column(
        ForeignKey("tracks.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    camera_id: Mapped[int]  # Denormalised from the track.
    first_seen_at: Mapped[datetime]  # As a drone.
    last_seen_at: Mapped[datetime]
    revision: Mapped[int]  # The alarm's revision that added the object. It identifies the object.
    sighting: Mapped[int]  # Shared by objects that were in view together: the id of the first one's track.
    outcome: Mapped[str | None]


def get_statistics_bucket(time: datetime) -> int:
    """Return the index of the 15-minute interval that contains `time`, counted from the Unix epoch."""
    return int(time.timestamp() // STATISTICS_BUCKET_SECONDS)


@event.listens_for(Alarm, "before_insert")
@event.listens_for(Alarm, "before_update")
def _update_derived_columns(mapper: object, connection: object, alarm: Alarm) -> None:
    is_visible = alarm.suppressed_by is None and alarm.merged_into_id is None
    alarm.needs_acknowledgement = is_visible and alarm.acknowledged_at is None
    alarm.statistics_bucket = (
        get_statistics_bucket(alarm.started_at) if is_visible and alarm.kind == DRONE_KIND else None
    )
