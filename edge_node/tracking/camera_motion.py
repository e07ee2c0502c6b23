"""Global image shift from sparse optical flow, so that tracks survive camera shake and pans."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Frame


@dataclass(frozen=True, kw_only=True)
class CameraMotionConfig:
    """Keypoint selection and optical flow. Pixels are those of the downscaled flow image."""

    flow_image_width: int = 320
    """Approximate width to which frames are downscaled. Higher values are more precise and slower."""
    max_keypoints: int = 24
    """Corners to track. Higher values tolerate more moving objects and are slower."""
    min_keypoints: int = 6
    """With fewer corners, as in a clear sky, the shift is unknown."""
    min_keypoint_quality: float = 0.02
    """Fraction of the strongest corner's response that a keypoint needs."""
    keypoint_spacing_fraction: float = 1 / 16
    """Minimum distance between keypoints, as a fraction of `flow_image_width`."""
    keypoint_refresh_seconds: float = 1.0
    """Age at which keypoints are selected again."""
    keypoint_refreshes_per_width: float = 10
    """Extra refreshes per image width of camera motion, because a pan moves keypoints out of the frame."""

    window_side_pixels: int = 9
    """Side of the Lucas-Kanade window. Higher values tolerate more noise and are slower."""
    max_pyramid_level: int = 2
    """Each level doubles the largest shift that can be measured."""
    max_iterations: int = 8
    """Iterations per keypoint and pyramid level."""
    convergence_pixels: float = 0.05
    """Step size at which iteration stops early."""

    min_inlier_fraction: float = 0.6
    """Fraction of keypoints that must have the same flow. With fewer, the shift is unknown."""
    inlier_tolerance_pixels: float = 0.6
    """Largest difference between two flow vectors that count as the same."""
    inlier_tolerance_fraction: float = 0.1
    """Fraction of the flow that is added to that tolerance: a pan shifts the image's edges further."""
    min_shift_pixels: float = 0.02
    """A smaller shift is reported as zero, so that noise does not accumulate."""


class CameraMotionEstimator:
    """Estimates the translation between consecutive frames of one camera."""

    def __init__(self, config: CameraMotionConfig) -> None:
        self._config = config
        self._last_image: cv2.typing.MatLike | None = None
        self._keypoints = np.empty((0, 2), np.float32)
        self._keypoints_time = -math.inf

    def reset_state(self) -> None:
        """Discard the previous frame, so that the next shift is unknown."""
        self._last_image, self._keypoints_time = None, -math.inf

    def estimate_shift(
        self, frame: Frame, objects: Sequence[tuple[complex, float]]
    ) -> tuple[complex | None, bool]:
        """Return the image shift since the last call in source pixels, and whether it is the scene's.

        `objects` are the centre and the longest side of each flying object in the previous frame. Their
        keypoints are used only if the scene's give no shift. The shift is None if it is unknown.
        """
        config = self._config
        downscale_factor = max(1, round(frame.width / config.flow_image_width))
        size = max(1, frame.width // downscale_factor), max(1, frame.height // downscale_factor)
        image = cv2.resize(frame.luma, size, interpolation=cv2.INTER_LINEAR)
        previous_image, self._last_image = self._last_image, image
        if previous_image is None or previous_image.shape != image.shape:
            return None, False
        if frame.time - self._keypoints_time > config.keypoint_refresh_seconds:
            self._select_keypoints(previous_image, frame.time)
        if len(self._keypoints) < config.min_keypoints:
            return None, False
        flow = self._measure_flow(previous_image, image)
        shift = self._find_dominant_flow(flow[~self._find_object_keypoints(objects, downscale_factor)])
        is_of_scene = shift is not None
        if not is_of_scene:
            shift = self._find_dominant_flow(flow)
        if shift is None:
            return None, False
        if abs(shift) < config.min_shift_pixels:
            return 0j, is_of_scene
        self._keypoints += np.array([shift.real, shift.imag], np.float32)
        refresh_fraction = abs(shift) / config.flow_image_width * config.keypoint_refreshes_per_width
        self._keypoints_time -= refresh_fraction * config.keypoint_refresh_seconds
        return shift * downscale_factor, is_of_scene

    def _select_keypoints(self, image: cv2.typing.MatLike, time: float) -> None:
        """Find corners at half resolution, which is faster."""
        config = self._config
        min_distance = config.flow_image_width * config.keypoint_spacing_fraction / 2
        corners = cv2.goodFeaturesToTrack(
            cv2.pyrDown(image), config.max_keypoints, config.min_keypoint_quality, min_distance
        )
        self._keypoints = np.asarray([] if corners is None else corners, np.float32).reshape(-1, 2) * 2
        self._keypoints_time = time

    def _find_object_keypoints(
        self, objects: Sequence[tuple[complex, float]], downscale_factor: int
    ) -> NDArray[np.bool_]:
        """Return a mask of the keypoints whose flow window overlaps one of `objects`."""
        centres, sides = np.array(objects, complex).reshape(-1, 2).T / downscale_factor
        distances = np.abs((self._keypoints @ np.array([1, 1j]))[:, None] - centres)
        return np.asarray((distances < (sides.real + self._config.window_side_pixels) / 2).any(axis=1))

    def _measure_flow(
        self, previous_image: cv2.typing.MatLike, image: cv2.typing.MatLike
    ) -> NDArray[np.complex128]:
        """Return the flow of each keypoint, or NaN where it is lost."""
        config = self._config
        criteria_type = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS
        tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(
            previous_image,
            image,
            self._keypoints,
            self._keypoints.copy(),
            winSize=(config.window_side_pixels, config.window_side_pixels),
            maxLevel=config.max_pyramid_level,
            criteria=(criteria_type, config.max_iterations, config.convergence_pixels),
        )
        flow = (tracked_points - self._keypoints) @ np.array([1, 1j])
        return np.where(status.ravel(), flow, np.nan)

    def _find_dominant_flow(self, flow: NDArray[np.complex128]) -> complex | None:
        """Return the mean of the largest consistent subset of `flow`, or None if it is too small."""
        config = self._config
        if len(flow) < config.min_keypoints:
            return None
        tolerances = config.inlier_tolerance_pixels + config.inlier_tolerance_fraction * np.abs(flow[:, None])
        is_consistent = np.abs(flow[:, None] - flow) < tolerances
        inlier_mask = is_consistent[is_consistent.sum(axis=1).argmax()]
        return None if inlier_mask.mean() < config.min_inlier_fraction else complex(flow[inlier_mask].mean())
