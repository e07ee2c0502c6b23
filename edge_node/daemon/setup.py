"""Validation of camera configurations, and their conversion to camera tasks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video, validate_video
from edge_node.config import CameraConfig
from edge_node.daemon.camera import CameraTask
from edge_node.daemon.inference_supervisor import validate_accelerator
from edge_node.daemon.ptz_driver import PtzConnection
from edge_node.detection.inference import allocate_threads
from edge_node.detection.model_file import ModelBundle, resolve_model_path
from edge_node.pipeline import Pipeline
from edge_node.uplink.event_batcher import CameraIdentity
from shared.constants import Accelerator, Sensitivity
from shared.definitions import CameraConnection, CameraDefinition
from shared.errors import UserError
from shared.messages import MAX_CAMERAS, MAX_NAME_LENGTH
from shared.models import compute_model_hash
from shared.requests import OnvifLogin
from shared.sources import add_login


class ModelPipelineFactory:
    """Loads the model file `model` (by default the bundled one), and creates pipelines that share it.

    The networks run in the inference process at `inference_address`, or on the CPU if it is None.
    """

    def __init__(
        self,
        model: Path | None = None,
        threads: int = 1,
        sensitivity: Sensitivity = "normal",
        inference_address: str | None = None,
    ) -> None:
        models = ModelBundle.from_file(model, threads=threads, accelerator="cpu")
        self._models = models.connect_to_inference_process(inference_address) if inference_address else models
        self._sensitivity = sensitivity
        self.model_hash = compute_model_hash(resolve_model_path(model))

    @property
    def provider(self) -> str:
        return self._models.provider

    def create_pipeline(self) -> Pipeline:
        return Pipeline(self._models, sensitivity=self._sensitivity)


def prepare_cameras(
    configs: Sequence[CameraConfig], model: Path | None, accelerator: Accelerator
) -> list[CameraTask]:
    """Return a task for each of `configs`. An unnamed camera gets a unique name from its source.

    Raises UserError for more than MAX_CAMERAS, or for an unusable source, `model` or `accelerator`.
    """
    if len(configs) > MAX_CAMERAS:
        raise UserError(f"A node supports at most {MAX_CAMERAS} cameras, not {len(configs)}")
    sources = [config.to_source() for config in configs]
    for source in sources:
        validate_video(source)
    validate_accelerator(ModelBundle.from_file(model, accelerator="cpu"), accelerator)

    decoder_threads, model_threads = allocate_threads(len(configs) or 1)
    names = {config.name for config in configs if config.name}
    cameras = []
    for config, source in zip(configs, sources, strict=True):
        name = config.name or make_unique_name(source.name, names)
        names.add(name)
        cameras.append(
            CameraTask(
                CameraIdentity(
                    name,
                    config.area or name,
                    source_digest=source.compute_digest(),
                    source_name=None if config.name else source.name,
                ),
                partial(read_video, source, threads=decoder_threads, keep_packets=True),
                partial(
                    ModelPipelineFactory,
                    model=model,
                    threads=model_threads,
                    sensitivity=config.sensitivity,
                ),
                is_live=source.is_live,
                is_fixed=config.fixed,
                default_sensitivity=config.sensitivity,
            )
        )
    return cameras


def create_restricted_source(connection: CameraConnection) -> VideoSource:
    """Return the source of a `connection` from the workstation. Opening it fails unless it is permitted."""
    return VideoSource(
        add_login(connection.source, connection.username, connection.password),
        transport=connection.transport,
        size=connection.size,
        fps=connection.fps,
        input_format=connection.input_format,
        hardware_decoder=connection.hardware_decoder,
        tls_fingerprint=connection.source_tls_fingerprint,
        is_restricted=True,
    )


def create_managed_task(definition: CameraDefinition, camera_count: int, *, model: Path | None) -> CameraTask:
    """Return the task of a complete `definition`, on a node with `camera_count` cameras."""
    assert definition.name and definition.connection
    source = create_restricted_source(definition.connection)
    decoder_threads, model_threads = allocate_threads(camera_count)
    return CameraTask(
        CameraIdentity(definition.name, definition.area or definition.name, uid=definition.uid),
        partial(read_video, source, threads=decoder_threads, keep_packets=True),
        partial(ModelPipelineFactory, model=model, threads=model_threads),
        is_live=True,
        is_fixed=definition.connection.fixed,
        ptz=_create_ptz_connection(definition.connection),
    )


def _create_ptz_connection(connection: CameraConnection) -> PtzConnection | None:
    if connection.fixed or not connection.onvif_address:
        return None
    login = OnvifLogin(
        onvif_address=connection.onvif_address,
        username=connection.username,
        password=connection.password,
        tls_fingerprint=connection.tls_fingerprint,
    )
    return PtzConnection(login, connection.onvif_profile)


def make_unique_name(text: str, existing_names: set[str]) -> str:
    """Return `text` as a valid camera name, with a numeric suffix that avoids `existing_names`."""
    printable_name = "".join(character if character.isprintable() else "?" for character in text)
    stem = name = printable_name[: MAX_NAME_LENGTH - len(f" ({MAX_CAMERAS})")]
    suffix_number = 1
    while name in existing_names:
        suffix_number += 1
        name = f"{stem} ({suffix_number})"
    return name
