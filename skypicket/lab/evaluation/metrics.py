"""Detection metrics for images, and alarm and tracking metrics for clips."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from edge_node.detection.results import TrackedObject
from shared.geometry import (
    FloatArray,
    contains_points,
    get_box_areas,
    get_box_centres,
    get_box_sizes,
    get_longest_sides,
)
from shared.matching import solve_assignment
from skypicket.lab.datasets.annotations import Annotation, ImageSample

FALSE_POSITIVE_SCORE_THRESHOLD = 0.5

SIZE_BUCKETS = (0, 16, 32, 64)  # Lower bounds on the longest side of a labelled box, in pixels.
TARGET_SIZE_BUCKETS = (0, 8, 16, 32)  # Lower bounds on the longest side of the object itself.


@dataclass(frozen=True)
class ImageMetrics:
    """COCO metrics of the drone class. An average precision is None if its size range has no drone."""

    image_count: int
    drone_count: int
    false_positive_count: int  # See `find_false_positives`.
    ap50: float | None
    ap: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None


def compute_image_metrics(results: list[tuple[ImageSample, list[TrackedObject]]]) -> ImageMetrics:
    """Return the metrics of `results`, which pairs each image with its detections."""
    ground_truths = [
        {
            "image_id": index,
            "bbox": [*annotation.box[:2], *get_box_sizes(annotation.box)],
            "area": float(get_box_areas(annotation.box)),
        }
        for index, (sample, _) in enumerate(results)
        for annotation in sample.annotations
        if annotation.class_name == "drone"
    ]
    predictions = [
        {"image_id": index, "category_id": 1, "bbox": list(detection.box), "score": detection.score}
        for index, (_, detections) in enumerate(results)
        for detection in detections
        if detection.label == "drone"
    ]
    coco = COCO(
        {
            "images": [{"id": index} for index in range(len(results))],
            "categories": [{"id": 1, "name": "drone"}],
            "annotations": [
                {**box, "id": 1 + index, "category_id": 1, "iscrowd": 0}
                for index, box in enumerate(ground_truths)
            ],
        }
    )
    evaluation = COCOeval_faster(coco, coco.loadRes(predictions), "bbox", print_function=lambda *_: None)
    evaluation.run()
    average_precisions = [float(value) if value >= 0 else None for value in evaluation.stats[[1, 0, 3, 4, 5]]]
    return ImageMetrics(
        len(results),
        len(ground_truths),
        sum(len(find_false_positives(*result)) for result in results),
        *average_precisions,
    )


def find_false_positives(sample: ImageSample, detections: list[TrackedObject]) -> list[TrackedObject]:
    """Return the drone detections above `FALSE_POSITIVE_SCORE_THRESHOLD` centred in no drone's box."""
    drone_boxes = np.array(
        [annotation.box for annotation in sample.annotations if annotation.class_name == "drone"]
    ).reshape(-1, 4)
    confident_detections = (
        detection
        for detection in detections
        if detection.label == "drone" and detection.score > FALSE_POSITIVE_SCORE_THRESHOLD
    )
    return [
        detection
        for detection in confident_detections
        if not contains_points(drone_boxes, np.array(detection.centre)).any()
    ]


@dataclass
class ClipScore:
    """Results of one clip. Boxes are counted over all frames; the counters are keyed by size bucket."""

    drone_box_counts: Counter[int] = field(default_factory=Counter)
    true_positive_counts: Counter[int] = field(default_factory=Counter)
    confirmed_box_count: int = 0
    seconds_to_alarm: float | None = None  # From the first labelled drone to the first true positive.
    count_errors: list[float] = field(default_factory=list)  # Relative, per frame with a drone.
    identity_true_positives: int | None = None  # IDTP; None if the annotations have no track ids.
    advisory_box_count: int = 0
    seconds_to_advisory: float | None = None  # From the first labelled drone to an advisory on a drone.
    target_size: float | None = None  # See `measure_target_size`.

    @property
    def idf1(self) -> float | None:
        box_count = self.drone_box_counts.total() + self.confirmed_box_count
        if self.identity_true_positives is None or not box_count:
            return None
        return 2 * self.identity_true_positives / box_count


def score_clip(
    annotations_by_frame: dict[int, list[Annotation]], frames: Iterable[tuple[float, list[TrackedObject]]]
) -> ClipScore:
    """Score `frames`, the time in seconds and the tracked objects of every frame in order.

    A true positive is a confirmed object whose centre is inside a drone's box, matched one to one. IoU is not
    used, because the boxes in video annotations are loose.
    """
    score, first_drone_time = ClipScore(), np.inf
    match_counts: Counter[tuple[int, int | None]] = Counter()
    for index, (time, tracked_objects) in enumerate(frames):
        drone_annotations = [
            annotation
            for annotation in annotations_by_frame.get(index, [])
            if annotation.class_name == "drone"
        ]
        confirmed_objects = [tracked_object for tracked_object in tracked_objects if tracked_object.confirmed]
        score.confirmed_box_count += len(confirmed_objects)
        advisory_objects = [tracked_object for tracked_object in tracked_objects if tracked_object.advisory]
        score.advisory_box_count += len(advisory_objects)
        if not drone_annotations:
            continue
        drone_boxes = np.array([annotation.box for annotation in drone_annotations])
        centres = _get_centres(confirmed_objects)
        is_inside = contains_points(drone_boxes[:, None], centres)
        relative_distances = np.linalg.norm(get_box_centres(drone_boxes)[:, None] - centres, axis=2) / (
            get_longest_sides(drone_boxes)[:, None] + 1
        )
        buckets = [
            max(bucket for bucket in SIZE_BUCKETS if side >= bucket)
            for side in get_longest_sides(drone_boxes)
        ]
        score.drone_box_counts.update(buckets)
        score.true_positive_counts.update(
            buckets[row] for row, _ in solve_assignment(relative_distances, is_inside, max_cost=100)
        )
        score.count_errors.append(
            abs(len(confirmed_objects) - len(drone_annotations)) / len(drone_annotations)
        )
        for row, column in np.argwhere(is_inside):
            if (track_id := drone_annotations[row].track_id) is not None:
                match_counts[track_id, confirmed_objects[column].track_id] += 1
        first_drone_time = min(first_drone_time, time)
        if score.true_positive_counts and score.seconds_to_alarm is None:
            score.seconds_to_alarm = time - first_drone_time
        has_advisory = contains_points(drone_boxes[:, None], _get_centres(advisory_objects)).any()
        if has_advisory and score.seconds_to_advisory is None:
            score.seconds_to_advisory = time - first_drone_time
    if any(
        annotation.track_id is not None
        for annotations in annotations_by_frame.values()
        for annotation in annotations
    ):
        score.identity_true_positives = _count_identity_true_positives(match_counts)
    return score


