"""Selection of the main video stream among cover pictures, thumbnails and sub-streams."""

import itertools
from collections import Counter
from contextlib import suppress

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from shared.errors import UserError

PICTURE_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails
MAX_PROBED_PACKETS = 2000
# A stream with fewer packets than this fraction of the fullest stream's is a picture or a slide show.
MIN_PACKET_COUNT_FRACTION = 0.1


def rank_video_streams(container: InputContainer, name: str, *, count_packets: bool) -> list[VideoStream]:
    """Return the streams of `container` that hold video, the main one first: that with the largest frames.

    With `count_packets`, packets are consumed if there are several streams, because a picture is often not
    flagged as one. Raise `UserError`, which names the input `name`, if no stream can be decoded.
    """
    streams = [stream for stream in container.streams.video if not stream.disposition & PICTURE_DISPOSITIONS]
    if not streams or container.format.name == "tty":  # "tty" is a text file.
        raise UserError(f"{name} holds no video")
    if any(stream.disposition & Disposition.dependent and stream.frames == 1 for stream in streams):
        raise UserError(f"{name} is a tiled HEIF image, which cannot be decoded: convert it to JPEG")
    if count_packets and len(streams) > 1:
        counts = _count_packets(container, streams)
        max_count = max(counts.values(), default=0)
        min_count = max(min(2, max_count), MIN_PACKET_COUNT_FRACTION * max_count)
        streams = [stream for stream in streams if counts[stream.index] >= min_count]
    if not (streams := [stream for stream in streams if stream.codec_context is not None]):
        raise UserError(f"{name} is in a video format that cannot be decoded")
    return sorted(streams, key=_get_rank_key, reverse=True)


def _count_packets(container: InputContainer, streams: list[VideoStream]) -> Counter[int]:
    counts: Counter[int] = Counter()
    with suppress(av.InvalidDataError):  # Damage is reported when the file is read.
        for packet in itertools.islice(container.demux(tuple(streams)), MAX_PROBED_PACKETS):
            counts[packet.stream_index] += bool(packet.size)
    return counts


def _get_rank_key(stream: VideoStream) -> tuple[int, bool]:
    codec = stream.codec_context
    return codec.width * codec.height, bool(stream.disposition & Disposition.default)
