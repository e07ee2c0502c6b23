"""Tests of the camera motion estimate, with objects that could be mistaken for the scene."""

import cv2
import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.tracking.camera_motion import CameraMotionConfig, CameraMotionEstimator

FLOCK = [complex(x, y) for x in range(30, 300, 50) for y in (30, 70)]


def estimate_flock_shift(landmark_count):
    """Return the estimate for a fixed camera, and a flock that moves 2 px to the right."""
    estimator = CameraMotionEstimator(CameraMotionConfig())
    landmarks = [complex(20 + 40 * index, 200) for index in range(landmark_count)]
    for index in range(2):
        image = np.full((240, 320, 3), 180, np.uint8)
        for points, grey in ((np.add(FLOCK, 2 * index), 40), (landmarks, 90)):
            for point in points:
                cv2.circle(image, (int(point.real), int(point.imag)), 3, (grey,) * 3, -1)
        frame = Frame.from_bgr(cv2.GaussianBlur(image, (0, 0), 1), time=index / 25)
        estimate = estimator.estimate_shift(frame, [(point, 6) for point in FLOCK])
    return estimate


def test_scene_outvotes_a_larger_flock():
    assert estimate_flock_shift(landmark_count=8) == (0, True)


def test_flock_in_a_plain_sky_is_not_reported_as_the_scene():
    shift, is_of_scene = estimate_flock_shift(landmark_count=0)
    assert (shift, is_of_scene) == (pytest.approx(2, abs=0.2), False)
