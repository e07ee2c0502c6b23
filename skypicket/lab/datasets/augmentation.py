"""Geometric and photometric augmentation: exposure, colour, blur, sharpening, noise and compression."""

import functools
import math
import string
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Image
from shared.geometry import FloatArray, get_box_centres, get_box_sizes, make_centred_boxes
from skypicket.lab.datasets.annotations import AnnotatedImage

NOISE_FIELD_SIZE = 1024


@dataclass(frozen=True)
class SimilarityTransform:
    """Scales, rotates by `angle` radians and mirrors about `centre`, which maps to the output's centre."""

    centre: FloatArray
    scale: float
    angle: float = 0.0
    is_mirrored: bool = False

    @property
    def linear_matrix(self) -> FloatArray:
        cos, sin = self.scale * math.cos(self.angle), self.scale * math.sin(self.angle)
        return np.array([[-cos, sin], [sin, cos]] if self.is_mirrored else [[cos, -sin], [sin, cos]])

    def transform_boxes(self, boxes: FloatArray, output_size: tuple[int, int]) -> FloatArray:
        """Return `boxes` (..., 4) in the coordinates of an output of `output_size` (width, height)."""
        matrix = self.linear_matrix
        # Rotate the inscribed ellipse: it fits a flying object better than the box's corners do.
        transformed_sizes = np.sqrt(get_box_sizes(boxes) ** 2 @ (matrix**2).T)
        return make_centred_boxes(
            (get_box_centres(boxes) - self.centre) @ matrix.T + np.array(output_size) / 2, transformed_sizes
        )

    def warp_pixels(
        self, pixels: cv2.typing.MatLike, output_size: tuple[int, int], border_mode: int
    ) -> cv2.typing.MatLike:
        """Return `pixels` warped to `output_size` (width, height), using an OpenCV `border_mode`."""
        matrix, centre = self.linear_matrix, self.centre
        # warpAffine does not low-pass filter, so halve first or thin structures would be lost to aliasing.
        if self.scale < 0.7:
            radius = math.hypot(*output_size) / 2 / self.scale + 2
            top_left = np.clip(centre - radius, 0, np.array(pixels.shape[1::-1]) - 1).astype(int)
            pixels = pixels[
                top_left[1] : top_left[1] + int(2 * radius), top_left[0] : top_left[0] + int(2 * radius)
            ]
            centre = centre - top_left
            while math.hypot(*matrix[0]) < 0.7 and min(pixels.shape[:2]) >= 4:
                pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                matrix, centre = matrix * 2, centre / 2
        translation = np.array(output_size) / 2 - 0.5 - matrix @ (centre - 0.5)
        return cv2.warpAffine(
            pixels, np.column_stack([matrix, translation]), output_size, borderMode=border_mode
        )

    def transform_image(self, image: AnnotatedImage, output_size: tuple[int, int]) -> AnnotatedImage:
        """Return `image` and its boxes transformed to `output_size` (width, height)."""
        pixels = np.asarray(self.warp_pixels(image.pixels, output_size, cv2.BORDER_REPLICATE), np.uint8)
        return AnnotatedImage(pixels, self.transform_boxes(image.boxes, output_size), image.class_ids)


def apply_photometric_augmentation(pixels: Image, rng: Random, *, to_greyscale: bool) -> Image:
    """Return BGR `pixels` with random colour, exposure, blur, noise and JPEG artefacts.

    `to_greyscale` simulates thermal and night-vision cameras.
    """
    image: cv2.typing.MatLike = pixels
    saturation = 0.0 if to_greyscale else rng.uniform(0.5, 1.4)
    colour_matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    gain = rng.uniform(0.6, 1.25)
    if to_greyscale and rng.random() < 0.3:
        gain = -gain  # black-hot
    elif not to_greyscale:
        colour_matrix *= np.array([[rng.uniform(0.88, 1.12)] for _ in range(3)])
        if rng.random() < 0.12:
            colour_matrix = colour_matrix[rng.sample(range(3), 3)]
    image = cv2.transform(
        image, np.column_stack([gain * colour_matrix, np.full(3, 128 * (1 - gain) + rng.gauss(0, 18))])
    )
    filter_selector = rng.random()
    if filter_selector < 0.2:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.2))
    elif filter_selector < 0.45:
        amount, kernel_size = rng.uniform(0.3, 1.2), rng.choice([3, 3, 5, 7])
        image = cv2.addWeighted(image, 1 + amount, cv2.blur(image, (kernel_size, kernel_size)), -amount, 0)
    elif filter_selector < 0.5:
        image = cv2.blur(image, rng.choice([(3, 1), (3, 1), (5, 1), (1, 3)]))  # motion blur
    if rng.random() < 0.4:
        top, left = (rng.randrange(NOISE_FIELD_SIZE - side) for side in image.shape[:2])
        noise = _get_noise_field()[top : top + image.shape[0], left : left + image.shape[1]]
        image = cv2.addWeighted(image, 1, noise, rng.uniform(0.02, 0.2), 0, dtype=cv2.CV_8U)
    if rng.random() < 0.3:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(35, 90)])
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(image, np.uint8)


def draw_text_overlay(canvas: Image, rng: Random) -> None:
    """Draw random text on `canvas`, like a camera's on-screen timestamp and name."""
    text = "".join(rng.choices(string.digits * 3 + string.ascii_letters + "::--++  ", k=rng.randint(2, 14)))
    origin = (rng.randint(-30, canvas.shape[1] // 2), rng.randint(8, canvas.shape[0]))
    colour = rng.choice([(255, 255, 255), (255, 255, 255), (0, 0, 0), (0, 255, 0)])
    cv2.putText(canvas, text, origin, rng.randrange(3), rng.uniform(0.35, 1.0), colour, rng.choice([1, 1, 2]))


@functools.cache
def _get_noise_field() -> NDArray[np.int8]:
    field = np.random.default_rng(0).normal(0, 30, (NOISE_FIELD_SIZE, NOISE_FIELD_SIZE, 1))
    return np.repeat(field.clip(-127, 127).astype(np.int8), 3, axis=2)
