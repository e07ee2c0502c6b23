"""Sky and terrain, rendered once so that each frame needs only a shifted copy."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from edge_node.capture.frame import Image
from skypicket.lab.simulation.camera import SimulatedCamera, apply_lens_blur
from skypicket.lab.simulation.shapes.mesh import Colour, Float64Array, make_grey

# Clouds have no fine detail, so they are rendered at half resolution.
SKY_DOWNSCALE_FACTOR = 2

SUBPIXEL_BITS = 3


@dataclass(frozen=True)
class Weather:
    """The palette of a background: BGR colours from 0 to 255, and `cloud_cover` from 0 to 1."""

    zenith_colour: Colour
    horizon_colour: Colour
    cloud_top_colour: Colour
    cloud_base_colour: Colour
    cloud_cover: float
    foliage_colour: Colour
    field_colour: Colour
    wall_colour: Colour


FAIR_WEATHER = Weather(
    zenith_colour=(208, 142, 80),
    horizon_colour=(240, 224, 204),
    cloud_top_colour=(253, 252, 251),
    cloud_base_colour=(214, 196, 184),
    cloud_cover=0.3,
    foliage_colour=(44, 76, 50),
    field_colour=(70, 136, 116),
    wall_colour=(196, 206, 212),
)
HAZY_WEATHER = Weather(
    (222, 188, 156),
    (232, 228, 222),
    make_grey(244),
    (214, 208, 202),
    0.15,
    (62, 84, 70),
    (104, 152, 156),
    make_grey(190),
)
OVERCAST_WEATHER = Weather(
    (196, 186, 178),
    make_grey(220),
    make_grey(226),
    (170, 163, 158),
    0.8,
    (42, 58, 46),
    (66, 104, 92),
    make_grey(150),
)
EVENING_WEATHER = Weather(
    (182, 134, 104),
    (166, 200, 242),
    (196, 216, 250),
    (162, 146, 156),
    0.3,
    (30, 42, 40),
    (44, 76, 84),
    (110, 134, 164),
)
# A clear sky is the coldest region of the image; clouds and the air near the ground are warmer.
THERMAL_WEATHER = Weather(
    make_grey(28),
    make_grey(88),
    make_grey(70),
    make_grey(98),
    0.25,
    make_grey(140),
    make_grey(160),
    make_grey(190),
)


def sample_weather(rng: np.random.Generator, thermal: bool) -> Weather:
    """Return a random daylight weather, or `THERMAL_WEATHER` if `thermal`."""
    return (
        THERMAL_WEATHER
        if thermal
        else [FAIR_WEATHER, FAIR_WEATHER, HAZY_WEATHER, OVERCAST_WEATHER, EVENING_WEATHER][rng.integers(5)]
    )


def generate_fractal_noise(
    shape: tuple[int, int],
    feature_size: float,
    rng: np.random.Generator,
    *,
    aspect_ratio: float = 1,
    smoothness: float = 1.6,
) -> Float64Array:
    """Return noise of `shape` with zero mean and unit variance, which tiles seamlessly.

    Its largest features are about `feature_size` pixels wide, and `aspect_ratio` times less tall.
    """
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None] / aspect_ratio, np.fft.rfftfreq(shape[1]))
    amplitude = (1 + (frequency * feature_size) ** 2) ** (-smoothness / 2)
    real, imaginary = rng.standard_normal((2, *amplitude.shape))
    field = np.fft.irfft2((real + 1j * imaginary) * amplitude, shape)
    return np.asarray((field - field.mean()) / field.std())


def render_sky(
    width: int, height: int, horizon_row: float, weather: Weather, rng: np.random.Generator
) -> Image:
    """Return a BGR image of sky and clouds that tiles horizontally. `width` must be even."""
    shape = (height // SKY_DOWNSCALE_FACTOR, width // SKY_DOWNSCALE_FACTOR)
    horizon_fraction = np.minimum(np.arange(shape[0]) * SKY_DOWNSCALE_FACTOR / horizon_row, 1)[:, None]
    sky = (
        weather.zenith_colour
        + np.subtract(weather.horizon_colour, weather.zenith_colour) * horizon_fraction[..., None] ** 1.7
    )
    cloud_cover = weather.cloud_cover * rng.uniform(0.7, 1.25)
    # Two layers: distant clouds are small, flat, low and translucent; near ones are large and high.
    for relative_size, aspect_ratio, layer_position, opacity in (
        (0.3, 4.5, 0.8, 0.65),
        (0.6, 2.2, 0.25, 0.95),
    ):
        noise = generate_fractal_noise(
            shape, relative_size * shape[0] * 2, rng, aspect_ratio=aspect_ratio, smoothness=1.85
        )
        density = noise - (1.6 - 2.8 * cloud_cover) - (2.6 * (horizon_fraction - layer_position)) ** 2 * 0.7
        alpha = opacity * np.tanh(np.maximum(density, 0) ** 1.3 * 1.5)
        # A cloud is dark where more cloud lies between it and the sun.
        noise_towards_sun = np.roll(noise, (shape[0] // 45, shape[0] // 90), axis=(0, 1))
        shadow = 0.5 + 0.5 * np.tanh(0.7 * (noise_towards_sun - noise) + 0.6 * density - 0.9)
        cloud_colour = (
            weather.cloud_top_colour
            + np.subtract(weather.cloud_base_colour, weather.cloud_top_colour) * shadow[..., None]
        )
        sky = sky + (cloud_colour - sky) * alpha[..., None]
    return np.asarray(cv2.convertScaleAbs(cv2.resize(sky.astype(np.float32), (width, height))), np.uint8)


def render_terrain(width: int, height: int, horizon_row: float, weather: Weather, rng: Generator) -> Image:
    """Return hills, trees and buildings as a premultiplied BGRA image, transparent above the skyline."""
    canvas = np.zeros((height, width, 4), np.uint8)
    foliage_colour = np.array(weather.foliage_colour)
    haze_colour = np.array(weather.horizon_colour) * 0.6 + np.array(weather.zenith_colour) * 0.3
    hill_height, storey_height = height * rng.uniform(0.05, 0.11), height * rng.uniform(0.011, 0.016)
    for relative_height, haze_fraction in ((1, 0.8), (0.65, 0.6), (0.35, 0.36)):
        ridge = generate_fractal_noise((1, width), width * 0.5, rng, smoothness=1.7)[0]
        _fill_below_contour(
            canvas,
            horizon_row - hill_height * relative_height * (1 + 0.28 * ridge),
            foliage_colour + (haze_colour - foliage_colour) * haze_fraction,
        )
    _fill_below_contour(canvas, np.full(width, horizon_row), np.array(weather.field_colour))
    _draw_tree_line(
        canvas,
        horizon_row,
        storey_height * 1.5,
        foliage_colour + (haze_colour - foliage_colour) * 0.16,
        1,
        rng,
    )
    for column in rng.uniform(0, width, rng.integers(3, 8)):
        _draw_building(
            canvas,
            column,
            horizon_row + storey_height * 0.6,
            storey_height,
            np.array(weather.wall_colour),
            rng,
        )
    _draw_tree_line(canvas, horizon_row + storey_height * 1.3, storey_height * 3, foliage_colour, 0.3, rng)
    _add_ground_texture(canvas[int(horizon_row + storey_height) :], rng)
    return canvas


def _fill_polygon(canvas: Image, outline: ArrayLike, colour: Float64Array) -> None:
    points = (np.asarray(outline) * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(canvas, [points], (*colour.tolist(), 255), cv2.LINE_AA, SUBPIXEL_BITS)


def _fill_below_contour(canvas: Image, rows: Float64Array, colour: Float64Array) -> None:
    height, width = canvas.shape[:2]
    _fill_polygon(
        canvas, [(-1, height), (-1, rows[0]), *enumerate(rows), (width, rows[-1]), (width, height)], colour
    )


def _fill_box(
    canvas: Image, left: float, top: float, width: float, height: float, colour: Float64Array
) -> None:
    _fill_polygon(
        canvas, np.array([(0, 0), (width, 0), (width, height), (0, height)]) + np.array([left, top]), colour
    )


def _draw_tree_line(
    canvas: Image,
    ground_row: float,
    max_height: float,
    colour: Float64Array,
    coverage_fraction: float,
    rng: Generator,
) -> None:
    """Draw clusters of trees along `coverage_fraction` of the width."""
    width = canvas.shape[1]
    density = generate_fractal_noise((1, width), width * 0.15, rng)[0]
    columns = rng.integers(width, size=int(4 * width / max_height))
    for column in columns[density[columns] >= np.quantile(density, 1 - coverage_fraction)]:
        height, leaf_colour = max_height * rng.uniform(0.5, 1.1), colour * rng.uniform(0.8, 1.15)
        is_conifer = rng.random() < 0.25
        relative_heights, lateral_positions, brightnesses = rng.random((40, 3)).T
        crown_radii = (
            0.25 * (1 - relative_heights)
            if is_conifer
            else 0.75 * np.sqrt(relative_heights * (1 - relative_heights))
        )
        x = column + (2 * lateral_positions - 1) * crown_radii * height
        y = ground_row - relative_heights * height * (1.2 if is_conifer else 1)
        circles = np.array([x, y, height * (0.13 - 0.07 * relative_heights)]).T * 2**SUBPIXEL_BITS
        colours = np.outer(
            0.65 + 0.35 * relative_heights + 0.35 * brightnesses - 0.15 * lateral_positions, leaf_colour
        )
        for (*centre, radius), leaf in zip(circles.astype(int).tolist(), colours.tolist(), strict=True):
            cv2.circle(canvas, centre, radius, (*leaf, 255), -1, cv2.LINE_AA, SUBPIXEL_BITS)


def _draw_building(
    canvas: Image,
    left: float,
    ground_row: float,
    storey_height: float,
    wall_colour: Float64Array,
    rng: Generator,
) -> None:
    floor_count, bay_count = int(rng.choice([1, 1, 2, 2, 4])), int(rng.integers(3, 9))
    width, height = bay_count * storey_height * 0.8, (floor_count + 0.3) * storey_height
    wall_colour = wall_colour * rng.uniform(0.7, 1.05)
    top, right = ground_row - height, left + width
    _fill_box(canvas, left, top, width, height, wall_colour)
    _fill_box(canvas, right, top, storey_height * 1.3, height, wall_colour * 0.68)
    roof_height = storey_height * (0.7 if floor_count < 3 else 0.1)
    roof_outline = [
        (left - 1, top),
        (left + roof_height, top - roof_height),
        (right + storey_height * 0.7, top - roof_height),
        (right + storey_height * 1.4, top),
    ]
    _fill_polygon(canvas, roof_outline, wall_colour * rng.uniform(0.35, 0.55))
    for floor_index, bay_index in np.ndindex(floor_count, bay_count):
        x, y = left + (bay_index + 0.35) * storey_height * 0.8, top + (floor_index + 0.35) * storey_height
        _fill_box(
            canvas, x, y, storey_height * 0.22, storey_height * 0.3, wall_colour * rng.uniform(0.35, 0.6)
        )


def _add_ground_texture(ground: Image, rng: Generator) -> None:
    """Add horizontal streaks to `ground`, in place, to imitate grass at a grazing angle."""
    if len(ground):
        streaks = generate_fractal_noise(
            ground.shape[:2], ground.shape[1] * 0.2, rng, aspect_ratio=9, smoothness=1.15
        )
        ground[..., :3] = (ground[..., :3] * (1 + 0.08 * streaks[..., None])).clip(0, 255)


class Background:
    """Static terrain in front of slowly drifting clouds, as seen by `camera`."""

    def __init__(self, camera: SimulatedCamera, weather: Weather, rng: np.random.Generator) -> None:
        width, height, horizon_row = camera.width, camera.height, camera.horizon_row
        self._width, self._sky_width = width, 2 * width
        sky = render_sky(self._sky_width, height, horizon_row, weather, rng)
        self._sky = np.concatenate([sky, sky[:, :width]], axis=1)
        self._drift_pixels_per_second = width * rng.uniform(0.001, 0.003) * rng.choice([-1, 1])
        terrain = apply_lens_blur(render_terrain(width, height, horizon_row, weather, rng))
        self._skyline_row = int(np.flatnonzero(terrain[..., 3].max(axis=1)).min(initial=height - 1))
        self._terrain = terrain[self._skyline_row :, :, :3].copy()
        self._terrain_transparency = 255 - terrain[self._skyline_row :, :, 3:].repeat(3, axis=2)

    def render_at(self, time: float) -> Image:
        """Return a new BGR image of the background at `time`, in seconds, without sensor noise."""
        offset, fraction = divmod(self._drift_pixels_per_second * time, 1)
        start = int(offset) % self._sky_width
        sky_crop, next_sky_crop = (self._sky[:, left : left + self._width] for left in (start, start + 1))
        image = np.asarray(cv2.addWeighted(sky_crop, 1 - fraction, next_sky_crop, fraction, 0), np.uint8)
        composite_over(image[self._skyline_row :], self._terrain, self._terrain_transparency)
        return image


def composite_over(image: Image, premultiplied: Image, transparency: Image) -> None:
    """Composite `premultiplied` over `image`, in place. `transparency` is 255 minus alpha, per channel."""
    cv2.multiply(image, transparency, dst=image, scale=1 / 255)
    cv2.add(image, premultiplied, dst=image)


def render_facade(rng: np.random.Generator, image_size: tuple[int, int]) -> Image:
    """Return a BGR image filled by a wall with windows. `image_size` is the width and height."""
    wall = np.full(
        (image_size[1], image_size[0], 3), rng.uniform(150, 190) + rng.uniform(-15, 15, 3), np.uint8
    )
    for top in range(6, image_size[1], 42):
        cv2.line(wall, (0, top - 6), (image_size[0], top - 6), (110, 110, 115), 2)
        for left in range(4, image_size[0], 34):
            cv2.rectangle(wall, (left, top), (left + 20, top + 24), (rng.uniform(70, 130),) * 3, -1)
            cv2.rectangle(wall, (left, top), (left + 20, top + 24), (215, 215, 215), 1)
    return np.asarray(cv2.GaussianBlur(wall, (0, 0), 0.8), np.uint8)
