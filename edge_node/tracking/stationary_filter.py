"""Measurements that separate fixed structures, such as lamps and windows, from airborne objects.

A fixed structure touches its background and never moves relative to it. Each test compares a track with
its own neighbourhood, so camera pans and shake have no effect.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Frame
from edge_node.tracking.track import Track
from shared.geometry import FloatArray

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class StationaryFilterConfig:
    """Thresholds of the clear-background test and the movement test. Sides are in patch pixels."""

    patch_object_side: int = 16
    """A larger object is downscaled to this side. Higher values keep more detail and less background."""
    template_side: int = 40
    """Side of the patch that is compared."""
    search_patch_side: int = 72
    """Side of the reference patch in which the template is searched. Higher values tolerate more shift."""
    scale_ratio_range: tuple[float, float] = (0.6, 1.6)
    """The reference patch is discarded when the patch scale changes by a factor outside this range."""

    ring_gap_pixels: float = 3.0
    """Patch pixels around the box that are ignored, to allow for halos and rotor tips."""
    ring_width_pixels: float = 5.0
    """Patch pixels beyond the gap that must be clear. A wider ring is clear less often."""
    max_ring_contrast_ratio: float = 0.2
    """Peak contrast of a clear ring, as a fraction of the object's. Higher values accept more clutter."""
    noise_contrast: float = 2.5
    """Band-pass amplitude in grey levels below which a ring is always clear."""
    initial_clear_background_score: float = 0.3
    """Start value (0 to 1) of the moving average of the ring test."""
    clear_background_smoothing: float = 0.25
    """Weight (0 to 1) of each ring test in that average. Higher values decide sooner."""

    wobble_regularization: float = 300.0
    """Squared gradient sum at which a shift is halved. Higher values ignore more noise in faint patches."""

    min_displacement_lengths: float = 0.75
    """Displacement that movement requires. It excludes leaves and flags, which change in one position."""
    min_displacement_pixels: float = 6
    """Source pixels added to that displacement."""
    displacement_window_seconds: float = 8.0
    """Displacement restarts at this interval, so that camera motion errors cannot accumulate."""
    min_unchanged_correlation: float = 0.55
    """A patch has changed if its object or its background correlates less than this with the reference."""
    max_object_correlation_drop: float = 0.12
    """It has also changed if the object correlates this much less than the background: a thin airframe
    covers little of its box."""
    min_consecutive_changes: int = 2
    """Consecutive changed patches that prove movement. Higher values reject more noise and decide later."""


