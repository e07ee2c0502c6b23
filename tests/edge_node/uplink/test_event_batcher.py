"""Tests of event batching, snapshot triggers, crops and previews."""

from datetime import timedelta

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.results import SuppressedObject, TrackedObject
from edge_node.recording.snapshots import encode_jpeg, encode_preview, make_snapshot_crop
from edge_node.uplink.event_batcher import CameraIdentity, EventBatcher
from shared.messages import MAX_SNAPSHOT_BYTES, MAX_TRACKS, Event
from tests.support.images import decode_gray_jpeg
from tests.support.uplink import EVENT_TIME

CAMERA = CameraIdentity("gate", "north")


def make_drones(drone_count):
    return [
        TrackedObject(track_id, "drone", 0.9, (5, 5, 8, 4), True) for track_id in range(1, drone_count + 1)
    ]


def make_bird(track_id=999):
    return TrackedObject(track_id, "bird", 0.8, (20, 5, 8, 4), False)


def run_batcher(objects_per_frame, fps=30):
    """Return (frame index, event) pairs. Each frame's brightness equals its index, modulo 256."""
    batcher, indexed_events = EventBatcher(CAMERA), []
    for index, tracked_objects in enumerate(objects_per_frame):
        frame = Frame.from_bgr(np.full((48, 64, 3), index % 256, np.uint8), index, index / fps)
        indexed_events += [
            (index, event)
            for event in batcher.add_frame(frame, tracked_objects, EVENT_TIME + timedelta(seconds=frame.time))
        ]
    return indexed_events + [(len(objects_per_frame), event) for event in batcher.flush_batch(EVENT_TIME)]


def list_alerts(indexed_events):
    """Return (frame index, drone count) for each event that has a snapshot."""
    return [(index, event.drone_count) for index, event in indexed_events if event.snapshot]


def test_frames_without_objects_produce_no_events():
    assert run_batcher([[]] * 100) == []


@pytest.mark.parametrize("fps", [10, 30, 240])
def test_bird_is_sampled_at_five_hertz_without_snapshot(fps):
    events = [event for _, event in run_batcher([[make_bird()]] * (4 * fps), fps)]
    assert sum(len(event.tracks[0].detections) for event in events) == 20
    assert len(events) == 4
    assert not any(event.snapshot or event.drone_count for event in events)


def test_first_confirmation_is_sent_immediately_with_its_frame():
    unconfirmed_drone = TrackedObject(1, "drone", 0.5, (5, 5, 8, 4), False)
    indexed_events = run_batcher([[unconfirmed_drone]] * 97 + [[*make_drones(1), make_bird()]] * 20)
    assert list_alerts(indexed_events) == [(97, 1)]
    event = dict(indexed_events)[97]
    image = decode_gray_jpeg(event.snapshot.jpeg)
    assert image.mean() == pytest.approx(97, abs=1)
    assert [snapshot_object.confirmed for snapshot_object in event.snapshot.objects] == [True, False]
    assert event.tracks[0].detections[-1].confirmed
    assert event.tracks[0].detections[-1].time == event.snapshot.time


def test_only_new_maximum_drone_count_triggers_immediate_snapshot():
    assert list_alerts(run_batcher([make_drones(count) for count in (1, 1, 3, 2, 3, 2, 3, 4)])) == [
        (0, 1),
        (2, 3),
        (7, 4),
    ]


def test_snapshot_repeats_for_persistent_or_returning_drone():
    assert list_alerts(run_batcher([make_drones(1)] * 110 + [[]] * 300 + [make_drones(1)], fps=10)) == [
        (0, 1),
        (100, 1),
        (410, 1),
    ]


@pytest.mark.parametrize(("drone_count", "expected_index"), [(1, 25), (4, 40), (30, 100)])
def test_new_track_triggers_snapshot_sooner_the_fewer_drones_there_are(drone_count, expected_index):
    drones = make_drones(drone_count + 1)
    indexed_events = run_batcher([drones[:-1]] * 25 + [drones[1:]] * 80, fps=10)
    assert [index for index, _ in list_alerts(indexed_events)] == [0, expected_index]
    assert dict(indexed_events)[expected_index].snapshot.objects[0].track.endswith(f"-{drone_count + 1}")


