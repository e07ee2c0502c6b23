"""The JSON messages between nodes and the workstation, specified in docs/integrator/mqtt.md."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from operator import is_none
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, JsonValue

from shared.constants import Sensitivity

MAX_MESSAGE_BYTES = 1_900_000  # Mosquitto disconnects a client that sends a packet over 2 MB.
MAX_SNAPSHOT_BYTES = 1_000_000  # Before base64 encoding, which adds a third.
MAX_CROP_BYTES = 100_000
MAX_TRACKS = 256
MAX_DETECTIONS_PER_TRACK = 50
MAX_FALL_SAMPLES = 32
MAX_CAMERAS = 64
MAX_RECEIPT_IDS = 1000
MAX_NAME_LENGTH = 100
MAX_REVISION = 2**52  # Exactly representable in JavaScript.
MAX_REASON_LENGTH = 300

HEARTBEAT_INTERVAL_SECONDS = 2.0
HEARTBEAT_TIMEOUT_SECONDS = 10.0  # A node with no heartbeat for this long is considered offline.

_PRINTABLE_PATTERN = r"^[^\x00-\x1f\x7f]*$"


def _convert_to_utc(time: datetime) -> datetime:
    if not 1900 <= time.year <= 2999:  # Accepts any wrong clock, but prevents overflow in arithmetic.
        raise ValueError("the year must be from 1900 to 2999")
    return time.astimezone(UTC)


def _normalize_reason(reason: str) -> str:
    return " ".join(reason.replace("\0", " ").split())[:MAX_REASON_LENGTH]


def _validate_jpeg(content: bytes) -> bytes:
    if not content.startswith(b"\xff\xd8\xff"):
        raise ValueError("not a JPEG")
    return content


Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,64}$")]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=_PRINTABLE_PATTERN)]
Label = Annotated[str, Field(min_length=1, max_length=32, pattern=_PRINTABLE_PATTERN)]
# Truncated rather than rejected, so that a fault report is always delivered.
Reason = Annotated[str, AfterValidator(_normalize_reason)]
Time = Annotated[AwareDatetime, AfterValidator(_convert_to_utc)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Revision = Annotated[int, Field(ge=0, le=MAX_REVISION)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_Position = Annotated[float, Field(ge=-1e6, le=1e6)]
_Size = Annotated[float, Field(ge=0, le=1e6)]
Box = tuple[_Position, _Position, _Size, _Size]  # left, top, width, height in source pixels
# The bearing from true north, the elevation and the angular size, in degrees.
Direction = tuple[
    Annotated[float, Field(ge=0, le=360)],
    Annotated[float, Field(ge=-90, le=90)],
    Annotated[float, Field(gt=0, le=360)],
]
Pixels = Annotated[int, Field(gt=0, le=65535)]
Jpeg = Annotated[bytes, AfterValidator(_validate_jpeg)]
CameraFault = Literal["offline", "frozen", "covered", "blinded", "turned"]
CameraState = Literal["starting", "online", "ended", CameraFault]


def generate_id() -> str:
    """Return a random id of 32 hexadecimal digits, for an event or as a per-run prefix of track ids."""
    return uuid.uuid4().hex


class Message(BaseModel):
    """Base class of protocol messages. Unknown fields are ignored, for forward compatibility."""

    model_config = ConfigDict(
        hide_input_in_errors=True,  # An error is logged, and a command may hold a password.
        frozen=True,
        extra="ignore",
        allow_inf_nan=False,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )

    def encode(self) -> bytes:
        """Return the JSON payload. Raises ValueError if it exceeds MAX_MESSAGE_BYTES."""
        return _validate_payload_size(self.model_dump_json().encode())

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        """Parse a JSON `payload`. Raises ValueError if it is malformed or exceeds MAX_MESSAGE_BYTES."""
        return cls.model_validate_json(_validate_payload_size(payload))


def _validate_payload_size(payload: bytes) -> bytes:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {len(payload):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}")
    return payload


class Identification(Message):
    """What a pan-tilt-zoom camera has found the object of the `PtzCue` with the id `cue` to be."""

    cue: Id
    label: Literal["drone", "bird"]


class FallSample(Message):
    """A falling object in one frame."""

    elapsed_seconds: float = Field(ge=0, le=60)  # Since its release.
    box: Box


class Drop(Message):
    """An object that separated from a drone and fell. Its times are relative, so a clock step keeps them."""

    age_seconds: float = Field(ge=0, le=60)  # From the release to the detection that reports it.
    drone_box: Box  # At the release.
    path: list[FallSample] = Field(min_length=1, max_length=MAX_FALL_SAMPLES, fail_fast=True)


class Detection(Message):
    """One bounding box in one frame."""

    time: Time
    box: Box
    label: Label
    score: float = Field(ge=0, le=1)
    confirmed: bool  # True while the track raises an alarm.
    suppressed: bool = False  # True, instead of `confirmed`, for a drone whose alarm a zone suppresses.
    advisory: bool = False  # True, instead of either, for a persistent object that is unidentified.
    drop: Drop | None = Field(default=None, exclude_if=is_none)  # In one detection of the drone per drop.
    # Only a pan-tilt-zoom camera sends these.
    direction: Direction | None = Field(default=None, exclude_if=is_none)
    identification: Identification | None = Field(default=None, exclude_if=is_none)


class Track(Message):
    """The detections of one object that no earlier event contained."""

    id: Id  # Unique within its camera, across restarts of the node too.
    detections: list[Detection] = Field(min_length=1, max_length=MAX_DETECTIONS_PER_TRACK, fail_fast=True)


class SnapshotObject(Message):
    """One tracked object in a snapshot or preview."""

    track: Id
    box: Box
    label: Label
    score: float = Field(ge=0, le=1)
    confirmed: bool
    suppressed: bool = False
    advisory: bool = False


class Crop(Message):
    """The region of a snapshot's frame around its highest-ranked drone, cropped before downscaling."""

    box: Box  # The region of the frame that `jpeg` shows.
    jpeg: Annotated[Jpeg, Field(max_length=MAX_CROP_BYTES, repr=False)]


