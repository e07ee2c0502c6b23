"""Continuous recording of one stream to segments, on a thread so that the disk never delays detection."""

import queue
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile
from pathlib import Path

from edge_node.capture.frame import EncodedPacket, Frame, FrameGeometry
from edge_node.recording.frame_encoder import FrameEncoder
from edge_node.recording.segmenter import MaskState, PacketTimer, Segmenter
from edge_node.recording.segments import MAX_GOP_SECONDS, Segment, StreamFormat, write_segment
from shared.files import make_private_directory
from shared.media import MAX_CLIP_BYTES
from shared.messages import generate_id

MAX_GOP_BYTES = int(0.96 * MAX_CLIP_BYTES)  # A group of pictures must fit one clip.
# While more than this awaits the disk, packets are dropped. A frame to encode is dropped much sooner.
MAX_QUEUED_PACKET_BYTES, MAX_QUEUED_FRAME_BYTES = 200_000_000, 32_000_000
MIN_FREE_BYTES = 100_000_000  # Reserved for the outbox, whose alerts matter more.
CLOSE_TIMEOUT_SECONDS = 10.0  # A stalled disk must not prevent a reconnection.
X264_OPTIONS = {"preset": "ultrafast", "qp": "22"}  # Unlike `crf`, it needs no second analysis of each frame.


@dataclass(frozen=True)
class RecordingTarget:
    """Where a camera's segments go. `boot_id` tells apart the boots of a node whose clock repeats itself."""

    directory: Path
    boot_id: str


@dataclass(frozen=True)
class RecordingFault:
    """A failure to record, for the node's heartbeat."""

    reason: str


