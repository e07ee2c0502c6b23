"""Tests of the tracker on synthetic detections."""

import numpy as np
import pytest

from edge_node.tracking.tracker import Tracker, TrackerConfig
from shared.geometry import make_centred_boxes

MAX_ACTIVE_TRACKS = TrackerConfig().max_active_tracks


def track_points(tracker, time, points, *, side=10.0, score=0.9, is_searched=True):
    """Update `tracker` with a detection at each of `points`, and return each one's track id or None."""
    points = np.reshape(points, (-1, 2)).astype(float)
    boxes = make_centred_boxes(points, np.ones_like(points) * np.reshape(side, (-1, 1)))
    matches = tracker.update_tracks(time, boxes, np.ones(len(points)) * score, lambda track: is_searched)
    track_ids = {index: track.id for track, index in matches.items()}
    return [track_ids.get(index) for index in range(len(points))]


@pytest.mark.parametrize("rate", [10, 30, 240])
@pytest.mark.parametrize("seed", range(5))
def test_small_fast_turning_object_is_one_track_at_any_frame_rate(rate, seed):
    rng, tracker, times = np.random.default_rng(seed), Tracker(), np.arange(3 * rate) / rate
    angles = rng.uniform(0, 6) + 0.8 * times
    path = 400 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.5, (len(times), 2))
    assert {track_points(tracker, time, point)[0] for time, point in zip(times, path, strict=True)} == {1}
    assert abs(tracker.tracks[0].kalman_state.velocity) == pytest.approx(320, rel=0.15)


@pytest.mark.parametrize("seed", range(10))
def test_swarm_keeps_track_ids_through_crossings_and_dropouts(seed):
    rng, tracker = np.random.default_rng(seed), Tracker()
    start_positions = np.array([(x, y) for x in range(0, 500, 100) for y in range(0, 400, 100)], float)
    velocities = rng.uniform(-90, 90, start_positions.shape)
    track_id_sets = [set() for _ in start_positions]
    for index in range(90):
        visible_indices = rng.permutation(
            np.flatnonzero((rng.random(len(start_positions)) > 0.1) | (index < 5))
        )
        points = (start_positions + velocities * index / 30 + rng.normal(0, 0.3, start_positions.shape))[
            visible_indices
        ]
        for object_index, track_id in zip(
            visible_indices, track_points(tracker, index / 30, points), strict=True
        ):
            track_id_sets[object_index].add(track_id)
    assert sum(len(track_id_set) == 1 for track_id_set in track_id_sets) >= 18


def test_track_survives_short_occlusion_but_not_long_one():
    tracker = Tracker()
    for index in range(300):
        is_hidden = 60 <= index < 80 or 120 <= index < 290
        track_ids = track_points(tracker, index / 30, [] if is_hidden else [3 * index, 50])
        assert track_ids == ([] if is_hidden else [1] if index < 120 else [2])


def test_unsearched_track_is_not_lost():
    tracker = Tracker()
    for index in range(100):
        track_points(tracker, index / 30, [50, 50] if index < 10 else [], is_searched=index < 10)
    assert track_points(tracker, 4, [50, 50]) == [1]


def test_low_score_detection_continues_track_but_does_not_start_one():
    tracker = Tracker()
    assert track_points(tracker, 0, [50, 50], score=0.15) == [None]
    assert track_points(tracker, 0.03, [50, 50]) == track_points(tracker, 0.06, [51, 50], score=0.15) == [1]


def test_stale_track_does_not_take_detection_from_current_track():
    tracker = Tracker()
    for index in range(30):
        track_points(
            tracker, index / 30, [[100, 50], [140, 50]] if index < 10 else [100, 50], is_searched=False
        )
    assert track_points(tracker, 1, [[100, 50], [92, 50]], is_searched=False)[0] == 1


