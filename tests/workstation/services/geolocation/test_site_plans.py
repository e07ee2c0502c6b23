"""Tests of site plan upload and georeferencing."""

import struct
import zlib

import cv2
import numpy as np
import pymap3d
import pytest

from tests.support.geolocation import SITE_ORIGINS
from tests.support.workstation import assert_success, on_both_databases
from workstation.schemas.geolocation.site_plans import SitePlanResponse
from workstation.ui.site_map import LocalTangentPlane, compute_plan_transform

PLAN_IMAGE = np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8)
PNG, JPEG = (cv2.imencode(suffix, PLAN_IMAGE)[1].tobytes() for suffix in (".png", ".jpg"))
CONTROL_POINTS = [
    {"position": "51.501, -0.121", "x": 10, "y": 10},
    {"position": "51.5, -0.119", "x": 90, "y": 90},
]


def make_png_with_header_size(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


@on_both_databases
def test_plan_is_shown_only_after_control_points_are_set(site):
    browser = site.create_logged_in_client()
    plan = assert_success(site.api.put("/api/v1/plan", content=PNG))
    assert (plan["width"], plan["height"]) == (400, 300)
    assert site.api.get(plan["picture_url"]).content == PNG
    assert plan["picture_url"] not in browser.get("/map").text
    assert_success(site.api.put("/api/v1/plan/anchors", json={"anchors": CONTROL_POINTS}))
    assert plan["picture_url"] in browser.get("/map").text
    assert assert_success(site.api.put("/api/v1/plan?keep_anchors=false", content=JPEG))["anchors"] is None
    assert_success(site.api.delete("/api/v1/plan"))
    assert site.api.get("/api/v1/plan").status_code == 404


@pytest.mark.parametrize(
    ("step", "query", "is_kept"), [(1, "", True), (2, "", False), (2, "?keep_anchors=true", True)]
)
def test_replacement_plan_keeps_control_points_if_same_size_or_requested(site, step, query, is_kept):
    assert_success(site.api.put("/api/v1/plan", content=PNG))
    anchors = assert_success(site.api.put("/api/v1/plan/anchors", json={"anchors": CONTROL_POINTS}))[
        "anchors"
    ]
    image_bytes = cv2.imencode(".jpg", PLAN_IMAGE[::step, ::step])[1].tobytes()
    assert_success(site.api.put(f"/api/v1/plan{query}", content=image_bytes))
    assert site.api.get("/api/v1/plan").json()["anchors"] == (anchors if is_kept else None)


def test_plan_size_respects_exif_orientation(site):
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    rotated_jpeg = JPEG[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + JPEG[2:]
    assert assert_success(site.api.put("/api/v1/plan", content=rotated_jpeg))["width"] == 300


def test_invalid_image_or_control_points_leave_plan_unchanged(site):
    plan = assert_success(site.api.put("/api/v1/plan", content=PNG))
    for image_bytes in (
        b"",
        b"<svg/>",
        b"%PDF-1.7",
        PNG[:20],
        PNG[:5000],
        JPEG[:3],
        make_png_with_header_size(30_000, 30_000),
    ):
        assert site.api.put("/api/v1/plan", content=image_bytes).status_code == 400
    assert site.api.put("/api/v1/plan", content=PNG + bytes(10_000_000)).status_code == 413
    for invalid_fields in (
        {"x": 12, "y": 12},
        {"position": CONTROL_POINTS[0]["position"]},
        {"position": "-0.119, 51.5"},
    ):
        body = {"anchors": [CONTROL_POINTS[0], CONTROL_POINTS[1] | invalid_fields]}
        assert site.api.put("/api/v1/plan/anchors", json=body).status_code == 400
    assert assert_success(site.api.get("/api/v1/plan")) == plan


@pytest.mark.parametrize("origin", SITE_ORIGINS)
def test_two_control_points_georeference_rotated_plan(origin):
    """The plan has east at the top, and a scale of 0.5 m per pixel."""

    def pixel_to_coordinates(x, y):
        latitude, longitude, _ = pymap3d.enu2geodetic(-y / 2, -x / 2, 0, *origin, 0)
        return {"latitude": latitude, "longitude": longitude}

    control_points = [
        {"x": x / 4, "y": y / 3, **pixel_to_coordinates(x, y)} for x, y in ((40, 30), (360, 240))
    ]
    plane = LocalTangentPlane(*origin)
    corner, pixel_step = compute_plan_transform(
        plane, SitePlanResponse(picture_url="", width=400, height=300, anchors=control_points)
    )
    assert (
        abs(
            corner
            + pixel_step * complex(20, 280)
            - plane.project_coordinates(**pixel_to_coordinates(20, 280))
        )
        < 0.01
    )
