"""Reading of frames from a file, stream or device with PyAV."""

import itertools
import logging
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Stream
from av.video.stream import VideoStream

from edge_node.capture.buffering import PacketBuffer, ReceivedPacket
from edge_node.capture.damage import DamageLog
from edge_node.capture.decoder import Decoder, has_format_flag
from edge_node.capture.errors import convert_errors
from edge_node.capture.frame import Frame
from edge_node.capture.images import is_still_image, read_pages
from edge_node.capture.limits import describe_size_limit, validate_frame_size
from edge_node.capture.lost_frames import create_lost_frame_counter
from edge_node.capture.source import VideoSource
from edge_node.capture.stream_selection import rank_video_streams
from shared.errors import UserError

log = logging.getLogger(__name__)

# A header's duration is rounded and includes audio and reordered frames, so it can exceed the real one.
DURATION_TOLERANCE_SECONDS = 0.5
DECODE_TIMEOUT_SECONDS = 15.0  # without a decoded frame; shorter than the supervisor's watchdog timeout
MAX_SINGLE_THREAD_PIXEL_RATE = 1920 * 1088 * 61
MAX_CONSECUTIVE_DEMUX_ERRORS = 1000
UNKNOWN_AVI_FRAME_COUNT = 2**30  # FFmpeg writes this header value to a pipe.
MAX_PACKET_HEADER_BYTES = 128  # between consecutive packets of Matroska, FLV or AVI
_AVI_CHUNK_ID_PATTERN = re.compile(rb"\0?[\w ]{4}")  # A chunk of odd size is followed by a padding byte.
_INVALID_ANNEX_B_PATTERN = re.compile(rb"\0\0\0[^\0\1]")  # Three zeros occur only before a start code.
# More data than both of these after the last packet is not an index, but frames that the demuxer lost.
MAX_TRAILER_BYTES, MAX_TRAILER_FRACTION = 16_384, 0.1
# With these options FFmpeg opens no decoder, so it reports the frame size without allocating a frame.
HEADER_ONLY_OPTIONS = {"codec_whitelist": "none"}

WarningCallback = Callable[[str], None]


def read_video(
    source: VideoSource | Path | str,
    *,
    threads: int = 0,
    keep_packets: bool = False,
    on_warning: WarningCallback = log.warning,
) -> Generator[Frame]:
    """Yield the frames of `source` in order. Raise `UserError` if it is unreadable, too large or truncated.

    A file yields every frame that is not damaged, and a live source those that are read in time. Skipped
    frames leave gaps in the indices. `threads` is the decoder's thread count, or 0 for one per core.
    `keep_packets` fills `Frame.packets`. `on_warning` gets a line for each kind of content that is left out.
    """
    source = source if isinstance(source, VideoSource) else VideoSource(str(source))
    source.validate_options()
    if not source.is_live and is_still_image(Path(source.address)):
        yield from read_pages(Path(source.address), is_sequence=True)
        return
    with open_video(source, on_warning) as stream:
        codec = stream.codec_context
        codec.thread_count = threads
        codec.thread_type = "AUTO" if not source.is_live or _needs_frame_threading(stream) else "SLICE"
        if source.hardware_decoder and not codec.is_hwaccel:
            on_warning(f"{source} is decoded in software: {source.hardware_decoder} lacks {codec.name}")
        decoder = Decoder(stream, str(source), keep_packets=keep_packets)
        if source.is_live:
            with closing(_read_live_frames(stream, decoder, source)) as frames:
                yield from _reject_snapshot(frames, source) if source.is_http else frames
        else:
            try:
                yield from _read_file_frames(stream, decoder, source)
            except GeneratorExit:
                _report_damage(source, decoder.damage_log, on_warning)
                raise
        if not decoder.frame_count:
            cause = decoder.damage_log.last_error or "it is damaged, or has no key frame"
            if not codec.width:  # FFmpeg reports no size that is above its limit.
                cause = f"it is damaged, or {describe_size_limit()}"
            raise UserError(f"{source} holds no frame that can be decoded: {cause}")
        if not source.is_live:
            _report_damage(source, decoder.damage_log, on_warning)


