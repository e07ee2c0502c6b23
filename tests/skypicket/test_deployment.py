"""Tests of deploy/ and docker-compose.yml. The containers' commands run on the host, without Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.mosquitto import MosquittoServer
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from tests.support.postgres import POSTGRES_OS_USER, PostgresServer, is_process_running

PROJECT_ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compose_services(find_executable):
    command = [
        find_executable("docker-compose"),
        "--env-file",
        os.devnull,
        "--profile",
        "*",
        "config",
        "--format=json",
    ]
    return json.loads(subprocess.check_output(command, cwd=PROJECT_ROOT, env={"HOME": str(PROJECT_ROOT)}))[
        "services"
    ]


def parse_dockerfile_stage(service):
    """Return each instruction's last value in the build target of `service`, with ENV values merged."""
    build = service["build"]
    stages, stage = {}, {}
    text = (Path(build["context"]) / build["dockerfile"]).read_text().replace("\\\n", " ")
    for instruction, value in re.findall(r"^([A-Z]+) +(.+)$", text, re.MULTILINE):
        if instruction == "FROM":
            base_name, _, stage_name = value.partition(" AS ")
            stage = stages[stage_name] = dict(stages.get(base_name, {"ENV": {}}))
        elif instruction == "ENV":
            stage["ENV"] = stage["ENV"] | dict(pair.split("=") for pair in value.split())
        else:
            stage[instruction] = value
    return stages[build.get("target", "")]


class ContainerToHostMapper:
    """Replaces a container's paths, hosts and ports with local directories and loopback ports."""

    def __init__(self, replacements):
        self._replacements = {name: str(value) for name, value in replacements.items()}
        self._pattern = re.compile(rf"(?<![\w/])({'|'.join(map(re.escape, replacements))})\b")

    def translate_text(self, text):
        return self._pattern.sub(lambda match: self._replacements[match[0]], text)

    def get_environment(self, service):
        variables = parse_dockerfile_stage(service)["ENV"] | service.get("environment", {})
        return {name: self.translate_text(value) for name, value in variables.items() if name != "PATH"}

    def get_command(self, service):
        image = parse_dockerfile_stage(service)
        return [
            self.translate_text(argument)
            for argument in json.loads(image.get("ENTRYPOINT", "[]")) + json.loads(image["CMD"])
        ]

    def is_healthy(self, service):
        health_command = self.translate_text(
            parse_dockerfile_stage(service)["HEALTHCHECK"].partition(" CMD ")[2]
        )
        environment = os.environ | self.get_environment(service)
        return (
            subprocess.run(health_command, shell=True, env=environment, capture_output=True).returncode == 0
        )


class ComposePostgresServer(PostgresServer):
    """A local PostgreSQL server that runs with the command and the health check of the Compose service."""

    def __init__(self, initdb, service):
        super().__init__(Path(initdb).resolve())
        self._service = service

    def start(self):
        self._process = self._spawn_process(
            *self._service["command"], "-h127.0.0.1", f"-p{self.port}", f"-k{self.data_directory}"
        )
        wait_until(lambda: self._run_client(*self._service["healthcheck"]["test"][1:]) == 0)
        user = self._service["environment"]["POSTGRES_USER"]  # The image creates a database of that name.
        assert self._run_client("createdb", "--host", self.data_directory, "--username", user, user) == 0

    def _run_client(self, executable, *options):
        command = [self.bin_directory / executable, *options, f"--port={self.port}"]
        return subprocess.run(
            command, user=POSTGRES_OS_USER, cwd=self.data_directory, capture_output=True
        ).returncode


def test_every_service_has_non_root_user_health_check_and_volume(compose_services):
    for name, service in compose_services.items():
        image = parse_dockerfile_stage(service) if "build" in service else {}
        assert (service.get("user") or image["USER"]).split(":")[0] not in ("root", "0"), name
        assert service.get("healthcheck") or image["HEALTHCHECK"], name
        assert service["volumes"] and service["restart"] == "unless-stopped", name
        assert not [key for key in service.get("environment", {}) if "PASSWORD" in key], name
    published_ports = {
        port["target"] for service in compose_services.values() for port in service.get("ports", [])
    }
    assert published_ports == {8080, 8883}
    assert compose_services["postgres"]["network_mode"] == "none"  # It uses trust authentication.
    assert (
        parse_dockerfile_stage(compose_services["mosquitto"])["USER"]
        == parse_dockerfile_stage(compose_services["workstation"])["USER"]
    )


