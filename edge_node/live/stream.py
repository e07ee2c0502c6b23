"""The live video of one camera stream, prepared on a thread of its own while it has viewers."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from edge_node.capture.frame import EncodedPacket, Frame
from edge_node.detection.results import TrackedObject
from edge_node.live.encoder import LiveEncoder
from edge_node.live.passthrough import MAX_REORDERED_FRAMES, PacketPassthrough
from edge_node.recording.privacy_masks import apply_privacy_masks
from shared.commands import Zone
from shared.messages import SnapshotObject
from shared.privacy import compute_mask_digest
from shared.video import VideoFrame

log = logging.getLogger(__name__)

MAX_ENCODED_BIT_RATE = 8_000_000
REDUCED_BIT_RATE = 1_000_000
MAX_PENDING_FRAMES = 2  # Frames to encode. More are dropped, which lowers the frame rate and not the delay.
MAX_PENDING_PACKETS = 256


@dataclass(frozen=True)
class VideoRequest:
    """What the viewers of one camera need. Any change makes the next frame a key frame."""

    codecs: frozenset[str]  # Those in which every viewer accepts the camera's own packets.
    keyframe_number: int = 0
    is_reduced: bool = False  # True while the link is too slow for the full bit rate.


class _FrameMetadata(NamedTuple):
    time: float
    captured_at: float
    size: tuple[int, int]
    tracked_objects: Sequence[TrackedObject]


class LiveVideoStream:
    """Passes `VideoFrame`s of the camera `camera_name` to `send_frame`, from its own thread.

    It starts by encoding, so that a viewer does not wait for the camera's next key frame, and switches to the
    camera's own packets there. A stream with a private zone is always encoded.
    """

    def __init__(
        self,
        camera_name: str,
        describe_objects: Callable[[Sequence[TrackedObject]], list[SnapshotObject]],
        send_frame: Callable[[VideoFrame], None],
    ) -> None:
        self._camera_name, self._describe_objects = camera_name, describe_objects
        self._send_frame = send_frame
        self._passthrough = PacketPassthrough()
        self._recent_metadata: deque[_FrameMetadata] = deque(maxlen=2 * MAX_REORDERED_FRAMES)
        self._parameters: object = None  # A change of these restarts the stream.
        self._needs_keyframe = True
        self._executor = ThreadPoolExecutor(1, "live-video")
        self._pending_jobs: deque[Future[None]] = deque()
        # Only the thread uses these. The random start separates this stream from the camera's previous one.
        self._encoder: LiveEncoder | None = None
        self._sequence = secrets.randbits(48)

    def add_frame(
        self,
        frame: Frame,
        tracked_objects: Sequence[TrackedObject],
        zones: Sequence[Zone],
        request: VideoRequest | None,
    ) -> None:
        """Send `frame` with the private `zones` masked, unless `request` is None. It never blocks."""
        if request is None:
            if self._parameters:
                self._parameters = None
                self._passthrough.restart()
                self._submit_job(self._release_encoder)
            return
        self._remove_finished_jobs()
        mask_digest, size = compute_mask_digest(zones), (frame.width, frame.height)
        # A new mask needs a key frame: a predicted frame can retain a faint copy of the masked region.
        if (request, mask_digest, size) != self._parameters or len(self._pending_jobs) > MAX_PENDING_PACKETS:
            self._parameters, self._needs_keyframe = (request, mask_digest, size), True
            self._passthrough.restart()
        captured_at = time.monotonic() if frame.received_at is None else frame.received_at
        self._recent_metadata.append(_FrameMetadata(frame.time, captured_at, size, tracked_objects))
        can_pass_through = not (mask_digest or request.is_reduced)
        packets = self._passthrough.add_frame(frame, request.codecs) if can_pass_through else None
        if packets is not None:
            self._needs_keyframe = True
            for packet in packets:
                metadata = min(self._recent_metadata, key=lambda item: abs(item.time - (packet.time or 0)))
                self._submit_job(self._send_packet, packet, metadata)
        elif len(self._pending_jobs) < MAX_PENDING_FRAMES:
            is_first, self._needs_keyframe = self._needs_keyframe, False
            bit_rate = REDUCED_BIT_RATE if request.is_reduced else MAX_ENCODED_BIT_RATE
            self._submit_job(self._encode_frame, frame, zones, bit_rate, self._recent_metadata[-1], is_first)

    def close(self) -> None:
        """Drop the pending frames and stop the thread, without waiting for it."""
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _submit_job[*Arguments](self, job: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        self._pending_jobs.append(self._executor.submit(job, *arguments))

    def _remove_finished_jobs(self) -> None:
        while self._pending_jobs and self._pending_jobs[0].done():
            if error := self._pending_jobs.popleft().exception():  # Video must not stop the detection.
                log.warning("A live video frame of camera %s failed: %s", self._camera_name, error)

    def _release_encoder(self) -> None:
        self._encoder = None

    def _encode_frame(
        self, frame: Frame, zones: Sequence[Zone], max_bit_rate: int, metadata: _FrameMetadata, is_first: bool
    ) -> None:
        if is_first or not self._encoder:
            self._encoder = LiveEncoder(frame, max_bit_rate)
        data, is_keyframe = self._encoder.encode_frame(apply_privacy_masks(frame, zones))
        self._send_packet(EncodedPacket("h264", data, is_keyframe), metadata, is_encoded=True)

    def _send_packet(
        self, packet: EncodedPacket, metadata: _FrameMetadata, *, is_encoded: bool = False
    ) -> None:
        if not is_encoded:
            self._release_encoder()
        self._sequence += 1
        self._send_frame(
            VideoFrame(
                camera=self._camera_name,
                sequence=self._sequence,
                time=metadata.time,
                captured_at=metadata.captured_at,
                sent_at=time.monotonic(),
                codec="hevc" if packet.codec == "hevc" else "h264",
                is_keyframe=packet.is_keyframe,
                is_encoded=is_encoded,
                width=metadata.size[0],
                height=metadata.size[1],
                objects=self._describe_objects(metadata.tracked_objects),
                size=len(packet.data),
                data=packet.data,
            )
        )
