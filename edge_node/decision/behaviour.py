"""Features of how a track flies and how its shape changes, without its appearance.

Paths are measured in lengths of the object, in which its distance cancels out, over several spans of time.
Each span is resampled to `POINT_COUNT` points, so that no feature depends on the frame rate. None depends on
the direction either, because a camera may point straight up.
"""

import numpy as np
from numpy.typing import NDArray

from edge_node.decision.measurements import TrackSample
from shared.geometry import FloatArray

SPAN_SECONDS = np.array([1.0, 2.5, 6.0])
HISTORY_SECONDS = float(SPAN_SECONDS[-1])
MIN_SPAN_SECONDS = 0.05
MAX_GAP_SECONDS = 1.5  # After a longer gap, a track may follow another object.
POINT_COUNT, SEGMENT_COUNT = 32, 8
BEHAVIOUR_FEATURE_COUNT = 52
UNKNOWN_MOTION_FEATURE_INDEX, CLUTTER_FEATURE_INDEX = 2, 4  # Training balances the classes over both.

_PHASES = np.linspace(-1, 1, POINT_COUNT)
# Orthonormal polynomials of degrees 0 to 3, as columns.
_POLYNOMIALS = np.linalg.qr(np.vander(_PHASES, 4, increasing=True))[0]
_SEGMENT_MEANS = np.eye(SEGMENT_COUNT).repeat(POINT_COUNT // SEGMENT_COUNT, axis=0) * (
    SEGMENT_COUNT / POINT_COUNT
)


def resample_spans(samples: FloatArray, end_times: FloatArray) -> FloatArray:
    """Return one track's `samples` at evenly spaced times: shape (end times, spans, points, columns).

    The spans end at the last sample up to each of `end_times`, and include no long gap.
    """
    times = samples[:, 0]
    is_start = np.diff(times, prepend=-np.inf) > MAX_GAP_SECONDS
    end_indices = np.maximum(times.searchsorted(end_times, "right") - 1, 0)[:, None, None]
    starts, ends = times[is_start][is_start.cumsum()[end_indices] - 1], times[end_indices]
    durations = np.minimum(SPAN_SECONDS[:, None], ends - starts)
    positions = np.interp(ends + durations * (_PHASES - 1) / 2, times, np.arange(len(times)))
    indices = positions.astype(int)
    earlier, later = samples[indices], samples[np.minimum(indices + 1, len(times) - 1)]
    return np.asarray(earlier + (later - earlier) * (positions - indices)[..., None])


def compute_behaviour_features(spans: FloatArray) -> FloatArray:
    """Return features of shape (N, `BEHAVIOUR_FEATURE_COUNT`) for the result of `resample_spans`."""
    columns = TrackSample[FloatArray](*np.moveaxis(spans, -1, 0))
    durations = np.maximum(columns.time[..., -1] - columns.time[..., 0], MIN_SPAN_SECONDS)
    lengths = columns.longest_side.mean(axis=-1)
    paths = (columns.x + 1j * columns.y) / lengths[..., None]
    return np.column_stack(
        [
            np.log(durations[:, -1]),
            np.sqrt(columns.is_camera_motion_unknown.mean(axis=-1)),
            columns.clutter[:, 1].mean(axis=-1),
            *_measure_paths(paths, durations),
            *_measure_shape_changes(spans, columns.has_shape_change),
        ]
    )


def measure_wander(spans: FloatArray) -> FloatArray:
    """Return how far each track strays from one position, in lengths, for the result of `resample_spans`.

    It is the smaller of the spreads in the scene and in the image: a lamp is fixed in one, dirt in the other.
    """
    columns = TrackSample[FloatArray](*spans[:, 1].transpose(2, 0, 1))
    paths = columns.x + 1j * columns.y
    spreads = np.std([paths, paths + columns.camera_x + 1j * columns.camera_y], axis=-1).min(axis=0)
    return np.asarray(spreads / columns.longest_side[:, -1])


def _measure_paths(paths: NDArray[np.complexfloating], durations: FloatArray) -> list[FloatArray]:
    """Return features of shape (N, spans) for `paths` (N, spans, points)."""
    coefficients = paths @ _POLYNOMIALS
    velocities = np.diff(paths @ _SEGMENT_MEANS) * (SEGMENT_COUNT / durations[..., None])
    speeds, mean_velocities = np.sort(np.abs(velocities)), velocities.mean(axis=-1)
    accelerations = np.sort(np.abs(np.diff(velocities)))
    median_speeds = speeds[..., SEGMENT_COUNT // 2 - 1]
    # Perspective bends no straight path, but changes its speed. So deviations along it are kept apart.
    headings = np.exp(-1j * np.angle(mean_velocities))[..., None]
    line_residuals = (paths - coefficients[..., :2] @ _POLYNOMIALS[:, :2].T) * headings
    along_deviations, cross_deviations = _compute_rms(line_residuals.real), _compute_rms(line_residuals.imag)
    roughness = _compute_rms(np.abs(paths - coefficients @ _POLYNOMIALS.T))
    deviations = np.hypot(along_deviations, cross_deviations)
    return [
        np.log(median_speeds + 0.1),
        np.log(speeds[..., 0] + 0.1),
        np.log(speeds[..., -1] + 0.1),
        np.log(along_deviations + 0.02),
        np.log(cross_deviations + 0.02),
        np.log(roughness + 0.01),
        np.log((deviations + 0.02) / (median_speeds * durations + 0.2)),
        np.log((deviations + 0.02) / (roughness + 0.02)),
        # The median ignores the single jump of a track that changes to another object.
        np.log(accelerations[..., 2:4].mean(axis=-1) + 0.05),
        np.log(1.002 - (np.abs(mean_velocities) + 0.1) / (speeds.mean(axis=-1) + 0.1)),
    ]


def _measure_shape_changes(spans: FloatArray, weights: FloatArray) -> list[FloatArray]:
    """Return the mean of each change over each span, and the peak of the patch change: birds also glide."""
    changes = spans[..., -4:]
    mean_changes = changes.sum(axis=2) / (weights.sum(axis=2)[..., None] + 1)
    segment_changes = (changes[..., 0] @ _SEGMENT_MEANS) / (weights @ _SEGMENT_MEANS + 0.1)
    return [*mean_changes.transpose(2, 0, 1), segment_changes.max(axis=-1), weights[:, :2].mean(axis=-1)]


def _compute_rms(values: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt((values**2).mean(axis=-1)))
