"""Tests of frame conversion and cropping."""

import cv2
import numpy as np
import pytest

from edge_node.capture.frame import Frame


def make_smooth_image(width, height):
    coarse_image = np.random.default_rng(0).integers(60, 200, (6, 8, 3), dtype=np.uint8)
    return cv2.resize(coarse_image, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("size", [(320, 240), (321, 239)])
def test_bgr_round_trip_preserves_image(size):
    image = make_smooth_image(*size)
    assert np.abs(Frame.from_bgr(image).to_bgr().astype(int) - image).mean() < 2


@pytest.mark.parametrize("downscale_factor", [1, 2, 4])
def test_crop_matches_downscaled_region(downscale_factor):
    image = make_smooth_image(640, 480)
    region = image[20 : 20 + 32 * downscale_factor, 100 : 100 + 64 * downscale_factor]
    expected = cv2.resize(region, (64, 32), interpolation=cv2.INTER_AREA)
    assert (
        np.abs(
            Frame.from_bgr(image).crop_bgr(100, 20, 64, 32, downscale_factor).astype(int) - expected
        ).mean()
        < 2.5
    )


def test_crop_outside_frame_repeats_edge_pixels():
    frame = Frame.from_bgr(make_smooth_image(40, 40))
    crop = frame.crop_bgr(-10, -10, 64, 64)
    assert np.array_equal(crop[10:50, 10:50], frame.to_bgr())
    assert np.array_equal(crop[0, 10:50], frame.to_bgr()[0])
