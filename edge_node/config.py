"""Schema and loader of the node's TOML configuration file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from edge_node.capture.source import DEFAULT_SOURCE_TIMEOUT_SECONDS, VideoSource
from edge_node.detection.model_file import BUILT_IN_MODELS
from edge_node.uplink.outbox import DEFAULT_OUTBOX_MEGABYTES
from shared.constants import (
    DEFAULT_RECORDING_HOURS,
    DEFAULT_RECORDING_MEGABYTES,
    Accelerator,
    RtspTransport,
    Sensitivity,
)
from shared.definitions import CaptureRate, CaptureSize, TlsFingerprint
from shared.errors import UserError
from shared.messages import MAX_CAMERAS, Name
from shared.mqtt import BrokerConfig
from shared.topics import validate_node_id


def _validate_path(path: Path | SecretStr) -> Path | SecretStr:
    if "\0" in (path.get_secret_value() if isinstance(path, SecretStr) else str(path)):
        raise ValueError("a path cannot hold a NUL character")
    return path


FilePath = Annotated[Path, AfterValidator(_validate_path)]


class _ConfigSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class CameraConfig(_ConfigSection):
    """One `[[cameras]]` table. `source` is secret because a URL can contain a password."""

    source: Annotated[SecretStr, Field(min_length=1), AfterValidator(_validate_path)]
    name: Name | None = None
    area: Name | None = None
    sensitivity: Sensitivity = "normal"
    fixed: bool = Field(default=True, strict=True)
    transport: RtspTransport | None = None
    # Opening a source can take twice this timeout, and must end before the supervisor's watchdog expires.
    timeout_seconds: float = Field(default=DEFAULT_SOURCE_TIMEOUT_SECONDS, ge=1, le=8)
    size: CaptureSize | None = None
    fps: CaptureRate | None = None
    input_format: str | None = Field(default=None, pattern=r"^\w+$")
    hardware_decoder: str | None = Field(default=None, pattern=r"^\w+$")
    tls_ca: FilePath | None = None
    tls_fingerprint: TlsFingerprint | None = None

    def to_source(self) -> VideoSource:
        return VideoSource(
            self.source.get_secret_value(),
            transport=self.transport,
            timeout=self.timeout_seconds,
            size=self.size,
            fps=self.fps,
            input_format=self.input_format,
            hardware_decoder=self.hardware_decoder,
            tls_ca=self.tls_ca,
            tls_fingerprint=self.tls_fingerprint,
        )


class NodeConfig(_ConfigSection):
    """The top level of the configuration file."""

    node: Annotated[str, AfterValidator(validate_node_id)]
    broker: BrokerConfig = BrokerConfig()
    cameras: list[CameraConfig] = Field(default_factory=list, max_length=MAX_CAMERAS)
    model: FilePath | None = None
    accelerator: Accelerator = "auto"
    data_dir: FilePath = Path("skypicket-data")
    outbox_megabytes: int = Field(default=DEFAULT_OUTBOX_MEGABYTES, ge=10, strict=True)
    recording_megabytes: int = Field(default=DEFAULT_RECORDING_MEGABYTES, ge=100, strict=True)
    recording_hours: float = Field(default=DEFAULT_RECORDING_HOURS, ge=0, le=100_000, strict=True)

    @field_validator("cameras")
    @classmethod
    def _validate_unique_names(cls, cameras: list[CameraConfig]) -> list[CameraConfig]:
        names = [camera.name for camera in cameras if camera.name]
        if duplicate_names := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"more than one camera is named {duplicate_names[0]!r}")
        return cameras


def load_node_config(path: Path) -> NodeConfig:
    """Load and validate the file at `path`, resolving relative paths against its directory.

    Raises `UserError`. Its message omits the invalid value, which might be a secret.
    """
    try:
        config = NodeConfig.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text") from None
    except ValidationError as error:
        raise UserError(f"{path}: {_describe_validation_error(error)}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    return config.model_copy(
        update={
            "data_dir": _resolve_path(path, config.data_dir),
            "model": config.model and _resolve_model_path(path, config.model),
            "cameras": [_resolve_camera_source(path, camera) for camera in config.cameras],
        }
    )


def parse_camera_options(**options: Any) -> CameraConfig:
    """Return the `CameraConfig` for command-line `options`, or raise `UserError`."""
    try:
        return CameraConfig(**options)
    except ValidationError as error:
        raise UserError(_describe_validation_error(error)) from None


def _describe_validation_error(error: ValidationError) -> str:
    # A misspelt key causes an "unknown" and a "missing" error. The former is more useful.
    details = min(error.errors(), key=lambda candidate: candidate["type"] != "extra_forbidden")
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in details["loc"])[1:]
    if details["type"] == "extra_forbidden":
        return f"unknown key {key!r}"
    if details["type"] == "missing":
        return f"the key {key!r} is missing"
    return f"bad value for {key!r}: {details['msg'].removeprefix('Value error, ')}"


def _resolve_path(config_path: Path, path: Path) -> Path:
    return config_path.parent / os.path.expanduser(path)  # noqa: PTH111 (the method raises for "~gate.mp4")


def _resolve_model_path(config_path: Path, model: Path) -> Path:
    return model if str(model) in BUILT_IN_MODELS else _resolve_path(config_path, model)


def _resolve_camera_source(config_path: Path, camera: CameraConfig) -> CameraConfig:
    address = camera.source.get_secret_value()
    if VideoSource(address).is_live:
        return camera.model_copy(
            update={"tls_ca": camera.tls_ca and _resolve_path(config_path, camera.tls_ca)}
        )
    return camera.model_copy(update={"source": SecretStr(str(_resolve_path(config_path, Path(address))))})
