"""Matching of detections to tracks by likelihood: a small, fast box never overlaps its previous one."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_node.tracking.track import Track
from shared.matching import solve_assignment

MIN_NESTING_SIDE_PIXELS = 9  # The detector does not resolve two objects within this.


@dataclass(frozen=True, kw_only=True)
class AssociationConfig:
    """The cost of a match. Its unit is the negative log of a likelihood per square length."""

    max_cost: float = 11.0
    """Cost above which a pair stays unmatched. Higher values give fewer new tracks and more mismatches."""
    steady_motion_probability: float = 0.7
    """Weight (0 to 1) of the steady filter's likelihood. The agile filter has the rest."""
    occluded_steady_motion_probability: float = 0.97
    """Replaces that weight during an occlusion, when the agile filter may be following the other object."""
    occluded_position_std_lengths: float = 0.15
    """Extra position error of a detection during an occlusion."""

    size_cost_weight: float = 3.0
    """Cost per unit of absolute log ratio of the widths, and of the heights."""
    size_padding_pixels: float = 4
    """Added to sizes before they are compared, so that one pixel is no large change for a small object."""
    max_size_change_ratio: float = 2.4
    """A detection whose width or height differs by this factor matches only if the boxes are nested."""
    score_cost_weight: float = 2
    """Cost per unit of difference between the scores of the detection and the track."""

    miss_cost: float = 1.2
    """Cost per miss until the track coasts. Without it, two tracks take turns on one detection."""
    immature_cost: float = 1.5
    """Extra cost for a track that is not mature, so that it does not take over an older track's object."""
    unsearched_cost: float = 2.5
    """Extra cost for a track that no ROI covered. Higher values favour the tracks that were searched for."""

    reacquisition_radius_lengths: float = 8
    """How far from a missed track a new one can continue it, after 1 s. The radius starts at half of this."""
    pan_reacquisition_radius_pixels: float = 300
    """Lower bound of that radius while no other track shows that the camera has not panned."""
    max_reacquisition_size_ratio: float = 2.0
    """Largest ratio of the two tracks' sizes."""
    max_reacquisition_score_difference: float = 0.35
    """Largest difference of their mean scores, so that clutter does not continue a drone, nor the reverse."""


class Measurement(NamedTuple):
    """One detection. Points are x + yj and sizes are width + height j, in pixels."""

    centre: complex
    size: complex
    score: float


class PointIndex:
    """Range queries on points (x + yj), so that the cost per track does not grow with the track count."""

    def __init__(self, points: Sequence[complex]) -> None:
        self.points = points
        x_values = [point.real for point in points]
        self._indices = sorted(range(len(points)), key=x_values.__getitem__)
        self._x_values = sorted(x_values)

    def find_indices(self, centre: complex, radius: float) -> list[int]:
        """Return the indices of the points that are closer to `centre` than `radius`."""
        x, points = centre.real, self.points
        start, stop = bisect_left(self._x_values, x - radius), bisect_left(self._x_values, x + radius)
        return [index for index in self._indices[start:stop] if abs(points[index] - centre) < radius]


def are_nested(offset: complex, first_size: complex, second_size: complex) -> bool:
    """Return True if two boxes, whose centres differ by `offset`, are close enough to be one object."""
    width = max(first_size.real, second_size.real, MIN_NESTING_SIDE_PIXELS)
    height = max(first_size.imag, second_size.imag, MIN_NESTING_SIDE_PIXELS)
    return abs(offset.real) < width / 2 and abs(offset.imag) < height / 2


def match_detections(
    config: AssociationConfig,
    time: float,
    tracks: Sequence[Track],
    searched_tracks: Collection[Track],
    measurements: Sequence[Measurement],
    centre_index: PointIndex,
    activation_threshold: float,
) -> dict[Track, int]:
    """Return the index in `measurements` of each track in the minimum-cost assignment.

    `centre_index` holds the measurements' centres. A coasting track matches only a score that reaches its own
    or `activation_threshold`.
    """
    costs: dict[tuple[int, int], float] = {}
    for track_index, track in enumerate(tracks):
        variances = track.predict_innovation_variances(time)
        radius = track.compute_gate_radius(variances[0]) + track.longest_side / 2
        position = track.kalman_state.predict_position(time)
        steady_position = track.steady_state.predict_position(time)
        if track.is_occluded:
            radius += abs(steady_position - position)
        min_score = min(activation_threshold, track.score) if track.is_coasting else 0
        prior_cost = _compute_prior_cost(config, track, track in searched_tracks)
        for index in centre_index.find_indices(position, radius):
            centre, size, score = measurements[index]
            if score >= min_score:
                costs[track_index, index] = (
                    prior_cost
                    + _compute_motion_cost(
                        config, track, centre - position, centre - steady_position, variances
                    )
                    + _compute_size_cost(config, track, centre - position, size)
                    + config.score_cost_weight * abs(score - track.score)
                )
    return {tracks[row]: column for row, column in _solve_sparse_assignment(costs, config.max_cost)}


