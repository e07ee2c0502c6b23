"""The tiled scan, which finds objects that do not move. It searches only what has changed since last time."""

import itertools
import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Frame, crop_plane
from edge_node.detection.detector import MIN_DOWNSCALED_OBJECT_SIDE
from edge_node.detection.roi import MIN_ROI_SIDE, Roi, RoiGrid
from shared.geometry import FloatArray
from shared.rate_limiter import TokenBucket

# Sides are in downscaled pixels. Detail has half of that resolution.
CELL_SIDE = 16
TILE_SIDE = 320
ROI_MARGIN = 16  # around the changed cells, so that an object at their edge is not truncated
ROI_COST_PIXELS = 3000  # The fixed cost of an ROI equals that of this many pixels.

# Detail is the difference between a 2 px block and the mean of its 14 px neighbourhood, in grey levels.
# It has changed if it exceeds the range of the reference's 3x3 blocks by the threshold. So noise, shake and
# the drift of clouds do not count, while on a plain sky any detail above the threshold does.
CHANGE_THRESHOLD = 4
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
REFERENCE_TIMEOUT_SECONDS = 30.0  # An unchanged tile is searched again after this.
# The detector can miss a faint object in one frame, so a small change is searched at several visits.
SMALL_CHANGE_SEARCH_COUNT, MAX_SMALL_CHANGE_COST_PIXELS = 4, 16_000

# A larger frame gets enough of both budgets for one full scan per second.
MIN_VISITED_PIXELS_PER_SECOND, MIN_SEARCHED_PIXELS_PER_SECOND = 300_000, 600_000
BURST_SECONDS = 0.25

Detail = NDArray[np.int16]


