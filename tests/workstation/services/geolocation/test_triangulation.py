"""Tests of triangulation and track matching against the simulator's geometry, at origins worldwide."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.flights import Oscillation, Route
from tests.support.geolocation import (
    SITE_ORIGINS,
    SimulatedDrone,
    compute_unit_vector,
    count_ghost_matches,
    evaluate_position,
    make_camera_pair,
    simulate_location_estimate,
)
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.alarm_tracks import AlarmTracks
from workstation.services.geolocation.estimates import estimate_latest_location
from workstation.services.geolocation.history import build_feature_collection
from workstation.services.geolocation.triangulation import BearingTrack


def make_hovering_drone(point):
    no_oscillation = Oscillation.create_random(0, np.random.default_rng(0))
    return SimulatedDrone(
        Route(np.array([0, 4]), np.array([point, point], float), no_oscillation, stops_at_waypoints=False)
    )


@pytest.mark.parametrize("origin", [*SITE_ORIGINS, (-16.8, -180), (89.9, 0)])
def test_exact_poses_triangulate_drone_at_any_origin(origin):
    rng = np.random.default_rng(1)
    for _ in range(8):
        cameras, point = make_camera_pair(rng, bearing=rng.uniform(-60, 60))
        location = simulate_location_estimate(
            cameras, [[make_hovering_drone(point)]] * 2, rng, origin=origin, pointing_error=0.01
        )
        assert location.bearings == []
        assert evaluate_position(location.positions[0].model_dump(), point, origin)[0] < 0.6


@pytest.mark.parametrize("heading", [0, 0.01, 90, 180, 359.99])
def test_single_camera_yields_bearing_elevation_and_range(heading):
    rng = np.random.default_rng(2)
    camera = SimulatedCamera(1920, 1080, tilt=0.4, heading=math.radians(heading))
    for _ in range(10):
        bearing = heading + rng.uniform(-25, 25)
        elevation = rng.uniform(12, 34)
        distance_metres = rng.uniform(30, 150)
        location = simulate_location_estimate(
            [camera],
            [[make_hovering_drone(distance_metres * compute_unit_vector(bearing, elevation))]],
            rng,
            pointing_error=0.01,
        )
        (estimate,) = location.bearings
        assert location.positions == []
        assert 0 <= estimate.bearing < 360
        assert abs((estimate.bearing - bearing + 180) % 360 - 180) < 0.1
        assert estimate.elevation == pytest.approx(elevation, abs=0.1)
        assert estimate.nearest < distance_metres < estimate.farthest


def test_bearing_range_across_zero_is_described_as_north():
    drones = [make_hovering_drone(100 * compute_unit_vector(bearing, 15)) for bearing in (350, 10)]
    location = simulate_location_estimate(
        [SimulatedCamera(1920, 1080)], [drones], np.random.default_rng(0), pointing_error=0.01
    )
    assert location.where_to_look.startswith(
        "North of West: bearing 350 to 10°, 15° above the horizon, roughly"
    )


@pytest.mark.parametrize(
    ("second_position", "point"),
    [
        ((3, 0, 0), (0, 150, 30)),
        ((0, 0, 0), (0, 150, 30)),
        ((0, 60, 1), (0, 150, 4)),
        ((0, 200, 0), (0, 100, 3)),
    ],
    ids=["side by side", "on one mast", "one behind the other", "face to face"],
)
def test_nearly_parallel_rays_yield_only_bearings(second_position, point):
    cameras = [
        SimulatedCamera(1920, 1080, position=camera_position).look_at(np.array(point))
        for camera_position in ((0, 0, 0), second_position)
    ]
    location = simulate_location_estimate(
        cameras, [[make_hovering_drone(point)]] * 2, np.random.default_rng(3)
    )
    assert (len(location.positions), len(location.bearings)) == (0, 2)


def test_three_cameras_yield_one_position():
    rng, point = np.random.default_rng(4), np.array([0, 150, 40])
    cameras = [SimulatedCamera(1920, 1080, position=(x, 0, 5)).look_at(point) for x in (-50, -49, 50)]
    location = simulate_location_estimate(cameras, [[SimulatedDrone.from_midpoint(point, rng)]] * 3, rng)
    assert [position.tracks for position in location.positions] == [[0, 100, 200]]
    assert location.bearings == []


def test_drones_in_one_epipolar_plane_are_not_matched():
    drones = [make_hovering_drone((x, 150, 40)) for x in (-10, 10)]
    cameras = [
        SimulatedCamera(1920, 1080, position=(x, 0, 5)).look_at(np.array([0, 150, 40])) for x in (-50, 50)
    ]
    location = simulate_location_estimate(cameras, [drones] * 2, np.random.default_rng(5))
    assert (len(location.positions), len(location.bearings)) == (0, 4)


def test_intersecting_rays_with_different_object_sizes_are_not_matched():
    rng = np.random.default_rng(6)
    cameras, point = make_camera_pair(rng, bearing=0)
    assert not simulate_location_estimate(
        cameras, [[make_hovering_drone(point)], [replace(make_hovering_drone(point), width_metres=1.5)]], rng
    ).positions


def test_ghost_match_rate_is_low():
    assert count_ghost_matches("one per camera", 150, pointing_error=0.2)["ghost"] <= 2
    assert count_ghost_matches("swarm", 15, pointing_error=0.2)["ghost"] == 0
    two_drone_counts = count_ghost_matches("two", 60, pointing_error=0.2)
    assert two_drone_counts["ghost"] == 0
    assert two_drone_counts["true"] >= 45


def test_geojson_path_is_split_at_antimeridian():
    rng = np.random.default_rng(7)
    cameras, point = make_camera_pair(rng, bearing=0)
    (position,) = simulate_location_estimate(cameras, [[make_hovering_drone(point)]] * 2, rng).positions
    coordinates = [(179.9, 10), (-179.7, 14), (-179.6, 15)]
    path = [position.model_copy(update={"longitude": x, "latitude": y}) for x, y in coordinates]
    geometry = build_feature_collection(path)["features"][0]["geometry"]
    assert geometry["type"] == "MultiLineString"
    east, west = geometry["coordinates"]
    assert np.allclose(east, [[179.9, 10], [180, 11]])
    assert np.allclose(west, [[-180, 11], [-179.7, 14], [-179.6, 15]])


@pytest.mark.filterwarnings("error")
def test_estimation_is_finite_for_extreme_boxes_and_poses():
    """The Watch page renders this estimate too, so an exception would block the display of alarms."""
    rng = random.Random(0)
    for _ in range(400):
        tracks = []
        for camera_id in range(3):
            pose = CameraPose(
                latitude=rng.choice([0, 0, 0, 0.001, 90, -90]),
                longitude=rng.choice([0, 0, 0.001, 0.001, 180]),
                height=rng.choice([5, 5, -1000, 5000]),
                heading=rng.choice([0, 20, 340, 180]),
                tilt=rng.choice([10, 10, 90, -90]),
                field_of_view=rng.choice([60, 60, 1, 150]),
                pointing_error=rng.choice([0.01, 2, 20]),
                position_error=rng.choice([0, 100]),
            )
            size = rng.choice([1, 1920, 65535])
            box = [rng.choice([0, 960, -1e6, 1e6]) for _ in "xy"] + [rng.choice([0, 8, 1e6]) for _ in "wh"]
            times = rng.choice([[3], [3, 3], [3, 3.000001], [0, 3], [1, 2, 3]])
            detections = np.array(
                [[time, box[0] * rng.choice([1, -1]), *box[1:], size, size] for time in times]
            )
            tracks.append(
                BearingTrack.from_detections(
                    camera_id, camera_id, pose, detections, is_drone=True, timing_error=0.1
                )
            )
        location = estimate_latest_location(AlarmTracks(tracks, dict(enumerate("ABC"))))
        assert "null" not in location.model_dump_json().replace('"altitude":null', "")
        assert len(location.bearings) + sum(len(position.tracks) for position in location.positions) == 3
