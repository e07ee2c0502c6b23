"""Tests that a recorded stream becomes MP4 clips that a browser plays, with every frame and its time."""

import io
from dataclasses import replace
from itertools import pairwise

import av
import numpy as np
import pytest

from edge_node.capture.video import read_video
from edge_node.recording import recorder
from edge_node.recording.segmenter import MaskState
from shared.commands import Zone
from tests.edge_node.capture.test_damage import H264_OPTIONS, NOISY_INPUT, damage_packet
from tests.support.images import (
    decode_gray_frames,
    is_only_left_half_black,
    make_left_half_zone,
    play_video_in_browser,
)
from tests.support.recordings import RECORDING_START, make_clips, record_frames

TEST_PATTERN_INPUT = "-f lavfi -i testsrc2=s=96x64:r=10:d=24"
PRIVATE_ZONES = [Zone(**make_left_half_zone("private"))]


@pytest.fixture
def record_video(encode_test_video, tmp_path):
    """Return a function that encodes and records a test pattern of 240 frames, and returns its segments."""

    def record(name, options, **recording_options):
        path = encode_test_video(name, options, input_options=TEST_PATTERN_INPUT)
        return record_frames(tmp_path / "camera", read_video(path, keep_packets=True), **recording_options)

    return record


def decode_clips(clips):
    return [frame for clip in clips for frame in decode_gray_frames(clip.mp4)]


def list_frame_times(clips):
    """Return each frame's time as a player computes it, in seconds from RECORDING_START."""
    times = []
    for clip in clips:
        with av.open(io.BytesIO(clip.mp4)) as container:
            times += [clip.start - RECORDING_START + frame.time for frame in container.decode(video=0)]
    return times


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("reordered.mp4", "-g 10"),
        ("plain.ts", "-g 10 -bf 0"),
        ("long gop.mp4", "-g 170 -sc_threshold 0"),
        ("open gop.mp4", "-x264-params open-gop=1:keyint=20:b-adapt=0:bframes=2"),
        ("ten bits.mkv", "-g 10 -pix_fmt yuv420p10le"),
        ("h265.mp4", "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=10"),
        ("non-square pixels.mp4", "-g 10 -vf scale=48:64,setsar=2"),
        ("mjpeg.avi", "-c:v mjpeg"),
        ("odd grey.mkv", "-c:v ffv1 -pix_fmt gray16le -s 95x63"),
    ],
)
def test_clips_from_any_codec_hold_every_frame_and_play_in_browser(record_video, page, name, options):
    clips = make_clips(record_video(name, options))
    assert len(clips) == 2
    assert list_frame_times(clips) == pytest.approx([index / 10 for index in range(240)], abs=0.002)
    assert clips[0].end == pytest.approx(
        clips[1].start, abs=0.35 if "open" in name or "265" in name else 1e-3
    )
    mp4, duration_seconds = clips[1].mp4, clips[1].end - clips[1].start
    assert play_video_in_browser(page, mp4) == [96, 64, pytest.approx(duration_seconds, abs=0.01)]
    assert mp4.index(b"moov") < mp4.index(b"mdat")


def test_h264_range_is_remuxed_losslessly(record_video, tmp_path):
    clips = make_clips(record_video("reordered.mp4", "-g 20 -sc_threshold 0"), start=3, end=21)
    source_frames = decode_gray_frames((tmp_path / "reordered.mp4").read_bytes())
    assert np.array_equal(decode_clips(clips), source_frames[20:220])


@pytest.mark.parametrize(("limit_name", "limit"), [("MAX_GOP_SECONDS", 5), ("MAX_GOP_BYTES", 5000)])
def test_frames_beyond_the_gop_limit_are_encoded(record_video, monkeypatch, limit_name, limit):
    monkeypatch.setattr(recorder, limit_name, limit)
    segments = record_video("one key frame.mp4", "-g 180 -sc_threshold 0 -bf 0")
    assert list_frame_times(make_clips(segments)) == pytest.approx(
        [index / 10 for index in range(240)], abs=0.002
    )
    assert list_frame_times(make_clips(segments, start=15, end=16))[0] >= 13


