"""The fit of the memory of false alarms, on constructed tracks whose signatures are points in a plane."""

import numpy as np
import pytest

from edge_node.decision.model import load_default_decision_model
from skypicket.lab.learning.comparison import build_comparison
from skypicket.lab.learning.exemplars import MAX_THRESHOLD, fit_memory
from skypicket.lab.learning.replay import UNLABELLED, Decision, LabelledObject, ReplayResult
from skypicket.lab.learning.videos import ReplayVideo

MODEL = load_default_decision_model()
BIRD, DRONE, SECOND_DRONE = LabelledObject("bird"), LabelledObject("drone", 1), LabelledObject("drone", 2)


def make_track(target, position, probability=0.97, *, is_confirmed=True, start_time=1.0):
    signature = np.array([position.real, position.imag], float)
    return [
        Decision(
            start_time + step, 1.0 + step, target, probability, probability, is_confirmed, False, signature
        )
        for step in range(3)
    ]


def make_replay(*tracks, source="site"):
    drones = {track[0].target for track in tracks if track[0].target.label == "drone"}
    return ReplayVideo(source, "video", list), ReplayResult(list(tracks), drones)


def is_blocked(memory, position, probability=0.97):
    return probability < memory.find_thresholds(np.array([[position.real, position.imag]]))[0]


def test_only_a_similar_track_that_is_hardly_more_probable_is_blocked():
    memory = fit_memory(MODEL, [make_replay(make_track(BIRD, 0))])
    assert [is_blocked(memory, position) for position in (0, 0.8, 1.0)] == [True, True, False]
    assert not is_blocked(memory, 0, probability=0.99)


def test_track_that_differs_from_a_false_alarm_as_drones_do_is_not_blocked():
    drone_replay = make_replay(make_track(DRONE, 2), source="simulated")
    memory = fit_memory(MODEL, [make_replay(make_track(BIRD, 0)), drone_replay])
    assert [is_blocked(memory, position) for position in (0.6j, 0.6)] == [True, False]


def test_no_false_alarm_blocks_a_clear_drone():
    memory = fit_memory(MODEL, [make_replay(make_track(BIRD, 0, 0.9999))])
    assert memory.thresholds == [MAX_THRESHOLD]


@pytest.mark.parametrize("source", ["site", "footage", "simulated"])
@pytest.mark.parametrize("probability", [0.97, 0.5], ids=["alone", "confirmed by its swarm"])
def test_rehearsed_drone_is_not_blocked(source, probability):
    drone_replay = make_replay(make_track(DRONE, 0.5, probability), source=source)
    memory = fit_memory(MODEL, [make_replay(make_track(BIRD, 0)), drone_replay])
    assert is_blocked(memory, 0) and not is_blocked(memory, 0.5, probability)


def test_false_alarm_that_is_indistinguishable_from_a_drone_is_not_learned():
    assert fit_memory(MODEL, [make_replay(make_track(BIRD, 0)), make_replay(make_track(DRONE, 0.03))]) is None


@pytest.mark.parametrize(
    "replay",
    [
        make_replay(make_track(UNLABELLED, 0)),
        make_replay(make_track(UNLABELLED, 0) + make_track(BIRD, 0)[:1]),
        make_replay(make_track(BIRD, 0) + make_track(DRONE, 5)[:1], make_track(DRONE, 5)),
        make_replay(make_track(BIRD, 0), source="simulated"),
        make_replay(make_track(BIRD, 0, 0.1, is_confirmed=False), source="footage"),
    ],
    ids=["no outcome", "crosses a bird", "partly a drone", "simulated", "no alarm"],
)
def test_track_that_is_no_certain_false_alarm_is_not_learned(replay):
    assert fit_memory(MODEL, [replay]) is None


def test_second_round_keeps_the_first_and_shrinks_it_for_a_new_drone():
    first_replay = make_replay(make_track(BIRD, 0))
    model = MODEL.model_copy(update={"memory": fit_memory(MODEL, [first_replay])})
    assert fit_memory(model, [first_replay]) == model.memory
    blocked_drone = make_track(DRONE, 0.5, is_confirmed=False)
    memory = fit_memory(model, [make_replay(make_track(BIRD, 3)), make_replay(blocked_drone)])
    assert [is_blocked(memory, position) for position in (0, 0.5, 3)] == [True, False, True]


def test_comparison_lists_each_drone_and_false_alarm_that_changes():
    def make_pair(old_tracks, new_tracks):
        return *make_replay(*old_tracks), make_replay(*new_tracks)[1]

    drone, bird = make_track(DRONE, 0), make_track(BIRD, 0)
    quiet_drone = make_track(SECOND_DRONE, 0, is_confirmed=False)
    pairs = [
        make_pair([bird], []),
        make_pair([], [bird]),
        make_pair([drone], [drone, make_track(UNLABELLED, 0)]),
        make_pair([drone], [make_track(DRONE, 0, start_time=4)]),
        make_pair([quiet_drone], [make_track(SECOND_DRONE, 0)]),
        make_pair([drone, make_track(SECOND_DRONE, 0)], [drone, quiet_drone]),
    ]
    comparison = build_comparison(pairs, "0" * 64, skipped_count=0)
    assert [(change.kind, change.old_seconds, change.new_seconds) for change in comparison.changes] == [
        ("drone_lost", 1, None),
        ("drone_delayed", 1, 4),
        ("false_alarm_gained", None, 1),
        ("drone_gained", None, 1),
        ("false_alarm_removed", 1, None),
    ]
    (totals,) = comparison.totals
    assert (totals.old_drone_count, totals.new_drone_count) == (4, 4)
    assert comparison.describe_regressions() == "1 drone lost, 1 drone more than 2 s late"
