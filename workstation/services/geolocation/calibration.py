"""Estimate a camera's heading, tilt and field of view from two landmarks.

Four measurements determine three unknowns, which leaves one degree of freedom for a consistency check.
"""

import math
from dataclasses import dataclass

import numpy as np

from shared.errors import UserError
from shared.geometry import FloatArray
from workstation.geodesy import (
    compute_bearing_and_elevation,
    compute_enu_axes,
    compute_ray_directions,
    geodetic_to_ecef,
)
from workstation.schemas.geolocation.poses import (
    MAX_FIELD_OF_VIEW_DEGREES,
    MIN_FIELD_OF_VIEW_DEGREES,
    CalibrationRequest,
    CalibrationResult,
)

MIN_LANDMARK_DISTANCE_METRES = 5.0
MIN_LANDMARK_SEPARATION = 0.2  # As a fraction of the image width.
CLICK_ERROR_FRACTION = 0.003  # As a fraction of the image width.
LENS_ERROR_FRACTION = 0.01  # As a fraction of the field of view. Covers distortion and slight roll.
MAX_POINTING_ERROR_DEGREES = 3.0


@dataclass(frozen=True)
class LandmarkObservations:
    """Two landmarks: `enu_positions` has shape (2, 3) and `image_offsets` (2, 2)."""

    enu_positions: FloatArray  # Metres east, north and up from the camera.
    image_offsets: FloatArray  # Right of and below the image centre, in image widths.
    position_error: float
    aspect_ratio: float  # Image width divided by height.


def project_landmarks(request: CalibrationRequest) -> LandmarkObservations:
    """Convert the landmarks of `request` to camera-centred ENU metres and normalised image offsets."""
    origin = geodetic_to_ecef(*request.parse_position(), request.height)
    axes = compute_enu_axes(*request.parse_position())
    return LandmarkObservations(
        np.array(
            [
                axes @ (geodetic_to_ecef(*landmark.parse_position(), landmark.height) - origin)
                for landmark in request.landmarks
            ]
        ),
        np.array([(landmark.x - 50, (landmark.y - 50) / request.aspect) for landmark in request.landmarks])
        / 100,
        position_error=math.sqrt(2) * request.position_error,  # Camera and landmark errors combined.
        aspect_ratio=request.aspect,
    )


def calibrate_from_landmarks(landmarks: LandmarkObservations) -> CalibrationResult:
    """Fit the camera's angles to `landmarks`, and estimate the resulting pointing error.

    Raise UserError if the landmarks are too near the camera or each other, are inconsistent, or give an error
    above `MAX_POINTING_ERROR_DEGREES`.
    """
    distances = np.linalg.norm(landmarks.enu_positions, axis=1)
    if distances.min() < MIN_LANDMARK_DISTANCE_METRES:
        raise UserError(
            f"A landmark is within {MIN_LANDMARK_DISTANCE_METRES:.0f} m of the camera. "
            "Choose one further away"
        )
    if np.linalg.norm(landmarks.image_offsets[0] - landmarks.image_offsets[1]) < MIN_LANDMARK_SEPARATION:
        raise UserError("The landmarks are too close together in the image. Choose one near each side")
    directions = landmarks.enu_positions / distances[:, None]
    fits = [
        _fit_camera_angles(landmarks.image_offsets, directions, field_of_view)
        for field_of_view in (10, 50, 120)
    ]
    angles = min(
        fits,
        key=lambda fit: float(
            np.linalg.norm(_predict_directions(landmarks.image_offsets, fit) - directions.ravel())
        ),
    )
    heading, tilt, field_of_view = angles.tolist()

    lens_error = math.radians(LENS_ERROR_FRACTION * field_of_view)
    measurement_errors = np.hypot(
        math.radians(CLICK_ERROR_FRACTION * field_of_view), landmarks.position_error / distances
    ).repeat(3)
    residuals = _predict_directions(landmarks.image_offsets, angles) - directions.ravel()
    if (
        np.linalg.norm(residuals / np.hypot(measurement_errors, lens_error)) > 3
        or not MIN_FIELD_OF_VIEW_DEGREES < field_of_view < MAX_FIELD_OF_VIEW_DEGREES
    ):
        raise UserError(
            "No level camera at this position fits these landmarks. "
            "Check the three positions and heights, and that the landmarks are not swapped"
        )
    gain = np.linalg.pinv(_compute_jacobian(landmarks.image_offsets, angles)) * measurement_errors
    corners = np.array([(x, y / landmarks.aspect_ratio) for x in (-0.5, 0.5) for y in (-0.5, 0.5)])
    max_corner_error = np.linalg.norm(
        (_compute_jacobian(corners, angles) @ gain).reshape(4, 3, -1), ord=2, axis=(1, 2)
    ).max()
    pointing_error = math.degrees(
        math.hypot(max_corner_error, lens_error, float(np.linalg.norm(residuals)) / 2)
    )
    if pointing_error > MAX_POINTING_ERROR_DEGREES:
        raise UserError(
            f"These landmarks leave the direction uncertain by {pointing_error:.0f}°. "
            "Choose ones that are further away, and further apart in the image"
        )
    return CalibrationResult(
        heading=round(heading, 2) % 360,
        tilt=round(tilt, 2),
        field_of_view=round(field_of_view, 2),
        pointing_error=round(pointing_error, 2),
    )


def _fit_camera_angles(
    image_offsets: FloatArray, landmark_directions: FloatArray, initial_field_of_view: float
) -> FloatArray:
    """Return (heading, tilt, field of view) in degrees by Gauss-Newton, starting between the landmarks."""
    angles = np.array(
        [*compute_bearing_and_elevation(landmark_directions.sum(axis=0)), initial_field_of_view]
    )
    for _ in range(25):
        step = np.linalg.lstsq(
            _compute_jacobian(image_offsets, angles),
            landmark_directions.ravel() - _predict_directions(image_offsets, angles),
            rcond=None,
        )[0]
        angles = (angles + step.clip(-15, 15)).clip(
            [-np.inf, -90, MIN_FIELD_OF_VIEW_DEGREES], [np.inf, 90, MAX_FIELD_OF_VIEW_DEGREES]
        )
    return angles


def _predict_directions(image_offsets: FloatArray, angles: FloatArray) -> FloatArray:
    return compute_ray_directions(
        image_offsets, heading=angles[0], tilt=angles[1], field_of_view=angles[2]
    ).ravel()


def _compute_jacobian(image_offsets: FloatArray, angles: FloatArray) -> FloatArray:
    """Return the derivatives of `_predict_directions` per degree of `angles`, by forward differences."""
    directions = _predict_directions(image_offsets, angles)
    return np.array(
        [(_predict_directions(image_offsets, angles + step) - directions) / 1e-4 for step in 1e-4 * np.eye(3)]
    ).T