def match_successors(
    config: AssociationConfig,
    time: float,
    tracks: Sequence[Track],
    new_tracks: Sequence[Track],
    deleted_tracks: Sequence[Track],
) -> list[tuple[Track, Track]]:
    """Return pairs of a missed one of `tracks` and the one of `new_tracks` that is probably its object.

    The new track must be near the other's predicted position or its last one: an unmeasured pan makes the
    prediction wrong, and a pan-tilt unit keeps its target in one position. It must also have appeared after
    the other's last strong hit. At the position of one of `deleted_tracks`, that track's start time counts:
    clutter that is detected intermittently must not inherit a drone's track.
    """
    missed_tracks = [track for track in tracks if track.is_reacquirable]
    is_pan_possible = not any(track.is_mature and not track.is_reacquirable for track in tracks)
    min_radius = config.pan_reacquisition_radius_pixels * is_pan_possible
    costs, padding = {}, config.size_padding_pixels
    for column, new_track in enumerate(new_tracks):
        position = new_track.kalman_state.position
        first_seen_time = min(
            track.start_time
            for track in (new_track, *deleted_tracks)
            if are_nested(position - track.kalman_state.position, new_track.size, track.size)
        )
        for row, track in enumerate(missed_tracks):
            size_ratio = (new_track.longest_side + padding) / (track.longest_side + padding)
            if (
                max(size_ratio, 1 / size_ratio) < config.max_reacquisition_size_ratio
                and abs(new_track.mean_score - track.mean_score) < config.max_reacquisition_score_difference
                and track.last_strong_hit_time < first_seen_time
            ):
                distance = min(
                    abs(position - track.steady_state.predict_position(time)),
                    abs(position - track.measured_position),
                )
                growth = (1 + min(time - track.last_strong_hit_time, 1)) / 2
                radius = max(config.reacquisition_radius_lengths * track.motion_length, min_radius)
                costs[row, column] = distance / (radius * growth)
    pairs = _solve_sparse_assignment(costs, max_cost=1)
    return [(missed_tracks[row], new_tracks[column]) for row, column in pairs]


def _compute_prior_cost(config: AssociationConfig, track: Track, is_searched: bool) -> float:
    max_miss_count = track.config.min_misses_to_coast
    return (
        config.miss_cost * (max_miss_count if track.is_hidden else min(track.miss_count, max_miss_count))
        + config.immature_cost * (not track.is_mature)
        + config.unsearched_cost * (not is_searched)
    )


def _compute_motion_cost(
    config: AssociationConfig,
    track: Track,
    agile_offset: complex,
    steady_offset: complex,
    variances: tuple[float, float],
) -> float:
    """Return the negative log-likelihood of a detection's offsets from the two filters' predictions.

    Each has a Student's t-distribution with four degrees of freedom, because box errors have heavy tails.
    """
    (agile_variance, steady_variance), weight = variances, config.steady_motion_probability
    if track.is_occluded:
        weight = config.occluded_steady_motion_probability
        steady_variance += (config.occluded_position_std_lengths * track.longest_side) ** 2
    agile_density = (1 + abs(agile_offset) ** 2 / (4 * agile_variance)) ** -3 / agile_variance
    steady_density = (1 + abs(steady_offset) ** 2 / (4 * steady_variance)) ** -3 / steady_variance
    return -math.log((weight * steady_density + (1 - weight) * agile_density) * track.motion_length**2)


def _compute_size_cost(config: AssociationConfig, track: Track, offset: complex, size: complex) -> float:
    padding = config.size_padding_pixels
    width_change = abs(math.log((size.real + padding) / (track.size.real + padding)))
    height_change = abs(math.log((size.imag + padding) / (track.size.imag + padding)))
    # The detector can alternate between a large object and a part of it.
    if max(width_change, height_change) > math.log(config.max_size_change_ratio) and (
        track.is_coasting or track.is_stationary or not are_nested(offset, size, track.size)
    ):
        return math.inf
    return config.size_cost_weight * (width_change + height_change)


def _solve_sparse_assignment(
    costs: Mapping[tuple[int, int], float], max_cost: float
) -> list[tuple[int, int]]:
    """Return the minimum-cost (row, column) pairs. Only pairs that compete are passed to the solver."""
    pairs = [pair for pair, cost in costs.items() if cost < max_cost]
    row_counts, column_counts = Counter([row for row, _ in pairs]), Counter([column for _, column in pairs])
    matched_pairs, competing_pairs = list[tuple[int, int]](), list[tuple[int, int]]()
    for pair in pairs:
        is_competing = row_counts[pair[0]] > 1 or column_counts[pair[1]] > 1
        (competing_pairs if is_competing else matched_pairs).append(pair)
    if competing_pairs:
        rows, columns = (sorted(set(indices)) for indices in zip(*competing_pairs, strict=True))
        row_ranks, column_ranks = (
            {index: rank for rank, index in enumerate(axis)} for axis in (rows, columns)
        )
        matrix = np.full((len(rows), len(columns)), np.inf)
        for row, column in competing_pairs:
            matrix[row_ranks[row], column_ranks[column]] = costs[row, column]
        solution = solve_assignment(matrix, matrix < max_cost, max_cost=max_cost)
        matched_pairs += [(rows[row], columns[column]) for row, column in solution]
    return matched_pairs
