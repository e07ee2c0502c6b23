"""Compares NMS, Soft-NMS and soft-merge on one detector's raw boxes, without the crop classifier.

python -m benchmarks.papers.merging DATA [MODEL]
"""

import sys
from collections import defaultdict
from dataclasses import astuple, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.papers.evaluation_sets import EVALUATION_SETS, compute_coco_metrics
from edge_node.detection import detector
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import IMAGE_SCORE_THRESHOLD, detect_in_image
from edge_node.detection.soft_merge import soft_merge
from shared.geometry import compute_iou


def make_suppression_method(decay):
    """Return a method that keeps the top box unchanged and multiplies the other scores by `decay(iou)`."""

    def suppress_boxes(rows, scores, *, score_threshold, **_):
        scores_by_index, scores = {}, scores.copy()
        while len(scores) and scores[best_index := scores.argmax()] >= score_threshold:
            scores_by_index[best_index] = scores[best_index]
            scores *= decay(compute_iou(rows[best_index, :4], rows[:, :4]))
            scores[best_index] = 0
        return rows[list(scores_by_index)], np.array(list(scores_by_index.values()))

    return suppress_boxes


def make_loose_mean_method(averaged_columns):
    """Return a soft-merge that averages `averaged_columns` over all boxes whose scores decay."""

    def merge_boxes(rows, scores, **settings):
        merged_rows, merged_scores = soft_merge(rows, scores, **settings | {"fusion_iou_threshold": 1})
        weights = scores * (compute_iou(merged_rows[:, None, :4], rows[:, :4]) > settings["iou_threshold"])
        merged_rows[:, averaged_columns] = (
            weights @ rows[:, averaged_columns] / weights.sum(axis=1, keepdims=True)
        )
        return merged_rows, merged_scores

    return merge_boxes


METHODS = {
    "NMS": make_suppression_method(lambda iou: iou <= 0.4),
    "Soft-NMS": make_suppression_method(lambda iou: np.exp(-(iou**2) / 0.5)),
    "soft-merge": soft_merge,
    "loose-mean/corners": make_loose_mean_method(slice(4)),
    "loose-mean/classes": make_loose_mean_method(slice(4, None)),
    "loose-mean/both": make_loose_mean_method(slice(None)),
}

dataset_directory, *model_paths = map(Path, sys.argv[1:])
models = replace(ModelBundle.from_file(*model_paths), crop_classifier=None)
print("set method images drones false_positives AP50 AP small medium large")
for set_name, read_frames in EVALUATION_SETS.items():
    results_by_method = defaultdict(list)
    for frame, annotations in read_frames(dataset_directory):
        rows, scores = models.detector.detect_candidates(
            frame, models.make_roi_grid(frame).make_exhaustive_tiles(), IMAGE_SCORE_THRESHOLD
        )
        for method_name, method in METHODS.items():
            with (
                patch.object(models.detector, "detect_candidates", return_value=(rows.copy(), scores)),
                patch.object(detector, "soft_merge", method),
            ):
                results_by_method[method_name].append((annotations, detect_in_image(models, frame)))
    for method_name, method_results in results_by_method.items():
        print(
            set_name,
            method_name,
            *(value and round(value, 3) for value in astuple(compute_coco_metrics(method_results))),
            flush=True,
        )
