"""Live video: leases, compressed frames, and their binary framing. Specified in docs/integrator/mqtt.md."""

import struct
from typing import Literal

from pydantic import Field

from shared.messages import MAX_CAMERAS, MAX_TRACKS, Count, Id, Message, Name, Pixels, SnapshotObject

MAX_VIDEO_CAMERAS = 4  # Per node, at the same time.
MAX_BATCH_BYTES = 8_000_000
MAX_BATCH_FRAMES = 1000
FRAGMENT_HEADER = struct.Struct(">II")  # The size of the batch, and the fragment's offset in it.

VideoCodec = Literal["h264", "hevc"]


class VideoLease(Message):
    """One viewer's request for the video of `camera`. It expires `seconds` after it is received."""

    id: Id  # A lease replaces the one with the same id, so that 0 `seconds` releases it.
    camera: Name
    seconds: float = Field(default=5.0, ge=0, le=60)
    # The codecs in which the viewer accepts the camera's own packets. Otherwise the node encodes H.264.
    codecs: list[VideoCodec] = Field(default_factory=list, max_length=2)
    keyframe_number: Count = 0  # A new lease, or a change of this number, requests a key frame.


class VideoFrame(Message):
    """One compressed frame in Annex B format, and its objects. A key frame includes its parameter sets."""

    camera: Name
    sequence: int = Field(ge=0, lt=2**52)  # Consecutive in decoding order. After a gap, wait for a key frame.
    time: float = Field(ge=0, le=1e9)  # The presentation time, in seconds of stream time.
    # Seconds of the node's monotonic clock: when it received the frame, and when the frame was ready to send.
    captured_at: float
    sent_at: float
    codec: VideoCodec
    is_keyframe: bool
    is_encoded: bool  # True if the node encoded it, False if it is the camera's own packet.
    width: Pixels
    height: Pixels
    objects: list[SnapshotObject] = Field(default_factory=list, max_length=MAX_TRACKS, fail_fast=True)
    size: int = Field(gt=0, le=MAX_BATCH_BYTES)  # The length of `data`.
    data: bytes = Field(default=b"", exclude=True, repr=False)


class VideoBatch(Message):
    """The frames that were pending at one time. On the wire: one line of JSON, then each frame's `data`."""

    frames: list[VideoFrame] = Field(default_factory=list, max_length=MAX_BATCH_FRAMES, fail_fast=True)
    refused: list[Id] = Field(default_factory=list, max_length=MAX_CAMERAS)  # Leases over MAX_VIDEO_CAMERAS.

    def encode(self) -> bytes:
        return b"".join([self.model_dump_json().encode(), b"\n", *(frame.data for frame in self.frames)])

    @classmethod
    def decode(cls, payload: bytes) -> VideoBatch:
        """Parse `payload`. Raises ValueError if it is malformed."""
        offset = payload.index(b"\n") + 1
        batch, frames = cls.model_validate_json(payload[:offset]), []
        for frame in batch.frames:
            frames.append(frame.model_copy(update={"data": payload[offset : offset + frame.size]}))
            offset += frame.size
        if offset != len(payload):
            raise ValueError(f"the frames end at offset {offset} of a batch of {len(payload)} bytes")
        return batch.model_copy(update={"frames": frames})


class BatchSplitter:
    """Splits `batch` into fragments, so that other traffic waits behind only a few of them."""

    def __init__(self, batch: VideoBatch) -> None:
        self._payload, self._offset = batch.encode(), 0

    @property
    def is_finished(self) -> bool:
        return self._offset >= len(self._payload)

    def pop_fragment(self, max_bytes: int) -> bytes:
        """Return the next fragment, which has at most `max_bytes` after its header."""
        offset, self._offset = self._offset, self._offset + max_bytes
        return FRAGMENT_HEADER.pack(len(self._payload), offset) + self._payload[offset : self._offset]


class BatchAssembler:
    """Joins the fragments from one sender. A batch that lacks a fragment is discarded."""

    def __init__(self) -> None:
        self._payload, self._expected_size = bytearray(), 0

    def add_fragment(self, fragment: bytes) -> VideoBatch | None:
        """Return the batch that `fragment` completes, or None. Raises ValueError if either is malformed."""
        if len(fragment) <= FRAGMENT_HEADER.size:
            raise ValueError(f"a fragment of {len(fragment)} bytes has no content")
        size, offset = FRAGMENT_HEADER.unpack_from(fragment)
        if size > MAX_BATCH_BYTES:
            raise ValueError(f"a batch of {size:,} bytes is over the limit of {MAX_BATCH_BYTES:,}")
        if offset == 0:
            self._payload, self._expected_size = bytearray(), size
        if (size, offset) != (self._expected_size, len(self._payload)):
            return None
        self._payload += fragment[FRAGMENT_HEADER.size :]
        if len(self._payload) < size:
            return None
        payload, self._payload = bytes(self._payload), bytearray()
        return VideoBatch.decode(payload)
