"""Decides whether a path is the fall of an object that the drone has released.

A bird that passes or dives behind the drone has a velocity of its own there, and often a track of its own
beforehand. Offsets are from the drone's centre, in lengths of the drone, as x + yj with y downwards.
"""

import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np

from edge_node.drops.ballistics import BallisticFit, Path, fit_ballistic_path, fit_polynomial
from edge_node.drops.candidates import get_gate_radius, list_blob_offsets
from edge_node.drops.observations import Fall, FallPoint, Observation

MAX_SIZE_FRACTION = 0.65  # Of the drone's length. A larger object is another drone, or this one.
BLOB_MARGIN_PIXELS = 2  # Blur makes a blob this much longer than its object.
MAX_RESIDUAL_PIXELS, MAX_RESIDUAL_LENGTHS = 1.0, 0.03  # Their sum is the limit.
# Limits of a fit's residual over that of a constant velocity. An exact fit outweighs an earlier track.
MAX_RESIDUAL_RATIO, MAX_EXACT_RESIDUAL_RATIO = 0.65, 0.2
# Lower limits of a free parabola's acceleration over the fit's, which drag alone reduces to about a half.
MIN_ACCELERATION_RATIO, MIN_EXACT_ACCELERATION_RATIO = 0.55, 0.4
MAX_ACCELERATION_RATIO = 1.25
MAX_CARRIED_SIDE_OFFSET, MIN_CARRIED_DEPTH = 0.6, -0.3  # An object outside these limits is not being carried.
MIN_RISE_HITS = 4
MAX_RISE_BLOBS = 3  # The strongest of each frame. In clutter, the others lie on any path by chance.

_APEX_TIME_ERRORS_SECONDS = np.linspace(-0.2, 0.2, 17)


def recognise_fall(
    points: Sequence[FallPoint], observations: Sequence[Observation], drone_length: float
) -> Fall | None:
    """Return the fall through `points`, which are blobs of `observations`, or None if it is no drop."""
    size = statistics.median(max(point.size.real, point.size.imag) for point in points)
    if size - BLOB_MARGIN_PIXELS > MAX_SIZE_FRACTION * drone_length:
        return None
    path = _make_scene_path([(point.observation, point.centre) for point in points], drone_length)
    drone_path = _make_scene_path([(item, item.drone_centre) for item in observations], drone_length)
    scene_acceleration = fit_polynomial(path, degree=2).acceleration.imag
    # The inertial fit tolerates a manoeuvre after the release, the other an unmeasured motion of the camera.
    for is_inertial in (True, False):
        fit = fit_ballistic_path(path, drone_path, is_inertial=is_inertial)
        if not fit or fit.residual > MAX_RESIDUAL_LENGTHS + MAX_RESIDUAL_PIXELS / drone_length:
            continue
        residual_ratio = fit.residual / max(fit_polynomial(fit.offsets, degree=1).residual, 1e-9)
        acceleration_ratio = fit_polynomial(fit.offsets, degree=2).acceleration.imag / fit.acceleration.imag
        is_exact = residual_ratio <= MAX_EXACT_RESIDUAL_RATIO
        if (
            residual_ratio <= MAX_RESIDUAL_RATIO
            and acceleration_ratio <= MAX_ACCELERATION_RATIO
            and acceleration_ratio >= (MIN_EXACT_ACCELERATION_RATIO if is_exact else MIN_ACCELERATION_RATIO)
            # Otherwise the drone has accelerated upwards, away from something that stays where it is.
            and scene_acceleration >= MIN_EXACT_ACCELERATION_RATIO * fit.acceleration.imag
            and (is_exact or not _has_earlier_track(points, observations, fit.release_time, drone_length))
            and not _has_risen(fit, observations, drone_length)
        ):
            return Fall(fit.release_time, points)
    return None


def _make_scene_path(samples: Sequence[tuple[Observation, complex]], drone_length: float) -> Path:
    """Return the path of `samples`, each an observation and a position in it, without the camera's motion."""
    positions = np.array([centre - observation.camera_offset for observation, centre in samples])
    return Path(np.array([observation.time for observation, _ in samples]), positions / drone_length)


def _has_earlier_track(
    points: Sequence[FallPoint], observations: Sequence[Observation], release_time: float, drone_length: float
) -> bool:
    """Return True if a track follows `points`, and was apart from the drone until `release_time`."""
    separate_ids = set()
    for observation in observations:
        for item in observation.other_objects if observation.time < release_time + 0.1 else ():
            offset = (complex(*item.centre) - observation.drone_centre) / drone_length
            if abs(offset.real) > MAX_CARRIED_SIDE_OFFSET or offset.imag < MIN_CARRIED_DEPTH:
                separate_ids.add(item.track_id)
    counts = Counter(
        (item.track_id, abs(complex(*item.centre) - point.centre) < drone_length / 2)
        for point in points
        for item in point.observation.other_objects
    )
    return any(counts[track_id, True] > max(counts[track_id, False], 1) for track_id in separate_ids)


def _has_risen(fit: BallisticFit, observations: Sequence[Observation], drone_length: float) -> bool:
    """Return True if the object rose along the same path before its release, as a turning insect does."""
    frame_offsets = [list_blob_offsets(item, drone_length)[:MAX_RISE_BLOBS] for item in observations]
    times = np.repeat([observation.time for observation in observations], list(map(len, frame_offsets)))
    offsets = np.concatenate(frame_offsets)
    rise_seconds = fit.release_time - times - _APEX_TIME_ERRORS_SECONDS[:, None]
    distances = np.abs(fit.release_offset + fit.acceleration * rise_seconds**2 / 2 - offsets)
    is_below = (rise_seconds > 0) & ((offsets - fit.release_offset).imag > 1)
    return bool(((distances < get_gate_radius(drone_length)) & is_below).sum(axis=1).max() >= MIN_RISE_HITS)
