"""Tests of the encoding, validation and size limits of MQTT messages."""

import base64
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from shared.commands import Commands, Zone
from shared.media import MAX_CHUNK_BYTES, ClipChunk, Preview, chunks_of
from shared.messages import (
    MAX_MESSAGE_BYTES,
    MAX_REASON_LENGTH,
    MAX_SNAPSHOT_BYTES,
    MAX_TRACKS,
    CameraStatus,
    Event,
    Heartbeat,
    Receipt,
    update_sent_at,
)

JPEG = b"\xff\xd8\xff\xfe\xfb\xff"
DETECTION_FIELDS = {"box": [412, 88.5, 14, 7.5], "label": "drone", "score": 0.9, "confirmed": True}
TIMESTAMP = "2027-01-02T04:00:00+01:00"


def make_event_payload(detection_overrides=(), jpeg=JPEG, **overrides):
    fields = {
        "id": "e1",
        "sent_at": TIMESTAMP,
        "camera": "Entrée nord / #1",
        "area": "Cour",
        "width": 1920,
        "height": 1080,
        "drone_count": 1,
        "tracks": [
            {
                "id": "run:1",
                "detections": [{"time": TIMESTAMP, **DETECTION_FIELDS, **dict(detection_overrides)}],
            }
        ],
        "snapshot": {
            "time": TIMESTAMP,
            "jpeg": base64.b64encode(jpeg).decode(),
            "objects": [{"track": "t", **DETECTION_FIELDS}],
        },
    }
    return json.dumps(fields | overrides).encode()


def test_event_round_trips_with_timestamps_in_utc():
    event = Event.decode(make_event_payload())
    assert Event.decode(event.encode()) == event
    assert (event.camera, event.snapshot.jpeg) == ("Entrée nord / #1", JPEG)
    assert event.sent_at.isoformat() == "2027-01-02T03:00:00+00:00"


def test_decode_ignores_unknown_fields():
    assert Event.decode(make_event_payload({"bearing": 12}, season="winter")) == Event.decode(
        make_event_payload()
    )


def test_update_sent_at_changes_no_other_field():
    now = datetime(2027, 5, 5, tzinfo=UTC)
    assert Event.decode(update_sent_at(make_event_payload(), now)) == Event.decode(
        make_event_payload()
    ).model_copy(update={"sent_at": now})


def test_event_with_maximum_snapshot_and_tracks_fits_message_limit():
    tracks = [
        {"id": f"{index:040}", "detections": [{"time": TIMESTAMP, **DETECTION_FIELDS}] * 10}
        for index in range(MAX_TRACKS)
    ]
    event = Event.decode(make_event_payload(jpeg=JPEG.ljust(MAX_SNAPSHOT_BYTES), tracks=tracks))
    assert len(event.encode()) <= MAX_MESSAGE_BYTES


INVALID_PAYLOADS = {
    "Invalid JSON": b"{",
    "over the limit": make_event_payload(padding="x" * MAX_MESSAGE_BYTES),
    "timezone": make_event_payload(sent_at="2027-01-02T03:00:00"),
    "year": make_event_payload(sent_at="0001-01-01T00:00:00+10:00"),
    "camera": make_event_payload(camera="a\0b"),
    "tracks": make_event_payload(tracks=[]),
    "score": make_event_payload({"score": 1.5}),
    "box": make_event_payload({"box": [float("nan"), 0, 1, 1]}),
    "not a JPEG": make_event_payload(jpeg=b"<svg>"),
    "at most 1000000": make_event_payload(jpeg=JPEG.ljust(MAX_SNAPSHOT_BYTES + 1)),
}


@pytest.mark.parametrize("expected_error", INVALID_PAYLOADS)
def test_malformed_event_is_rejected_with_cause(expected_error):
    with pytest.raises(ValueError, match=expected_error):
        Event.decode(INVALID_PAYLOADS[expected_error])


def test_long_reason_is_truncated_instead_of_rejected():
    status = CameraStatus(name="a", area="a", state="offline", reason="no\nsignal " * 100)
    assert status.reason.startswith("no signal no")
    assert len(status.reason) == MAX_REASON_LENGTH


def test_clip_is_split_into_chunks_within_message_limit():
    mp4 = bytes(range(256)) * (MAX_CHUNK_BYTES // 100)
    chunks = [ClipChunk.decode(chunk.encode()) for chunk in chunks_of(mp4, event="e1", now=datetime.now(UTC))]
    assert [(chunk.index, chunk.count) for chunk in chunks] == [(0, 3), (1, 3), (2, 3)]
    assert b"".join(chunk.data for chunk in chunks) == mp4
    assert len({chunk.id for chunk in chunks}) == 3


@pytest.mark.parametrize("points", [[(0, 0), (1, 1)], [(0, 0), (1, 0), (1, 1.1)]])
def test_zone_rejects_too_few_or_out_of_range_points(points):
    with pytest.raises(ValueError, match="points"):
        Zone(message_type="private", points=points)


def test_documented_examples_are_valid():
    documentation = (Path(__file__).parents[2] / "docs" / "integrator" / "mqtt.md").read_text(
        encoding="utf-8"
    )
    examples = re.findall(r"```json\n(.*?)```", documentation, re.DOTALL)
    for message_type, example in zip(
        (Event, Heartbeat, Receipt, Commands, Preview, ClipChunk), examples, strict=True
    ):
        assert set(json.loads(example)) == set(message_type.decode(example.encode()).model_dump())
