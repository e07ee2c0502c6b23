"""Tests of the image and clip metrics."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge_node.detection.results import TrackedObject
from skypicket.lab.datasets.annotations import Annotation, ImageSample
from skypicket.lab.evaluation.metrics import (
    ClipScore,
    aggregate_by_target_size,
    aggregate_clip_scores,
    compute_image_metrics,
    score_clip,
)

DRONE_ANNOTATION = Annotation("drone", np.array([10.0, 10, 30, 30]))
MATCHING_BOX, DISJOINT_BOX = (10.0, 10.0, 20.0, 20.0), (80.0, 80.0, 20.0, 20.0)


def make_tracked_object(box, *, score=0.9, label="drone", confirmed=True):
    return TrackedObject(1, label, score, box, confirmed)


def test_score_clip_counts_one_true_positive_per_drone_box_with_a_confirmed_centre():
    annotations_by_frame = {
        1: [DRONE_ANNOTATION],
        2: [DRONE_ANNOTATION],
        3: [DRONE_ANNOTATION],
        4: [Annotation("bird", DRONE_ANNOTATION.box)],
    }
    frames = [
        [],
        [make_tracked_object(MATCHING_BOX, confirmed=False)],
        [make_tracked_object(DISJOINT_BOX)],
        [make_tracked_object(MATCHING_BOX), make_tracked_object(MATCHING_BOX)],
        [make_tracked_object(MATCHING_BOX)],
    ]
    timed_frames = [(index / 2, tracked_objects) for index, tracked_objects in enumerate(frames)]
    assert score_clip(annotations_by_frame, timed_frames) == ClipScore(
        {16: 3}, {16: 1}, 4, 1.0, count_errors=[1, 0, 1]
    )


def test_identity_switch_lowers_idf1_but_not_recall():
    annotations_by_frame = {index: [replace(DRONE_ANNOTATION, track_id=7)] for index in range(10)}
    frames = [
        (index, [replace(make_tracked_object(MATCHING_BOX), track_id=1 if index < 6 else 2)])
        for index in range(10)
    ]
    metrics = aggregate_clip_scores({"clip": score_clip(annotations_by_frame, frames)})
    assert (metrics.true_positive_counts, metrics.idf1, metrics.count_error) == ({16: 10}, 0.6, 0)


@pytest.mark.parametrize(
    ("detections", "expected_ap50"),
    [
        ([make_tracked_object(MATCHING_BOX)], 1),
        ([make_tracked_object(MATCHING_BOX, score=0.5), make_tracked_object(DISJOINT_BOX)], 0.5),
        ([make_tracked_object(MATCHING_BOX, label="bird")], 0),
        ([], 0),
    ],
)
def test_image_metrics_report_average_precision(detections, expected_ap50):
    metrics = compute_image_metrics(
        [(ImageSample(Path("a.jpg"), "set", "1", [DRONE_ANNOTATION]), detections)]
    )
    assert metrics.ap50 == pytest.approx(expected_ap50)
    assert metrics.ap_large is None


def score_single_frame(annotation, tracked_objects, target_size=None):
    return replace(score_clip({0: [annotation]}, [(0, tracked_objects)]), target_size=target_size)


def test_advisories_are_counted_apart_from_alarms():
    advisory = replace(make_tracked_object(MATCHING_BOX, label="unknown", confirmed=False), advisory=True)
    metrics = aggregate_clip_scores(
        {
            "on the drone": score_single_frame(DRONE_ANNOTATION, [advisory]),
            "elsewhere": score_single_frame(DRONE_ANNOTATION, [replace(advisory, box=DISJOINT_BOX)]),
            "bird": score_single_frame(Annotation("bird", DRONE_ANNOTATION.box), [advisory]),
        }
    )
    assert (metrics.missed_clips, metrics.false_alarm_clips) == (["on the drone", "elsewhere"], [])
    assert (metrics.unreported_clips, metrics.false_advisory_clips) == (["elsewhere"], ["bird"])
    assert metrics.seconds_to_advisory == [0]


def test_means_per_clip_give_a_long_clip_no_extra_weight():
    annotation = replace(DRONE_ANNOTATION, track_id=7)
    long_score = score_clip({index: [annotation] for index in range(9)}, [(index, []) for index in range(9)])
    metrics = aggregate_clip_scores(
        {"long": long_score, "short": score_single_frame(annotation, [make_tracked_object(MATCHING_BOX)])}
    )
    assert (metrics.mean_recall, metrics.mean_idf1, metrics.idf1) == (0.5, 0.5, 2 / 11)


def test_clips_are_grouped_by_target_size():
    scores = {str(size): score_single_frame(DRONE_ANNOTATION, [], size) for size in (40, 7.9, 8, 4, None)}
    missed_clips = {size: metrics.missed_clips for size, metrics in aggregate_by_target_size(scores).items()}
    assert missed_clips == {0: ["7.9", "4"], 8: ["8"], 32: ["40"]}
