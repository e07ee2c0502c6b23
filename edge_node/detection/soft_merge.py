"""Soft-merge: formulas 2 to 4 of the Fast-YOLOv4 paper, computed on the overlapping pairs of boxes only."""

import numpy as np
from numpy.typing import NDArray

from shared.geometry import FloatArray, compute_iou

IndexArray = NDArray[np.intp]


def soft_merge(
    rows: FloatArray,
    scores: FloatArray,
    *,
    iou_threshold: float,
    fusion_iou_threshold: float,
    sigma: float,
    score_threshold: float,
) -> tuple[FloatArray, FloatArray]:
    """Return the merged rows and their scores, highest first.

    Args:
        rows: Shape (N, 4 + K): a box's corners, then its class probabilities. Those are not averaged: a
            merged box takes them from its member with the highest score times class probability.
        scores: Shape (N,). They are also the weights of the corners' mean.
        iou_threshold: The scores of boxes that overlap a selected box by more than this decay (formula 2).
        fusion_iou_threshold: Of those, the boxes that overlap it by more than this are averaged with it
            (formulas 3 and 4). The others enclose a part of the object, or its surroundings too.
        sigma: A score decays by the factor exp(-IoU² / `sigma`).
        score_threshold: A box is discarded if its score is, or decays to, less than this.
    """
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= score_threshold)]
    rows, scores = rows[order], scores[order]
    first, second, ious = _find_overlapping_pairs(rows[:, :4], iou_threshold)
    decayed_scores = _decay_scores(scores, first, second, np.exp(-(ious**2) / sigma), score_threshold)
    selected = np.argsort(-decayed_scores, kind="stable")[
        : np.count_nonzero(decayed_scores >= score_threshold)
    ]
    is_fused = (decayed_scores[first] >= score_threshold) & (ious > fusion_iou_threshold)
    first, second = first[is_fused], second[is_fused]
    weighted_corners = np.column_stack([rows[:, :4] * scores[:, None], scores])
    sums = weighted_corners.copy()
    np.add.at(sums, first, weighted_corners[second])
    confidence_order = np.argsort(-scores * rows[:, 4:].max(axis=1, initial=0), kind="stable")
    best_ranks = confidence_order.argsort()
    np.minimum.at(best_ranks, first, best_ranks[second])
    class_probabilities = rows[confidence_order[best_ranks[selected]], 4:]
    return np.hstack([sums[selected, :4] / sums[selected, 4:], class_probabilities]), decayed_scores[selected]


def _find_overlapping_pairs(
    boxes: FloatArray, iou_threshold: float
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return the two indices and the IoU of each pair of `boxes` above `iou_threshold`, in both orders.

    A sweep along x finds the candidates, so the cost is not quadratic in the number of objects.
    """
    order = np.argsort(boxes[:, 0])
    lefts, next_ranks = boxes[order, 0], np.arange(1, len(boxes) + 1)
    # A box that starts further right than this has too small an intersection.
    max_lefts = lefts + (boxes[order, 2] - lefts) * (1 - iou_threshold)
    counts = np.maximum(lefts.searchsorted(max_lefts) - next_ranks, 0)
    first = order.repeat(counts)
    second = order[np.arange(len(first)) + (next_ranks + counts - counts.cumsum()).repeat(counts)]
    ious = compute_iou(boxes[first], boxes[second])
    is_overlapping = ious > iou_threshold
    first, second, ious = first[is_overlapping], second[is_overlapping], ious[is_overlapping]
    return np.concatenate([first, second]), np.concatenate([second, first]), np.concatenate([ious, ious])


def _decay_scores(
    scores: FloatArray, first: IndexArray, second: IndexArray, factors: FloatArray, score_threshold: float
) -> FloatArray:
    """Return `scores` after each selected box `first` has decayed its unselected neighbour `second`.

    Each iteration selects every box that outscores its remaining neighbours. The result equals that of
    selecting the best box of all, one at a time.
    """
    scores = scores.copy()
    while len(first):
        differences = scores[second] - scores[first]
        is_remaining = np.zeros(len(scores), bool)
        is_remaining[first[(differences > 0) | ((differences == 0) & (second < first))]] = True
        is_applied = ~is_remaining[first]
        np.multiply.at(scores, second[is_applied], factors[is_applied])
        is_remaining &= scores >= score_threshold
        is_open = is_remaining[first] & is_remaining[second]
        first, second, factors = first[is_open], second[is_open], factors[is_open]
    return scores
