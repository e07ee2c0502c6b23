"""Tests that a node uploads its recording despite an outage and a restart, and on request."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from edge_node.daemon import clip_uploader
from shared.requests import UPLOAD_RECORDING, RecordingResult
from tests.edge_node.daemon.fakes import generate_uniform_frames
from tests.edge_node.daemon.test_commands import apply_settings
from tests.support.images import decode_gray_frames, is_only_left_half_black, make_left_half_zone
from tests.support.polling import wait_until


@pytest.mark.parametrize("next_camera", ["gate", "yard"], ids=["same camera", "removed camera"])
def test_undelivered_clip_is_sent_after_restart_with_a_zone_added_meanwhile(
    start_node, monkeypatch, next_camera
):
    monkeypatch.setattr(clip_uploader, "CLIP_BACKLOG_DELAY_SECONDS", 0)
    workstation = start_node(is_live=False, gate=generate_uniform_frames)
    workstation.sends_receipts = False
    (alert,) = wait_until(lambda: workstation.alerts)
    wait_until(lambda: workstation.get_camera_status().state == "ended")
    apply_settings(workstation, "v1", zones=[make_left_half_zone("private")])

    workstation = start_node(is_live=False, **{next_camera: partial(generate_uniform_frames, 1, 0)})
    frames = decode_gray_frames(wait_until(partial(workstation.assemble_clip, alert)))
    assert len(frames) == 10 and all(map(is_only_left_half_black, frames))
    description = workstation.chunks[0].description
    assert (description.alert, description.alert_time) == (alert.id, alert.snapshot.time)
    assert abs(description.start - alert.snapshot.time) < timedelta(milliseconds=1)


def test_requested_range_is_uploaded_in_the_clock_of_the_request(start_node):
    workstation = start_node(is_live=False, gate=partial(generate_uniform_frames, 10, 100))
    wait_until(lambda: workstation.get_camera_status().state == "ended")
    now, gate_uid = datetime.now(UTC) + timedelta(days=1), workstation.get_camera_status().uid

    def request_range(request_id, minutes_ago, camera_uid=gate_uid):
        end = now - timedelta(minutes=minutes_ago)
        parameters = {"id": request_id, "camera_uid": camera_uid, "sent_at": now.isoformat()}
        parameters |= {"start": (end - timedelta(minutes=10)).isoformat(), "end": end.isoformat()}
        request = {"id": request_id, "action": UPLOAD_RECORDING.name, "parameters": parameters}
        workstation.send_commands(requests=[request])
        return wait_until(lambda: [reply for reply in workstation.replies if reply.id == request_id])[0]

    result = RecordingResult(**request_range("recent", 0).result)
    chunk = wait_until(lambda: workstation.chunks)[0]
    assert len(decode_gray_frames(chunk.data)) == 10
    assert chunk.description.request == "recent"
    assert abs(chunk.description.start - result.start) < timedelta(milliseconds=1)
    assert now - timedelta(minutes=1) < result.start < result.end <= now
    assert RecordingResult(**request_range("old", 30).result).start is None
    assert "does not have this camera" in request_range("other", 0, "..").error