class Recorder:
    """Stores the camera's own packets. Frames that have none, or no key frame in reach, are encoded."""

    def __init__(self, target: RecordingTarget, on_fault: Callable[[RecordingFault], None]) -> None:
        self._writer = _SegmentWriter(target, on_fault)
        self._tasks: queue.SimpleQueue[tuple[Callable[[], None], int] | None] = queue.SimpleQueue()
        self._submitted_bytes = self._processed_bytes = 0  # Each is written by only one thread.
        self._is_remuxing = False
        self._held_packets: list[EncodedPacket] = []
        self._gop_start_time, self._gop_bytes = 0.0, 0
        self._thread = threading.Thread(target=self._run_loop, name="recorder", daemon=True)
        self._thread.start()

    def add_frame(self, frame: Frame, capture_time: float, mask_state: MaskState) -> None:
        """Record `frame` at the Unix time `capture_time`. It never blocks."""
        queued_bytes = self._submitted_bytes - self._processed_bytes
        packets = self._select_packets(frame, has_capacity=queued_bytes < MAX_QUEUED_PACKET_BYTES)
        if self._is_remuxing != (packets is not None):
            self._is_remuxing = packets is not None
            self._submit_task(self._writer.end_run, 0)
        if packets is not None:
            size = frame.width, frame.height
            task = partial(self._writer.add_packets, frame.time, capture_time, size, packets, mask_state)
            self._submit_task(task, sum(len(packet.data) for packet in packets))
        elif queued_bytes < MAX_QUEUED_FRAME_BYTES:
            task = partial(self._writer.encode_frame, frame, capture_time, mask_state)
            self._submit_task(task, 3 * frame.luma.size // 2)

    def close(self) -> None:
        """Write everything that has been added."""
        self._submit_task(self._writer.end_run, 0)
        self._tasks.put(None)
        self._thread.join(CLOSE_TIMEOUT_SECONDS)

    def _select_packets(self, frame: Frame, *, has_capacity: bool) -> Sequence[EncodedPacket] | None:
        """Return the packets of `frame` to store, or None if no recent key frame makes them decodable."""
        if frame.packets is None or not has_capacity:
            self._held_packets = []
            return None
        packets = frame.packets if self._is_remuxing else self._await_keyframe(frame.packets, frame.time)
        if packets is None:
            return None
        for packet in packets:
            if packet.is_keyframe:
                self._gop_start_time, self._gop_bytes = frame.time, 0
            self._gop_bytes += len(packet.data)
        is_too_long = frame.time - self._gop_start_time > MAX_GOP_SECONDS or self._gop_bytes > MAX_GOP_BYTES
        return None if is_too_long else packets

    def _await_keyframe(
        self, packets: Sequence[EncodedPacket], stream_time: float
    ) -> list[EncodedPacket] | None:
        """Return the packets from a key frame onwards once the decoder, which reads ahead, has output it."""
        held_packets = list(dropwhile(lambda packet: not packet.is_keyframe, [*self._held_packets, *packets]))
        is_reached = any(packet.time is not None and packet.time <= stream_time for packet in held_packets)
        self._held_packets = [] if is_reached else held_packets
        return held_packets if is_reached else None

    def _submit_task(self, task: Callable[[], None], size_bytes: int) -> None:
        self._submitted_bytes += size_bytes
        self._tasks.put((task, size_bytes))

    def _run_loop(self) -> None:
        for task, size_bytes in iter(self._tasks.get, None):
            try:
                task()
            except Exception as error:  # A failed frame must not stop the recording.
                self._writer.report_error(error)
            self._processed_bytes += size_bytes


class _SegmentWriter:
    """The part of a `Recorder` that runs on its thread."""

    def __init__(self, target: RecordingTarget, on_fault: Callable[[RecordingFault], None]) -> None:
        self._target, self._on_fault = target, on_fault
        self._segmenter, self._packet_timer = Segmenter(self._write_segment), PacketTimer()
        self._encoder: FrameEncoder | None = None
        self._mask_state = MaskState()
        self._run_id, self._segment_number = generate_id()[:8], 0

    def add_packets(
        self,
        stream_time: float,
        capture_time: float,
        size: tuple[int, int],
        packets: Sequence[EncodedPacket],
        mask_state: MaskState,
    ) -> None:
        self._mask_state = mask_state
        self._packet_timer.add_frame(stream_time, capture_time, size, packets)
        for packet, stream_format in self._packet_timer.pop_packets():
            self._segmenter.add_packet(packet, stream_format, mask_state)

    def encode_frame(self, frame: Frame, capture_time: float, mask_state: MaskState) -> None:
        if self._encoder is None or self._encoder.size != (frame.width, frame.height):
            self._encoder = FrameEncoder(frame, X264_OPTIONS)
        stream_format = StreamFormat("h264", self._encoder.size, FrameGeometry(), is_remuxable=True)
        self._segmenter.add_packet(self._encoder.encode_frame(frame, capture_time), stream_format, mask_state)

    def end_run(self) -> None:
        for packet, stream_format in self._packet_timer.pop_packets(is_final=True):
            self._segmenter.add_packet(packet, stream_format, self._mask_state)
        self._segmenter.end_run()
        self._packet_timer, self._encoder = PacketTimer(), None

    def report_error(self, error: Exception) -> None:
        self._on_fault(RecordingFault(str(getattr(error, "strerror", None) or error)))

    def _write_segment(self, segment: Segment, ends_run: bool) -> None:
        """Write `segment`. After a failure, the missing number tells readers that the run has a gap."""
        directory, run_id, number = self._target.directory, self._run_id, self._segment_number
        self._run_id, self._segment_number = (generate_id()[:8], 0) if ends_run else (run_id, number + 1)
        try:
            make_private_directory(directory)
            size_bytes = sum(len(packet.data) for packet in segment.packets)
            if shutil.disk_usage(directory).free < MIN_FREE_BYTES + size_bytes:
                raise OSError(f"less than {MIN_FREE_BYTES // 1_000_000} MB of the disk would remain free")
            write_segment(
                directory,
                segment,
                boot_id=self._target.boot_id,
                run_id=run_id,
                number=number,
                ends_run=ends_run,
            )
        except OSError as error:
            self.report_error(error)
