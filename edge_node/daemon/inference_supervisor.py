"""Supervision of the inference process of a node that has a GPU."""

import logging
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from edge_node.daemon.camera_process import CameraProcess
from edge_node.daemon.child_call import call_in_child_process
from edge_node.daemon.commands import CameraRuntimeConfig
from edge_node.daemon.inference_server import InferenceStatus, run_inference_server
from edge_node.detection.inference import is_gpu_selected, open_provider_session
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.remote_session import connect_to_network
from shared.constants import Accelerator
from shared.errors import UserError

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.2
INFERENCE_WATCHDOG_TIMEOUT_SECONDS = 10.0
MIN_RESTART_DELAY_SECONDS, MAX_RESTART_DELAY_SECONDS = 0.5, 60.0
LOAD_TIMEOUT_SECONDS = 90.0
TENSORRT_LOAD_TIMEOUT_SECONDS = 1800.0  # It builds an engine for each input shape.


class InferenceSupervisor:
    """Keeps an inference process for `accelerator` running at `address`, until `stop_event` is set."""

    def __init__(self, address: str, accelerator: Accelerator) -> None:
        self.address, self.stop_event = address, threading.Event()
        self._accelerator = accelerator
        self._is_serving = False

    def preload_model(self, path: Path) -> None:
        """Load the model at `path` on the accelerator before the cameras need it, or raise `UserError`.

        It does nothing while no model runs there, so that a failed accelerator prevents no roll-back.
        """
        if self._is_serving:
            is_tensorrt = self._accelerator == "tensorrt"
            call_in_child_process(
                partial(_load_networks, path, self.address),
                "Loading the model on the accelerator",
                TENSORRT_LOAD_TIMEOUT_SECONDS if is_tensorrt else LOAD_TIMEOUT_SECONDS,
            )

    def run_loop(self) -> None:
        delay_seconds = 0.0
        while not self.stop_event.wait(delay_seconds):
            started_at = time.monotonic()
            try:
                self._run_one_process()
            except EOFError:
                log.error("The inference process exited. Cameras use the CPU until it has restarted")
            except OSError as error:
                log.error("The inference process did not start, so cameras use the CPU: %s", error)
            was_stable = time.monotonic() - started_at > MAX_RESTART_DELAY_SECONDS
            delay_seconds = 0.0 if was_stable else min(2 * delay_seconds, MAX_RESTART_DELAY_SECONDS)
            delay_seconds = max(delay_seconds, MIN_RESTART_DELAY_SECONDS)

    def _run_one_process(self) -> None:
        """Return after a stop request or a watchdog timeout. Raises EOFError if the process exits."""
        task = partial(run_inference_server, self.address, self._accelerator)
        process, deadline = (
            CameraProcess(task, CameraRuntimeConfig()),
            time.monotonic() + LOAD_TIMEOUT_SECONDS,
        )
        try:
            while not self.stop_event.is_set():
                if isinstance(status := process.receive_message(POLL_INTERVAL_SECONDS), InferenceStatus):
                    self._is_serving = status.loaded_network_count > 0
                    deadline = time.monotonic() + INFERENCE_WATCHDOG_TIMEOUT_SECONDS
                elif time.monotonic() > deadline:
                    log.error("The inference process sent no status in time, and is restarted")
                    return
        finally:
            self._is_serving = False
            process.kill()


@contextmanager
def run_inference_process(accelerator: Accelerator) -> Iterator[InferenceSupervisor | None]:
    """Run the inference process during the block and yield its supervisor, or yield None on a CPU node."""
    if not is_gpu_selected(accelerator):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="skypicket-") as directory_name:
        directory = Path(directory_name)  # Only its owner has access.
        address = rf"\\.\pipe\{directory.name}" if sys.platform == "win32" else str(directory / "inference")
        supervisor = InferenceSupervisor(address, accelerator)
        thread = threading.Thread(target=supervisor.run_loop, name="inference", daemon=True)
        thread.start()
        try:
            yield supervisor
        finally:
            supervisor.stop_event.set()
            thread.join()


def validate_accelerator(models: ModelBundle, accelerator: Accelerator) -> None:
    """Raise `UserError` if an explicitly requested GPU provider cannot load the detector of `models`.

    A child process tries it, so that the caller holds no GPU context.
    """
    if accelerator in ("cuda", "tensorrt"):
        load_graph = partial(_load_graph, next(iter(models.sessions)).graph, accelerator)
        call_in_child_process(load_graph, f"Loading the accelerator {accelerator}", LOAD_TIMEOUT_SECONDS)


def _load_graph(graph: bytes, accelerator: Accelerator) -> None:
    open_provider_session(graph, accelerator)


def _load_networks(path: Path, address: str) -> None:
    try:
        for network in ModelBundle.from_file(path, accelerator="cpu").sessions:
            connect_to_network(address, network)[0].close()
    except OSError, EOFError:
        raise UserError("the inference process exited while it loaded the model") from None
