"""Slew to cue in simulated time."""

import math

import numpy as np
import pytest

from edge_node.detection.results import TrackedObject
from edge_node.ptz.controller import MANUAL_HOLD_SECONDS, VISIT_SECONDS, PtzController, Velocity
from edge_node.ptz.inspection import Inspection, LocatedObject
from edge_node.ptz.service import compute_step
from shared.ptz import PtzAssignment, PtzCue, PtzGeometry, PtzPosition
from skypicket.lab.simulation.ptz_head import HeadConfig, SimulatedHead
from tests.support.ptz import PTZ_CAMERA, NoisyDetector, plan_flight, run_slew_to_cue

CENTRE = PtzPosition(pan=0, tilt=0, zoom=0)


def make_cue(cue_id, *, is_drone=False, bearing=10):
    return PtzCue(id=cue_id, is_drone=is_drone, bearing=bearing, elevation=10, angular_size=0.2, error=2)


def plan_move(controller, now, *cues, position=CENTRE, follow=True, **geometry):
    assignment = PtzAssignment(camera_uid="ptz", geometry=PtzGeometry(**geometry), follow=follow, cues=cues)
    controller.apply_assignment(assignment, now)
    controller.add_position(position, now)
    return controller.plan_move(now)


@pytest.mark.parametrize("latency_seconds", [0.1, 0.3, 0.4])
def test_fast_drone_is_followed_at_40_pixels_and_the_latency_is_measured(latency_seconds):
    rng, controller = np.random.default_rng(1001), PtzController()
    flight = plan_flight(rng, distance=100, speed=20)
    detector = NoisyDetector([flight], rng, label="drone", confirmed=True)
    head_config = HeadConfig(video_latency_seconds=latency_seconds)
    samples = list(run_slew_to_cue(flight, detector, rng, head_config=head_config, controller=controller))
    later_samples = [sample for sample in samples if sample.time > 5]
    assert all(sample.is_in_view for sample in later_samples)
    assert np.median([sample.pixels for sample in later_samples]) == pytest.approx(40, abs=5)
    assert controller.latency.measured_seconds == pytest.approx(latency_seconds, abs=0.05)
    assert {item.identification.label for sample in later_samples for item in sample.objects} == {"drone"}


def test_bearings_are_right_while_the_camera_turns():
    controller, head = PtzController(), SimulatedHead(PTZ_CAMERA, HeadConfig(video_latency_seconds=0.2))
    controller.apply_assignment(PtzAssignment(camera_uid="ptz", geometry=head.geometry, follow=False), 0)
    head.submit_move(Velocity(-0.2, 0.1, 0.05), 0)
    for now in np.arange(0, 1, 0.1):
        controller.add_position(head.read_position(now), now)
    column, row, _ = head.get_camera_at(0.7).project_point(np.array([-30, 60, 30]) + PTZ_CAMERA.position)
    tracked_object = TrackedObject(1, "drone", 0.9, (column - 5, row - 5, 10, 10), True)
    (result,) = controller.observe_objects([tracked_object], (1920, 1080), 0.9)
    expected_angles = math.atan2(-30, 60) + math.tau, math.atan2(30, math.hypot(30, 60))
    assert result.direction[:2] == pytest.approx(np.degrees(expected_angles), abs=0.1)
    assert controller.observe_objects([tracked_object], (1920, 1080), 5)[0].direction is None


