"""Tests of orientation refinement, and of positions with the placement form's default errors."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from skypicket.lab.simulation.camera import compute_geodetic_pose
from tests.support.geolocation import MultiCameraFixture, SimulatedDrone, make_camera_pair
from tests.support.messages import get_time_at
from tests.support.refinement import ORIGIN, POSE_IDS, SimulatedPair, measure_refinement
from tests.support.workstation import assert_success, on_both_databases
from workstation.services.geolocation.consensus import SEGMENT_SECONDS
from workstation.workers.geolocation import RefinementWorker


def fly_single_drones(pair, flight_count):
    """Return the fraction of shared moments with a position."""
    results = [result for _ in range(flight_count) for result in pair.fly([pair.make_drone()] * 2)]
    return np.mean([result is not None for result in results])


def test_default_errors_give_positions_and_few_ghosts():
    counts = sum(measure_refinement(4, 5)[0][2:], Counter())
    assert counts["located"] >= 0.9 * counts["shared"]
    assert counts["covered"] >= 0.9 * counts["located"]
    assert counts["ghost"] <= 0.02 * counts["different"]


def test_flights_of_different_drones_do_not_change_correction():
    pair = SimulatedPair(np.random.default_rng(1))
    for _ in range(10):
        pair.refine(*pair.simulate_tracks([pair.make_drone(), pair.make_drone()]))
    assert not pair.corrections
    fly_single_drones(pair, 5)
    mean = pair.corrections[POSE_IDS].mean
    drone = pair.make_drone()
    wingman = replace(
        drone, route=replace(drone.route, waypoints=drone.route.waypoints + np.array([0, 0, 4]))
    )
    pair.refine(*pair.simulate_tracks([drone, wingman]))
    assert pair.corrections[POSE_IDS].mean == pytest.approx(mean, abs=1e-3)


def test_correction_follows_unreported_camera_shift():
    pair = SimulatedPair(np.random.default_rng(2))
    fly_single_drones(pair, 6)
    tilts = np.degrees(pair.corrections[POSE_IDS].mean.reshape(2, -1)[:, 1])
    pair.cameras[0] = replace(pair.cameras[0], tilt=pair.cameras[0].tilt - np.radians(1.5))
    fly_single_drones(pair, 4)
    changes = np.degrees(pair.corrections[POSE_IDS].mean.reshape(2, -1)[:, 1]) - tilts
    assert changes[0] - changes[1] < -0.7
    assert fly_single_drones(pair, 3) > 0.85


class DefaultSite:
    """Two cameras in their default areas, placed with the default errors and 4° of relative tilt error."""

    def __init__(self, site):
        self.site, self.rng = site, np.random.default_rng(3)
        self.fixture = MultiCameraFixture(site, area=None)
        self.cameras, self.point = make_camera_pair(self.rng, bearing=0)
        self.path = f"/api/v1/cameras/{self.fixture.camera_ids['West']}/refinement"
        self.place_camera(0, tilt_error=2)
        self.place_camera(1, tilt_error=-2)

    def place_camera(self, index, tilt_error=0, **fields):
        pose = compute_geodetic_pose(self.cameras[index], ORIGIN) | fields
        pose["tilt"] += tilt_error
        assert_success(self.fixture.set_camera_pose(self.fixture.camera_names[index], pose))

    def fly(self, speed=12):
        drone = SimulatedDrone.from_midpoint(self.point + self.rng.normal(0, 8, 3), self.rng, speed=speed)
        alarm_id, _ = self.fixture.simulate_flights(self.cameras, [drone], self.rng)
        return self.fixture.get_location(alarm_id)

    def refine(self):
        for _ in range(4):
            self.fly()
            for _ in range(2):
                self.site.now = get_time_at(SEGMENT_SECONDS, self.site.now)
                for _ in range(2):  # Another process repeats the interval.
                    RefinementWorker(self.site.database, lambda: self.site.now).process_latest_interval()

    def get_correction(self):
        return assert_success(self.site.api.get(self.path))["correction"]


def test_cameras_in_different_areas_triangulate_unless_ground_levels_differ(site):
    default_site = DefaultSite(site)
    (position,) = default_site.fly()["positions"]
    assert position["cameras"] == ["East", "West"]
    alarms, browser = site.list_items("alarms", kind="drone"), site.create_logged_in_client()
    assert len(alarms) == 2
    for alarm in alarms:
        assert browser.get(f"/alarms/{alarm['id']}").text.count('class="camera-marker"') == 2
        assert "path" in [
            f["properties"]["kind"] for f in default_site.fixture.get_geojson(alarm["id"])["features"]
        ]
    default_site.place_camera(0, ground_altitude=10)
    default_site.place_camera(1, ground_altitude=40)
    assert default_site.fly()["positions"] == []


def test_map_states_why_drone_has_no_position(site):
    default_site, browser = DefaultSite(site), site.create_logged_in_client()
    assert "not yet moved enough" in default_site.fly(speed=0)["bearings"][0]["no_position_reason"]
    default_site.place_camera(0, tilt_error=15)
    default_site.fly()
    assert "a placement is wrong by more than its stated errors" in browser.get("/map").text


@on_both_databases
def test_refinement_is_applied_shown_and_reversible(site):
    default_site = DefaultSite(site)
    default_site.refine()
    correction = default_site.get_correction()
    assert correction["tilt"] == pytest.approx(-2, abs=0.7)
    assert (correction["other_camera"], 2 <= correction["flight_count"] <= 4) == ("East", True)
    assert len(default_site.fly(speed=0)["positions"]) == 1
    page_path = default_site.path.removeprefix("/api/v1").replace("refinement", "placement")
    assert f"tilt {correction['tilt']:+.2f}°" in site.create_logged_in_client().get(page_path).text

    assert assert_success(site.api.put(default_site.path, json={"enabled": False}))["correction"] is None
    assert default_site.fly(speed=0)["positions"] == []
    assert assert_success(site.api.put(default_site.path, json={"enabled": True}))["correction"] == correction
    assert_success(site.api.delete(default_site.path))
    assert default_site.get_correction() is None


@pytest.mark.parametrize("change", ["placed", "other placed", "turned"])
def test_refinement_ends_with_placement(site, change):
    default_site = DefaultSite(site)
    default_site.refine()
    assert default_site.get_correction()
    if change == "turned":
        default_site.fixture.send_heartbeats(West="turned")
    else:
        default_site.place_camera(int(change == "other placed"))
        assert default_site.fly(speed=0)["positions"] == []
    assert default_site.get_correction() is None
