"""The embedded MQTT broker: a router on a thread, unencrypted on loopback and with TLS for remote nodes."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from shared.lifecycle import LivenessProbe
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.brokers.router import CONNECT_TIMEOUT_SECONDS, MessageRouter
from workstation.server.network import LOOPBACK_ADDRESS, open_listening_socket
from workstation.server.tls import CertificateStore, create_server_tls_context

BROKER_POLL_INTERVAL_SECONDS = 0.1
BROKER_SHUTDOWN_TIMEOUT_SECONDS = 3.0

Listener = tuple[socket.socket, ssl.SSLContext | None]


@contextmanager
def run_embedded_broker(
    data_dir: Path,
    port: int | None = None,
    node_listen_address: tuple[str, int] | None = None,
    liveness_probe: LivenessProbe | None = None,
) -> Iterator[BrokerCredentialStore]:
    """Run the broker during the `with` block, and yield its credential store.

    `port` overrides the persisted loopback port. `node_listen_address` adds a TLS listener. Raises UserError
    if a port is unavailable.
    """
    credential_store = BrokerCredentialStore(data_dir)
    with ExitStack() as stack:
        loopback_socket = stack.enter_context(
            open_listening_socket(
                LOOPBACK_ADDRESS, port or credential_store.get_or_create_port(), option_name="--broker-port"
            )
        )
        listeners: list[Listener] = [(loopback_socket, None)]
        if node_listen_address:
            node_socket = stack.enter_context(
                open_listening_socket(*node_listen_address, option_name="SKYPICKET_NODE_PORT")
            )
            listeners.append(
                (node_socket, create_server_tls_context(CertificateStore(data_dir).server_pem_path))
            )
        if port:
            credential_store.set_port(port)
        stop_event = threading.Event()
        coroutine = _serve_broker(listeners, data_dir, stop_event, liveness_probe or LivenessProbe())
        thread = threading.Thread(target=asyncio.run, args=(coroutine,), name="broker", daemon=True)
        thread.start()
        try:
            yield credential_store
        finally:
            stop_event.set()
            thread.join(BROKER_SHUTDOWN_TIMEOUT_SECONDS)


async def _serve_broker(
    listeners: Sequence[Listener], data_dir: Path, stop_event: threading.Event, liveness_probe: LivenessProbe
) -> None:
    router = MessageRouter(BrokerCredentialStore(data_dir))
    with ExitStack() as servers:
        for listener, tls_context in listeners:
            server = await asyncio.start_server(
                router.handle_connection,
                sock=listener,
                ssl=tls_context,
                ssl_handshake_timeout=CONNECT_TIMEOUT_SECONDS if tls_context else None,
            )
            servers.enter_context(closing(server))
        while not stop_event.is_set():
            await asyncio.sleep(BROKER_POLL_INTERVAL_SECONDS)
            with suppress(OSError):  # Unauthenticated connections may exhaust the file descriptors.
                router.revalidate_sessions()
            liveness_probe.record_progress()
    router.disconnect_all_sessions()
    await asyncio.sleep(BROKER_POLL_INTERVAL_SECONDS)
