"""Decoding of packets into frames with strictly increasing times."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import av
from av.bitstream import BitStreamFilterContext
from av.format import Flags
from av.video.stream import VideoStream

from edge_node.capture.buffering import ReceivedPacket
from edge_node.capture.conversion import FrameConverter
from edge_node.capture.damage import DamageLog
from edge_node.capture.frame import FALLBACK_FRAME_RATE, EncodedPacket, Frame, FrameGeometry
from edge_node.capture.limits import VIDEO_DECODER_OPTIONS, validate_frame_size

MAX_LIVE_TIMESTAMP_JUMP_SECONDS = 2.0  # by which one timestamp step may exceed the wall-clock step
# FFmpeg's limit for formats that allow timestamp discontinuities, such as MPEG-TS.
MAX_BROADCAST_TIMESTAMP_JUMP_SECONDS = 10.0
MAX_DAMAGE_TIMESTAMP_JUMP_SECONDS = 60.0  # Near damage, a longer step is a damaged timestamp.
MAX_DAMAGE_REORDER_SECONDS = 1.0  # Near damage, a frame that is late by less than this is dropped.
MAX_DECODER_DELAY_PACKETS = 64  # A packet that has produced no frame after this many is discarded.
MAX_RETAINED_PACKETS = 1000  # between two frames, including those that an overloaded decoder skips
# The codecs whose packets are retained for clips, and the filters that make a key frame self-contained.
BITSTREAM_FILTERS = {
    "h264": "h264_mp4toannexb,dump_extra",
    "hevc": "hevc_mp4toannexb,dump_extra",
    "mjpeg": "null",
}
SQUARE_PIXEL_TOLERANCE = 0.02  # Scaling to even dimensions leaves a ratio such as 1280:1281.
MAX_SAMPLE_ASPECT_RATIO = 8  # A larger ratio, or its inverse, is invalid metadata.
# The half-width modes of video recorders, from 720N and 1080N to 4K-N, which often state no aspect ratio.
HALF_WIDTH_SIZES = frozenset(
    {(640, 720), (944, 1080), (960, 1080), (960, 1088), (1280, 1440), (1296, 1944), (1920, 2160)}
)


class StreamClock:
    """Converts timestamps, which can be missing, jump or wrap, to seconds since the first frame."""

    def __init__(self, frame_period: float) -> None:
        self._frame_period = frame_period
        self._stream_time: float | None = None
        self._offset = 0.0

    def to_stream_time(self, timestamp: float | None, max_step_seconds: float = math.inf) -> float:
        """Return the time of the next frame.

        If `timestamp` is None, does not increase, or increases by more than `max_step_seconds`, advance by
        one frame period.
        """
        previous_time = self._stream_time
        if (
            previous_time is not None
            and timestamp is not None
            and 0 < timestamp + self._offset - previous_time <= max_step_seconds
        ):
            self._stream_time = timestamp + self._offset
        else:
            self._stream_time = 0.0 if previous_time is None else previous_time + self._frame_period
            if timestamp is not None:
                self._offset = self._stream_time - timestamp
        return self._stream_time


class _PendingPacket(NamedTuple):
    timestamp: float | None = None
    received_at: float | None = None
    encoded_packet: EncodedPacket | None = None
    lost_total: int = 0  # of the packets before this one


class Decoder:
    """Decodes one video stream, which `name` identifies in errors.

    With `keep_packets`, frames carry their compressed packets for clips. A packet that cannot be decoded is
    recorded in `damage_log` and skipped. `frame_count` is the number of frames decoded so far.
    """

    def __init__(self, stream: VideoStream, name: str, *, keep_packets: bool) -> None:
        self.damage_log = DamageLog()
        self.frame_count = 0
        self._name = name
        self._codec = stream.codec_context
        self._codec.options.update(VIDEO_DECODER_OPTIONS)
        self._header_size = self._codec.width, self._codec.height
        self._header_aspect_ratio = float(stream.sample_aspect_ratio or 0)
        self._time_base = float(stream.time_base or 0)
        self._has_synthetic_timestamps = has_format_flag(stream, Flags.no_timestamps)
        # AVI stores only decoding times, which are in the wrong order for reordered frames.
        self._has_invalid_timestamps = stream.container.format.name == "avi" and self._codec.has_b_frames
        self._max_step_seconds = (
            MAX_BROADCAST_TIMESTAMP_JUMP_SECONDS if has_format_flag(stream, Flags.ts_discont) else math.inf
        )
        self._frame_period = 1 / float(stream.guessed_rate or FALLBACK_FRAME_RATE)
        self._clock = StreamClock(self._frame_period)
        self._converter = FrameConverter()
        filters = BITSTREAM_FILTERS.get(self._codec.name) if keep_packets else None
        self._bitstream_filter = BitStreamFilterContext(filters, stream) if filters else None
        self._pending_packets: dict[int | None, _PendingPacket] = {}
        self._retained_packets: list[EncodedPacket] = []
        self._packet_count = self._next_index = self._failed_packet_count = 0
        self._lost_total = self._recorded_lost_total = self._last_packet_number = 0
        self._geometry = FrameGeometry()
        self._initial_size = self._size = (0, 0)
        self._first_timestamp: float | None = None
        self._last_timestamp: float | None = None
        self._last_time = -self._frame_period
        self._last_received_at = -math.inf

    def decode_packet(self, received_packet: ReceivedPacket, skipped_count: int = 0) -> Iterator[Frame]:
        """Yield the frames that `received_packet` completes. Raise `UserError` if they are too large.

        `skipped_count` is the total of packets discarded before decoding. It is added to the frame indices.
        """
        if received_packet.packet.is_corrupt:
            self.damage_log.record_error()
        try:
            for skipped_packet in received_packet.skipped_packets:
                self._retain_packet(skipped_packet)
            if received_packet.packet.size:
                self._register_packet(received_packet.packet, received_packet.received_at)
            av_frames = self._codec.decode(received_packet.packet)
        except av.MemoryError:
            raise
        except av.FFmpegError as error:  # Decoders report damage with many different codes.
            self.damage_log.record_error()
            self.damage_log.last_error = error.strerror
            self._failed_packet_count += 1
            return
        for av_frame in av_frames:
            pending_packet = self._pending_packets.pop(av_frame.pts, _PendingPacket())
            self.damage_log.record_frame(is_concealed=av_frame.is_corrupt)
            self._record_discarded_packets(av_frame.pts or 0, pending_packet)
            self._record_lost_packets(pending_packet.lost_total)
            if pending_packet.received_at is None and not self._check_frame_order(pending_packet.timestamp):
                continue
            time = self._advance_clock(pending_packet)
            yield self._make_frame(av_frame, pending_packet, self._next_index + skipped_count, time)
            self.frame_count += 1
            self._next_index += 1

    def skip_lost_packets(self, count: int) -> None:
        """Leave a gap of `count` frames before the next packet, whose timestamp does not show that gap."""
        self._lost_total += count

    def record_final_gap(self) -> None:
        """Record the frames that damage destroyed after the last decoded one. Call it at the end of file."""
        self._record_lost_packets(self._lost_total)
        if self.damage_log.is_recent:
            missing_count = self._packet_count + self._lost_total - self._next_index
            self.damage_log.record_gap(self._next_index, missing_count, self._last_time)

    def _record_discarded_packets(self, packet_number: int, pending_packet: _PendingPacket) -> None:
        """Count the packets before `packet_number` that gave no frame as failed, if no timestamp shows them.

        After a lost frame, the H.264 decoder can discard those that follow without an error.
        """
        discarded_count = packet_number - self._last_packet_number - 1
        self._last_packet_number = packet_number
        # A single packet can be the second field of an interlaced frame. B-frames change the order.
        if discarded_count > 1 and pending_packet.timestamp is None and not self._codec.has_b_frames:
            self.damage_log.record_error()
            self._failed_packet_count = max(self._failed_packet_count, discarded_count)

    def _record_lost_packets(self, lost_total: int) -> None:
        """Count the lost packets up to `lost_total` as failed, when the decoder's output reaches them."""
        if lost_total > self._recorded_lost_total:
            self.damage_log.record_error()
            self._failed_packet_count += lost_total - self._recorded_lost_total
            self._recorded_lost_total = lost_total

    def _register_packet(self, packet: av.Packet[VideoStream], received_at: float | None) -> None:
        """Store the packet's metadata under a sequence number that replaces its PTS."""
        timestamp = (
            None
            if packet.pts is None or self._has_invalid_timestamps
            else packet.pts * self._time_base + self._lost_total * self._frame_period
        )
        if received_at is not None and self._has_synthetic_timestamps:  # MJPEG always reports 25 fps.
            timestamp = received_at
        if self._first_timestamp is None and not packet.is_discard:
            self._first_timestamp = timestamp
        packet.pts = self._packet_count = self._packet_count + 1  # The decoded frame carries this key.
        self._pending_packets[packet.pts] = _PendingPacket(
            timestamp, received_at, self._retain_packet(packet), self._lost_total
        )
        self._pending_packets.pop(self._packet_count - MAX_DECODER_DELAY_PACKETS, None)

    def _retain_packet(self, packet: av.Packet[VideoStream]) -> EncodedPacket | None:
        if self._bitstream_filter is None:
            return None
        packet_copy = av.Packet(bytes(packet))  # A bitstream filter consumes its input packet.
        packet_copy.is_keyframe = packet.is_keyframe
        data = b"".join(map(bytes, self._bitstream_filter.filter(packet_copy)))
        if not data:  # The packet was damaged. An empty one would end the decoding of a clip.
            return None
        if packet.is_keyframe and len(self._retained_packets) > MAX_RETAINED_PACKETS:
            self._retained_packets.clear()  # They produced no frame.
        self._retained_packets.append(EncodedPacket(self._codec.name, data, packet.is_keyframe))
        return self._retained_packets[-1]

    def _check_frame_order(self, timestamp: float | None) -> bool:
        """Return False if damage has delayed a file's frame past its successor.

        If the decoder has silently discarded the preceding frames, record that as an error.
        """
        last_timestamp = self._last_timestamp
        if timestamp is not None and last_timestamp is not None:
            if self.damage_log.is_recent and 0 < last_timestamp - timestamp < MAX_DAMAGE_REORDER_SECONDS:
                return False
            discarded_count = sum(
                packet.timestamp is not None and last_timestamp < packet.timestamp < timestamp
                for packet in self._pending_packets.values()
            )
            if discarded_count > 1:  # A single packet can be the second field of an interlaced frame.
                self.damage_log.record_error()
        self._last_timestamp = timestamp
        return True

    def _advance_clock(self, pending_packet: _PendingPacket) -> float:
        """Return the time of the frame of `pending_packet`."""
        timestamp, received_at = pending_packet.timestamp, pending_packet.received_at
        if received_at is not None:
            max_step_seconds = received_at - self._last_received_at + MAX_LIVE_TIMESTAMP_JUMP_SECONDS
            self._last_received_at = received_at
            time = self._clock.to_stream_time(timestamp, max_step_seconds)
        elif self.damage_log.is_recent:
            time = self._skip_damaged_frames(timestamp)
        else:
            time = self._clock.to_stream_time(timestamp, self._max_step_seconds)
        self._last_time, self._failed_packet_count = time, 0
        return time

    def _skip_damaged_frames(self, timestamp: float | None) -> float:
        """Return the time for `timestamp`, and skip the indices of the frames that are missing before it.

        The frames after damage thus keep the indices and times that they have in the undamaged file.
        """
        if timestamp is None:
            for _ in range(self._failed_packet_count):
                self._clock.to_stream_time(None)
        elif not self.frame_count and self._first_timestamp is not None and self._first_timestamp < timestamp:
            self._clock.to_stream_time(self._first_timestamp)
        max_step_seconds = min(self._max_step_seconds, MAX_DAMAGE_TIMESTAMP_JUMP_SECONDS)
        time = self._clock.to_stream_time(timestamp, max_step_seconds)
        missing_count = max(round((time - self._last_time) / self._frame_period) - 1, 0)
        self.damage_log.record_gap(self._next_index, missing_count, time)
        self._next_index += missing_count
        return time

    def _update_geometry(self, av_frame: av.VideoFrame) -> None:
        """Read the geometry of a new frame size. It is otherwise constant, and reading side data is slow."""
        size = self._size = av_frame.width, av_frame.height
        if not self.frame_count:
            self._initial_size, self._geometry = size, FrameGeometry(round(av_frame.rotation / 90) % 4)
        # The container's ratio overrides the codec's, but describes only the size in its header.
        ratio = self._header_aspect_ratio if size == self._header_size else 0
        ratio = ratio or float(self._codec.sample_aspect_ratio or (2 if size in HALF_WIDTH_SIZES else 1))
        if not 1 + SQUARE_PIXEL_TOLERANCE < max(ratio, 1 / ratio) <= MAX_SAMPLE_ASPECT_RATIO:
            ratio = 1.0
        self._geometry = replace(self._geometry, sample_aspect_ratio=ratio)
        validate_frame_size(self._name, *self._geometry.scale_size(*size))

    def _make_frame(
        self, av_frame: av.VideoFrame, pending_packet: _PendingPacket, index: int, time: float
    ) -> Frame:
        if (av_frame.width, av_frame.height) != self._size:
            self._update_geometry(av_frame)
        if encoded_packet := pending_packet.encoded_packet:
            encoded_packet.time, encoded_packet.geometry = time, self._geometry
            encoded_packet.is_remuxable = (
                encoded_packet.codec == "h264"
                and av_frame.format.name in ("yuv420p", "yuvj420p", "nv12")
                and self._size == self._initial_size
                and self._geometry == FrameGeometry()
            )
        packets, self._retained_packets = self._retained_packets, []
        return replace(
            self._converter.convert_frame(av_frame, self._geometry, index, time),
            received_at=pending_packet.received_at,
            packets=packets if self._bitstream_filter else None,
            is_stale=self.damage_log.check_staleness(time, is_keyframe=av_frame.key_frame),
        )


def has_format_flag(stream: VideoStream, flag: Flags) -> bool:
    return bool(stream.container.format.flags & flag.value)
