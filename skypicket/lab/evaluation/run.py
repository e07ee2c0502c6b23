"""Runs the edge pipeline on a labelled dataset, and on degraded copies of its clips."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from edge_node.capture.images import read_image
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image
from edge_node.pipeline import Pipeline
from skypicket.lab.datasets.annotations import ClipSample
from skypicket.lab.datasets.dataset import Dataset
from skypicket.lab.datasets.degradations import (
    AnnotatedFrame,
    degrade_clip,
    measure_target_size,
    read_annotated_frames,
)
from skypicket.lab.evaluation.metrics import (
    ClipMetrics,
    ClipScore,
    ImageMetrics,
    aggregate_by_target_size,
    aggregate_clip_scores,
    compute_image_metrics,
    score_clip,
)
from skypicket.lab.processes import map_in_processes

ORIGINAL = "original"


@dataclass(frozen=True)
class ClipReport:
    clips: dict[str, ClipMetrics]  # by collection name
    clips_by_target_size: dict[int, ClipMetrics]  # by the bucket's lower bound, in pixels


@dataclass(frozen=True)
class EvaluationReport(ClipReport):
    """The metrics of the original clips, of the images by collection name, and of each degradation."""

    images: dict[str, ImageMetrics]
    degradations: dict[str, ClipReport]


def evaluate_dataset(
    dataset: Dataset,
    models: ModelBundle,
    create_pipeline: Callable[[], Pipeline],
    on_progress: Callable[[], None],
    *,
    degradation_names: Sequence[str] = (),
    worker_count: int = 0,
) -> EvaluationReport:
    """Evaluate every image and clip in `dataset`, calling `on_progress` after each.

    Each clip and each degraded copy gets a new pipeline from `create_pipeline`. The clips are scored by
    `worker_count` forked processes, or by this one if it is 0.
    """
    image_results = defaultdict(list)
    for sample in dataset.images:
        image_results[sample.collection].append((sample, detect_in_image(models, read_image(sample.path))))
        on_progress()
    score_copies = partial(_score_copies, create_pipeline, degradation_names)
    scores_by_copy: dict[str, list[tuple[ClipSample, ClipScore]]] = defaultdict(list)
    clip_scores = map_in_processes(score_copies, dataset.clips, worker_count)
    for clip, scores in zip(dataset.clips, clip_scores, strict=True):
        for name, score in scores.items():
            scores_by_copy[name].append((clip, score))
        on_progress()
    return EvaluationReport(
        **vars(_build_clip_report(scores_by_copy[ORIGINAL])),
        images={name: compute_image_metrics(results) for name, results in image_results.items()},
        degradations={name: _build_clip_report(scores_by_copy[name]) for name in degradation_names},
    )


def _score_copies(
    create_pipeline: Callable[[], Pipeline], degradation_names: Sequence[str], clip: ClipSample
) -> dict[str, ClipScore]:
    """Return the scores of the original `clip` and of each degradation that applies to it."""
    target_size = measure_target_size(clip)
    scores = {ORIGINAL: _score_frames(create_pipeline(), read_annotated_frames(clip), target_size)}
    for name in degradation_names:
        if copy := degrade_clip(clip, name, target_size=target_size):
            scores[name] = _score_frames(create_pipeline(), copy.frames, copy.target_size)
    return scores


def _score_frames(
    pipeline: Pipeline, frames: Iterator[AnnotatedFrame], target_size: float | None
) -> ClipScore:
    annotations_by_frame, results = {}, []
    for index, (frame, annotations) in enumerate(frames):
        annotations_by_frame[index] = annotations
        results.append((frame.time, pipeline.process_frame(frame)))
    return replace(score_clip(annotations_by_frame, results), target_size=target_size)


def _build_clip_report(results: list[tuple[ClipSample, ClipScore]]) -> ClipReport:
    scores_by_collection: dict[str, dict[str, ClipScore]] = defaultdict(dict)
    for clip, score in results:
        scores_by_collection[clip.collection][str(clip.path)] = score
    return ClipReport(
        {name: aggregate_clip_scores(scores) for name, scores in scores_by_collection.items()},
        aggregate_by_target_size({str(clip.path): score for clip, score in results}),
    )