class Snapshot(Message):
    """One full frame and its objects. The JPEG may be downscaled; boxes stay in source pixels."""

    time: Time
    jpeg: Annotated[Jpeg, Field(max_length=MAX_SNAPSHOT_BYTES, repr=False)]
    objects: list[SnapshotObject] = Field(max_length=MAX_TRACKS, fail_fast=True)
    crop: Crop | None = None
    mask_digest: Id | None = None  # Identifies the private zones that are masked in the images.


class Event(Message):
    """A few seconds of one camera's detections. It depends on no other event or heartbeat."""

    id: Id
    sent_at: Time  # The node's clock when this copy was sent: see `update_sent_at`.
    restarted: bool = False  # True if that clock omits a period of unknown length when the node was off.
    camera: Name
    camera_uid: Id | None = None  # The camera's `CameraStatus.uid`.
    area: Name
    simulated: bool = False
    model_hash: Sha256 | None = None  # The SHA-256 of the model file that made these detections.
    drill: Id | None = None  # The id of the drill that this event answers. Its detections are synthetic.
    width: Pixels
    height: Pixels
    drone_count: int = Field(ge=0, le=100_000)  # The maximum of confirmed drones in one frame.
    suppressed_count: int = Field(default=0, ge=0, le=100_000)  # The same for suppressed drones.
    reason: Reason | None = None  # Human-readable reason why the highest-ranked drone was confirmed.
    tracks: list[Track] = Field(min_length=1, max_length=MAX_TRACKS, fail_fast=True)
    snapshot: Snapshot | None = None


