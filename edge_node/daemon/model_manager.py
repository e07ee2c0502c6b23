"""Download, verification and activation of the model that the workstation assigns to the node."""

import hashlib
import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_node.daemon.camera_manager import CameraManager
from edge_node.daemon.child_call import call_in_child_process
from edge_node.daemon.inference_supervisor import InferenceSupervisor
from edge_node.daemon.supervisor import EXTENDED_WATCHDOG_TIMEOUT_SECONDS
from edge_node.detection.model_file import ModelBundle, resolve_model_path
from shared.commands import Commands
from shared.errors import UserError
from shared.files import write_private_file
from shared.messages import ModelStatus
from shared.models import ModelAssignment, ModelChunk, ModelChunkRequest, compute_model_hash

log = logging.getLogger(__name__)

CHUNK_TIMEOUT_SECONDS = 10.0  # Allows for a link of 20 kB/s.
MAX_STORED_MODELS = 3  # A roll-back to one of them needs no download.


class _SupersededError(Exception):
    """A newer assignment has arrived, or the node is stopping."""


class ModelManager:
    """Switches `cameras` to each assigned model that loads, and stores it in `directory`.

    `configured_model` is the node's own model, which runs while none is assigned. `inference` is None on a
    node without a GPU.
    """

    def __init__(
        self,
        directory: Path,
        cameras: CameraManager,
        request_chunk: Callable[[ModelChunkRequest], object],
        *,
        configured_model: Path | None,
        inference: InferenceSupervisor | None,
    ) -> None:
        self._directory, self._cameras, self._request_chunk = directory, cameras, request_chunk
        self._inference = inference
        self._assignment_path = directory / "assignment.json"
        self._configured_hash = compute_model_hash(resolve_model_path(configured_model))
        self._active = self._latest = ModelAssignment(revision=0)
        self._status = ModelStatus(sha256=self._configured_hash)
        self._chunks: queue.SimpleQueue[ModelChunk | None] = queue.SimpleQueue()  # None interrupts a wait.
        self._wake_event = threading.Event()
        self._is_stopping = False

    @property
    def status(self) -> ModelStatus:
        return self._status

    def start(self) -> None:
        """Activate the stored assignment, before the cameras start, and begin to apply new ones."""
        try:
            assignment = ModelAssignment.decode(self._assignment_path.read_bytes())
            if assignment.sha256 and not self._is_stored(assignment.sha256):
                raise UserError("its file is missing or damaged")
            self._activate_model(assignment)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, UserError) as error:  # Revision 0 makes the workstation assign it again.
            log.error("The node runs its own model, because the assigned one is unusable: %s", error)
        threading.Thread(target=self._run_loop, name="model-manager", daemon=True).start()

    def request_stop(self) -> None:
        self._is_stopping = True
        self._interrupt_thread()

    def apply_commands(self, commands: Commands) -> None:
        """Accept the assignment and the chunk in `commands`, without blocking."""
        if commands.model and commands.model.revision > self._latest.revision:
            self._latest = commands.model
            self._interrupt_thread()
        if commands.model_chunk and self._status.received_bytes is not None:
            self._chunks.put(commands.model_chunk)

    def _interrupt_thread(self) -> None:
        self._wake_event.set()
        self._chunks.put(None)

    def _run_loop(self) -> None:
        while self._wake_event.wait() and not self._is_stopping:
            self._wake_event.clear()
            if (assignment := self._latest).revision > self._status.revision:
                with suppress(_SupersededError):
                    self._apply_assignment(assignment)

    def _apply_assignment(self, assignment: ModelAssignment) -> None:
        """Activate `assignment`, or report why not and keep the active model."""
        try:
            if assignment.sha256 and not self._is_stored(assignment.sha256):
                self._download_model(assignment, assignment.sha256)
            self._activate_model(assignment, persist=True)
        except (UserError, OSError) as error:
            log.error("The assigned model is not used: %s", error)
            with suppress(UserError):  # A camera that has already switched then keeps running the new model.
                self._cameras.switch_model(
                    self._get_path(self._active.sha256) if self._active.sha256 else None
                )
            reason = str(error).replace(f" {self._get_path(str(assignment.sha256))}", "")
            self._update_status(revision=assignment.revision, error=reason, received_bytes=None)
        self._delete_old_models()

    def _activate_model(self, assignment: ModelAssignment, *, persist: bool = False) -> None:
        path = self._get_path(assignment.sha256) if assignment.sha256 else None
        if path:
            load_model = partial(_load_model, path)
            call_in_child_process(load_model, "Loading the model", EXTENDED_WATCHDOG_TIMEOUT_SECONDS)
            if self._inference:
                self._inference.preload_model(path)
        self._cameras.switch_model(path)
        if persist:
            write_private_file(self._assignment_path, assignment.encode())
            if path:
                path.touch()
        self._active = assignment
        sha256 = assignment.sha256 or self._configured_hash
        self._status = ModelStatus(sha256=sha256, assigned=bool(path), revision=assignment.revision)
        log.info("The node runs the model %s", sha256)

    def _download_model(self, assignment: ModelAssignment, sha256: str) -> None:
        content = bytearray()
        try:
            while len(content) < assignment.size_bytes:
                self._update_status(received_bytes=len(content))
                content += self._fetch_chunk(
                    assignment, ModelChunkRequest(sha256=sha256, offset=len(content))
                )
        finally:
            self._update_status(received_bytes=None)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise UserError("the downloaded file does not match its SHA-256: upload the model again")
        write_private_file(self._get_path(sha256), bytes(content))

    def _fetch_chunk(self, assignment: ModelAssignment, request: ModelChunkRequest) -> bytes:
        """Repeat `request` until it is answered, so that a download continues after an outage."""
        while True:
            self._request_chunk(request)
            with suppress(queue.Empty):
                while assignment is self._latest and not self._is_stopping:
                    chunk = self._chunks.get(timeout=CHUNK_TIMEOUT_SECONDS)
                    if chunk and (chunk.sha256, chunk.offset) == (request.sha256, request.offset):
                        return chunk.data
                raise _SupersededError

    def _delete_old_models(self) -> None:
        with suppress(OSError):
            paths = sorted(
                self._directory.glob("*.onnx"), key=lambda path: path.stat().st_mtime, reverse=True
            )
            for path in paths[MAX_STORED_MODELS:]:
                if path.stem != self._active.sha256:
                    path.unlink()

    def _update_status(self, **fields: object) -> None:
        self._status = ModelStatus.model_validate(dict(self._status) | fields)

    def _is_stored(self, sha256: str) -> bool:
        return (path := self._get_path(sha256)).exists() and compute_model_hash(path) == sha256

    def _get_path(self, sha256: str) -> Path:
        return self._directory / f"{sha256}.onnx"


def _load_model(path: Path) -> None:
    ModelBundle.from_file(path, accelerator="cpu")