def test_stationary_track_is_evicted_at_capacity():
    tracker = Tracker()
    track_points(
        tracker, 0, [[200 * (index % 20), 200 * (index // 20)] for index in range(MAX_ACTIVE_TRACKS)]
    )
    assert track_points(tracker, 0.01, [100, 100], is_searched=False) == [None]
    tracker.set_stationary(tracker.tracks[5], True)
    assert track_points(tracker, 0.02, [100, 100], is_searched=False) == [MAX_ACTIVE_TRACKS + 1]


@pytest.mark.parametrize("seed", range(8))
def test_tracks_keep_ids_after_merging_into_one_detection(seed):
    rng, tracker = np.random.default_rng(seed), Tracker()
    for index in range(150):
        points = np.array([[0.5 * index, 50], [80 - 0.5 * index, 52]]) + rng.normal(0, 0.3, (2, 2))
        is_merged = abs(points[0, 0] - points[1, 0]) < 9
        track_ids = track_points(tracker, index / 25, points.mean(axis=0) if is_merged else points)
    assert track_ids == [1, 2]


def track_sequence(tracker, frames, start_index=0, **options):
    """Track each list of points in `frames` at 30 fps, and return the last frame's track ids."""
    return [
        track_points(tracker, index / 30, points, **options)
        for index, points in enumerate(frames, start_index)
    ][-1]


@pytest.mark.parametrize("rate", [5, 30])
def test_hidden_track_is_predicted_through_slow_crossing(rate):
    rng, tracker, hidden_errors = np.random.default_rng(0), Tracker(), []
    for time in np.arange(10 * rate) / rate:
        points = np.array([[50, 50], [20 + 6 * time, 51]]) + rng.normal(0, 0.3, (2, 2))
        track_ids = track_points(tracker, time, points[:1] if abs(points[1, 0] - 50) < 8 else points)
        hidden_errors += [
            abs(track.kalman_state.position - complex(*points[1]))
            for track in tracker.tracks
            if track.is_hidden
        ]
    assert track_ids == [1, 2]
    assert len(hidden_errors) > rate
    assert max(hidden_errors) < 5


@pytest.mark.parametrize("jump", [(25, 0), (-60, 35)])
def test_swarm_keeps_track_ids_through_unmeasured_pan(jump):
    tracker, points = Tracker(), np.array([(x, y) for x in range(0, 300, 50) for y in range(0, 200, 50)])
    points = points + np.random.default_rng(0).normal(0, 8, points.shape)
    expected_ids = track_sequence(tracker, [points] * 20)
    assert track_sequence(tracker, [points + jump], 20) == expected_ids


@pytest.mark.parametrize(("gap_frame_count", "jump"), [(0, 90), (60, 200)])
def test_single_track_is_reacquired_after_unmeasured_pan(gap_frame_count, jump):
    tracker = Tracker()
    assert track_sequence(tracker, [[50, 50]] * 60 + [[]] * gap_frame_count + [[50 + jump, 50]] * 3) == [1]
    assert len(tracker.tracks) == 1
    assert tracker.tracks[0].unknown_camera_motion_count == 1


@pytest.mark.parametrize(
    ("point", "options"),
    [([600, 50], {}), ([150, 50], {"side": 40}), ([150, 50], {"score": 0.45})],
    ids=["distant", "larger", "lower score"],
)
def test_dissimilar_object_does_not_continue_missed_track(point, options):
    tracker = Tracker()
    track_sequence(tracker, [[50, 50]] * 60 + [[]] * 30)
    assert track_sequence(tracker, [point] * 5, 90, **options) == [2]


def test_object_seen_beside_track_does_not_continue_it():
    drone, clutter = [50, 50], [100, 50]
    frames = [[drone]] * 30 + [[drone, clutter]] * 2 + [[drone]] * 30 + [[]] * 5 + [[clutter]] * 5
    assert track_sequence(Tracker(), frames) == [3]


def test_track_on_weak_clutter_returns_to_its_object():
    tracker = Tracker()
    track_sequence(tracker, [[50, 50]] * 60)
    track_sequence(tracker, [[50, 50]] * 20, 60, score=0.2)
    assert track_sequence(tracker, [[[50, 50], [90, 50]]] * 5, 80, score=[0.2, 0.9]) == [None, 1]


@pytest.mark.parametrize("sides", [(60, 15), (15, 60)], ids=["part of object", "box around object"])
def test_nested_detection_does_not_start_second_track(sides):
    tracker = Tracker()
    track_sequence(tracker, [[100, 100]] * 20, side=sides[0])
    assert track_sequence(tracker, [[[100, 100], [118, 100]]] * 20, 20, side=sides) == [1, None]


def test_track_follows_detections_that_alternate_between_object_and_part():
    tracker = Tracker()
    sides = [80 if index % 10 < 7 else 25 for index in range(60)]
    assert {
        track_points(tracker, index / 30, [100, 100], side=side)[0] for index, side in enumerate(sides)
    } == {1}


def test_drone_in_front_of_large_clutter_gets_its_own_track():
    tracker = Tracker()
    track_sequence(tracker, [[100, 100]] * 20, side=120, score=0.5)
    frames = [[[100, 100], [120, 110]]] * 20
    assert track_sequence(tracker, frames, 20, side=[120, 10], score=[0.5, 0.9]) == [1, 2]
