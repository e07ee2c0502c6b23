"""A flight's limit applies to the drones that bearings prove distinct across the cameras of its area."""

import numpy as np
import pytest

from shared.messages import Detection, Track
from tests.support.geolocation import (
    FLIGHT_SECONDS,
    SITE_ORIGINS,
    MultiCameraFixture,
    SimulatedDrone,
    make_camera_pair,
    simulate_detection_boxes,
)
from tests.support.messages import get_time_at, make_event


def simulate_flight(site, *, separation=15, limit=1, has_poses=True, is_shelved=False, duration=3, seed=0):
    """Return the unsuppressed alarms after West detects a drone, and East one `separation` metres higher.

    East's track starts at 1 s and lasts `duration` seconds.
    """
    fixture, rng = MultiCameraFixture(site), np.random.default_rng(seed)
    cameras, point = make_camera_pair(rng, bearing=0)
    if has_poses:
        fixture.set_noisy_poses(cameras, SITE_ORIGINS[0], rng)
    site.post_json("suppressions/flights", area="Yard", reason="Survey", minutes=10, drone_count=limit)
    if is_shelved:
        site.post_json(
            "suppressions/shelves", camera_id=fixture.camera_ids["East"], reason="Repair", minutes=10
        )
    first_drone = second_drone = SimulatedDrone.from_midpoint(point, rng, speed=5)
    if separation:
        second_drone = SimulatedDrone.from_midpoint(point + np.array([0, 0, separation]), rng, speed=2)
    second_boxes = simulate_detection_boxes(cameras[1], second_drone, rng)
    boxes_by_camera = {
        "West": list(simulate_detection_boxes(cameras[0], first_drone, rng)),
        "East": [(time, box) for time, box in second_boxes if 1 <= time < 1 + duration],
    }
    for second in range(1, FLIGHT_SECONDS + 1):
        site.now = get_time_at(second)
        for name, boxes in boxes_by_camera.items():
            if detections := [
                Detection(time=get_time_at(time), box=box, label="drone", score=1, confirmed=True)
                for time, box in boxes
                if second - 1 <= time < second
            ]:
                tracks = [Track(id="1", detections=detections)]
                event = make_event(
                    second, camera=name, area="Yard", snapshot=False, width=1920, height=1080, tracks=tracks
                )
                assert site.ingest_messages(event, node=name).committed == [event.id]
    return site.list_items("alarms", kind="drone", acknowledged=False)


def test_distinct_drones_on_two_cameras_exceed_flight(site):
    [alarm] = simulate_flight(site)
    assert alarm["reason"].startswith("Exceeds the authorised flight's limit of 1 drone")


@pytest.mark.parametrize(
    "options",
    [
        *({"separation": 0, "seed": seed} for seed in range(3)),
        {"limit": 2},
        {"has_poses": False},
        {"is_shelved": True},
        {"duration": 0.9},
    ],
    ids=str,
)
def test_flight_is_not_exceeded_without_proof_of_an_additional_drone(site, options):
    assert simulate_flight(site, **options) == []
    assert site.api.get("/api/v1/alarms/1").json()["suppressed_by"] == "authorised"
