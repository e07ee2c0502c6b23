"""Schemas for adding, editing, testing and discovering cameras. No response contains a password."""

from base64 import b64encode
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from shared.constants import RtspTransport
from shared.definitions import (
    CameraConnection,
    CaptureRate,
    CaptureSize,
    FfmpegName,
    OnvifAddress,
    SourceAddress,
    TlsFingerprint,
)
from shared.messages import Name
from shared.ranges import DRONE_SIZE_METRES, MIN_DETECTION_PIXELS, MIN_RECOGNITION_PIXELS, compute_range
from shared.requests import ConnectionTestResult
from shared.sources import is_permitted_source, redact_source, split_login
from workstation.schemas.base import IdFilter, StrictRequest

DEFAULT_FIELD_OF_VIEW = 60.0


def _validate_source(address: str) -> str:
    if not is_permitted_source(split_login(address)[0]):
        raise ValueError(
            "expected an rtsp, rtsps, http or https URL, or a video device such as /dev/video0. "
            "After the host, write a space as %20 and @ as %40"
        )
    return address


PermittedSource = Annotated[SourceAddress, AfterValidator(_validate_source)]
WriteOnlyPassword = Annotated[
    Annotated[str, StringConstraints(max_length=256, strip_whitespace=False)] | None,
    Field(repr=False, json_schema_extra={"writeOnly": True}, description="Null keeps the stored password"),
]
NodeName = Annotated[
    Name | None, Field(description="The node's name. Optional if the site has only one node")
]


class _ConnectionOptions(BaseModel):
    username: Name | None = None
    onvif_address: OnvifAddress | None = Field(default=None, description="A host, `host:port` or URL")
    onvif_profile: Name | None = Field(default=None, description="The `token` of the profile of `source`")
    fixed: bool = Field(default=True, description="False for a camera that pans")
    transport: RtspTransport | None = None
    tls_fingerprint: TlsFingerprint | None = None
    size: CaptureSize | None = None
    fps: CaptureRate | None = None
    input_format: FfmpegName | None = None
    hardware_decoder: FfmpegName | None = None


class ConnectionChanges(_ConnectionOptions, StrictRequest):
    """Changes to a camera's connection. An omitted field keeps its stored value."""

    source: PermittedSource | None = Field(
        default=None, description="A URL or a video device. A login in it replaces `username` and `password`"
    )
    password: WriteOnlyPassword = None


class CameraCreateRequest(ConnectionChanges):
    node: NodeName = None
    name: Name
    source: PermittedSource = Field(description="A URL, with or without a login, or a video device")
    area: Name | None = Field(default=None, description="Default: the camera's name")
    enabled: bool = True


class CameraUpdateRequest(ConnectionChanges):
    name: Name | None = None
    area: Name | None = None
    enabled: bool | None = None


class CameraConnectionResponse(_ConnectionOptions):
    source: str = Field(description="Without the login, and with `***` for a parameter such as `password=`")
    has_password: bool

    @classmethod
    def from_connection(cls, connection: CameraConnection) -> Self:
        fields = connection.model_dump() | {"source": redact_source(connection.source)}
        return cls.model_validate(fields | {"has_password": bool(connection.password)})


class NodeSelectionRequest(StrictRequest):
    node: NodeName = None


class ConnectionTestRequest(ConnectionChanges):
    node: NodeName = None
    camera_id: IdFilter = Field(default=None, description="The camera whose node and stored fields to use")
    field_of_view: float | None = Field(default=None, ge=0.1, le=170, description="Horizontal, in degrees")


class MediaProfilesRequest(NodeSelectionRequest):
    onvif_address: OnvifAddress
    username: Name | None = None
    password: WriteOnlyPassword = None
    tls_fingerprint: TlsFingerprint | None = None


class ConnectionTestResponse(BaseModel):
    width: int
    height: int
    fps: float
    image: str = Field(description="A JPEG in standard base64, with known private zones masked")
    field_of_view: float = Field(description=f"As requested, or else {DEFAULT_FIELD_OF_VIEW:g}")
    detection_range_metres: float = Field(
        description=f"Where a {DRONE_SIZE_METRES} m drone is {MIN_DETECTION_PIXELS} px wide"
    )
    recognition_range_metres: float = Field(description=f"Where it is {MIN_RECOGNITION_PIXELS} px wide")

    @classmethod
    def from_result(cls, result: ConnectionTestResult, field_of_view: float | None) -> Self:
        field_of_view = field_of_view or DEFAULT_FIELD_OF_VIEW
        return cls(
            width=result.width,
            height=result.height,
            fps=result.fps,
            image=b64encode(result.jpeg).decode(),
            field_of_view=field_of_view,
            detection_range_metres=round(compute_range(result.width, field_of_view, MIN_DETECTION_PIXELS), 1),
            recognition_range_metres=round(
                compute_range(result.width, field_of_view, MIN_RECOGNITION_PIXELS), 1
            ),
        )
