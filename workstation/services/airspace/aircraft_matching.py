"""Decides which tracks of one camera agree with which aircraft. No I/O.

Vectors are east, north and up at the camera, in metres. Times are POSIX seconds.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymap3d
from numpy.typing import NDArray

from shared.geometry import FloatArray
from workstation.db.models.airspace import AirspaceReport
from workstation.geodesy import compute_bearing_and_elevation, compute_ray_directions
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.triangulation import BearingTrack

MIN_AGREEMENT_SECONDS = 3.0
COMPARISON_WINDOW_SECONDS = 6.0
# Seconds by which an aircraft may be ahead of its reports: undeclared latency and clock offsets.
TIME_OFFSETS = np.arange(-2, 3.01, 0.25)
POINTING_COVERAGE_FACTOR = 3.5  # In standard deviations; it covers 99.8% of two-dimensional errors.
POINTING_ERROR_RANGE_DEGREES = (0.3, 2.0)  # A larger `pointing_error` must not widen what is silenced.
MAX_MISALIGNMENT_DEGREES = 15.0  # For the orientation check only.
MOTION_TOLERANCE = 0.2  # As a fraction of the predicted angular displacement.
# As fractions of the predicted angular speed. They allow for errors in the field of view and in the roll.
LONGITUDINAL_VELOCITY_TOLERANCE, LATERAL_VELOCITY_TOLERANCE = 0.07, 0.035
JITTER_COVERAGE_FACTOR = 3.0
MIN_DISPLACEMENT_TO_JITTER = 6.0  # With less, a hovering drone would agree.
MIN_RANGE_METRES = 300.0
POSITION_TOLERANCE_METRES = 30.0
UNKNOWN_GROUND_TOLERANCE_METRES = 150.0
BAROMETRIC_TOLERANCE_METRES, BAROMETRIC_TOLERANCE_FRACTION = 200.0, 0.04
MIN_PROJECTED_SIZE_FRACTION = 0.5  # Foreshortening, and parts that are too faint to be in the box.
# The range of the larger of length and span, by emitter category. Others, such as drones, never match.
SIZE_RANGES_METRES: dict[str | None, tuple[float, float]] = {
    None: (6, 80),
    "A0": (6, 80),
    "A1": (6, 20),
    "A2": (12, 35),
    "A3": (24, 52),
    "A4": (38, 55),
    "A5": (44, 80),
    "A6": (8, 25),
    "A7": (7, 25),
    "B1": (10, 30),
    "B4": (6, 13),
}


@dataclass(frozen=True, eq=False)
class AircraftPath:
    """An aircraft's motion around the time of its `report`, relative to one camera."""

    report: AirspaceReport
    position: FloatArray
    velocity: FloatArray
    acceleration: FloatArray
    altitude_tolerance: float

    def predict_positions(self, times: FloatArray) -> FloatArray:
        """Return the positions at `times`, with a last axis of length 3."""
        elapsed = (times - self.report.time.timestamp())[..., None]
        return self.position + elapsed * self.velocity + elapsed**2 / 2 * self.acceleration


@dataclass(frozen=True)
class Agreement:
    """A track whose angular motion and apparent size agree with those of the aircraft in `report`."""

    report: AirspaceReport
    offset_ratio: float  # The difference in direction, as a multiple of its tolerance.
    is_established: bool = False  # It has lasted `MIN_AGREEMENT_SECONDS`, and the aircraft has visibly moved.
    is_drifting: bool = False  # Its fitted angular velocity differs too much for it to be named.
    errors: tuple[float, float] = (0, 0)  # Observed minus predicted bearing and elevation, in degrees.
    rates: tuple[float, float] = (0, 0)  # The predicted bearing and elevation rates, in degrees per second.

    @property
    def is_aligned(self) -> bool:
        return self.offset_ratio <= 1


