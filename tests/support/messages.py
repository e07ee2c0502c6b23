"""Factories for protocol messages, with times relative to `START_TIME`."""

from datetime import UTC, datetime, timedelta
from functools import cache

import cv2
import numpy as np

from shared.media import ClipChunk, Preview
from shared.messages import (
    CameraStatus,
    Detection,
    Drop,
    Event,
    FallSample,
    Heartbeat,
    Snapshot,
    SnapshotObject,
    Track,
    generate_id,
)
from shared.topics import get_clips_topic, get_events_topic, get_heartbeats_topic, get_previews_topic

START_TIME = datetime(2027, 1, 2, 3, 0, tzinfo=UTC)


def get_time_at(seconds, start=START_TIME):
    return start + timedelta(seconds=seconds)


@cache
def make_jpeg(gray_level):
    return cv2.imencode(".jpg", np.full((36, 64, 3), gray_level, np.uint8))[1].tobytes()


def make_event(
    *offsets_seconds,
    drone_count=1,
    camera="Gate",
    area=None,
    snapshot=True,
    start=START_TIME,
    track_prefix="run",
    suppressed=False,
    **fields,
):
    """Return an event with `drone_count` drones at each of `offsets_seconds`, or one bird if it is 0."""
    detection_fields = {
        "label": "drone" if drone_count else "bird",
        "score": 0.9,
        "confirmed": drone_count > 0 and not suppressed,
        "suppressed": suppressed,
    }
    boxes = {
        f"{track_prefix}:{index}": (100 + 40 * (index % 10), 80 + 40 * (index // 10), 12, 8)
        for index in range(max(drone_count, 1))
    }
    event_snapshot = Snapshot(
        time=get_time_at(offsets_seconds[0], start),
        jpeg=make_jpeg(int(offsets_seconds[0]) % 200),
        objects=[
            SnapshotObject(track=track_id, box=box, **detection_fields) for track_id, box in boxes.items()
        ],
    )
    default_fields = {
        "id": generate_id(),
        "sent_at": get_time_at(offsets_seconds[-1], start),
        "camera": camera,
        "area": area or camera,
        "width": 640,
        "height": 360,
        "drone_count": 0,
        "suppressed_count" if suppressed else "drone_count": drone_count,
        "tracks": [
            Track(
                id=track_id,
                detections=[
                    Detection(time=get_time_at(offset, start), box=box, **detection_fields)
                    for offset in offsets_seconds
                ],
            )
            for track_id, box in boxes.items()
        ],
        "snapshot": event_snapshot if snapshot and drone_count else None,
    }
    return Event(**default_fields | fields)


def add_drop(event):
    """Return `event` with a drop, 0.5 s old, in the last detection of its first track."""
    drop = Drop(
        age_seconds=0.5, drone_box=(9, 9, 9, 9), path=[FallSample(elapsed_seconds=0.4, box=(9, 30, 4, 4))]
    )
    track, *other_tracks = event.tracks
    detections = [*track.detections[:-1], track.detections[-1].model_copy(update={"drop": drop})]
    return event.model_copy(
        update={"tracks": [track.model_copy(update={"detections": detections}), *other_tracks]}
    )


def make_heartbeat(*camera_names, sent_at=START_TIME, state="online", **fields):
    cameras = [CameraStatus(name=name, area=name, state=state, **fields) for name in camera_names]
    return Heartbeat(sent_at=sent_at, cameras=cameras)


def get_message_topic(message, node):
    """Return the topic on which `node` publishes `message`. Raw bytes use the events topic."""
    topic_builders = {
        Heartbeat: get_heartbeats_topic,
        ClipChunk: get_clips_topic,
        Preview: get_previews_topic,
    }
    return topic_builders.get(type(message), get_events_topic)(node)
