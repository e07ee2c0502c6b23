"""Buffering, prefetching, pacing and dropping of packets and frames."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import av
from av.video.stream import VideoStream

from edge_node.capture.frame import Frame

SKIP_TO_KEYFRAME_LAG_SECONDS = 2.0  # Above this lag, a new key frame clears the queue.
MAX_PACKET_LAG_SECONDS = 5.0  # Above this lag, any packet clears it: some cameras send no key frames.
MAX_PACKET_BUFFER_BYTES = 32_000_000
MAX_SKIPPED_BYTES = 2 * MAX_PACKET_BUFFER_BYTES  # Skipped packets are still recorded, up to this size.

MAX_FRAME_WAIT_SECONDS = 2.0
MAX_FRAME_AGE_SECONDS = 1.0  # Below this lag, the node may still recover without dropping frames.
MAX_PROCESSING_GAP_SECONDS = 0.2


class ReceivedPacket(NamedTuple):
    """A compressed packet and its time of arrival. `skipped_packets` precede it, and must not be decoded."""

    packet: av.Packet[VideoStream]
    received_at: float | None  # time.monotonic(); None for a file
    skipped_packets: Sequence[av.Packet[VideoStream]] = ()


class PacketBuffer:
    """Bounded queue of a live stream's packets, filled by a thread so that the socket is always read.

    Packets stay compressed, so a burst uses little memory and loses no frames. `skipped_count` is the number
    of packets discarded because the reader lagged.
    """

    def __init__(self) -> None:
        self.skipped_count = 0
        self._queue: deque[ReceivedPacket] = deque()
        self._total_bytes = 0
        self._condition = threading.Condition()
        self._is_closed = False
        self._error: Exception | None = None

    def read_packets(self, packets: Iterable[av.Packet[VideoStream]]) -> Generator[ReceivedPacket]:
        """Receive `packets` on a thread and yield them, then re-raise any error from that thread."""
        receiver_thread = threading.Thread(
            target=self._receive_packets, args=(packets,), name="receiver", daemon=True
        )
        receiver_thread.start()
        try:
            while received_packet := self._pop_packet():
                yield received_packet
        finally:
            self._is_closed = True
            receiver_thread.join()  # Closing a container while another thread reads it would crash.
        if self._error:
            raise self._error

    def put_packet(self, packet: av.Packet[VideoStream], now: float) -> None:
        """Append `packet`, first clearing the queue if it exceeds the lag limit or the size limit."""
        with self._condition:
            skipped_packets: list[av.Packet[VideoStream]] = []
            lag_seconds = now - (self._queue[0].received_at or now) if self._queue else 0.0
            if (
                lag_seconds > (SKIP_TO_KEYFRAME_LAG_SECONDS if packet.is_keyframe else MAX_PACKET_LAG_SECONDS)
                or self._total_bytes > MAX_PACKET_BUFFER_BYTES
            ):
                self.skipped_count += len(self._queue)
                for queued in self._queue:
                    skipped_packets += [*queued.skipped_packets, queued.packet]
                if sum(skipped.size for skipped in skipped_packets) > MAX_SKIPPED_BYTES:
                    skipped_packets.clear()
                self._queue.clear()
                self._total_bytes = 0
            self._queue.append(ReceivedPacket(packet, now, skipped_packets))
            self._total_bytes += packet.size
            self._condition.notify()

    def _pop_packet(self) -> ReceivedPacket | None:
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._is_closed)
            if not self._queue:
                return None
            self._total_bytes -= self._queue[0].packet.size
            return self._queue.popleft()

    def _receive_packets(self, packets: Iterable[av.Packet[VideoStream]]) -> None:
        try:
            for packet in packets:
                if self._is_closed:
                    break
                self.put_packet(packet, time.monotonic())
        except Exception as error:
            self._error = error
        finally:
            with self._condition:
                self._is_closed = True
                self._condition.notify()


class FramePrefetcher:
    """Reads up to `depth` frames ahead on a thread, so that decoding overlaps processing.

    An error from `frames` is re-raised after all the frames that preceded it.
    """

    def __init__(self, frames: Iterable[Frame], *, depth: int = 8) -> None:
        self._depth = depth
        self._queue: deque[Frame] = deque()
        self._condition = threading.Condition()
        self._is_closed = False
        self._error: Exception | None = None
        self._reader_thread = threading.Thread(
            target=self._read_frames, args=(frames,), name="decoder", daemon=True
        )

    def __iter__(self) -> Iterator[Frame]:
        self._reader_thread.start()
        try:
            while (frame := self._pop_frame()) is not None:
                yield frame
        finally:
            self._mark_closed()
            self._reader_thread.join(MAX_FRAME_WAIT_SECONDS)
        if self._error:
            raise self._error

    def _pop_frame(self) -> Frame | None:
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._is_closed)
            self._condition.notify()
            return self._queue.popleft() if self._queue else None

    def _read_frames(self, frames: Iterable[Frame]) -> None:
        try:
            for frame in frames:
                with self._condition:
                    self._condition.wait_for(lambda: self._is_closed or len(self._queue) < self._depth)
                    if self._is_closed:
                        break
                    self._queue.append(frame)
                    self._condition.notify()
        except Exception as error:
            self._error = error
        finally:
            self._mark_closed()

    def _mark_closed(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()


def pace_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield `frames` in real time.

    `MAX_FRAME_WAIT_SECONDS` limits both the wait at a timestamp jump and the backlog after a delay.
    """
    due_time, previous_frame_time = time.monotonic(), 0.0
    for frame in frames:
        now = time.monotonic()
        due_time = max(
            due_time + min(frame.time - previous_frame_time, MAX_FRAME_WAIT_SECONDS),
            now - MAX_FRAME_WAIT_SECONDS,
        )
        previous_frame_time = frame.time
        time.sleep(max(0.0, due_time - now))
        yield frame


def should_drop_frame(frame: Frame, now: float, last_processed_at: float) -> bool:
    """Return True if `frame` is late and another was processed recently. Times are `time.monotonic()`.

    The second condition keeps detection running when a slow decoder makes every frame late.
    """
    return (
        frame.get_age_seconds(now) > MAX_FRAME_AGE_SECONDS
        and now - last_processed_at < MAX_PROCESSING_GAP_SECONDS
    )
