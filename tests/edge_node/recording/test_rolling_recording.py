"""Tests of the capture clock, of segments at high bit rates, of eviction and of the upload plan."""

import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from edge_node.capture.frame import EncodedPacket, Frame
from edge_node.recording.capture_clock import CaptureClock
from edge_node.recording.eviction import RecordingLimits, SegmentEvictor
from edge_node.recording.recorder import Recorder, RecordingTarget
from edge_node.recording.segmenter import MaskState
from edge_node.recording.segments import list_segments
from edge_node.recording.upload_plan import Upload, UploadPlan
from shared.media import MAX_CLIP_BYTES
from tests.support.messages import START_TIME, make_event
from tests.support.recordings import RECORDING_START, list_clip_sources, record_frames

BLANK_PLANE = np.zeros((2, 2), np.uint8)


def generate_frames(seconds, gop_seconds=2, packet_bytes=10):
    """Yield one frame per second, with a packet that is not decodable."""
    for second in range(seconds):
        packet = EncodedPacket("h264", bytes(packet_bytes), second % gop_seconds == 0, second)
        yield Frame(second, second, *[BLANK_PLANE] * 3, packets=[packet])


def list_spans(sources):
    return [
        (source.segments[0].start - RECORDING_START, source.segments[-1].end - RECORDING_START)
        for source in sources
    ]


def set_free_bytes(monkeypatch, free_bytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**12, free=free_bytes))


@pytest.fixture(autouse=True)
def empty_disk(monkeypatch):
    set_free_bytes(monkeypatch, 10**12)


def test_capture_times_are_even_despite_jitter_and_never_follow_arrival():
    clock, rng = CaptureClock(), random.Random(0)
    arrivals = [100 + index / 25 + rng.uniform(0, 0.3) for index in range(500)]
    times = [clock.estimate_capture_time(index / 25, arrival) for index, arrival in enumerate(arrivals)]
    assert all(time <= arrival + 1e-9 for time, arrival in zip(times, arrivals, strict=True))
    assert times[100:] == pytest.approx([100 + index / 25 for index in range(100, 500)], abs=0.03)


def test_long_gop_reaches_the_disk_every_four_seconds(tmp_path):
    segments = record_frames(tmp_path, generate_frames(60, gop_seconds=25))
    assert max(segment.end - segment.start for segment in segments) == 4
    assert list_spans(list_clip_sources(segments, 20, 53)) == [(0, 50), (50, 54)]


def test_clips_at_high_bit_rate_are_contiguous_and_within_the_size_limit(tmp_path):
    segments = [
        segment._replace(size_bytes=int((segment.end - segment.start) * 50e6 / 8))
        for gop_seconds in (2, 20)
        for segment in record_frames(tmp_path / str(gop_seconds), generate_frames(60, gop_seconds))
    ]
    short_gop_sources, long_gop_sources = list_clip_sources(segments[:30]), list_clip_sources(segments[30:])
    assert list_spans(short_gop_sources) == [(start, start + 4) for start in range(0, 60, 4)]
    assert list_spans(long_gop_sources) == [(0, 20), (20, 40), (40, 60)]
    assert sum(segment.size_bytes for segment in long_gop_sources[0].segments) < MAX_CLIP_BYTES


def test_clip_awaits_a_growing_run_but_not_a_killed_one(tmp_path):
    segments = record_frames(tmp_path, generate_frames(60))[:12]
    assert list_spans(list_clip_sources(segments, now=25)) == [(0, 16)]
    assert list_spans(list_clip_sources(segments, now=40)) == [(0, 16), (16, 24)]


def test_missing_segment_loses_only_its_group_of_pictures(tmp_path):
    segments = record_frames(tmp_path, generate_frames(36, gop_seconds=12))
    del segments[4]
    assert list_spans(list_clip_sources(segments)) == [(0, 16), (24, 36)]


def test_full_disk_is_reported_and_recording_resumes(tmp_path, monkeypatch):
    faults = []

    def free_the_disk(fault):
        faults.append(fault.reason)
        set_free_bytes(monkeypatch, 10**12)

    set_free_bytes(monkeypatch, 10**7)
    recorder = Recorder(RecordingTarget(tmp_path, "boot"), free_the_disk)
    for frame in generate_frames(6):
        recorder.add_frame(frame, RECORDING_START + frame.time, MaskState())
    recorder.close()
    assert len(faults) == 1 and "100 MB" in faults[0]
    assert list_spans(list_clip_sources(list_segments(tmp_path, RECORDING_START, RECORDING_START + 9))) == [
        (2, 6)
    ]


