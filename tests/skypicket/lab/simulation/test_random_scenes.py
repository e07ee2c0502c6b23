"""Tests of random scenes, and of their moving background."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from skypicket.lab.simulation.background import FAIR_WEATHER
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.dynamics.behaviours import BEHAVIOURS_BY_KIND
from skypicket.lab.simulation.panorama import Panorama
from skypicket.lab.simulation.random_scenes import FOLLOWING_CAMERA_MODES, create_random_scene


@pytest.fixture(scope="module")
def random_scenes():
    return [create_random_scene(seed, duration_seconds=4) for seed in range(30)]


def list_first_object_boxes(scene):
    frames = replace(scene, fps=15).render_frames()
    return [truth.box for frame in frames for truth in frame.ground_truths if truth.track_id == 1]


def test_seed_determines_pixels(random_scenes):
    image = create_random_scene(3, duration_seconds=4).scene.render_frame(2).image
    assert np.array_equal(image, random_scenes[3].scene.render_frame(2).image)
    assert not np.array_equal(image, random_scenes[4].scene.render_frame(2).image)


def test_objects_have_the_stated_size_and_a_following_camera_keeps_them_in_view(random_scenes):
    for sample in random_scenes:
        if sample.kind != "insect" and not sample.night:
            boxes = list_first_object_boxes(sample.scene)
            assert len(boxes) >= (60 if sample.camera_mode in FOLLOWING_CAMERA_MODES else 1)
            median_size = np.median([max(box[2:]) for box in boxes])
            # In under a second, a bounding bird may show only its spread or only its folded wings.
            tolerance = 0.25 if len(boxes) >= 15 else 0.5
            assert median_size == pytest.approx(sample.object_size, rel=tolerance, abs=1.5)


def test_size_sensor_and_camera_do_not_depend_on_the_kind():
    samples = [create_random_scene(1, duration_seconds=0.1, kind=kind) for kind in BEHAVIOURS_BY_KIND]
    assert [sample.kind for sample in samples] == list(BEHAVIOURS_BY_KIND)
    assert (
        len({(sample.object_size, sample.thermal, sample.night, sample.camera_mode) for sample in samples})
        == 1
    )


def test_insects_are_visible_and_have_no_ground_truth():
    scene = replace(create_random_scene(0, kind="insect").scene, fps=2)
    frames, empty_frames = list(scene.render_frames()), replace(scene, distractor=None).render_frames()
    assert not any(frame.ground_truths for frame in frames)
    assert (
        max(
            cv2.absdiff(frame.image, empty.image).max()
            for frame, empty in zip(frames, empty_frames, strict=True)
        )
        > 30
    )


@pytest.mark.parametrize("view_offset", [(7, 3), (-12, -5)])
def test_terrain_moves_opposite_to_the_view(view_offset):
    camera = SimulatedCamera(160, 128)
    view_offsets, rng = np.array([(0, 0), view_offset], float), np.random.default_rng(0)
    panorama = Panorama(camera, view_offsets, FAIR_WEATHER, rng, has_ground=True, night=False)
    ground = panorama.render_at(0)[104:120, 20:140]
    x, y = view_offset
    assert np.array_equal(panorama.render_at(1)[104 - y : 120 - y, 20 - x : 140 - x], ground)


@pytest.mark.parametrize(("view_offset", "expected_channel"), [((1e4, -1e4), 0), ((-1e4, 1e4), 1)])
def test_panorama_is_blue_sky_far_above_and_green_ground_far_below(view_offset, expected_channel):
    view_offsets, rng = np.array([view_offset] * 2), np.random.default_rng(0)
    panorama = Panorama(
        SimulatedCamera(160, 128), view_offsets, FAIR_WEATHER, rng, has_ground=True, night=False
    )
    assert panorama.render_at(0).mean(axis=(0, 1)).argmax() == expected_channel


@pytest.mark.parametrize(
    ("options", "message"), [({"kind": "kite"}, "kite"), ({"duration_seconds": 0}, "positive")]
)
def test_invalid_option_raises_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        create_random_scene(0, **options)