def build_aircraft_paths(reports: Sequence[AirspaceReport], pose: CameraPose) -> list[AircraftPath]:
    """Return the paths of the crewed aircraft in `reports` that have a velocity and may be in view."""
    reports = [
        report
        for report in reports
        if report.category in SIZE_RANGES_METRES
        and None not in (report.altitude, report.speed, report.course)
    ]
    if not reports:
        return []
    coordinates = np.array([(report.latitude, report.longitude, report.altitude) for report in reports])
    camera_altitude = pose.height + (pose.ground_altitude or 0)
    positions = np.array(
        pymap3d.geodetic2enu(*coordinates.T, pose.latitude, pose.longitude, camera_altitude)
    ).T
    axis = compute_ray_directions(np.zeros(2), heading=pose.heading, tilt=pose.tilt, field_of_view=1)
    # The corner of a portrait image is about two half-widths from its centre.
    max_angle = math.atan(2.1 * math.tan(math.radians(pose.field_of_view / 2)))
    paths = []
    for report, position in zip(reports, positions, strict=True):
        distance, speed = max(float(np.linalg.norm(position)), 1), report.speed or 0
        margin = math.radians(MAX_MISALIGNMENT_DEGREES) + COMPARISON_WINDOW_SECONDS * speed / distance
        if position @ axis / distance >= math.cos(min(max_angle + margin, math.pi)):
            paths.append(_build_path(report, position, pose))
    return paths


def _build_path(report: AirspaceReport, position: FloatArray, pose: CameraPose) -> AircraftPath:
    course, speed = math.radians(report.course or 0), report.speed or 0
    east, north = speed * math.sin(course), speed * math.cos(course)
    tolerance = UNKNOWN_GROUND_TOLERANCE_METRES if pose.ground_altitude is None else 0
    if report.is_barometric:
        tolerance += BAROMETRIC_TOLERANCE_METRES + BAROMETRIC_TOLERANCE_FRACTION * abs(report.altitude or 0)
    return AircraftPath(
        report,
        position,
        velocity=np.array([east, north, report.climb_rate or 0]),
        acceleration=math.radians(report.turn_rate or 0) * np.array([north, -east, 0]),
        altitude_tolerance=tolerance,
    )


def match_aircraft(tracks: Sequence[BearingTrack], paths: Sequence[AircraftPath]) -> dict[int, Agreement]:
    """Return the best agreement of each of one camera's simultaneous `tracks` that has one, by track id.

    An aircraft is one object: if several tracks are established and aligned with it, none of them agrees,
    and if one is, no misaligned track does.
    """
    agreements = {}
    for track in tracks:
        if candidates := [agreement for path in paths if (agreement := compare_with_aircraft(track, path))]:
            agreements[track.track_id] = min(candidates, key=lambda agreement: agreement.offset_ratio)
    claim_counts = Counter(
        agreement.report.identifier
        for agreement in agreements.values()
        if agreement.is_established and agreement.is_aligned
    )
    return {
        track_id: agreement
        for track_id, agreement in agreements.items()
        if not agreement.is_established or claim_counts[agreement.report.identifier] == agreement.is_aligned
    }


