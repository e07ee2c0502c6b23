"""Random variations of recorded tracks, drawn alike for every class, so that only behaviour reveals it."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge_node.decision.measurements import TrackSample
from shared.geometry import FloatArray
from skypicket.lab.calibration.recording import RecordedTrack

CAMERA_PROBABILITIES = {"unchanged": 0.64, "unmeasured": 0.18, "following": 0.08, "panning": 0.1}
TIME_SCALE_STD, PATH_SCALE_STD = 0.12, 0.25  # of the logarithm
SHAPE_OFFSET_STD = 0.35  # Noise and compression differ between cameras.
MAX_POSITION_NOISE_PIXELS = 0.4


def augment_track(track: RecordedTrack, rng: Generator) -> RecordedTrack:
    """Return `track` at another speed and size, and possibly with unknown camera motion."""
    columns = TrackSample[FloatArray](*track.samples.T)
    path, is_unknown = columns.x + 1j * columns.y, columns.is_camera_motion_unknown
    camera_mode = rng.choice(list(CAMERA_PROBABILITIES), p=list(CAMERA_PROBABILITIES.values()))
    if camera_mode != "unchanged":  # Against a plain sky, the path includes the camera's motion.
        is_unknown = np.ones_like(is_unknown)
    if camera_mode == "following":
        path = _compute_following_error(columns.time, path, lag_seconds=rng.uniform(0.15, 0.8))
    elif camera_mode == "panning":
        path = path - _simulate_hand_pan(columns.time, path, rng)
    noise = rng.normal(0, MAX_POSITION_NOISE_PIXELS * rng.random() ** 2, (len(path), 2)) @ [1, 1j]
    path = path * rng.lognormal(0, PATH_SCALE_STD) + noise
    time_scale = rng.lognormal(0, TIME_SCALE_STD)
    samples = np.column_stack(
        columns._replace(
            time=columns.time * time_scale, x=path.real, y=path.imag, is_camera_motion_unknown=is_unknown
        )
    )
    shape_offsets = rng.normal(0, SHAPE_OFFSET_STD) + rng.normal(0, SHAPE_OFFSET_STD / 2, 4)
    samples[:, -4:] += columns.has_shape_change[:, None] * shape_offsets
    observations = track.observations.copy()
    observations[:, 0] *= time_scale
    return replace(track, samples=samples, observations=observations)


def _compute_following_error(
    times: FloatArray, path: NDArray[np.complexfloating], lag_seconds: float
) -> NDArray[np.complexfloating]:
    """Return the path in the image of a pan-tilt unit that follows it with a first-order lag."""
    errors = np.zeros_like(path)
    for index, decay in enumerate(np.exp(-np.diff(times) / lag_seconds), 1):
        errors[index] = (errors[index - 1] + path[index] - path[index - 1]) * decay
    return errors


def _simulate_hand_pan(
    times: FloatArray, path: NDArray[np.complexfloating], rng: Generator
) -> NDArray[np.complexfloating]:
    """Return the view's offsets for an operator who aims roughly at the object every second or two."""
    aim_times = times[0] - 1 + np.cumsum(rng.uniform(0.7, 2.5, len(times)))
    aims = np.interp(aim_times, times, path) + rng.normal(0, rng.uniform(2, 12), (len(times), 2)) @ [1, 1j]
    smoothing_offsets = np.linspace(-0.4, 0.4, 5)[:, None]
    return np.asarray(np.interp(times + smoothing_offsets, aim_times, aims).mean(axis=0))
