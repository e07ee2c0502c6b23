"""Finds the small regions of a frame that differ from two earlier frames."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge_node.capture.frame import Image, crop_plane

# The region is halved at least once, which also removes noise, and until the drone is at most this long.
MAX_DRONE_PIXELS = 32
MIN_CONTRAST = 3  # In grey levels, after downscaling.
LOCAL_CONTRAST_FACTOR = 3.0  # Times the mean difference nearby, which noise, foliage and exposure raise.
EDGE_TOLERANCE_PIXELS = 0.3  # The misalignment of two downscaled frames that causes no difference.
MIN_MASS = 2  # The sum of a blob's grey levels above the threshold.
MAX_BLOBS = 24  # The strongest are kept.

_KERNEL = np.ones((3, 3), np.uint8)


class Blob(NamedTuple):
    """A `centre` (x + yj) and a `size` (width + height j), in source pixels."""

    centre: complex
    size: complex


class Reference(NamedTuple):
    """An earlier frame, and the `shift` of the scene from it to the current frame."""

    luma: Image
    shift: complex


def find_blobs(
    luma: Image, references: Sequence[Reference], *, corners: tuple[complex, complex], drone_length: float
) -> list[Blob]:
    """Return the blobs between the top left and bottom right `corners` of `luma`.

    A blob is brighter or darker than both `references`, so an object leaves none where it was before.
    """
    x_shifts = [0, *(round(reference.shift.real) for reference in references)]
    y_shifts = [0, *(round(reference.shift.imag) for reference in references)]
    left, top = max(round(corners[0].real), *x_shifts), max(round(corners[0].imag), *y_shifts)
    scale = 1 << max(math.ceil(math.log2(drone_length / MAX_DRONE_PIXELS)), 1)
    width = (min(round(corners[1].real), luma.shape[1] + min(x_shifts)) - left) // scale
    height = (min(round(corners[1].imag), luma.shape[0] + min(y_shifts)) - top) // scale
    if min(width, height) < 4:
        return []
    planes = [luma, *(reference.luma for reference in references)]
    image, first, second = (
        crop_plane(plane, left - x_shift, top - y_shift, width, height, scale)
        for plane, x_shift, y_shift in zip(planes, x_shifts, y_shifts, strict=True)
    )
    upper, lower = cv2.max(first, second), cv2.min(first, second)
    weight = EDGE_TOLERANCE_PIXELS
    upper = cv2.addWeighted(upper, 1 - weight, cv2.dilate(upper, _KERNEL), weight, 0)
    lower = cv2.addWeighted(lower, 1 - weight, cv2.erode(lower, _KERNEL), weight, 0)
    difference = cv2.max(cv2.subtract(image, upper), cv2.subtract(lower, image))
    if difference.max() <= MIN_CONTRAST:
        return []
    window_side = max(round(1.5 * drone_length / scale), 11)
    local_mean = cv2.blur(difference, (window_side, window_side))
    excess = cv2.addWeighted(difference, 1, local_mean, -LOCAL_CONTRAST_FACTOR, -MIN_CONTRAST)
    regions = _find_strongest_regions(np.asarray(excess, np.uint8), max_side=drone_length / scale + 4)
    return [Blob(complex(left, top) + scale * centre, scale * size) for centre, size in regions]


def _find_strongest_regions(excess: Image, *, max_side: float) -> list[Blob]:
    """Return the centroids and sizes of the strongest non-zero regions of `excess`, in its pixels."""
    # Dilation joins the fragments of an object that is in front of texture.
    contours, _ = cv2.findContours(cv2.dilate(excess, _KERNEL), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    regions = []
    for left, top, width, height in map(cv2.boundingRect, contours):
        if max(width, height) <= max_side:
            moments = cv2.moments(excess[top : top + height, left : left + width])
            centroid = complex(moments["m10"], moments["m01"]) / moments["m00"]
            size = complex(max(width - 2, 1), max(height - 2, 1))
            if moments["m00"] >= MIN_MASS:
                regions.append((moments["m00"], Blob(complex(left + 0.5, top + 0.5) + centroid, size)))
    regions.sort(key=lambda region: -region[0])
    return [blob for _, blob in regions[:MAX_BLOBS]]
