"""Estimate the current or last known location of an alarm's drones."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.geodesy import (
    compute_bearing_and_elevation,
    compute_enu_axes,
    ecef_to_geodetic,
    get_compass_point,
)
from workstation.schemas.geolocation.estimates import BearingEstimate, LocationEstimate, PositionEstimate
from workstation.services.geolocation.alarm_tracks import AlarmTracks, load_alarm_tracks
from workstation.services.geolocation.corrections import correct_track
from workstation.services.geolocation.matching import MATCH_HISTORY_SECONDS, NoPositionReason, TrackMatch
from workstation.services.geolocation.triangulation import BearingTrack

log = logging.getLogger(__name__)

MAX_TRACK_AGE_SECONDS = 2.0  # Each camera reports once a second, unsynchronised with the others.
MAX_TRACK_LAG = timedelta(seconds=5)  # Behind the alarm's latest detection, by any camera.
# Bounds the latency of pages that show a location. It covers 10 s of 40 tracks.
MAX_LOCATION_DETECTIONS = 2000
DRONE_SIZE_RANGE_METRES = (0.25, 1.5)  # From a miniature drone to a heavy-lift drone.
# In standard deviations. The ellipse and the height interval each cover 97.5%, and jointly 95%.
ELLIPSE_COVERAGE_FACTOR, HEIGHT_COVERAGE_FACTOR, ANGLE_COVERAGE_FACTOR = 2.716, 2.241, 1.96


def estimate_alarm_location(session: Session, alarm: Alarm) -> LocationEstimate:
    """Return the location of the drones of `alarm` when they were last seen.

    The result is empty unless it is a drone alarm with a camera that has a pose, or if estimation fails.
    """
    since = alarm.last_seen_at - timedelta(seconds=MAX_TRACK_AGE_SECONDS + MATCH_HISTORY_SECONDS)
    try:
        alarm_tracks = load_alarm_tracks(
            session, alarm, since=since, until=alarm.last_seen_at, max_detections=MAX_LOCATION_DETECTIONS
        )
        min_end_time = (alarm.last_seen_at - MAX_TRACK_LAG).timestamp()
        recent_tracks = [track for track in alarm_tracks.tracks if track.times[-1] >= min_end_time]
        return estimate_latest_location(replace(alarm_tracks, tracks=recent_tracks))
    except (ArithmeticError, LookupError, ValueError) as error:  # The alarm must still be reported.
        log.error("Location estimation failed for alarm %d: %r", alarm.id, error)
        return LocationEstimate()


def estimate_latest_location(alarm_tracks: AlarmTracks) -> LocationEstimate:
    """Triangulate the recent drone tracks that match across cameras; report the others as bearings."""
    drone_tracks = [track for track in alarm_tracks.tracks if track.is_drone]
    if not drone_tracks:
        return LocationEstimate()
    min_end_time = max(track.times[-1] for track in drone_tracks) - MAX_TRACK_AGE_SECONDS
    end_times_by_camera = {
        track.camera_id: float(track.times[-1])
        for track in sorted(
            (*drone_tracks, *alarm_tracks.neighbour_tracks), key=lambda track: track.times[-1]
        )
        if track.is_drone and track.times[-1] >= min_end_time
    }
    time = min(end_times_by_camera.values())  # The latest time for which every camera has reported.
    result, camera_names = alarm_tracks.match_tracks(time), alarm_tracks.camera_names
    positions = [build_position_estimate(match, time, camera_names) for match in result.matches]
    recent_tracks = {
        track.track_id: track
        for track in sorted(drone_tracks, key=lambda track: track.times[-1])
        if track.times[-1] >= min_end_time
    }
    bearings = [
        build_bearing_estimate(
            correct_track(track, alarm_tracks.corrections), float(track.times[-1]), camera_names
        )
        for track_id, track in sorted(recent_tracks.items())
        if track_id not in result.located_track_ids and (track.times[-1] >= time or track.covers_time(time))
    ]
    for bearing in bearings:
        bearing.no_position_reason = result.reasons.get(bearing.id, NoPositionReason.SINGLE_CAMERA).value
    description = (
        describe_position(result.matches[0], positions, camera_names)
        if positions
        else describe_bearings(bearings)
    )
    return LocationEstimate(positions=positions, bearings=bearings, where_to_look=description)


def build_position_estimate(
    match: TrackMatch, timestamp: float, camera_names: Mapping[int, str]
) -> PositionEstimate:
    """Convert `match` at the POSIX `timestamp` to WGS 84, with its 95% error region."""
    latitude, longitude, height = ecef_to_geodetic(match.triangulation.point)
    axes = compute_enu_axes(latitude, longitude)
    covariance = axes @ match.triangulation.covariance @ axes.T
    (minor_variance, major_variance), eigenvectors = np.linalg.eigh(covariance[:2, :2])
    ground_altitudes = [track.pose.ground_altitude for track in match.tracks]
    known_altitudes = [altitude for altitude in ground_altitudes if altitude is not None]
    track_ids = sorted(track.track_id for track in match.tracks)
    return PositionEstimate(
        id=track_ids[0],
        time=datetime.fromtimestamp(timestamp, UTC),
        latitude=round(latitude, 7),
        longitude=round(longitude, 7),
        height=round(height, 2),
        altitude=round(sum(known_altitudes) / len(known_altitudes) + height, 2) if known_altitudes else None,
        error_major=round(ELLIPSE_COVERAGE_FACTOR * math.sqrt(major_variance), 2),
        error_minor=round(ELLIPSE_COVERAGE_FACTOR * math.sqrt(minor_variance), 2),
        error_heading=round(math.degrees(math.atan2(*eigenvectors[:, 1])), 1) % 180,
        error_height=round(HEIGHT_COVERAGE_FACTOR * math.sqrt(covariance[2, 2]), 2),
        cameras=sorted(camera_names[track.camera_id] for track in match.tracks),
        camera_ids=sorted(track.camera_id for track in match.tracks),
        tracks=track_ids,
    )


def build_bearing_estimate(
    track: BearingTrack, timestamp: float, camera_names: Mapping[int, str]
) -> BearingEstimate:
    """Sample `track` at the POSIX `timestamp` as a bearing, an elevation and a range interval."""
    ray, pose = track.interpolate_ray(timestamp), track.pose
    bearing, elevation = compute_bearing_and_elevation(pose.enu_axes @ ray.direction)
    ground_altitude = pose.ground_altitude
    return BearingEstimate(
        id=track.track_id,
        time=datetime.fromtimestamp(timestamp, UTC),
        camera=camera_names[track.camera_id],
        camera_id=track.camera_id,
        latitude=pose.latitude,
        longitude=pose.longitude,
        height=pose.height,
        altitude=None if ground_altitude is None else ground_altitude + pose.height,
        bearing=round(bearing, 2) % 360,
        elevation=round(elevation, 2),
        error=round(ANGLE_COVERAGE_FACTOR * math.degrees(math.hypot(ray.pointing_error, ray.jitter)), 2),
        nearest=_round_range(DRONE_SIZE_RANGE_METRES[0] / ray.angular_size),
        farthest=_round_range(DRONE_SIZE_RANGE_METRES[1] / ray.angular_size),
    )


def get_cached_alarm_location(session: Session, alarm_id: int) -> LocationEstimate:
    """Return `estimate_alarm_location` for the alarm, computed at most once per `session`."""
    cache: dict[int, LocationEstimate] = session.info.setdefault("alarm_locations", {})
    if alarm_id not in cache:
        cache[alarm_id] = estimate_alarm_location(session, session.get_one(Alarm, alarm_id))
    return cache[alarm_id]


def _round_range(metres: float) -> float:
    """Round to two significant digits."""
    return float(f"{metres:.2g}")


def describe_position(
    match: TrackMatch, positions: Sequence[PositionEstimate], camera_names: Mapping[int, str]
) -> str:
    """Describe the first position relative to the camera of its oldest track, which keeps the text stable."""
    track, position = min(match.tracks, key=lambda track: track.track_id), positions[0]
    offset = track.pose.enu_axes @ (match.triangulation.point - track.origin)
    direction = get_compass_point(compute_bearing_and_elevation(offset)[0])
    error_metres = max(position.error_major, position.error_height, 1)
    count_suffix = f", and {len(positions) - 1} more on the map" if len(positions) > 1 else ""
    return (
        f"{np.hypot(*offset[:2]):.0f} m {direction} of {camera_names[track.camera_id]}, "
        f"{position.height:.0f} m up (±{error_metres:.0f} m){count_suffix}"
    )


def describe_bearings(bearings: Sequence[BearingEstimate]) -> str:
    camera_bearings = [bearing for bearing in bearings if bearing.camera_id == bearings[0].camera_id]
    bearing_offsets = [
        (bearing.bearing - camera_bearings[0].bearing + 180) % 360 - 180 for bearing in camera_bearings
    ]
    left = camera_bearings[0].bearing + min(bearing_offsets)
    right = camera_bearings[0].bearing + max(bearing_offsets)
    nearest = min(bearing.nearest for bearing in camera_bearings)
    farthest = max(bearing.farthest for bearing in camera_bearings)
    elevations = [bearing.elevation for bearing in camera_bearings]
    return (
        f"{get_compass_point((left + right) / 2).capitalize()} of {camera_bearings[0].camera}: "
        f"bearing {_format_range(round(left) % 360, round(right) % 360)}°, "
        f"{_format_range(round(min(elevations)), round(max(elevations)))}° above the horizon, roughly "
        f"{nearest:.0f} to {farthest:.0f} m away"
    )


def _format_range(first: int, last: int) -> str:
    return str(first) if first == last else f"{first} to {last}"
