"""Regions of interest (ROIs): geometry and tiling."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shared.geometry import FloatArray

# A frame is not downscaled below this side, at which an object that fills it is already detectable.
MIN_DOWNSCALED_FRAME_SIDE = 60

MIN_ROI_SIDE = 64  # With less context, the detector mistakes clutter for objects.


class Roi(NamedTuple):
    """A detector input region. The corner is in source pixels; the size is in downscaled pixels."""

    left: int
    top: int
    width: int
    height: int
    downscale_factor: int

    @property
    def pixel_count(self) -> int:
        return self.width * self.height

    @property
    def right(self) -> int:
        return self.left + self.width * self.downscale_factor

    @property
    def bottom(self) -> int:
        return self.top + self.height * self.downscale_factor


@dataclass(frozen=True)
class RoiGrid:
    """Creates ROIs for one frame size, with the size multiple and the scales that a model accepts."""

    width: int
    height: int
    size_multiple: int
    model_scales: tuple[int, ...]

    @property
    def downscale_factors(self) -> tuple[int, ...]:
        """The model's scales that are useful at this frame size. The first is always included."""
        longest_side = max(self.width, self.height)
        return self.model_scales[:1] + tuple(
            factor for factor in self.model_scales[1:] if longest_side / factor >= MIN_DOWNSCALED_FRAME_SIDE
        )

    def make_centred_roi(self, centre: complex, size: complex, downscale_factor: int) -> Roi:
        """Return an ROI around `centre` (x + yj), shifted to lie inside the frame.

        `size` is width + height j in downscaled pixels. It is rounded up, and limited to the frame's.
        """
        left, width = self._fit_range(centre.real, size.real, self.width, downscale_factor)
        top, height = self._fit_range(centre.imag, size.imag, self.height, downscale_factor)
        return Roi(left, top, width, height, downscale_factor)

    def make_tiles(self, downscale_factors: Iterable[int], side: int, overlap: int) -> list[Roi]:
        """Return tiles of about `side` downscaled pixels that cover the frame at each scale."""
        return [
            Roi(left, top, width, height, factor)
            for factor in downscale_factors
            for top, height in self._split_axis(self.height, factor, side, overlap)
            for left, width in self._split_axis(self.width, factor, side, overlap)
        ]

    def make_exhaustive_tiles(self) -> list[Roi]:
        """Return large tiles that cover the frame at every scale."""
        return self.make_tiles(self.downscale_factors, side=1024, overlap=96)

    def find_covering_scales(self, rois: list[Roi], centre: complex, radius: float) -> list[int]:
        """Return the downscale factor of each ROI that covers the frame within `radius` of `centre`."""
        x1, y1 = max(centre.real - radius, 0), max(centre.imag - radius, 0)
        x2, y2 = min(centre.real + radius, self.width), min(centre.imag + radius, self.height)
        return [
            factor
            for left, top, width, height, factor in rois
            if left <= x1 and top <= y1 and left + width * factor >= x2 and top + height * factor >= y2
        ]

    def find_finest_scales(
        self, rois: list[Roi], centres: NDArray[np.complex128], radii: FloatArray
    ) -> FloatArray:
        """Return the minimum of `find_covering_scales` for each of `centres`, or infinity if it is empty."""
        lefts, tops, widths, heights, factors = np.array(rois, float).reshape(-1, 5).T[..., None]
        is_covered = (
            (lefts <= np.maximum(centres.real - radii, 0))
            & (tops <= np.maximum(centres.imag - radii, 0))
            & (lefts + widths * factors >= np.minimum(centres.real + radii, self.width))
            & (tops + heights * factors >= np.minimum(centres.imag + radii, self.height))
        )
        return np.asarray(np.where(is_covered, factors, np.inf).min(axis=0, initial=np.inf))

    def _fit_range(self, centre: float, side: float, length: int, downscale_factor: int) -> tuple[int, int]:
        """Return the start in source pixels and the size in downscaled pixels of an ROI along one axis."""
        size = self._round_up_side(max(min(side, length / downscale_factor), MIN_ROI_SIDE))
        source_size = size * downscale_factor
        return int(max(0, min(centre - source_size / 2, length + 1 - source_size))) & ~1, size

    def _split_axis(
        self, length: int, downscale_factor: int, side: int, overlap: int
    ) -> list[tuple[int, int]]:
        """Return (start in source pixels, size in downscaled pixels) for each tile along one axis."""
        tile_count = max(1, math.ceil((length / downscale_factor - overlap) / (side - overlap)))
        size = self._round_up_side((length / downscale_factor + (tile_count - 1) * overlap) / tile_count)
        last_start = max(0, length + 1 - size * downscale_factor)
        return [(index * last_start // max(tile_count - 1, 1) & ~1, size) for index in range(tile_count)]

    def _round_up_side(self, side: float) -> int:
        return math.ceil(side / self.size_multiple) * self.size_multiple
