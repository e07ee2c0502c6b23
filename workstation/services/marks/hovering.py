"""Finds the intervals in which a track hovers. No I/O."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from workstation.services.alarms.drone_count import TimeSpan

MIN_HOVER_DURATION = timedelta(seconds=3)
MIN_HOVER_SAMPLES = 3
# The diagonal of the rectangle that a hovering drone stays in, in lengths of the drone.
# In `MIN_HOVER_DURATION` it is about 0.3 m/s for a drone of 0.5 m.
MAX_HOVER_EXTENT_LENGTHS = 2.0
MAX_HOVER_SIZE_RATIO = 1.3  # A drone that flies straight at the camera keeps its position, but grows.
MAX_HOVER_BREAK = timedelta(seconds=2)  # Hovers that are this close are one: wind displaces a drone.


class TrackSample(NamedTuple):
    """A track's mean over one event. `x`, `y` and `size` share a unit: pixels, or degrees."""

    span: TimeSpan
    x: float
    y: float
    size: float


def find_hover_spans(samples: Sequence[TrackSample]) -> list[TimeSpan]:
    """Return the intervals in which `samples`, which are in time order, keep their position and size."""
    spans: list[TimeSpan] = []
    end_index = 0
    for start_index, first in enumerate(samples):
        end_index = max(end_index, start_index + MIN_HOVER_SAMPLES - 1)
        while (
            end_index < len(samples) and samples[end_index].span.end - first.span.start < MIN_HOVER_DURATION
        ):
            end_index += 1
        if end_index >= len(samples):
            break
        if _is_stationary(samples[start_index : end_index + 1]):
            span = TimeSpan(first.span.start, samples[end_index].span.end)
            if spans and span.start - spans[-1].end <= MAX_HOVER_BREAK:
                span = spans.pop().extend_to(span)
            spans.append(span)
    return spans


def is_moving_during(samples: Sequence[TrackSample], span: TimeSpan) -> bool:
    """Return True if `samples` cover `MIN_HOVER_DURATION` of `span`, and hover in no part of it."""
    overlapping_samples = [sample for sample in samples if _is_within(sample.span.start, span)]
    return (
        len(overlapping_samples) >= MIN_HOVER_SAMPLES
        and overlapping_samples[-1].span.end - overlapping_samples[0].span.start >= MIN_HOVER_DURATION
        and not find_hover_spans(overlapping_samples)
    )


def _is_within(time: datetime, span: TimeSpan) -> bool:
    return span.start <= time <= span.end


def _is_stationary(samples: Sequence[TrackSample]) -> bool:
    _, xs, ys, sizes = zip(*samples, strict=True)
    extent = math.hypot(max(xs) - min(xs), max(ys) - min(ys))
    return bool(
        extent <= MAX_HOVER_EXTENT_LENGTHS * min(sizes) and max(sizes) <= MAX_HOVER_SIZE_RATIO * min(sizes)
    )
