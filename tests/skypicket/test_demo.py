"""Tests that the demo's data directory persists, and that `--fresh` deletes nothing else."""

import signal

import pytest

from shared.errors import UserError
from skypicket.demo_directory import MARKER_NAME, prepare_demo_directory
from tests.support.network import find_free_port


def stop_daemon(daemon):
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(60) == 0


def test_data_persists_until_a_fresh_start(start_daemon, run_skypicket, get_cli_error, tmp_path):
    environment = {"SKYPICKET_DATA_DIR": "real-site"}
    first_run = start_daemon("demo", env=environment)
    credentials = first_run.initial_credentials
    arguments = "keys", "create", "tests", "--role", "integrator", "--data-dir", "skypicket-demo"
    api_key = run_skypicket(*arguments).stdout.strip()
    camera_ids = [camera["id"] for camera in first_run.list_items("cameras", api_key)]
    assert len(camera_ids) == 3
    assert "another node is using it" in get_cli_error("demo", "--fresh", "--port", find_free_port())
    stop_daemon(first_run)

    second_run = start_daemon("demo", env=environment)
    assert second_run.initial_credentials == credentials
    assert [camera["id"] for camera in second_run.list_items("cameras", api_key)] == camera_ids
    stop_daemon(second_run)

    fresh_run = start_daemon("demo", "--fresh", env=environment)
    assert fresh_run.initial_credentials != credentials
    assert "tests" not in run_skypicket("keys", "list", "--data-dir", "skypicket-demo").stdout
    assert not (tmp_path / "real-site").exists()
    assert not (tmp_path / "skypicket-data").exists()


def test_demo_rejects_directory_after_workstation_has_used_it(start_daemon, get_cli_error, tmp_path):
    directory = tmp_path / "skypicket-demo"
    prepare_demo_directory(directory, fresh=False, require_marker=True)
    workstation = start_daemon("workstation", "--data-dir", directory)
    workstation.wait_for_output("Ctrl-C stops it")
    stop_daemon(workstation)
    assert "is not a demo's directory" in get_cli_error("demo")
    assert "is not a demo's directory" in get_cli_error("demo", "--fresh", "--data-dir", directory)
    assert (directory / "workstation.db").exists()


def test_a_directory_that_the_demo_did_not_create_is_never_deleted(tmp_path):
    prepare_demo_directory(tmp_path, fresh=True, require_marker=False)
    (tmp_path / "notes.txt").touch()
    prepare_demo_directory(tmp_path, fresh=False, require_marker=False)
    with pytest.raises(UserError, match="is not a demo's directory"):
        prepare_demo_directory(tmp_path, fresh=True, require_marker=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_default_directory_is_marked_again_after_the_user_empties_it(tmp_path):
    prepare_demo_directory(tmp_path, fresh=False, require_marker=True)
    assert (tmp_path / MARKER_NAME).is_file()


def test_a_fresh_start_does_not_follow_symbolic_links(tmp_path):
    directory, target = tmp_path / "demo", tmp_path / "target"
    target.mkdir()
    (target / "notes.txt").touch()
    prepare_demo_directory(directory, fresh=False, require_marker=False)
    (directory / "evidence").symlink_to(target)
    prepare_demo_directory(directory, fresh=True, require_marker=False)
    assert [path.name for path in directory.iterdir()] == [MARKER_NAME]
    assert (target / "notes.txt").exists()
