"""Bearing tracks, rays and their triangulation.

Times are POSIX seconds, angles are radians, and vectors are in ECEF metres.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from shared.geometry import FloatArray
from workstation.geodesy import compute_ray_directions
from workstation.schemas.geolocation.poses import CameraPose

MAX_EXTRAPOLATION_SECONDS = 0.5  # The maximum time between a ray and the nearest detection.
BOX_CENTRE_ERROR_FRACTION = 0.15  # As a fraction of the box size; combined with an error of one pixel.
MIN_POSITION_STD_METRES = 0.05
_RATE_HALF_WINDOW_SECONDS = 0.2  # Equal to the interval between detections.

MIN_INTERSECTION_ANGLE = math.radians(5)
_WEAK_PRIOR_INFORMATION = np.eye(3) / 100_000**2  # A 100 km prior keeps degenerate rays solvable.


@dataclass(frozen=True)
class Ray:
    """A line of sight at one instant, with the standard deviations of its errors."""

    origin: FloatArray
    direction: FloatArray
    direction_rate: FloatArray  # The derivative of `direction`, per second.
    angular_size: float  # The angle that the object subtends.
    jitter: float  # The angular error that is independent between detections.
    pointing_error: float
    position_error: float
    timing_error: float

    def compute_information_matrix(self, distance: float) -> FloatArray:
        """Return the (3, 3) inverse covariance of a point at `distance` metres along the ray.

        It is zero along `direction`, because a ray carries no range information.
        """
        lateral_variance = distance**2 * (self.pointing_error**2 + self.jitter**2) + self.position_error**2
        lateral_variance = max(lateral_variance, MIN_POSITION_STD_METRES**2)
        timing_displacement = distance * self.timing_error * self.direction_rate
        projection = np.eye(3) - np.outer(self.direction, self.direction)
        return np.asarray(
            projection
            @ (
                np.eye(3)
                - np.outer(timing_displacement, timing_displacement)
                / (lateral_variance + timing_displacement @ timing_displacement)
            )
            @ projection
            / lateral_variance
        )


@dataclass(frozen=True, eq=False)
class BearingTrack:
    """One track's direction from its camera over time. `directions` has shape (len(times), 3)."""

    track_id: int
    camera_id: int
    is_drone: bool  # If False, the track is unconfirmed: it can only make a match ambiguous.
    pose: CameraPose
    origin: FloatArray
    times: FloatArray
    directions: FloatArray
    angular_sizes: FloatArray
    jitters: FloatArray
    timing_error: float
    pose_id: int = 0  # The id of the stored pose, which selects its corrections.
    is_moving: bool = False  # True if its camera pans, so that `pose` is only its latest view.

    @classmethod
    def from_detections(
        cls,
        track_id: int,
        camera_id: int,
        pose: CameraPose,
        detections: FloatArray,
        *,
        is_drone: bool,
        timing_error: float,
        pose_id: int = 0,
    ) -> BearingTrack:
        """Build a track from `detections`, shape (n, 7).

        Each row is the time, then in pixels the box's left, top, width and height and the image's width and
        height.
        """
        detections = detections[np.unique(detections[:, 0], return_index=True)[1]]
        top_left, box_size, image_size = detections[:, 1:3], detections[:, 3:5], detections[:, 5:7]
        centres = (top_left + box_size / 2 - image_size / 2) / image_size[:, :1]
        longest_sides = box_size.max(axis=1).clip(min=1)
        pixel_step = np.where(box_size[:, :1] >= box_size[:, 1:], [1, 0], [0, 1]) / image_size[:, :1]
        centre_rays, adjacent_rays = compute_ray_directions(
            np.array([centres, centres + pixel_step]),
            heading=pose.heading,
            tilt=pose.tilt,
            field_of_view=pose.field_of_view,
        )
        pixel_angles = np.linalg.norm(adjacent_rays - centre_rays, axis=1)
        return cls(
            track_id,
            camera_id,
            is_drone,
            pose,
            pose.ecef_position,
            times=detections[:, 0],
            directions=centre_rays @ pose.enu_axes,
            angular_sizes=pixel_angles * longest_sides,
            jitters=pixel_angles * np.hypot(1, BOX_CENTRE_ERROR_FRACTION * longest_sides),
            timing_error=timing_error,
            pose_id=pose_id,
        )

    def covers_time(self, time: float) -> bool:
        """Return True if a detection is within `MAX_EXTRAPOLATION_SECONDS` of `time`."""
        return bool(np.abs(self.times - time).min() <= MAX_EXTRAPOLATION_SECONDS)

    def interpolate_ray(self, time: float) -> Ray:
        """Return the ray at `time`, extrapolating linearly outside the detections."""
        sample_times = np.clip(
            [time - _RATE_HALF_WINDOW_SECONDS, time, time + _RATE_HALF_WINDOW_SECONDS],
            self.times[0],
            self.times[-1],
        )
        before, current, after = np.array(
            [np.interp(sample_times, self.times, axis) for axis in self.directions.T]
        ).T
        rate = (after - before) / max(sample_times[2] - sample_times[0], 1e-3)
        direction = current + rate * (time - sample_times[1])
        nearest_index = int(np.abs(self.times - time).argmin())
        return Ray(
            self.origin,
            direction / np.linalg.norm(direction),
            rate,
            angular_size=float(self.angular_sizes[max(nearest_index - 2, 0) : nearest_index + 3].mean()),
            jitter=float(self.jitters[nearest_index]),
            pointing_error=math.radians(self.pose.pointing_error),
            position_error=self.pose.position_error,
            timing_error=math.hypot(self.timing_error, (self.times[nearest_index] - time) / 2),
        )


