"""Sources of false alarms other than birds and aircraft. Each modifies a BGR image in place, at any time."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import default_rng
from numpy.typing import ArrayLike

from edge_node.capture.frame import Image
from shared.geometry import FloatArray

Distractor = Callable[[Image, float, int], None]  # Takes a BGR image, the time in seconds and a seed.


def draw_rain(image: Image, time: float, seed: int) -> None:
    """Draw rain streaks, and drops on the lens."""
    height, width = image.shape[:2]
    rng = default_rng([seed, round(time * 1e4)])
    starts = rng.uniform(0, (width, height), (width * height // 2500, 2))
    ends = starts + rng.uniform(8, 40, (len(starts), 1)) * (default_rng(seed).uniform(-0.3, 0.3), 1)
    streaked_image = cv2.polylines(
        image.copy(), list(np.stack([starts, ends], 1).astype(np.int32)), False, (235,) * 3, 1, cv2.LINE_AA
    )
    cv2.addWeighted(image, 0.6, streaked_image, 0.4, 0, dst=image)
    # Drops on the lens are stationary, and refract the scene upside down.
    for x, y, radius in default_rng(seed).uniform((20, 20, 3), (width - 20, height - 20, 9), (8, 3)):
        draw_blurred_ellipse(
            image, (x, y), (radius, radius * 1.2), 0, 1.2, image[height - 1 - int(y), int(x)], 0.5
        )


def draw_insects(image: Image, time: float, seed: int) -> None:
    """Draw insects near the lens: out of focus, erratic, with flickering wings."""
    rng, image_size = default_rng(seed), np.array(image.shape[1::-1])
    for _ in range(5):
        frequencies = rng.uniform(0.5, 1.5, (3, 2)) * [[0.6], [2.5], [9]]
        phases = rng.uniform(0, math.tau, (3, 2))
        position = image_size * (0.5 + np.array([0.5, 0.12, 0.02]) @ np.sin(frequencies * time + phases))
        size, blur_sigma, grey_level = rng.uniform(2.5, 10), rng.uniform(0.8, 3), rng.choice([25, 25, 250])
        heading = math.degrees(frequencies[1, 0] * time + phases[0, 0])
        wing_extension = abs(math.sin(rng.uniform(150, 400) * time))
        draw_blurred_ellipse(
            image,
            tuple(position),
            (size * 0.5, size * (0.6 + wing_extension)),
            heading,
            blur_sigma,
            np.full(3, grey_level),
            0.3,
        )
        draw_blurred_ellipse(
            image, tuple(position), (size, size * 0.4), heading, blur_sigma, np.full(3, grey_level), 0.8
        )


def draw_clouds(image: Image, time: float, seed: int) -> None:
    """Draw small, fast, fragmented clouds."""
    rng, (height, width) = default_rng(seed), image.shape[:2]
    for _ in range(8):
        x, y = (rng.uniform(0, width) + rng.uniform(10, 25) * time) % width, rng.uniform(0.05, 0.6) * height
        size, colour = rng.uniform(5, 25), np.full(3, rng.choice([110, 245]))
        for x_offset, y_offset, width_variation in rng.normal(0, (1, 0.3, 0.2), (5, 3)):
            axes = size * (0.8 + width_variation), size * 0.35
            draw_blurred_ellipse(
                image, (x + x_offset * size, y + y_offset * size), axes, 0, size / 5, colour, 0.45
            )


def draw_trees(image: Image, time: float, seed: int) -> None:
    """Draw thin swaying branches with clusters of leaves against the sky."""
    rng, (height, width) = default_rng(seed), image.shape[:2]

    def draw_branch(base: FloatArray, angle: float, length: float, depth: int) -> None:
        angle += 0.05 * math.sin(rng.uniform(1.5, 4) * time + rng.uniform(0, math.tau))
        tip = base + length * np.array([math.sin(angle), -math.cos(angle)])
        cv2.line(
            image,
            _to_fixed_point(base),
            _to_fixed_point(tip),
            (35, 45, 45),
            max(1, depth - 1),
            cv2.LINE_AA,
            4,
        )
        if depth:
            for angle_offset in rng.normal((-0.45, 0.45), 0.2):
                draw_branch(tip, angle + angle_offset, length * rng.uniform(0.6, 0.8), depth - 1)
        else:
            for leaf_position in tip + rng.normal(0, (5, 2.5), (6, 2)):
                cv2.circle(
                    image,
                    _to_fixed_point(leaf_position),
                    int(rng.uniform(20, 50)),
                    (30, 60, 40),
                    -1,
                    cv2.LINE_AA,
                    4,
                )

    for relative_x in (rng.uniform(0.05, 0.2), rng.uniform(0.8, 0.95)):
        draw_branch(np.array([relative_x * width, height]), 0, height * rng.uniform(0.18, 0.25), 4)


def draw_flags(image: Image, time: float, seed: int) -> None:
    """Draw waving flags on poles."""
    rng, (height, width) = default_rng(seed), image.shape[:2]
    for _ in range(4):
        pole_top = rng.uniform((0.05 * width, 0.55 * height), (0.9 * width, 0.7 * height))
        size = rng.uniform(8, 36)
        length_fractions = np.linspace(0, 1, 10)
        vertical_offsets = length_fractions * (
            0.2 + 0.12 * np.sin(7 * length_fractions - rng.uniform(8, 14) * time)
        )
        top_edge = pole_top + size * np.column_stack(
            [length_fractions * (0.9 + 0.1 * math.sin(3 * time)), vertical_offsets]
        )
        outline = np.vstack([top_edge, top_edge[::-1] + np.array([0, 0.55 * size])])
        cv2.line(
            image,
            _to_fixed_point(pole_top),
            _to_fixed_point(np.array([pole_top[0], 0.95 * height])),
            (120,) * 3,
            1,
            cv2.LINE_AA,
            4,
        )
        cv2.fillPoly(
            image, [(outline * 16).astype(np.int32)], rng.uniform(20, 230, 3).tolist(), cv2.LINE_AA, 4
        )


def draw_headlights(image: Image, time: float, seed: int) -> None:
    """Darken the image to dusk, and draw pairs of lamps that move along a road."""
    rng, (height, width) = default_rng(seed), image.shape[:2]
    cv2.convertScaleAbs(image, image, 0.4)
    for _ in range(4):
        x = (rng.uniform(0, width) + rng.uniform(-60, 60) * time) % width
        y, half_spacing = rng.uniform(0.86, 0.97) * height, rng.uniform(3, 14)
        colour = np.array([(225, 245, 255), (40, 40, 255)][int(rng.random() < 0.3)])
        for lamp_x in (x - half_spacing, x + half_spacing):
            draw_blurred_ellipse(
                image, (lamp_x, y), (half_spacing * 0.7,) * 2, 0, half_spacing / 2, colour, 0.35
            )
            draw_blurred_ellipse(
                image, (lamp_x, y), (half_spacing * 0.3, half_spacing * 0.22), 0, 0.8, colour, 1
            )


def apply_day_night_switch(image: Image, time: float, seed: int) -> None:
    """Switch between colour and noisy monochrome every 4 s, with a decaying oscillation of the exposure."""
    period_index, seconds_since_switch = divmod(time, 4)
    gain = 1 + 0.8 * math.exp(-5 * seconds_since_switch) * math.cos(9 * seconds_since_switch)
    if period_index % 2:
        noise = default_rng([seed, round(time * 1e4)]).integers(0, 14, image.shape[:2], np.uint8)
        grey = cv2.addWeighted(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 0.55, noise, 1, 0)
        cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR, image)
    cv2.convertScaleAbs(image, image, gain)


DISTRACTORS: dict[str, Distractor] = {
    "rain": draw_rain,
    "insects": draw_insects,
    "clouds": draw_clouds,
    "trees": draw_trees,
    "flags": draw_flags,
    "headlights": draw_headlights,
    "day_night": apply_day_night_switch,
}


def _to_fixed_point(point: FloatArray) -> tuple[int, int]:
    """Return `point` with the four fractional bits of OpenCV's `shift=4`."""
    return int(point[0] * 16), int(point[1] * 16)


def draw_blurred_ellipse(
    image: Image,
    centre: tuple[float, float],
    axes: tuple[float, float],
    angle_degrees: float,
    blur_sigma: float,
    colour: ArrayLike,
    opacity: float,
) -> None:
    """Blend a filled ellipse with the half `axes`, in pixels, into `image`, in place."""
    radius = max(axes) + 3 * blur_sigma + 1
    left, top = (max(0, int(coordinate - radius)) for coordinate in centre)
    region = image[top : max(0, int(centre[1] + radius)), left : max(0, int(centre[0] + radius))]
    if region.size:
        mask = np.zeros(region.shape[:2], np.uint8)
        region_centre = _to_fixed_point(np.subtract(centre, (left, top)))
        cv2.ellipse(
            mask,
            region_centre,
            _to_fixed_point(np.abs(axes)),
            angle_degrees,
            0,
            360,
            (255,),
            -1,
            cv2.LINE_AA,
            4,
        )
        alpha = cv2.GaussianBlur(mask, (0, 0), blur_sigma)[..., None] * np.float32(opacity / 255)
        region[:] = region + alpha * (np.asarray(colour, np.float32) - region)
