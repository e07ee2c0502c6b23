"""Preview and clip messages. They have separate MQTT topics, so that they never delay an alert."""

from datetime import datetime, timedelta
from operator import is_none
from typing import Annotated

from pydantic import Field, model_validator

from shared.messages import MAX_TRACKS, Id, Jpeg, Message, Name, Pixels, SnapshotObject, Time, generate_id

MAX_PREVIEW_BYTES = 400_000
MAX_CHUNK_BYTES = 128_000  # An alert may queue behind one chunk in transit: 0.14 s at 10 Mbit/s.
MAX_CHUNKS = 1024  # A clip holds whole groups of pictures, and one of 20 s at 50 Mbit/s needs this many.
MAX_CLIP_BYTES = MAX_CHUNK_BYTES * MAX_CHUNKS
MAX_CLIP_DURATION = timedelta(minutes=2)
INCURSION_MARGIN = timedelta(seconds=10)  # The video before an incursion, and after it.


class Preview(Message):
    """One downscaled live frame. It is sent only during a preview lease, and is never queued."""

    camera: Name
    time: Time  # The frame's capture time.
    sent_at: Time  # From the same clock as `time`, so the frame's age is known even if that clock is wrong.
    width: Pixels  # In source pixels, like the boxes.
    height: Pixels
    jpeg: Annotated[Jpeg, Field(max_length=MAX_PREVIEW_BYTES, repr=False)]
    objects: list[SnapshotObject] = Field(default_factory=list, max_length=MAX_TRACKS, fail_fast=True)


class ClipDescription(Message):
    """The part of a camera's recording that a clip holds. `start` is the time of its first frame."""

    id: Id  # The same for identical files, so that a clip that is sent again is stored once.
    start: Time
    end: Time
    width: Pixels  # In source pixels, like the boxes.
    height: Pixels
    # An alert of the incursion, and its snapshot's time by the clock of `start`. They relate the two clocks.
    alert: Id | None = None
    alert_time: Time | None = None
    request: Id | None = None  # The `RecordingParameters.id` that it answers, whose clock `start` then uses.

    @model_validator(mode="after")
    def _validate_duration(self) -> ClipDescription:
        if not timedelta() < self.end - self.start <= MAX_CLIP_DURATION:
            raise ValueError(f"end must follow start by at most {MAX_CLIP_DURATION.seconds} s")
        return self


class ClipChunk(Message):
    """A chunk of an MP4 file. Like an event, it is resent until a receipt lists its id."""

    id: Id
    sent_at: Time
    event: Id  # The alert that the clip shows: an event with a snapshot. If there is none, `description.id`.
    camera_uid: Id | None = None  # The camera's `CameraStatus.uid`.
    mask_digest: Id | None = None  # Identifies the private zones that are masked in the clip.
    description: ClipDescription | None = Field(default=None, exclude_if=is_none)
    index: int = Field(ge=0)
    count: int = Field(ge=1, le=MAX_CHUNKS)
    data: bytes = Field(min_length=1, max_length=MAX_CHUNK_BYTES, repr=False)

    @model_validator(mode="after")
    def _validate_index(self) -> ClipChunk:
        if self.index >= self.count:
            raise ValueError("index must be less than count")
        if self.description and not self.camera_uid:
            raise ValueError("a chunk with a description must have camera_uid")
        return self


def chunks_of(mp4: bytes, *, event: str, now: datetime) -> list[ClipChunk]:
    """Split `mp4` into chunks for the alert whose id is `event`, with `now` as their `sent_at`.

    Raises ValueError if `mp4` exceeds MAX_CLIP_BYTES.
    """
    payloads = [mp4[offset : offset + MAX_CHUNK_BYTES] for offset in range(0, len(mp4), MAX_CHUNK_BYTES)]
    return [
        ClipChunk(id=generate_id(), sent_at=now, event=event, index=index, count=len(payloads), data=payload)
        for index, payload in enumerate(payloads)
    ]
