"""Tests that a mistaken request gets an error that names its cause, and not a plausible result."""

import cv2
import numpy as np
import pytest

from tests.support.messages import make_heartbeat
from tests.support.workstation import assert_success

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]


def test_mistaken_filters_are_rejected(site):
    for path, expected_detail in (
        ("alarms?kind=fault", "'camera_fault'"),
        ("alarms.csv?kind=Drone", "'drone'"),
        ("alarms?acknowleged=false", "which takes: acknowledged, area"),
        ("alarms?kind=drone&kind=drill", "only once"),
        ("cameras?state=Online", "'online'"),
        ("nodes?limit=1", "which takes: none"),
        ("feed?since=now", "which takes: cursor, limit"),
    ):
        response = site.api.get(f"/api/v1/{path}")
        assert response.status_code == 422 and expected_detail in response.json()["detail"], path


def test_every_route_rejects_id_of_5000_digits(site):
    client = site.create_logged_in_client()
    for path, operations in site.app.openapi()["paths"].items():
        for method in operations if "_id}" in path else ():
            url = "/".join(
                part.replace(part[: part.find("}") + 1], "9" * 5000) if "_id}" in part else part
                for part in path.split("/")
            )
            assert client.request(method, url).status_code in (404, 422), (method, path)


def test_reference_lists_roles_and_filter_values(site):
    paths = site.app.openapi()["paths"]
    assert "Role: any." in paths["/api/v1/alarms"]["get"]["description"]
    assert "Role: `administrator`." in paths["/api/v1/people"]["get"]["description"]
    assert (
        "Role: `administrator` or `operator`."
        in paths["/api/v1/alarms/{alarm_id}/notes"]["post"]["description"]
    )
    parameters = {parameter["name"]: parameter for parameter in paths["/api/v1/alarms"]["get"]["parameters"]}
    assert "node_silent" in parameters["kind"]["schema"]["enum"]


def test_zone_must_be_a_simple_polygon(site):
    site.ingest_messages(make_heartbeat("Gate"))

    def put_zone(points):
        version = site.api.get("/api/v1/cameras/1/settings").json()["version"]
        body = {"version": version, "sensitivity": "normal", "zones": [{"kind": "private", "points": points}]}
        return site.api.put("/api/v1/cameras/1/settings", json=body)

    for points, expected_detail in (
        ([(0.5, 0.5)] * 3, "encloses no area"),
        ([(0.1, 0.1), (0.2, 0.2), (0.7, 0.7)], "encloses no area"),
        ([(0, 0), (1, 1), (1, 0), (0, 1)], "crosses itself"),
        ([(0, 0), (0.25, 0.25), (1, 1), (1, 0), (0.25, 0.25), (0, 0.3)], "crosses itself"),
    ):
        response = put_zone(points)
        assert response.status_code == 422 and expected_detail in response.json()["detail"], points
    u_shape = [(0, 0), (0.3, 0), (0.3, 0.5), (0.6, 0.5), (0.6, 0), (1, 0), (1, 1), (0, 1)]
    for points in (SQUARE, SQUARE[::-1], [*SQUARE, SQUARE[0]], u_shape):
        assert_success(put_zone(points))


def put_plan(site, width, height):
    return site.api.put(
        "/api/v1/plan", content=cv2.imencode(".png", np.zeros((height, width), np.uint8))[1].tobytes()
    )


@pytest.mark.parametrize("size", [(1, 1), (2000, 3)])
def test_plan_without_extent_is_rejected(site, size):
    assert "at least 32" in put_plan(site, *size).json()["detail"]


def test_swapped_coordinates_are_rejected(site):
    site.ingest_messages(make_heartbeat("Gate", "Yard"))

    def put_position(camera_id, position):
        body = {"position": position, "height": 6, "heading": 0, "tilt": 10, "field_of_view": 60}
        return site.api.put(f"/api/v1/cameras/{camera_id}/placement", json=body)

    assert_success(put_position(1, "-0.12, 51.5"))
    assert_success(put_position(1, "51.5, -0.12"))  # The only position can be corrected.
    assert "swapped" in put_position(2, "-0.121, 51.501").json()["detail"]
    assert_success(put_position(2, "48.85, 2.35"))
    assert_success(put_plan(site, 400, 300))
    anchors = [
        {"position": "-0.121, 51.501", "x": 10, "y": 10},
        {"position": "-0.119, 51.5", "x": 90, "y": 90},
    ]
    assert "swapped" in site.api.put("/api/v1/plan/anchors", json={"anchors": anchors}).json()["detail"]
