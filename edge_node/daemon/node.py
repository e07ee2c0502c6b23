"""The top level of a running node: its camera supervisors, outbox publisher and heartbeat thread."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from edge_node.daemon.camera import CameraTask
from edge_node.daemon.camera_manager import CameraManager
from edge_node.daemon.commissioning import register_commissioning_handlers
from edge_node.daemon.inference_supervisor import run_inference_process
from edge_node.daemon.model_manager import ModelManager
from edge_node.daemon.queued_images import QueuedImageMasker
from edge_node.daemon.recordings import RecordingService
from edge_node.daemon.requests import RequestServer
from edge_node.recording.eviction import RecordingLimits
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.outbox_storage import PendingMessage
from edge_node.uplink.publisher import OutboxPublisher
from shared.commands import Commands, Zone
from shared.constants import Accelerator
from shared.messages import HEARTBEAT_INTERVAL_SECONDS, Heartbeat
from shared.mqtt import BrokerConfig
from shared.requests import CONTROL_PTZ, GET_PTZ_STATUS, UPLOAD_RECORDING

POLL_INTERVAL_SECONDS = 0.1
SHUTDOWN_TIMEOUT_SECONDS = 2.0  # For the final receipts. Unacknowledged messages stay in the outbox.


@contextmanager
def run_node(
    node: str,
    broker: BrokerConfig,
    outbox: Outbox,
    cameras: Sequence[CameraTask],
    data_directory: Path,
    *,
    model: Path | None = None,
    accelerator: Accelerator = "auto",
    recording_limits: RecordingLimits | None = None,
) -> Iterator[Callable[[], bool]]:
    """Start the publisher, the cameras and the heartbeat thread, and stop them when the block exits.

    `cameras` are those of the node's file. Cameras that the workstation adds load `model`. All of them run
    on `accelerator`. Yield a liveness check that ignores broker and camera outages.
    """
    with run_inference_process(accelerator) as inference:
        directory = data_directory / f"settings-{node}"

        def dispatch_commands(commands: Commands) -> None:
            video_sender = publisher.video_sender
            for recipient in (camera_manager, model_manager, request_server, video_sender, recordings):
                recipient.apply_commands(commands)

        def prepare_payload(pending: PendingMessage) -> bytes | None:
            return masker.prepare_payload(pending)

        def find_zones(camera_uid: str) -> Sequence[Zone] | None:
            return camera_manager.find_zones(camera_uid)

        publisher = OutboxPublisher(
            node, broker, outbox, dispatch_commands, prepare_payload, pin_directory=data_directory
        )
        recordings = RecordingService(
            data_directory / f"recordings-{node}",
            recording_limits or RecordingLimits(),
            publisher,
            outbox.disk_faults,
            find_zones,
        )
        camera_manager = CameraManager(
            cameras,
            directory,
            broker,
            publisher,
            recordings,
            model=model,
            inference_address=inference.address if inference else None,
        )
        masker = QueuedImageMasker(outbox, camera_manager.command_handlers)
        model_manager = ModelManager(
            directory / "models",
            camera_manager,
            publisher.request_model_chunk,
            configured_model=model,
            inference=inference,
        )
        request_server = RequestServer(publisher.publish_reply)
        register_commissioning_handlers(request_server, camera_manager)
        for action in (CONTROL_PTZ, GET_PTZ_STATUS):
            request_server.register_handler(action, camera_manager.control_ptz)
        request_server.register_handler(UPLOAD_RECORDING, recordings.plan_requested_upload)
        stop_event = threading.Event()
        heartbeat_thread = threading.Thread(
            target=_run_heartbeat_loop,
            args=(publisher, camera_manager, model_manager, stop_event),
            daemon=True,
        )
        model_manager.start()
        camera_manager.start_cameras()
        with publisher, publisher.video_sender, recordings.run_threads():
            heartbeat_thread.start()
            try:
                yield (
                    lambda: heartbeat_thread.is_alive() and publisher.is_alive() and camera_manager.is_alive()
                )
            finally:
                stop_event.set()
                model_manager.request_stop()
                camera_manager.stop_cameras()
                heartbeat_thread.join()
                _wait_for_receipts(publisher)


def _run_heartbeat_loop(
    publisher: OutboxPublisher, cameras: CameraManager, models: ModelManager, stop_event: threading.Event
) -> None:
    """Publish heartbeats periodically, and immediately when a camera or the model changes state.

    A failed publish is retried at the next poll, so a heartbeat follows each reconnection.
    """
    next_heartbeat_at, software_version = 0.0, version("skypicket")
    published_states: Sequence[object] = []
    while not stop_event.wait(POLL_INTERVAL_SECONDS):
        camera_statuses, model_status = cameras.list_statuses(), models.status
        states = [
            model_status.revision,
            *(
                (status.state, status.settings_version, status.definition_revision)
                for status in camera_statuses
            ),
        ]
        is_due = time.monotonic() >= next_heartbeat_at or any(status.settings for status in camera_statuses)
        if not is_due and states == published_states:
            continue
        heartbeat = Heartbeat(
            sent_at=datetime.now(UTC),
            cameras=camera_statuses,
            outbox_backlog=publisher.pending_count,
            provider=cameras.provider,
            version=software_version,
            model=model_status,
            disk_fault=publisher.report_disk_fault(),
        )
        if publisher.publish_heartbeat(heartbeat):
            next_heartbeat_at, published_states = time.monotonic() + HEARTBEAT_INTERVAL_SECONDS, states


def _wait_for_receipts(publisher: OutboxPublisher) -> None:
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    while publisher.pending_count and publisher.is_connected and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
