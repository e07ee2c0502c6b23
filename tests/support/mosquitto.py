"""The Mosquitto of deploy/mosquitto/, with its own start script and configuration, on loopback ports."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from shared.mqtt import BrokerConfig
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.brokers.mosquitto import apply_mosquitto_credentials, write_mosquitto_files
from workstation.server.tls import CertificateStore
from workstation.settings import Settings

MOSQUITTO_DEPLOY_DIRECTORY = Path(__file__).resolve().parents[2] / "deploy" / "mosquitto"


class MosquittoServer:
    """Context manager that runs Mosquitto for the site in `data_dir`."""

    def __init__(self, data_dir):
        self.data_dir = Path(data_dir).absolute()
        self.credential_store = BrokerCredentialStore(self.data_dir)
        self.node_port, self.workstation_port = find_free_port(), find_free_port()
        self.process = None
        self._temporary_directory = Path(tempfile.mkdtemp(prefix="skypicket-mosquitto-"))
        self.credentials_directory = self._temporary_directory / "credentials"
        self.credentials_directory.mkdir(mode=0o700)
        self.start_script = shutil.copy(MOSQUITTO_DEPLOY_DIRECTORY / "start.sh", self._temporary_directory)
        config = (MOSQUITTO_DEPLOY_DIRECTORY / "mosquitto.conf").read_text()
        for default_port, port in ((8883, self.node_port), (8884, self.workstation_port)):
            config = config.replace(f"\nlistener {default_port}\n", f"\nlistener {port} 127.0.0.1\n")
        assert config.count("\nlistener ") == config.count(" 127.0.0.1\n")
        # When started as root, Mosquitto switches to a user that cannot read the private files.
        (self._temporary_directory / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{config}")

    def __enter__(self):
        self.reset_files()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._temporary_directory)

    @property
    def environment(self):
        """Environment variables for `skypicket workstation`. Its processes share one subscription group."""
        return {f"SKYPICKET_{name.upper()}": str(value) for name, value in self._get_setting_values().items()}

    def make_settings(self, **overrides):
        """Return settings for `create_app`. Pass `broker_group=None` for non-shared subscriptions."""
        return apply_mosquitto_credentials(Settings(**self._get_setting_values())).model_copy(
            update=overrides
        )

    @property
    def workstation_config(self):
        return self.make_settings().broker_config

    def issue_node_credentials(self, name):
        return self.issue_fleet_credentials([name])[0]

    def issue_fleet_credentials(self, names):
        """Return a `BrokerConfig` per name. New credentials take effect within a second; `MqttClient`
        retries.
        """
        passwords = {name: self.credential_store.get_or_create_password(name) for name in names}
        write_mosquitto_files(self.credentials_directory, self.data_dir)
        ca_pem = CertificateStore(self.data_dir).get_ca_certificate_pem()
        return [
            BrokerConfig(port=self.node_port, username=name, password=passwords[name], ca=ca_pem)
            for name in names
        ]

    def revoke_node(self, name):
        self.credential_store.revoke_node(name)
        write_mosquitto_files(self.credentials_directory, self.data_dir)

    @property
    def log_text(self):
        return (self._temporary_directory / "log").read_text()

    def start(self, command=None, *, wait=True):
        environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        with (self._temporary_directory / "log").open("a") as log_file:
            self.process = subprocess.Popen(
                command or [self.start_script, self.credentials_directory],
                env=environment,
                stderr=log_file,
                start_new_session=True,
            )
        if wait:
            wait_until(self._is_listening)

    def suspend_process(self):
        self.process.send_signal(signal.SIGSTOP)

    def kill(self):
        """Send SIGKILL to the broker's process group, and wait for it to exit."""
        if self.process and self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    stop = kill

    def reset_files(self):
        """Kill the broker and regenerate its files, as a starting workstation does."""
        self.kill()
        for path in self.credentials_directory.glob("*"):
            if path.is_file():
                path.unlink(missing_ok=True)
        CertificateStore(self.data_dir).ensure_server_certificate(["127.0.0.1"], datetime.now(UTC))
        self.make_settings()
        write_mosquitto_files(self.credentials_directory, self.data_dir)

    def _get_setting_values(self):
        return {
            "data_dir": self.data_dir,
            "mosquitto_dir": self.credentials_directory,
            "broker_port": self.workstation_port,
            "node_port": self.node_port,
            "names": "127.0.0.1",
        }

    def _is_listening(self):
        assert self.process.poll() is None, self.log_text
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.workstation_port)):
            return True
        return False
