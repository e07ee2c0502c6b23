"""Tests of location estimates, from simulated cameras through ingest and the database to the API."""

import json
from unittest.mock import Mock

import numpy as np
import pytest

from edge_node.detection.model_file import ModelBundle
from skypicket.lab.simulation.demo import DEMO_CAMERAS, DEMO_ORIGIN, create_demo_scene
from tests.support.geolocation import (
    SITE_ORIGINS,
    MultiCameraFixture,
    SimulatedDrone,
    evaluate_position_on_route,
    make_camera_pair,
    make_noisy_pose,
    measure_location_accuracy,
)
from tests.support.messages import get_time_at, make_event
from tests.support.workstation import assert_success, on_both_databases
from workstation.ui.site_map import Viewport

ORIGIN = SITE_ORIGINS[0]


class FlightScenario:
    """One drone in view of two cameras that have poses."""

    def __init__(self, site, **pose_overrides):
        self.fixture, self.rng = MultiCameraFixture(site), np.random.default_rng(0)
        self.cameras, point = make_camera_pair(self.rng, bearing=0)
        self.drone = SimulatedDrone.from_midpoint(point, self.rng, speed=10)
        self.fixture.set_noisy_poses(self.cameras, ORIGIN, self.rng, **pose_overrides)

    def run_flight(self, **options):
        self.alarm_id, self.start_time = self.fixture.simulate_flights(
            self.cameras, [self.drone], self.rng, **options
        )
        return self.fixture.get_location(self.alarm_id)


def test_median_error_is_below_3_m_and_region_covers_true_position(site):
    errors, is_covered = zip(
        *(result or (np.inf, False) for result in measure_location_accuracy(site, 30, seed=1)), strict=True
    )
    assert np.median(errors) < 3
    assert np.mean(is_covered) >= 0.9


def test_demo_drone_is_located_from_rendered_frames(site):
    fixture, scenes = MultiCameraFixture(site), [create_demo_scene(name) for name in DEMO_CAMERAS]
    fixture.set_noisy_poses(DEMO_CAMERAS.values(), DEMO_ORIGIN, np.random.default_rng(0))
    alarm_id, start_time = fixture.process_rendered_scenes(scenes, ModelBundle.from_file(threads=1), (17, 22))
    (position,) = fixture.get_location(alarm_id)["positions"]
    error, is_covered = evaluate_position_on_route(
        position, scenes[0].flights[1].route, start_time, DEMO_ORIGIN
    )
    assert error < 3
    assert is_covered


@on_both_databases
def test_triangulated_drone_is_counted_once_and_exported(site):
    scenario = FlightScenario(site, ground_altitude=45)
    location = scenario.run_flight()
    (position,) = location["positions"]
    assert (location["bearings"], site.get_alarm(scenario.alarm_id)["drone_count"]) == ([], 1)
    assert position["altitude"] == pytest.approx(position["height"] + 45, abs=0.02)
    assert f"{position['height']:.0f} m up" in location["where_to_look"]

    response = site.api.get(f"/api/v1/alarms/{scenario.alarm_id}/tracks.geojson")
    assert response.headers["content-type"] == "application/geo+json"
    (path,) = [feature for feature in response.json()["features"] if feature["properties"]["kind"] == "path"]
    assert (path["geometry"]["type"], path["properties"]["cameras"]) == ("LineString", ["East", "West"])
    for index, (longitude, latitude, altitude) in enumerate(path["geometry"]["coordinates"]):
        point = {
            name: values[index]
            for name, values in path["properties"].items()
            if name.startswith(("error", "time"))
        }
        point |= {"latitude": latitude, "longitude": longitude, "height": altitude - 45}
        assert evaluate_position_on_route(point, scenario.drone.route, scenario.start_time, ORIGIN)[1]


@pytest.mark.parametrize("clock_offsets", [(0, -4.5), (4.5, -4.5), (0, 2), (3600, -1), (-1.7e9, 0)])
def test_node_clock_offsets_do_not_displace_fast_drone(site, clock_offsets):
    scenario = FlightScenario(site)
    (position,) = scenario.run_flight(clock_offsets=clock_offsets)["positions"]
    error, is_covered = evaluate_position_on_route(
        position, scenario.drone.route, scenario.start_time, ORIGIN
    )
    assert error < 4
    assert is_covered


