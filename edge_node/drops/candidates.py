"""Links the blobs under one drone into paths that may be falls.

Offsets are from the drone's centre, in lengths of the drone, as x + yj with y downwards. A released object
starts with the drone's velocity, so its offset grows roughly with the square of the time.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from edge_node.drops.ballistics import MAX_FALL_SECONDS, MAX_SLOPE, MIN_FALL_SECONDS
from edge_node.drops.observations import FallPoint, Observation

MIN_FALL_LENGTHS = 2.5
MAX_PATHS_PER_FRAME = 2  # Those of the strongest blobs. It bounds the cost in clutter.
MIN_HITS = 6
MIN_HIT_FRACTION = 0.5
HIT_PROBABILITY = 0.8
CHANCE_FACTOR = 2  # Blobs cluster, so one is in a gate by chance more often than their density implies.
MIN_LOG_LIKELIHOOD_RATIO = 13.0

_RELEASE_DEPTHS, _FALL_DURATIONS = (
    grid.ravel() for grid in np.meshgrid(np.arange(-0.4, 2.1, 0.6), np.geomspace(0.35, MAX_FALL_SECONDS, 24))
)


def iter_candidate_paths(
    observations: Sequence[Observation], *, drone_length: float, search_area: float
) -> Iterator[list[FallPoint]]:
    """Yield the paths that lead from the drone to a blob of the last of `observations`, and are not chance.

    `drone_length` is in pixels, and `search_area` in square lengths.
    """
    end_offsets = [
        offset
        for offset in list_blob_offsets(observations[-1], drone_length)
        if offset.imag >= max(MIN_FALL_LENGTHS, abs(offset.real) / MAX_SLOPE)
    ]
    if not end_offsets or len(observations) < MIN_HITS:
        return
    gate_radius = get_gate_radius(drone_length)
    recent_offsets = [
        (observations[-1].time - observation.time, list_blob_offsets(observation, drone_length))
        for observation in observations[-2:-5:-1]
    ]
    moving_offsets = (
        offset for offset in end_offsets if _has_predecessors(offset, recent_offsets, gate_radius)
    )
    if end_offsets := list(itertools.islice(moving_offsets, MAX_PATHS_PER_FRAME)):
        linker = _BlobLinker(observations, drone_length, search_area)
        yield from filter(None, map(linker.find_path, end_offsets))


def list_blob_offsets(observation: Observation, drone_length: float) -> list[complex]:
    return [(blob.centre - observation.drone_centre) / drone_length for blob in observation.blobs]


def get_gate_radius(drone_length: float) -> float:
    """Return the greatest distance, in lengths, of a blob from a path that it belongs to."""
    return 0.22 + 2.5 / drone_length


def _has_predecessors(
    end_offset: complex, recent_offsets: Sequence[tuple[float, list[complex]]], gate_radius: float
) -> bool:
    """Return True if blobs of two recent frames lead to `end_offset` at one velocity, away from the drone.

    `recent_offsets` has each frame's age and offsets, youngest first. This test rejects most rain, foliage
    and noise, at a small fraction of the cost of `_BlobLinker`.
    """
    min_speed, max_speed = (end_offset.imag - 1) / MAX_FALL_SECONDS, 2 * end_offset.imag / MIN_FALL_SECONDS
    slope = end_offset.real / end_offset.imag
    velocities = [
        (age, velocity)
        for age, offsets in recent_offsets
        for offset in offsets
        if min_speed < (velocity := (end_offset - offset) / age).imag < max_speed
        and abs(velocity.real - slope * velocity.imag) < gate_radius / age + 0.2 * velocity.imag
    ]
    return any(
        age < other_age and abs(velocity - other_velocity) < gate_radius / age + 0.15 * velocity.imag
        for (age, velocity), (other_age, other_velocity) in itertools.combinations(velocities, 2)
    )


class _BlobLinker:
    """Scores a grid of falls against all the blobs of `observations`."""

    def __init__(self, observations: Sequence[Observation], drone_length: float, search_area: float) -> None:
        self._observations = observations
        self._gate_radius = get_gate_radius(drone_length)
        self._ages = observations[-1].time - np.array([observation.time for observation in observations])
        blob_counts = np.array([len(observation.blobs) for observation in observations])
        self._frame_indices = np.repeat(np.arange(len(observations)), blob_counts)
        self._offsets = np.array(
            [
                offset
                for observation in observations
                for offset in list_blob_offsets(observation, drone_length)
            ]
        )
        self._ranks = (
            np.arange(len(self._offsets)) - (blob_counts.cumsum() - blob_counts)[self._frame_indices]
        )
        # Only stronger blobs compete with a blob, so faint rain does not devalue a distinct object.
        chances = CHANCE_FACTOR * (self._ranks + 1) * math.pi * self._gate_radius**2 / search_area
        self._log_likelihood_ratios = np.log(HIT_PROBABILITY / chances.clip(0.01, 0.5))

    def find_path(self, end_offset: complex) -> list[FallPoint]:
        """Return the blobs on the likeliest fall that ends at `end_offset`, or none if it may be chance."""
        line_distances = np.abs((self._offsets / end_offset).imag) * abs(end_offset)
        slack = _RELEASE_DEPTHS[-1] * abs(end_offset.real) / abs(end_offset)
        indices = np.flatnonzero(
            (line_distances < self._gate_radius + slack)
            & (self._offsets.imag <= end_offset.imag)
            & (self._ages[self._frame_indices] < MAX_FALL_SECONDS)
        )
        frame_indices = self._frame_indices[indices]
        occupied_frames, group_starts = np.unique(frame_indices, return_index=True)
        if len(occupied_frames) < MIN_HITS:
            return []
        # One row per hypothesis, one column per frame or per blob.
        progress = 1 - self._ages / _FALL_DURATIONS[:, None]
        starts = 1j * _RELEASE_DEPTHS[:, None]
        paths = starts + (end_offset - starts) * progress**2
        errors = np.abs(paths[:, frame_indices] - self._offsets[indices]) / self._gate_radius
        blob_scores = np.where(errors < 1, self._log_likelihood_ratios[indices] - errors**2, -np.inf)
        frame_scores = np.full(paths.shape, -np.inf)
        frame_scores[:, occupied_frames] = np.maximum.reduceat(blob_scores, group_starts, axis=1)
        is_expected = ((paths - starts).imag > 0.3) & (progress > 0) & (paths.imag > 0.7)
        is_hit = np.isfinite(frame_scores) & is_expected

        scores = np.where(is_hit, frame_scores, is_expected * math.log(1 - HIT_PROBABILITY)).sum(axis=1)
        scores[end_offset.imag - _RELEASE_DEPTHS < MIN_FALL_LENGTHS] = -np.inf
        best = int(scores.argmax())
        min_hit_count = max(MIN_HITS, MIN_HIT_FRACTION * is_expected[best].sum())
        is_unbroken = is_hit[best, -4:].sum() >= 3
        if scores[best] < MIN_LOG_LIKELIHOOD_RATIO or is_hit[best].sum() < min_hit_count or not is_unbroken:
            return []
        is_on_path = is_hit[best, frame_indices] & (blob_scores[best] >= frame_scores[best, frame_indices])
        observations = [self._observations[index] for index in frame_indices[is_on_path]]
        return [
            FallPoint(observation, *observation.blobs[rank])
            for observation, rank in zip(observations, self._ranks[indices[is_on_path]], strict=True)
        ]