def _get_centres(tracked_objects: list[TrackedObject]) -> FloatArray:
    return np.array([tracked_object.centre for tracked_object in tracked_objects]).reshape(-1, 2)


def _count_identity_true_positives(match_counts: Counter[tuple[int, int | None]]) -> int:
    """Return IDTP (Ristani et al. 2016): the matches under the best one-to-one assignment of tracks."""
    true_ids, predicted_ids = {pair[0] for pair in match_counts}, {pair[1] for pair in match_counts}
    frame_counts = np.array(
        [[match_counts[true_id, predicted_id] for predicted_id in predicted_ids] for true_id in true_ids],
        float,
    ).reshape(len(true_ids), len(predicted_ids))
    return int(
        sum(frame_counts[pair] for pair in solve_assignment(1 - frame_counts, frame_counts > 0, max_cost=1))
    )


@dataclass(frozen=True)
class ClipMetrics:
    """Totals over a collection of clips. "Other" clips are those with no labelled drone."""

    drone_clip_count: int
    missed_clips: list[str]
    other_clip_count: int
    false_alarm_clips: list[str]
    seconds_to_alarm: list[float]
    drone_box_counts: dict[int, int]  # By size bucket.
    true_positive_counts: dict[int, int]  # By size bucket.
    confirmed_box_count: int
    idf1: float | None  # This and `count_error` cover only the clips with labelled tracks.
    count_error: float | None
    unreported_clips: list[str]  # Drone clips with neither an alarm nor an advisory on a drone.
    false_advisory_clips: list[str]
    seconds_to_advisory: list[float]
    mean_recall: float | None  # This and `mean_idf1` weight every clip equally.
    mean_idf1: float | None


def aggregate_clip_scores(scores: dict[str, ClipScore]) -> ClipMetrics:
    """Combine `scores`, which is keyed by clip name."""
    all_scores = scores.values()
    scores_with_tracks = [score for score in all_scores if score.identity_true_positives is not None]
    box_count = sum(
        score.drone_box_counts.total() + score.confirmed_box_count for score in scores_with_tracks
    )
    count_errors = [error for score in scores_with_tracks for error in score.count_errors]
    return ClipMetrics(
        drone_clip_count=sum(bool(score.drone_box_counts) for score in all_scores),
        missed_clips=[
            name
            for name, score in scores.items()
            if score.drone_box_counts and not score.true_positive_counts
        ],
        other_clip_count=sum(not score.drone_box_counts for score in all_scores),
        false_alarm_clips=[
            name for name, score in scores.items() if score.confirmed_box_count and not score.drone_box_counts
        ],
        seconds_to_alarm=[
            score.seconds_to_alarm for score in all_scores if score.seconds_to_alarm is not None
        ],
        drone_box_counts=dict(sum((score.drone_box_counts for score in all_scores), Counter[int]())),
        true_positive_counts=dict(sum((score.true_positive_counts for score in all_scores), Counter[int]())),
        confirmed_box_count=sum(score.confirmed_box_count for score in all_scores),
        idf1=2 * sum(score.identity_true_positives or 0 for score in scores_with_tracks) / box_count
        if box_count
        else None,
        count_error=_compute_mean(count_errors),
        unreported_clips=[
            name
            for name, score in scores.items()
            if score.drone_box_counts and not score.true_positive_counts and score.seconds_to_advisory is None
        ],
        false_advisory_clips=[
            name for name, score in scores.items() if score.advisory_box_count and not score.drone_box_counts
        ],
        seconds_to_advisory=[
            score.seconds_to_advisory for score in all_scores if score.seconds_to_advisory is not None
        ],
        mean_recall=_compute_mean(
            [
                score.true_positive_counts.total() / score.drone_box_counts.total()
                for score in all_scores
                if score.drone_box_counts
            ]
        ),
        mean_idf1=_compute_mean([score.idf1 for score in all_scores if score.idf1 is not None]),
    )


def aggregate_by_target_size(scores: dict[str, ClipScore]) -> dict[int, ClipMetrics]:
    """Combine `scores` within each of `TARGET_SIZE_BUCKETS` that has a clip. Unlabelled clips are in none."""
    scores_by_bucket: dict[int, dict[str, ClipScore]] = defaultdict(dict)
    for name, score in scores.items():
        if score.target_size is not None:
            bucket = max(bucket for bucket in TARGET_SIZE_BUCKETS if score.target_size >= bucket)
            scores_by_bucket[bucket][name] = score
    return {bucket: aggregate_clip_scores(scores_by_bucket[bucket]) for bucket in sorted(scores_by_bucket)}


def _compute_mean(values: list[float]) -> float | None:
    return statistics.mean(values) if values else None