@on_both_databases
def test_pose_change_does_not_move_past_tracks(site):
    scenario = FlightScenario(site)
    location, fixture = scenario.run_flight(), scenario.fixture
    geojson = fixture.get_geojson(scenario.alarm_id)
    site.advance_clock_to(get_time_at(1, site.now))
    assert_success(
        fixture.set_camera_pose("West", make_noisy_pose(scenario.cameras[0], SITE_ORIGINS[1], scenario.rng))
    )
    assert_success(site.api.delete(f"/api/v1/cameras/{fixture.camera_ids['East']}/placement"))
    assert (fixture.get_location(scenario.alarm_id), fixture.get_geojson(scenario.alarm_id)) == (
        location,
        geojson,
    )
    assert [bearing["camera"] for bearing in scenario.run_flight()["bearings"]] == ["West"]
    actions = [entry["action"] for entry in site.list_items("audit")]
    assert (actions.count("camera.placed"), actions.count("camera.unplaced")) == (3, 1)


def test_view_change_invalidates_pose_until_new_pose_is_saved(site):
    scenario = FlightScenario(site)
    fixture, pose = scenario.fixture, make_noisy_pose(scenario.cameras[0], ORIGIN, scenario.rng)
    fixture.send_heartbeats(West="turned")
    assert fixture.set_camera_pose("West", pose).status_code == 409
    site.advance_clock_to(get_time_at(61, site.now))
    fixture.send_heartbeats()
    location = scenario.run_flight()
    assert (location["positions"], [bearing["camera"] for bearing in location["bearings"]]) == ([], ["East"])
    fixture.send_heartbeats()
    assert "✕ turned" in site.create_logged_in_client().get("/map").text
    assert_success(fixture.set_camera_pose("West", pose))
    assert len(scenario.run_flight()["positions"]) == 1


def test_location_is_empty_for_drills_birds_and_cameras_without_pose(site):
    fixture = FlightScenario(site).fixture
    empty_location = {"positions": [], "bearings": [], "where_to_look": None}
    site.replay_events(make_event(1, 2, camera="West", area="Yard", drill="d1"), node="West")
    site.replay_events(make_event(2, 3, camera="East", area="Yard", drone_count=0), node="East")
    site.replay_events(make_event(2, 3, camera="Gate", area="Yard"))
    for alarm in site.list_items("alarms"):
        assert fixture.get_location(alarm["id"]) == empty_location
        assert fixture.get_geojson(alarm["id"]) == {"type": "FeatureCollection", "features": []}


def test_pose_is_validated_and_round_trips(site):
    path = f"/api/v1/cameras/{MultiCameraFixture(site).camera_ids['West']}/placement"
    body = {"position": "33°54'S 151°12'E", "height": 6, "heading": -10, "tilt": 5, "field_of_view": 60}
    assert site.api.get(path).status_code == 404
    assert "Cannot parse" in site.api.put(path, json=body | {"position": "the gate"}).json()["detail"]
    assert site.api.put(path, json=body | {"field_of_view": 180}).status_code == 422
    saved_pose = assert_success(site.api.put(path, json=body))
    assert assert_success(site.api.get(path)) == saved_pose
    assert [saved_pose[name] for name in ("latitude", "longitude", "heading", "pointing_error")] == [
        -33.9,
        151.2,
        350,
        2,
    ]


def receive_update(socket):
    return json.loads(socket.receive_text())


def test_estimation_error_does_not_hide_alarm(site, monkeypatch):
    scenario = FlightScenario(site)
    scenario.run_flight()
    monkeypatch.setattr(np.linalg, "inv", Mock(side_effect=np.linalg.LinAlgError))
    browser = site.create_logged_in_client()
    for path in ("/", "/map", f"/alarms/{scenario.alarm_id}"):
        assert browser.get(path).status_code == 200
    with browser.websocket_connect("/live?part=watch") as socket:
        assert f"/alarms/{scenario.alarm_id}" in receive_update(socket)["fragments"]["live"]


def test_map_rendering_error_does_not_silence_alarm(site, monkeypatch):
    FlightScenario(site).run_flight()
    monkeypatch.setattr(Viewport, "from_points", Mock(side_effect=ZeroDivisionError))
    with site.create_logged_in_client().websocket_connect("/live?part=map") as socket:
        update = receive_update(socket)
    assert update["sound"] == "alarm"
    assert "cannot be shown" in update["fragments"]["live"]
