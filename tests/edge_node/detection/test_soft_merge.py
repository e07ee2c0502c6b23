"""Tests of soft-merge against a worked example and a pure-Python reference."""

import math

import numpy as np
import pytest

from edge_node.detection.soft_merge import soft_merge

SETTINGS = {"iou_threshold": 0.4, "fusion_iou_threshold": 0.8, "sigma": 0.2, "score_threshold": 0.1}


def compute_reference_iou(first, second):
    intersection = max(0, min(first[2], second[2]) - max(first[0], second[0])) * max(
        0, min(first[3], second[3]) - max(first[1], second[1])
    )
    return intersection / (
        (first[2] - first[0]) * (first[3] - first[1])
        + (second[2] - second[0]) * (second[3] - second[1])
        - intersection
    )


def run_reference_soft_merge(boxes, scores, iou_threshold, fusion_iou_threshold, sigma, score_threshold):
    originals = [(score, box) for score, box in zip(scores, boxes, strict=True) if score >= score_threshold]
    candidates, merged = [list(entry) for entry in originals], []
    while candidates := sorted(
        (entry for entry in candidates if entry[0] >= score_threshold), key=lambda entry: -entry[0]
    ):
        best_score, best_box = candidates.pop(0)
        group = [
            entry for entry in originals if compute_reference_iou(best_box, entry[1]) > fusion_iou_threshold
        ]
        mean_box = sum(score * box for score, box in group) / sum(score for score, _ in group)
        merged.append([*mean_box, best_score])
        for entry in candidates:
            if (iou := compute_reference_iou(best_box, entry[1])) > iou_threshold:
                entry[0] *= math.exp(-(iou**2) / sigma)
    return np.array(merged).reshape(-1, 5)


def test_soft_merge_matches_worked_example():
    boxes = np.array([[0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60]], float)
    merged, scores = soft_merge(
        boxes,
        np.array([0.9, 0.6, 0.5]),
        iou_threshold=0.4,
        fusion_iou_threshold=0.6,
        sigma=0.5,
        score_threshold=0.1,
    )
    # The first two overlap by 80/120. Left edge: (0.9*0 + 0.6*2) / 1.5. Decay: 0.6 * exp(-(2/3)^2 / 0.5).
    assert merged == pytest.approx(np.array([[0.8, 0, 10.8, 10], [50, 50, 60, 60], [0.8, 0, 10.8, 10]]))
    assert scores == pytest.approx([0.9, 0.5, 0.24667], abs=1e-5)


def test_loosely_overlapping_box_decays_but_does_not_displace_best_box():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 20, 10]], float)
    merged, scores = soft_merge(boxes, np.array([0.9, 0.8]), **SETTINGS)
    assert merged == pytest.approx(boxes)
    assert scores == pytest.approx([0.9, 0.8 * math.exp(-0.25 / 0.2)])


def test_identical_boxes_with_equal_scores_give_one_box():
    merged, scores = soft_merge(np.array([[0.0, 0, 10, 10]] * 3), np.full(3, 0.5), **SETTINGS)
    assert (merged.tolist(), scores.tolist()) == ([[0, 0, 10, 10]], [0.5])


@pytest.mark.parametrize("seed", range(30))
def test_soft_merge_matches_reference_in_any_input_order(seed):
    rng = np.random.default_rng(seed)
    box_count = rng.integers(0, 60)
    corners = rng.uniform(0, 50, (box_count, 2))
    boxes, scores = np.hstack([corners, corners + rng.uniform(8, 25, (box_count, 2))]), rng.random(box_count)
    settings = {
        "iou_threshold": rng.uniform(0.2, 0.5),
        "fusion_iou_threshold": rng.uniform(0.5, 0.7),
        "sigma": rng.uniform(0.05, 1),
        "score_threshold": 0.05,
    }
    expected = run_reference_soft_merge(boxes, scores, **settings)
    for order in (np.arange(box_count), rng.permutation(box_count)):
        assert np.column_stack(soft_merge(boxes[order], scores[order], **settings)) == pytest.approx(expected)


def test_class_probabilities_come_from_most_confident_fused_box():
    rows = np.array(
        [[0, 0, 10, 10, 0.4, 0.6], [0, 0, 10, 10, 0.9, 0.1], [0, 0, 10, 10, 0, 1], [0, 0, 14, 10, 0, 1]],
        float,
    )
    merged, scores = soft_merge(rows, np.array([0.9, 0.8, 0.3, 0.85]), **SETTINGS)
    assert merged == pytest.approx(np.array([[0, 0, 10, 10, 0.9, 0.1]]))
    assert scores.tolist() == [0.9]
