"""Tests of camera ranges, the perimeter and planned cameras, through the API and the pages."""

import math
import re

import numpy as np
import pymap3d
import pytest

from shared.messages import CameraStatus, Heartbeat
from skypicket.lab.simulation.camera import SimulatedCamera, convert_geodetic_to_world
from tests.support.geolocation import SITE_ORIGINS
from tests.support.messages import make_event
from tests.support.workstation import assert_success, on_both_databases

ORIGIN = SITE_ORIGINS[0]
PERIMETER_PATH, PLANNED_PATH = "/api/v1/coverage/perimeter", "/api/v1/coverage/planned-cameras"
MOUNTING = {"height": 5, "heading": 0, "tilt": 15, "field_of_view": 60}


def make_position(east, north, origin=ORIGIN):
    latitude, longitude, _ = pymap3d.enu2geodetic(east, north, 0, *origin, 0)
    return {"latitude": float(latitude), "longitude": float(longitude)}


def make_planned_camera(name, east=0, north=0, origin=ORIGIN, **fields):
    position = make_position(east, north, origin)
    return {"name": name, "position": position, "image_width": 1920, "image_height": 1080} | MOUNTING | fields


def plan_camera(site, *arguments, **fields):
    return assert_success(site.api.post(PLANNED_PATH, json=make_planned_camera(*arguments, **fields)))


def get_coverage(site, **parameters):
    return assert_success(site.api.get("/api/v1/coverage", params=parameters))


def save_perimeter(site, corners, origin=ORIGIN):
    points = [make_position(*corner, origin) for corner in corners]
    assert_success(site.api.put(PERIMETER_PATH, json={"points": points}))


def send_heartbeat(site, state="online", image_size=None):
    status = CameraStatus(name="Gate", area="Gate", state=state, image_size=image_size)
    site.ingest_messages(Heartbeat(sent_at=site.now, cameras=[status]))


def place_camera(site):
    assert_success(
        site.api.put("/api/v1/cameras/1/placement", json={"position": make_position(0, 0), **MOUNTING})
    )


@pytest.mark.parametrize(("tilt", "drone_height"), [(15, 20), (-10, 0), (80, 40), (0, 5)])
def test_area_outline_is_at_range_limit_or_image_edge(site, tilt, drone_height):
    plan_camera(site, "A", tilt=tilt, heading=70)
    (coverage,) = get_coverage(site, drone_height=drone_height)["cameras"]
    assert (coverage["detection_range"], coverage["recognition_range"]) == (145.5, 58.2)
    camera = SimulatedCamera(
        1920, 1080, tilt=math.radians(tilt), heading=math.radians(70), position=(0, 0, 5)
    )
    assert len(coverage["recognition_area"]) >= 4
    for coordinates in coverage["recognition_area"]:
        point = convert_geodetic_to_world(*coordinates, drone_height, ORIGIN)
        distance = math.dist(point, camera.position)
        if distance > 0.1:
            assert camera.is_in_view(point, 0.05)
            assert distance < 58.25
            assert distance > 58.1 or not camera.is_in_view(point, -0.05)


@on_both_databases
def test_perimeter_sections_have_analytic_lengths(site):
    origin = SITE_ORIGINS[2]  # The perimeter crosses the antimeridian.
    save_perimeter(site, [(0, 40), (100, 40), (100, -60), (-100, -60), (-100, 40)], origin)
    plan_camera(site, "A", origin=origin, tilt=0, field_of_view=90)
    report = get_coverage(site, drone_height=5, drone_size=0.5)
    recognised_length = 2 * math.sqrt(48**2 - 40**2)
    assert report["lengths"] == pytest.approx(
        {"gap": 520, "detected": 80 - recognised_length, "recognised": recognised_length, "triangulated": 0},
        abs=0.3,
    )
    assert [section["level"] for section in report["perimeter"]] == [
        "detected",
        "gap",
        "detected",
        "recognised",
    ]
    assert len(report["perimeter"][1]["points"]) == 6
    assert [section["level"] for section in get_coverage(site, drone_height=200)["perimeter"]] == ["gap"]


