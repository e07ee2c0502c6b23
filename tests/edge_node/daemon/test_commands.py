"""Tests that a node applies the workstation's settings, preview leases and drills."""

from datetime import timedelta
from functools import partial

import pytest

from edge_node.daemon.commands import FULL_FRAME_PRIVACY_ZONE, CommandHandler
from edge_node.daemon.setup import ModelPipelineFactory
from shared.commands import Commands
from tests.edge_node.daemon.fakes import (
    generate_frame_then_fail,
    generate_grey_frames,
    generate_sky_frames,
    generate_uniform_frames,
)
from tests.support.images import (
    decode_gray_frames,
    decode_gray_jpeg,
    is_only_left_half_black,
    make_left_half_zone,
)
from tests.support.polling import wait_until


def make_settings(version, **fields):
    return [{"camera": "gate", "version": version, **fields}]


def apply_settings(workstation, version, **fields):
    workstation.send_commands(settings=make_settings(version, **fields))
    wait_until(lambda: workstation.get_camera_status().settings_version == version)


def test_node_applies_sensitivity_zones_and_area_without_restart(start_node):
    workstation = start_node(is_live=False, gate=generate_grey_frames)
    assert wait_until(lambda: workstation.get_camera_status().in_view) == {"unknown": 1}

    apply_settings(workstation, "v1", sensitivity="high", zones=[make_left_half_zone("ignore")], area="roof")
    (suppressed_alert,) = wait_until(lambda: workstation.alerts)
    assert (suppressed_alert.drone_count, suppressed_alert.suppressed_count, suppressed_alert.area) == (
        0,
        1,
        "roof",
    )
    assert workstation.get_camera_status().area == "roof"

    apply_settings(workstation, "v2", sensitivity="high", zones=[make_left_half_zone("alert")])
    (alert,) = wait_until(lambda: [event for event in workstation.alerts if event.drone_count])[:1]
    assert (alert.area, alert.tracks[0].id) == ("yard", suppressed_alert.tracks[0].id)


def test_private_zone_is_masked_from_first_frame_after_restart(start_node):
    apply_settings(
        start_node(is_live=False, gate=partial(generate_uniform_frames, 1, 0)),
        "v1",
        zones=[make_left_half_zone("private")],
    )
    workstation = start_node(is_live=False, gate=partial(generate_uniform_frames, None))
    assert workstation.heartbeats[0].cameras[0].settings_version == "v1"
    workstation.send_commands(previews={"cameras": ["gate"], "seconds": 60})
    alert = wait_until(lambda: workstation.alerts)[0]
    jpegs = [alert.snapshot.jpeg, alert.snapshot.crop.jpeg, wait_until(lambda: workstation.previews)[0].jpeg]
    images = [
        *map(decode_gray_jpeg, jpegs),
        *decode_gray_frames(wait_until(lambda: workstation.assemble_clip(alert))),
    ]
    assert all(map(is_only_left_half_black, images))
    assert alert.drone_count == 1


def test_node_sends_previews_only_for_leased_cameras_until_lease_expires(start_node):
    workstation = start_node(is_live=False, gate=generate_grey_frames, roof=generate_grey_frames)
    wait_until(lambda: workstation.get_camera_status(0).fps and workstation.get_camera_status(1).fps)
    assert not workstation.previews
    while not workstation.previews:  # On a busy machine, a lease this short may expire unused.
        workstation.send_commands(previews={"cameras": ["gate", "elsewhere"], "seconds": 0.5, "fps": 15})
        heartbeat_count = len(workstation.heartbeats)
        wait_until(lambda heartbeat_count=heartbeat_count: len(workstation.heartbeats) >= heartbeat_count + 2)
    first_preview, last_preview = workstation.previews[0], workstation.previews[-1]
    assert last_preview.time - first_preview.time <= timedelta(seconds=0.6)
    assert {preview.camera for preview in workstation.previews} == {"gate"}
    assert (first_preview.width, [preview_object.box for preview_object in first_preview.objects]) == (
        64,
        [(1, 2, 3, 4)],
    )


def test_drill_runs_once_with_real_snapshot_and_clip(start_node):
    workstation = start_node(
        is_live=False,
        pipeline_factory=ModelPipelineFactory,
        gate=generate_sky_frames,
    )

    def repeat_command():
        workstation.send_commands(drills=[{"id": "d1", "camera": "gate"}])
        heartbeat_count = len(workstation.heartbeats)
        wait_until(lambda: len(workstation.heartbeats) > heartbeat_count)
        return workstation.alerts

    (alert,) = wait_until(repeat_command)
    repeat_command()
    assert decode_gray_frames(wait_until(lambda: workstation.assemble_clip(alert)))
    assert workstation.alerts == [alert]
    assert (alert.drill, alert.drone_count, len(alert.tracks)) == ("d1", 1, 1)
    assert decode_gray_jpeg(alert.snapshot.jpeg).mean() == pytest.approx(180, abs=3)


def test_view_change_survives_restart_until_it_is_confirmed(start_node, tmp_path):
    apply_settings(start_node(is_live=False, gate=generate_grey_frames), "v1")
    (settings_path,) = tmp_path.glob("settings-mast/*.json")
    settings_path.with_suffix(".view").write_text('{"change_id": "c1", "saved_at": 0, "edge_map": null}')
    workstation = start_node(is_live=False, gate=generate_grey_frames)
    wait_until(lambda: workstation.get_camera_status().state == "turned")
    assert workstation.get_camera_status().view_change == "c1"
    workstation.send_commands(view_confirmations=[{"camera": "gate", "view_change": "c1"}])
    wait_until(lambda: workstation.get_camera_status().state == "online")
    workstation = start_node(is_live=False, gate=generate_grey_frames)
    wait_until(lambda: workstation.get_camera_status().state == "online")


def test_stalled_camera_still_applies_settings(start_node):
    workstation = start_node(is_live=True, gate=partial(generate_frame_then_fail, "hang"))
    wait_until(lambda: workstation.alerts)
    apply_settings(workstation, "v1", area="roof")
    assert workstation.get_camera_status().area == "roof"


def test_corrupt_settings_file_masks_full_frame_until_settings_are_resent(tmp_path):
    commands = Commands(settings=make_settings("v1"))
    CommandHandler("gate", tmp_path).apply_commands(commands, now=0)
    (path,) = tmp_path.iterdir()
    path.write_text("{")
    handler = CommandHandler("gate", tmp_path)
    assert (handler.runtime_config.zones, handler.runtime_config.settings_version) == (
        (FULL_FRAME_PRIVACY_ZONE,),
        None,
    )
    assert CommandHandler("roof", tmp_path).runtime_config.zones == ()
    handler.apply_commands(commands, now=0)
    assert (handler.runtime_config.zones, handler.runtime_config.settings_version) == ((), "v1")


def test_unsaved_settings_are_applied_without_reporting_their_version(tmp_path):
    handler = CommandHandler("gate", tmp_path / "blocked")
    (tmp_path / "blocked").touch()
    handler.apply_commands(
        Commands(settings=make_settings("v1", zones=[make_left_half_zone("private")])), now=0
    )
    assert (len(handler.runtime_config.zones), handler.runtime_config.settings_version) == (1, None)
