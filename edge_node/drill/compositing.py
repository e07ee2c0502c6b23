"""The flight of a drill's drone: where it flies in a camera's view, and its compositing into frames."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from shared.geometry import FloatArray

SPRITE_DIRECTORY = Path(__file__).with_name("sprites")  # Written by skypicket.lab.simulation.drill_sprites.

FLIGHT_SECONDS = 4.0
FLIGHT_LENGTH_SIDES = 3.0  # The distance flown, in lengths of the drone.
SIDE_FRACTION, MIN_SIDE_PIXELS, MAX_SIDE_PIXELS = 0.04, 32, 56  # The fraction is of the frame's width.
CANDIDATE_GRID_SIDE = 9
LENS_BLUR_SIGMA = 0.6
# By day a drone is a silhouette. At night, and in a thermal or infrared image, it is brighter than the sky.
MIN_DAYLIGHT_LUMA, MIN_MONOCHROME_DAYLIGHT_LUMA = 90, 130
MAX_MONOCHROME_CHROMA_RANGE = 6
SILHOUETTE_LUMA_RATIO = 0.3
LIT_LUMA_INCREASE = 110
MAX_LUMA = 235
SHADING_GAIN = 0.4


@cache
def load_sprites() -> list[FloatArray]:
    """Return each sprite with shape (height, width, 2): opacity, and opacity times its relative shading."""
    sprites = []
    for path in sorted(SPRITE_DIRECTORY.glob("*.png")):
        pixels = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED), np.float32)
        opacity, shading = pixels[..., 3] / 255, pixels[..., :3].mean(axis=2)
        sprites.append(np.dstack([opacity, opacity * (shading - np.average(shading, weights=opacity))]))
    return sprites


@dataclass(frozen=True)
class DrillFlight:
    """A level flight from left to right. Positions are x + yj in source pixels, and times are stream time."""

    sprite: FloatArray
    midpoint: complex
    start_time: float
    drone_luma: float

    @property
    def side(self) -> int:
        """The drone's width in pixels."""
        return int(self.sprite.shape[1])

    def get_position(self, time: float) -> complex:
        progress = (time - self.start_time) / FLIGHT_SECONDS - 0.5
        return self.midpoint + progress * FLIGHT_LENGTH_SIDES * self.side

    def composite_drone(self, frame: Frame) -> Frame:
        """Return a copy of `frame` with the drone in it. The input is unchanged."""
        height, width = self.sprite.shape[:2]
        corner = self.get_position(frame.time) - complex(width, height) / 2
        left, top = max(0, int(corner.real)), max(0, int(corner.imag))
        luma = frame.luma.copy()
        region = luma[top : top + height + 1, left : left + width + 1]
        translation = np.array([[1, 0, corner.real - left], [0, 1, corner.imag - top]])
        opacity, shading = cv2.split(cv2.warpAffine(self.sprite, translation, region.shape[::-1]))
        blended = region * (1 - opacity) + self.drone_luma * opacity + SHADING_GAIN * shading
        region[:] = np.clip(blended, 0, MAX_LUMA)
        return replace(frame, luma=luma)


def plan_drill_flight(
    frame: Frame, attempt_index: int, is_permitted: Callable[[complex], bool]
) -> DrillFlight | None:
    """Return a flight that starts at `frame`, over the plainest background where `is_permitted` is True.

    Each `attempt_index` selects another sprite and background. Return None if no flight fits.
    """
    sprites = load_sprites()
    sprite = sprites[attempt_index % len(sprites)]
    side = min(max(SIDE_FRACTION * frame.width, MIN_SIDE_PIXELS), MAX_SIDE_PIXELS)
    half_length = FLIGHT_LENGTH_SIDES * side / 2
    margin = complex(half_length + side, side)
    if frame.width < 2 * margin.real or frame.height < 2 * margin.imag:
        return None

    def crop_background(midpoint: complex) -> Image:
        start, end = midpoint - margin, midpoint + margin
        return frame.luma[int(start.imag) : int(end.imag), int(start.real) : int(end.real)]

    midpoints = [
        complex(x, y)
        for y in np.linspace(margin.imag, frame.height - margin.imag, CANDIDATE_GRID_SIDE)
        for x in np.linspace(margin.real, frame.width - margin.real, CANDIDATE_GRID_SIDE)
        if all(is_permitted(complex(x + offset, y)) for offset in (-half_length, 0, half_length))
    ]
    if not midpoints:
        return None
    # The background's height breaks near-ties, so that sky is preferred to plain ground.
    midpoints.sort(key=lambda point: (1 + crop_background(point).std()) * (1 + point.imag / frame.height))
    midpoint = midpoints[min(attempt_index * CANDIDATE_GRID_SIDE // 2, len(midpoints) - 1)]
    sky_luma = float(crop_background(midpoint).mean())
    is_monochrome = np.ptp(frame.u_plane) <= MAX_MONOCHROME_CHROMA_RANGE
    is_daylight = sky_luma >= (MIN_MONOCHROME_DAYLIGHT_LUMA if is_monochrome else MIN_DAYLIGHT_LUMA)
    scale = side / sprite.shape[1]
    scaled_sprite = cv2.resize(sprite, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return DrillFlight(
        sprite=np.asarray(cv2.GaussianBlur(scaled_sprite, (0, 0), LENS_BLUR_SIGMA), np.float32),
        midpoint=midpoint,
        start_time=frame.time,
        drone_luma=SILHOUETTE_LUMA_RATIO * sky_luma if is_daylight else sky_luma + LIT_LUMA_INCREASE,
    )
