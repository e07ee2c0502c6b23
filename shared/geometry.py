"""Bounding-box operations. Boxes are arrays of shape (..., 4): left, top, right, bottom."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]


def get_box_centres(boxes: FloatArray) -> FloatArray:
    """Return the (x, y) centres, with shape (..., 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_box_sizes(boxes: FloatArray) -> FloatArray:
    """Return (width, height), with shape (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def get_longest_sides(boxes: FloatArray) -> FloatArray:
    """Return max(width, height), with shape (...). This is the project's measure of an object's size."""
    sizes = get_box_sizes(boxes)
    return np.maximum(sizes[..., 0], sizes[..., 1])


def get_box_areas(boxes: FloatArray) -> FloatArray:
    """Return width times height, with shape (...)."""
    sizes = get_box_sizes(boxes)
    return sizes[..., 0] * sizes[..., 1]


def make_centred_boxes(centre: FloatArray, size: FloatArray) -> FloatArray:
    """Return boxes from `centre` (x, y) and `size` (width, height), both with shape (..., 2)."""
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def compute_intersection_areas(boxes_a: FloatArray, boxes_b: FloatArray) -> FloatArray:
    """Return the intersection areas of two arrays of boxes, broadcast over the leading axes."""
    top_left = np.maximum(boxes_a[..., :2], boxes_b[..., :2])
    bottom_right = np.minimum(boxes_a[..., 2:], boxes_b[..., 2:])
    extent: FloatArray = np.maximum(bottom_right - top_left, 0)
    return extent[..., 0] * extent[..., 1]


def compute_iou(boxes_a: FloatArray, boxes_b: FloatArray) -> FloatArray:
    """Return the intersection over union of two arrays of boxes, broadcast over the leading axes."""
    intersection = compute_intersection_areas(boxes_a, boxes_b)
    iou: FloatArray = intersection / np.maximum(
        get_box_areas(boxes_a) + get_box_areas(boxes_b) - intersection, 1e-9
    )
    return iou


def contains_points(boxes: FloatArray, points: FloatArray) -> NDArray[np.bool_]:
    """Return whether each box contains its point, edges included. `points` has shape (..., 2)."""
    return np.asarray(((points >= boxes[..., :2]) & (points <= boxes[..., 2:])).all(axis=-1))
