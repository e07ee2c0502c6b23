"""Optimistic locking of the site policy, outputs, placements and the site plan."""

import re

import cv2
import numpy as np
import pytest

from tests.support.messages import make_heartbeat
from tests.support.workstation import assert_success

POSE = {"position": "51.5, -0.12", "height": 5, "tilt": 10, "field_of_view": 60}
PLAN_IMAGE = cv2.imencode(".png", np.zeros((300, 400), np.uint8))[1].tobytes()


def make_anchors(x):
    points = [{"position": "51.501, -0.121", "x": x, "y": 10}, {"position": "51.5, -0.119", "x": 90, "y": 90}]
    return {"anchors": points}


@pytest.mark.parametrize(
    ("page_path", "read_path", "method", "write_path", "make_body"),
    [
        ("/site", "site", "PATCH", "site", lambda number: {"detection_days": number}),
        ("/outputs/1", "outputs/1", "PATCH", "outputs/1", lambda number: {"name": f"Siren {number}"}),
        (
            "/cameras/1/placement",
            "cameras/1/placement",
            "PUT",
            "cameras/1/placement",
            lambda number: POSE | {"heading": number},
        ),
        ("/map/plan", "plan", "PUT", "plan/anchors", make_anchors),
    ],
)
def test_stale_version_is_rejected_and_request_without_version_is_applied(
    site, page_path, read_path, method, write_path, make_body
):
    def write_resource(number, headers=None):
        return site.api.request(method, f"/api/v1/{write_path}", json=make_body(number), headers=headers)

    site.ingest_messages(make_heartbeat("Gate"))
    site.post_json("outputs", name="Siren", target={"kind": "webhook", "url": "https://receiver.invalid/"})
    assert_success(site.api.put("/api/v1/plan", content=PLAN_IMAGE))
    assert_success(write_resource(1))
    entity_tag = site.api.get(f"/api/v1/{read_path}").headers["ETag"]
    page_html = site.create_logged_in_client().get(page_path).text
    assert set(re.findall(r'data-version=("\w+")', page_html)) == {entity_tag}

    assert_success(write_resource(2, {"If-Match": f"W/{entity_tag}"}))  # A compressing proxy weakens it.
    saved_resource = site.api.get(f"/api/v1/{read_path}").json()
    assert write_resource(3, {"If-Match": entity_tag}).status_code == 412
    assert site.api.get(f"/api/v1/{read_path}").json() == saved_resource
    assert_success(write_resource(3))
    assert site.api.get(f"/api/v1/{read_path}").json() != saved_resource