def test_systemd_units_are_valid(find_executable, tmp_path):
    for unit in (PROJECT_ROOT / "deploy" / "systemd").iterdir():
        text = unit.read_text().replace("/opt/skypicket/.venv/bin/skypicket", sys.executable)
        (tmp_path / unit.name).write_text(text.replace("/opt/skypicket", str(PROJECT_ROOT)))
    result = subprocess.run(
        [find_executable("systemd-analyze"), "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert (result.returncode, [line for line in result.stderr.splitlines() if "skypicket" in line]) == (
        0,
        [],
    )


def test_compose_services_start_with_empty_volumes_and_raise_an_alarm(
    compose_services, find_executable, start_daemon, drone_clip, tmp_path
):
    for name in ("mosquitto", "openssl", "curl"):
        find_executable(name)
    with ExitStack() as stack:
        database = stack.enter_context(
            ComposePostgresServer(find_executable("initdb"), compose_services["postgres"])
        )
        mosquitto = MosquittoServer(tmp_path / "site")
        stack.callback(mosquitto.__exit__)
        mapper = ContainerToHostMapper(
            {
                "/database": database.data_directory,
                "/data": tmp_path,
                "/recovery": tmp_path / "recovery",
                "/opt/mosquitto": Path(mosquitto.start_script).parent,
                "/mosquitto": mosquitto.credentials_directory,
                "/tmp": tmp_path,
                "mosquitto": "localhost",
                "0.0.0.0": "127.0.0.1",
                "8080": find_free_port(),
                "8883": mosquitto.node_port,
                "8884": mosquitto.workstation_port,
            }
        )
        environment = mapper.get_environment(compose_services["workstation"]) | {
            "PGPORT": str(database.port),
            "SKYPICKET_BROKER_PORT": str(mosquitto.workstation_port),
            "SKYPICKET_TLS": "true",  # The default in a container, which listens on a non-loopback address.
            "SKYPICKET_WORKERS": "2",
        }

        def run_workstation_command(*arguments):
            command = [sys.executable, "-m", "skypicket", *arguments]
            return subprocess.check_output(command, env=os.environ | environment, cwd=tmp_path, text=True)

        mosquitto.start(mapper.get_command(compose_services["mosquitto"]), wait=False)
        assert not any(
            mapper.is_healthy(compose_services[name]) for name in ("mosquitto", "workstation", "edge")
        )
        workstation = start_daemon(*mapper.get_command(compose_services["workstation"])[1:], env=environment)
        api_key = (
            workstation.url
            and run_workstation_command("keys", "create", "tests", "--role", "administrator").strip()
        )
        shutil.copy(drone_clip, tmp_path)
        node_config = run_workstation_command("nodes", "add", "mast", "--config", "-")
        (tmp_path / "node.toml").write_text(f"{node_config}\n[[cameras]]\nsource = '{drone_clip.name}'\n")
        node = start_daemon(
            *mapper.get_command(compose_services["edge"])[1:],
            env=mapper.get_environment(compose_services["edge"]),
        )

        node.wait_for_output("ended")
        (alarm,) = wait_until(lambda: workstation.list_items("alarms?kind=drone", api_key))
        assert alarm["kind"] == "drone"
        for name in ("mosquitto", "workstation", "edge"):
            wait_until(lambda name=name: mapper.is_healthy(compose_services[name]))

        (listed_node,) = workstation.list_items("nodes", api_key)
        workstation.send_request("DELETE", f"/api/v1/nodes/{listed_node['id']}", api_key)
        node.wait_for_output("disconnected(.|\n)*refused 'mast'")

        run_workstation_command("backup", "site.backup")
        assert (tmp_path / "site.backup").stat().st_size

        workers = workstation.process.children()
        assert len([worker for worker in workers if "spawn_main" in " ".join(worker.cmdline())]) == 1
        workstation.process.kill()
        wait_until(lambda: not any(map(is_process_running, workers)))
        assert "Traceback" not in workstation.output
