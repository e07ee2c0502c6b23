"""Night backgrounds: a dark sky with the glow of a town, stars and lamps on the ground."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_node.capture.frame import Image
from skypicket.lab.simulation.background import Weather
from skypicket.lab.simulation.distractors import draw_blurred_ellipse
from skypicket.lab.simulation.shapes.mesh import Colour

# BGR: moonlight, sodium street lighting, LED street lighting.
SKY_GLOW_TINTS = ((1.25, 0.95, 0.75), (0.7, 0.95, 1.3), (1.05, 1.0, 0.95))
GROUND_LAMP_COLOURS = ((255, 250, 245), (255, 250, 245), (130, 205, 255), (60, 60, 255))


def sample_night_weather(rng: Generator) -> Weather:
    """Return a random palette, from a black sky to one that a town lights."""
    blue, green, red = np.multiply(SKY_GLOW_TINTS[rng.integers(len(SKY_GLOW_TINTS))], rng.uniform(6, 42))

    def scale_glow(factor: float) -> Colour:
        return (blue * factor, green * factor, red * factor)

    return Weather(
        zenith_colour=scale_glow(0.7),
        horizon_colour=scale_glow(1.4),
        cloud_top_colour=scale_glow(1.2),
        cloud_base_colour=scale_glow(1.6),
        cloud_cover=rng.uniform(0, 0.6),
        foliage_colour=scale_glow(0.3),
        field_colour=scale_glow(0.5),
        wall_colour=scale_glow(rng.uniform(0.8, 2.5)),
    )


def draw_stars(sky: Image, rng: Generator) -> None:
    """Add a random number of stars, most of them faint, to the BGR `sky`, in place."""
    height, width = sky.shape[:2]
    star_count = int(height * width * rng.uniform(0, 4e-4))
    stars = np.zeros((height, width), np.float32)
    stars[rng.integers(height, size=star_count), rng.integers(width, size=star_count)] = rng.exponential(
        110, star_count
    )
    blurred_stars = cv2.convertScaleAbs(cv2.GaussianBlur(stars, (5, 5), rng.uniform(0.55, 0.9)))
    cv2.add(sky, cv2.cvtColor(blurred_stars, cv2.COLOR_GRAY2BGR), dst=sky)


def draw_ground_lamps(image: Image, horizon_row: float, rng: Generator) -> None:
    """Draw street lamps around `horizon_row`, in place. `image` is BGR or premultiplied BGRA."""
    height, width, channel_count = image.shape
    for _ in range(rng.integers(width // 40 + 1)):
        centre = rng.uniform(0, width), horizon_row + height * rng.normal(0, 0.025)
        radius = rng.uniform(0.6, 2.8)
        colour = (*GROUND_LAMP_COLOURS[rng.integers(len(GROUND_LAMP_COLOURS))], 255)[:channel_count]
        draw_blurred_ellipse(image, centre, (2 * radius, 2 * radius), 0, 1.5 * radius, colour, 0.3)
        draw_blurred_ellipse(image, centre, (radius, radius), 0, 0.7, colour, 1)