@dataclass(frozen=True)
class TriangulationResult:
    """An ECEF `point`, shape (3,), with its (3, 3) `covariance`."""

    point: FloatArray
    covariance: FloatArray
    distances: FloatArray  # Along each ray. Negative behind its camera.
    normalized_residual: float  # The residual's excess over its expected value, in standard deviations.

    @property
    def relative_std(self) -> float:
        """The largest standard deviation, as a fraction of the distance from the farthest camera."""
        return math.sqrt(np.linalg.eigvalsh(self.covariance)[-1]) / max(float(self.distances.max()), 1e-3)


def are_rays_parallel(rays: Sequence[Ray]) -> bool:
    """Return True if all `rays` are parallel or antiparallel to within `MIN_INTERSECTION_ANGLE`."""
    min_cosine = math.cos(MIN_INTERSECTION_ANGLE)
    return all(
        abs(first.direction @ second.direction) > min_cosine for first, second in combinations(rays, 2)
    )


def triangulate_rays(rays: Sequence[Ray]) -> TriangulationResult:
    """Intersect `rays`, which must not all be parallel, by iteratively reweighted least squares."""
    origins = np.array([ray.origin - rays[0].origin for ray in rays])
    directions = np.array([ray.direction for ray in rays])
    distances = np.full(len(rays), 100.0)
    for _ in range(3):  # The weights depend on the distances, which depend on the point.
        weights = np.array(
            [
                ray.compute_information_matrix(max(distance, 1))
                for ray, distance in zip(rays, distances, strict=True)
            ]
        )
        covariance = np.linalg.inv(weights.sum(axis=0) + _WEAK_PRIOR_INFORMATION)
        point = covariance @ np.einsum("rij,rj->i", weights, origins)
        distances = np.einsum("ri,ri->r", point - origins, directions)
    chi_squared = np.einsum("ri,rij,rj->", point - origins, weights, point - origins)
    normalized_residual = math.sqrt(max(chi_squared, 0)) - math.sqrt(2 * len(rays) - 3)
    return TriangulationResult(point + rays[0].origin, covariance, distances, normalized_residual)
