"""A sky that surrounds the camera, for views in any direction and at any zoom."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge_node.capture.frame import Image
from skypicket.lab.simulation.background import Weather, render_sky
from skypicket.lab.simulation.camera import SimulatedCamera

PIXELS_PER_DEGREE = 6


class SkyDome:
    """An equirectangular image of clouds above a plain field. Row 0 is the zenith, and column 0 is north."""

    def __init__(self, weather: Weather, rng: np.random.Generator) -> None:
        width, horizon_row = 360 * PIXELS_PER_DEGREE, 90 * PIXELS_PER_DEGREE
        sky = render_sky(width, horizon_row, horizon_row, weather, rng)
        self.image = np.concatenate([sky, np.full((horizon_row, width, 3), weather.field_colour, np.uint8)])


@dataclass(frozen=True)
class SkyView:
    """The background of a `Scene`: the part of `dome` that `camera` sees, by an affine approximation."""

    dome: SkyDome
    camera: SimulatedCamera

    def render_at(self, time: float) -> Image:
        camera = self.camera
        scale = math.degrees(1 / camera.focal_length) * PIXELS_PER_DEGREE
        x_scale = scale / max(math.cos(camera.tilt), 0.2)
        left = math.degrees(camera.heading) % 360 * PIXELS_PER_DEGREE - x_scale * camera.width / 2
        top = (90 - math.degrees(camera.tilt)) * PIXELS_PER_DEGREE - scale * camera.height / 2
        image = cv2.warpAffine(
            self.dome.image,
            np.array([[x_scale, 0, left], [0, scale, top]]),
            (camera.width, camera.height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_WRAP,
        )
        return np.asarray(image, np.uint8)
