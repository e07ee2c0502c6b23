"""Tests of the predefined scenes and random backgrounds."""

import numpy as np
import pytest

from skypicket.lab.simulation.scenarios import create_scene, render_random_background


@pytest.mark.parametrize("drone_count", [3, 40])
def test_every_swarm_drone_is_in_view_with_unique_track_id(drone_count):
    ground_truths = (
        create_scene("swarm", drone_count=drone_count, object_size=14).render_frame(3).ground_truths
    )
    assert [ground_truth.track_id for ground_truth in ground_truths] == list(range(1, drone_count + 1))


@pytest.mark.parametrize("name", ["bird", "drone", "airplane", "helicopter"])
@pytest.mark.parametrize("object_size", [10, 60])
def test_median_object_size_matches_requested_size(name, object_size):
    frames = create_scene(name, image_size=(320, 256), fps=4, object_size=object_size).render_frames()
    sizes = [max(ground_truth.box[2:]) for frame in frames for ground_truth in frame.ground_truths]
    assert np.median(sizes) == pytest.approx(object_size, rel=0.25)


def test_captured_frames_have_index_and_stream_time():
    frames = create_scene("empty", image_size=(64, 48), fps=10, duration_seconds=0.3).capture_frames()
    assert [(frame.index, frame.time) for frame in frames] == [(0, 0), (1, 0.1), (2, 0.2)]


@pytest.mark.parametrize("image_size", [(32, 32), (193, 127), (96, 256)])
def test_random_backgrounds_have_requested_size_and_differ(image_size):
    rng = np.random.default_rng(0)
    first_image = render_random_background(rng, image_size)
    second_image = render_random_background(rng, image_size)
    assert (first_image.shape, first_image.dtype) == ((image_size[1], image_size[0], 3), np.uint8)
    assert not np.array_equal(first_image, second_image)


def test_unknown_scene_name_raises_value_error():
    with pytest.raises(ValueError, match="kite"):
        create_scene("kite")
