"""Tests of the detector on ROIs and on single images."""

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.roi import Roi
from edge_node.detection.single_image import detect_in_image
from shared.geometry import compute_iou, contains_points, get_box_centres
from skypicket.lab.simulation.scenarios import create_scene


def to_corners(box):
    left, top, width, height = box
    return np.array([left, top, left + width, top + height])


def render_drone_frame(size, seed=1):
    """Return a frame with one drone of `size` pixels, and the corners of its box."""
    rendered_frame = create_scene("drone", seed=seed, object_size=size).render_frame(3)
    return Frame.from_bgr(rendered_frame.image), to_corners(rendered_frame.ground_truths[0].box)


def test_overlapping_rois_and_scales_give_one_box():
    frame, expected_box = render_drone_frame(40)
    models = ModelBundle.from_file()
    grid, centre = models.make_roi_grid(frame), complex(*get_box_centres(expected_box))
    rois = [grid.make_centred_roi(centre + shift, 128 + 128j, 1) for shift in (0, 20, -20j)] + [
        grid.make_centred_roi(centre, 64 + 64j, 2)
    ]
    detections = models.detector.detect_objects(frame, rois, 0.3)
    drone_boxes = detections.boxes[contains_points(expected_box, get_box_centres(detections.boxes))]
    assert len(drone_boxes) == 1
    assert compute_iou(drone_boxes[0], expected_box) > 0.5


def test_box_truncated_by_roi_edge_is_discarded():
    frame, expected_box = render_drone_frame(40)
    x, y = (int(value) & ~1 for value in get_box_centres(expected_box))
    detections = ModelBundle.from_file().detector.detect_objects(frame, [Roi(x, y - 32, 64, 64, 1)], 0.3)
    assert not (detections.boxes[:, 0] < x + 1).any()


@pytest.mark.parametrize("size", [14, 40, 120, 300])
def test_detect_in_image_finds_drone_of_any_size(size):
    frame, expected_box = render_drone_frame(size)
    top_result = detect_in_image(ModelBundle.from_file(), frame)[0]
    assert (top_result.label, top_result.track_id, top_result.confirmed) == ("drone", None, False)
    assert compute_iou(to_corners(top_result.box), expected_box) > 0.4


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (501, 2), (33, 65)])
def test_blank_image_of_any_shape_has_no_detections(shape):
    frame = Frame.from_bgr(np.full((*shape, 3), 150, np.uint8))
    assert [result for result in detect_in_image(ModelBundle.from_file(), frame) if result.score > 0.25] == []
