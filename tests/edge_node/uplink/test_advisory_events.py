"""Unidentified objects in events, zones, the outbox and the output of `detect`."""

import json

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.daemon.zones import suppress_by_zone
from edge_node.detection.results import TrackedObject
from edge_node.uplink.event_batcher import CameraIdentity, EventBatcher
from edge_node.uplink.outbox_storage import Priority
from shared.alerts import has_advisory, is_alert
from shared.commands import Zone
from skypicket.offline.outputs import format_json_line
from tests.support.images import decode_gray_jpeg
from tests.support.uplink import EVENT_TIME

RIGHT_HALF = [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]
DRONE = TrackedObject(1000, "drone", 0.9, (20, 20, 10, 6), True)


def make_frame(time=0.0):
    return Frame.from_bgr(np.full((160, 640, 3), 200, np.uint8), round(time * 10), time)


def make_advisory(track_id=1):
    return TrackedObject(track_id, "unknown", 0.2, (500, 60, 4, 3), False, advisory=True)


def create_batcher():
    return EventBatcher(CameraIdentity("gate", "north"))


def test_advisory_is_sent_at_once_with_its_own_crop_beside_a_drone():
    advisory_event, alert = create_batcher().add_frame(make_frame(), [DRONE, make_advisory()], EVENT_TIME)
    assert has_advisory(advisory_event) and not is_alert(advisory_event)
    assert advisory_event.snapshot.crop.box[0] < 500 < advisory_event.snapshot.crop.box[0] + 128
    assert (alert.drone_count, alert.snapshot.crop.box[0]) == (1, 0)
    assert Priority.OTHER < Priority.from_message(advisory_event) < Priority.DRONE


def count_snapshots(get_track_id):
    batcher = create_batcher()
    return sum(
        bool(event.snapshot)
        for second in range(100)
        for event in batcher.add_frame(make_frame(second), [make_advisory(get_track_id(second))], EVENT_TIME)
    )


def test_snapshots_are_bounded_for_one_object_and_for_a_flock():
    assert count_snapshots(lambda second: 1) == 2
    assert count_snapshots(lambda second: second) == 3 + 9


def test_private_zone_is_masked_in_the_crop():
    batcher = create_batcher()
    batcher.zones = [Zone(kind="private", points=RIGHT_HALF)]
    (event,) = batcher.add_frame(make_frame(), [make_advisory()], EVENT_TIME)
    assert decode_gray_jpeg(event.snapshot.crop.jpeg).max() < 10


def test_ignore_zone_clears_the_advisory_without_making_it_a_drone():
    (tracked_object,) = suppress_by_zone(
        [make_advisory()], make_frame(), [Zone(kind="ignore", points=RIGHT_HALF)]
    )
    assert type(tracked_object) is TrackedObject and not tracked_object.advisory


def test_json_line_marks_the_advisory_as_unconfirmed():
    (fields,) = json.loads(format_json_line("gate.mp4", make_frame(), [make_advisory()]))["objects"]
    assert (fields["label"], fields["confirmed"], fields["advisory"]) == ("unknown", False, True)
