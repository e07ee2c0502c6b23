"""Averages a track's observations over time, and turns the averages into the terms of two logistic models.

The presence model separates flying objects from background, and the class model separates drones, birds and
aircraft. Each has few terms, and only a bias may have a negative weight: more evidence never counts against.
"""

import math
from typing import NamedTuple

import numpy as np

from edge_node.decision.measurements import (
    AIRCRAFT,
    BACKGROUND,
    BIRD,
    CROP_COLUMNS,
    DETECTOR_COLUMNS,
    DRONE,
    Observation,
)
from shared.geometry import FloatArray

APPEARANCE_TIME_CONSTANT_SECONDS, BEHAVIOUR_TIME_CONSTANT_SECONDS = 2.0, 6.0
INITIAL_STEP_SECONDS, MAX_STEP_SECONDS = 0.2, 0.8  # for which the first and any later observation count
HALF_MATURITY_SECONDS = 0.3
# Networks are overconfident at unfamiliar sites, so the difference between 99.9% and 99.999% is ignored.
MIN_PROBABILITY = 1e-3
FULL_SWARM_COUNT = 3
LARGE_SIDE_RANGE_PIXELS = (16, 40)


class Evidence(NamedTuple):
    """The inputs of the terms for N observations. Arrays of scores have shape (N, 3), by group."""

    observations: Observation[FloatArray]
    age_seconds: FloatArray
    wander: FloatArray
    behaviour_scores: FloatArray
    mean_behaviour_scores: FloatArray
    mean_appearance: FloatArray  # moving averages of `compute_appearance`


class MovingAverage:
    """An exponentially weighted mean of one track's values, which arrive at uneven times."""

    def __init__(self, time_constant_seconds: float) -> None:
        self._time_constant_seconds = time_constant_seconds
        self._time: float | None = None
        self._weight = 0.0
        self._mean: FloatArray = np.zeros(())

    def add_values(self, time: float, values: FloatArray) -> FloatArray:
        """Return the mean after adding `values`. Each call must have a later `time`."""
        step = INITIAL_STEP_SECONDS if self._time is None else min(time - self._time, MAX_STEP_SECONDS)
        self._time = time
        self._weight = self._weight * math.exp(-step / self._time_constant_seconds) + step
        self._mean = self._mean + (values - self._mean) * (step / self._weight)
        return self._mean


def compute_appearance(observations: FloatArray) -> FloatArray:
    """Return the values (N, 9) of `observations` that are averaged over time.

    They are three class scores and a presence score of the crop classifier, the same of the detector, and
    the wobble.
    """
    columns = []
    for network_columns in (CROP_COLUMNS, DETECTOR_COLUMNS):
        probabilities = np.exp(observations[:, network_columns])
        presence = probabilities[:, :BACKGROUND].sum(axis=1, keepdims=True)
        columns += [
            np.log(probabilities[:, :BACKGROUND] / presence + MIN_PROBABILITY),
            np.log((presence + MIN_PROBABILITY) / (probabilities[:, BACKGROUND:] + MIN_PROBABILITY)),
        ]
    wobble = Observation[FloatArray](*observations.T).wobble
    return np.column_stack([*columns, np.log1p(np.minimum(wobble, 1) / 0.05)])


def compute_presence_terms(evidence: Evidence) -> dict[str, FloatArray]:
    """Return the terms, each of shape (N,), of the log-odds that a track is a flying object."""
    observations, maturity = evidence.observations, _compute_maturity(evidence)
    crop_drone, _, _, crop_presence, _, _, _, detector_presence, wobble = evidence.mean_appearance.T
    has_moved, is_fixed = observations.has_moved, 1 - observations.has_moved
    clearness = observations.clear_background_score
    return {
        "bias": np.ones_like(maturity),
        "bias_mature": maturity * is_fixed,
        "crop": crop_presence * maturity,
        "crop_if_fixed": crop_presence * maturity * is_fixed,
        # Only a drone is likely to stay in one position.
        "crop_drone_if_fixed": crop_drone * maturity * is_fixed,
        "detector": detector_presence * maturity,
        "detector_if_fixed": detector_presence * maturity * is_fixed,
        "has_moved": has_moved,
        "clear_background": clearness,
        "clear_background_if_fixed": clearness * is_fixed,
        "wander_if_clear": np.log1p(np.minimum(evidence.wander, 1) / 0.05) * clearness * is_fixed,
        "wobble_if_cluttered": wobble * (1 - clearness) * is_fixed,
        "swarm": _compute_swarm_support(evidence),
    }


def compute_class_terms(evidence: Evidence) -> dict[str, FloatArray]:
    """Return the terms, each of shape (N, 3), of the logits of a flying object's group."""
    maturity = _compute_maturity(evidence)[:, None]
    crop_scores, detector_scores = evidence.mean_appearance[:, 0:3], evidence.mean_appearance[:, 4:7]
    # Each step rises from 0 at its size in pixels to 1 at twice that size.
    log_sides = np.log2(evidence.observations.longest_side)[:, None]
    from_4_px, from_8_px, from_16_px = ((log_sides - octave).clip(0, 1) for octave in (2, 3, 4))
    # A drone can fly any path, so behaviour counts against it only where appearance is uncertain.
    largeness = np.interp(log_sides, np.log2(LARGE_SIDE_RANGE_PIXELS), (0, 1))
    history_fraction = np.minimum(evidence.age_seconds / BEHAVIOUR_TIME_CONSTANT_SECONDS, 1)[:, None]
    drone_column, bird_column, _ = np.eye(3)[:, None] * np.ones_like(maturity)
    crop_support = drone_column * _compute_drone_support(crop_scores) * maturity
    return {
        "bias_drone": drone_column,
        "bias_drone_mature": drone_column * maturity,
        "bias_drone_from_8_px": drone_column * from_8_px,
        "bias_bird": bird_column,
        "crop": crop_scores * maturity,
        "crop_from_4_px": crop_scores * maturity * from_4_px,
        "crop_from_8_px": crop_scores * maturity * from_8_px,
        "crop_from_16_px": crop_scores * maturity * from_16_px,
        "crop_support": crop_support,
        "crop_support_from_8_px": crop_support * from_8_px,
        "detector": detector_scores * maturity,
        "behaviour": evidence.behaviour_scores * (1 - largeness),
        "mean_behaviour": evidence.mean_behaviour_scores * (1 - largeness) * history_fraction,
        "behaviour_support": drone_column
        * _compute_drone_support(evidence.mean_behaviour_scores)
        * largeness,
        "swarm": drone_column * _compute_swarm_support(evidence)[:, None],
    }


def compute_drone_log_odds(scores: FloatArray) -> FloatArray:
    """Return the log-odds (N,) of a drone for `scores` (N, 3): log probabilities up to a constant."""
    other_scores = np.logaddexp(scores[:, BIRD], scores[:, AIRCRAFT])
    return np.asarray(scores[:, DRONE] - other_scores)


def _compute_drone_support(scores: FloatArray) -> FloatArray:
    return np.maximum(compute_drone_log_odds(scores), 0)[:, None]


def _compute_maturity(evidence: Evidence) -> FloatArray:
    """Return a weight that grows with a track's age towards 1, so that no single observation decides."""
    observed_seconds = evidence.age_seconds + INITIAL_STEP_SECONDS
    return observed_seconds / (observed_seconds + HALF_MATURITY_SECONDS)


def _compute_swarm_support(evidence: Evidence) -> FloatArray:
    return np.minimum(evidence.observations.swarm_count / FULL_SWARM_COUNT, 1)
