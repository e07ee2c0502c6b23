"""An unbounded background for a camera that moves."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge_node.capture.frame import Image
from skypicket.lab.simulation.background import Weather, composite_over, render_sky, render_terrain
from skypicket.lab.simulation.camera import SimulatedCamera, apply_lens_blur
from skypicket.lab.simulation.dynamics.signals import interpolate_at
from skypicket.lab.simulation.night import draw_ground_lamps, draw_stars
from skypicket.lab.simulation.shapes.mesh import Float64Array

LAYER_SCALE = 1.5  # The size of the sky and of the terrain's height, relative to the image.


class Panorama:
    """Drifting clouds and, if `has_ground`, terrain, seen through the signal `view_offsets`, in pixels."""

    def __init__(
        self,
        camera: SimulatedCamera,
        view_offsets: Float64Array,
        weather: Weather,
        rng: Generator,
        *,
        has_ground: bool,
        night: bool,
    ) -> None:
        self._width, self._height, self._view_offsets = camera.width, camera.height, view_offsets
        sky_width, layer_height = (
            2 * round(LAYER_SCALE * camera.width / 2),
            round(LAYER_SCALE * camera.height),
        )
        self._sky_top = layer_height - camera.height
        horizon_row = self._sky_top + camera.horizon_row if has_ground else layer_height * rng.uniform(1, 2)
        sky = render_sky(sky_width, layer_height, horizon_row, weather, rng)
        if night:
            draw_stars(sky, rng)
        self._sky = self._tile_layer(sky)
        self._drift_pixels_per_second = 0 if night else rng.normal(0, 1)
        self._terrain_layers: list[Image] = []
        if has_ground:
            terrain = render_terrain(camera.width, layer_height, layer_height // 2, weather, rng)
            if night:
                draw_ground_lamps(terrain, layer_height // 2, rng)
            first_row = max(int(terrain[..., 3].any(axis=1).argmax()) - 3, 0)
            terrain = self._tile_layer(apply_lens_blur(np.hstack([terrain, terrain[:, ::-1]])[first_row:]))
            self._terrain_layers = [terrain[..., :3].copy(), 255 - terrain[..., 3:].repeat(3, axis=2)]
            self._skyline_row = round(camera.horizon_row) - layer_height // 2 + first_row

    def render_at(self, time: float) -> Image:
        """Return a new BGR image of the background at `time`, in seconds, without sensor noise."""
        left, top = interpolate_at(self._view_offsets, time).tolist()
        rows, row_fraction = math.floor(top) + np.arange(self._height + 1), top % 1
        sky_rows = _reflect_indices(rows + self._sky_top, len(self._sky))
        image = self._crop_layer(
            self._sky, left + self._drift_pixels_per_second * time, sky_rows, row_fraction
        )
        if self._terrain_layers and rows[-1] > self._skyline_row:
            rows = rows[rows >= self._skyline_row] - self._skyline_row
            # Beyond the bottom of the terrain, only its nearest ground repeats.
            last_row = len(self._terrain_layers[0]) - 1
            rows = np.where(
                rows > last_row, last_row - _reflect_indices(rows - last_row, self._height // 2), rows
            )
            colours, transparency = (
                self._crop_layer(layer, left, rows, row_fraction) for layer in self._terrain_layers
            )
            composite_over(image[-len(colours) :], colours, transparency)
        return image

    def _tile_layer(self, layer: Image) -> Image:
        """Return `layer` followed by its first columns, so that a crop can start at any of its columns."""
        return np.hstack([layer, layer[:, : self._width + 1]])

    def _crop_layer(self, layer: Image, left: float, rows: NDArray[np.int64], row_fraction: float) -> Image:
        """Return a bilinearly interpolated crop, which has one row fewer than `rows`."""
        column, column_fraction = math.floor(left) % (layer.shape[1] - self._width - 1), left % 1
        crop = layer[rows, column : column + self._width + 1]
        crop = _blend_images(crop[:-1], crop[1:], row_fraction) if row_fraction else crop[:-1]
        return _blend_images(crop[:, :-1], crop[:, 1:], column_fraction)


def _reflect_indices(indices: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """Return `indices` mapped into the range 0 to `length` - 1 by reflection at its ends."""
    return np.abs((indices + length - 1) % (2 * length - 2) - length + 1)


def _blend_images(first: Image, second: Image, fraction: float) -> Image:
    return np.asarray(cv2.addWeighted(first, 1 - fraction, second, fraction, 0), np.uint8)
