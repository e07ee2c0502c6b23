"""Tests of the simulator's share of the training data."""

from random import Random

import numpy as np

from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.rendered import render_random_tracklet, render_training_background
from skypicket.lab.datasets.sprites import MAX_NIGHT_LEVEL, darken_to_night


def test_neither_night_nor_thermal_reveals_the_class():
    rng = np.random.default_rng(0)
    sprites = [render_random_tracklet(rng, frame_count=1, interval_seconds=0)[0] for _ in range(200)]
    expected_classes = {"drone", "bird", "airplane"}
    assert {CLASS_NAMES[sprite.class_id] for sprite in sprites if sprite.is_night} >= expected_classes
    assert {CLASS_NAMES[sprite.class_id] for sprite in sprites if sprite.is_thermal} >= expected_classes


def test_night_backgrounds_are_dark_with_bright_lamps_or_insects():
    for index in (2, 6):
        image = render_training_background(index, np.random.default_rng(0))
        assert np.median(image) < MAX_NIGHT_LEVEL
        assert image.max() > 150


def test_darken_to_night_applies_one_gain_to_all_canvases():
    canvases = [np.full((8, 8, 3), level, np.uint8) for level in (200, 100)]
    darken_to_night(canvases, Random(0))
    assert canvases[0].max() <= MAX_NIGHT_LEVEL
    assert abs(canvases[0].mean() - 2 * canvases[1].mean()) <= 1
