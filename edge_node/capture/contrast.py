"""Contrast stretching of raw sensor values, such as a thermal camera's counts, to 8 bits."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Image

RANGE_TIME_CONSTANT_SECONDS = 2.0
MAX_SPAN_CHANGE_RATIO = 4  # A larger change is a new scene, to which the range adapts at once.
BACKGROUND_PERCENTILES = (1, 99)
MAX_SAMPLE_COUNT = 20_000
MIN_SPAN_NOISE_RATIO = 100  # Keeps the noise of an empty sky at a few grey levels.
MIN_SPAN_COUNTS = 32
# A 16-bit colour image that spans less of its scale than this holds raw values.
MAX_RAW_SPAN_FRACTION = 1 / 4


class ContrastStretcher:
    """Maps the values of consecutive frames to 0..255, with a range that follows the scene slowly."""

    def __init__(self) -> None:
        self._range: tuple[float, float] | None = None
        self._time = 0.0

    def stretch_image(self, values: NDArray[Any], time: float = 0.0) -> Image:
        """Return `values`, of any numeric type, as an 8-bit image. `time` is in seconds of stream time."""
        is_integer = values.dtype.kind != "f"
        if values.dtype != np.uint16:
            values = _replace_non_finite_values(values.astype(np.float32))
        low, high = _measure_range(values, min_span=MIN_SPAN_COUNTS if is_integer else 0)
        if self._range and _is_same_scene(self._range, (low, high)):
            weight = math.exp((self._time - time) / RANGE_TIME_CONSTANT_SECONDS)
            low += weight * (self._range[0] - low)
            high += weight * (self._range[1] - high)
        self._range, self._time = (low, high), time
        gain = 255 / (high - low)
        return np.asarray(cv2.addWeighted(values, gain, values, 0, -gain * low, dtype=cv2.CV_8U), np.uint8)


def has_narrow_range(values: NDArray[Any]) -> bool:
    """Return True if the 16-bit `values` use so little of their scale that 8 bits would lose the scene."""
    low, high = np.percentile(_sample_values(values), BACKGROUND_PERCENTILES)
    return bool(high - low < MAX_RAW_SPAN_FRACTION * 2**16)


def _is_same_scene(previous_range: tuple[float, float], current_range: tuple[float, float]) -> bool:
    (previous_low, previous_high), (low, high) = previous_range, current_range
    span_ratio = (high - low) / (previous_high - previous_low)
    return (
        previous_low < (low + high) / 2 < previous_high
        and 1 / MAX_SPAN_CHANGE_RATIO < span_ratio < MAX_SPAN_CHANGE_RATIO
    )


def _replace_non_finite_values(values: NDArray[Any]) -> NDArray[Any]:
    if not (is_finite := np.isfinite(values)).all():
        values[~is_finite] = np.median(_sample_values(values[is_finite])) if is_finite.any() else 0
    return values


def _sample_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return about MAX_SAMPLE_COUNT of `values`. The stride is odd, so it does not align with the rows."""
    return values.ravel()[:: values.size // MAX_SAMPLE_COUNT | 1].astype(np.float64)


def _measure_range(values: NDArray[Any], min_span: float) -> tuple[float, float]:
    """Return the values that become black and white.

    The range includes small objects, so that a drone keeps its shape, but extends beyond the background by
    at most the background's span, so that the sun or an exhaust does not flatten the rest.
    """
    despeckled_values = cv2.medianBlur(values, 3)  # Removes dead pixels.
    valid_values = despeckled_values[despeckled_values != 0]  # Borders are filled with zero.
    if valid_values.size < values.size / 2:
        valid_values = despeckled_values
    low, high = np.percentile(_sample_values(valid_values), BACKGROUND_PERCENTILES)
    noise = np.abs(_sample_values(values) - _sample_values(despeckled_values))
    min_span = max(min_span, MIN_SPAN_NOISE_RATIO * float(np.median(noise)))
    margin = max(high - low, min_span) or math.inf
    low, high = max(float(valid_values.min()), low - margin), min(float(valid_values.max()), high + margin)
    padding = max(min_span - (high - low), 0) / 2 if high > low or min_span else max(1, abs(high))
    return float(low - padding), float(high + padding)
