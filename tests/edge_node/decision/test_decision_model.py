"""Tests of the decision model's thresholds and of the validation of its parameters."""

import pytest
from pydantic import ValidationError

from edge_node.decision.model import DecisionModel, Thresholds, TrackState, load_default_decision_model

QUIET, ADVISORY, CONFIRMED = TrackState
THRESHOLDS = Thresholds(low=0.95, normal=0.85, high=0.7, advisory=0.6)


def run_states(probabilities, *, age_seconds=5, candidate_count=0, sensitivity="normal"):
    states = [QUIET]
    for probability in probabilities:
        states.append(
            THRESHOLDS.get_next_state(states[-1], probability, age_seconds, candidate_count, sensitivity)
        )
    return states[1:]


def test_advisory_and_alarm_have_hysteresis():
    assert run_states([0.5, 0.65, 0.4, 0.1, 0.4]) == [QUIET, ADVISORY, ADVISORY, QUIET, QUIET]
    assert run_states([0.65, 0.9, 0.3, 0.01, 0.3]) == [ADVISORY, CONFIRMED, CONFIRMED, QUIET, QUIET]


def test_sensitivity_selects_the_threshold():
    states = [run_states([0.8, 0.9], sensitivity=sensitivity) for sensitivity in ("low", "normal", "high")]
    assert states == [[ADVISORY, ADVISORY], [ADVISORY, CONFIRMED], [CONFIRMED, CONFIRMED]]


def test_first_observation_confirms_only_a_member_of_a_swarm():
    assert run_states([0.99], age_seconds=0) == [QUIET]
    assert run_states([0.3, 0.45], age_seconds=0, candidate_count=2) == [QUIET, CONFIRMED]


def test_blocked_track_is_an_advisory_even_in_a_swarm_but_a_confirmed_one_stays_confirmed():
    states = [THRESHOLDS.get_next_state(state, 0.9, 5, 2, "normal", is_blocked=True) for state in TrackState]
    assert states == [ADVISORY, ADVISORY, CONFIRMED]


def test_brief_track_is_no_advisory():
    assert run_states([0.8], age_seconds=1) == [QUIET]


@pytest.mark.parametrize(
    ("corrupt_values", "expected_message"),
    [
        (lambda values: values["class_weights"].pop("swarm"), "missing or unknown weights: swarm"),
        (lambda values: values["presence_weights"].update(bias=float("nan")), "finite number"),
        (lambda values: values["behaviour"]["hidden"].pop(), "inputs and 3 outputs"),
        (lambda values: values["thresholds"].update(normal=1), "less than 1"),
    ],
)
def test_invalid_parameters_are_rejected(corrupt_values, expected_message):
    values = load_default_decision_model().model_dump()
    corrupt_values(values)
    with pytest.raises(ValidationError, match=expected_message):
        DecisionModel.model_validate(values)
