"""A camera's client of the node's inference process.

A connection serves one network. The client sends the `Network`, and receives the provider's name or a
`UserError`. Each further message is an input array, and its reply is the list of outputs.
"""

import logging
import multiprocessing
import queue
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Client, Connection

from edge_node.capture.frame import Image
from edge_node.detection.fixed_shapes import Network
from edge_node.detection.inference import Session
from shared.errors import UserError
from shared.geometry import FloatArray

log = logging.getLogger(__name__)

REQUEST_TIMEOUT_SECONDS = 1.0
RECONNECT_DELAY_SECONDS = 0.5
MIN_LOAD_RETRY_SECONDS, MAX_LOAD_RETRY_SECONDS = 5.0, 600.0


def connect_to_network(address: str, network: Network) -> tuple[Connection, str]:
    """Wait until the inference process at `address` has loaded `network`. Return a connection and provider.

    Raises `UserError` if it cannot load it, and OSError or EOFError if that process is not running.
    """
    connection = Client(address, authkey=multiprocessing.current_process().authkey)
    connection.send(network)
    reply = connection.recv()
    if isinstance(reply, UserError):
        connection.close()
        raise reply
    return connection, reply


class RemoteSession:
    """Runs `network` in the inference process at `address`, and in `cpu_session` whenever that is unusable.

    Detection thus continues while the process loads the network, and after it has crashed or hung. A thread
    owns the connection, because sending to a hung process blocks without a timeout.
    """

    def __init__(self, address: str, network: Network, cpu_session: Session) -> None:
        self._address, self._network, self._cpu_session = address, network, cpu_session
        self._connected_provider: str | None = None
        self._requests: queue.SimpleQueue[tuple[Image, Future[list[FloatArray]]]] = queue.SimpleQueue()
        self._failed_future: Future[list[FloatArray]] | None = None
        threading.Thread(target=self._run_loop, name="inference-client", daemon=True).start()

    def get_providers(self) -> Sequence[str]:
        return [provider] if (provider := self._get_remote_provider()) else self._cpu_session.get_providers()

    def run(self, output_names: None, input_feed: Mapping[str, Image], /) -> Sequence[FloatArray]:
        if self._get_remote_provider():
            (pixels,), future = input_feed.values(), Future[list[FloatArray]]()
            self._requests.put((pixels, future))
            with suppress(OSError, EOFError):  # TimeoutError is an OSError.
                return future.result(REQUEST_TIMEOUT_SECONDS)
            self._failed_future = future
        return self._cpu_session.run(output_names, input_feed)

    def _get_remote_provider(self) -> str | None:
        """Return None without a connection, and until a request that has timed out is answered or fails."""
        return None if self._failed_future and not self._failed_future.done() else self._connected_provider

    def _run_loop(self) -> None:
        load_retry_seconds = MIN_LOAD_RETRY_SECONDS
        while True:
            try:
                connection, self._connected_provider = connect_to_network(self._address, self._network)
            except UserError as error:
                if load_retry_seconds == MIN_LOAD_RETRY_SECONDS:
                    log.warning("%s. The model runs on the CPU", error)
                time.sleep(load_retry_seconds)
                load_retry_seconds = min(2 * load_retry_seconds, MAX_LOAD_RETRY_SECONDS)
            except OSError, EOFError:
                time.sleep(RECONNECT_DELAY_SECONDS)
            else:
                load_retry_seconds = MIN_LOAD_RETRY_SECONDS
                with connection:
                    self._forward_requests(connection)

    def _forward_requests(self, connection: Connection) -> None:
        """Forward requests until one fails."""
        while True:
            pixels, future = self._requests.get()
            try:
                connection.send(pixels)
                future.set_result(connection.recv())
            except (OSError, EOFError) as error:
                self._connected_provider = None
                future.set_exception(error)
                return
