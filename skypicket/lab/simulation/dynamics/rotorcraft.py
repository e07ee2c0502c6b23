"""Multirotor and helicopter flight: a velocity command, a lagging controller, GPS drift and gusts."""

import math

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.dynamics.signals import (
    apply_lag,
    differentiate_signal,
    generate_smooth_noise,
    generate_steps,
    integrate_signal,
    sample_log_uniform,
    sample_sign,
)
from skypicket.lab.simulation.dynamics.trajectory import (
    GRAVITY,
    Conditions,
    Trajectory,
    make_direction_vectors,
)
from skypicket.lab.simulation.shapes.mesh import Float64Array

COMMAND_COUNT = 64  # Commands repeat after this many.
DRAG_PER_SECOND_METRE = 0.14  # The deceleration per unit of airspeed, for an object of 1 m.
ATTITUDE_LAG_SECONDS = 0.12


def simulate_rotorcraft(
    conditions: Conditions,
    rng: Generator,
    velocity_commands: Float64Array,
    *,
    drift_range_metres: tuple[float, float] = (0.03, 0.7),
) -> Trajectory:
    """Return the response to `velocity_commands`, a signal of shape (n, 3) in m/s.

    The position estimate drifts with a standard deviation in `drift_range_metres`; gusts displace the
    airframe until the controller corrects it; and the airframe tilts to accelerate and to oppose drag.
    """
    times = conditions.times
    max_acceleration = rng.uniform(2, 7)
    response_seconds = max(rng.uniform(0.25, 0.8), np.ptp(velocity_commands, axis=0).max() / max_acceleration)
    velocities = apply_lag(apply_lag(velocity_commands, response_seconds), ATTITUDE_LAG_SECONDS)
    drift = generate_smooth_noise(times, rng, correlation_seconds=rng.uniform(2, 6))
    gusts = generate_smooth_noise(times, rng, correlation_seconds=rng.uniform(0.5, 1.2)) * (1, 1, 0.5)
    gust_displacement_metres = (1 + conditions.wind_speed) * sample_log_uniform(rng, 0.003, 0.03)
    positions = (
        integrate_signal(velocities)
        + sample_log_uniform(rng, *drift_range_metres) * drift
        + gust_displacement_metres * gusts
    )
    air_velocities = velocities - conditions.wind - 0.2 * conditions.wind_speed * gusts
    thrust = differentiate_signal(differentiate_signal(positions))
    thrust += DRAG_PER_SECOND_METRE / conditions.size_metres**0.8 * air_velocities
    yaws = _plan_yaw(times, velocities, rng)
    forward_thrust = (thrust * make_direction_vectors(yaws)).sum(axis=1)
    left_thrust = (thrust * make_direction_vectors(yaws + math.pi / 2)).sum(axis=1)
    pitches = -np.arctan(forward_thrust / GRAVITY)
    rolls = -np.arctan(left_thrust / np.hypot(GRAVITY, forward_thrust))
    return Trajectory(positions, np.column_stack([yaws, pitches, rolls]))


def _plan_yaw(times: Float64Array, velocities: Float64Array, rng: Generator) -> Float64Array:
    """Return the direction of travel if there always is one; otherwise a heading with occasional pans."""
    if np.hypot(*velocities[:, :2].T).min() > 2:
        return np.unwrap(np.arctan2(velocities[:, 1], velocities[:, 0]))
    yaw_rates = rng.normal(0, 0.5, COMMAND_COUNT) * (rng.random(COMMAND_COUNT) < 0.25)
    return rng.uniform(0, math.tau) + integrate_signal(generate_steps(times, rng, yaw_rates, (1, 4)))


def _sample_velocities(rng: Generator, speed: float, *, vertical_fraction: float) -> Float64Array:
    """Return `COMMAND_COUNT` velocities in random directions, of about `speed` in m/s."""
    velocities = make_direction_vectors(rng.uniform(0, math.tau, COMMAND_COUNT))
    velocities[:, 2] = rng.normal(0, vertical_fraction, COMMAND_COUNT)
    return speed * velocities


def plan_station_keeping(conditions: Conditions, rng: Generator) -> Trajectory:
    """Hold one position."""
    return simulate_rotorcraft(conditions, rng, np.zeros((len(conditions.times), 3)))


def plan_stop_and_go(conditions: Conditions, rng: Generator) -> Trajectory:
    """Alternate between hovering and moving in a new direction."""
    velocities = _sample_velocities(rng, sample_log_uniform(rng, 0.6, 7), vertical_fraction=0.25)
    velocities[::2] = 0
    return simulate_rotorcraft(conditions, rng, generate_steps(conditions.times, rng, velocities, (1.2, 4.5)))


def plan_piloted_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Follow a pilot's abrupt stick inputs, which are independent on each axis and often centred."""
    speed = sample_log_uniform(rng, 0.6, 6)
    stick_inputs = rng.uniform(-1, 1, (3, COMMAND_COUNT)) * (rng.random((3, COMMAND_COUNT)) < 0.65)
    commands = np.column_stack([generate_steps(conditions.times, rng, row, (0.3, 2)) for row in stick_inputs])
    mean_velocity = _sample_velocities(rng, speed * rng.choice([0, 1]), vertical_fraction=0)[0]
    return simulate_rotorcraft(conditions, rng, commands * (speed, speed, min(speed / 2, 3)) + mean_velocity)


def plan_turns(conditions: Conditions, rng: Generator) -> Trajectory:
    """Fly curves, or orbit a point of interest."""
    speed = sample_log_uniform(rng, 1.5, 12)
    mean_turn_rate = sample_sign(rng) * min(speed / sample_log_uniform(rng, 4, 40), 4 / speed)
    variation = generate_smooth_noise(conditions.times, rng, correlation_seconds=2, axis_count=1)[:, 0]
    turn_rates = mean_turn_rate * (1 + rng.choice([0, 1]) * variation)
    headings = rng.uniform(0, math.tau) + integrate_signal(turn_rates)
    return simulate_rotorcraft(conditions, rng, speed * make_direction_vectors(headings))


def plan_climbs(conditions: Conditions, rng: Generator) -> Trajectory:
    """Climb and descend, with pauses and little horizontal motion."""
    velocities = _sample_velocities(rng, rng.choice([0, rng.uniform(0, 2)]), vertical_fraction=0)
    climb_rates = rng.choice([-0.7, 0, 1], COMMAND_COUNT, p=[0.4, 0.15, 0.45])
    velocities[:, 2] = sample_log_uniform(rng, 0.5, 5) * climb_rates
    return simulate_rotorcraft(conditions, rng, generate_steps(conditions.times, rng, velocities, (2, 8)))


def plan_waypoint_legs(conditions: Conditions, rng: Generator) -> Trajectory:
    """Fly straight legs at a constant speed."""
    velocities = _sample_velocities(rng, sample_log_uniform(rng, 1.5, 15), vertical_fraction=0.04)
    return simulate_rotorcraft(conditions, rng, generate_steps(conditions.times, rng, velocities, (4, 20)))


def plan_helicopter_hover(conditions: Conditions, rng: Generator) -> Trajectory:
    """Hover, or move at a few metres per second, under manual control."""
    velocity = _sample_velocities(rng, rng.choice([0, rng.uniform(1, 8)]), vertical_fraction=0.2)[0]
    commands = np.tile(velocity, (len(conditions.times), 1))
    return simulate_rotorcraft(conditions, rng, commands, drift_range_metres=(0.3, 2))
