"""The region in which a camera detects or recognises a drone, and in which two cameras triangulate it."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from shared.geometry import FloatArray
from shared.ranges import MIN_DETECTION_PIXELS, MIN_RECOGNITION_PIXELS, compute_range
from workstation.geodesy import LocalTangentPlane, compute_camera_axes
from workstation.schemas.geolocation.coverage import CoverageTarget
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.matching import MAX_RELATIVE_STD
from workstation.services.geolocation.triangulation import MIN_INTERSECTION_ANGLE

ZONE_GRID_SIZE = 128
_CIRCLE = np.exp(1j * np.linspace(0, math.tau, 120, endpoint=False))


@dataclass(frozen=True)
class CameraView:
    """A camera's view of `target`. Ranges are in metres from the lens.

    An area is a convex polygon at the target's height, as offsets in the camera's `LocalTangentPlane`.
    """

    pose: CameraPose
    image_size: tuple[int, int]
    target: CoverageTarget

    @property
    def detection_range(self) -> float:
        return self._compute_range(MIN_DETECTION_PIXELS)

    @property
    def recognition_range(self) -> float:
        return self._compute_range(MIN_RECOGNITION_PIXELS)

    @cached_property
    def detection_area(self) -> list[complex]:
        return self._compute_area(self.detection_range)

    @cached_property
    def recognition_area(self) -> list[complex]:
        return self._compute_area(self.recognition_range)

    @cached_property
    def plane(self) -> LocalTangentPlane:
        return LocalTangentPlane(self.pose.latitude, self.pose.longitude)

    @cached_property
    def origin(self) -> FloatArray:
        return self.pose.ecef_position

    def contains_points(self, points: FloatArray, max_range: float) -> NDArray[np.bool_]:
        """Return which ECEF `points`, shape (n, 3), are in the image and within `max_range`."""
        offsets = (points - self.origin) @ self.plane.axes.T
        is_in_image = (offsets @ self._frustum_normals.T >= 0).all(axis=1)
        return np.asarray(is_in_image & (np.linalg.norm(offsets, axis=1) <= max_range))

    @cached_property
    def _frustum_normals(self) -> FloatArray:
        """The inward ENU normals, shape (4, 3), of the planes through the lens and the image's edges."""
        right, down, forward = compute_camera_axes(self.pose.heading, self.pose.tilt)
        half_width = math.tan(math.radians(self.pose.field_of_view) / 2)
        half_height = half_width * self.image_size[1] / self.image_size[0]
        return np.array(
            [
                half_side * forward + sign * axis
                for half_side, axis in ((half_width, right), (half_height, down))
                for sign in (-1, 1)
            ]
        )

    def _compute_range(self, drone_pixels: int) -> float:
        return compute_range(
            self.image_size[0], self.pose.field_of_view, drone_pixels, self.target.drone_size
        )

    def _compute_area(self, max_range: float) -> list[complex]:
        height = self.target.drone_height - self.pose.height
        if abs(height) >= max_range:
            return []
        polygon: list[complex] = (math.sqrt(max_range**2 - height**2) * _CIRCLE).tolist()
        for east, north, up in self._frustum_normals.tolist():
            margins = [east * point.real - north * point.imag + up * height for point in polygon]
            polygon = _clip_polygon(polygon, margins)
        return polygon


get_camera_view = lru_cache(maxsize=4096)(CameraView)  # The map draws the areas again at each update.


def _clip_polygon(polygon: list[complex], margins: list[float]) -> list[complex]:
    """Return the part of `polygon` in which a linear function, with the values `margins`, is positive."""
    clipped = []
    for index, (point, margin) in enumerate(zip(polygon, margins, strict=True)):
        previous_point, previous_margin = polygon[index - 1], margins[index - 1]
        if (margin > 0) != (previous_margin > 0):
            clipped.append(point + (previous_point - point) * margin / (margin - previous_margin))
        if margin > 0:
            clipped.append(point)
    return clipped


def find_shared_points(first: CameraView, second: CameraView, points: FloatArray) -> NDArray[np.bool_]:
    """Return at which ECEF `points` both cameras recognise the drone."""
    return np.logical_and(*(view.contains_points(points, view.recognition_range) for view in (first, second)))


def find_triangulated_points(first: CameraView, second: CameraView, points: FloatArray) -> NDArray[np.bool_]:
    """Return at which ECEF `points` the cameras recognise the drone, and meet the limits of matching."""
    views, is_triangulated = (first, second), find_shared_points(first, second, points)
    offsets = np.array([points[is_triangulated] - view.origin for view in views])
    distances = np.linalg.norm(offsets, axis=2).clip(min=1)
    sines = np.linalg.norm(np.cross(offsets[0], offsets[1]), axis=1) / distances.prod(axis=0)
    weights = np.array(
        [
            1 / ((distance * math.radians(view.pose.pointing_error)) ** 2 + view.pose.position_error**2)
            for view, distance in zip(views, distances, strict=True)
        ]
    )
    # The smallest eigenvalue of the sum of the rays' `compute_information_matrix`.
    half_sum = weights.sum(axis=0) / 2
    information = half_sum - np.sqrt((half_sum**2 - weights.prod(axis=0) * sines**2).clip(min=0))
    is_triangulated[is_triangulated.nonzero()] = (sines >= math.sin(MIN_INTERSECTION_ANGLE)) & (
        information * (MAX_RELATIVE_STD * distances.max(axis=0)) ** 2 >= 1
    )
    return is_triangulated


@lru_cache(maxsize=4096)
def trace_triangulation_zone(first: CameraView, second: CameraView) -> list[list[complex]] | None:
    """Return the outlines, in the plane of `first`, of `find_triangulated_points` at the target's height.

    Return None if the recognition areas, which must not be empty, do not overlap.
    """
    import cv2

    offset = first.plane.project_coordinates(second.pose.latitude, second.pose.longitude)
    areas = (np.array(first.recognition_area), np.array(second.recognition_area) + offset)
    left, top = (max(getattr(area, part).min() for area in areas) for part in ("real", "imag"))
    right, bottom = (min(getattr(area, part).max() for area in areas) for part in ("real", "imag"))
    if left >= right or top >= bottom:
        return None
    grid = np.linspace(left, right, ZONE_GRID_SIZE) + 1j * np.linspace(top, bottom, ZONE_GRID_SIZE)[:, None]
    points = first.plane.to_ecef(grid.ravel(), first.target.drone_height)
    if not find_shared_points(first, second, points).any():
        return None
    mask = find_triangulated_points(first, second, points).reshape(grid.shape).astype(np.uint8)
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    outlines = (cv2.approxPolyDP(contour, 1, closed=True).reshape(-1, 2).astype(int) for contour in contours)
    return [grid[outline[:, 1], outline[:, 0]].tolist() for outline in outlines if len(outline) > 2]
