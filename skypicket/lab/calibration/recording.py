"""Runs the edge pipeline on one video, and stores the labelled measurements of its tracks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_node.decision.measurements import BACKGROUND, Observation, TrackSample, get_group_index
from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import Pipeline
from edge_node.tracking.track import Track
from edge_node.tracking.track_classifier import TrackClassifier, TrackClassifierConfig
from shared.files import replace_atomically
from shared.geometry import FloatArray, contains_points, get_box_centres
from skypicket.lab.datasets.annotations import Annotation
from skypicket.lab.datasets.degradations import AnnotatedFrame

LABEL_MARGIN = np.array([-2, -2, 2, 2])  # pixels; a tight box of a tiny object can exclude its detection
STORAGE_STEP = 2**-9  # Values are rounded to multiples of it, which halves the compressed size.


@dataclass(frozen=True)
class RecordedTrack:
    samples: FloatArray  # rows of `TrackSample`
    observations: FloatArray  # rows of `Observation`
    groups: NDArray[np.int64]  # for each observation, the group of the annotation that contains the track

    @property
    def group(self) -> int:
        """The most frequent of `groups`."""
        return int(np.bincount(self.groups).argmax())


@dataclass(frozen=True)
class Recording:
    """The classified tracks of one video."""

    tracks: list[RecordedTrack]
    first_times: FloatArray  # by group, when its first annotation appears; infinite if it has none

    def save_to_file(self, path: Path) -> None:
        tables = [
            np.concatenate([np.empty((0, len(row_type._fields))), *arrays])
            for row_type, arrays in (
                (TrackSample, [track.samples for track in self.tracks]),
                (Observation, [track.observations for track in self.tracks]),
            )
        ]
        samples, observations = (
            np.round(table.T / STORAGE_STEP).astype(np.int32, order="C") for table in tables
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as partial_path, partial_path.open("wb") as file:
            np.savez_compressed(
                file,
                samples=np.diff(samples, prepend=np.int32(0)),
                observations=observations,
                groups=np.concatenate([np.empty(0, int), *(track.groups for track in self.tracks)]),
                row_counts=[(len(track.samples), len(track.observations)) for track in self.tracks],
                first_times=self.first_times,
            )

    @classmethod
    def from_file(cls, path: Path) -> Recording:
        with np.load(path) as arrays:
            sample_ends, observation_ends = arrays["row_counts"].reshape(-1, 2).astype(int).cumsum(axis=0).T
            tracks = map(
                RecordedTrack,
                np.split(arrays["samples"].cumsum(axis=1).T * STORAGE_STEP, sample_ends)[:-1],
                np.split(arrays["observations"].T * STORAGE_STEP, observation_ends)[:-1],
                np.split(arrays["groups"], observation_ends)[:-1],
                strict=True,
            )
            return cls(list(tracks), arrays["first_times"])


def record_tracks(models: ModelBundle, frames: Iterable[AnnotatedFrame]) -> Recording:
    """Return everything that the decision model of `models` received for `frames`."""
    samples, observations, groups = defaultdict(list), defaultdict(list), defaultdict(list)
    annotations: list[Annotation] = []

    def store_measurement(track: Track, measurement: TrackSample[float] | Observation[float]) -> None:
        if isinstance(measurement, TrackSample):
            samples[track].append(measurement)
        else:
            observations[track].append(measurement)
            groups[track].append(_find_group(track.measured_position, annotations))

    classifier = TrackClassifier(
        TrackClassifierConfig(),
        models.spec.classes,
        models.crop_classifier,
        models.decision_model,
        store_measurement,
    )
    pipeline, first_times = Pipeline(models, track_classifier=classifier), np.full(BACKGROUND, np.inf)
    for frame, annotations in frames:
        pipeline.process_frame(frame)
        for annotation in annotations:
            group = get_group_index(annotation.class_name)
            first_times[group] = min(first_times[group], frame.time)
    tracks = [
        RecordedTrack(np.array(samples[track]), np.array(rows), np.array(groups[track]))
        for track, rows in observations.items()
    ]
    return Recording(tracks, first_times)


def _find_group(position: complex, annotations: list[Annotation]) -> int:
    annotation = find_annotation(position, annotations)
    return get_group_index(annotation.class_name) if annotation else BACKGROUND


def find_annotation(position: complex, annotations: list[Annotation]) -> Annotation | None:
    """Return the annotation that contains `position`, preferring a drone, then the nearest centre."""
    point = np.array([position.real, position.imag])
    return min(
        (annotation for annotation in annotations if contains_points(annotation.box + LABEL_MARGIN, point)),
        key=lambda annotation: (
            get_group_index(annotation.class_name),
            float(np.linalg.norm(get_box_centres(annotation.box) - point)),
        ),
        default=None,
    )
