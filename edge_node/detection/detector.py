"""The first stage: runs the detector on a frame's ROIs and merges the results."""

import itertools
import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Frame
from edge_node.detection.inference import Session, compute_softmax
from edge_node.detection.results import Detections
from edge_node.detection.roi import Roi
from edge_node.detection.soft_merge import soft_merge
from edge_node.detection.worker_pool import SERIAL_POOL, WorkerPool
from shared.geometry import FloatArray, compute_intersection_areas, get_box_areas, get_longest_sides

MERGE_IOU_THRESHOLD = 0.4
FUSION_IOU_THRESHOLD = 0.8
MERGE_SIGMA = 0.08
MERGE_PADDING = np.array([-2, -2, 2, 2])  # Without it, two boxes of a tiny object barely overlap.
MAX_CANDIDATES, MAX_DETECTIONS = 4000, 500  # per frame, before and after merging
MAX_BATCH_PIXELS = 512 * 512  # Larger batches exceed the CPU cache and use more memory.
MIN_DOWNSCALED_OBJECT_SIDE = 10  # A smaller object in a downscaled ROI is detected at a finer scale.
CONTAINMENT_THRESHOLD = 0.75
INWARD_SIGNS = np.array([1, 1, -1, -1])  # of left, top, right and bottom


class Detector:
    """Runs the detector's ONNX graph. It has no per-stream state."""

    def __init__(self, session: Session, class_count: int) -> None:
        self._session = session
        self._column_count = 4 + class_count

    def detect_objects(
        self, frame: Frame, rois: list[Roi], score_threshold: float, pool: WorkerPool = SERIAL_POOL
    ) -> Detections:
        """Return the merged detections in `rois` that reach `score_threshold`, highest score first."""
        rows, scores = self.detect_candidates(frame, rois, score_threshold, pool)
        if not len(scores):
            return Detections(rows[:, :4], scores, rows[:, 4:])
        rows[:, :4] += MERGE_PADDING
        rows, scores = soft_merge(
            rows,
            scores,
            iou_threshold=MERGE_IOU_THRESHOLD,
            fusion_iou_threshold=FUSION_IOU_THRESHOLD,
            sigma=MERGE_SIGMA,
            score_threshold=score_threshold,
        )
        rows, scores = rows[:MAX_DETECTIONS], scores[:MAX_DETECTIONS]
        boxes = (rows[:, :4] - MERGE_PADDING).clip(0, (frame.width, frame.height) * 2)
        keep_mask = (get_box_areas(boxes) > 1) & ~find_contained_boxes(boxes, scores)
        return Detections(boxes[keep_mask], scores[keep_mask], rows[keep_mask, 4:])

    def detect_candidates(
        self, frame: Frame, rois: list[Roi], score_threshold: float, pool: WorkerPool = SERIAL_POOL
    ) -> tuple[FloatArray, FloatArray]:
        """Return unmerged rows of shape (N, 4 + classes), corners then class probabilities, and N scores."""
        batch_tables = pool.map_items(
            lambda batch: self._infer_batch(frame, batch, score_threshold),
            _batch_rois(rois, pool.thread_count),
        )
        table = np.concatenate([np.empty((0, 6 + self._column_count)), *batch_tables])
        bounds, downscale_factors, scores, rows = table[:, :4], table[:, 4:5], table[:, 5], table[:, 6:]
        is_large_enough = (downscale_factors[:, 0] == 1) | (
            get_longest_sides(rows[:, :4]) >= MIN_DOWNSCALED_OBJECT_SIDE
        )
        rows[:, :4] = rows[:, :4] * downscale_factors + bounds[:, [0, 1, 0, 1]]
        # A box at an ROI's edge may be a truncated object, unless that edge is also the frame's.
        is_edge_valid = ((rows[:, :4] - bounds) * INWARD_SIGNS > downscale_factors) | (
            (bounds - (0, 0, frame.width, frame.height)) * INWARD_SIGNS <= 0
        )
        indices = np.flatnonzero(is_edge_valid.all(axis=1) & is_large_enough)
        indices = indices[np.argsort(-scores[indices], kind="stable")[:MAX_CANDIDATES]]
        rows = rows[indices]
        rows[:, 4:] = compute_softmax(rows[:, 4:])
        return rows, scores[indices]

    def _infer_batch(self, frame: Frame, rois: list[Roi], score_threshold: float) -> FloatArray:
        """Return a row for each candidate: its ROI's corners and factor, score, box in the ROI, logits."""
        pixels = np.array([frame.crop_bgr(*roi) for roi in rois])
        boxes, objectness, class_logits = self._session.run(None, {"windows": pixels})
        roi_indices, cell_indices = np.nonzero(objectness >= score_threshold)
        if not len(cell_indices):
            return np.empty((0, 6 + self._column_count))
        geometry = np.array(
            [(roi.left, roi.top, roi.right, roi.bottom, roi.downscale_factor) for roi in rois]
        )
        columns = (
            geometry[roi_indices],
            objectness[roi_indices, cell_indices, None],
            boxes[roi_indices, :, cell_indices],
            class_logits[roi_indices, :, cell_indices],
        )
        return np.concatenate(columns, axis=1)


def _batch_rois(rois: list[Roi], thread_count: int) -> list[list[Roi]]:
    """Group `rois` into batches of one shape, largest first, that divide evenly among the threads."""
    rois_by_shape = defaultdict(list)
    for roi in rois:
        rois_by_shape[roi.width, roi.height].append(roi)
    max_pixels = min(MAX_BATCH_PIXELS, sum(roi.pixel_count for roi in rois) / thread_count)
    batches = [
        list(batch)
        for (width, height), same_shape_rois in rois_by_shape.items()
        for batch in itertools.batched(
            same_shape_rois, math.ceil(max_pixels / (width * height)), strict=False
        )
    ]
    return sorted(batches, key=lambda batch: -len(batch) * batch[0].pixel_count)


def find_contained_boxes(boxes: FloatArray, scores: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the `boxes` (N, 4) that lie inside a box with a higher score.

    An example is the motor of a drone that is detected entirely at a coarser scale.
    """
    is_inside = (
        compute_intersection_areas(boxes[:, None], boxes)
        > CONTAINMENT_THRESHOLD * get_box_areas(boxes)[:, None]
    )
    return np.asarray((is_inside & (scores > scores[:, None])).any(axis=1))
