"""Detection of a frozen image, also when it is re-encoded under a running clock overlay."""

import math
from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Image
from edge_node.health.frame_statistics import FrameStatistics
from shared.geometry import FloatArray

GRID_SIZE = (32, 18)  # columns and rows of cells
MIN_TEXTURED_CELL_STD = 1.5  # grey levels
MIN_TEXTURED_CELL_FRACTION = 0.08  # More cells than a clock overlay covers.
MIN_NOISE_LEVEL = 1  # median difference of a pixel from its neighbours' mean, in grey levels
# New sensor noise changes at least this fraction of the pixels, in this fraction of the textured cells.
MIN_CHANGED_PIXEL_FRACTION, MIN_CHANGED_CELL_FRACTION = 0.2, 0.25
MIN_OBJECT_CONTRAST = 30  # grey levels; above the error of re-encoding an identical image
OVERLAY_MARGIN_FRACTION = 0.15  # Motion this near the top or bottom edge may be a clock.
# An encoder alternates between a few versions of a constant image, so each sample is compared with several.
REFERENCE_SAMPLE_COUNT = 3
# A plain sky is frozen only if its noise changed this often, within this period, just before it stopped.
MIN_NOISE_CHANGE_COUNT, MAX_NOISE_CHANGE_PERIOD_SECONDS = 5, 12.0


class FreezeDetector:
    """Finds the time at which a stream last showed new sensor noise or a moving object.

    `last_live_at` is that time, or that of the last sample that was too plain to show either.
    """

    def __init__(self) -> None:
        self.last_live_at = -math.inf
        self._references: deque[Image] = deque(maxlen=REFERENCE_SAMPLE_COUNT)
        self._noise_change_times: deque[float] = deque(maxlen=MIN_NOISE_CHANGE_COUNT)

    def add_sample(self, statistics: FrameStatistics) -> None:
        sample = statistics.luma_sample
        if self._references and self._references[-1].shape != sample.shape:
            self._references.clear()
        is_textured_cell = _find_textured_cells(statistics)
        is_plain = _is_plain(statistics, is_textured_cell)
        cell_mask = np.ones_like(is_textured_cell) if is_plain else is_textured_cell
        if all(_has_new_noise(sample, reference, cell_mask) for reference in self._references):
            self._noise_change_times.append(statistics.time)
        elif not _has_moving_object(statistics, self._references[-1]):
            if is_plain and not self._has_frequent_noise_changes():
                self.last_live_at = statistics.time
            return
        self._references.append(sample)
        self.last_live_at = statistics.time

    def _has_frequent_noise_changes(self) -> bool:
        times = self._noise_change_times
        return len(times) == times.maxlen and self.last_live_at - times[0] <= MAX_NOISE_CHANGE_PERIOD_SECONDS


def _average_cells(image: FloatArray) -> FloatArray:
    return np.asarray(cv2.resize(image, GRID_SIZE, interpolation=cv2.INTER_AREA), np.float32)


def _find_textured_cells(statistics: FrameStatistics) -> NDArray[np.bool_]:
    sample = statistics.luma_sample.astype(np.float32)
    variances = _average_cells(sample * sample) - _average_cells(sample) ** 2
    is_scene_row = statistics.is_scene_row.reshape(GRID_SIZE[1], -1).all(axis=1, keepdims=True)
    return np.asarray((variances > MIN_TEXTURED_CELL_STD**2) & is_scene_row)


def _is_plain(statistics: FrameStatistics, is_textured_cell: NDArray[np.bool_]) -> bool:
    """Return True for a plain sky without sensor noise, which an encoder can repeat bit for bit."""
    if is_textured_cell.mean() < MIN_TEXTURED_CELL_FRACTION:
        return True
    sample = statistics.luma_sample
    return statistics.is_textureless and bool(
        np.median(cv2.absdiff(sample, cv2.blur(sample, (3, 3)))[::3, ::3]) < MIN_NOISE_LEVEL
    )


def _has_moving_object(statistics: FrameStatistics, reference: Image) -> bool:
    row_maxima = cv2.absdiff(statistics.luma_sample, reference).max(axis=1)
    thumbnail_rows = np.arange(len(row_maxima)) * len(statistics.is_scene_row) // len(row_maxima)
    row_maxima[~statistics.is_scene_row[thumbnail_rows]] = 0
    margin = int(OVERLAY_MARGIN_FRACTION * len(row_maxima))
    return bool(row_maxima[margin : len(row_maxima) - margin].max() >= MIN_OBJECT_CONTRAST)


def _has_new_noise(sample: Image, reference: Image, cell_mask: NDArray[np.bool_]) -> bool:
    is_changed_cell = _average_cells((sample != reference).astype(np.float32)) > MIN_CHANGED_PIXEL_FRACTION
    return bool(is_changed_cell[cell_mask].mean() >= MIN_CHANGED_CELL_FRACTION)