@contextmanager
def open_video(source: VideoSource, on_warning: WarningCallback | None = None) -> Iterator[VideoStream]:
    """Yield the main video stream of `source`, and raise `UserError` instead of any error of FFmpeg's."""
    with convert_errors(source):
        index = None if source.is_live else _find_main_stream_index(source, on_warning)
        with source.open_container() as container:
            if index is None:
                stream = rank_video_streams(container, str(source), count_packets=False)[0]
            else:
                stream = cast(VideoStream, container.streams[index])
            validate_frame_size(str(source), stream.codec_context.width, stream.codec_context.height)
            yield stream


def validate_video(source: VideoSource) -> None:
    """Raise `UserError` if an option is invalid or a file has no first frame. A live source is not opened."""
    source.validate_options()
    if not source.is_live:
        with closing(read_video(source, threads=1, on_warning=log.debug)) as frames:
            next(frames)


def count_frames(path: Path) -> int | None:
    """Return the frame count from the file's header, or None if it has none."""
    with open_video(VideoSource(str(path))) as stream:
        return stream.frames or None


def _find_main_stream_index(source: VideoSource, on_warning: WarningCallback | None) -> int:
    """Rank the streams of a file and validate the main one's frame size, without decoding."""
    with source.open_container(HEADER_ONLY_OPTIONS) as container:
        stream, *other_streams = rank_video_streams(container, str(source), count_packets=True)
        validate_frame_size(str(source), stream.codec_context.width, stream.codec_context.height)
        if other_streams and on_warning:
            other_text = ", ".join(map(_describe_stream, other_streams))
            on_warning(
                f"{source} has several video tracks: read {_describe_stream(stream)}, not {other_text}"
            )
        return stream.index


def _describe_stream(stream: VideoStream) -> str:
    return f"track {stream.index} ({stream.codec_context.width}x{stream.codec_context.height})"


def _report_damage(source: VideoSource, damage_log: DamageLog, on_warning: WarningCallback) -> None:
    if damage_log.has_losses:
        on_warning(f"{source} is damaged: {damage_log}")


def _needs_frame_threading(stream: VideoStream) -> bool:
    """Return True if the pixel rate requires frame threading, which adds a frame of latency per thread."""
    codec = stream.codec_context
    return codec.width * codec.height * (stream.guessed_rate or 0) > MAX_SINGLE_THREAD_PIXEL_RATE


def _reject_snapshot(frames: Iterator[Frame], source: VideoSource) -> Iterator[Frame]:
    """Yield `frames` once there are two, so that a snapshot URL never counts as an online camera."""
    first_frames = list(itertools.islice(frames, 1))
    with suppress(OSError):  # FFmpeg reports the end of a response without a length as an I/O error.
        first_frames += itertools.islice(frames, 1)
    if len(first_frames) == 1:
        raise UserError(
            f"{source} sends a single snapshot, not a video stream: use the camera's RTSP or MJPEG URL"
        )
    yield from itertools.chain(first_frames, frames)


def _read_live_frames(stream: VideoStream, decoder: Decoder, source: VideoSource) -> Generator[Frame]:
    packet_buffer, last_frame_at, has_keyframe = PacketBuffer(), time.monotonic(), False
    with closing(
        packet_buffer.read_packets(cast(InputContainer, stream.container).demux(stream))
    ) as received_packets:
        for received_packet in received_packets:
            has_keyframe |= received_packet.packet.is_keyframe
            for frame in decoder.decode_packet(received_packet, packet_buffer.skipped_count):
                yield frame
                last_frame_at, has_keyframe = time.monotonic(), False
            if time.monotonic() - last_frame_at <= DECODE_TIMEOUT_SECONDS:
                continue
            if has_keyframe:
                raise UserError(
                    f"{source} sends nothing that can be decoded: {decoder.damage_log.last_error}"
                )
            raise UserError(
                f"{source} sent no key frame in {DECODE_TIMEOUT_SECONDS:g} s: set the camera's key frame"
                " (I-frame) interval to 1 or 2 s, and turn off its smart codec (H.264+, H.265+)"
            )


