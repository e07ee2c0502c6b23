"""Selection of each detection pass's ROIs from tracks, motion and a tiled scan, within pixel budgets."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from edge_node.detection.roi import Roi, RoiGrid
from edge_node.detection.scan import BURST_SECONDS, TiledScan
from shared.geometry import FloatArray
from shared.rate_limiter import TokenBucket

MOTION_CELL_PIXELS = 16
MOTION_THRESHOLD = 7.0  # grey levels above the cell's background level
BACKGROUND_TIME_CONSTANT_SECONDS = 1.5
MAX_MOTION_POINTS = 64

# Budgets in pixels per second of stream time. They are separate, so rain or a pan can exhaust
# the motion budget without affecting tracks or the tiled scan.
TRACK_PIXELS_PER_SECOND = 3_300_000
MOTION_PIXELS_PER_SECOND = 300_000
# While every motion point gets an ROI, new objects are detected by motion, so the scan slows down.
IDLE_SCAN_RATE_FACTOR = 0.5

MAX_ROI_SIDE = 128
MAX_SHARED_GATE_RADIUS = 24  # A target shares an ROI that covers this much of its gate, as in a dense swarm.
MAX_OBJECT_SIDE_IN_ROI = 56  # A larger object gets a downscaled ROI.
MAX_FULL_FRAME_ROI_PIXELS = 800 * 600  # A larger ROI uses more memory and is no faster than its tiles.


class MotionDetector:
    """Finds small changes in full-resolution luma.

    Change is scored against the cell's history and its neighbours, so trees, noise and pans rank last.
    """

    def __init__(self, luma: Image, time: float) -> None:
        self._previous_luma = luma
        self._last_update_time = time
        self._background_level = np.zeros(
            (luma.shape[0] // MOTION_CELL_PIXELS, luma.shape[1] // MOTION_CELL_PIXELS), np.float32
        )

    def find_motion_points(self, luma: Image, time: float) -> list[complex]:
        """Return the centres (x + yj) of the cells that changed since the last call, most salient first."""
        row_count, column_count = self._background_level.shape
        if not row_count or not column_count:
            return []
        difference = cv2.absdiff(luma, self._previous_luma)[
            : row_count * MOTION_CELL_PIXELS, : column_count * MOTION_CELL_PIXELS
        ]
        row_maxima = difference.reshape(row_count, MOTION_CELL_PIXELS, -1).max(axis=1)
        peaks = cv2.dilate(row_maxima, np.ones((1, MOTION_CELL_PIXELS), np.uint8), anchor=(0, 0))[
            :, ::MOTION_CELL_PIXELS
        ].astype(np.float32)
        saliency = peaks - 1.5 * np.maximum(self._background_level, cv2.blur(peaks, (7, 7)))
        self._background_level += min(
            1.0, (time - self._last_update_time) / BACKGROUND_TIME_CONSTANT_SECONDS
        ) * (peaks - self._background_level)
        self._previous_luma, self._last_update_time = luma, time
        is_local_maximum = saliency >= cv2.dilate(saliency, np.ones((3, 3), np.uint8))
        row_indices, column_indices = np.nonzero(is_local_maximum & (saliency > MOTION_THRESHOLD))
        order = np.argsort(-saliency[row_indices, column_indices], kind="stable")[:MAX_MOTION_POINTS]
        return [
            complex(x + 0.5, y + 0.5) * MOTION_CELL_PIXELS
            for x, y in zip(column_indices[order].tolist(), row_indices[order].tolist(), strict=True)
        ]


@dataclass(frozen=True)
class RoiTarget:
    """An object to search for: its predicted centre (x + yj), size and position uncertainty, in pixels."""

    centre: complex
    longest_side: float
    gate_radius: float


class RoiScheduler:
    """Schedules ROIs for one stream and frame size. Budgets use stream time, so results are repeatable."""

    def __init__(self, grid: RoiGrid, first_frame: Frame) -> None:
        self._grid = grid
        self._idle_start_time = first_frame.time + 1
        self._motion_detector = MotionDetector(first_frame.luma, first_frame.time)
        self._scan = TiledScan(grid, first_frame.time)
        self._full_frame_roi = grid.make_tiles(
            grid.downscale_factors[:1], max(grid.width, grid.height) + 1, 0
        )[0]
        self._track_budget = TokenBucket(TRACK_PIXELS_PER_SECOND, BURST_SECONDS)
        self._motion_budget = TokenBucket(MOTION_PIXELS_PER_SECOND, BURST_SECONDS)

    def schedule_rois(self, frame: Frame, targets: list[RoiTarget], elapsed_seconds: float) -> list[Roi]:
        """Return the ROIs of a full pass on `frame`: the tiled scan's, those of `targets`, and motion's.

        `targets` are in descending priority. `elapsed_seconds` is the stream time that refills the budgets.
        """
        for bucket in (self._track_budget, self._motion_budget):
            # At a low frame rate, one pass may use the budget of its whole interval, up to 1 s.
            bucket.refill(elapsed_seconds, min_burst_seconds=min(elapsed_seconds, 1))
        scan_rate_factor = IDLE_SCAN_RATE_FACTOR if frame.time > self._idle_start_time else 1
        rois = self._scan.select_rois(frame, elapsed_seconds, scan_rate_factor)
        self._add_target_rois(targets, rois, self._track_budget)
        points = self._motion_detector.find_motion_points(frame.luma, frame.time)
        self._add_target_rois([RoiTarget(point, 12, 0) for point in points], rois, self._motion_budget)
        if self._motion_budget.balance <= 0:
            self._idle_start_time = frame.time + 0.5
        return self._merge_rois(rois)

    def schedule_target_rois(self, targets: list[RoiTarget]) -> list[Roi]:
        """Return the ROIs of a follow-up pass, from the budget that the last full pass has left."""
        rois: list[Roi] = []
        self._add_target_rois(targets, rois, self._track_budget)
        return self._merge_rois(rois)

    def record_detections(self, boxes: FloatArray) -> None:
        """Record the `boxes` (N, 4) that a full pass found, so that the scan does not take them as empty."""
        self._scan.discard_references(boxes)

    def _merge_rois(self, rois: list[Roi]) -> list[Roi]:
        """Replace the native-resolution `rois` by one full-frame ROI, if that has no more pixels."""
        native_factor = self._full_frame_roi.downscale_factor
        native_pixel_count = sum(roi.pixel_count for roi in rois if roi.downscale_factor == native_factor)
        if self._full_frame_roi.pixel_count <= min(native_pixel_count, MAX_FULL_FRAME_ROI_PIXELS):
            return [self._full_frame_roi, *(roi for roi in rois if roi.downscale_factor != native_factor)]
        return list(dict.fromkeys(rois))

    def _add_target_rois(self, targets: list[RoiTarget], rois: list[Roi], budget: TokenBucket) -> None:
        """Append to `rois` an ROI for each target that is not yet covered, until `budget` is exhausted."""
        grid, factors = self._grid, self._grid.downscale_factors
        for target in targets:
            if budget.balance <= 0:
                return
            factor = next(
                (factor for factor in factors if target.longest_side <= MAX_OBJECT_SIDE_IN_ROI * factor),
                factors[-1],
            )
            radius = 0.65 * target.longest_side + 4 * factor
            shared_radius = radius + min(target.gate_radius, MAX_SHARED_GATE_RADIUS * factor)
            if factor not in grid.find_covering_scales(rois, target.centre, shared_radius):
                side = min(2 * (radius + target.gate_radius) / factor, MAX_ROI_SIDE)
                rois.append(grid.make_centred_roi(target.centre, complex(side, side), factor))
                budget.balance -= rois[-1].pixel_count
