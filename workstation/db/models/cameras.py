"""ORM models of nodes, areas, cameras, coverage gaps and drills."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, UniqueConstraint, false, true
from sqlalchemy.orm import Mapped, mapped_column, relationship

from workstation.db.base import Base, BaseCredential, BaseWithId
from workstation.db.encrypted_columns import EncryptedText


class Node(BaseCredential):
    """An edge node, as of its last heartbeat."""

    __tablename__ = "nodes"

    name: Mapped[str] = mapped_column(unique=True)  # The node id in its topics.
    last_heartbeat_at: Mapped[datetime | None] = mapped_column("heard_at")  # In server time.
    online_since: Mapped[datetime | None] = mapped_column("heard_since")  # First heartbeat after a timeout.
    removed_at: Mapped[datetime | None]
    clock_ahead_seconds: Mapped[float] = mapped_column(default=0.0)
    outbox_backlog: Mapped[int] = mapped_column(default=0)
    provider: Mapped[str | None]
    disk_fault: Mapped[str | None]  # As of its last heartbeat.
    disk_fault_at: Mapped[datetime | None]  # Time of the last heartbeat that reported a disk fault.
    # See `MAX_NEW_ENTITIES_PER_DAY` in `services.cameras.entity_resolver`.
    entity_quota_started_at: Mapped[datetime | None] = mapped_column("naming_since")
    new_entity_count: Mapped[int] = mapped_column("names_added", default=0, server_default="0")
    # The areas in which it has had a camera. See `services.ingest.area_permissions`.
    permitted_area_ids: Mapped[list[int]] = mapped_column(JSON, default=list, server_default="[]")

    # From its last heartbeat: see `ModelStatus`. Version 0.1.0 reports none of these.
    software_version: Mapped[str | None]
    model_hash: Mapped[str | None]
    has_assigned_model: Mapped[bool] = mapped_column(default=False, server_default=false())
    model_error: Mapped[str | None]
    model_received_bytes: Mapped[int | None]
    applied_model_revision: Mapped[int] = mapped_column(default=0, server_default="0")
    # The desired `ModelAssignment`, and the targets of roll-backs, latest last. Null is the node's own model.
    assigned_model_hash: Mapped[str | None]
    model_revision: Mapped[int] = mapped_column(default=0, server_default="0")
    previous_model_hashes: Mapped[list[str | None]] = mapped_column(JSON, default=list, server_default="[]")
    audited_model_revision: Mapped[int] = mapped_column(default=0, server_default="0")


class Area(BaseWithId):
    """A group of cameras whose detections are correlated into the same alarms."""

    __tablename__ = "areas"

    name: Mapped[str] = mapped_column(unique=True)


class AreaAlias(BaseWithId):
    """A former name of an area, which nodes may still report. An area's current name takes precedence."""

    __tablename__ = "area_aliases"

    name: Mapped[str] = mapped_column(unique=True)
    area_id: Mapped[int] = mapped_column(ForeignKey("areas.id"))


class Camera(BaseWithId):
    """A camera as its node last reported it. `get_effective_state` accounts for a stale report."""

    __tablename__ = "cameras"
    __table_args__ = (UniqueConstraint("node_id", "name"),)

    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    area_id: Mapped[int] = mapped_column(ForeignKey("areas.id"))
    name: Mapped[str]
    uid: Mapped[str | None]  # The node's id for the camera, which a rename does not change.
    simulated: Mapped[bool]
    retired: Mapped[bool] = mapped_column(default=False)  # Its node no longer lists it, or was removed.
    state: Mapped[str] = mapped_column(default="starting")
    reason: Mapped[str | None]
    fps: Mapped[float] = mapped_column(default=0.0)
    dropped_frames: Mapped[int] = mapped_column(default=0)
    track_counts: Mapped[dict[str, int]] = mapped_column("in_view", JSON, default=dict)
    reported_area: Mapped[str | None]  # `area_id` is resolved again only when this name changes.
    reported_sensitivity: Mapped[str | None]
    # In pixels, from the last heartbeat that had them. Version 0.1.0 does not report them.
    image_width: Mapped[int | None]
    image_height: Mapped[int | None]
    is_refinement_enabled: Mapped[bool] = mapped_column(default=True, server_default=true())

    # See `update_fault_episode` in `services.cameras.health`.
    fault_started_at: Mapped[datetime | None] = mapped_column("troubled_since")
    last_fault_at: Mapped[datetime | None] = mapped_column("troubled_at")
    last_online_at: Mapped[datetime | None] = mapped_column("watching_at")  # Null if not expected online.
    gap_cause: Mapped[str | None]
    # Its last heartbeat in the state `online`, or else its first heartbeat. Retirement does not clear it.
    last_coverage_at: Mapped[datetime | None]

    # The view change that the node reports, and the last one that an administrator has confirmed.
    view_change_id: Mapped[str | None]
    confirmed_view_change_id: Mapped[str | None]

    # The desired `CameraSettings` message, its version, and the version that the node reports as applied.
    settings: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    desired_version: Mapped[str | None] = mapped_column("wanted_version")
    applied_version: Mapped[str | None]
    # The versions that `settings` may replace on the node, separated by spaces, oldest first.
    superseded_versions: Mapped[str] = mapped_column(default="", server_default="")
    has_privacy_hold: Mapped[bool] = mapped_column(default=False, server_default=false())

    # The desired `CameraDefinition`, and the revision that the node reports. 0 means that there is none.
    definition_revision: Mapped[int] = mapped_column(default=0, server_default="0")
    applied_definition_revision: Mapped[int] = mapped_column(default=0, server_default="0")
    assigned_name: Mapped[str | None]
    default_area: Mapped[str | None]
    is_enabled: Mapped[bool] = mapped_column(default=True, server_default=true())
    is_removed: Mapped[bool] = mapped_column(default=False, server_default=false())
    # True if it was added at the workstation, False if it is in its node's file.
    is_managed: Mapped[bool] = mapped_column(default=False, server_default=false())
    has_ptz: Mapped[bool] = mapped_column(default=False, server_default=false())  # Its node can steer it.
    # Why it cannot be steered, as of the last heartbeat, and that fault's own episode.
    ptz_fault: Mapped[str | None]
    ptz_fault_started_at: Mapped[datetime | None]
    ptz_last_fault_at: Mapped[datetime | None]

    node: Mapped[Node] = relationship(lazy="joined")
    area: Mapped[Area] = relationship(lazy="joined")


class CameraConnectionRecord(Base):
    """A managed camera's `CameraConnection`. All of it is encrypted, since a URL may hold a secret too."""

    __tablename__ = "camera_connections"

    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), primary_key=True, autoincrement=False)
    fields: Mapped[dict[str, Any]] = mapped_column(EncryptedText)


class CoverageGap(BaseWithId):
    """A completed interval during which a camera was not online."""

    __tablename__ = "coverage_gaps"

    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"))
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime] = mapped_column(index=True)
    seconds: Mapped[float]  # Stored because date arithmetic differs between SQLite and PostgreSQL.
    cause: Mapped[str]

    camera: Mapped[Camera] = relationship()


class Drill(BaseWithId):
    """A requested end-to-end test of one camera's alarm path."""

    __tablename__ = "drills"

    uid: Mapped[str] = mapped_column(unique=True)  # The id in the command and in the resulting event.
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), index=True)
    requested_at: Mapped[datetime] = mapped_column("ordered_at", index=True)
    requested_by: Mapped[str] = mapped_column("ordered_by")
    completed_at: Mapped[datetime | None] = mapped_column("answered_at")
    failure_reason: Mapped[str | None]

    camera: Mapped[Camera] = relationship()
