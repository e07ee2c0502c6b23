"""The flight of airplanes, cruising helicopters, fixed-wing drones and balloons."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.dynamics.signals import (
    apply_lag,
    generate_smooth_noise,
    generate_steps,
    integrate_signal,
    sample_sign,
)
from skypicket.lab.simulation.dynamics.trajectory import (
    GRAVITY,
    Conditions,
    Trajectory,
    simulate_winged_flight,
)
from skypicket.lab.simulation.shapes.mesh import Float64Array


def _compute_turn_rate(bank_radians: Float64Array, airspeed: float) -> Float64Array:
    return np.asarray(GRAVITY * np.tan(bank_radians) / airspeed)


def _simulate_crewed_flight(conditions: Conditions, rng: Generator, airspeed: float) -> Trajectory:
    """Return a straight flight or a gentle turn, on a constant slope of at most 7 degrees."""
    banks = rng.uniform(-0.4, 0.4, 8) * (rng.random(8) < 0.3)
    bank = apply_lag(generate_steps(conditions.times, rng, banks, (10, 40)), 2)
    return simulate_winged_flight(
        conditions,
        rng,
        airspeed=airspeed,
        turn_rate=_compute_turn_rate(bank, airspeed),
        climb_rate=airspeed * rng.choice([0, 0, -0.05, rng.uniform(0, 0.12)]),
        gust_response=2 / conditions.size_metres,
    )


def plan_airplane_cruise(conditions: Conditions, rng: Generator) -> Trajectory:
    """Fly at 25 to 250 m/s, faster for a larger airplane."""
    airspeed = min(max(conditions.size_metres * rng.uniform(1.3, 5.5), 25), 250)
    return _simulate_crewed_flight(conditions, rng, airspeed)


def plan_helicopter_cruise(conditions: Conditions, rng: Generator) -> Trajectory:
    """Fly at 12 to 70 m/s, with the nose lowered."""
    airspeed = rng.uniform(12, 70)
    trajectory = _simulate_crewed_flight(conditions, rng, airspeed)
    return replace(trajectory, attitudes=trajectory.attitudes * (1, 0, 1) - (0, 0.0015 * airspeed, 0))


def _simulate_fixed_wing_drone(
    conditions: Conditions, rng: Generator, bank_commands: Float64Array, climb_commands: Float64Array
) -> Trajectory:
    airspeed = rng.uniform(11, 22) * conditions.size_metres**0.25
    return simulate_winged_flight(
        conditions,
        rng,
        airspeed=airspeed,
        turn_rate=_compute_turn_rate(apply_lag(bank_commands, 0.4), airspeed),
        climb_rate=apply_lag(climb_commands, 0.8),
        gust_response=0.6,
    )


def plan_fixed_wing_legs(conditions: Conditions, rng: Generator) -> Trajectory:
    """Fly level, straight legs, joined by banked turns."""
    banks = rng.choice([-1, 1], 24) * rng.uniform(0.35, 0.7, 24) * (np.arange(24) % 3 == 2)
    bank_commands = generate_steps(conditions.times, rng, np.roll(banks, rng.integers(3)), (3, 7))
    return _simulate_fixed_wing_drone(conditions, rng, bank_commands, 0 * bank_commands)


def plan_fixed_wing_orbit(conditions: Conditions, rng: Generator) -> Trajectory:
    """Circle at a constant bank angle."""
    bank_commands = np.full(len(conditions.times), sample_sign(rng) * rng.uniform(0.25, 0.7))
    return _simulate_fixed_wing_drone(conditions, rng, bank_commands, 0 * bank_commands)


def plan_fixed_wing_piloted_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Follow a pilot's stick inputs."""
    return _simulate_fixed_wing_drone(
        conditions,
        rng,
        generate_steps(conditions.times, rng, rng.uniform(-0.9, 0.9, 32), (0.7, 3)),
        generate_steps(conditions.times, rng, rng.normal(0, 2, 32), (1, 3)),
    )


def plan_balloon_drift(conditions: Conditions, rng: Generator) -> Trajectory:
    """Drift with the wind and its eddies, rising and swaying."""
    times = conditions.times
    eddies = (0.05 + 0.1 * conditions.wind_speed) * generate_smooth_noise(times, rng, correlation_seconds=2.5)
    velocities = conditions.wind + eddies + np.array([0, 0, rng.uniform(-0.3, 3)])
    sway = rng.uniform(0.05, 0.3) * generate_smooth_noise(times, rng, correlation_seconds=0.4)
    return Trajectory(integrate_signal(velocities), sway + np.array([rng.uniform(0, math.tau), 0, 0]))
