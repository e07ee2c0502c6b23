"""A joint fit of two cameras' pose errors to the epipolar constraint.

Two rays to one object are coplanar with the baseline. Pose errors are constant, so they explain only a narrow
family of residuals. The fit therefore tests whether two tracks are one object, and estimates the errors.
Angles are radians, and vectors are in ECEF metres.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from shared.geometry import FloatArray
from workstation.geodesy import compute_camera_axes
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.triangulation import (
    MAX_EXTRAPOLATION_SECONDS,
    MIN_POSITION_STD_METRES,
    BearingTrack,
)

# A camera's parameters: heading, tilt and roll; the image's relative scale and radial distortion; x, y and z.
PARAMETER_COUNT = 8
_LENS_PARAMETERS, _POSITION_PARAMETERS = slice(3, 5), slice(5, 8)
# The parameters also vary between flights, for example with wind and temperature.
DRIFT_STD = math.radians(0.07)
_DRIFT_STDS = np.tile([DRIFT_STD, DRIFT_STD, DRIFT_STD, 0.003, 0.003, 0, 0, 0], 2)

MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 3, 20
_SAMPLE_INTERVAL_SECONDS = 0.25
_INTERPOLATION_ERROR_RATE = 3.0  # In object sizes per square second from the nearest detection.

# The alternative hypothesis: two objects whose epipolar planes differ, and move independently.
_ALTERNATIVE_OFFSET_STD = math.radians(6)
_ALTERNATIVE_MOTION_FRACTION = 0.3  # Of the apparent motion. Level flight is mostly within the plane.
_MOTION_POLYNOMIAL_DEGREE = 5


class CameraModel:
    """The effect of the `PARAMETER_COUNT` corrections on the rays of a camera with `pose`."""

    def __init__(self, pose: CameraPose) -> None:
        enu_axes = pose.enu_axes
        right, _, self._forward = compute_camera_axes(pose.heading, pose.tilt) @ enu_axes
        self._origin = pose.ecef_position
        self._rotation_axes = np.array([-enu_axes[2], right, self._forward])
        self._half_width = math.tan(math.radians(pose.field_of_view) / 2)
        angle_std = math.radians(pose.pointing_error)
        position_std = max(pose.position_error, MIN_POSITION_STD_METRES)
        self.prior_stds = np.array([*angle_std * np.array([1, 1, 0.5, 1, 1]), *[position_std] * 3])

    def correct_origin(self, parameters: FloatArray) -> FloatArray:
        return self._origin + parameters[_POSITION_PARAMETERS]

    def correct_directions(self, directions: FloatArray, parameters: FloatArray) -> FloatArray:
        """Return the unit vectors `directions`, shape (n, 3), corrected by `parameters`."""
        radial_vectors, lens_terms = self._compute_lens_terms(directions)
        directions = directions + radial_vectors * (lens_terms @ parameters[_LENS_PARAMETERS])[:, None]
        for axis, angle in zip(self._rotation_axes[::-1], parameters[2::-1], strict=True):
            skew = _make_cross_product_matrix(axis)
            rotation = np.eye(3) + math.sin(angle) * skew + (1 - math.cos(angle)) * skew @ skew
            directions = directions @ rotation.T
        return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))

    def compute_direction_jacobian(self, directions: FloatArray) -> FloatArray:
        """Return the derivatives of `directions` by the five parameters before x, shape (n, 3, 5)."""
        radial_vectors, lens_terms = self._compute_lens_terms(directions)
        columns = [directions @ _make_cross_product_matrix(axis).T for axis in self._rotation_axes]
        return np.dstack([*columns, radial_vectors[:, :, None] * lens_terms[:, None, :]])

    def _compute_lens_terms(self, directions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the derivative of `directions` by the image's scale, and each lens parameter's factor."""
        cosines = (directions @ self._forward).clip(min=0.05)[:, None]
        squared_radii = (cosines**-2 - 1) / self._half_width**2
        return (
            cosines * (cosines * directions - self._forward),
            np.hstack([np.ones_like(cosines), squared_radii.clip(max=2)]),
        )


get_camera_model = lru_cache(maxsize=1024)(CameraModel)


@dataclass(frozen=True, eq=False)
class PairCorrection:
    """A Gaussian estimate of the first camera's parameters, followed by the second's."""

    poses: tuple[CameraPose, CameraPose]
    mean: FloatArray
    covariance: FloatArray

    @classmethod
    def from_poses(cls, first: CameraPose, second: CameraPose) -> PairCorrection:
        """Return the prior: no correction, with the errors that the poses state."""
        stds = np.concatenate([get_camera_model(pose).prior_stds for pose in (first, second)])
        return cls((first, second), np.zeros_like(stds), np.diag(stds**2))


@dataclass(frozen=True, eq=False)
class SharedSegment:
    """Simultaneous samples of two tracks. The first axis of every array but `times` is the camera."""

    times: FloatArray
    directions: FloatArray  # Shape (2, n, 3).
    jitters: FloatArray  # Shape (2, n).
    timing_error: float  # Of one camera relative to the other, in seconds.

    @classmethod
    def from_tracks(cls, tracks: Sequence[BearingTrack], start: float, end: float) -> SharedSegment | None:
        """Sample two `tracks` between POSIX times. Return None if they share under `MIN_SAMPLE_COUNT`."""
        start = max(start, *(track.times[0] for track in tracks))
        end = min(end, *(track.times[-1] for track in tracks))
        sample_count = min(max(int((end - start) / _SAMPLE_INTERVAL_SECONDS) + 1, 0), MAX_SAMPLE_COUNT)
        times = np.linspace(start, end, sample_count)
        gaps = np.array([np.abs(track.times - times[:, None]).min(axis=1) for track in tracks])
        is_covered = gaps.max(axis=0) <= MAX_EXTRAPOLATION_SECONDS
        if is_covered.sum() < MIN_SAMPLE_COUNT:
            return None
        times, gaps = times[is_covered], gaps[:, is_covered]
        directions = np.array(
            [[np.interp(times, track.times, axis) for axis in track.directions.T] for track in tracks]
        ).transpose(0, 2, 1)
        jitters, sizes = (
            np.array([np.interp(times, track.times, getattr(track, name)) for track in tracks])
            for name in ("jitters", "angular_sizes")
        )
        return cls(
            times,
            directions / np.linalg.norm(directions, axis=2, keepdims=True).clip(min=1e-9),
            np.hypot(jitters, _INTERPOLATION_ERROR_RATE * sizes * gaps**2),
            math.hypot(*(track.timing_error for track in tracks)),
        )