def update_sent_at(
    payload: bytes, now: datetime, *, clock_offset: timedelta = timedelta(), restarted: bool = False
) -> bytes:
    """Return the encoded event or clip chunk `payload` with `sent_at` set to `now`.

    Call it on every send, resends included: the workstation uses `sent_at` to distinguish a delayed event
    from a wrong clock. `clock_offset`, the forward step of the clock since the event was created, is added to
    its timestamps. Raises ValueError for any other payload.
    """
    try:
        fields = json.loads(payload) | {"sent_at": now.isoformat()}
        if clock_offset and "tracks" in fields:
            detections = [detection for track in fields["tracks"] for detection in track["detections"]]
            for record in filter(None, [*detections, fields.get("snapshot")]):
                record["time"] = (datetime.fromisoformat(record["time"]) + clock_offset).isoformat()
    except (TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError("payload is not an event or a clip chunk") from error
    if restarted:
        fields["restarted"] = True
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()


class CameraStatus(Message):
    """The current state of one camera, as reported in a heartbeat."""

    name: Name
    uid: Id | None = None  # Unique within the node. It is unchanged if the camera is renamed.
    area: Name
    simulated: bool = False
    state: CameraState  # `ended` means that a file source reached its end.
    reason: Reason | None = None  # The cause of a fault. It is shown to users, so it must hold no password.
    fps: float = Field(default=0.0, ge=0, le=1e6)
    image_size: tuple[Pixels, Pixels] | None = None  # The frames' width and height, while they arrive.
    # How much the camera searches: 1 normally, less under overload, and more on a GPU with spare capacity.
    effort: float | None = Field(default=None, ge=0, le=1e6)
    dropped_frames: int = Field(default=0, ge=0, lt=2**63)  # Since the node started.
    in_view: dict[Label, Count] = Field(default_factory=dict, max_length=32)  # Current track counts by label.
    default_sensitivity: Sensitivity | None = None  # From the node's configuration; settings override it.
    settings_version: Id | None = None  # The `CameraSettings.version` that is applied, if any.
    # The applied `CameraSettings`, in the one heartbeat that answers `Commands.settings_requests`.
    settings: dict[str, JsonValue] | None = None
    privacy_hold: bool = False  # True while the whole frame is masked, pending an administrator's decision.
    # True, with the state `offline`, if frames arrive but too many are lost. It is not a state of its own,
    # because a workstation rejects the whole heartbeat if it does not know a state.
    overloaded: bool = False
    view_change: Id | None = None  # Identifies the camera's unconfirmed view change, whatever its state.
    ptz: bool = False  # True if the node accepts `PtzAssignment` and `PtzRequest` for it.
    ptz_fault: Reason | None = None  # Why it cannot be steered, while its frames arrive. It raises an alarm.
    managed: bool = False  # True if the workstation defined it, False if it is in the node's file.
    disabled: bool = False  # True, with the state `ended`, while its definition disables it.
    definition_revision: Revision = 0  # The `CameraDefinition.revision` that is applied and saved.


class ModelStatus(Message):
    """The model that a node runs, and the progress of its latest `ModelAssignment`."""

    sha256: Sha256
    assigned: bool = False  # False for the model in the node's own configuration.
    revision: Revision = 0  # The last assignment that has finished, with or without `error`.
    error: Reason | None = None
    received_bytes: Count | None = None  # Set during a download.


class Heartbeat(Message):
    """The status of a node and all its cameras. Sent every 2 s, and never queued or retained."""

    sent_at: Time
    cameras: list[CameraStatus] = Field(max_length=MAX_CAMERAS, fail_fast=True)
    outbox_backlog: Count = 0
    provider: Name | None = None  # The active inference back end, such as CPUExecutionProvider.
    disk_fault: Reason | None = None  # Set while the node's disk is full or failing. It raises an alarm.
    version: Label | None = None  # Of the software. It declares support for definitions, requests and models.
    model: ModelStatus | None = None


class Rejection(Message):
    """An event or clip chunk that the workstation will never store, and the reason."""

    id: Id
    reason: Reason


class Receipt(Message):
    """Application-level acknowledgement: the node may delete these events and clip chunks.

    Each is either durably stored (`committed`) or permanently rejected (`refused`).
    """

    committed: list[Id] = Field(default_factory=list, max_length=MAX_RECEIPT_IDS)
    refused: list[Rejection] = Field(default_factory=list, max_length=MAX_RECEIPT_IDS)
