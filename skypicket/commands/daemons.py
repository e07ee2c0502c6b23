"""Commands that run until a shutdown signal: `demo`, `run`, `edge` and `workstation`."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import UserError
from skypicket.commands.options import (
    AcceleratorOption,
    BrokerPortOption,
    DataDirOption,
    FpsOption,
    HardwareDecoderOption,
    InputFormatOption,
    ModelOption,
    PortOption,
    SensitivityOption,
    SizeOption,
    TlsCaOption,
    TlsFingerprintOption,
    TransportOption,
)

if TYPE_CHECKING:
    from workstation.settings import Settings

DEMO_AREA = "Demo yard"
# The demo ignores SKYPICKET_DATA_DIR, which names a real site.
DEFAULT_DEMO_DIRECTORY = Path("skypicket-demo")
CAMERA_STARTUP_SECONDS = 3  # Approximate start-up time of a camera process.


def run_demo_command(
    data_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The demo's data directory.", show_default=str(DEFAULT_DEMO_DIRECTORY)
        ),
    ] = None,
    port: PortOption = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Delete the data of earlier demos first.")] = False,
) -> None:
    """Run a demo with three simulated cameras: a bird, then a drone on the map, then a swarm."""
    from edge_node.daemon.camera import CameraTask
    from edge_node.daemon.setup import ModelPipelineFactory
    from edge_node.uplink.event_batcher import CameraIdentity
    from skypicket.all_in_one import run_all_in_one
    from skypicket.demo_directory import prepare_demo_directory
    from skypicket.demo_ptz import run_demo_ptz_camera
    from skypicket.demo_receiver import run_demo_receiver
    from skypicket.lab.simulation.demo import DEMO_CAMERAS, stream_demo_frames
    from workstation.settings import load_settings

    settings = load_settings(data_dir=data_dir or DEFAULT_DEMO_DIRECTORY, port=port)
    # Simulated alarms must not be written to a real site's database, which SKYPICKET_DATABASE_URL may name.
    settings = settings.model_copy(update={"database_url": None})
    prepare_demo_directory(settings.data_dir, fresh=fresh, require_marker=data_dir is None)
    if settings.sqlite_path.exists():
        print(f"Resuming the demo; --fresh resets it. Other commands need --data-dir {settings.data_dir}")
    _register_demo_cameras(settings)
    started_at = time.monotonic() + CAMERA_STARTUP_SECONDS
    cameras = [
        CameraTask(
            CameraIdentity(name, DEMO_AREA, simulated=True),
            partial(stream_demo_frames, name, started_at),
            ModelPipelineFactory,
            is_live=True,
        )
        for name in DEMO_CAMERAS
    ]
    with (
        run_demo_receiver(settings, started_at),
        run_demo_ptz_camera(settings, DEMO_AREA, started_at) as ptz_camera,
    ):
        run_all_in_one(settings, [*cameras, ptz_camera], is_demo=True)


def _register_demo_cameras(settings: Settings) -> None:
    """Create the demo's cameras in the database, and save the pose of each camera that has none."""
    from skypicket.lab.simulation.camera import compute_geodetic_pose
    from skypicket.lab.simulation.demo import DEMO_CAMERAS, DEMO_ORIGIN
    from workstation.clock import get_utc_now
    from workstation.db.database import open_database
    from workstation.schemas.authorization import CONSOLE_ACTOR
    from workstation.schemas.geolocation.poses import CameraPose
    from workstation.server.brokers.credentials import LOCAL_NODE_ID
    from workstation.services.cameras.entity_resolver import CameraReference, EntityResolver
    from workstation.services.cameras.queries import get_camera_or_raise
    from workstation.services.geolocation.poses import get_current_pose, save_camera_pose

    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        resolver = EntityResolver(session, node_names=[LOCAL_NODE_ID], area_names=[DEMO_AREA])
        now = get_utc_now()
        resolver.try_create_entities(
            LOCAL_NODE_ID, [CameraReference(name, DEMO_AREA, simulated=True) for name in DEMO_CAMERAS], now
        )
        for name, simulated_camera in DEMO_CAMERAS.items():
            camera = get_camera_or_raise(session, resolver.camera_ids[LOCAL_NODE_ID, name])
            pose = CameraPose(
                **compute_geodetic_pose(simulated_camera, DEMO_ORIGIN), pointing_error=0.5, position_error=0.3
            )
            if get_current_pose(session, camera.id) is None:
                save_camera_pose(session, camera=camera, pose=pose, actor=CONSOLE_ACTOR, now=now)


