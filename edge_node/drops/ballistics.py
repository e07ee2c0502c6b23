"""Fits the path of an object that a drone has released, with drag.

Positions are in lengths of the drone, as x + yj with y downwards, and times are in seconds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shared.geometry import FloatArray

MIN_FALL_SECONDS, MAX_FALL_SECONDS = 0.28, 1.6
# In lengths per second squared: gravity, for drones of 0.15 to 2.5 m that are seen from the side.
ACCELERATION_RANGE = (4.0, 65.0)
RELEASE_DEPTH_RANGE = (0.0, 2.3)  # Below the drone's centre. A parcel may hang on a line.
MAX_RELEASE_SIDE_OFFSET = 0.4
MAX_SLOPE = 1.2  # Sideways over downwards: drag holds back the parcel of a fast drone.
COURSE_SECONDS = 0.3  # The time before a release over which the drone's velocity is measured.

_DRAG_RATES = np.array([0.3, 1.1])[:, None, None]  # Gravity over the terminal speed, per second.
_FALL_DURATIONS = np.geomspace(MIN_FALL_SECONDS, MAX_FALL_SECONDS, 60)


class Path(NamedTuple):
    """Positions at ascending `times`."""

    times: FloatArray
    positions: NDArray[np.complex128]


class BallisticFit(NamedTuple):
    release_time: float
    release_offset: complex  # From the drone's centre.
    acceleration: complex
    residual: float  # The root mean square distance of the positions from the fitted path.
    offsets: Path  # The positions, relative to the drone or to its course at the release.


class PolynomialFit(NamedTuple):
    acceleration: complex
    residual: float


def fit_polynomial(path: Path, *, degree: int) -> PolynomialFit:
    """Return the least-squares fit to `path` of a constant velocity (`degree` 1) or acceleration (2)."""
    design = np.vander(path.times - path.times[-1], degree + 1)
    coefficients = np.linalg.lstsq(design, path.positions)[0]
    residual = np.sqrt(np.mean(np.abs(design @ coefficients - path.positions) ** 2))
    return PolynomialFit(complex(2 * coefficients[0]) if degree == 2 else 0j, float(residual))


def fit_ballistic_path(path: Path, drone_path: Path, *, is_inertial: bool) -> BallisticFit | None:
    """Return the closest fall to `path` that starts at rest at the drone, or None if none is plausible.

    If `is_inertial`, the fall is relative to the drone's course at the release, and otherwise to the drone.
    """
    release_times = path.times[-1] - _FALL_DURATIONS
    seconds = path.times - release_times[:, None]  # One row per release time, one column per position.
    if is_inertial:
        origins, earlier = (np.interp(release_times - lag, *drone_path) for lag in (0, COURSE_SECONDS))
        offsets = (
            path.positions - origins[:, None] - ((origins - earlier) / COURSE_SECONDS)[:, None] * seconds
        )
    else:
        offsets = np.broadcast_to(path.positions - np.interp(path.times, *drone_path), seconds.shape)
    # The distance fallen with quadratic drag, per unit of acceleration.
    shapes = np.log(np.cosh(_DRAG_RATES * seconds.clip(0))) / _DRAG_RATES**2
    deviations = shapes - shapes.mean(axis=2, keepdims=True)
    slopes = (deviations * offsets).sum(axis=2) / (deviations**2).sum(axis=2)
    starts = offsets.mean(axis=1) - slopes * shapes.mean(axis=2)
    starts = starts.real.clip(-MAX_RELEASE_SIDE_OFFSET, MAX_RELEASE_SIDE_OFFSET) + 1j * starts.imag.clip(
        *RELEASE_DEPTH_RANGE
    )
    displacements = offsets - starts[..., None]
    accelerations = (shapes * displacements).sum(axis=2) / (shapes**2).sum(axis=2)
    residuals = np.sqrt((np.abs(displacements - accelerations[..., None] * shapes) ** 2).mean(axis=2))
    is_plausible = (
        (release_times >= drone_path.times[0])
        & (accelerations.imag >= ACCELERATION_RANGE[0])
        & (accelerations.imag <= ACCELERATION_RANGE[1])
        & (np.abs(accelerations.real) <= MAX_SLOPE * accelerations.imag)
    )
    if not is_plausible.any():
        return None
    best = np.unravel_index(np.where(is_plausible, residuals, np.inf).argmin(), residuals.shape)
    return BallisticFit(
        float(release_times[best[1]]),
        complex(starts[best]),
        complex(accelerations[best]),
        float(residuals[best]),
        Path(path.times, offsets[best[1]]),
    )
