"""The flight of birds and bats. `Conditions.size_metres` is the wingspan."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.dynamics.signals import (
    apply_lag,
    generate_smooth_noise,
    generate_steps,
    integrate_signal,
    interpolate_at,
    sample_log_uniform,
    sample_sign,
)
from skypicket.lab.simulation.dynamics.trajectory import (
    GRAVITY,
    Conditions,
    Trajectory,
    simulate_winged_flight,
)
from skypicket.lab.simulation.shapes.birds import Bird
from skypicket.lab.simulation.shapes.mesh import Z_AXIS, Float64Array, Mesh


@dataclass(frozen=True)
class FlyingBird:
    """A bird whose wings follow `wing_states`: a signal of phase, flap strength and wing extension."""

    bird: Bird
    wing_states: Float64Array

    def get_mesh_at(self, time: float) -> Mesh:
        return self.bird.build_mesh(*interpolate_at(self.wing_states, time).tolist())


def add_wing_beat(
    bird: Bird, trajectory: Trajectory, conditions: Conditions, rng: Generator
) -> tuple[FlyingBird, Trajectory]:
    """Return `bird` flapping as `trajectory` requires, and `trajectory` with the body's vertical oscillation.

    The frequency falls with the wingspan: about 13 Hz at 0.25 m, and 4 Hz at 1 m.
    """
    radians_per_second = math.tau * 4 * conditions.size_metres**-0.85 * rng.uniform(0.85, 1.2)
    phases = radians_per_second * conditions.times + rng.uniform(0, math.tau)
    wing_states = np.column_stack(
        np.broadcast_arrays(phases, trajectory.flap_strength, trajectory.wing_extension)
    )
    # The lift varies by about the bird's weight, and the body rises as the wings descend.
    heights = -GRAVITY / radians_per_second**2 * wing_states[:, 1] * np.sin(phases)
    positions = trajectory.positions + np.outer(heights, Z_AXIS)
    return FlyingBird(bird, wing_states), replace(trajectory, positions=positions)


def _simulate_bird(
    conditions: Conditions,
    rng: Generator,
    *,
    manoeuvre_acceleration: float,
    manoeuvre_seconds: float = 1.5,
    speed_factor: float = 1,
    turn_radius: float = math.inf,
    climb_rate: Float64Array | float = 0,
) -> Trajectory:
    """Return a flight with random manoeuvres of `manoeuvre_acceleration` (standard deviation, in m/s²)."""
    airspeed = speed_factor * rng.uniform(9, 15) * conditions.size_metres**0.2
    forward, lateral, vertical = generate_smooth_noise(
        conditions.times, rng, correlation_seconds=manoeuvre_seconds
    ).T
    speed_variation = min(0.3 * manoeuvre_acceleration * manoeuvre_seconds, 0.2 * airspeed)
    return simulate_winged_flight(
        conditions,
        rng,
        airspeed=airspeed + speed_variation * forward,
        turn_rate=airspeed / turn_radius + manoeuvre_acceleration / airspeed * lateral,
        climb_rate=climb_rate + speed_variation * vertical,
        gust_response=0.5,
    )


def plan_flapping_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Flap continuously, on a course that is nearly straight or that meanders."""
    return _simulate_bird(
        conditions, rng, manoeuvre_acceleration=sample_log_uniform(rng, 0.2, 3), climb_rate=rng.normal(0, 0.4)
    )


def plan_gliding_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Sink in long glides, and climb in bursts of flapping."""
    flap_pattern = np.roll([1.0, 0, 0], rng.integers(3))
    flap_strength = apply_lag(generate_steps(conditions.times, rng, flap_pattern, (0.8, 3.5)), 0.12)
    trajectory = _simulate_bird(
        conditions,
        rng,
        manoeuvre_acceleration=sample_log_uniform(rng, 0.3, 3),
        speed_factor=0.85,
        climb_rate=apply_lag(1.6 * flap_strength - 0.8, 0.6),
    )
    return replace(trajectory, flap_strength=flap_strength)


def plan_soaring_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Circle without flapping in a thermal that drifts with the wind."""
    trajectory = _simulate_bird(
        conditions,
        rng,
        manoeuvre_acceleration=rng.uniform(0.3, 1.2),
        speed_factor=0.7,
        turn_radius=sample_sign(rng) * rng.uniform(10, 35),
        climb_rate=rng.uniform(0, 2),
    )
    return replace(trajectory, flap_strength=0)


def plan_bounding_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Alternate between bursts of flapping and ballistic arcs with folded wings."""
    period_seconds, flapping_fraction = rng.uniform(0.5, 1.2), rng.uniform(0.45, 0.65)
    cycle_fractions = (conditions.times / period_seconds + rng.random()) % 1
    peak_climb_rate = 0.8 * GRAVITY * (1 - flapping_fraction) * period_seconds / 2
    climb_rate = peak_climb_rate * np.interp(cycle_fractions, [0, flapping_fraction, 1], [-1, 1, -1])
    trajectory = _simulate_bird(
        conditions, rng, manoeuvre_acceleration=sample_log_uniform(rng, 0.3, 2), climb_rate=climb_rate
    )
    flap_strength = apply_lag((cycle_fractions < flapping_fraction).astype(float), 0.03)
    return replace(trajectory, flap_strength=flap_strength, wing_extension=0.15 + 0.85 * flap_strength)


def plan_hawking_flight(conditions: Conditions, rng: Generator) -> Trajectory:
    """Chase insects with sharp turns and dives, as swallows and bats do."""
    return _simulate_bird(
        conditions,
        rng,
        manoeuvre_acceleration=rng.uniform(4, 11),
        manoeuvre_seconds=rng.uniform(0.3, 0.9),
        speed_factor=rng.uniform(0.5, 1),
    )


def plan_wind_hovering(conditions: Conditions, rng: Generator) -> Trajectory:
    """Face the wind and stay nearly stationary, as kestrels and gulls do."""
    times, (wind_east, wind_north, _) = conditions.times, conditions.wind
    velocities = sample_log_uniform(rng, 0.2, 1.5) * generate_smooth_noise(
        times, rng, correlation_seconds=1.5
    )
    attitudes = generate_smooth_noise(times, rng, correlation_seconds=0.35) * (0.15, 0.1, 0.2)
    attitudes += (math.atan2(-wind_north, -wind_east), 0.3, 0)
    # In a light wind it cannot stay aloft without flapping.
    flap_pattern = np.array([1.0, conditions.wind_speed < 4, conditions.wind_speed < 6])
    flap_strength = apply_lag(generate_steps(times, rng, flap_pattern, (0.8, 2.5)), 0.12)
    return Trajectory(integrate_signal(velocities), attitudes, flap_strength)