def run_all_in_one_command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Video files, RTSP or HTTP URLs, or camera devices. More can be added in the dashboard.",
        ),
    ] = None,
    data_dir: DataDirOption = None,
    port: PortOption = None,
    broker_port: BrokerPortOption = None,
    model: ModelOption = None,
    sensitivity: SensitivityOption = "normal",
    accelerator: AcceleratorOption = "auto",
    transport: TransportOption = None,
    size: SizeOption = None,
    fps: FpsOption = None,
    input_format: InputFormatOption = None,
    hardware_decoder: HardwareDecoderOption = None,
    tls_ca: TlsCaOption = None,
    tls_fingerprint: TlsFingerprintOption = None,
) -> None:
    """Monitor cameras or videos, with the workstation and an edge node on this machine."""
    from edge_node.config import parse_camera_options
    from edge_node.daemon.setup import prepare_cameras
    from workstation.settings import load_settings

    settings = load_settings(data_dir=data_dir, port=port, broker_port=broker_port)
    device_options = {"size": size, "fps": fps, "input_format": input_format}
    common_options = {
        "sensitivity": sensitivity,
        "transport": transport,
        "hardware_decoder": hardware_decoder,
        "tls_ca": tls_ca,
        "tls_fingerprint": tls_fingerprint,
    }
    if not sources and set((device_options | common_options).values()) - {None, "normal"}:
        raise UserError("Camera options apply to a SOURCE. Without one, set them in the dashboard")
    camera_configs = [
        parse_camera_options(source=source, **device_options, **common_options) for source in sources or ()
    ]
    cameras = prepare_cameras(camera_configs, model, accelerator)

    from skypicket.all_in_one import run_all_in_one
    from skypicket.demo_directory import remove_demo_marker

    remove_demo_marker(settings.data_dir)
    run_all_in_one(settings, cameras, model=model, accelerator=accelerator)


def run_edge_node_command(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The node's TOML file.")],
) -> None:
    """Run an edge node, which processes cameras and sends events to a workstation."""
    from edge_node.config import load_node_config
    from edge_node.daemon.node import run_node
    from edge_node.daemon.setup import prepare_cameras
    from edge_node.recording.eviction import RecordingLimits
    from edge_node.uplink.outbox import Outbox
    from shared.files import restrict_to_owner, set_private_umask
    from shared.lifecycle import ShutdownSignal, Watchdog, configure_logging

    set_private_umask()
    restrict_to_owner(config)
    settings = load_node_config(config)
    cameras = prepare_cameras(settings.cameras, settings.model, settings.accelerator)
    configure_logging()
    shutdown_signal = ShutdownSignal()
    with (
        Outbox.open_for_node(settings.node, settings.data_dir, settings.outbox_megabytes) as outbox,
        run_node(
            settings.node,
            settings.broker,
            outbox,
            cameras,
            settings.data_dir,
            model=settings.model,
            accelerator=settings.accelerator,
            recording_limits=RecordingLimits(settings.recording_megabytes, settings.recording_hours),
        ) as is_healthy,
        Watchdog() as watchdog,
    ):
        shutdown_signal.wait_for_signal(on_poll=lambda: watchdog.reset_if_healthy(is_healthy()))


def run_workstation_command(
    data_dir: DataDirOption = None,
    port: PortOption = None,
    broker_port: BrokerPortOption = None,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Worker processes. More than one requires Mosquitto and PostgreSQL.",
            show_default="1",
        ),
    ] = None,
) -> None:
    """Run the workstation, with an embedded MQTT broker unless the environment specifies an external one."""
    from skypicket.demo_directory import remove_demo_marker
    from workstation.server.lifecycle import run_workstation
    from workstation.settings import load_settings

    settings = load_settings(data_dir=data_dir, port=port, broker_port=broker_port, workers=workers)
    remove_demo_marker(settings.data_dir)
    run_workstation(settings)