def test_cues_are_visited_in_order_and_then_the_camera_returns_home():
    controller, cues = PtzController(), [make_cue("first"), make_cue("second")]
    visits = []
    for now in np.arange(0, 3 * VISIT_SECONDS, 0.5):
        plan_move(controller, now, *cues)
        visits.append(controller.inspection.cue.id)
    assert [visits[0], visits[len(visits) // 2], visits[-1]] == ["first", "second", "first"]
    assert [plan_move(controller, now) for now in range(24, 30)] == ["stop", None, None, "home", None, None]


def test_drone_interrupts_the_visit_of_an_unidentified_object():
    controller = PtzController()
    plan_move(controller, 0, make_cue("object"))
    plan_move(controller, 1, make_cue("drone", is_drone=True), make_cue("object"))
    assert controller.inspection.cue.id == "drone"


def test_manual_control_outranks_cues_until_it_expires_or_is_released():
    controller, cue = PtzController(), make_cue("drone", is_drone=True)
    assert plan_move(controller, 0, cue).pan > 0
    controller.take_manual_control(1)
    assert plan_move(controller, MANUAL_HOLD_SECONDS, cue) is None
    assert plan_move(controller, MANUAL_HOLD_SECONDS + 1, cue).pan > 0
    controller.take_manual_control(100)
    controller.release_manual_control(101)
    assert plan_move(controller, 101, cue).pan > 0


def test_camera_stops_when_cues_stop_arriving_and_stays_still_if_it_does_not_follow():
    controller = PtzController()
    plan_move(controller, 0, make_cue("object"))
    controller.add_position(CENTRE, 4)
    assert controller.plan_move(4) == "stop"
    assert plan_move(controller, 100, make_cue("object"), follow=False) is None


def test_pan_takes_the_shortest_way_unless_it_has_end_stops():
    position, cue = PtzPosition(pan=0.9, tilt=0, zoom=0), make_cue("object", bearing=210)
    assert plan_move(PtzController(), 0, cue, position=position).pan > 0
    assert plan_move(PtzController(), 0, cue, position=position, pan_range=340).pan < 0
    assert plan_move(PtzController(), 0, cue, position=position, pan_range=180) == "home"


@pytest.mark.parametrize(
    ("pixels", "other_label", "expected_label"),
    [(40, None, "bird"), (40, "bird", "bird"), (40, "unknown", None), (10, None, None)],
)
def test_only_a_large_and_unambiguous_bird_settles_a_cue(pixels, other_label, expected_label):
    objects = [LocatedObject(TrackedObject(1, "bird", 0.95, (0, 0, pixels, 5), False), 10 + 10j, 0.2)]
    if other_label:
        objects.append(LocatedObject(TrackedObject(2, other_label, 0.5, (0, 0, 9, 5), False), 12 + 10j, 0.2))
    inspection = Inspection(make_cue("object"), 0, 0)
    for time in np.arange(0, 3, 0.1):
        inspection.observe_objects(objects, time, 0j)
    assert inspection.label == expected_label


@pytest.mark.parametrize("last_cue_bearing", [0, 90])
@pytest.mark.parametrize(
    ("track_id", "label", "max_seconds"),
    [(1, "airplane", 2), (2, "airplane", 2), (2, "bird", 2), (1, "unknown", 9)],
)
def test_camera_leaves_the_object_that_replaces_its_drone(track_id, label, max_seconds, last_cue_bearing):
    controller, moves, identifications = PtzController(), [], set()

    def observe_object(now, track_id, label):
        tracked_object = TrackedObject(track_id, label, 0.9, (956, 536, 8, 8), label == "drone")
        return controller.observe_objects([tracked_object], (1920, 1080), now)[0]

    for now in np.arange(0, 20, 0.1):  # From 10 s on, the drone is beyond the fixed camera's view.
        cue = make_cue("drone", is_drone=True, bearing=0 if now < 9 else last_cue_bearing)
        plan_move(controller, now, *([cue.model_copy(update={"elevation": 0})] if now < 10 else []))
        observe_object(now, 1, "drone")
    assert controller.get_mode(now) == "following"
    for now in np.arange(20, 20 + max_seconds, 0.1):
        moves.append(plan_move(controller, now))
        identifications.add(observe_object(now, track_id, label).identification)
    assert controller.get_mode(now) == "idle" and "stop" in moves
    assert label == "unknown" or identifications == {None}


def test_drone_at_the_cue_takes_the_lock_from_an_airliner():
    airliner = LocatedObject(TrackedObject(1, "airplane", 0.9, (0, 0, 9, 5), False), 10 + 10j, 0.2)
    drone = LocatedObject(TrackedObject(2, "unknown", 0.5, (0, 0, 9, 5), False), 14 + 10j, 0.2)
    inspection = Inspection(make_cue("drone", is_drone=True), 0, 0)
    assert inspection.observe_objects([airliner], 0, 0j) is airliner
    for time in np.arange(0.1, 2, 0.1):
        inspection.expire_lock(time)
        followed_object = inspection.observe_objects([airliner, drone], time, 0j)
    assert followed_object is drone


def test_step_is_a_quarter_of_the_view_whichever_way_the_axes_run():
    assert compute_step("right", CENTRE, PtzGeometry()).pan == pytest.approx(15 / 180)
    assert compute_step("right", CENTRE, PtzGeometry(pan_range=-360)).pan == pytest.approx(-15 / 180)
    assert compute_step("up", PtzPosition(pan=0, tilt=1, zoom=0), PtzGeometry()).tilt == 1
    assert compute_step("zoom_out", CENTRE, PtzGeometry()).zoom == 0