def compare_with_aircraft(track: BearingTrack, path: AircraftPath) -> Agreement | None:
    """Return the agreement of all detections of `track` with `path`, or None if they contradict it.

    A pointing error is constant, so the direction has a wide tolerance and the motion a narrow one.
    """
    observed = track.directions @ track.pose.enu_axes.T
    positions = path.predict_positions(track.times + TIME_OFFSETS[:, None])  # (offsets, detections, 3)
    ranges = np.linalg.norm(positions, axis=2)
    if ranges.min() < MIN_RANGE_METRES:
        return None
    predicted, distance = positions / ranges[..., None], float(np.median(ranges))
    offsets = (observed - predicted).mean(axis=1)
    if np.linalg.norm(offsets, axis=1).min() > math.radians(MAX_MISALIGNMENT_DEGREES):
        return None

    jitter = float(np.median(track.jitters))
    predicted_moves = predicted[:, -1:] - predicted
    displacements = np.linalg.norm(predicted_moves, axis=2)
    motion_errors = np.linalg.norm(observed[-1] - observed - predicted_moves, axis=2)
    tolerances = MOTION_TOLERANCE * displacements + JITTER_COVERAGE_FACTOR * jitter
    is_motion_consistent = (motion_errors <= tolerances).all(axis=1)
    if not (is_motion_consistent.any() and _is_size_consistent(track, path, ranges, jitter)):
        return None

    duration = float(track.times[-1] - track.times[0])
    has_moved = displacements[is_motion_consistent, 0].min() >= MIN_DISPLACEMENT_TO_JITTER * jitter
    if duration >= MIN_AGREEMENT_SECONDS and not has_moved:
        return None
    # An altitude error moves the aircraft vertically, so it excuses only that part of the offset.
    direction = observed.mean(axis=0)
    altitude_shift = (np.array([0, 0, 1]) - direction[2] * direction) * path.altitude_tolerance / distance
    shift_factors = (offsets @ altitude_shift / max(altitude_shift @ altitude_shift, 1e-12)).clip(-1, 1)
    offset = np.linalg.norm(offsets - shift_factors[:, None] * altitude_shift, axis=1)
    pointing_error = math.radians(np.clip(track.pose.pointing_error, *POINTING_ERROR_RANGE_DEGREES))
    tolerance = POINTING_COVERAGE_FACTOR * pointing_error + POSITION_TOLERANCE_METRES / distance
    agreement = Agreement(path.report, float(offset[is_motion_consistent].min() / tolerance))
    if duration < MIN_AGREEMENT_SECONDS:
        return agreement
    time = float(track.times[-1])
    before, current, after = path.predict_positions(np.array([time - 0.5, time, time + 0.5]))
    return replace(
        agreement,
        is_established=True,
        is_drifting=not _check_angular_velocity(track.times, observed, predicted[is_motion_consistent]).any(),
        errors=_subtract_directions(observed[-1], current),
        rates=_subtract_directions(after, before),
    )


def _check_angular_velocity(
    times: FloatArray, observed: FloatArray, predicted: FloatArray
) -> NDArray[np.bool]:
    """Return, for each row of `predicted`, whether the angular velocity of `observed` agrees with it.

    A least-squares fit averages out the noise, so it finds a drift that no single detection shows. Its
    standard error is estimated from the track's own residuals.
    """
    elapsed, errors = times - times.mean(), observed - predicted
    weights = elapsed / (elapsed @ elapsed)
    velocities, drifts = weights @ predicted, weights @ errors
    residuals = errors - errors.mean(axis=1, keepdims=True) - drifts[:, None] * elapsed[:, None]
    variances = (residuals**2).sum(axis=(1, 2)) / (2 * max(len(times) - 2, 1))
    noise = JITTER_COVERAGE_FACTOR * np.sqrt(variances * (weights @ weights))
    speeds = np.linalg.norm(velocities, axis=1).clip(1e-12)
    longitudinal_drifts = np.abs((drifts * velocities).sum(axis=1)) / speeds
    lateral_drifts = np.linalg.norm(np.cross(drifts, velocities), axis=1) / speeds
    return np.asarray(
        (longitudinal_drifts <= LONGITUDINAL_VELOCITY_TOLERANCE * speeds + noise)
        & (lateral_drifts <= LATERAL_VELOCITY_TOLERANCE * speeds + noise)
    )


def _is_size_consistent(track: BearingTrack, path: AircraftPath, ranges: FloatArray, jitter: float) -> bool:
    """Compare the median size with the category's range, and the latest size with its upper limit.

    The latest size may be too small, because the edge of the image clips the box of a departing aircraft.
    """
    min_metres, max_metres = SIZE_RANGES_METRES[path.report.category]
    median_size, latest_size = np.median(track.angular_sizes), np.median(track.angular_sizes[-3:])
    return bool(
        median_size >= MIN_PROJECTED_SIZE_FRACTION * min_metres / ranges.max()
        and max(median_size, latest_size) <= max_metres / ranges.min() + 2 * jitter
    )


def _subtract_directions(first: FloatArray, second: FloatArray) -> tuple[float, float]:
    """Return the bearing (-180 to 180) and the elevation of `first` minus those of `second`."""
    first_bearing, first_elevation = compute_bearing_and_elevation(first)
    second_bearing, second_elevation = compute_bearing_and_elevation(second)
    return (first_bearing - second_bearing + 180) % 360 - 180, first_elevation - second_elevation