@dataclass(frozen=True)
class EpipolarFit:
    """How well one object explains a segment, and the correction if it does."""

    posterior: PairCorrection
    normalized_residual: float  # The residual's excess over its expected value, in standard deviations.
    evidence: float  # The log-likelihood ratio of one object to two.
    max_evidence: float  # The value of `evidence` for a residual of zero.


def fit_segment(
    prior: PairCorrection, segment: SharedSegment, linearization_point: FloatArray | None = None
) -> EpipolarFit:
    """Update `prior` with `segment`, as an iterated extended Kalman filter does.

    With a `linearization_point`, the update is not iterated.
    """
    mean = prior.mean if linearization_point is None else linearization_point
    for _ in range(2 if linearization_point is None else 1):
        residuals, jacobian, gradients = _linearize_constraint(prior.poses, segment, mean)
        innovation = jacobian @ (mean - prior.mean) - residuals
        cross_covariance = prior.covariance @ jacobian.T
        covariance = jacobian @ cross_covariance + _compute_noise_covariance(segment, jacobian, gradients)
        gain = np.linalg.solve(covariance, cross_covariance.T).T
        mean = prior.mean + gain @ innovation
    hypotheses = np.array([covariance, covariance + _compute_alternative_covariance(segment, gradients)])
    chi_squared, alternative_chi_squared = np.linalg.solve(hypotheses, innovation) @ innovation
    max_evidence = float(np.diff(np.linalg.slogdet(hypotheses).logabsdet)[0]) / 2
    return EpipolarFit(
        PairCorrection(prior.poses, mean, prior.covariance - gain @ cross_covariance.T),
        normalized_residual=math.sqrt(2 * max(chi_squared, 0)) - math.sqrt(2 * len(residuals) - 1),
        evidence=max_evidence + float(alternative_chi_squared - chi_squared) / 2,
        max_evidence=max_evidence,
    )


def _linearize_constraint(
    poses: Sequence[CameraPose], segment: SharedSegment, mean: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the residuals at `mean`, and their derivatives by the parameters and by each direction."""
    models = [get_camera_model(pose) for pose in poses]
    cameras = list(zip(models, segment.directions, mean.reshape(2, -1), strict=True))
    first, second = (model.correct_directions(rays, parameters) for model, rays, parameters in cameras)
    first_origin, second_origin = (model.correct_origin(parameters) for model, _, parameters in cameras)
    baseline_length = max(math.dist(first_origin, second_origin), MIN_POSITION_STD_METRES)
    baseline = (second_origin - first_origin) / baseline_length
    skew, normals = _make_cross_product_matrix(baseline), np.cross(first, second)
    residuals, gradients = normals @ baseline, np.array([second @ skew, first @ skew.T])
    position_jacobian = (normals - np.outer(residuals, baseline)) / baseline_length
    first_jacobian, second_jacobian = (
        np.einsum("ni,nij->nj", gradient, model.compute_direction_jacobian(directions))
        for model, gradient, directions in zip(models, gradients, (first, second), strict=True)
    )
    jacobian = np.hstack([first_jacobian, -position_jacobian, second_jacobian, position_jacobian])
    return residuals, jacobian, gradients


def _compute_noise_covariance(
    segment: SharedSegment, jacobian: FloatArray, gradients: FloatArray
) -> FloatArray:
    """Return the covariance of the residuals from jitter, drift and a constant timing error."""
    rates = np.gradient(segment.directions, segment.times - segment.times[0], axis=1)
    first_rate, second_rate = (gradients * rates).sum(axis=2)
    shared_terms = np.column_stack(
        [jacobian * _DRIFT_STDS, segment.timing_error * (first_rate - second_rate) / 2]
    )
    variances = ((gradients**2).sum(axis=2) * segment.jitters**2).sum(axis=0)
    return np.asarray(np.diag(variances + 1e-12) + shared_terms @ shared_terms.T)


def _compute_alternative_covariance(segment: SharedSegment, gradients: FloatArray) -> FloatArray:
    """Return the covariance that two objects add to the residuals, if each moves as much as its track."""
    times = segment.times - segment.times.mean()
    degree = min(_MOTION_POLYNOMIAL_DEGREE, len(times) - 1)
    basis = np.linalg.qr(np.vander(times, degree + 1, increasing=True)).Q
    motions = ((basis.T @ segment.directions) ** 2).sum(axis=2) * _ALTERNATIVE_MOTION_FRACTION**2
    motions[:, 0] = len(times) * _ALTERNATIVE_OFFSET_STD**2 / 2
    return np.asarray(basis * ((gradients**2).sum(axis=2).mean(axis=1) @ motions) @ basis.T)


def _make_cross_product_matrix(vector: FloatArray) -> FloatArray:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
