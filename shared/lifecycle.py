"""Process lifecycle of the daemons: logging, shutdown signals, the watchdog and liveness probes."""

import faulthandler
import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

STOP_POLL_INTERVAL_SECONDS = 0.1

KEEPALIVES_PER_TIMEOUT = 4
LIVENESS_TIMEOUT_SECONDS = 5.0


def configure_logging() -> None:
    """Log to stderr at level INFO for the project's packages, and WARNING for libraries."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for package in ("edge_node", "shared", "skypicket", "workstation"):
        logging.getLogger(package).setLevel(logging.INFO)


class ShutdownSignal:
    """Installs SIGINT and SIGTERM handlers that request a graceful shutdown instead of interrupting."""

    def __init__(self) -> None:
        self._is_received = False
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, self._handle_signal)

    def wait_for_signal(
        self, *, should_continue: Callable[[], bool] = lambda: True, on_poll: Callable[[], object]
    ) -> bool:
        """Call `on_poll` periodically until a signal arrives (True) or `should_continue` is false (False)."""
        while not self._is_received and should_continue():
            on_poll()
            time.sleep(STOP_POLL_INTERVAL_SECONDS)
        return self._is_received

    def _handle_signal(self, *_: object) -> None:
        self._is_received = True


def is_supervised() -> bool:
    """Return True if a service manager, such as systemd or the container image, enabled the watchdog."""
    return "WATCHDOG_USEC" in os.environ


class Watchdog:
    """Terminates the process unless it is reset within WATCHDOG_USEC microseconds. See sd_notify(3).

    The timer is disabled if that variable is unset; systemd and the container images set it. With
    `notify_supervisor`, keepalives also go to NOTIFY_SOCKET and touch WATCHDOG_FILE.
    """

    def __init__(self, *, notify_supervisor: bool = True) -> None:
        self._timeout_seconds = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
        self._notify_socket_path = os.environ.get("NOTIFY_SOCKET") if notify_supervisor else None
        self._heartbeat_file = os.environ.get("WATCHDOG_FILE") if notify_supervisor else None
        self._next_keepalive_at = 0.0

    def __enter__(self) -> Watchdog:
        if self._timeout_seconds:
            faulthandler.register(signal.SIGALRM, chain=True)  # Dump all stacks, then terminate.
        self._send_sd_notify("READY=1")
        self.reset_if_healthy(True)
        return self

    def __exit__(self, *_: object) -> None:
        self._send_sd_notify("STOPPING=1")
        self._arm_timer()  # Shutdown can hang too.

    def reset_if_healthy(self, is_healthy: bool) -> None:
        """Restart the timer and send a keepalive if `is_healthy`. Rate-limited, so it may be called often."""
        if is_healthy and self._timeout_seconds and time.monotonic() >= self._next_keepalive_at:
            self._next_keepalive_at = time.monotonic() + self._timeout_seconds / KEEPALIVES_PER_TIMEOUT
            self._arm_timer()
            self._send_sd_notify("WATCHDOG=1")
            if self._heartbeat_file:
                with suppress(OSError):  # A full disk raises a separate alarm.
                    Path(self._heartbeat_file).touch()

    def _arm_timer(self) -> None:
        # A kernel timer needs no Python thread, and does not fire when the wall clock is stepped from 1970.
        if self._timeout_seconds:
            signal.setitimer(signal.ITIMER_REAL, self._timeout_seconds)

    def _send_sd_notify(self, state: str) -> None:
        if self._notify_socket_path:
            address = (
                f"\0{self._notify_socket_path[1:]}"
                if self._notify_socket_path.startswith("@")
                else self._notify_socket_path
            )
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, suppress(OSError):
                notify_socket.sendto(state.encode(), socket.MSG_DONTWAIT, address)


class LivenessProbe:
    """Lets another thread detect a stalled loop. The loop calls `record_progress` on each iteration."""

    def __init__(self) -> None:
        self.record_progress()

    def record_progress(self) -> None:
        self._last_progress_at = time.monotonic()

    def is_alive(self) -> bool:
        """Return True if progress was recorded within the last LIVENESS_TIMEOUT_SECONDS."""
        return time.monotonic() - self._last_progress_at < LIVENESS_TIMEOUT_SECONDS
