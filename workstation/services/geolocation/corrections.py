"""Apply the corrections that refinement has estimated to bearings and to triangulation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shared.geometry import FloatArray
from workstation.services.geolocation.epipolar import DRIFT_STD, PairCorrection, get_camera_model
from workstation.services.geolocation.triangulation import (
    BearingTrack,
    Ray,
    TriangulationResult,
    triangulate_rays,
)

PoseIdPair = tuple[int, int]  # In ascending order.
PairCorrections = Mapping[PoseIdPair, PairCorrection]


@dataclass(frozen=True, eq=False)
class CameraCorrection:
    """One camera's part of a `PairCorrection`. `pointing_error` is in degrees."""

    parameters: FloatArray
    pointing_error: float
    other_pose_id: int


def find_camera_correction(corrections: PairCorrections, pose_id: int) -> CameraCorrection | None:
    """Return the most precise correction of the pose among its pairs, or None."""
    candidates = []
    for pose_ids, correction in corrections.items():
        if pose_id in pose_ids:
            index = pose_ids.index(pose_id)
            variance = correction.covariance.diagonal().reshape(2, -1)[index, :2].max() + DRIFT_STD**2
            pointing_error = min(math.degrees(math.sqrt(variance)), correction.poses[index].pointing_error)
            parameters = correction.mean.reshape(2, -1)[index]
            candidates.append(CameraCorrection(parameters, pointing_error, pose_ids[1 - index]))
    return min(candidates, key=lambda candidate: candidate.pointing_error, default=None)


def correct_track(track: BearingTrack, corrections: PairCorrections) -> BearingTrack:
    """Return `track` with the directions and the pointing error of its camera's correction, if any."""
    if (correction := find_camera_correction(corrections, track.pose_id)) is None:
        return track
    return replace(
        track,
        pose=track.pose.model_copy(update={"pointing_error": correction.pointing_error}),
        directions=get_camera_model(track.pose).correct_directions(track.directions, correction.parameters),
    )


def triangulate_corrected_rays(rays: Sequence[Ray], correction: PairCorrection) -> TriangulationResult:
    """Intersect the two `rays` of the cameras of `correction`.

    The covariance includes the correlation of the cameras' errors: refinement determines their relative
    orientation far better than their common rotation about the baseline.
    """
    models = [get_camera_model(pose) for pose in correction.poses]
    corrected_rays = [
        replace(
            ray,
            origin=model.correct_origin(parameters),
            direction=model.correct_directions(ray.direction[None], parameters)[0],
            pointing_error=2 * DRIFT_STD,  # Includes the drift of the lens parameters.
            position_error=0,
        )
        for ray, model, parameters in zip(rays, models, correction.mean.reshape(2, -1), strict=True)
    ]
    result = triangulate_rays(corrected_rays)
    jacobian = result.covariance @ np.hstack(
        [
            ray.compute_information_matrix(max(distance, 1))
            @ np.hstack([distance * model.compute_direction_jacobian(ray.direction[None])[0], np.eye(3)])
            for ray, model, distance in zip(corrected_rays, models, result.distances, strict=True)
        ]
    )
    return replace(result, covariance=result.covariance + jacobian @ correction.covariance @ jacobian.T)
