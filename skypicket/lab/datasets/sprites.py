"""Sprites: objects extracted from images or rendered, for copy-paste augmentation.

Pasting prevents a network from learning the site or the size instead of the object.
"""

import math
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from edge_node.capture.frame import Image
from shared.geometry import FloatArray, get_box_centres, get_longest_sides
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.augmentation import SimilarityTransform
from skypicket.lab.datasets.contrast import measure_contrast
from skypicket.lab.simulation.rendering import generate_object_model, render_sprite

MAX_SPRITE_SIZE = 96
MAX_NIGHT_LEVEL = 55  # the grey level of the brightest night sky
DAY_SKY_COLOUR, NIGHT_SKY_COLOUR, THERMAL_SKY_COLOUR = (200.0, 175.0, 160.0), (26.0, 20.0, 16.0), (70.0,) * 3


@dataclass(frozen=True)
class Sprite:
    """An object without its background. `box` is in the pixel coordinates of `layers`."""

    layers: FloatArray  # (height, width, 4): BGR difference from the sky, then opacity
    sky_colour: FloatArray
    box: FloatArray
    class_id: int

    @property
    def is_thermal(self) -> bool:
        return bool(np.ptp(self.sky_colour) < 1)

    @property
    def is_night(self) -> bool:
        return not self.is_thermal and bool(self.sky_colour.max() < MAX_NIGHT_LEVEL)


