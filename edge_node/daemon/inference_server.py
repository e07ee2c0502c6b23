"""The inference process: it owns a node's accelerator, and batches the requests of all its cameras.

`remote_session` describes the protocol. Each connection has a thread, so that a stalled camera or the loading
of a model delays no other camera. The main thread runs the networks.
"""

import multiprocessing
import queue
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import NamedTuple

from edge_node.capture.frame import Image
from edge_node.daemon.camera_process import ParentConnection
from edge_node.detection.fixed_shapes import FixedShapeSession, Network
from shared.constants import Accelerator
from shared.errors import UserError
from shared.geometry import FloatArray
from shared.messages import MAX_CAMERAS

STATUS_INTERVAL_SECONDS = 1.0
UNLOAD_DELAY_SECONDS = 60.0  # A network outlasts its connections, so a restarted camera finds it loaded.
MIN_OBJECTNESS = 0.02  # Lower than any score threshold of a pipeline.


class InferenceStatus(NamedTuple):
    """Sent to the parent by the thread that runs the networks, so it also proves that they do not hang."""

    loaded_network_count: int


class _Request(NamedTuple):
    session: FixedShapeSession
    pixels: Image
    future: Future[list[FloatArray]]


@dataclass
class _CacheEntry:
    load_lock: threading.Lock = field(default_factory=threading.Lock)
    session: FixedShapeSession | None = None
    connection_count: int = 0
    released_at: float = 0.0


def run_inference_server(address: str, accelerator: Accelerator, parent: ParentConnection) -> None:
    """Serve cameras at `address` until `parent` requests a stop.

    An error during inference ends the process, since most CUDA errors leave its context unusable.
    """
    if sys.platform != "win32":
        Path(address).unlink(missing_ok=True)  # The socket of a process that was killed.
    authkey = multiprocessing.current_process().authkey
    with Listener(address, backlog=2 * MAX_CAMERAS, authkey=authkey) as listener:
        server = _InferenceServer(accelerator)
        threading.Thread(target=server.accept_connections, args=(listener,), daemon=True).start()
        while not parent.stop_event.is_set():
            parent.send_message(InferenceStatus(server.unload_unused_networks()))
            deadline = time.monotonic() + STATUS_INTERVAL_SECONDS
            while (remaining_seconds := deadline - time.monotonic()) > 0:
                server.run_pending_requests(remaining_seconds)


class _InferenceServer:
    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._cache: dict[Network, _CacheEntry] = {}
        self._cache_lock = threading.Lock()

    def accept_connections(self, listener: Listener) -> None:
        while True:
            with suppress(ConnectionError, EOFError, multiprocessing.AuthenticationError):
                threading.Thread(
                    target=self._serve_connection, args=(listener.accept(),), daemon=True
                ).start()

    def run_pending_requests(self, timeout_seconds: float) -> None:
        """Wait for a request, and run it with all that are queued. No request waits for a batch to fill."""
        try:
            requests = [self._requests.get(timeout=timeout_seconds)]
        except queue.Empty:
            return
        requests += [self._requests.get() for _ in range(self._requests.qsize())]
        requests_by_session = defaultdict(list)
        for request in requests:
            requests_by_session[request.session].append(request)
        for session, session_requests in requests_by_session.items():
            results = session.run_requests([request.pixels for request in session_requests])
            for request, outputs in zip(session_requests, results, strict=True):
                request.future.set_result(outputs)

    def unload_unused_networks(self) -> int:
        """Unload the networks that have had no connection for a while, and return how many remain loaded."""
        with self._cache_lock:
            self._cache = {
                network: entry
                for network, entry in self._cache.items()
                if entry.connection_count or time.monotonic() - entry.released_at < UNLOAD_DELAY_SECONDS
            }
            return sum(entry.session is not None for entry in self._cache.values())

    def _serve_connection(self, connection: Connection) -> None:
        with connection, suppress(OSError, EOFError):
            network = connection.recv()
            with self._cache_lock:
                entry = self._cache.setdefault(network, _CacheEntry())
                entry.connection_count += 1
            try:
                self._serve_requests(connection, self._load_network(network, entry))
            except UserError as error:
                connection.send(error)
            finally:
                with self._cache_lock:
                    entry.connection_count, entry.released_at = entry.connection_count - 1, time.monotonic()

    def _load_network(self, network: Network, entry: _CacheEntry) -> FixedShapeSession:
        with entry.load_lock:
            entry.session = entry.session or FixedShapeSession(network, self._accelerator)
            return entry.session

    def _serve_requests(self, connection: Connection, session: FixedShapeSession) -> None:
        connection.send(session.get_providers()[0])
        while True:
            request = _Request(session, connection.recv(), Future())
            self._requests.put(request)
            connection.send(_drop_empty_cells(request.future.result(), session.output_names))


def _drop_empty_cells(outputs: list[FloatArray], output_names: list[str]) -> list[FloatArray]:
    """Return a detector's `outputs` without the cells (the last axis) in which no item has an object.

    The complete outputs are as large as the input. Another network's `outputs` are returned unchanged.
    """
    if "objectness" not in output_names:
        return outputs
    cell_mask = (outputs[output_names.index("objectness")] >= MIN_OBJECTNESS).any(axis=0)
    return [output[..., cell_mask] for output in outputs]
