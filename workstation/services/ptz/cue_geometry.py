"""Converts a fixed camera's track to a cue, as seen from a pan-tilt-zoom camera. No I/O."""

import math

import numpy as np

from shared.geometry import FloatArray
from shared.ptz import PtzCue
from shared.ranges import DRONE_SIZE_METRES
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.triangulation import BearingTrack

FIT_WINDOW_SECONDS = 1.2
CAMERA_LATENCY_SECONDS = 0.2  # Assumed for a fixed camera: detections have the time of the frame's arrival.
SIZE_RANGE_ERROR_FACTOR = 1.5  # One standard deviation of a distance that is inferred from the size.
RATE_ERROR_FRACTION = 0.1  # Of the angle by which a track is extrapolated.
MAX_RATE = 90.0


def build_cue(
    cue_id: str, track: BearingTrack, mount: CameraPose, *, point: FloatArray | None, time: float
) -> PtzCue:
    """Return the cue of `track` at the POSIX `time`, for a camera at `mount`.

    `point` is the object's triangulated ECEF position. Without one, a drone's size gives its distance.
    """
    is_recent = track.times >= track.times[-1] - FIT_WINDOW_SECONDS
    times, directions = track.times[is_recent], track.directions[is_recent]
    angular_size = float(np.median(track.angular_sizes[is_recent]))
    distance = DRONE_SIZE_METRES / angular_size if point is None else math.dist(point, track.origin)
    baseline, axes = track.origin - mount.ecef_position, mount.enu_axes

    def compute_angles(offsets: FloatArray) -> FloatArray:
        east, north, up = axes @ (baseline + offsets).T
        bearings, elevations = np.unwrap(np.arctan2(east, north)), np.arctan2(up, np.hypot(east, north))
        return np.asarray(np.degrees([bearings, elevations]).T)

    angles = compute_angles(distance * directions)
    rates, latest = np.polyfit(times - times[-1], angles, 1) if len(times) > 1 else (np.zeros(2), angles[0])
    rates = rates.clip(-MAX_RATE, MAX_RATE)
    age_seconds = time - times[-1] + CAMERA_LATENCY_SECONDS
    bearing, elevation = latest + rates * age_seconds
    range_factor = SIZE_RANGE_ERROR_FACTOR if point is None else 1
    near, far = compute_angles(np.outer([distance / range_factor, distance * range_factor], directions[-1]))
    distance_ratio = distance / max(float(np.linalg.norm(baseline + distance * directions[-1])), 1)
    error = math.hypot(
        track.pose.pointing_error * distance_ratio,
        mount.pointing_error,
        math.dist(near, far) / 2,
        math.hypot(*rates) * age_seconds * RATE_ERROR_FRACTION,
    )
    return PtzCue(
        id=cue_id,
        is_drone=track.is_drone,
        bearing=bearing % 360,
        elevation=min(max(elevation, -90), 90),
        bearing_rate=rates[0],
        elevation_rate=rates[1],
        angular_size=min(math.degrees(angular_size) * distance_ratio, 180),
        error=min(error, 180),
    )
