"""Tests of daemon start-up and shutdown: child processes, listening addresses and brokers."""

import json
import os
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.polling import wait_until


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("send_signal", "signal_number", "expected_exit_code"),
    [(os.killpg, signal.SIGINT, 0), (os.kill, signal.SIGTERM, 0), (os.kill, signal.SIGKILL, -9)],
    ids=["Ctrl-C", "SIGTERM", "SIGKILL"],
)
def test_demo_child_processes_exit_after_signal(
    start_daemon, tmp_path, send_signal, signal_number, expected_exit_code
):
    demo = start_daemon("demo", env={"TMPDIR": str(tmp_path)})
    demo.wait_for_output("mast: online")
    children = demo.process.children(recursive=True)
    assert children
    send_signal(demo.process.pid, signal_number)
    assert demo.process.wait(60) == expected_exit_code
    wait_until(lambda: not any(map(is_alive, children)))
    assert "Traceback" not in demo.output


def test_two_workstations_on_one_host_listen_on_loopback_only(start_daemon):
    workstations = [start_daemon("workstation", "--data-dir", name) for name in ("north", "south")]
    assert workstations[0].initial_credentials != workstations[1].initial_credentials
    for workstation in workstations:
        listen_addresses = [
            connection.laddr.ip
            for connection in workstation.process.net_connections()
            if connection.status == "LISTEN"
        ]
        assert listen_addresses == ["127.0.0.1"] * 2


def test_node_killed_during_workstation_outage_delivers_events_after_restart(
    start_daemon, run_skypicket, api_key, drone_clip, tmp_path
):
    run_skypicket("nodes", "add", "mast")
    config_path = tmp_path / "mast.toml"
    base_config = config_path.read_text()
    config_path.write_text(
        f"{base_config}\n[[cameras]]\nname = 'Gate #1'\nsource = {json.dumps(str(drone_clip))}\n"
    )
    node = start_daemon("edge", "--config", config_path)
    node.wait_for_output("Gate #1: ended")
    node.process.kill()

    config_path.write_text(
        f"{base_config}\n[[cameras]]\nname = 'Gate #1'\nsource = '/dev/v4l/by-id/unplugged'\n"
    )
    start_daemon("edge", "--config", config_path)
    workstation = start_daemon("workstation")
    (alarm,) = wait_until(lambda: workstation.list_items("alarms?kind=drone", api_key))
    assert alarm["cameras"] == ["Gate #1"]
    assert workstation.send_get(alarm["snapshot_url"], api_key).content.startswith(b"\xff\xd8")


def test_the_workstation_uses_an_external_broker_when_one_is_set(start_daemon, broker, tmp_path):
    broker_config = broker.workstation_config
    settings = {
        **broker_config.model_dump(exclude_none=True),
        "password": broker_config.password.get_secret_value(),
    }
    env = {f"SKYPICKET_BROKER_{name.upper()}": str(value) for name, value in settings.items()}
    start_daemon("workstation", env=env).wait_for_output(f"Connected to the broker at {broker_config}")
    assert not (tmp_path / "skypicket-data" / "broker").exists()
