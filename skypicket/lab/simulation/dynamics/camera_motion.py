"""Camera motion, as a signal of view offsets: pixels to the right and down, with shape (n, 2)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.dynamics.signals import (
    apply_lag,
    differentiate_signal,
    generate_smooth_noise,
    generate_steps,
    sample_log_uniform,
)
from skypicket.lab.simulation.shapes.mesh import Float64Array

# Takes the sample times, the offsets that would centre the target, and the image's shorter side in pixels.
CameraMotionPlanner = Callable[[Float64Array, Float64Array, int, Generator], Float64Array]

MAX_LAG_IMAGE_FRACTION = 0.25


def plan_fixed_view(
    times: Float64Array, target_offsets: Float64Array, image_side: int, rng: Generator
) -> Float64Array:
    return np.zeros_like(target_offsets)


def plan_shake(
    times: Float64Array, target_offsets: Float64Array, image_side: int, rng: Generator
) -> Float64Array:
    """Vibrate and sway, like a camera on a mast."""
    vibration = generate_smooth_noise(times, rng, correlation_seconds=rng.uniform(0.04, 0.12), axis_count=2)
    sway = generate_smooth_noise(times, rng, correlation_seconds=rng.uniform(0.2, 1), axis_count=2)
    return sample_log_uniform(rng, 0.15, 1.2) * vibration + sample_log_uniform(rng, 0.3, 3) * sway


def plan_hand_pan(
    times: Float64Array, target_offsets: Float64Array, image_side: int, rng: Generator
) -> Float64Array:
    """Match the target's velocity after a reaction time, with imprecise aim and hand tremor."""
    reaction_seconds = min(rng.uniform(0.4, 1.2), 2 * _compute_max_lag_seconds(target_offsets, image_side))
    delayed_offsets = apply_lag(target_offsets, reaction_seconds)
    aim_error = generate_smooth_noise(times, rng, correlation_seconds=rng.uniform(0.8, 2), axis_count=2)
    return (
        2 * delayed_offsets
        - apply_lag(delayed_offsets, reaction_seconds)
        + image_side * sample_log_uniform(rng, 0.015, 0.09) * aim_error
        + plan_shake(times, target_offsets, image_side, rng)
    )


def plan_pan_tilt(
    times: Float64Array, target_offsets: Float64Array, image_side: int, rng: Generator
) -> Float64Array:
    """Keep the target centred with a lag, either continuously or in discrete moves."""
    lag_seconds = min(sample_log_uniform(rng, 0.08, 1), _compute_max_lag_seconds(target_offsets, image_side))
    if rng.random() < 0.6:
        return apply_lag(target_offsets, lag_seconds)
    move_numbers = generate_steps(
        times, rng, np.arange(len(times), dtype=float), (lag_seconds, 1.5 * lag_seconds)
    )
    return apply_lag(target_offsets[move_numbers.searchsorted(move_numbers)], lag_seconds / 4)


def _compute_max_lag_seconds(target_offsets: Float64Array, image_side: int) -> float:
    max_speed = float(np.abs(differentiate_signal(target_offsets)).max())
    return MAX_LAG_IMAGE_FRACTION * image_side / max(max_speed, 1)
