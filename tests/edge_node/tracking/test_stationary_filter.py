"""Tests of the stationary filter on synthetic walls and skies."""

import cv2
import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.tracking.stationary_filter import StationaryFilterConfig, StationaryObjectFilter
from tests.edge_node.tracking.fakes import make_track

WALL = cv2.resize(np.random.default_rng(0).integers(60, 200, (40, 80, 1), np.uint8).repeat(3, 2), (400, 200))


def is_filtered_as_stationary(background, x_positions, pan_pixels_per_frame=0, *, draw_object=True):
    stationary_filter, frames = StationaryObjectFilter(StationaryFilterConfig()), []
    for index, x in enumerate(x_positions):
        image = cv2.circle(background.copy(), (x, 100), 4, (0, 0, 0), -1) if draw_object else background
        frames.append(Frame.from_bgr(np.roll(image, pan_pixels_per_frame * index, axis=1)))
        track = make_track(complex(x + pan_pixels_per_frame * index, 100), side=9)
        stationary_filter.observe_track(frames[-1], frames[max(index - 3, 0)], track)
    return not (stationary_filter.clear_background_score > 0.6 or stationary_filter.has_moved)


def test_track_that_jumps_along_unchanged_wall_is_stationary():
    assert is_filtered_as_stationary(WALL, [40, 80, 120, 160, 200], draw_object=False)


def test_spot_on_wall_is_stationary_while_camera_pans():
    assert is_filtered_as_stationary(WALL, [100] * 8, pan_pixels_per_frame=15)


def test_object_hovering_in_clear_sky_is_not_filtered():
    assert not is_filtered_as_stationary(np.full_like(WALL, 180), [100] * 8)


def test_object_that_has_moved_is_not_filtered_while_hovering_before_wall():
    assert not is_filtered_as_stationary(WALL, [20, 40, 60, 80] + [100] * 20)


@pytest.mark.parametrize("displacement", [0, 0.6])
def test_wobble_is_the_shift_against_the_background_despite_camera_shake(displacement):
    stationary_filter = StationaryObjectFilter(StationaryFilterConfig())
    for object_shift, camera_shift in [(0, 0), (displacement, 1.3)]:
        centre = round(16 * (100 + object_shift)), 16 * 100
        image = cv2.circle(WALL.copy(), centre, 16 * 5, (0, 0, 0), -1, cv2.LINE_AA, shift=4)
        frame = Frame.from_bgr(cv2.getRectSubPix(image, (400, 200), (199.5 + camera_shift, 99.5)))
        stationary_filter.observe_track(frame, frame, make_track(100 + 100j, side=12))
    assert stationary_filter.wobble == pytest.approx(displacement, abs=0.2)