class TiledScan:
    """Visits the tiles of one frame size in turn, at native resolution and downscaled.

    Each scale has a reference: the detail that the detector has last seen and found empty. It starts blank,
    so a blank sky is never searched. Change is measured against it, not against the last visit, so that a
    slow change adds up.
    """

    def __init__(self, grid: RoiGrid, start_time: float) -> None:
        self._grid = grid
        # The detector's size range far exceeds a factor of four, so the scan skips every other scale.
        factors = sorted({*grid.downscale_factors[::2], grid.downscale_factors[-1]}, reverse=True)
        tiles = [tile for factor in factors for tile in _split_frame(grid, factor)]
        self._tiles = itertools.cycle(tiles)
        self._references = {
            factor: np.zeros((tile.bottom // factor // 2, tile.right // factor // 2), np.int16)
            for factor, tile in {tile.downscale_factor: tile for tile in tiles}.items()
        }
        # Tiles expire in turn, because a whole frame at once would delay the others' visits.
        self._expiry_times = {
            tile: start_time + REFERENCE_TIMEOUT_SECONDS * (1 + index / len(tiles))
            for index, tile in enumerate(tiles)
        }
        self._search_counts = dict.fromkeys(tiles, 0)  # of the tile's pending small change
        scan_pixel_count = sum(map(_count_padded_pixels, tiles))
        self._visit_budget, self._search_budget = (
            TokenBucket(max(pixels_per_second, scan_pixel_count), BURST_SECONDS)
            for pixels_per_second in (MIN_VISITED_PIXELS_PER_SECOND, MIN_SEARCHED_PIXELS_PER_SECOND)
        )

    def select_rois(self, frame: Frame, elapsed_seconds: float, search_rate_factor: float) -> list[Roi]:
        """Return the ROIs for the tiles that are due in `frame`. The caller must search all of them.

        `search_rate_factor` (0 to 1) scales the budget for ROIs, which binds only if much has changed.
        """
        burst_seconds = min(elapsed_seconds, 1)
        self._visit_budget.refill(elapsed_seconds, min_burst_seconds=burst_seconds)
        self._search_budget.refill(elapsed_seconds * search_rate_factor, min_burst_seconds=burst_seconds)
        rois: list[Roi] = []
        for _ in self._expiry_times:
            if min(self._visit_budget.balance, self._search_budget.balance) <= 0:
                break
            tile = next(self._tiles)
            tile_rois = self._visit_tile(frame, tile)
            self._visit_budget.balance -= _count_padded_pixels(tile)
            self._search_budget.balance -= sum(roi.pixel_count for roi in tile_rois)
            rois += tile_rois
        return rois

    def discard_references(self, boxes: FloatArray) -> None:
        """Have the next visit search `boxes` (N, 4) again: they were not empty."""
        for left, top, right, bottom in boxes.tolist():
            for factor, reference in self._references.items():
                if factor == 1 or max(right - left, bottom - top) >= MIN_DOWNSCALED_OBJECT_SIDE * factor:
                    step = 2 * factor
                    rows = slice(int(top / step), int(bottom / step) + 1)
                    reference[rows, int(left / step) : int(right / step) + 1] = 0

    def _visit_tile(self, frame: Frame, tile: Roi) -> list[Roi]:
        step = 2 * tile.downscale_factor
        reference = self._references[tile.downscale_factor][
            tile.top // step : tile.bottom // step, tile.left // step : tile.right // step
        ]
        if frame.time >= self._expiry_times[tile]:
            self._expiry_times[tile] = frame.time + REFERENCE_TIMEOUT_SECONDS
            reference[:] = 0
        detail = _measure_detail(frame, tile)
        excess = np.maximum(
            detail - np.maximum(cv2.dilate(reference, _NEIGHBOURHOOD), 0),
            np.minimum(cv2.erode(reference, _NEIGHBOURHOOD), 0) - detail,
        )
        rectangles = _find_rectangles(excess > CHANGE_THRESHOLD)
        is_small = bool(rectangles) and _estimate_cost(np.array(rectangles)) <= MAX_SMALL_CHANGE_COST_PIXELS
        self._search_counts[tile] = (self._search_counts[tile] + 1) % SMALL_CHANGE_SEARCH_COUNT * is_small
        if not self._search_counts[tile]:
            for left, top, width, height in rectangles:
                region = np.s_[top // 2 : (top + height) // 2, left // 2 : (left + width) // 2]
                reference[region] = detail[region]
        return [_make_roi(self._grid, tile, rectangle) for rectangle in rectangles]


def _split_frame(grid: RoiGrid, factor: int) -> list[Roi]:
    """Return tiles of whole cells that cover the frame without overlap."""

    def split_axis(length: int) -> Iterator[tuple[int, int]]:
        pair_side = 2 * CELL_SIDE  # An ROI around an even number of cells needs no rounding.
        pair_count = math.ceil(length / factor / pair_side)
        tile_count = math.ceil(pair_count * pair_side / TILE_SIDE)
        edges = [index * pair_count // tile_count * pair_side for index in range(tile_count + 1)]
        return ((start * factor, end - start) for start, end in itertools.pairwise(edges))

    return [
        Roi(left, top, width, height, factor)
        for top, height in split_axis(grid.height)
        for left, width in split_axis(grid.width)
    ]


def _count_padded_pixels(tile: Roi) -> int:
    return (tile.width + 2 * ROI_MARGIN) * (tile.height + 2 * ROI_MARGIN)


def _measure_detail(frame: Frame, tile: Roi) -> Detail:
    """Return the high-pass filtered luma of `tile`, at half of its resolution. Exposure has little effect."""
    luma = crop_plane(
        frame.luma, tile.left, tile.top, tile.width // 2, tile.height // 2, 2 * tile.downscale_factor
    )
    return np.asarray(cv2.subtract(luma, cv2.blur(luma, (7, 7)), dtype=cv2.CV_16S), np.int16)


def _find_rectangles(mask: NDArray[np.bool_]) -> list[cv2.typing.Rect]:
    """Return rectangles of whole cells, in tile pixels, that cover a half-resolution `mask` cheaply."""
    if not mask.any():
        return []
    side = CELL_SIDE // 2
    cells = mask.reshape(-1, side, mask.shape[1]).any(axis=1).reshape(len(mask) // side, -1, side).any(axis=2)
    # Cells whose ROIs would overlap belong to one group.
    groups = cv2.dilate(cv2.copyMakeBorder(cells.view(np.uint8), 0, 1, 0, 1, 0), np.ones((2, 2), np.uint8))
    statistics = cv2.connectedComponentsWithStats(groups)[2][1:, :4] - np.array([0, 0, 1, 1])
    options = statistics * CELL_SIDE, np.array([cv2.boundingRect(cells.view(np.uint8))]) * CELL_SIDE
    return list(min(options, key=_estimate_cost).tolist())


def _estimate_cost(rectangles: NDArray[np.integer | np.floating]) -> int:
    sides = np.maximum(rectangles[:, 2:] + 2 * ROI_MARGIN, MIN_ROI_SIDE)
    return int((sides.prod(axis=1) + ROI_COST_PIXELS).sum())


def _make_roi(grid: RoiGrid, tile: Roi, rectangle: cv2.typing.Rect) -> Roi:
    (left, top, width, height), factor = rectangle, tile.downscale_factor
    centre = complex(tile.left, tile.top) + complex(left + width / 2, top + height / 2) * factor
    return grid.make_centred_roi(centre, complex(width + 2 * ROI_MARGIN, height + 2 * ROI_MARGIN), factor)
