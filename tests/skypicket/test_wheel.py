"""Tests that the built wheel is complete and runs outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.polling import wait_until

PROJECT_ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def unpacked_wheel_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    build_command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target",
        "wheel",
        "--directory",
        directory,
    ]
    subprocess.run(build_command, cwd=PROJECT_ROOT, check=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


@pytest.mark.parametrize(
    "pattern",
    [
        "edge_node/models/*.onnx",
        "edge_node/models/*.json",
        "edge_node/drill/sprites/*.png",
        "workstation/**/templates/*.html",
        "workstation/**/static/*",
        "workstation/**/migrations/**/*.py",
    ],
)
def test_wheel_contains_data_files(unpacked_wheel_directory, pattern):
    expected_paths = {path.relative_to(PROJECT_ROOT) for path in PROJECT_ROOT.glob(pattern)}
    assert expected_paths
    assert {
        path.relative_to(unpacked_wheel_directory) for path in unpacked_wheel_directory.glob(pattern)
    } == expected_paths


def test_unpacked_wheel_raises_alarm_outside_checkout(
    unpacked_wheel_directory, start_daemon, api_key, drone_clip
):
    daemon = start_daemon("run", drone_clip, env={"PYTHONPATH": str(unpacked_wheel_directory)})
    assert wait_until(lambda: daemon.list_items("alarms", api_key))[0]["snapshot_url"]
    assert "Sign in" in daemon.send_get("/sign-in", api_key).text
