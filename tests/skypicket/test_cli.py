"""Tests of the command line: imports, version, error messages and the administration commands."""

import os
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from skypicket.cli import main
from tests.support.network import find_free_port


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "skypicket", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"av", "cv2", "fastapi", "numpy", "onnxruntime", "pydantic", "torch"}
    for subcommand in (
        "demo",
        "run",
        "check",
        "edge",
        "workstation",
        "detect",
        "keys",
        "train",
        "evaluate",
        "export",
    ):
        assert subcommand in result.stdout


def test_version_matches_pyproject_and_first_changelog_entry(run_skypicket):
    project_root = Path(__file__).resolve().parents[2]
    version = tomllib.loads((project_root / "pyproject.toml").read_text())["project"]["version"]
    result = run_skypicket("--version")
    assert (result.returncode, result.stdout) == (0, f"skypicket {version}\n")
    assert (project_root / "CHANGELOG.md").read_text().startswith(f"# Changelog\n\n## {version}")


def test_detect_imports_no_daemon_or_mqtt_module():
    command = [sys.executable, "-c", "import sys, skypicket.offline.detection; print(*sys.modules)"]
    imported_modules = set(subprocess.check_output(command, text=True).split())
    assert "edge_node.pipeline" in imported_modules
    assert not imported_modules & {
        "edge_node.daemon",
        "edge_node.uplink",
        "paho",
        "rich",
        "shared.messages",
    }


@pytest.fixture
def get_in_process_cli_error(tmp_path, monkeypatch, capfd):
    """Return a function like `get_cli_error` that calls `main` in this process, which is faster."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(os, "umask", lambda _: 0)

    def get_error_line(*arguments):
        monkeypatch.setattr(sys, "argv", ["skypicket", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        exit_code = exit_info.value.code
        assert exit_code
        (line,) = (
            "".join(capfd.readouterr()) + (exit_code if isinstance(exit_code, str) else "")
        ).splitlines()
        return line

    return get_error_line


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("run missing.mp4", "missing.mp4 does not exist"),
        ("run corrupt.mp4", "corrupt.mp4 cannot be read as a video"),
        ("run CLIP --model corrupt.onnx", "corrupt.onnx"),
        ("run CLIP --port 70000", "Bad value for --port"),
        ("run CLIP --size 640x480", "gate.mp4 is no device"),
        ("check /dev/v4l/by-id/unplugged --size big", "bad value for 'size'"),
        (
            "check /dev/v4l/by-id/unplugged --size 640x480",
            "unplugged cannot be read as a video: No such file",
        ),
        ("check CLIP --fov 180", "--fov must be"),
        ("edge --config missing.toml", "missing.toml cannot be read"),
        ("edge --config typo.toml", "unknown key 'camras'"),
        ("edge --config nul.toml", "bad value for 'data_dir': a path cannot hold a NUL"),
        ("edge --config bad-ca.toml", "bad value for 'broker.ca': it holds no certificate"),
        ("workstation --workers 2", "Several workers need Mosquitto and PostgreSQL"),
        ("workstation --prot 1", "No such option: --prot"),
        ("nodes add a/b", "a node id is"),
        ("nodes revoke nobody", "No node is named 'nobody'"),
    ],
)
def test_invalid_arguments_print_one_error_line_and_create_no_site(
    get_in_process_cli_error, drone_clip, tmp_path, arguments, expected_message
):
    for name in ("corrupt.mp4", "corrupt.onnx"):
        (tmp_path / name).write_text("corrupt")
    (tmp_path / "typo.toml").write_text("camras = []")
    node_config = "node = 'mast'\ncameras = [{source = 'corrupt.mp4'}]\n"
    (tmp_path / "nul.toml").write_text(node_config + 'data_dir = "a\\u0000"')
    (tmp_path / "bad-ca.toml").write_text(node_config + "broker.ca = 'site-ca.crt'")
    assert expected_message in get_in_process_cli_error(
        *(drone_clip if argument == "CLIP" else argument for argument in arguments.split())
    )
    assert not (tmp_path / "skypicket-data").exists()


@pytest.mark.parametrize("option", ["--port", "--broker-port"])
def test_port_in_use_prints_one_error_line(get_cli_error, option):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ports = {"--port": find_free_port(), option: listener.getsockname()[1]}
        error_line = get_cli_error("workstation", *(argument for pair in ports.items() for argument in pair))
    assert f"port {ports[option]}: Address already in use. Choose another with {option}" in error_line


def test_users_reset_changes_password_and_duplicate_add_fails(run_skypicket, get_cli_error):
    (initial_password,) = run_skypicket("users", "add", "Zoë", "--role", "operator").stdout.splitlines()
    (new_password,) = run_skypicket("users", "reset", "Zoë").stdout.splitlines()
    assert initial_password != new_password
    assert "Zoë" in get_cli_error("users", "add", "Zoë", "--role", "operator")


def test_command_without_a_site_fails_or_reports_creating_one(run_skypicket, get_cli_error, tmp_path):
    assert "no site in skypicket-data" in get_cli_error("users", "reset", "admin")
    assert not (tmp_path / "skypicket-data").exists()
    result = run_skypicket("keys", "create", "VMS", "--role", "integrator")
    assert f"new site in {tmp_path / 'skypicket-data'}" in result.stderr
    assert len(result.stdout.splitlines()) == 1
    assert not run_skypicket("keys", "list").stderr


def test_a_node_file_is_private_and_never_overwritten(run_skypicket, get_cli_error, tmp_path):
    assert run_skypicket("nodes", "add", "mast").returncode == 0
    assert (tmp_path / "mast.toml").stat().st_mode & 0o077 == 0
    assert "mast.toml: File exists" in get_cli_error("nodes", "add", "mast")
