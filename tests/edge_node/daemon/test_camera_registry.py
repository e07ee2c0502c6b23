"""Tests that private zones follow their camera through changes of the node's configuration."""

from pathlib import Path

import pytest

from edge_node.capture.source import VideoSource
from edge_node.daemon.camera import CameraTask
from edge_node.daemon.camera_registry import REGISTRY_FILENAME, register_cameras
from edge_node.daemon.commands import CommandHandler
from edge_node.daemon.setup import make_unique_name
from edge_node.uplink.event_batcher import CameraIdentity
from shared.commands import CameraSettings, Commands, Zone
from shared.privacy import PRIVACY_HOLD_ZONE

MASK = Zone(kind="private", points=[(0, 0), (0.5, 0), (0.5, 1)])
MASKED, HELD = (MASK,), (PRIVACY_HOLD_ZONE, MASK)


def start_cameras(directory, description):
    """Return the handlers for `description`, such as "Gate=1 =2": each camera's name and stream number."""
    tasks, names = [], set()
    for camera in description.split():
        name, _, stream = camera.partition("=")
        source = VideoSource(f"rtsp://user:{len(description)}@nvr.example/{stream}")
        names.add(unique_name := name or make_unique_name(source.name, names))
        identity = CameraIdentity(
            unique_name, unique_name, False, source.compute_digest(), None if name else source.name
        )
        tasks.append(CameraTask(identity, list, Path, is_live=True, default_sensitivity="high"))
    return [handler for _, handler in register_cameras(tasks, directory)]


def save_zones(handler, *zones):
    settings = CameraSettings(camera=handler.camera_name, version="v1", zones=list(zones))
    handler.apply_commands(Commands(settings=[settings]), now=0)


def list_zones(handlers):
    return [handler.runtime_config.zones for handler in handlers]


@pytest.mark.parametrize(
    ("before", "after", "expected_zones"),
    [
        ("Gate=1", "North=1", [MASKED]),
        ("Gate=1", "Gate=9", [MASKED]),
        ("Gate=1", "=1", [MASKED]),
        ("=1", "Gate=1", [MASKED]),
        ("=1", "=2 =1", [(), MASKED]),
        ("Gate=1", "Yard=2 Gate=1", [(), MASKED]),
        ("Gate=1 Yard=2", "Yard=2", [()]),
        ("Gate=1 Yard=2", "North=9 Yard=2", [HELD, ()]),
        ("Gate=1 Yard=2", "Yard=9", [HELD]),
        ("Gate=1 Yard=2", "Yard=1 Gate=2", [MASKED, HELD]),
        ("Gate=1", "Gate=1 Copy=1", [MASKED, HELD]),
        ("=1", "=2 =9", [HELD, HELD]),
    ],
)
def test_mask_of_first_camera_follows_it_or_causes_hold(tmp_path, before, after, expected_zones):
    save_zones(start_cameras(tmp_path, before)[0], MASK)
    for _ in range(2):
        assert list_zones(start_cameras(tmp_path, after)) == expected_zones


def test_unnamed_camera_keeps_its_name_and_uid(tmp_path):
    (original,) = start_cameras(tmp_path, "=1")
    added, moved = start_cameras(tmp_path, "=2 =1")
    assert (moved.camera_name, moved.camera_uid) == ("nvr.example", original.camera_uid)
    assert added.camera_name == "nvr.example (2)"


def test_hold_keeps_sensitivity_and_ends_with_new_settings(tmp_path):
    save_zones(start_cameras(tmp_path, "Gate=1")[0], MASK)
    (handler,) = start_cameras(tmp_path, "North=9")
    assert handler.runtime_config.sensitivity == "high"
    save_zones(handler)
    assert list_zones(start_cameras(tmp_path, "North=9")) == [()]
    assert list_zones(start_cameras(tmp_path, "North=9 Gate=1")) == [(), MASKED]


@pytest.mark.parametrize(
    ("description", "expected_zones"), [("Gate=1 Yard=2", [MASKED, ()]), ("North=1", [HELD])]
)
@pytest.mark.parametrize("has_corrupt_registry", [False, True])
def test_settings_without_registry_match_by_name(tmp_path, description, expected_zones, has_corrupt_registry):
    save_zones(
        start_cameras(tmp_path, "Gate=1")[0] if has_corrupt_registry else CommandHandler("Gate", tmp_path),
        MASK,
    )
    if has_corrupt_registry:
        (tmp_path / REGISTRY_FILENAME).write_text("[{")
    assert list_zones(start_cameras(tmp_path, description)) == expected_zones
