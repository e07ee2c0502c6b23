"""Separates an object from the sky behind it, to tighten loose boxes and to extract sprites."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from edge_node.capture.frame import Image
from shared.geometry import FloatArray, get_box_centres, get_box_sizes, get_longest_sides, make_centred_boxes

MIN_BOX_SIDE = 3.0
# From this ratio of an object's size to its annotation's, the annotation is more exact than segmentation.
MIN_TIGHT_SIZE_RATIO = 0.65


@dataclass(frozen=True)
class SkyContrast:
    """The difference between a region and the sky interpolated from its border."""

    origin: FloatArray  # the region's left and top in the image
    difference: FloatArray  # (height, width, 3): region minus estimated sky
    sky_colour: FloatArray
    border_roughness: float  # maximum deviation of an edge from a linear gradient; near 0 for open sky

    @property
    def magnitude(self) -> FloatArray:
        return np.asarray(np.abs(self.difference).mean(axis=2))


def measure_contrast(image: Image, region: FloatArray) -> SkyContrast | None:
    """Return the contrast of `region` (corners), or None if under 6 pixels of a side are inside `image`."""
    left, top, right, bottom = np.clip(region.round(), 0, image.shape[1::-1] * 2).astype(int)
    if min(right - left, bottom - top) < 6:
        return None
    patch = image[top:bottom, left:right].astype(np.float32)
    blurred = cv2.blur(patch, (3, 3), borderType=cv2.BORDER_REPLICATE)
    x_fractions = np.linspace(0, 1, patch.shape[1], dtype=np.float32)[None, :, None]
    y_fractions = np.linspace(0, 1, patch.shape[0], dtype=np.float32)[:, None, None]
    # A Coons patch: it interpolates all four edges, so it follows gradients and bands of cloud.
    row_interpolation = blurred[:, :1] * (1 - x_fractions) + blurred[:, -1:] * x_fractions
    sky = (
        row_interpolation
        + (blurred[:1] - row_interpolation[:1]) * (1 - y_fractions)
        + (blurred[-1:] - row_interpolation[-1:]) * y_fractions
    )
    edges = (patch[0], patch[-1], patch[:, 0], patch[:, -1])
    roughness = max(
        float(np.abs(edge - np.linspace(edge[0], edge[-1], len(edge))).mean(axis=1).max()) for edge in edges
    )
    return SkyContrast(
        np.array([left, top], float), patch - sky, np.asarray(sky.mean(axis=(0, 1))), roughness
    )


def tighten_box(image: Image, box: FloatArray) -> FloatArray | None:
    """Return the tight box of the object inside `box`, or None if it cannot be segmented from the sky."""
    contrast = measure_contrast(image, box + np.array([-3, -3, 3, 3]))
    if contrast is None:
        return None
    magnitude = contrast.magnitude
    height, width = magnitude.shape
    centre_window = np.outer(np.hanning(height), np.hanning(width)) ** 0.5
    peak_index = np.unravel_index(np.argmax(cv2.blur(magnitude, (2, 2)) * centre_window), magnitude.shape)
    if np.ptp(contrast.sky_colour) < 3:
        # Thermal cameras produce a halo of opposite polarity, which is not part of the object.
        magnitude = np.maximum(
            contrast.difference.mean(axis=2) * np.sign(contrast.difference[peak_index].mean()), 0
        )
    peak_value = magnitude[
        max(peak_index[0] - 1, 0) : peak_index[0] + 2, max(peak_index[1] - 1, 0) : peak_index[1] + 2
    ].max()
    noise_level = np.median(contrast.magnitude)
    if peak_value < max(6, 5 * float(noise_level)):
        return None
    mask = magnitude > max(0.25 * peak_value, 3.5 * noise_level)
    kernel_size = 3 + 2 * (max(height, width) // 40)
    _, component_labels = cv2.connectedComponents(
        cv2.dilate(mask.astype(np.uint8), np.ones((kernel_size, kernel_size), np.uint8))
    )
    rows, columns = np.nonzero(mask & (component_labels == component_labels[peak_index]))
    if len(rows) == 0 or np.ptp(columns) > width - 5 or np.ptp(rows) > height - 4:
        return None
    weights = magnitude[rows, columns]
    top_left, bottom_right = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
    centre = (top_left + bottom_right) / 2
    # For a small object the centroid is more stable than the integer pixel bounds.
    if (bottom_right - top_left).max() < 10:
        centre = np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)]) + 0.5
    half_size = np.maximum(bottom_right - top_left + 0.5, MIN_BOX_SIDE) / 2
    return np.concatenate([contrast.origin + centre - half_size, contrast.origin + centre + half_size])


class BoxTightener:
    """Tightens the boxes of one clip, which are usually loose.

    Segmentation fails in clutter and misses thin arms. So where it shows that the clip's annotations are
    nearly tight, they are only scaled, by the median ratio of the latest segmented and annotated sizes.
    """

    def __init__(self) -> None:
        self._size_ratios: deque[float] = deque(maxlen=100)

    def tighten_boxes(self, image: Image, boxes: list[FloatArray]) -> list[FloatArray | None]:
        """Return the tight box for each of `boxes` in the clip's next `image`, or None if it is unknown."""
        tight_boxes = [tighten_box(image, box) for box in boxes]
        self._size_ratios.extend(
            float(get_longest_sides(tight_box) / get_longest_sides(box))
            for tight_box, box in zip(tight_boxes, boxes, strict=True)
            if tight_box is not None
        )
        size_ratio = float(np.median(self._size_ratios or [0]))
        if size_ratio < MIN_TIGHT_SIZE_RATIO:
            return tight_boxes
        scale = min(1.0, 1.1 * size_ratio)
        return [make_centred_boxes(get_box_centres(box), scale * get_box_sizes(box)) for box in boxes]
