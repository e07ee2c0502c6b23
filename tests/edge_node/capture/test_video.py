"""Tests of video file decoding across formats, timestamps and damage."""

import av
import numpy as np
import pytest

from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video
from shared.errors import UserError


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", ""),
        ("12:30 café.mp4", ""),
        ("late start.ts", "-output_ts_offset 500"),
        ("no timestamps.h264", ""),
        ("h265.mp4", "-c:v libx265 -x265-params log-level=none"),
        ("reordered.avi", "-c:v libx264"),
        ("mjpeg.avi", "-c:v mjpeg"),
        ("full range.mkv", "-c:v ffv1 -vf scale=out_range=pc -color_range pc"),
        ("grey.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("grey16.mkv", "-c:v ffv1 -pix_fmt gray16le"),
        ("ten bits.mkv", "-c:v ffv1 -pix_fmt yuv420p10le"),
        ("latin-1 title.mkv", "-metadata title=caf\udce9"),
        ("rgb.mov", "-c:v png"),
        ("longer audio.mkv", "-f lavfi -i sine=d=5 -c:a flac"),
        ("longer audio.mp4", "-f lavfi -i sine=d=5"),
    ],
)
def test_every_format_becomes_limited_range_frames_timed_from_zero(encode_test_video, name, options):
    frames = list(read_video(encode_test_video(name, options)))
    assert [frame.index for frame in frames] == list(range(60))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(60) / 30, abs=2e-3)
    for frame in (frames[0], frames[-1]):
        assert (frame.luma[4, 4], frame.luma[50, 50]) == (pytest.approx(235, abs=3), pytest.approx(16, abs=3))


def test_odd_frame_size_is_preserved(encode_test_video):
    frame = next(read_video(encode_test_video("odd.mkv", "-vf scale=95:63 -c:v ffv1")))
    assert frame.to_bgr().shape == (63, 95, 3)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_matches_ffmpeg(encode_test_video, degrees):
    unrotated_path = encode_test_video("plain.mp4")
    with (
        av.open(str(unrotated_path)) as source,
        av.open(str(unrotated_path.with_name("tagged.mp4")), "w") as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    expected = next(read_video(encode_test_video("played.mkv", "-c:v ffv1", input_options="-i tagged.mp4")))
    actual = next(read_video(unrotated_path.with_name("tagged.mp4")))
    assert actual.luma[4, 4] < 50
    np.testing.assert_array_equal(actual.to_bgr(), expected.to_bgr())


def test_retained_frames_are_not_overwritten(encode_test_video):
    path = encode_test_video("moving.mp4", input_options="-f lavfi -i testsrc2=s=96x64:d=2")
    pairs = [(frame, frame.luma.copy()) for frame in read_video(path)]
    assert all(np.array_equal(frame.luma, copy) for frame, copy in pairs)
    assert not np.array_equal(pairs[0][1], pairs[-1][1])


def test_time_is_continuous_when_timestamps_restart(encode_test_video):
    path = encode_test_video("twice.ts")
    path.write_bytes(path.read_bytes() * 2)
    times = [frame.time for frame in read_video(path)]
    assert times == pytest.approx(np.arange(120) / 30, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", "-movflags faststart"), ("a.mkv", ""), ("a.avi", "")]
)
def test_truncated_file_raises_error(encode_test_video, name, options):
    path = encode_test_video(name, f"-g 5 {options}", input_options="-f lavfi -i testsrc2=s=160x120:d=4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="is truncated"):
        list(read_video(path))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [(None, "does not exist"), (b"", "cannot be read"), (b"text" * 99, "cannot be read")],
)
def test_unreadable_video_error_names_file(tmp_path, content, expected_message):
    path = tmp_path / "gate.mp4"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=rf"gate\.mp4 {expected_message}"):
        list(read_video(path))


def test_text_file_is_rejected(tmp_path):
    path = tmp_path / "cameras.txt"
    path.write_text("North gate\n" * 1000)
    with pytest.raises(UserError, match="holds no video"):
        list(read_video(path))


def test_audio_only_file_is_rejected(encode_test_video):
    with pytest.raises(UserError, match="holds no video"):
        list(read_video(encode_test_video("sound.wav", input_options="-f lavfi -i sine=d=1")))


def test_time_is_continuous_when_timestamps_wrap_or_jump(encode_test_video):
    path = encode_test_video("wraps.ts", f"-output_ts_offset {2**33 / 90_000 - 2.4}")
    path.write_bytes(path.read_bytes() + encode_test_video("later.ts", "-output_ts_offset 3600").read_bytes())
    assert [frame.time for frame in read_video(path)] == pytest.approx(np.arange(120) / 30, abs=2e-3)


def test_variable_frame_rate_timestamps_are_preserved(encode_test_video):
    path = encode_test_video("vfr.mp4", r"-vf select=lt(n\,10)+not(mod(n\,10))+eq(n\,59) -fps_mode vfr -bf 0")
    expected = np.array([*range(10), 10, 20, 30, 40, 50, 59]) / 30
    assert [frame.time for frame in read_video(path)] == pytest.approx(expected, abs=2e-3)


def test_frame_size_can_change_mid_stream(encode_test_video):
    path = encode_test_video("small.h264")
    path.write_bytes(path.read_bytes() + encode_test_video("large.h264", "-s 192x128").read_bytes())
    assert [frame.to_bgr().shape[1] for frame in read_video(path)] == [96] * 60 + [192] * 60


def test_unavailable_hardware_decoder_error_names_decoder(encode_test_video):
    with pytest.raises(UserError, match="no hardware decoder 'nonexistent'"):
        list(read_video(VideoSource(str(encode_test_video("plain.mp4")), hardware_decoder="nonexistent")))
