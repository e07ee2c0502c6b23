"""Tests of the daemons' watchdog, with a socket that stands in for systemd's notify socket."""

import signal
import socket
import subprocess
import sys
import tempfile

import pytest

from tests.support.network import find_free_port

# Runs the command line. The embedded broker's thread blocks permanently once the file "block" exists.
BLOCKING_BROKER_SCRIPT = """
import os, threading
from shared import lifecycle
from skypicket.cli import main
from workstation.server.brokers.router import MessageRouter

lifecycle.LIVENESS_TIMEOUT_SECONDS = 2
revalidate_sessions = MessageRouter.revalidate_sessions

def revalidate_or_block(router):
    if os.path.exists("block"):
        threading.Event().wait()
    revalidate_sessions(router)

MessageRouter.revalidate_sessions = revalidate_or_block
main()
"""


@pytest.fixture
def notify_socket():
    """Yield a datagram socket outside `tmp_path`, which may exceed the AF_UNIX path length limit."""
    with (
        tempfile.TemporaryDirectory() as directory,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind(f"{directory}/notify")
        receiver.settimeout(120)
        yield receiver


def make_watchdog_environment(notify_socket, timeout_seconds):
    return {"NOTIFY_SOCKET": notify_socket.getsockname(), "WATCHDOG_USEC": str(timeout_seconds * 1_000_000)}


def test_node_resets_watchdog_without_broker_or_camera(start_daemon, notify_socket, tmp_path):
    cameras_config = "cameras = [{source = '/dev/v4l/by-id/unplugged'}]"
    (tmp_path / "node.toml").write_text(f"node = 'mast'\nbroker.port = {find_free_port()}\n{cameras_config}")
    node = start_daemon("edge", "--config", "node.toml", env=make_watchdog_environment(notify_socket, 6))
    assert notify_socket.recv(99) == b"READY=1"
    assert [notify_socket.recv(99) for _ in range(3)] == [b"WATCHDOG=1"] * 3
    assert "cannot be reached" in node.output
    node.process.terminate()
    while (state := notify_socket.recv(99)) == b"WATCHDOG=1":
        pass
    assert state == b"STOPPING=1"
    assert node.process.wait(60) == 0


def test_workstation_with_blocked_thread_exits_and_logs_stack_trace(notify_socket, tmp_path):
    command = [sys.executable, "-c", BLOCKING_BROKER_SCRIPT, "workstation", "--port", str(find_free_port())]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=make_watchdog_environment(notify_socket, 4),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as workstation:
        try:
            assert [notify_socket.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            (tmp_path / "block").touch()
            log = workstation.communicate(timeout=120)[0].decode()
        finally:
            workstation.kill()
    assert workstation.returncode == -signal.SIGALRM
    assert "embedded.py" in log
    assert (tmp_path / "skypicket-data" / "first-password").read_text() not in log
