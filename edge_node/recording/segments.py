"""The files of the rolling recording. Times are Unix seconds by the node's clock.

A segment is a line of JSON followed by a few seconds of packets. Its path, CAMERA/BUCKET/NAME, is its entry
in the index, so there is no database to corrupt. Unlike an MP4 file, it need not start with a key frame.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from edge_node.capture.frame import FrameGeometry
from shared.commands import Zone
from shared.files import make_private_directory, open_durably

MIN_SEGMENT_SECONDS = 2.0  # A segment ends at the first key frame after this long,
MAX_SEGMENT_SECONDS = 4.0  # or without one after this long.
MAX_GOP_SECONDS = 30.0  # The recorder encodes the remainder of a longer group of pictures.
BUCKET_SECONDS = 600

_NAME_PATTERN = re.compile(r"(\d+)-(\d+)-(\w+)-(\w+)-(\d+)-(k?)(l?)\.segment")


@dataclass(frozen=True)
class StreamFormat:
    """The coding of a run of packets. `size` is that of the displayed frame."""

    codec: str
    size: tuple[int, int]
    geometry: FrameGeometry
    is_remuxable: bool


class RecordedPacket(NamedTuple):
    time: float
    data: bytes
    is_keyframe: bool


class SegmentHeader(BaseModel):
    """`zones` are the private zones at the time. With `is_view_uncertain`, no zone may fit the frames."""

    stream_format: StreamFormat
    end: float
    zones: list[Zone]
    is_view_uncertain: bool
    packet_index: list[tuple[float, int, bool]]  # (time, size in bytes, is key frame), in decoding order


class SegmentFile(NamedTuple):
    """A segment as its name describes it. A run is an unbroken stream of packets in one format."""

    path: Path
    start: float
    end: float
    boot_id: str
    run_id: str
    number: int  # within its run
    starts_with_keyframe: bool
    ends_run: bool
    size_bytes: int


@dataclass(frozen=True)
class Segment:
    """A segment in memory."""

    header: SegmentHeader
    packets: Sequence[RecordedPacket]


def get_camera_directory(directory: Path, camera_uid: str) -> Path:
    """Return the camera's part of the recording in `directory`. The prefix makes any uid a safe name."""
    return directory / f"camera-{camera_uid}"


def write_segment(
    camera_directory: Path, segment: Segment, *, boot_id: str, run_id: str, number: int, ends_run: bool
) -> None:
    """Write `segment` durably, readable by its owner only. Raises OSError."""
    start = min(packet.time for packet in segment.packets)
    flags = "k" * segment.packets[0].is_keyframe + "l" * ends_run
    name = f"{start * 1000:013.0f}-{segment.header.end * 1000:013.0f}-{boot_id}-{run_id}-{number}-{flags}"
    bucket_directory = camera_directory / str(int(start // BUCKET_SECONDS))
    make_private_directory(bucket_directory)
    with open_durably(bucket_directory / f"{name}.segment") as file:
        file.write(segment.header.model_dump_json().encode() + b"\n")
        file.writelines(packet.data for packet in segment.packets)


def read_segment(path: Path) -> Segment:
    """Return the segment at `path`. Raises OSError, or ValueError if it is damaged."""
    with path.open("rb") as file:
        header, payload = SegmentHeader.model_validate_json(file.readline()), file.read()
    offsets = list(accumulate((size for _, size, _ in header.packet_index), initial=0))
    if not payload or offsets[-1] != len(payload):
        raise ValueError(f"{path.name} has {len(payload)} bytes of packets instead of {offsets[-1]}")
    packets = [
        RecordedPacket(time, payload[start:end], is_keyframe)
        for (time, _, is_keyframe), (start, end) in zip(header.packet_index, pairwise(offsets), strict=True)
    ]
    return Segment(header, packets)


def list_segments(camera_directory: Path, start: float, end: float) -> list[SegmentFile]:
    """Return the segments that start from `start` to `end`, earliest first."""
    segments = []
    for bucket in range(int(start // BUCKET_SECONDS), int(end // BUCKET_SECONDS) + 1):
        for entry in scan_directory(camera_directory / str(bucket)):
            match = _NAME_PATTERN.fullmatch(entry.name)
            if match and start <= int(match[1]) / 1000 <= end:
                with suppress(FileNotFoundError):  # It has just been evicted.
                    segments.append(_describe_segment(entry, match))
    return sorted(segments, key=lambda segment: (segment.start, segment.number))


def _describe_segment(entry: os.DirEntry[str], name_match: re.Match[str]) -> SegmentFile:
    start_milliseconds, end_milliseconds, boot_id, run_id, number, keyframe_flag, last_flag = (
        name_match.groups()
    )
    return SegmentFile(
        Path(entry),
        int(start_milliseconds) / 1000,
        int(end_milliseconds) / 1000,
        boot_id,
        run_id,
        int(number),
        bool(keyframe_flag),
        bool(last_flag),
        entry.stat().st_size,
    )


def scan_directory(directory: Path) -> list[os.DirEntry[str]]:
    """Return the entries of `directory`, or none if it does not exist."""
    try:
        return list(os.scandir(directory))
    except FileNotFoundError, NotADirectoryError:
        return []
