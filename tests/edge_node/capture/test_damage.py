"""Tests of reading damaged video files."""

import av
import numpy as np
import pytest

from edge_node.capture.video import read_video
from shared.errors import UserError

NOISY_INPUT = "-f lavfi -i testsrc2=s=96x64:r=30:d=3,noise=alls=40:allf=t"
H264_OPTIONS = "-c:v libx264 -preset veryfast -crf 10 -g 15 -sc_threshold 0"


def damage_packet(path, packet_index, data=bytes(512), header_bytes=4):
    """Overwrite the file at `path` with `data`, from `header_bytes` before the packet's position."""
    with av.open(path) as container:
        position = [packet.pos for packet in container.demux()][packet_index]
    with path.open("r+b") as file:
        file.seek(position - header_bytes)
        file.write(data)


@pytest.mark.parametrize("packet_index", [3, 15, 40])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264_OPTIONS),
        ("a.mkv", f"{H264_OPTIONS} -cluster_time_limit 400"),
        ("a.ts", H264_OPTIONS),
        ("a.mov", "-c:v mjpeg -q:v 2"),
    ],
)
def test_frames_after_damage_keep_their_index_and_time(encode_test_video, name, options, packet_index):
    path = encode_test_video(name, options, NOISY_INPUT)
    expected = list(read_video(path))
    damage_packet(path, packet_index)
    warnings = []
    frames = list(read_video(path, keep_packets=True, on_warning=warnings.append))
    assert [frame.time for frame in frames] == pytest.approx([frame.index / 30 for frame in frames], abs=2e-3)
    assert frames[-1].index == 89
    np.testing.assert_array_equal(frames[-1].luma, expected[-1].luma)
    (warning,) = warnings
    assert f"{name} is damaged: skipped {90 - len(frames)} frame" in warning


@pytest.mark.parametrize("data", [bytes(512), b"\xa5" * 512], ids=["zeros", "other bytes"])
@pytest.mark.parametrize(
    ("name", "options", "packet_index"),
    [
        ("a.h264", f"{H264_OPTIONS} -bf 0", 6),
        ("a.h264", f"{H264_OPTIONS} -bf 0 -x264-params cqm=jvt -g 250", 16),
        ("a.avi", f"{H264_OPTIONS} -bf 0", 6),
        ("a.avi", H264_OPTIONS, 40),
        ("a.avi", "-c:v mjpeg -q:v 2", 6),
        ("a.flv", H264_OPTIONS, 6),
    ],
)
def test_frame_that_the_demuxer_skips_is_counted(encode_test_video, name, options, packet_index, data):
    path = encode_test_video(name, options, NOISY_INPUT)
    warnings = []
    assert len(list(read_video(path, on_warning=warnings.append))) == 90
    damage_packet(path, packet_index, data, header_bytes=16)
    frames = list(read_video(path, on_warning=warnings.append))
    assert len(frames) < 90
    assert (frames[-1].index, frames[-1].time) == (89, pytest.approx(89 / 30, abs=2e-3))
    (warning,) = warnings
    assert f"is damaged: skipped {90 - len(frames)} frame" in warning


@pytest.mark.parametrize(
    ("name", "options", "packet_index"),
    [("a.h264", f"{H264_OPTIONS} -bf 0", 14), ("a.avi", "-c:v mjpeg -q:v 2 -seekable 0", 6)],
    ids=["raw H.264 before a key frame", "AVI without an index"],
)
def test_loss_that_cannot_be_counted_is_reported(encode_test_video, name, options, packet_index):
    path = encode_test_video(name, options, NOISY_INPUT)
    damage_packet(path, packet_index, header_bytes=16)
    warnings = []
    assert len(list(read_video(path, on_warning=warnings.append))) == 89
    assert "invalid data cannot be counted" in warnings[0]


@pytest.mark.parametrize(("packet_index", "expected_text"), [(0, "frames (0-"), (89, "1 frame (89)")])
def test_damage_at_either_end_is_reported(encode_test_video, packet_index, expected_text):
    path = encode_test_video("a.mp4", f"{H264_OPTIONS} -bf 0", NOISY_INPUT)
    damage_packet(path, packet_index)
    warnings = []
    assert len(list(read_video(path, on_warning=warnings.append))) >= 75
    assert expected_text in warnings[0]


@pytest.mark.parametrize(("keyframe_interval", "expected_last_index"), [(15, 14), (250, 66)])
def test_frames_are_stale_until_key_frame_or_timeout(
    encode_test_video, keyframe_interval, expected_last_index
):
    path = encode_test_video("a.mp4", f"{H264_OPTIONS} -bf 0 -g {keyframe_interval}", NOISY_INPUT)
    damage_packet(path, 5)
    stale_indices = [frame.index for frame in read_video(path) if frame.is_stale]
    assert stale_indices[0] <= 6
    assert stale_indices[-1] == pytest.approx(expected_last_index, abs=1)


def test_unreadable_end_of_fragmented_file_is_reported(encode_test_video):
    path = encode_test_video("a.mp4", f"{H264_OPTIONS} -movflags frag_keyframe+empty_moov", NOISY_INPUT)
    data = path.read_bytes()
    position = data.index(b"moof", len(data) // 2) - 4
    path.write_bytes(data[:position] + bytes(512) + data[position + 512 :])
    warnings = []
    assert len(list(read_video(path, on_warning=warnings.append))) < 90
    assert "% of the file cannot be read" in warnings[0]


@pytest.mark.parametrize("name", ["a.mkv", "a.flv", "a.avi", "a.h264"])
def test_variable_frame_rate_is_not_damage(encode_test_video, name):
    path = encode_test_video(name, r"-vf select=lt(mod(n\,20)\,10) -fps_mode vfr -g 5")
    warnings = []
    assert [frame.index for frame in read_video(path, on_warning=warnings.append)] == list(range(30))
    assert not warnings


@pytest.mark.parametrize("name", ["a.mp4", "A.MOV"])
def test_missing_index_error_names_cause_and_remedy(encode_test_video, name):
    path = encode_test_video(name, H264_OPTIONS, NOISY_INPUT)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match=r"missing or damaged index .* copy it again"):
        list(read_video(path))
