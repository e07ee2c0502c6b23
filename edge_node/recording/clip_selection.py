"""Selection of the segments that make up the next clip of a time range. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from edge_node.recording.segments import MAX_GOP_SECONDS, MAX_SEGMENT_SECONDS, SegmentFile

TARGET_CLIP_SECONDS = 15.0  # The first clip of an incursion thus ends 5 s after its alert.
MIN_CLIP_SECONDS = 5.0  # Applies if the run starts after the range.
TARGET_CLIP_BYTES = 30_000_000  # Only a single group of pictures may be larger.
# Segments that start this far outside a range can be needed to decode it or to mask it.
SEGMENT_SEARCH_MARGIN_SECONDS = 2 * (MAX_GOP_SECONDS + MAX_SEGMENT_SECONDS)
RUN_TIMEOUT_SECONDS = 3 * MAX_SEGMENT_SECONDS  # A run that has not grown for this long was killed.
VIEW_CHANGE_DELAY_SECONDS = 1.5  # The view is sampled about once a second, so a change is noted this late.


@dataclass(frozen=True)
class ClipSource:
    """The consecutive `segments` of a clip.

    `preceding_segments` are the previous group of pictures; `following_segments` span the next
    VIEW_CHANGE_DELAY_SECONDS, unless the run ends sooner.
    """

    segments: Sequence[SegmentFile]
    preceding_segments: Sequence[SegmentFile] = ()
    following_segments: Sequence[SegmentFile] = ()


def select_clip_source(
    segments: Sequence[SegmentFile], start: float, end: float, now: float
) -> ClipSource | None:
    """Return the first clip of the range from `start` to `end`, or None if none is complete at `now`.

    A clip starts at a key frame, and ends before one unless the range or the run ends sooner.
    """
    runs = [run for run in list_decodable_runs(segments) if run[-1].end > start and run[0].start < end]
    if start >= end or not runs:
        return None
    run = runs[0]
    selected: list[SegmentFile] = []
    preceding: list[SegmentFile] = []
    for gop in _split_at_keyframes(run):
        if gop[-1].end <= start:
            preceding = gop
            continue
        if selected and (
            selected[-1].end
            >= min(end, max(start + TARGET_CLIP_SECONDS, selected[0].start + MIN_CLIP_SECONDS))
            or sum(segment.size_bytes for segment in selected + gop) > TARGET_CLIP_BYTES
        ):
            break
        selected += [segment for segment in gop if segment.start < end]
    if not selected or selected[-1].end <= start:
        return None
    lookahead_end = selected[-1].end + VIEW_CHANGE_DELAY_SECONDS
    if run[-1].end < lookahead_end and is_run_growing(run, now):
        return None
    following = [segment for segment in run[run.index(selected[-1]) + 1 :] if segment.start < lookahead_end]
    return ClipSource(selected, preceding, following)


def is_run_growing(run: Sequence[SegmentFile], now: float) -> bool:
    return not run[-1].ends_run and abs(now - run[-1].end) <= RUN_TIMEOUT_SECONDS


def list_decodable_runs(segments: Sequence[SegmentFile]) -> list[list[SegmentFile]]:
    """Return the sequences of consecutive `segments` that start with a key frame, earliest first."""
    runs: list[list[SegmentFile]] = []
    ordered_segments = sorted(segments, key=lambda segment: (segment.run_id, segment.number))
    for _, group in groupby(
        enumerate(ordered_segments), lambda item: (item[1].run_id, item[1].number - item[0])
    ):
        gops = _split_at_keyframes([segment for _, segment in group])
        if run := [segment for gop in gops for segment in gop]:
            runs.append(run)
    return sorted(runs, key=lambda run: run[0].start)


def _split_at_keyframes(segments: Sequence[SegmentFile]) -> Iterator[list[SegmentFile]]:
    """Yield each segment that starts with a key frame, with those that depend on it."""
    gop: list[SegmentFile] = []
    for segment in segments:
        if segment.starts_with_keyframe and gop:
            yield gop
            gop = []
        if segment.starts_with_keyframe or gop:
            gop.append(segment)
    if gop:
        yield gop
