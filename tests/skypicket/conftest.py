"""Fixtures that run the `skypicket` command as a subprocess."""

import os
import re
import ssl
import subprocess
import sys
from contextlib import suppress

import httpx2
import psutil
import pytest

from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import write_clip
from tests.support.network import find_free_port
from tests.support.polling import wait_until

CLI_COMMAND = [sys.executable, "-m", "skypicket"]


@pytest.fixture(scope="session")
def drone_clip(tmp_path_factory):
    """Return the path of a simulated video of one drone: 150 frames of 640x360."""
    path = tmp_path_factory.mktemp("clips") / "gate.mp4"
    write_clip(create_scene("drone"), path)
    return path


@pytest.fixture
def run_skypicket(tmp_path):
    """Return a function that runs a command to completion in `tmp_path`."""

    def run_command(*arguments):
        command = [*CLI_COMMAND, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)

    return run_command


@pytest.fixture
def get_cli_error(run_skypicket):
    """Return a function that runs a command, asserts that it fails, and returns its single output line."""

    def get_error_line(*arguments):
        result = run_skypicket(*arguments)
        assert result.returncode != 0
        (line,) = (result.stdout + result.stderr).splitlines()
        return line

    return get_error_line


class DaemonProcess:
    """A long-running command in its own process group, as a shell starts it."""

    def __init__(self, command, log_path, env):
        self._log_path = log_path
        with log_path.open("w") as file:
            self.process = psutil.Popen(
                command, cwd=log_path.parent, env=env, stdout=file, stderr=file, start_new_session=True
            )

    @property
    def output(self):
        return self._log_path.read_text()

    def wait_for_output(self, pattern):
        wait_until(
            lambda: re.search(pattern, self.output) or self.process.poll() is not None, timeout_seconds=120
        )
        match = re.search(pattern, self.output)
        assert match, self.output
        return match

    @property
    def url(self):
        return self.wait_for_output(r"Skypicket is at (\S+)/\n")[1]

    @property
    def initial_credentials(self):
        return self.wait_for_output(r"Sign in as (\S+) with the password (\S+)\n").groups()

    @property
    def tls_verify_option(self):
        ca_match = re.search(r"Browsers must trust (.+)\n", self.wait_for_output("Ctrl-C stops it").string)
        return ssl.create_default_context(cafile=self._log_path.parent / ca_match[1]) if ca_match else True

    def send_get(self, path, api_key):
        return self.send_request("GET", path, api_key)

    def send_request(self, method, path, api_key, body=None):
        headers = {"Authorization": f"Bearer {api_key}"}
        response = httpx2.request(
            method,
            self.url + path,
            json=body,
            headers=headers,
            timeout=60,
            trust_env=False,
            verify=self.tls_verify_option,
        )
        return response.raise_for_status()

    def list_items(self, collection, api_key):
        return self.send_get(f"/api/v1/{collection}", api_key).json()["items"]


@pytest.fixture
def start_daemon(tmp_path):
    """Yield a function that starts a `DaemonProcess`. Teardown kills each daemon and its children."""
    daemons = []

    def start_process(subcommand, *arguments, env=None):
        port_arguments = (
            [] if subcommand == "edge" or "SKYPICKET_PORT" in (env or {}) else ["--port", find_free_port()]
        )
        command = [*CLI_COMMAND, subcommand, *map(str, [*arguments, *port_arguments])]
        daemons.append(
            DaemonProcess(command, tmp_path / f"daemon-{len(daemons)}.log", os.environ | (env or {}))
        )
        return daemons[-1]

    yield start_process
    for daemon in daemons:
        with suppress(psutil.NoSuchProcess):
            for process in [*daemon.process.children(recursive=True), daemon.process]:
                process.kill()
        daemon.process.wait()
        print(daemon.output)


@pytest.fixture
def api_key(run_skypicket):
    """Return an integrator key, created in the default data directory before the workstation starts."""
    (line,) = run_skypicket("keys", "create", "tests", "--role", "integrator").stdout.splitlines()
    return line