def test_report_states_why_cameras_do_not_triangulate(site):
    save_perimeter(site, [(-50, 45), (50, 45), (0, -50)])
    plan_camera(site, "A", east=-15, heading=20)
    assert "no other camera" in get_coverage(site)["cameras"][0]["problem"]
    assert "not recognised anywhere" in get_coverage(site, drone_height=100)["cameras"][0]["problem"]
    path = f"{PLANNED_PATH}/{plan_camera(site, 'B', east=-13, heading=20)['id']}"
    assert "too small an angle" in get_coverage(site)["cameras"][0]["problem"]
    assert_success(site.api.put(path, json=make_planned_camera("B", east=15, heading=-20)))
    report = get_coverage(site)
    assert [(camera["triangulates_with"], camera["problem"]) for camera in report["cameras"]] == [
        (["B"], None),
        (["A"], None),
    ]
    outline = [
        convert_geodetic_to_world(*point, 20, ORIGIN) for point in report["triangulation"][0]["outlines"][0]
    ]
    assert np.min(outline, axis=0)[1] < 45 < np.max(outline, axis=0)[1] < 58
    assert report["lengths"]["triangulated"] > 30
    assert get_coverage(site, planned=False)["cameras"] == []


@on_both_databases
def test_installed_camera_needs_placement_resolution_and_online_state(site):
    def get_camera():
        return get_coverage(site)["cameras"][0]

    send_heartbeat(site)
    assert get_camera()["problem"] == "It has no placement"
    place_camera(site)
    assert "resolution is unknown" in get_camera()["problem"]
    event = make_event(0, camera="Gate", area="Gate")
    site.replay_events(event)
    send_heartbeat(site)
    assert get_camera()["recognition_range"] == pytest.approx(58.2 * event.width / 1920, abs=0.1)
    send_heartbeat(site, image_size=(3840, 2160))
    save_perimeter(site, [(-10, 60), (10, 60), (0, 70)])
    assert get_coverage(site)["lengths"]["gap"] == 0
    send_heartbeat(site, "covered")
    assert (get_camera()["recognition_range"], get_camera()["problem"]) == (
        116.4,
        "It is not counted: covered",
    )
    assert [section["level"] for section in get_coverage(site)["perimeter"]] == ["gap"]


def test_map_draws_ranges_of_saved_target(site):
    def get_range_ratio():
        html = browser.get("/map").text
        extents = [
            np.ptp(np.array(re.split("[ ,]", re.search(f'"{name}" points="(.*?)"', html)[1]), float)[1::2])
            for name in ("recognition-area", "view-sector")
        ]
        return extents[0] / extents[1]

    send_heartbeat(site, image_size=(1920, 1080))
    place_camera(site)
    plan_camera(site, "Unbought")
    browser = site.create_logged_in_client("operator")
    assert "Unbought" not in browser.get("/map").text
    assert "Unbought" in browser.get("/coverage?drone_size=&zoom_out=2").text
    assert get_range_ratio() < 0.3
    assert_success(site.api.put("/api/v1/coverage/target", json={"drone_size": 1, "drone_height": 5}))
    assert get_range_ratio() == pytest.approx(0.4, abs=0.01)
    assert get_coverage(site)["drone_size"] == 1


def test_invalid_plans_are_rejected(site):
    def get_error(points):
        return site.api.put(PERIMETER_PATH, json={"points": points}).json()["detail"]

    send_heartbeat(site)
    place_camera(site)
    assert "3 to 200" in get_error("51.5, 0\n51.501, 0\n51.5, 0")
    assert "Cannot parse 'gate'" in get_error("51.5, 0\ngate")
    assert "10 m to 50 km" in get_error("51.5, 0\n52.5, 0\n51.5, 1")
    assert "swapped" in get_error("-0.12, 51.5\n-0.121, 51.5\n-0.12, 51.501")
    old_version = site.api.get(PERIMETER_PATH).headers["ETag"]
    save_perimeter(site, [(0, 0), (0, 50), (50, 0), (0, 0)])
    assert len(site.api.get(PERIMETER_PATH).json()["points"]) == 3
    assert (
        site.api.put(PERIMETER_PATH, json={"points": []}, headers={"If-Match": old_version}).status_code
        == 412
    )
    assert assert_success(site.api.put(PERIMETER_PATH, json={"points": None})) == {"points": []}
    path = f"{PLANNED_PATH}/{plan_camera(site, 'Mast')['id']}"
    assert site.api.post(PLANNED_PATH, json=make_planned_camera("MAST")).status_code == 409
    assert [site.api.delete(path).status_code for _ in range(2)] == [204, 404]
    assert site.api.get("/api/v1/coverage?drone_size=nan").status_code == 422
