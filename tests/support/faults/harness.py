"""A deployment of real processes on loopback: proxied nodes, a broker, a workstation and a database."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from shared.files import replace_atomically
from tests.support.faults.node import read_journal
from tests.support.mosquitto import MosquittoServer
from tests.support.network import TcpFaultProxy, find_free_port
from workstation.server.accounts import create_key
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.settings import Settings

PROJECT_ROOT = Path(__file__).resolve().parents[3]
ACKNOWLEDGER_NAME = "Acknowledger"


class ManagedProcess:
    """A `python -m` subprocess that can be killed and restarted. Its output is appended to `log_path`."""

    def __init__(self, arguments, log_path, environment=()):
        self.command = [sys.executable, "-m", *map(str, arguments)]
        self.log_path, self._process = log_path, None
        inherited_environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SKYPICKET_")
        }
        self._environment = inherited_environment | dict(environment)

    def start(self):
        with self.log_path.open("a") as log_file:
            self._process = subprocess.Popen(
                self.command,
                cwd=PROJECT_ROOT,
                env=self._environment,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )

    def kill(self):
        """Send SIGKILL to the process group, and wait for the process to exit."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process = None

    def refuse_writes(self):
        """Make every write to a file fail, with a file size limit of 0. This needs no privileges."""
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    def allow_writes(self):
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def assert_not_crashed(self):
        assert not self._process or self._process.poll() is None, (
            f"The process exited unexpectedly:\n{self.log_path.read_text()[-2000:]}"
        )


class NodeProcess(ManagedProcess):
    """A simulated node that connects to the broker through a `TcpFaultProxy`."""

    def __init__(self, directory, broker_config, *, seed, skip_receipts):
        super().__init__(["tests.support.faults.node", directory], directory / "log")
        self.directory, self.proxy = directory, TcpFaultProxy(broker_config.port)
        self.broker_options = broker_config.model_dump() | {
            "port": self.proxy.port,
            "password": broker_config.password.get_secret_value(),
        }
        directory.mkdir()
        (directory / "config.json").write_text(
            json.dumps({"broker": self.broker_options, "seed": seed, "skip_receipts": skip_receipts})
        )
        self.set_event_quota(0)

    def set_event_quota(self, event_count):
        """Let the node generate events until it has recorded `event_count` in total."""
        self._event_quota = event_count
        with replace_atomically(self.directory / "quota") as partial_path:
            partial_path.write_text(str(event_count))

    def is_drained(self):
        """Return True if the node has reached its quota and its outbox is empty."""
        return read_journal(self.directory)[-1:] == [{"drained": self._event_quota}]


class FaultHarness(ExitStack):
    """Owns the processes of one run, and kills them on exit.

    Without `postgres`, the workstation uses SQLite and the embedded broker. With a `TmpfsVolume`, its
    data directory is on `volume`, and the faults include a full disk.
    """

    def __init__(
        self,
        directory,
        postgres=None,
        *,
        node_count=1,
        seed=0,
        skip_receipts=False,
        use_mosquitto=True,
        volume=None,
    ):
        super().__init__()
        self.volume = volume
        data_dir, port = (volume.path if volume else directory) / "site", find_free_port()
        node_ids = [f"mast-{index}" for index in range(node_count)]
        self.postgres, self.broker, environment = postgres, None, {}
        if postgres:
            environment["SKYPICKET_DATABASE_URL"] = postgres.create_database()
        if postgres and use_mosquitto:
            self.broker = self.enter_context(MosquittoServer(data_dir))
            environment |= self.broker.environment
            broker_configs = self.broker.issue_fleet_credentials(node_ids)
        else:
            BrokerCredentialStore(data_dir).set_port(find_free_port())
            broker_configs = map(BrokerCredentialStore(data_dir).issue_broker_config, node_ids)
        self.settings = Settings(data_dir=data_dir, database_url=environment.get("SKYPICKET_DATABASE_URL"))
        self.workstation = ManagedProcess(
            ["skypicket", "workstation", "--data-dir", data_dir, "--port", port],
            directory / "workstation.log",
            environment,
        )
        self.callback(self.workstation.kill)
        self.nodes = [
            NodeProcess(
                directory / broker_config.username, broker_config, seed=seed, skip_receipts=skip_receipts
            )
            for broker_config in broker_configs
        ]
        for node in self.nodes:
            self.callback(node.proxy.close)
            self.callback(node.kill)
        api_key = create_key(self.settings, name=ACKNOWLEDGER_NAME, role="administrator")
        self.api = self.enter_context(
            httpx2.Client(
                base_url=f"http://127.0.0.1:{port}/api/v1",
                headers={"Authorization": f"Bearer {api_key}"},
                timeout=30,
                trust_env=False,
            )
        )

    def start_processes(self):
        for process in (self.workstation, *self.nodes):
            process.start()

    def free_disk_space(self):
        """End a full disk. PostgreSQL stops if it cannot write its log, so restart it as systemd would."""
        self.volume.free_space()
        if self.postgres:
            self.postgres.restart_if_stopped()

    def assert_no_crashes(self):
        for process in (self.workstation, *self.nodes):
            process.assert_not_crashed()
