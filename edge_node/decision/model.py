"""The decision model's parameters, as a model file stores them, and its inference."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache, cached_property
from operator import is_none
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from edge_node.decision.behaviour import BEHAVIOUR_FEATURE_COUNT
from edge_node.decision.fusion import Evidence, compute_class_terms, compute_presence_terms
from edge_node.decision.measurements import BACKGROUND, Observation
from edge_node.decision.memory import FalseAlarmMemory, compute_signature_features
from shared.constants import MIN_SWARM_SIZE, Sensitivity
from shared.geometry import FloatArray

DEFAULT_DECISION_PATH = Path(__file__).parent.parent / "models" / "decision.json"

MIN_CONFIRMATION_AGE_SECONDS = 0.15  # No single observation confirms a track.
MIN_ADVISORY_AGE_SECONDS = 1.5
# An alarm or an advisory ends when the probability is this far below its threshold, as a ratio of odds.
RELEASE_ODDS_RATIO = 50
ADVISORY_RELEASE_ODDS_RATIO = 5
SWARM_ODDS_RATIO = 10  # Several tracks that are each this far below the threshold confirm one another.

Probability = Annotated[float, Field(gt=0, lt=1)]


class TrackState(IntEnum):
    QUIET = 0
    ADVISORY = 1
    CONFIRMED = 2


class Thresholds(BaseModel, frozen=True):
    """The drone probabilities above which a track is confirmed at each sensitivity, or is an advisory."""

    low: Probability
    normal: Probability
    high: Probability
    advisory: Probability

    def is_swarm_candidate(self, drone_probability: float, sensitivity: Sensitivity) -> bool:
        """Return True if a track would be confirmed together with others of its kind."""
        return _exceeds_threshold(drone_probability, getattr(self, sensitivity), SWARM_ODDS_RATIO)

    def get_next_state(
        self,
        state: TrackState,
        drone_probability: float,
        age_seconds: float,
        candidate_count: int,
        sensitivity: Sensitivity,
        *,
        is_blocked: bool = False,
    ) -> TrackState:
        """Return the state of a track after an observation.

        `age_seconds` counts from its first observation. `candidate_count` is the number of other tracks of a
        similar size that are confirmed or swarm candidates. `is_blocked` prevents a new confirmation only.
        """
        is_confirmed = state == TrackState.CONFIRMED
        is_in_swarm = candidate_count + 1 >= MIN_SWARM_SIZE and self.is_swarm_candidate(
            drone_probability, sensitivity
        )
        is_sufficient = (age_seconds >= MIN_CONFIRMATION_AGE_SECONDS or is_confirmed) and _exceeds_threshold(
            drone_probability, getattr(self, sensitivity), RELEASE_ODDS_RATIO if is_confirmed else 1
        )
        if (is_in_swarm or is_sufficient) and (is_confirmed or not is_blocked):
            return TrackState.CONFIRMED
        odds_ratio = ADVISORY_RELEASE_ODDS_RATIO if state == TrackState.ADVISORY else 1
        if age_seconds >= MIN_ADVISORY_AGE_SECONDS and _exceeds_threshold(
            drone_probability, self.advisory, odds_ratio
        ):
            return TrackState.ADVISORY
        return TrackState.QUIET


class BehaviourNetwork(BaseModel, frozen=True):
    """A perceptron with one tanh layer. The last row of each matrix is its bias."""

    hidden: list[list[FiniteFloat]] = Field(repr=False)
    output: list[list[FiniteFloat]] = Field(repr=False)

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        unit_count = len(self.output) - 1
        row_lengths = [len(row) for row in (*self.hidden, *self.output)]
        if row_lengths != [unit_count] * (BEHAVIOUR_FEATURE_COUNT + 1) + [BACKGROUND] * (unit_count + 1):
            raise ValueError(f"expected {BEHAVIOUR_FEATURE_COUNT} inputs and {BACKGROUND} outputs")
        return self

    @cached_property
    def _matrices(self) -> tuple[FloatArray, FloatArray]:
        return np.array(self.hidden), np.array(self.output)

    def compute_activations(self, features: FloatArray) -> FloatArray:
        """Return the hidden layer's outputs (N, units) for behaviour `features`."""
        hidden, _ = self._matrices
        return np.asarray(np.tanh(features @ hidden[:-1] + hidden[-1]))

    def score_behaviour(self, features: FloatArray) -> FloatArray:
        """Return the log probabilities (N, 3) of drone, bird and aircraft for behaviour `features`."""
        _, output = self._matrices
        logits = self.compute_activations(features) @ output[:-1] + output[-1]
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


class DecisionModel(BaseModel, frozen=True):
    """What `skypicket calibrate` fits and `learn` remembers. Weights are keyed by the terms of `fusion`."""

    behaviour: BehaviourNetwork
    presence_weights: dict[str, FiniteFloat]
    class_weights: dict[str, FiniteFloat]
    thresholds: Thresholds
    memory: FalseAlarmMemory | None = Field(default=None, exclude_if=is_none)

    @model_validator(mode="after")
    def _validate_term_names(self) -> Self:
        ones, scores = np.ones(1), np.zeros((1, BACKGROUND))
        observations = Observation[FloatArray](*[ones] * len(Observation._fields))
        evidence = Evidence(observations, ones, ones, scores, scores, np.zeros((1, 9)))
        for weights, terms in (
            (self.presence_weights, compute_presence_terms(evidence)),
            (self.class_weights, compute_class_terms(evidence)),
        ):
            if names := weights.keys() ^ terms.keys():
                raise ValueError(f"missing or unknown weights: {', '.join(sorted(names))}")
        return self

    def validate_embeddings(self, embeddings: FloatArray | None) -> None:
        """Raise ValueError unless the crop classifier's `embeddings` (1, length) fit any `memory`."""
        if not self.memory:
            return
        if embeddings is None:
            raise ValueError("the decision model has a memory, but the crop classifier outputs no embeddings")
        activations = self.behaviour.compute_activations(np.zeros((1, BEHAVIOUR_FEATURE_COUNT)))
        self.memory.find_thresholds(compute_signature_features(embeddings, activations, np.ones(1)))

    def compute_probabilities(self, evidence: Evidence) -> FloatArray:
        """Return the calibrated probabilities of shape (N, 4), in the order of `GROUP_NAMES`."""
        log_odds = _sum_terms(compute_presence_terms(evidence), self.presence_weights)[:, None]
        logits = _sum_terms(compute_class_terms(evidence), self.class_weights)
        presence = np.exp(-np.logaddexp(0, -log_odds))
        conditional_probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        return np.hstack([conditional_probabilities * presence, 1 - presence])


@cache
def load_default_decision_model() -> DecisionModel:
    """Return the decision model for a model file that has none."""
    return DecisionModel.model_validate_json(DEFAULT_DECISION_PATH.read_bytes())


def _exceeds_threshold(probability: float, threshold: float, odds_ratio: float) -> bool:
    """Return True if the odds of `probability`, multiplied by `odds_ratio`, exceed those of `threshold`."""
    return bool(probability * (1 - threshold) * odds_ratio > threshold * (1 - probability))


def _sum_terms(terms: Mapping[str, FloatArray], weights: Mapping[str, float]) -> FloatArray:
    return np.asarray(np.stack(list(terms.values()), axis=-1) @ [weights[name] for name in terms])