def _record_skipped_data(container: InputContainer, path: Path, position: int, damage_log: DamageLog) -> None:
    """Record that the demuxer skipped data at `position` without an error, if that may be damage."""
    if container.format.name.startswith(("matroska", "flv")):
        damage_log.record_error()  # The timestamps show whether frames are missing.
    elif container.format.name == "avi":
        with path.open("rb") as file:
            file.seek(position)
            damage_log.has_invalid_data |= not _AVI_CHUNK_ID_PATTERN.match(file.read(5))


def _demux_file(container: InputContainer, path: Path, damage_log: DamageLog) -> Iterator[av.Packet[Stream]]:
    """Yield the packets of all streams, continuing after invalid data and recording it in `damage_log`."""
    is_annex_b = container.format.name in ("h264", "hevc")
    error_count = end_position = 0
    while True:
        try:
            for packet in container.demux():
                error_count = 0
                if packet.pos is not None:
                    if 0 < end_position < packet.pos - MAX_PACKET_HEADER_BYTES:
                        _record_skipped_data(container, path, end_position, damage_log)
                    if is_annex_b and _INVALID_ANNEX_B_PATTERN.search(bytes(packet)):
                        damage_log.has_invalid_data = True
                    end_position = max(end_position, packet.pos + packet.size)
                yield packet
            break
        except av.InvalidDataError:
            damage_log.record_error()
            if (error_count := error_count + 1) > MAX_CONSECUTIVE_DEMUX_ERRORS:
                raise
    has_frame_count = any(stream.frames for stream in container.streams.video)  # Then it has a whole index.
    if end_position and container.size and not has_frame_count:
        trailer_bytes = container.size - end_position
        if trailer_bytes > max(MAX_TRAILER_BYTES, MAX_TRAILER_FRACTION * container.size):
            damage_log.unread_fraction = trailer_bytes / container.size


def _read_file_frames(stream: VideoStream, decoder: Decoder, source: VideoSource) -> Iterator[Frame]:
    container = cast(InputContainer, stream.container)
    packet_count, end_seconds, is_last_packet_corrupt = 0, 0.0, False
    count_lost_frames = create_lost_frame_counter(stream)
    # Other streams are read too, because the header's duration is that of the longest stream.
    for packet in _demux_file(container, Path(source.address), decoder.damage_log):
        if packet.pts is not None and (time_base := packet.time_base):
            end_seconds = max(
                end_seconds,
                (packet.pts + (packet.duration or 0)) * time_base.numerator / time_base.denominator,
            )
        if packet.stream is not stream:
            continue
        if packet.size:
            packet_count, is_last_packet_corrupt = packet_count + 1, packet.is_corrupt
        video_packet = cast("av.Packet[VideoStream]", packet)
        decoder.skip_lost_packets(count_lost_frames(video_packet))
        yield from decoder.decode_packet(ReceivedPacket(video_packet, None))
    decoder.record_final_gap()
    if is_last_packet_corrupt:
        raise UserError(f"{source} is truncated: it ends inside frame {packet_count}")
    # In a format that allows timestamp discontinuities, the duration is only an estimate.
    has_duration = not has_format_flag(stream, Flags.ts_discont) and stream.frames != UNKNOWN_AVI_FRAME_COUNT
    header_seconds = (container.duration or 0) / av.time_base if has_duration else 0
    if (
        end_seconds
        and packet_count != stream.frames
        and end_seconds < header_seconds - DURATION_TOLERANCE_SECONDS
    ):
        raise UserError(f"{source} is truncated: it ends at {end_seconds:.1f} s of {header_seconds:.1f} s")
