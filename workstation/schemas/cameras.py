"""Schemas of cameras, areas and drills, and the heartbeat timeout that determines a camera's state."""

from datetime import datetime, timedelta
from typing import Literal, get_args

from pydantic import BaseModel, Field

from shared.commands import MAX_ZONES
from shared.constants import Sensitivity
from shared.messages import HEARTBEAT_TIMEOUT_SECONDS, CameraFault, Id, Name
from workstation.db.models.cameras import Camera
from workstation.schemas.base import StrictRequest
from workstation.schemas.zones import SimpleZone

HEARTBEAT_TIMEOUT = timedelta(seconds=HEARTBEAT_TIMEOUT_SECONDS)
CAMERA_FAULT_STATES = (*get_args(CameraFault), "overloaded")
STOPPED_CAMERA_STATES = ("ended", "disabled")
UNHEALTHY_CAMERA_STATES = (*CAMERA_FAULT_STATES, "silent")


def has_recent_heartbeat(last_heartbeat_at: datetime | None, now: datetime) -> bool:
    """Return True if `last_heartbeat_at` is within `HEARTBEAT_TIMEOUT` of `now`."""
    # abs(): after the server clock is set back, a stale heartbeat must not count as recent.
    return last_heartbeat_at is not None and abs(now - last_heartbeat_at) <= HEARTBEAT_TIMEOUT


def get_effective_state(*, reported_state: str, last_heartbeat_at: datetime | None, now: datetime) -> str:
    """Return `reported_state`, or `silent` if the node's last heartbeat is stale."""
    return reported_state if has_recent_heartbeat(last_heartbeat_at, now) else "silent"


class CameraResponse(BaseModel):
    id: int
    name: str
    node: str
    area: str
    area_id: int
    simulated: bool
    state: str = Field(
        description="starting, online, ended (a file), disabled, silent (no recent heartbeat), or a fault: "
        "offline, frozen, covered, blinded, turned or overloaded"
    )
    reason: str | None
    in_view: dict[str, int] | None = Field(description="Current track count by label; null unless online")
    fps: float | None
    dropped_frames: int
    heard_at: datetime | None
    clock_ahead_seconds: float
    outbox_backlog: int
    disk_fault: str | None = Field(default=None, description="The disk fault that its node reports")
    provider: str | None
    settings: Literal["default", "pending", "applied", "foreign"] = Field(
        description="`foreign` means that the node has settings that this workstation did not issue"
    )
    privacy_hold: bool = Field(
        default=False,
        description="Its images are black until an administrator removes its private zone `Privacy hold`",
    )
    view_change: Literal["unconfirmed", "confirming"] | None = Field(
        default=None,
        description="Set while its zones are suspended after it was turned; `confirming` until the node "
        "applies an administrator's confirmation",
    )
    managed: bool = Field(default=False, description="True if it was added here, not in its node's file")
    enabled: bool = True
    definition: Literal["pending", "applied"] = Field(
        default="applied", description="`pending` until its node has applied the last change to the camera"
    )

    @property
    def is_faulty(self) -> bool:
        """True if the camera reports a fault or its node is silent."""
        return self.state in UNHEALTHY_CAMERA_STATES

    @classmethod
    def from_row(cls, camera: Camera, now: datetime) -> CameraResponse:
        node = camera.node
        state = get_effective_state(
            reported_state=camera.state, last_heartbeat_at=node.last_heartbeat_at, now=now
        )
        return cls(
            id=camera.id,
            name=camera.name,
            node=node.name,
            area=camera.area.name,
            area_id=camera.area_id,
            simulated=camera.simulated,
            state=state,
            reason=None if state == "silent" else camera.reason,
            in_view=camera.track_counts if state == "online" else None,
            fps=camera.fps if state == "online" else None,
            dropped_frames=camera.dropped_frames,
            heard_at=node.last_heartbeat_at,
            clock_ahead_seconds=node.clock_ahead_seconds,
            outbox_backlog=node.outbox_backlog,
            disk_fault=node.disk_fault,
            provider=node.provider,
            settings=get_settings_sync_state(camera),
            privacy_hold=camera.has_privacy_hold,
            managed=camera.is_managed,
            enabled=camera.is_enabled,
            definition="pending"
            if camera.definition_revision > camera.applied_definition_revision
            else "applied",
            view_change=None if state == "silent" else _get_view_change_state(camera),
        )


def get_settings_sync_state(camera: Camera) -> Literal["default", "pending", "applied", "foreign"]:
    """Compare the node's settings with the stored ones. Only `pending` ones are sent to the node."""
    if camera.applied_version not in (None, camera.desired_version, *camera.superseded_versions.split()):
        return "foreign"
    if camera.desired_version is None:
        return "default"
    return "applied" if camera.applied_version == camera.desired_version else "pending"


def _get_view_change_state(camera: Camera) -> Literal["unconfirmed", "confirming"] | None:
    if camera.view_change_id is None:
        return None
    return "confirming" if camera.view_change_id == camera.confirmed_view_change_id else "unconfirmed"


class DrillResponse(BaseModel):
    state: Literal["waiting", "passed", "failed"]
    ordered_at: datetime
    ordered_by: str
    answered_at: datetime | None
    failure_reason: str | None = None


class CameraSettingsRequest(StrictRequest):
    version: Id = Field(description="The version of the settings to replace")
    area: Name | None = None
    sensitivity: Sensitivity
    zones: list[SimpleZone] = Field(max_length=MAX_ZONES)


class AreaRenameRequest(StrictRequest):
    name: Name


class AreaResponse(BaseModel):
    id: int
    name: str
    cameras: list[str]
