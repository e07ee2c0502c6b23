"""Commands that the workstation sends to a node, specified in docs/integrator/mqtt.md."""

from typing import Annotated, Literal

from pydantic import Field

from shared.constants import Sensitivity
from shared.definitions import CameraDefinition
from shared.messages import MAX_CAMERAS, Id, Message, Name
from shared.models import ModelAssignment, ModelChunk
from shared.ptz import PtzAssignment
from shared.requests import NodeRequest
from shared.video import VideoLease

MAX_ZONES = 32
MAX_ZONE_POINTS = 64
MAX_SETTINGS_REQUESTS = 2  # That many of the largest settings fit in one heartbeat.

ZoneKind = Literal["alert", "ignore", "private"]
_NormalizedCoordinate = Annotated[float, Field(ge=0, le=1)]


class Zone(Message):
    """A polygon in a camera's frame that filters alarms (`alert`, `ignore`) or is masked (`private`)."""

    kind: ZoneKind
    name: Name | None = None
    # Normalised to the frame's width and height, so that a zone is independent of the resolution.
    points: list[tuple[_NormalizedCoordinate, _NormalizedCoordinate]] = Field(
        min_length=3, max_length=MAX_ZONE_POINTS
    )


class CameraSettings(Message):
    """The complete settings of one camera. They replace all of its previous settings."""

    camera: Name
    version: Id  # Compared for equality only, so that settings from a restored database still apply.
    area: Name | None = None  # None selects the area in the node's own configuration.
    sensitivity: Sensitivity = "normal"
    zones: list[Zone] = Field(default_factory=list, max_length=MAX_ZONES)


class PreviewLease(Message):
    """A request for previews that replaces the previous lease.

    It expires `seconds` after it is received, so the two clocks need not be synchronised.
    """

    cameras: list[Name] = Field(max_length=MAX_CAMERAS)
    seconds: float = Field(default=10.0, gt=0, le=60)
    fps: float = Field(default=4.0, gt=0, le=15)
    width: int = Field(default=640, ge=160, le=1920)


class Drill(Message):
    """A request that `camera` detect a simulated drone in its own frames, to test the alarm path."""

    id: Id  # Deduplication key: a command may be delivered twice, but its drill runs once.
    camera: Name


class ViewConfirmation(Message):
    """An administrator's confirmation that the zones of `camera` are valid for its changed view."""

    camera: Name
    view_change: Id  # The `CameraStatus.view_change` that is confirmed. A later change is not.


class DiskLimit(Message):
    """The free space that recordings leave on a disk of `total_bytes`, which may be the workstation's."""

    total_bytes: int = Field(ge=0)  # Used and available, without reserved blocks.
    min_free_bytes: int = Field(ge=0)


class Commands(Message):
    """A batch of commands for one node. An omitted field changes nothing."""

    settings: list[CameraSettings] = Field(default_factory=list, max_length=MAX_CAMERAS)
    # The `CameraStatus.uid` for each name in `settings`. It takes precedence, since the name may be outdated.
    camera_uids: dict[Name, Id] = Field(default_factory=dict, max_length=MAX_CAMERAS)
    # The cameras whose applied settings the node must include in its next heartbeat.
    settings_requests: list[Name] = Field(default_factory=list, max_length=MAX_SETTINGS_REQUESTS)
    previews: PreviewLease | None = None
    video: list[VideoLease] = Field(default_factory=list, max_length=MAX_CAMERAS)
    drills: list[Drill] = Field(default_factory=list, max_length=MAX_CAMERAS)
    view_confirmations: list[ViewConfirmation] = Field(default_factory=list, max_length=MAX_CAMERAS)
    definitions: list[CameraDefinition] = Field(default_factory=list, max_length=MAX_CAMERAS)
    requests: list[NodeRequest] = Field(default_factory=list, max_length=MAX_CAMERAS)
    ptz: list[PtzAssignment] = Field(default_factory=list, max_length=MAX_CAMERAS)
    model: ModelAssignment | None = None
    model_chunk: ModelChunk | None = None
    disk_limit: DiskLimit | None = None
