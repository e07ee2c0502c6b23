"""Conversion of recorded segments to an MP4 clip that a browser plays, with private zones masked."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import av
from av.video.codeccontext import VideoCodecContext

from edge_node.capture.conversion import FrameConverter
from edge_node.capture.limits import VIDEO_DECODER_OPTIONS
from edge_node.recording.clip_selection import VIEW_CHANGE_DELAY_SECONDS, ClipSource
from edge_node.recording.frame_encoder import FrameEncoder
from edge_node.recording.mp4_encoder import FASTSTART_OPTIONS, MP4_TIME_BASE
from edge_node.recording.privacy_masks import apply_privacy_masks
from edge_node.recording.segments import RecordedPacket, Segment, StreamFormat, read_segment
from shared.commands import Zone
from shared.errors import UserError
from shared.media import MAX_CLIP_BYTES
from shared.privacy import PRIVACY_HOLD_ZONE, list_private_zones

X264_OPTIONS = {"preset": "superfast", "crf": "20"}
MAX_TRANSCODED_BYTES = MAX_CLIP_BYTES // 2  # The bit rate is limited so that a clip is about this at most.


@dataclass(frozen=True)
class Clip:
    """An MP4 file whose first frame is at the Unix time `start`. `size` is that of the source frame."""

    mp4: bytes
    start: float
    end: float
    size: tuple[int, int]


def make_clip(source: ClipSource, current_zones: Sequence[Zone]) -> Clip:
    """Return the clip of `source`, with the private zones of its time and of `current_zones` masked.

    It is remuxed if possible, and otherwise transcoded at full size and frame rate. Raises UserError if a
    segment is unreadable or no frame can be decoded.
    """
    try:
        segments = [read_segment(file.path) for file in source.segments]
        following_segments = [read_segment(file.path) for file in source.following_segments]
        masks = _list_segment_masks(segments, following_segments, current_zones)
        stream_format, end = segments[0].header.stream_format, segments[-1].header.end
        packets = [packet for segment in segments for packet in segment.packets]
        # In an open group of pictures, the frames before the key frame also depend on the previous group.
        is_open_gop = min(packet.time for packet in packets) < packets[0].time
        if is_open_gop or any(masks) or not stream_format.is_remuxable:
            lead_in = [read_segment(file.path) for file in source.preceding_segments if is_open_gop]
            packets = _transcode_segments(lead_in, segments, masks)
        start = packets[0].time
        return Clip(_mux_packets(packets, stream_format, end), start, end, stream_format.size)
    except (OSError, ValueError, av.FFmpegError) as error:
        raise UserError(str(error)) from error


def _list_segment_masks(
    segments: Sequence[Segment], following_segments: Sequence[Segment], current_zones: Sequence[Zone]
) -> list[list[Zone]]:
    """Return the zones to mask in each segment. A change of view may be noted only in a later one."""
    all_segments, masks = [*segments, *following_segments], []
    for index, segment in enumerate(segments):
        zones = list_private_zones(current_zones)
        zones += [zone for zone in segment.header.zones if zone not in zones]
        is_view_uncertain = any(
            other.header.is_view_uncertain
            for other in all_segments[index:]
            if other.packets[0].time < segment.header.end + VIEW_CHANGE_DELAY_SECONDS
        )
        masks.append([PRIVACY_HOLD_ZONE] if zones and is_view_uncertain else zones)
    return masks


def _transcode_segments(
    lead_in: Sequence[Segment], segments: Sequence[Segment], masks: Sequence[Sequence[Zone]]
) -> list[RecordedPacket]:
    """Return `segments` as H.264 with their `masks`. `lead_in` is decoded first, and is not output."""
    stream_format = segments[0].header.stream_format
    lead_in_packets = [packet for segment in lead_in for packet in segment.packets]
    inputs = [
        (packet, zones) for segment, zones in zip(segments, masks, strict=True) for packet in segment.packets
    ]
    duration_seconds = max(segments[-1].header.end - segments[0].packets[0].time, 1)
    max_bit_rate = str(int(8 * MAX_TRANSCODED_BYTES / duration_seconds))
    options = X264_OPTIONS | {"maxrate": max_bit_rate, "bufsize": max_bit_rate}
    converter, encoder = FrameConverter(), None
    packets: list[RecordedPacket] = []
    for av_frame in _decode_packets(
        stream_format.codec, [*lead_in_packets, *(packet for packet, _ in inputs)]
    ):
        if (index := (av_frame.pts or 0) - len(lead_in_packets)) >= 0:
            packet, zones = inputs[index]
            frame = converter.convert_frame(av_frame, stream_format.geometry, index, packet.time)
            encoder = encoder or FrameEncoder(frame, options, fps=len(inputs) / duration_seconds)
            time = max(packet.time, packets[-1].time if packets else -math.inf)
            packets.append(encoder.encode_frame(apply_privacy_masks(frame, zones), time))
    if not packets:
        raise ValueError("no frame can be decoded")
    return packets


def _decode_packets(codec_name: str, packets: Sequence[RecordedPacket]) -> Iterator[av.VideoFrame]:
    """Yield the decoded frames. Each frame's `pts` is the index of its packet in `packets`."""
    codec = cast(VideoCodecContext, av.CodecContext.create(codec_name, "r"))
    codec.thread_count = 1
    codec.options.update(VIDEO_DECODER_OPTIONS)
    for index, recorded_packet in enumerate(packets):
        packet = av.Packet(recorded_packet.data)
        packet.pts = index
        with suppress(av.FFmpegError):  # Decoders report damage with many different codes.
            yield from codec.decode(packet)
    yield from codec.decode(None)


def _mux_packets(packets: Sequence[RecordedPacket], stream_format: StreamFormat, end: float) -> bytes:
    """Return an MP4 file of the H.264 `packets` that lasts until `end`."""
    order = sorted(range(len(packets)), key=lambda index: packets[index].time)
    ticks: list[int] = []  # Strictly increasing, in presentation order, and then the end.
    for time in [*(packets[index].time for index in order), end]:
        ticks.append(max(round((time - packets[0].time) / MP4_TIME_BASE), ticks[-1] + 1 if ticks else 0))
    ranks = {index: rank for rank, index in enumerate(order)}
    # With reordered frames, DTS must precede PTS by up to this many ticks.
    reorder_delay = max(ticks[index] - ticks[rank] for index, rank in ranks.items())
    width, height = (side + side % 2 for side in stream_format.size)
    with TemporaryDirectory(prefix="skypicket-clip-") as temporary_directory:
        path = Path(temporary_directory, "clip.mp4")  # FFmpeg's faststart option needs a file.
        with av.open(str(path), "w", format="mp4", container_options=FASTSTART_OPTIONS) as container:
            stream = container.add_mux_stream("h264", width=width, height=height, time_base=MP4_TIME_BASE)
            for index, recorded_packet in enumerate(packets):
                packet = av.Packet(recorded_packet.data)
                packet.stream, packet.time_base = stream, MP4_TIME_BASE
                packet.is_keyframe = recorded_packet.is_keyframe
                packet.pts, packet.dts = ticks[ranks[index]], ticks[index] - reorder_delay
                packet.duration = ticks[ranks[index] + 1] - ticks[ranks[index]]
                container.mux(packet)
        return path.read_bytes()
