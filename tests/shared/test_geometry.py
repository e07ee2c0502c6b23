"""Tests of the bounding-box operations."""

import numpy as np
import pytest

from shared.geometry import (
    compute_intersection_areas,
    compute_iou,
    contains_points,
    get_box_areas,
    get_box_centres,
    get_box_sizes,
    get_longest_sides,
    make_centred_boxes,
)


def generate_random_boxes(rng, box_count):
    corners = rng.integers(0, 20, (box_count, 2))
    return np.hstack([corners, corners + rng.integers(1, 20, (box_count, 2))]).astype(float)


def rasterise_box(box):
    mask = np.zeros((40, 40), bool)
    left, top, right, bottom = box.astype(int)
    mask[top:bottom, left:right] = True
    return mask


@pytest.mark.parametrize("seed", range(5))
def test_areas_and_iou_match_pixel_counts(seed):
    boxes = generate_random_boxes(np.random.default_rng(seed), 12)
    masks = np.array([rasterise_box(box) for box in boxes])
    intersection_areas = (masks[:, None] & masks).sum(axis=(2, 3))
    assert np.array_equal(compute_intersection_areas(boxes[:, None], boxes), intersection_areas)
    assert np.allclose(
        compute_iou(boxes[:, None], boxes), intersection_areas / (masks[:, None] | masks).sum(axis=(2, 3))
    )
    assert np.array_equal(get_box_areas(boxes), masks.sum(axis=(1, 2)))


def test_box_round_trips_through_centre_and_size():
    boxes = generate_random_boxes(np.random.default_rng(0), 50)
    assert np.array_equal(make_centred_boxes(get_box_centres(boxes), get_box_sizes(boxes)), boxes)
    assert np.array_equal(get_longest_sides(boxes), get_box_sizes(boxes).max(axis=1))
    assert contains_points(boxes, get_box_centres(boxes)).all()
    assert not contains_points(boxes, boxes[:, 2:] + 0.1).any()


def test_iou_of_empty_boxes_is_zero():
    assert compute_iou(np.zeros(4), np.zeros(4)) == 0
