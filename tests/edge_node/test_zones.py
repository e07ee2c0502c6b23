"""Tests of alert, ignore and private zones."""

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.daemon.zones import suppress_by_zone
from edge_node.detection.results import SuppressedObject, TrackedObject
from edge_node.recording.privacy_masks import apply_privacy_masks
from shared.commands import Zone
from tests.support.images import make_left_half_zone

FRAME = Frame.from_bgr(np.full((101, 201, 3), (40, 200, 250), np.uint8))
TOP_HALF = [(0, 0), (1, 0), (1, 0.5), (0, 0.5)]
CORNER_DRONES = [TrackedObject(1, "drone", 0.9, (x, y, 8, 4), True) for y in (20, 80) for x in (40, 160)]


@pytest.mark.parametrize(
    ("zones", "expected_confirmed"),
    [
        ([], [True, True, True, True]),
        ([make_left_half_zone("private")], [True, True, True, True]),
        ([make_left_half_zone("ignore")], [False, True, False, True]),
        ([make_left_half_zone("alert")], [True, False, True, False]),
        ([make_left_half_zone("alert"), {"kind": "alert", "points": TOP_HALF}], [True, True, True, False]),
        ([make_left_half_zone("alert"), {"kind": "ignore", "points": TOP_HALF}], [False, False, True, False]),
    ],
)
def test_zones_determine_which_drones_stay_confirmed(zones, expected_confirmed):
    tracked_objects = suppress_by_zone(CORNER_DRONES, FRAME, [Zone(**zone) for zone in zones])
    assert [drone.confirmed for drone in tracked_objects] == expected_confirmed
    assert [not isinstance(drone, SuppressedObject) for drone in tracked_objects] == expected_confirmed


def test_bird_in_ignore_zone_is_not_marked_suppressed():
    birds = [TrackedObject(1, "bird", 0.9, (40, 20, 8, 4), False)]
    assert suppress_by_zone(birds, FRAME, [Zone(**make_left_half_zone("ignore"))]) == birds


def test_private_zones_are_masked_including_edges_and_overlaps():
    image = apply_privacy_masks(
        FRAME, [Zone(**make_left_half_zone("private")), Zone(kind="private", points=TOP_HALF)]
    ).to_bgr()
    assert image[:51].max() == image[:, :101].max() == 0
    assert np.array_equal(image[60:, 110:], FRAME.to_bgr()[60:, 110:])
    assert FRAME.luma.min() > 100
