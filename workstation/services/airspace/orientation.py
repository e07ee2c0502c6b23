"""Checks the heading and tilt of each camera against the aircraft that it has tracked."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.airspace import AircraftMatch
from workstation.db.models.cameras import Camera
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.schemas.airspace import OrientationCheck
from workstation.services.geolocation.poses import IS_CURRENT_POSE

MIN_AIRCRAFT_COUNT = 3
MAX_MATCH_COUNT = 50
MAX_OUTLIER_DEGREES = 6.0  # From the median.
MIN_MATCH_STD_DEGREES = 0.3
LATENCY_STD_SECONDS = 1.5
MISALIGNMENT_FACTOR = 2.0  # In multiples of the placement's `pointing_error`.


def list_orientation_checks(session: Session, camera_id: int | None = None) -> list[OrientationCheck]:
    """Return the check of each camera that has a valid pose, or of `camera_id` alone, sorted by name."""
    pose_query = (
        select(CameraPoseRecord, Camera.name)
        .join(Camera)
        .where(IS_CURRENT_POSE, CameraPoseRecord.turned_at.is_(None), ~Camera.retired)
        .order_by(Camera.name)
    )
    match_query = select(AircraftMatch).where(AircraftMatch.bearing_error.is_not(None))
    match_query = match_query.order_by(AircraftMatch.matched_at.desc()).limit(MAX_MATCH_COUNT)
    return [
        _check_orientation(pose, name, session.scalars(match_query.filter_by(pose_id=pose.id)).all())
        for pose, name in session.execute(
            pose_query.where(Camera.id == camera_id) if camera_id else pose_query
        )
    ]


def _check_orientation(
    pose: CameraPoseRecord, name: str, matches: Sequence[AircraftMatch]
) -> OrientationCheck:
    """Fit a heading error, a tilt error and the feed's latency to one match per aircraft.

    Latency displaces each aircraft along its path, so it widens the uncertainty if all fly the same way.
    """
    samples = np.array(
        [
            (match.bearing_error, match.elevation_error, match.bearing_rate, match.elevation_rate)
            for match in {match.address: match for match in reversed(matches)}.values()
        ]
    ).reshape(-1, 4)
    if len(samples):
        errors = samples[:, :2]
        deviations = np.abs(errors - np.median(errors, axis=0))
        samples = samples[deviations.max(axis=1) <= MAX_OUTLIER_DEGREES]
    check = OrientationCheck(
        camera_id=pose.camera_id, camera=name, state="unknown", aircraft_count=len(samples)
    )
    if len(samples) < MIN_AIRCRAFT_COUNT:
        return check
    errors = samples[:, :2].ravel()
    design = np.column_stack([np.tile(np.eye(2), (len(samples), 1)), samples[:, 2:].ravel()])
    residuals = errors - design @ np.linalg.lstsq(design, errors)[0]
    variance = max(residuals @ residuals / (len(errors) - 3), MIN_MATCH_STD_DEGREES**2)
    covariance = np.linalg.inv(design.T @ design / variance + np.diag([0, 0, LATENCY_STD_SECONDS**-2]))
    corrections = -(covariance @ design.T @ errors / variance)[:2]
    half_widths = 1.96 * np.sqrt(covariance.diagonal()[:2])
    is_misaligned = (np.abs(corrections) - half_widths > MISALIGNMENT_FACTOR * pose.pointing_error).any()
    check.state = "misaligned" if is_misaligned else "consistent"
    check.heading_correction, check.tilt_correction = corrections.round(1).tolist()
    check.uncertainty = round(float(half_widths.max()), 1)
    return check
