"""Tests of a running node: event delivery, camera supervision and fault reporting."""

import threading
from functools import partial

import pytest

from edge_node.daemon import supervisor
from edge_node.uplink.outbox import Outbox
from tests.edge_node.daemon.fakes import (
    generate_covered_frames,
    generate_frame_then_fail,
    generate_grey_frames,
    generate_uniform_frames,
)
from tests.support.images import decode_gray_frames
from tests.support.polling import wait_until


def test_file_source_ends_with_all_events_and_clip_delivered(start_node):
    workstation = start_node(is_live=False, gate=generate_uniform_frames)
    (alert,) = wait_until(lambda: workstation.alerts)
    assert len(decode_gray_frames(wait_until(lambda: workstation.assemble_clip(alert)))) == 10
    wait_until(
        lambda: (
            workstation.get_camera_status().state == "ended"
            and workstation.heartbeats[-1].outbox_backlog == 0
        )
    )
    events = {event.id: event for event in workstation.events}.values()
    assert sum(len(event.tracks[0].detections) for event in events) == 5
    assert (alert.camera, alert.area, alert.reason) == ("gate", "yard", "The frame is bright")
    assert workstation.heartbeats[-1].provider == "FakeProvider"


@pytest.mark.parametrize(
    ("failure_mode", "reason"),
    [("hang", "sent no status for 2 s and was killed"), ("crash", "Camera process exited unexpectedly")],
)
def test_supervisor_reports_and_restarts_hung_or_crashed_process(
    start_node, monkeypatch, caplog, failure_mode, reason
):
    monkeypatch.setattr(supervisor, "WATCHDOG_TIMEOUT_SECONDS", 2)
    workstation = start_node(is_live=True, gate=partial(generate_frame_then_fail, failure_mode))
    wait_until(lambda: len(workstation.alerts) >= 2)
    assert any(heartbeat.cameras[0].state == "offline" for heartbeat in workstation.heartbeats)
    assert reason in caplog.text


def test_stalled_camera_is_offline_and_does_not_block_other_cameras(start_node, monkeypatch):
    monkeypatch.setattr(supervisor, "FRAME_TIMEOUT_SECONDS", 0.5)
    workstation = start_node(
        is_live=False, stalled=partial(generate_frame_then_fail, "hang"), healthy=generate_uniform_frames
    )
    wait_until(
        lambda: (
            (workstation.get_camera_status(0).state, workstation.get_camera_status(1).state)
            == ("offline", "ended")
        )
    )
    assert workstation.get_camera_status(0).in_view == {}


def test_camera_is_offline_while_outbox_write_blocks(start_node, monkeypatch):
    monkeypatch.setattr(supervisor, "FRAME_TIMEOUT_SECONDS", 2)
    workstation = start_node(is_live=True, gate=generate_grey_frames)
    wait_until(lambda: workstation.get_camera_status().state == "online")
    disk_unblocked = threading.Event()
    monkeypatch.setattr(Outbox, "add_message", lambda *_: disk_unblocked.wait())
    try:
        wait_until(lambda: workstation.get_camera_status().state == "offline")
        monkeypatch.setattr(supervisor, "EXTENDED_WATCHDOG_TIMEOUT_SECONDS", 1)
        assert not workstation.is_node_alive()
    finally:
        monkeypatch.undo()
        disk_unblocked.set()
    wait_until(lambda: workstation.get_camera_status().state == "online")
    assert workstation.is_node_alive()


def test_node_with_corrupt_outbox_sends_alerts_and_reports_quarantined_file(start_node, tmp_path):
    (tmp_path / "outbox-mast.sqlite").write_bytes(b"text" * 999)
    workstation = start_node(is_live=False, gate=generate_uniform_frames)
    wait_until(lambda: workstation.alerts)
    (quarantine_path,) = tmp_path.glob("outbox-mast.damaged-*")
    assert quarantine_path.read_bytes() == b"text" * 999
    wait_until(lambda: quarantine_path.name in (workstation.heartbeats[-1].disk_fault or ""))


def test_heartbeat_reports_covered_camera_with_reason(start_node):
    workstation = start_node(is_live=False, gate=generate_covered_frames)
    wait_until(lambda: workstation.get_camera_status().state == "covered")
    assert "lost its detail" in workstation.get_camera_status().reason
