"""Decides whether two tracks of one camera are one object whose track broke. No I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from workstation.services.alarms.drone_count import TimeSpan

MAX_TRACK_BREAK = timedelta(seconds=3)
MAX_TRACK_OVERLAP = timedelta(seconds=1.5)  # The next track may begin before the previous one ends.
VELOCITY_WINDOW = timedelta(seconds=1)
# The search radius around the expected position is the sum of these three terms.
SEARCH_RADIUS_OBJECT_SIZES = 2.0
SEARCH_RADIUS_FRAME_WIDTHS = 0.05
SEARCH_RADIUS_FRAME_WIDTHS_PER_SECOND = 0.08


@dataclass(frozen=True)
class PathPoint:
    """One detection. The centre (`x`, `y`) and the longest side `size` are in frame widths."""

    time: datetime
    x: float
    y: float
    size: float


def get_path_span(path: Sequence[PathPoint]) -> TimeSpan:
    return TimeSpan(path[0].time, path[-1].time)


def are_consecutive(first: Sequence[PathPoint], second: Sequence[PathPoint]) -> bool:
    """Return True if one path begins about when the other ends."""
    return (
        -MAX_TRACK_BREAK <= get_path_span(first).measure_overlap(get_path_span(second)) <= MAX_TRACK_OVERLAP
    )


def measure_discontinuity(first: Sequence[PathPoint], second: Sequence[PathPoint]) -> float:
    """Return how far the later path starts from the earlier one, as a multiple of the search radius.

    Up to 1, it may continue the earlier one. Both are in time order, and either may be the earlier one.
    """
    earlier, later = sorted((first, second), key=lambda path: path[0].time)
    start = later[0]
    preceding_points = [point for point in earlier if point.time <= start.time]
    end = preceding_points[-1]
    reference = next(point for point in preceding_points if end.time - point.time <= VELOCITY_WINDOW)
    if (gap := start.time - end.time) > MAX_TRACK_BREAK:
        return math.inf
    ratio = gap / (end.time - reference.time) if reference.time < end.time else 0.0
    extrapolated = end.x + ratio * (end.x - reference.x), end.y + ratio * (end.y - reference.y)
    # A track often breaks because the drone stops or turns, so its last position is a candidate too.
    distance = min(math.dist((start.x, start.y), position) for position in ((end.x, end.y), extrapolated))
    return distance / (
        SEARCH_RADIUS_OBJECT_SIZES * min(end.size, start.size)
        + SEARCH_RADIUS_FRAME_WIDTHS
        + SEARCH_RADIUS_FRAME_WIDTHS_PER_SECOND * gap.total_seconds()
    )
