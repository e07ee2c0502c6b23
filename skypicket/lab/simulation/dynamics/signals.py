"""Random signals and filters. A signal has one row per sample, `STEP_SECONDS` apart from time 0."""

import math

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.shapes.mesh import Float64Array

STEP_SECONDS = 1 / 60
NOISE_WAVE_COUNT = 10


def make_sample_times(duration_seconds: float) -> Float64Array:
    """Return the times of a signal that covers `duration_seconds`."""
    return np.asarray(np.arange(math.ceil(duration_seconds / STEP_SECONDS) + 2) * STEP_SECONDS)


def interpolate_at(signal: Float64Array, time: float) -> Float64Array:
    """Return the row of `signal` at `time`, in seconds. Outside the signal, return its nearest row."""
    position = min(max(time / STEP_SECONDS, 0), len(signal) - 1)
    index = min(int(position), len(signal) - 2)
    return np.asarray(signal[index] + (position - index) * (signal[index + 1] - signal[index]))


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_sign(rng: Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


def generate_smooth_noise(
    times: Float64Array, rng: Generator, *, correlation_seconds: float, axis_count: int = 3
) -> Float64Array:
    """Return stationary noise with unit variance and shape (len(times), axis_count)."""
    frequencies = rng.lognormal(0, 0.6, (axis_count, NOISE_WAVE_COUNT)) / correlation_seconds
    phases = frequencies * times[:, None, None] + rng.uniform(0, math.tau, frequencies.shape)
    return np.asarray(np.sin(phases).sum(axis=2) * math.sqrt(2 / NOISE_WAVE_COUNT))


def generate_steps(
    times: Float64Array, rng: Generator, values: Float64Array, hold_range_seconds: tuple[float, float]
) -> Float64Array:
    """Return a signal that holds each row of `values` in turn, cyclically, from a random phase."""
    hold_seconds = rng.uniform(*hold_range_seconds, int(times[-1] / hold_range_seconds[0]) + 3)
    step_times = hold_seconds.cumsum() - rng.uniform(0, hold_seconds[:2].sum())
    return np.asarray(values[step_times.searchsorted(times) % len(values)], float)


def apply_lag(signal: Float64Array, time_constant_seconds: float) -> Float64Array:
    """Return the response of a first-order low-pass filter that has settled at the first row of `signal`."""
    kernel = np.exp(-np.arange(0, 6 * time_constant_seconds, STEP_SECONDS) / time_constant_seconds)
    response = np.apply_along_axis(np.convolve, 0, signal - signal[0], kernel / kernel.sum())
    return np.asarray(response[: len(signal)] + signal[0])


def integrate_signal(signal: Float64Array) -> Float64Array:
    return signal.cumsum(axis=0) * STEP_SECONDS


def differentiate_signal(signal: Float64Array) -> Float64Array:
    return np.asarray(np.gradient(signal, STEP_SECONDS, axis=0, edge_order=2))
