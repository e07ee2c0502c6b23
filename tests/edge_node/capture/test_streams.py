"""Tests of stream selection, display aspect, colour matrices and size limits."""

import numpy as np
import pytest

from edge_node.capture.source import VideoSource
from edge_node.capture.video import count_frames, read_video
from shared.errors import UserError

MAIN_INPUT = "-f lavfi -i testsrc2=s=96x64:r=30:d=1"
COVER_INPUT = "-f lavfi -i color=s=192x128:r=30:d=0.03"
SUB_STREAM_INPUT = "-f lavfi -i color=s=48x32:r=30:d=1"


def read_with_warnings(path):
    warnings = []
    return list(read_video(path, on_warning=warnings.append)), warnings


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("attached.mp4", "-c:v:0 mjpeg -disposition:v:0 attached_pic"),
        ("unflagged.mp4", "-c:v:0 mjpeg"),
        ("unflagged.mkv", "-c:v:0 png"),
        ("unflagged.ts", "-c:v libx264"),
    ],
)
def test_larger_cover_picture_is_ignored(encode_test_video, name, options):
    path = encode_test_video(name, f"-map 0 -map 1 {options}", f"{COVER_INPUT} {MAIN_INPUT}")
    frames, warnings = read_with_warnings(path)
    assert ([frame.width for frame in frames], warnings) == ([96] * 30, [])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_sub_stream_is_ignored_and_named(encode_test_video, name):
    path = encode_test_video(name, "-map 0 -map 1", f"{SUB_STREAM_INPUT} {MAIN_INPUT}")
    frames, (warning,) = read_with_warnings(path)
    assert [frame.width for frame in frames] == [96] * 30
    assert warning.endswith("read track 1 (96x64), not track 0 (48x32)")


def test_audio_with_cover_picture_holds_no_video(encode_test_video):
    options = "-map 0 -map 1 -c:v mjpeg -disposition:v attached_pic"
    with pytest.raises(UserError, match="holds no video"):
        count_frames(encode_test_video("a.m4a", options, f"{COVER_INPUT} -f lavfi -i sine=d=1"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("narrow.mp4", "-vf scale=48:64,setsar=2"),
        ("narrow.h264", "-vf scale=48:64,setsar=2"),
        ("short.ts", "-vf scale=96:32,setsar=1/2 -c:v libx264"),
        ("narrow.avi", "-vf scale=48:64,setsar=2 -c:v mjpeg"),
        ("nearly square.mp4", "-vf setsar=100/99"),
    ],
)
def test_stream_aspect_ratio_is_applied(encode_test_video, name, options):
    frame = next(read_video(encode_test_video(name, options), keep_packets=True))
    assert frame.to_bgr().shape == (64, 96, 3)
    assert (frame.luma > 128).sum() == pytest.approx(16 * 16, rel=0.1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_container_aspect_ratio_overrides_stream(encode_test_video, name):
    encode_test_video("narrow.mp4", "-vf scale=48:64,setsar=1")
    path = encode_test_video(name, "-c copy -aspect 3:2", "-i narrow.mp4")
    assert {frame.luma.shape for frame in read_video(path)} == {(64, 96)}


def test_aspect_ratio_can_change_with_frame_size(encode_test_video):
    path = encode_test_video("a.ts", "-c:v libx264")
    night_path = encode_test_video("b.ts", "-c:v libx264 -vf scale=48:64,setsar=2")
    path.write_bytes(path.read_bytes() + night_path.read_bytes() + path.read_bytes())
    assert {frame.luma.shape for frame in read_video(path)} == {(64, 96)}


@pytest.mark.parametrize(("stated_ratio", "expected_width"), [(0, 1920), (1, 960)])
def test_1080n_is_widened_unless_it_states_square_pixels(encode_test_video, stated_ratio, expected_width):
    path = encode_test_video("a.mp4", f"-frames:v 1 -vf scale=960:1080,setsar={stated_ratio}")
    assert next(read_video(path)).width == expected_width


@pytest.mark.parametrize(
    ("matrix", "colour_range", "pixel_format"),
    [
        ("smpte170m", "tv", "yuv420p"),
        ("bt709", "tv", "yuv420p"),
        ("bt709", "pc", "yuv420p"),
        ("bt709", "tv", "yuv422p10le"),
        ("bt2020nc", "tv", "yuv420p"),
    ],
)
def test_colours_follow_stream_matrix(encode_test_video, matrix, colour_range, pixel_format):
    scale = f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={colour_range}"
    options = (
        f"-vf {scale} -colorspace {matrix} -color_range {colour_range} -pix_fmt {pixel_format} -c:v ffv1"
    )
    path = encode_test_video("a.mkv", options, "-f lavfi -i color=0x30c040:s=96x64:d=0.1,format=rgb24")
    np.testing.assert_allclose(next(read_video(path)).to_bgr()[32, 48], (0x40, 0xC0, 0x30), atol=4)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", ""), ("a.ts", "-c:v libx264"), ("a.mkv", "-c:v ffv1"), ("a.gif", "")]
)
def test_video_above_size_limit_is_rejected(encode_test_video, monkeypatch, name, options):
    monkeypatch.setattr("edge_node.capture.limits.MAX_SIDE_PIXELS", 80)
    with pytest.raises(UserError, match="is 96x64, which exceeds the limit"):
        count_frames(encode_test_video(name, options))


def test_huge_header_is_rejected_without_decoding(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n")
    with pytest.raises(UserError, match="is 12000x12000, which exceeds the limit of 40 megapixels"):
        count_frames(tmp_path / "a.y4m")


@pytest.mark.parametrize("name", ["qsv", "drm", "amf"])
def test_ineffective_hardware_decoder_is_rejected(name):
    with pytest.raises(UserError, match=f"no hardware decoder '{name}'"):
        VideoSource("/dev/video0", hardware_decoder=name).validate_options()