@pytest.fixture
def evict_segments(tmp_path):
    """Write 20 segments of 1 MB, 100 s apart. Return a function that evicts and lists the remaining times."""
    for start in range(0, 2000, 100):
        path = tmp_path / f"camera-{start // 100 % 2}" / str(start // 600) / f"{start}000-0-a-b-0-k.segment"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(1_000_000)

    def evict(now=1910, pending_ranges=None, **limits):
        has_lost_video = SegmentEvictor(tmp_path, RecordingLimits(**limits)).evict_segments(
            now, pending_ranges or {}
        )
        starts = sorted(int(path.name.partition("-")[0]) // 1000 for path in tmp_path.rglob("*.segment"))
        return starts, has_lost_video

    return evict


def test_quota_evicts_oldest_first_and_pending_video_last(evict_segments, tmp_path):
    pending_ranges = {tmp_path / "camera-0": [(0, 250)]}
    assert evict_segments(megabytes=5, pending_ranges=pending_ranges) == ([0, 200, 1700, 1800, 1900], False)
    assert evict_segments(megabytes=2, pending_ranges=pending_ranges) == ([200, 1900], True)


def test_expired_video_is_evicted_unless_pending(evict_segments, tmp_path):
    starts, _ = evict_segments(hours=0, pending_ranges={tmp_path / "camera-1": [(90, 110)]})
    assert starts == [100, *range(1400, 2000, 100)]


def test_recording_shrinks_on_a_full_disk_but_keeps_the_last_minute(evict_segments, monkeypatch):
    set_free_bytes(monkeypatch, 20_000_000_000 - 2_500_000)
    assert evict_segments()[0] == list(range(300, 2000, 100))
    set_free_bytes(monkeypatch, 0)
    assert evict_segments() == ([1900], False)


def test_video_from_before_a_clock_reset_is_evicted_first(evict_segments):
    assert evict_segments(now=510, megabytes=8)[0] == [*range(0, 600, 100), 1800, 1900]


def list_planned_spans(plan):
    origin = START_TIME.timestamp()
    return sorted(
        (upload.camera_uid, upload.position - origin, upload.end - origin) for upload in plan.list_uploads()
    )


def test_plan_spans_each_incursion_with_its_margins_and_survives_a_restart(tmp_path):
    plan = UploadPlan(tmp_path / "uploads.json", "boot")
    for event in (make_event(0), make_event(20, 21), make_event(48, snapshot=False), make_event(79)):
        plan.add_event("gate", event)
    plan.add_event("gate", make_event(200, drone_count=0))
    plan.add_event("yard", make_event(5))
    plan.save_changes()
    expected_spans = [("gate", -10, 58), ("gate", 69, 89), ("yard", -5, 15)]
    assert list_planned_spans(plan) == expected_spans
    assert list_planned_spans(UploadPlan(tmp_path / "uploads.json", "next boot")) == expected_spans


def test_repeated_request_is_uploaded_once(tmp_path):
    def make_upload():
        return Upload(camera_uid="gate", boot_id=None, start=0, position=0, end=9, request_id="a")

    plan = UploadPlan(tmp_path / "uploads.json", "boot")
    plan.add_request(make_upload())
    plan.save_changes()
    for current_plan in (plan, UploadPlan(tmp_path / "uploads.json", "next boot")):
        current_plan.add_request(make_upload())
        (upload,) = current_plan.list_uploads()
        current_plan.remove_upload(upload)
        current_plan.add_request(make_upload())
        assert current_plan.list_uploads() == []


def test_suppressed_object_is_uploaded_for_two_minutes_and_hides_no_drone(tmp_path):
    plan = UploadPlan(tmp_path / "uploads.json", "boot")
    for second in range(0, 600, 10):
        plan.add_event("gate", make_event(second, suppressed=True))
    plan.add_event("gate", make_event(595))
    assert list_planned_spans(plan) == [("gate", -10, 130), ("gate", 585, 605)]


def test_deferred_lead_in_follows_the_alert_and_is_not_extended(tmp_path):
    plan = UploadPlan(tmp_path / "uploads.json", "boot")
    plan.add_event("gate", make_event(0))
    plan.defer_lead_in(plan.list_uploads()[0].id, START_TIME.timestamp() - 2)
    plan.add_event("gate", make_event(5))
    assert list_planned_spans(plan) == [("gate", -10, -2), ("gate", -2, 15)]
    assert [upload.is_lead_in for upload in plan.list_uploads()] == [False, True]


def test_endless_incursion_with_a_backlog_does_not_starve_another_camera(tmp_path):
    plan = UploadPlan(tmp_path / "uploads.json", "boot")
    for second in range(0, 600, 10):
        plan.add_event("gate", make_event(second))
    for second in (500, 520, 540):
        plan.add_event("yard", make_event(second))
    for upload in plan.list_uploads():
        plan.advance_upload(upload.id, upload.start + 15)
    assert [upload.camera_uid for upload in plan.list_uploads()] == ["yard", "gate"]
