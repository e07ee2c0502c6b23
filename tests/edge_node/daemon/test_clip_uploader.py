"""Tests of the faults that the clip uploader reports."""

import threading
from contextlib import contextmanager

import pytest

from edge_node.daemon import clip_uploader
from edge_node.recording.segments import get_camera_directory
from edge_node.recording.upload_plan import Upload, UploadPlan
from edge_node.uplink.outbox import DiskFaultRegistry
from tests.edge_node.recording.test_rolling_recording import generate_frames
from tests.support.polling import wait_until
from tests.support.recordings import RECORDING_START, record_frames


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Return a plan to upload 4 s of damaged segments."""
    monkeypatch.setattr(clip_uploader, "RETRY_DELAY_SECONDS", 0)
    monkeypatch.setattr(clip_uploader, "CLIP_BACKLOG_DELAY_SECONDS", 0)
    for segment in record_frames(get_camera_directory(tmp_path, "gate"), generate_frames(4)):
        segment.path.write_bytes(b"damaged")
    plan, start = UploadPlan(tmp_path / "uploads.json", "boot"), RECORDING_START
    plan.add_request(Upload(camera_uid="gate", boot_id=None, start=start, position=start, end=start + 4))
    return plan


@contextmanager
def run_uploader(directory, plan):
    faults, stop_event = DiskFaultRegistry(), threading.Event()
    uploader = clip_uploader.ClipUploader(directory, plan, None, lambda _: (), faults, stop_event)
    thread = threading.Thread(target=uploader.run_loop)
    thread.start()
    try:
        yield faults
    finally:
        stop_event.set()
        thread.join()


def test_skipped_clip_raises_a_fault_that_names_its_time(tmp_path, plan, monkeypatch):
    monkeypatch.setattr(clip_uploader.os, "nice", lambda _: 0, raising=False)
    monkeypatch.setattr(clip_uploader, "call_in_child_process", lambda function, *_: function())
    with run_uploader(tmp_path, plan) as faults:
        wait_until(lambda: faults.report_faults(0))
    assert "video from 2027-01-15 07:59:53 UTC could not be uploaded" in faults.report_faults(0)
    assert all(upload.position == upload.end for upload in plan.list_uploads())


def test_repeated_error_raises_a_fault_and_keeps_the_upload(tmp_path, plan, monkeypatch):
    def fail_to_fork(*_):
        raise OSError("Cannot allocate memory")

    monkeypatch.setattr(clip_uploader, "call_in_child_process", fail_to_fork)
    with run_uploader(tmp_path, plan) as faults:
        wait_until(lambda: faults.report_faults(0))
    assert faults.report_faults(0) == "Video is not being uploaded: Cannot allocate memory"
    assert [upload.position for upload in plan.list_uploads()] == [RECORDING_START]
