"""Degraded copies of a clip in which a bright square crosses a plain sky."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from shared.errors import UserError
from shared.geometry import get_box_centres
from skypicket.lab.datasets import degradations
from skypicket.lab.datasets.annotations import Annotation, ClipSample
from skypicket.lab.datasets.degradations import degrade_clip, measure_target_size, parse_degradation_names

FRAME_COUNT, SIDE = 60, 16


@pytest.fixture
def sky_colour():
    return 60, 60, 60


@pytest.fixture
def clip(monkeypatch, sky_colour):
    """Return a clip of 30 frames a second whose labels are three times as wide as its square."""
    boxes = [
        np.array([40, 60, 40 + SIDE, 60 + SIDE]) + np.array([index, 0] * 2) for index in range(FRAME_COUNT)
    ]

    def render_frames(path, threads):
        for index, (left, top, right, bottom) in enumerate(boxes):
            image = np.full((256, 320, 3), sky_colour, np.uint8)
            image[top:bottom, left:right] = 220
            yield Frame.from_bgr(image, index, round(index / 30, 3))

    monkeypatch.setattr(degradations, "read_video", render_frames)
    margin = np.array([-1.0, -1, 1, 1]) * SIDE
    annotations_by_frame = {index: [Annotation("drone", box + margin)] for index, box in enumerate(boxes)}
    return ClipSample(Path("square.mp4"), "clips", "square", annotations_by_frame)


def locate_square(frame):
    """Return the centre and the side of the square."""
    contrast = np.abs(frame.luma - np.median(frame.luma))
    weights = contrast / contrast.max()
    rows, columns = np.indices(weights.shape) + 0.5
    return [np.average(columns, weights=weights), np.average(rows, weights=weights)], weights.sum() ** 0.5


def test_target_size_is_that_of_the_object_not_of_its_label(clip):
    assert measure_target_size(clip) == pytest.approx(SIDE, abs=1)


@pytest.mark.parametrize("name", [*parse_degradation_names(["all"]), "shrunk+stabilised+10-fps"])
def test_labels_stay_centred_on_the_object(clip, name):
    for frame, (annotation,) in degrade_clip(clip, name).frames:
        assert locate_square(frame)[0] == pytest.approx(get_box_centres(annotation.box), abs=0.2)
        assert frame.to_bgr().shape[:2] == frame.luma.shape


@pytest.mark.parametrize("seed", range(3))
def test_every_class_is_shrunk_to_the_same_few_pixels(clip, seed):
    bird_clip = replace(
        clip, annotations_by_frame={0: [replace(clip.annotations_by_frame[0][0], class_name="bird")]}
    )
    drone_copy, bird_copy = (degrade_clip(sample, "shrunk", seed=seed) for sample in (clip, bird_clip))
    assert 4 <= drone_copy.target_size == bird_copy.target_size <= 6
    assert locate_square(next(drone_copy.frames)[0])[1] == pytest.approx(drone_copy.target_size, abs=0.4)


def test_blur_softens_edges_and_inversion_darkens_the_object(clip):
    blurred_frame, inverted_frame = (
        next(degrade_clip(clip, name).frames)[0] for name in ("blurred", "inverted")
    )
    assert np.diff(blurred_frame.to_bgr().astype(int), axis=1).max() < 80
    assert inverted_frame.to_bgr()[[68, 0], [48, 0], 0] == pytest.approx([255 - 220, 255 - 60], abs=2)


@pytest.mark.parametrize("sky_colour", [(200, 140, 90)])
def test_inapplicable_degradations_return_none(clip):
    assert degrade_clip(clip, "inverted") is None
    assert degrade_clip(clip, "shrunk", target_size=200) is None
    assert degrade_clip(replace(clip, annotations_by_frame={}), "stabilised") is None


@pytest.mark.parametrize(("frame_rate", "expected_count"), [(10, 20), (25, 50), (60, 60)])
def test_lower_frame_rate_keeps_the_duration(clip, frame_rate, expected_count):
    frames = [frame for frame, _ in degrade_clip(clip, f"{frame_rate}-fps").frames]
    assert [frame.index for frame in frames] == list(range(expected_count))
    assert frames[-1].time >= 1.9


def test_stabilised_view_lags_behind_the_target(clip):
    *_, (frame, _) = degrade_clip(clip, "stabilised").frames
    offset = locate_square(frame)[0] - np.array([frame.width, frame.height]) / 2
    assert 5 < offset[0] < 15 and abs(offset[1]) < 0.1


def test_unknown_degradation_is_rejected():
    with pytest.raises(UserError, match="unknown degradation '0-fps'"):
        parse_degradation_names(["blurred+0-fps"])