def test_packets_that_were_not_decoded_are_recorded(encode_test_video, tmp_path):
    path = encode_test_video("plain.mp4", "-g 10 -bf 0", input_options=TEST_PATTERN_INPUT)
    frames = list(read_video(path, keep_packets=True))
    skipped_packets = [replace(packet, time=None) for frame in frames[25:90] for packet in frame.packets]
    frames[25:91] = [replace(frames[90], packets=[*skipped_packets, *frames[90].packets])]
    clips = make_clips(record_frames(tmp_path / "camera", frames))
    assert list_frame_times(clips) == pytest.approx([index / 10 for index in range(240)], abs=0.002)


def test_clip_continues_after_damage(encode_test_video, tmp_path):
    path = encode_test_video("damaged.mp4", f"{H264_OPTIONS} -g 30", input_options=NOISY_INPUT)
    damage_packet(path, 10)
    segments = record_frames(tmp_path / "camera", read_video(path, keep_packets=True))
    assert len(decode_clips(make_clips(segments, PRIVATE_ZONES))) > 30


def test_private_zone_that_is_added_later_is_masked_in_every_frame(record_video):
    frames = decode_clips(make_clips(record_video("plain.mp4", "-g 10"), PRIVATE_ZONES))
    assert len(frames) == 240 and all(map(is_only_left_half_black, frames))


def test_private_zone_that_is_removed_later_stays_masked_in_its_time(record_video):
    segments = record_video(
        "plain.mp4", "-g 10 -bf 0", get_mask_state=lambda frame: MaskState(PRIVATE_ZONES * (frame.time < 5))
    )
    is_masked = list(map(is_only_left_half_black, decode_clips(make_clips(segments))))
    assert all(is_masked[:50]) and not any(is_masked[80:])


def test_uncertain_view_is_black_only_with_a_private_zone(record_video):
    segments = record_video(
        "plain.mp4", "-g 10 -bf 0", get_mask_state=lambda frame: MaskState((), 16.5 < frame.time < 18)
    )
    assert all(frame.max() > 24 for frame in decode_clips(make_clips(segments)))
    is_black = [frame.max() < 24 for frame in decode_clips(make_clips(segments, PRIVATE_ZONES))]
    assert all(is_black[150:180]) and not any(is_black[:130] + is_black[200:])


def test_view_change_that_is_noted_after_a_short_segment_masks_the_segment_before_it(record_video):
    segments = record_video(
        "plain.mp4",
        "-g 42 -sc_threshold 0 -bf 0",
        get_mask_state=lambda frame: MaskState(PRIVATE_ZONES, 4.5 < frame.time < 7),
    )
    assert segments[1].end - segments[1].start == pytest.approx(0.2, abs=0.002)
    for end in (3, 8):  # The short segment follows the clip, or is part of it.
        assert all(frame.max() < 24 for frame in decode_clips(make_clips(segments, end=end))[35:40])
    assert make_clips(segments[:2], end=3, now=5) == []


def test_resolution_change_starts_a_new_clip(encode_test_video, page, tmp_path):
    path = encode_test_video("small.ts")
    path.write_bytes(path.read_bytes() + encode_test_video("large.ts", "-s 192x128").read_bytes())
    clips = make_clips(record_frames(tmp_path / "camera", read_video(path, keep_packets=True)))
    assert [play_video_in_browser(page, clip.mp4)[:2] for clip in clips] == [[96, 64], [192, 128]]
    assert [clip.size for clip in clips] == [(96, 64), (192, 128)]
    assert all(earlier.end == pytest.approx(later.start, abs=0.04) for earlier, later in pairwise(clips))
