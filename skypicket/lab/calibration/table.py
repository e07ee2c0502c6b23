"""Flattens recordings to a table with a row for each observation: its features, its label and its weight."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edge_node.decision.behaviour import compute_behaviour_features, measure_wander, resample_spans
from edge_node.decision.fusion import (
    APPEARANCE_TIME_CONSTANT_SECONDS,
    BEHAVIOUR_TIME_CONSTANT_SECONDS,
    INITIAL_STEP_SECONDS,
    MAX_STEP_SECONDS,
    Evidence,
    MovingAverage,
    compute_appearance,
)
from edge_node.decision.measurements import BACKGROUND, BIRD, Observation
from shared.geometry import FloatArray
from skypicket.lab.calibration.recording import RecordedTrack, Recording
from skypicket.lab.calibration.sources import SourceKind, VideoSource

IndexArray = NDArray[np.integer]
RecordedVideo = tuple[VideoSource, Recording]

KIND_WEIGHTS: dict[SourceKind, float] = {
    "clip": 1.0,
    "degraded": 0.7,
    "image": 1.0,
    "flight": 0.4,
    "distractor": 1.0,
}
MIN_BACKGROUND_FRACTION = 0.8  # A track that is inside annotations for longer is not background.
SIZE_BIN_EDGES_PIXELS = (5, 7, 10, 16, 28)
MAX_BALANCING_FACTOR = 3.0


@dataclass(frozen=True)
class ObservationTable:
    """Arrays with a row for each observation. The rows of a track are consecutive and in time order."""

    video_indices: IndexArray
    age_seconds: FloatArray  # 0 in the first row of each track
    observations: FloatArray
    behaviour_features: FloatArray
    wander: FloatArray
    groups: IndexArray  # the label
    weights: FloatArray  # 0 where the label is doubtful

    @property
    def columns(self) -> Observation[FloatArray]:
        return Observation[FloatArray](*self.observations.T)

    @property
    def size_bins(self) -> IndexArray:
        return np.digitize(self.columns.longest_side, SIZE_BIN_EDGES_PIXELS)

    @classmethod
    def from_tables(cls, tables: Sequence[ObservationTable]) -> ObservationTable:
        return cls(
            *(np.concatenate([getattr(table, field.name) for table in tables]) for field in fields(cls))
        )

    def select_rows(self, mask: NDArray[np.bool_]) -> ObservationTable:
        return ObservationTable(*(getattr(self, field.name)[mask] for field in fields(self)))

    def make_evidence(self, behaviour_scores: FloatArray) -> Evidence:
        """Return what the edge node would compute for each row. The table must have whole tracks."""
        mean_scores = self._average_by_track(behaviour_scores, BEHAVIOUR_TIME_CONSTANT_SECONDS)
        return Evidence(
            self.columns, self.age_seconds, self.wander, behaviour_scores, mean_scores, self._mean_appearance
        )

    @cached_property
    def _mean_appearance(self) -> FloatArray:
        return self._average_by_track(compute_appearance(self.observations), APPEARANCE_TIME_CONSTANT_SECONDS)

    def _average_by_track(self, values: FloatArray, time_constant_seconds: float) -> FloatArray:
        means = np.empty_like(values)
        for index, age_seconds in enumerate(self.age_seconds.tolist()):
            if not age_seconds:
                average = MovingAverage(time_constant_seconds)
            means[index] = average.add_values(age_seconds, values[index])
        return means


def build_table(videos: Sequence[RecordedVideo]) -> ObservationTable:
    """Return the rows of all `videos`, at least one of which must have a track."""
    return ObservationTable.from_tables(
        [_build_video_table(index, *video) for index, video in enumerate(videos) if video[1].tracks]
    )


def balance_groups(groups: IndexArray, weights: FloatArray, factors: Sequence[IndexArray]) -> FloatArray:
    """Return `weights` rescaled so that the flying groups are equally frequent at each level of each factor.

    Otherwise a model learns the factor, such as size, instead of the class.
    """
    for levels in [*factors, *factors]:
        totals = np.zeros((levels.max(initial=0) + 1, BACKGROUND))
        np.add.at(totals, (levels, groups), weights)
        scales = totals.mean(axis=1, keepdims=True) / (totals + 1e-9)
        weights = weights * scales.clip(1 / MAX_BALANCING_FACTOR, MAX_BALANCING_FACTOR)[levels, groups]
    return weights


def _build_video_table(video_index: int, source: VideoSource, recording: Recording) -> ObservationTable:
    """Rows correlate, so weights sum to the root of a track's duration, and of a video's track count."""
    track_counts = Counter(track.group for track in recording.tracks)
    track_tables = []
    for track in recording.tracks:
        times = track.observations[:, 0]
        steps = np.diff(times, prepend=times[0] - INITIAL_STEP_SECONDS).clip(max=MAX_STEP_SECONDS)
        weights = KIND_WEIGHTS[source.kind] * steps / np.sqrt(steps.sum() * track_counts[track.group])
        groups, is_reliable = _label_track(track, source, recording)
        spans = resample_spans(track.samples, times)
        track_tables.append(
            ObservationTable(
                np.full(len(times), video_index),
                times - times[0],
                track.observations,
                compute_behaviour_features(spans).astype(np.float32),
                measure_wander(spans),
                groups,
                weights * is_reliable,
            )
        )
    return ObservationTable.from_tables(track_tables)


def _label_track(
    track: RecordedTrack, source: VideoSource, recording: Recording
) -> tuple[IndexArray, NDArray[np.bool_]]:
    """Return the group of each observation, and whether that label is reliable."""
    is_reliable = track.groups == track.group
    if track.group != BACKGROUND:
        return track.groups, is_reliable
    last_observation = Observation[float](*track.observations[-1])
    if last_observation.has_moved and source.kind == "flight" and np.isinf(recording.first_times).all():
        return np.full_like(track.groups, BIRD), is_reliable  # an insect, which has no annotation
    # Real footage has small birds without annotations.
    may_be_bird = (
        source.kind in ("clip", "degraded")
        and last_observation.has_moved
        and last_observation.clear_background_score > 0.4
    )
    return track.groups, is_reliable & (is_reliable.mean() >= MIN_BACKGROUND_FRACTION and not may_be_bird)
