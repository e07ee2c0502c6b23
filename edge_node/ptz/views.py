"""Where a moving camera pointed when it exposed a frame. No I/O.

A direction is bearing + elevation * 1j in degrees, and times are monotonic seconds.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shared.ptz import PtzGeometry, PtzPosition

HISTORY_SIZE = 60  # About 6 s of reports.
DEFAULT_LATENCY_SECONDS = 0.2
CANDIDATE_LATENCIES = np.arange(0, 1.01, 0.02)
LATENCY_WINDOW_SECONDS = 1.5
MIN_LATENCY_SAMPLE_COUNT = 8
LATENCY_COST_RETENTION = 0.9  # Per informative window.
MIN_LATENCY_CONTRAST = 20.0  # A window is informative if its worst residual is this many times its best.


@dataclass(frozen=True)
class View:
    """An optical axis, and a horizontal field of view in degrees."""

    direction: complex
    field_of_view: float

    def unproject_offset(self, offset: complex) -> complex:
        """Return the direction of `offset`: right of and below the image centre, in image widths."""
        point = offset * 2 * math.tan(math.radians(self.field_of_view / 2))
        cos, sin = math.cos(tilt := math.radians(self.direction.imag)), math.sin(tilt)
        forward, up = cos + point.imag * sin, sin - point.imag * cos
        return complex(
            self.direction.real + math.degrees(math.atan2(point.real, forward)),
            math.degrees(math.atan2(up, math.hypot(point.real, forward))),
        )


def subtract_directions(first: complex, second: complex) -> complex:
    """Return the shortest turn from `second` to `first`."""
    return complex(math.remainder(first.real - second.real, 360), first.imag - second.imag)


def measure_separation(first: complex, second: complex) -> float:
    """Return the approximate angle between two nearby directions."""
    turn = subtract_directions(first, second)
    return math.hypot(turn.real * math.cos(math.radians(second.imag)), turn.imag)


class ViewHistory:
    """The latest positions that a camera has reported. Its bearings are continuous, so they may pass 360."""

    def __init__(self, geometry: PtzGeometry) -> None:
        self._geometry = geometry
        self.times: deque[float] = deque(maxlen=HISTORY_SIZE)
        self.directions: deque[complex] = deque(maxlen=HISTORY_SIZE)
        self.zooms: deque[float] = deque(maxlen=HISTORY_SIZE)

    def add_position(self, position: PtzPosition, time: float) -> None:
        direction = self._geometry.get_direction(position)
        if self.directions:
            direction = self.directions[-1] + subtract_directions(direction, self.directions[-1])
        self.times.append(time)
        self.directions.append(direction)
        self.zooms.append(position.zoom)

    def interpolate_directions(self, times: ArrayLike) -> NDArray[np.complex128]:
        return np.asarray(np.interp(np.asarray(times, float), self.times, self.directions), complex)

    def interpolate_view(self, time: float) -> View:
        zoom = float(np.interp(time, self.times, self.zooms))
        return View(complex(self.interpolate_directions(time)), self._geometry.get_field_of_view(zoom))

    def measure_rate(self, time: float, interval_seconds: float = 0.2) -> complex:
        """Return the mean rate of turn in the `interval_seconds` before `time`."""
        start, end = self.interpolate_directions([time - interval_seconds, time])
        return complex(end - start) / interval_seconds


class LatencyEstimator:
    """Measures the video's delay relative to the reported positions, from any object that is followed.

    With the wrong latency, the camera's own accelerations appear in the object's path. The estimate is the
    latency that makes the path smoothest, so it needs no texture in the image.
    """

    def __init__(self) -> None:
        self.measured_seconds: float | None = None
        self._costs = np.zeros(len(CANDIDATE_LATENCIES))
        self._samples: deque[tuple[float, complex]] = deque()

    @property
    def latency_seconds(self) -> float:
        return DEFAULT_LATENCY_SECONDS if self.measured_seconds is None else self.measured_seconds

    def discard_samples(self) -> None:
        self._samples.clear()

    def add_sample(self, history: ViewHistory, received_at: float, turn: complex) -> None:
        """Add the object's `turn` from the optical axis, in the frame that arrived at `received_at`."""
        self._samples.append((received_at, turn))
        if received_at - self._samples[0][0] < LATENCY_WINDOW_SECONDS:
            return
        times, turns = (np.array(column) for column in zip(*self._samples, strict=True))
        while self._samples[0][0] < received_at - LATENCY_WINDOW_SECONDS * 2 / 3:
            self._samples.popleft()
        if len(times) < MIN_LATENCY_SAMPLE_COUNT:
            return
        paths = history.interpolate_directions(times[:, None] - CANDIDATE_LATENCIES) + turns[:, None]
        basis = np.linalg.qr(np.vander(times - received_at, 3)).Q
        residuals = (np.abs(paths - basis @ (basis.T @ paths)) ** 2).mean(axis=0) + 1e-6
        if residuals.max() > MIN_LATENCY_CONTRAST * residuals.min():
            self._costs = LATENCY_COST_RETENTION * self._costs + np.log(residuals)
            self.measured_seconds = round(float(CANDIDATE_LATENCIES[self._costs.argmin()]), 2)
