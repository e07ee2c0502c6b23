"""Timing of a stream's packets, and their division into segments. No I/O."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from edge_node.capture.frame import FALLBACK_FRAME_RATE, EncodedPacket
from edge_node.recording.segments import (
    MAX_SEGMENT_SECONDS,
    MIN_SEGMENT_SECONDS,
    RecordedPacket,
    Segment,
    SegmentHeader,
    StreamFormat,
)
from shared.commands import Zone
from shared.privacy import list_private_zones

MAX_REORDERED_PACKETS = 32  # A packet that has no frame after this many later ones was never decoded.
MAX_UNTIMED_PACKETS = 2000
MAX_TIME_STEP_SECONDS = 10.0  # A longer step, or a step back of MIN_SEGMENT_SECONDS, is one of the clock.
_TIME_EPSILON_SECONDS = 0.05


class MaskState(NamedTuple):
    """The camera's zones at one frame. With `is_view_uncertain`, they may not fit that frame."""

    zones: Sequence[Zone] = ()
    is_view_uncertain: bool = False


class PacketTimer:
    """Gives each packet the capture time of its frame, which a decoder may output much later or never."""

    def __init__(self) -> None:
        self._packets: deque[EncodedPacket] = deque()
        self._frames: dict[float | None, tuple[float, tuple[int, int]]] = {}  # by stream time
        self._last_time = -math.inf
        self._format: StreamFormat | None = None

    def add_frame(
        self, stream_time: float, capture_time: float, size: tuple[int, int], packets: Iterable[EncodedPacket]
    ) -> None:
        """Add a decoded frame, and the `packets` that the decoder has read since the previous one."""
        self._packets.extend(packets)
        self._frames[stream_time] = capture_time, size
        if len(self._packets) > MAX_UNTIMED_PACKETS:
            self._packets.clear()
            raise ValueError(f"{MAX_UNTIMED_PACKETS} packets match no decoded frame")
        if len(self._frames) > 2 * MAX_REORDERED_PACKETS:
            del self._frames[next(iter(self._frames))]

    def pop_packets(self, *, is_final: bool = False) -> list[tuple[RecordedPacket, StreamFormat]]:
        """Remove and return, in decoding order, the packets whose time is known or can be interpolated."""
        timed_packets = []
        while (index := self._find_decoded_packet()) is not None:
            if index and not is_final and len(self._packets) - index < MAX_REORDERED_PACKETS:
                break
            decoded_packet = self._packets[index]
            time, size = self._frames.pop(decoded_packet.time)
            new_format = StreamFormat(
                decoded_packet.codec, size, decoded_packet.geometry, decoded_packet.is_remuxable
            )
            interval = 1 / FALLBACK_FRAME_RATE
            if self._format and time > self._last_time:
                interval = (time - self._last_time) / (index + 1)
            for remaining_count in range(index, -1, -1):
                packet = self._packets.popleft()
                timed_packets.append(
                    (
                        RecordedPacket(time - remaining_count * interval, packet.data, packet.is_keyframe),
                        (remaining_count and self._format) or new_format,
                    )
                )
            self._last_time, self._format = time, new_format
        return timed_packets

    def _find_decoded_packet(self) -> int | None:
        return next(
            (index for index, packet in enumerate(self._packets) if packet.time in self._frames), None
        )


class Segmenter:
    """Collects packets, and passes each finished segment to `on_segment`, with True if it ends a run."""

    def __init__(self, on_segment: Callable[[Segment, bool], None]) -> None:
        self._on_segment = on_segment
        self._packets: list[RecordedPacket] = []
        self._format: StreamFormat | None = None
        self._mask_states: list[MaskState] = []

    def add_packet(self, packet: RecordedPacket, stream_format: StreamFormat, mask_state: MaskState) -> None:
        if self._packets:
            first_packet, step_seconds = self._packets[0], packet.time - self._packets[-1].time
            duration_seconds = packet.time - first_packet.time + _TIME_EPSILON_SECONDS
            if (
                stream_format != self._format
                or not -MIN_SEGMENT_SECONDS < step_seconds < MAX_TIME_STEP_SECONDS
            ):
                self.end_run()
            elif packet.is_keyframe and (
                duration_seconds >= MIN_SEGMENT_SECONDS or not first_packet.is_keyframe
            ):
                self._finish_segment(next_time=packet.time)
            elif duration_seconds >= MAX_SEGMENT_SECONDS:
                self._finish_segment()
        self._packets.append(packet)
        self._format = stream_format
        if mask_state not in self._mask_states:
            self._mask_states.append(mask_state)

    def end_run(self) -> None:
        """Finish the current segment. The next packet does not depend on any earlier one."""
        if self._packets:
            self._finish_segment(ends_run=True)

    def _finish_segment(self, next_time: float = -math.inf, *, ends_run: bool = False) -> None:
        assert self._format
        packets, mask_states = self._packets, self._mask_states
        self._packets, self._mask_states = [], []
        times = sorted(packet.time for packet in packets)
        interval = (times[-1] - times[0]) / max(len(times) - 1, 1) or 1 / FALLBACK_FRAME_RATE
        header = SegmentHeader(
            stream_format=self._format,
            end=next_time if next_time > times[-1] else times[-1] + interval,
            zones=list_private_zones(zone for state in mask_states for zone in state.zones),
            is_view_uncertain=any(state.is_view_uncertain for state in mask_states),
            packet_index=[(packet.time, len(packet.data), packet.is_keyframe) for packet in packets],
        )
        self._on_segment(Segment(header, packets), ends_run)