def test_oversized_batch_is_split_into_valid_events_with_drones_first():
    birds = [make_bird(1000 + track_id) for track_id in range(MAX_TRACKS)]
    first_event, second_event = (
        Event.decode(event.encode()) for _, event in run_batcher([birds + make_drones(5)])
    )
    assert (first_event.drone_count, second_event.drone_count) == (5, 0)
    assert sum(snapshot_object.confirmed for snapshot_object in first_event.snapshot.objects) == 5
    assert len(first_event.tracks) + len(second_event.tracks) == MAX_TRACKS + 5


def test_track_ids_are_unique_across_runs():
    assert len({run_batcher([make_drones(1)])[0][1].tracks[0].id for _ in range(2)}) == 2


def test_resolution_change_flushes_batch_with_previous_frame_size():
    batcher = EventBatcher(CAMERA)
    batcher.add_frame(Frame.from_bgr(np.zeros((48, 64, 3), np.uint8)), [make_bird()], EVENT_TIME)
    (event_before,) = batcher.add_frame(
        Frame.from_bgr(np.zeros((96, 128, 3), np.uint8), 1, 0.5), [make_bird()], EVENT_TIME
    )
    (event_after,) = batcher.flush_batch(EVENT_TIME)
    assert (event_before.width, event_after.width) == (64, 128)


def test_noisy_4k_frame_is_encoded_within_snapshot_limit():
    noise = np.random.default_rng(0).integers(0, 256, (2160, 3840, 3), np.uint8)
    assert 0 < len(encode_jpeg(Frame.from_bgr(noise))) <= MAX_SNAPSHOT_BYTES


def test_alert_has_reason_and_crop_of_highest_ranked_drone():
    highest_ranked_drone = TrackedObject(7, "drone", 0.99, (600, 10, 20, 10), True, "It hovers")
    frame = Frame.from_bgr(np.zeros((360, 640, 3), np.uint8))
    (event,) = EventBatcher(CAMERA).add_frame(frame, [*make_drones(1), highest_ranked_drone], EVENT_TIME)
    assert (event.reason, event.snapshot.crop.box) == ("It hovers", (512, 0, 128, 128))


def test_suppressed_drone_gets_snapshot_and_alerts_on_leaving_zone():
    suppressed_objects = [SuppressedObject(1, "drone", 0.9, (5, 5, 8, 4), False)]
    indexed_events = run_batcher([suppressed_objects] * 10 + [make_drones(1), suppressed_objects] * 5)
    assert list_alerts(indexed_events) == [(0, 0), (10, 1)]
    first_event = indexed_events[0][1]
    assert first_event.suppressed_count == 1
    assert [
        (detection.confirmed, detection.suppressed) for detection in first_event.tracks[0].detections
    ] == [(False, True)]


@pytest.mark.parametrize("frame_size", [(1920, 1080), (641, 513), (95, 63)])
def test_previews_and_crops_respect_width_limits(frame_size):
    frame = Frame.from_bgr(np.zeros((frame_size[1], frame_size[0], 3), np.uint8))
    assert decode_gray_jpeg(encode_preview(frame, 320)).shape[1] == pytest.approx(
        min(320, frame_size[0]), abs=1
    )
    assert (
        decode_gray_jpeg(
            make_snapshot_crop(frame, TrackedObject(1, "drone", 1, (0, 0, *frame_size), True)).jpeg
        ).shape[1]
        <= 512
    )


def test_clock_step_shifts_buffered_detections():
    batcher, clock_step = EventBatcher(CameraIdentity("gate", "yard")), timedelta(hours=1)
    image = np.zeros((48, 64, 3), np.uint8)
    bird_object = TrackedObject(1, "bird", 0.9, (1, 2, 3, 4), False, None)
    assert batcher.add_frame(Frame.from_bgr(image, 0, 0.0), [bird_object], EVENT_TIME) == []
    batcher.apply_clock_step(clock_step)
    (event,) = batcher.add_frame(
        Frame.from_bgr(image, 1, 1.0), [bird_object], EVENT_TIME + clock_step + timedelta(seconds=1)
    )
    assert [
        (detection.time - EVENT_TIME - clock_step).total_seconds() for detection in event.tracks[0].detections
    ] == [0, 1]
