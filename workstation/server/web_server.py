"""Runs uvicorn on a thread, leaving signals to the main thread, and spawns the extra worker processes."""

import multiprocessing
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import uvicorn
from fastapi import FastAPI

from shared.errors import UserError
from shared.lifecycle import LivenessProbe, ShutdownSignal, Watchdog, configure_logging
from workstation.http.dependencies import AppState
from workstation.server.app import create_app
from workstation.server.network import is_https_enabled
from workstation.server.tls import CertificateStore, create_server_tls_context
from workstation.services.nodes import NodeProvisioner
from workstation.settings import Settings

STARTUP_POLL_INTERVAL_SECONDS = 0.02
WEB_SHUTDOWN_TIMEOUT_SECONDS = 2
MAX_WEBSOCKET_MESSAGE_BYTES = 65_536  # Clients send only their preview subscriptions.
WORKER_PROCESS_SHUTDOWN_TIMEOUT_SECONDS = 10.0


class WebServer(uvicorn.Server):
    """A uvicorn server that serves `app` on `listener` from `thread`, with a liveness check."""

    def __init__(self, app: FastAPI, settings: Settings, listener: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=[str(network) for network in settings.trusted_proxies],
            ws_max_size=MAX_WEBSOCKET_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # Deflate would recompress every JPEG for every client.
            timeout_graceful_shutdown=WEB_SHUTDOWN_TIMEOUT_SECONDS,
        )
        config.load()
        config.ssl = _create_web_tls_context(settings)
        super().__init__(config)
        self._app_state: AppState = app.state.app_state
        self._liveness_probe = LivenessProbe()
        self.thread = threading.Thread(target=self.run, args=([listener],), name="web", daemon=True)

    async def on_tick(self, counter: int) -> bool:
        self._liveness_probe.record_progress()
        return await super().on_tick(counter)

    def is_healthy(self) -> bool:
        """Return False if the event loop or a worker thread is blocked.

        Broker and database outages do not count, because a restart cannot fix them.
        """
        return self._liveness_probe.is_alive() and self._app_state.health_monitor.is_alive()

    def stop(self) -> None:
        self._app_state.shutdown_event.set()  # Ends the open feeds, which would delay the shutdown.
        self.should_exit = True
        self.thread.join()


@contextmanager
def run_web_server(
    settings: Settings, listener: socket.socket, node_provisioner: NodeProvisioner | None = None
) -> Iterator[WebServer]:
    """Serve the app on `listener` during the `with` block. Raise UserError if start-up fails."""
    app = create_app(settings, node_provisioner=node_provisioner)
    web_server = WebServer(app, settings, listener)
    with ExitStack() as stack:
        web_server.thread.start()
        stack.callback(web_server.stop)
        while not web_server.started:
            if not web_server.thread.is_alive():
                raise UserError("The workstation did not start: see the log above")
            time.sleep(STARTUP_POLL_INTERVAL_SECONDS)
        yield web_server


def _create_web_tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not is_https_enabled(settings):
        return None
    if settings.tls_certificate:
        return create_server_tls_context(settings.tls_certificate, settings.tls_key)
    return create_server_tls_context(CertificateStore(settings.data_dir).server_pem_path)


@contextmanager
def run_worker_processes(
    settings: Settings, listener: socket.socket, node_provisioner: NodeProvisioner | None
) -> Iterator[Callable[[], bool]]:
    """Spawn `settings.workers - 1` processes that also serve `listener`.

    Yields a function that returns True while all of them are alive.
    """
    create_process = multiprocessing.get_context("spawn").Process
    workers = [
        create_process(target=_run_worker_process, args=(settings, listener, node_provisioner))
        for _ in range(settings.workers - 1)
    ]
    for worker in workers:
        worker.start()
    try:
        yield lambda: all(worker.is_alive() for worker in workers)
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(WORKER_PROCESS_SHUTDOWN_TIMEOUT_SECONDS)
            worker.kill()


def _run_worker_process(
    settings: Settings, listener: socket.socket, node_provisioner: NodeProvisioner | None
) -> None:
    configure_logging()
    shutdown_signal, parent = ShutdownSignal(), multiprocessing.parent_process()
    assert parent
    # The watchdog terminates a hung worker, and the parent process detects its exit.
    with (
        run_web_server(settings, listener, node_provisioner) as web_server,
        Watchdog(notify_supervisor=False) as watchdog,
    ):
        shutdown_signal.wait_for_signal(
            should_continue=lambda: web_server.thread.is_alive() and parent.is_alive(),
            on_poll=lambda: watchdog.reset_if_healthy(web_server.is_healthy()),
        )
