"""Tests of scene rendering: determinism, ground truth, background and sensor noise."""

from dataclasses import replace

import numpy as np
import pytest

from skypicket.lab.simulation.camera import LENS_BLUR_RADIUS
from skypicket.lab.simulation.scenarios import create_scene

SMALL_SCENE_OPTIONS = {"image_size": (320, 180), "object_size": 20}


def test_frame_depends_only_on_seed_and_time():
    sequential_frame = list(create_scene("swarm", seed=1, fps=2, **SMALL_SCENE_OPTIONS).render_frames())[5]
    random_access_frame = create_scene("swarm", seed=1, **SMALL_SCENE_OPTIONS).render_frame(2.5)
    assert np.array_equal(sequential_frame.image, random_access_frame.image)
    assert sequential_frame.ground_truths == random_access_frame.ground_truths
    assert not np.array_equal(
        create_scene("swarm", seed=2, **SMALL_SCENE_OPTIONS).render_frame(2.5).image,
        random_access_frame.image,
    )


@pytest.mark.parametrize("name", ["bird", "drone", "airplane", "helicopter"])
@pytest.mark.parametrize("thermal", [False, True])
def test_ground_truth_box_bounds_rendered_pixels_in_every_frame(name, thermal):
    scene = create_scene(name, fps=10, thermal=thermal, **SMALL_SCENE_OPTIONS)
    visible_frame_count = 0
    for frame, empty_frame in zip(
        scene.render_frames(), replace(scene, flights=[]).render_frames(), strict=True
    ):
        rows, columns = np.nonzero((frame.image != empty_frame.image).any(axis=2))
        if not frame.ground_truths:
            assert len(rows) == 0
            continue
        (ground_truth,) = frame.ground_truths
        left, top, width, height = ground_truth.box
        rendered_bounds = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        assert rendered_bounds == pytest.approx((left, top, left + width, top + height), abs=LENS_BLUR_RADIUS)
        assert (ground_truth.track_id, ground_truth.label) == (1, name)
        visible_frame_count += 1
    assert 30 < visible_frame_count < 60


def test_clouds_drift_and_terrain_is_static():
    background = create_scene("empty", **SMALL_SCENE_OPTIONS).background
    is_changed = background.render_at(0) != background.render_at(30)
    assert is_changed[:90].any()
    assert not is_changed[-5:].any()


def test_sensor_noise_is_unbiased_and_uncorrelated_between_frames():
    scene = create_scene("empty", **SMALL_SCENE_OPTIONS)
    first_noise, second_noise = (
        scene.render_frame(time).image.astype(float) - scene.background.render_at(time) for time in (0, 0.04)
    )
    assert first_noise.mean() == pytest.approx(0, abs=0.1)
    assert first_noise.std() == pytest.approx(scene.camera.noise_std, rel=0.1)
    assert abs(np.corrcoef(first_noise.ravel(), second_noise.ravel())[0, 1]) < 0.05


def test_thermal_frames_are_grey_with_white_hot_objects():
    scene = create_scene("drone", thermal=True, **SMALL_SCENE_OPTIONS)
    frame = scene.render_frame(3)
    left, top, width, height = frame.ground_truths[0].box
    box = np.s_[top : top + height, left : left + width]
    assert not np.ptp(frame.image, axis=2).any()
    assert frame.image[box].mean() > scene.background.render_at(3)[box].mean() + 10
