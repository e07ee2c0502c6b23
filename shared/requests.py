"""Requests from the workstation that a node answers with a reply, and the actions that they name."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, JsonValue

from shared.definitions import CameraConnection, OnvifAddress, Password, SourceAddress, TlsFingerprint
from shared.media import MAX_PREVIEW_BYTES
from shared.messages import Id, Jpeg, Label, Message, Name, Pixels, Reason, Time
from shared.ptz import PtzRequest, PtzStatus

MAX_DISCOVERED_DEVICES = 256
MAX_MEDIA_PROFILES = 64
MAX_RECORDING_MINUTES = 60


class NodeRequest(Message):
    """One call of a `NodeAction`. It is never resent, and a node that is offline does not get it later."""

    id: Id
    action: Label
    parameters: dict[str, JsonValue] = Field(default_factory=dict, repr=False)


class NodeReply(Message):
    """The `result` of the request `id`, or the `error` that prevented it."""

    id: Id
    result: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    error: Reason | None = None


@dataclass(frozen=True)
class NodeAction[Parameters: Message, Result: Message]:
    """The name and types of an action. A node replies within `timeout_seconds`."""

    name: str
    parameters_type: type[Parameters]
    result_type: type[Result]
    timeout_seconds: float


class ConnectionTestParameters(Message):
    connection: CameraConnection
    camera_uid: Id | None = None  # The camera that is being edited, whose private zones are masked.


class ConnectionTestResult(Message):
    width: Pixels
    height: Pixels
    fps: float = Field(ge=0)
    jpeg: Annotated[Jpeg, Field(max_length=MAX_PREVIEW_BYTES, repr=False)]


class DiscoveredDevice(Message):
    """An ONVIF device that answered a probe. `name` and `hardware` are its own claims."""

    onvif_address: OnvifAddress
    name: Name | None = None
    hardware: Name | None = None


class DiscoveryResult(Message):
    devices: list[DiscoveredDevice] = Field(max_length=MAX_DISCOVERED_DEVICES)


class OnvifLogin(Message):
    onvif_address: OnvifAddress
    username: Name | None = None
    password: Password | None = Field(default=None, repr=False)
    tls_fingerprint: TlsFingerprint | None = None  # Pins the certificate of an `https` address.


class MediaProfile(Message):
    """One video stream of an ONVIF device. `source` is its URL, without a login."""

    token: Name
    name: Name
    source: SourceAddress
    encoding: Name | None = None
    width: Pixels | None = None
    height: Pixels | None = None
    fps: float | None = None
    has_ptz: bool = False


class MediaProfileList(Message):
    profiles: list[MediaProfile] = Field(max_length=MAX_MEDIA_PROFILES)  # Highest resolution first.


class RecordingParameters(Message):
    """A range of a camera's rolling recording to upload as clips. All times are by the sender's clock."""

    id: Id
    camera_uid: Id
    start: Time
    end: Time
    sent_at: Time


class RecordingResult(Message):
    """The first and last instant of the requested range that the node has, and will upload."""

    start: Time | None = None  # None if it has no video of that range.
    end: Time | None = None


UPLOAD_RECORDING = NodeAction("upload_recording", RecordingParameters, RecordingResult, 5)
TEST_CONNECTION = NodeAction("test_connection", ConnectionTestParameters, ConnectionTestResult, 25)
DISCOVER_DEVICES = NodeAction("discover_devices", Message, DiscoveryResult, 5)
CONTROL_PTZ = NodeAction("control_ptz", PtzRequest, PtzStatus, 5)
# A separate action, so that polling cannot use up the node's slots for commands.
GET_PTZ_STATUS = NodeAction("get_ptz_status", PtzRequest, PtzStatus, 5)
LIST_MEDIA_PROFILES = NodeAction("list_media_profiles", OnvifLogin, MediaProfileList, 25)
