"""Measures how an object's silhouette changes between frames. Wings beat, and an airframe is rigid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_node.capture.frame import Image
from shared.geometry import FloatArray

PATCH_SIDE, CENTRED_SIDE = 24, 20
MAX_OBJECT_SIDE = 11  # in patch pixels; a larger object is downscaled
MAX_SCALE_CHANGE_RATIO = 1.25
BLUR_SIGMA = 0.7
MIN_WINDOW_SIGMA = 2.0
CENTRING_STEP_COUNT, CENTRING_GAIN = 2, 1.4  # The window pulls a centroid inwards, so each step overshoots.
# For the patch's decorrelation and the changes of flux, aspect and skew: the noise floor and a typical value.
CHANGE_FLOORS, TYPICAL_CHANGES = np.array([3e-4, 0.01, 0.015, 0.004]), np.array([0.01, 0.07, 0.1, 0.03])

_PATCH_AXIS = np.arange(PATCH_SIDE, dtype=np.float32) - (PATCH_SIDE - 1) / 2
_AXIS = np.arange(CENTRED_SIDE, dtype=np.float32) - (CENTRED_SIDE - 1) / 2
_X, _Y = (grid.ravel() for grid in np.meshgrid(_AXIS, _AXIS))
_MOMENT_BASIS = np.column_stack([np.ones_like(_X), _X, _Y, _X**2, _Y**2, _X * _Y])
_RADII = np.hypot(_X, _Y)


@dataclass(frozen=True)
class Silhouette:
    """An object's contrast with its background, centred to a fraction of a pixel."""

    source_side: int  # of the patch, in source pixels
    unit_patch: FloatArray
    moments: FloatArray  # log flux, log aspect ratio, skew
    clutter: float  # log of the background's contrast over the object's

    def measure_change(self, previous: Silhouette) -> list[float] | None:
        """Return the four changes of a `TrackSample`, or None if `previous` has another scale."""
        if previous.source_side != self.source_side:
            return None
        decorrelation = 1 - self.unit_patch @ previous.unit_patch
        changes = np.abs([decorrelation, *(self.moments - previous.moments)])
        return list(np.log((changes + CHANGE_FLOORS) / TYPICAL_CHANGES).tolist())


def measure_silhouettes(
    luma: Image,
    centres: Sequence[complex],
    longest_sides: Sequence[float],
    previous_silhouettes: Sequence[Silhouette | None],
) -> list[Silhouette]:
    """Return the silhouette of each object, at the scale of its previous one unless its size has changed."""
    source_sides = list(map(_select_source_side, longest_sides, previous_silhouettes, strict=True))
    patches = np.array(
        [_extract_patch(luma, centre, side) for centre, side in zip(centres, source_sides, strict=True)],
        np.float32,
    )
    object_sides = (PATCH_SIDE * np.divide(longest_sides, source_sides)).astype(np.float32)[:, None]
    windows = np.exp(-0.5 * (_RADII / np.maximum(object_sides / 2, MIN_WINDOW_SIGMA)) ** 2)
    ring_weights = (np.abs(_RADII - (0.6 * object_sides + 4)) < 2).astype(np.float32)
    ring_weights /= ring_weights.sum(axis=1, keepdims=True)

    offsets = np.zeros((len(patches), 2), np.float32)
    for _ in range(CENTRING_STEP_COUNT):
        contrasts = _shift_and_blur(patches, offsets)
        contrasts -= np.vecdot(contrasts, ring_weights)[:, None]
        contrasts *= np.sign(np.vecdot(contrasts, windows))[:, None]
        sums = (np.maximum(contrasts, 0) * windows) @ _MOMENT_BASIS
        flux = sums[:, 0] + 1
        offsets = (offsets + CENTRING_GAIN * sums[:, 1:3] / flux[:, None]).clip(-3, 3)

    x_variances, y_variances, covariances = sums[:, 3:].T / flux + [[0.01], [0.01], [0]]
    moments = np.column_stack(
        [np.log(flux), np.log(y_variances / x_variances), covariances / (x_variances + y_variances)]
    )
    weighted_patches = contrasts * np.sqrt(windows)
    unit_patches = weighted_patches / (np.linalg.norm(weighted_patches, axis=1, keepdims=True) + 1e-3)
    ring_contrasts = np.sqrt(np.vecdot(contrasts**2, ring_weights))
    clutter = np.log(np.clip(ring_contrasts / ((contrasts * windows).max(axis=1) + 1), 0.03, 1))
    return list(map(Silhouette, source_sides, unit_patches, moments, clutter.tolist(), strict=True))


def _select_source_side(longest_side: float, previous: Silhouette | None) -> int:
    side = max(PATCH_SIDE, PATCH_SIDE * longest_side / MAX_OBJECT_SIDE)
    if previous and abs(math.log(side / previous.source_side)) < math.log(MAX_SCALE_CHANGE_RATIO):
        return previous.source_side
    return 2 * round(side / 2)


def _extract_patch(luma: Image, centre: complex, source_side: int) -> cv2.typing.MatLike:
    """Cut at whole pixels, because interpolation would blur each frame by a different amount."""
    patch = cv2.getRectSubPix(
        luma, (source_side, source_side), (round(centre.real) - 0.5, round(centre.imag) - 0.5)
    )
    stride = max(1, source_side // (4 * PATCH_SIDE))
    return cv2.resize(patch[::stride, ::stride], (PATCH_SIDE, PATCH_SIDE), interpolation=cv2.INTER_AREA)


def _shift_and_blur(patches: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return flattened squares of `CENTRED_SIDE`, centred at `offsets` (N, 2), by Gaussian interpolation."""
    distances = _PATCH_AXIS - _AXIS[:, None] - offsets[:, :, None, None]
    kernels = np.exp(np.maximum(distances**2 * (-0.5 / BLUR_SIGMA**2), -20))  # Denormal numbers are slow.
    kernels /= kernels.sum(axis=-1, keepdims=True)
    return np.asarray(kernels[:, 1] @ patches @ kernels[:, 0].mT).reshape(len(patches), -1)
