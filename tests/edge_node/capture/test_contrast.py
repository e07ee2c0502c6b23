"""Tests of contrast stretching of raw thermal values."""

import cv2
import numpy as np
import pytest

from edge_node.capture.contrast import ContrastStretcher
from edge_node.capture.images import read_image
from edge_node.capture.video import read_video


def make_counts(*, has_drone=True):
    """Return a sky gradient over 200 counts, with a warm object at row 20, column 40."""
    counts = np.repeat(np.linspace(7600, 7800, 64)[:, None], 96, axis=1)
    counts[18:23, 38:43] += 250 * has_drone
    return counts


def assert_is_stretched(frame):
    luma = frame.luma.astype(int)
    assert luma[-2, 60] - luma[2, 60] > 100
    assert luma[20, 40] - luma[20, 60] > 100


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", make_counts().astype(np.uint16)),
        ("a.pgm", make_counts().astype(np.uint16)),
        ("three channels.png", np.dstack([make_counts().astype(np.uint16)] * 3)),
        ("signed.TIF", (make_counts() - 7700).astype(np.int16)),
        ("celsius.tif", (make_counts() / 100 - 90).astype(np.float32)),
        ("radiance.tiff", make_counts() * 1e-9),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_image_is_stretched(tmp_path, name, values):
    cv2.imwrite(tmp_path / name, values)
    assert_is_stretched(read_image(tmp_path / name))
    assert_is_stretched(next(read_video(tmp_path / name)))


@pytest.mark.parametrize(
    ("name", "pixel_format", "options"),
    [
        ("a.mkv", "gray16le", "-c:v ffv1"),
        ("a.mkv", "gray16le", "-c:v ffv1 -pix_fmt yuv444p16le"),
        ("a.mov", "gray16le", "-c:v png"),
        ("a.nut", "gray14le", "-c:v rawvideo"),
    ],
)
def test_raw_video_is_stretched(encode_test_video, tmp_path, name, pixel_format, options):
    counts = make_counts().astype(np.uint16)
    (tmp_path / "counts.raw").write_bytes(counts.tobytes() * 3)
    path = encode_test_video(name, options, f"-f rawvideo -s 96x64 -pix_fmt {pixel_format} -i counts.raw")
    frames = list(read_video(path))
    assert len(frames) == 3
    assert_is_stretched(frames[-1])


def test_float_video_is_stretched(tmp_path):
    (tmp_path / "a.raw").write_bytes(cv2.imencode(".pfm", make_counts().astype(np.float32))[1].tobytes() * 3)
    assert_is_stretched(list(read_video(tmp_path / "a.raw"))[2])


@pytest.mark.parametrize("outlier", [0, 60_000, np.nan, np.inf])
def test_outliers_do_not_flatten_scene(outlier):
    counts = make_counts()
    counts[40:45, :5] = counts[5, 5] = outlier
    image = ContrastStretcher().stretch_image(counts).astype(int)
    assert image[20, 40] - image[20, 60] > 100


def test_range_changes_slowly_when_a_warm_object_appears():
    stretcher = ContrastStretcher()
    levels = [
        int(stretcher.stretch_image(make_counts(has_drone=index > 5), index / 25)[60, 60])
        for index in range(50)
    ]
    assert levels[-1] < levels[0] - 20
    assert np.abs(np.diff(levels)).max() <= 3


def test_range_follows_an_offset_jump_at_once():
    stretcher = ContrastStretcher()
    expected = stretcher.stretch_image(make_counts())
    np.testing.assert_allclose(stretcher.stretch_image(make_counts() + 3000, 0.04), expected, atol=1)


def test_noise_of_empty_sky_stays_faint():
    noise = np.random.default_rng(0).normal(7600, 5, (64, 96))
    assert ContrastStretcher().stretch_image(noise).std() < 5
    assert ContrastStretcher().stretch_image(np.zeros((1, 1))).shape == (1, 1)