def extract_sprite(image: Image, box: FloatArray, class_id: int) -> Sprite | None:
    """Return the object in `box` as a sprite, or None unless its background is open sky."""
    longest_side = float(get_longest_sides(box))
    contrast = measure_contrast(image, box + np.array([-1, -1, 1, 1]) * (4 + 0.2 * longest_side))
    if contrast is None:
        return None
    magnitude = contrast.magnitude
    peak = float(magnitude.max())
    if peak < 12 or contrast.border_roughness > min(0.25 * peak, 22):
        return None
    noise_floor = min(contrast.border_roughness, 0.1 * peak)
    opacity = np.clip((magnitude - noise_floor) / (0.45 * peak), 0, 1)
    # Feather the border, or the network would detect pasted objects by their edge artefacts.
    feather_mask = np.outer(
        *(
            np.clip(np.minimum(np.arange(length), np.arange(length)[::-1]) / 4, 0, 1)
            for length in magnitude.shape
        )
    )
    layers = (np.dstack([contrast.difference, opacity]) * feather_mask[..., None]).astype(np.float32)
    scale = min(1.0, MAX_SPRITE_SIZE / longest_side)
    resized = cv2.resize(layers, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return Sprite(
        np.asarray(resized, np.float32),
        contrast.sky_colour,
        (box - np.tile(contrast.origin, 2)) * scale,
        class_id,
    )


def render_tracklet(
    kind: str,
    rng: np.random.Generator,
    *,
    frame_count: int,
    interval_seconds: float,
    thermal: bool,
    night: bool = False,
) -> list[Sprite]:
    """Render one random object of `kind` in `frame_count` frames, `interval_seconds` apart."""
    object_model = generate_object_model(kind, rng, night=night)
    sky_colour = np.array(THERMAL_SKY_COLOUR if thermal else NIGHT_SKY_COLOUR if night else DAY_SKY_COLOUR)
    elevation = rng.uniform(-0.15, 0.55) if rng.random() < 0.65 else rng.uniform(0.5, math.pi / 2)
    attitude = np.array([rng.uniform(0, math.tau), rng.normal(0, 0.15), rng.normal(0, 0.18)])
    angular_velocity = rng.normal(0, 0.3 if object_model.label in ("drone", "bird") else 0.03, 3)
    start_time, sprite_size = rng.uniform(0, 100), rng.choice([32, 48, 80], p=[0.4, 0.4, 0.2])
    tracklet = []
    for time in np.arange(frame_count) * interval_seconds:
        yaw, pitch, roll = attitude + angular_velocity * time
        bgra_pixels = render_sprite(
            object_model,
            longest_side=float(sprite_size),
            yaw=yaw,
            pitch=pitch,
            roll=roll,
            elevation=elevation,
            time=start_time + time,
            thermal=thermal,
        )
        layers = np.pad(bgra_pixels, ((4, 4), (4, 4), (0, 0))).astype(np.float32)
        layers[..., 3] /= 255
        layers[..., :3] = (layers[..., :3] - sky_colour) * layers[..., 3:]
        # Exclude faint rotor blur from the box, as the annotations of real images do.
        left, top, width, height = cv2.boundingRect((layers[..., 3] > 0.2).astype(np.uint8))
        tracklet.append(
            Sprite(
                layers,
                sky_colour,
                np.array([left, top, left + width, top + height], float),
                CLASS_NAMES.index(object_model.label),
            )
        )
    return tracklet


@dataclass(frozen=True)
class PasteParameters:
    """The geometric and photometric transform of a pasted sprite. `angle` is in radians."""

    scale: float
    angle: float
    is_mirrored: bool
    gain: float
    background_adaptation: float  # 1 preserves the contrast with the sky; 0 preserves the colour

    @classmethod
    def create_random(cls, rng: Random, sprite: Sprite, longest_side: float) -> PasteParameters:
        """Return random parameters that scale `sprite` to `longest_side` pixels, by at most 1.3 times."""
        scale = min(longest_side / float(get_longest_sides(sprite.box)), 1.3)
        adaptation = 1.0 if sprite.is_thermal else rng.choice([1.0, rng.random()])
        # Hot parts often saturate a thermal sensor.
        gain = rng.uniform(0.45, 2.0 if sprite.is_thermal else 1.25)
        return cls(scale, rng.gauss(0, 0.14), rng.random() < 0.5, gain, adaptation)


def darken_to_night(canvases: list[Image], rng: Random) -> None:
    """Scale `canvases` by one gain, in place, to the brightness that a night sprite was rendered for."""
    gain = rng.uniform(8, MAX_NIGHT_LEVEL) / max(float(canvases[0].mean()), MAX_NIGHT_LEVEL)
    for canvas in canvases:
        cv2.convertScaleAbs(canvas, canvas, gain)


def paste_sprite(
    canvas: Image, sprite: Sprite, centre: FloatArray, parameters: PasteParameters
) -> tuple[FloatArray, bool]:
    """Blend `sprite` into `canvas` at `centre`. Return its box and whether it has enough contrast."""
    radius = max(sprite.layers.shape[:2]) * parameters.scale * 0.55 + 2
    top_left = np.maximum(centre - radius, 0).astype(int)
    bottom_right = np.minimum(centre + radius, canvas.shape[1::-1]).astype(int)
    size = (int(bottom_right[0] - top_left[0]), int(bottom_right[1] - top_left[1]))
    centred_transform = SimilarityTransform(
        get_box_centres(sprite.box), parameters.scale, parameters.angle, parameters.is_mirrored
    )
    offset = (
        centred_transform.linear_matrix.T @ ((top_left + bottom_right) / 2 - centre) / parameters.scale**2
    )
    transform = SimilarityTransform(
        centred_transform.centre + offset, parameters.scale, parameters.angle, parameters.is_mirrored
    )
    layers = transform.warp_pixels(sprite.layers, size, cv2.BORDER_CONSTANT)
    background = canvas[top_left[1] : bottom_right[1], top_left[0] : bottom_right[0]]
    mean, std = cv2.meanStdDev(background)
    base_colour = (
        parameters.background_adaptation * mean[:, 0]
        + (1 - parameters.background_adaptation) * sprite.sky_colour
    ).astype(np.float32)
    blended = np.clip(
        background + parameters.gain * layers[..., :3] + layers[..., 3:] * (base_colour - background), 0, 255
    ).astype(np.uint8)
    # Clutter resembles small objects, so those need more contrast than large ones.
    is_visible = cv2.norm(blended, background, cv2.NORM_INF) > 9 + (1.1 + 22 / radius) * std.mean()
    background[:] = blended
    return transform.transform_boxes(sprite.box, size) + np.tile(top_left, 2), bool(is_visible)
