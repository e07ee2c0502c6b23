"""The definition of a camera, with which the workstation adds, changes or removes it on a node."""

from typing import Annotated

from pydantic import AfterValidator, Field

from shared.constants import RtspTransport
from shared.messages import Id, Message, Name, Revision
from shared.sources import HOST_AND_PORT_PATTERN, parse_tls_fingerprint

SourceAddress = Annotated[str, Field(min_length=1, max_length=2000)]
Password = Annotated[str, Field(max_length=256)]
OnvifAddress = Annotated[
    str, Field(max_length=300, pattern=rf"^(?:https?://)?{HOST_AND_PORT_PATTERN}(?:/[A-Za-z0-9_./-]*)?$")
]
TlsFingerprint = Annotated[str, AfterValidator(parse_tls_fingerprint)]
CaptureSize = Annotated[str, Field(pattern=r"^[1-9]\d{0,4}x[1-9]\d{0,4}$")]
CaptureRate = Annotated[float, Field(gt=0, le=10_000)]
FfmpegName = Annotated[str, Field(max_length=32, pattern=r"^\w+$")]


class CameraConnection(Message):
    """How a node reads a camera. The options are those of a `[[cameras]]` table in the node's file."""

    # The node checks it when it opens the camera, so that a forbidden one is reported as that camera's fault.
    source: SourceAddress = Field(repr=False)
    username: Name | None = None  # The login applies to both `source` and `onvif_address`.
    password: Password | None = Field(default=None, repr=False)
    onvif_address: OnvifAddress | None = None
    onvif_profile: Name | None = None  # The token of the media profile that `source` streams.
    fixed: bool = True
    transport: RtspTransport | None = None
    tls_fingerprint: TlsFingerprint | None = None
    size: CaptureSize | None = None
    fps: CaptureRate | None = None
    input_format: FfmpegName | None = None
    hardware_decoder: FfmpegName | None = None

    @property
    def source_tls_fingerprint(self) -> str | None:
        """`tls_fingerprint`, unless it applies only to an `https` ONVIF address."""
        has_tls_source = self.source.lower().startswith(("rtsps://", "https://"))
        has_tls_onvif = (self.onvif_address or "").startswith("https://")
        return None if has_tls_onvif and not has_tls_source else self.tls_fingerprint


class CameraDefinition(Message):
    """The desired state of the camera `uid`. A node applies it if `revision` exceeds the one that it has.

    A null `name`, `area` or `connection` keeps the node's value. A camera in the node's file takes only
    `name` and `enabled`.
    """

    uid: Id
    revision: Revision
    name: Name | None = None
    area: Name | None = None
    enabled: bool = True
    removed: bool = False
    connection: CameraConnection | None = None
