"""Tests of flight attitude and camera projection."""

import numpy as np
import pytest

from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.flights import Flight, Oscillation, Route
from skypicket.lab.simulation.rendering import generate_object_model
from skypicket.lab.simulation.shapes.mesh import build_rotation_matrix


def make_eastward_flight(heading):
    rng = np.random.default_rng(0)
    waypoints = np.array([[0, 20, 5], [8, 20, 5], [8, 20, 5]])
    route = Route(
        np.array([0, 2, 4]),
        waypoints,
        Oscillation.create_random(0, rng),
        stops_at_waypoints=heading is not None,
    )
    return Flight(generate_object_model("drone", rng), 0.6, route, heading)


@pytest.mark.parametrize("heading", [0, 1.5, 4])
def test_multirotor_tilts_with_acceleration_and_hovers_level(heading):
    poses = [make_eastward_flight(heading).get_pose_at(time) for time in (0.4, 1.6, 3)]
    accelerating_up_axis, braking_up_axis, hovering_up_axis = (
        build_rotation_matrix(pose.yaw, pose.pitch, pose.roll)[:, 2] for pose in poses
    )
    assert accelerating_up_axis[0] > 0.2
    assert braking_up_axis[0] < -0.2
    assert hovering_up_axis == pytest.approx([0, 0, 1], abs=1e-6)


def test_flight_without_heading_points_along_its_velocity():
    pose = make_eastward_flight(heading=None).get_pose_at(1)
    assert build_rotation_matrix(pose.yaw, pose.pitch, pose.roll)[:, 0] == pytest.approx([1, 0, 0])


def test_project_point_inverts_unproject_pixel():
    camera = SimulatedCamera(640, 360)
    assert camera.project_point(camera.unproject_pixel(100, 50, 20)) == pytest.approx((100, 50, 20))
    assert camera.project_point(np.array([0, 100, 0]))[:2] == pytest.approx((320, camera.horizon_row))
