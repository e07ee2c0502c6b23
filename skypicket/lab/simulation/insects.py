"""Insects that pass close to the lens: out of focus, motion-blurred, fast and erratic."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from edge_node.capture.frame import Image
from skypicket.lab.simulation.shapes.mesh import Float64Array

EXPOSURE_SAMPLE_COUNT = 12


@dataclass(frozen=True)
class Insect:
    """One insect. Its path, in image sizes, is a sum of sine waves: one row per wave, one column per axis."""

    amplitudes: Float64Array
    radians_per_second: Float64Array
    phases: Float64Array
    radius_pixels: float
    defocus_pixels: float
    beats_per_second: float
    exposure_seconds: float
    grey_level: float

    @classmethod
    def create_random(cls, rng: Generator, *, illuminated: bool) -> Insect:
        """Return a random insect. An `illuminated` one is in the beam of the camera's infrared lamp."""
        radius = math.exp(rng.uniform(math.log(1.2), math.log(9)))
        speed_factor = math.exp(rng.uniform(math.log(0.4), math.log(2.5)))
        return cls(
            amplitudes=rng.uniform(0.5, 1.3, (4, 2)) * [[0.55], [0.16], [0.04], [0.008]],
            radians_per_second=rng.uniform(0.6, 1.4, (4, 2)) * [[1], [3.5], [11], [30]] * speed_factor,
            phases=rng.uniform(0, math.tau, (4, 2)),
            radius_pixels=radius,
            defocus_pixels=0.5 + radius * rng.uniform(0.15, 0.6),
            beats_per_second=rng.uniform(25, 200),
            exposure_seconds=1 / rng.uniform(25, 100) if illuminated else 1 / rng.uniform(100, 1000),
            grey_level=255 if illuminated or rng.random() < 0.25 else rng.uniform(10, 60),
        )

    def draw(self, image: Image, time: float) -> None:
        """Draw the insect on the BGR `image`, in place, for an exposure that starts at `time`."""
        times = time + np.linspace(0, self.exposure_seconds, EXPOSURE_SAMPLE_COUNT)
        waves = self.amplitudes * np.sin(self.radians_per_second * times[:, None, None] + self.phases)
        positions = (0.5 + waves.sum(axis=1)) * image.shape[1::-1]
        margin = 2 * self.radius_pixels + 3 * self.defocus_pixels
        left, top = np.maximum(positions.min(axis=0) - margin, 0).astype(int)
        right, bottom = np.maximum(positions.max(axis=0) + margin, 0).astype(int)
        region = image[top:bottom, left:right]
        if not region.size:
            return
        points = ((positions - (left, top)) * 16).astype(np.int32)
        delta_x, delta_y = positions[-1] - positions[0]
        heading_degrees = math.degrees(math.atan2(delta_y, delta_x))
        mask = np.zeros(region.shape[:2], np.uint8)
        wing_spans = self.radius_pixels * (0.5 + 1.4 * np.abs(np.sin(np.pi * self.beats_per_second * times)))
        for point, wing_span in zip(points.tolist(), wing_spans, strict=True):
            axes = int(8 * self.radius_pixels), int(16 * wing_span)
            cv2.ellipse(mask, point, axes, heading_degrees, 0, 360, (90,), -1, cv2.LINE_8, 4)
        cv2.polylines(mask, [points], False, (255,), max(round(1.3 * self.radius_pixels), 1), cv2.LINE_AA, 4)
        # The longer the streak, the shorter the time for which the insect covers each of its pixels.
        opacity = max(1 / (1 + math.hypot(delta_x, delta_y) / (12 * self.radius_pixels)), 0.35)
        alpha = cv2.GaussianBlur(mask, (0, 0), self.defocus_pixels)[..., None] * np.float32(opacity / 255)
        region[:] = region + alpha * (np.float32(self.grey_level) - region)


@dataclass(frozen=True)
class InsectSwarm:
    """A `Distractor` that draws `insects`."""

    insects: list[Insect]

    @classmethod
    def create_random(cls, rng: Generator, *, illuminated: bool, max_count: int) -> InsectSwarm:
        count = rng.integers(1, max_count + 1)
        return cls([Insect.create_random(rng, illuminated=illuminated) for _ in range(count)])

    def __call__(self, image: Image, time: float, seed: int) -> None:
        for insect in self.insects:
            insect.draw(image, time)