class StationaryObjectFilter:
    """Measures how one track moves against its background, and whether that background is clear.

    Attributes:
        clear_background_score: The moving average, from 0 to 1, of the test for a clear ring around it.
        wobble: Its last shift against its background, in patch pixels. A hovering drone is never quite still.
    """

    def __init__(self, config: StationaryFilterConfig) -> None:
        self._config = config
        self._origin, self._origin_time = 0j, -math.inf
        self._reference_patch: FloatArray | None = None
        self._reference_centre, self._patch_scale = 0j, 1.0
        self._consecutive_changes = 0
        self.clear_background_score = config.initial_clear_background_score
        self.wobble = 0.0

    @property
    def has_moved(self) -> bool:
        """Whether the track has ever moved. It stays True: a drone may fly in and hover before a wall."""
        return self._consecutive_changes >= self._config.min_consecutive_changes

    def observe_track(self, frame: Frame, reference_frame: Frame, track: Track) -> None:
        """Update the measurements with `track` in `frame`. `reference_frame` is up to one second older."""
        if self.has_moved:
            return
        config, position = self._config, track.measured_position
        if frame.time - self._origin_time > config.displacement_window_seconds:
            self._origin, self._origin_time = track.stabilized_position, frame.time
        scale = min(1.0, config.patch_object_side / track.longest_side)
        min_ratio, max_ratio = config.scale_ratio_range
        if self._reference_patch is None or not min_ratio < scale / self._patch_scale < max_ratio:
            self._reference_patch, self._patch_scale = None, scale

        search_patch = self._extract_band_pass_patch(frame, position)
        template = _crop_centre(search_patch, config.template_side)
        object_mask, background_mask, ring_mask = self._make_masks(track.size)
        self._update_clear_background_score(template[object_mask], template[ring_mask])
        if self._reference_patch is not None:
            self.wobble = self._measure_wobble(self._reference_patch, template, object_mask, background_mask)

        min_displacement = (
            config.min_displacement_lengths * track.longest_side + config.min_displacement_pixels
        )
        has_changed = (
            abs(track.stabilized_position - self._origin) > min_displacement
            and self._reference_patch is not None
            and self._has_patch_changed(self._reference_patch, template, object_mask, background_mask)
            # A track that jumps along a wall gets a new patch each time, but the wall itself is unchanged.
            and self._has_patch_changed(
                self._extract_band_pass_patch(reference_frame, position),
                template,
                object_mask,
                background_mask,
            )
        )
        self._consecutive_changes = self._consecutive_changes + 1 if has_changed else 0

        reference_offset = abs(position - self._reference_centre) * self._patch_scale
        max_reference_offset = (config.search_patch_side - config.template_side) / 4
        if self._reference_patch is None or reference_offset > max_reference_offset:
            self._reference_patch, self._reference_centre = search_patch, position

    def _make_masks(self, box_size: complex) -> tuple[Mask, Mask, Mask]:
        """Return the template's masks of the object, the background, and the background's inner ring."""
        config = self._config
        offsets = np.abs(np.arange(config.template_side) - (config.template_side - 1) / 2)
        half_size = box_size * self._patch_scale / 2
        box_distances = np.maximum(offsets - half_size.real, offsets[:, None] - half_size.imag)
        background_mask = box_distances >= config.ring_gap_pixels
        ring_mask = background_mask & (box_distances < config.ring_gap_pixels + config.ring_width_pixels)
        return box_distances < 1, background_mask, ring_mask

    def _update_clear_background_score(self, object_pixels: FloatArray, ring_pixels: FloatArray) -> None:
        config = self._config
        max_contrast = config.max_ring_contrast_ratio * np.abs(object_pixels).max()
        is_clear = bool(np.abs(ring_pixels).max() < np.maximum(max_contrast, config.noise_contrast))
        self.clear_background_score += config.clear_background_smoothing * (
            is_clear - self.clear_background_score
        )

    def _measure_wobble(
        self, reference_patch: FloatArray, template: FloatArray, object_mask: Mask, background_mask: Mask
    ) -> float:
        """Return the difference between the object's and the background's Lucas-Kanade shifts."""
        side, damping = self._config.template_side, self._config.wobble_regularization
        gradients = [cv2.Sobel(template, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))]
        planes = np.reshape([*gradients, template], (3, -1))

        def solve_shift(match: FloatArray, mask: Mask) -> complex:
            vectors = np.concatenate([planes, match.reshape(1, -1)]).compress(mask.ravel(), axis=1)
            # Sums of products of the x and y gradients, the template and the match.
            (xx, xy, xt, xm), (_, yy, yt, ym), _, (_, _, mt, mm) = (vectors @ vectors.T).tolist()
            gain, xx, yy = mt / (mm + 1e-6), xx + damping, yy + damping
            x, y = xt - gain * xm, yt - gain * ym
            return complex(complex(yy * x - xy * y, xx * y - xy * x) / (xx * yy - xy**2))

        # Aligning the object first makes both shifts small enough for the linear approximation.
        x, y = (start + (side - 1) / 2 for start in _find_best_match(reference_patch, template))
        for _ in range(2):
            match = np.asarray(cv2.getRectSubPix(reference_patch, (side, side), (x, y)), np.float32)
            object_shift = solve_shift(match, object_mask)
            x, y = x + min(max(object_shift.real, -1), 1), y + min(max(object_shift.imag, -1), 1)
        return abs(solve_shift(match, background_mask) - object_shift)

    def _has_patch_changed(
        self, reference_patch: FloatArray, template: FloatArray, object_mask: Mask, background_mask: Mask
    ) -> bool:
        """Return True if no single shift of `reference_patch` matches both the object and its background."""
        config = self._config
        left, top = _find_best_match(reference_patch, template)
        best_match = reference_patch[top : top + config.template_side, left : left + config.template_side]
        object_correlation, background_correlation = (
            (best_match[mask] @ template[mask])
            / (np.linalg.norm(best_match[mask]) * np.linalg.norm(template[mask]) + 1e-6)
            for mask in (object_mask, background_mask)
        )
        return bool(
            min(object_correlation, background_correlation) < config.min_unchanged_correlation
            or object_correlation < background_correlation - config.max_object_correlation_drop
        )

    def _extract_band_pass_patch(self, frame: Frame, centre: complex) -> FloatArray:
        """Return the band-pass filtered luma around `centre`, a square of `search_patch_side`."""
        side, scale = self._config.search_patch_side, self._patch_scale
        stride = max(1, int(0.25 / scale))  # A large object is subsampled before it is resized.
        crop_side, crop_centre = round(side / scale / stride), (centre - (0.5 + 0.5j)) / stride
        crop = cv2.getRectSubPix(
            frame.luma[::stride, ::stride], (crop_side, crop_side), (crop_centre.real, crop_centre.imag)
        )
        patch = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
        return np.asarray(cv2.GaussianBlur(patch, (3, 3), 0) - cv2.blur(patch, (5, 5)), np.float32) * 2


def _find_best_match(patch: FloatArray, template: FloatArray) -> cv2.typing.Point:
    """Return the left and top in `patch` at which `template` correlates best."""
    return cv2.minMaxLoc(cv2.matchTemplate(patch, template, cv2.TM_CCORR_NORMED))[3]


def _crop_centre(patch: FloatArray, side: int) -> FloatArray:
    margin = (len(patch) - side) // 2
    return patch[margin : margin + side, margin : margin + side]
