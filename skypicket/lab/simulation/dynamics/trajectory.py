"""Trajectories, the wind, and the flight model that everything with wings shares."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.dynamics.signals import generate_smooth_noise, integrate_signal
from skypicket.lab.simulation.shapes.mesh import Float64Array

GRAVITY = 9.81
MEDIAN_WIND_SPEED = 3.0  # m/s
MAX_WIND_SPEED = 9.0


@dataclass(frozen=True)
class Trajectory:
    """Signals of shape (n, 3): `positions` in metres east, north and up, and yaw, pitch and roll in radians.

    `flap_strength` and `wing_extension`, from 0 to 1, are signals of shape (n,) or constants, for birds.
    """

    positions: Float64Array
    attitudes: Float64Array
    flap_strength: Float64Array | float = 1
    wing_extension: Float64Array | float = 1


@dataclass(frozen=True)
class Conditions:
    """A planner's inputs: the sample `times`, the `wind` vector in m/s and the object's size."""

    times: Float64Array
    wind: Float64Array
    size_metres: float

    @property
    def wind_speed(self) -> float:
        return math.hypot(*self.wind)


def sample_wind(rng: Generator) -> Float64Array:
    """Return a horizontal wind vector in m/s, with a Weibull-distributed speed."""
    speed = min(MEDIAN_WIND_SPEED / math.sqrt(math.log(2)) * rng.weibull(2), MAX_WIND_SPEED)
    return np.asarray(speed * make_direction_vectors(rng.uniform(0, math.tau, 1))[0])


def make_direction_vectors(headings: Float64Array) -> Float64Array:
    """Return horizontal unit vectors, shape (n, 3), for `headings` in radians anticlockwise from east."""
    return np.column_stack([np.cos(headings), np.sin(headings), np.zeros(len(headings))])


def simulate_winged_flight(
    conditions: Conditions,
    rng: Generator,
    *,
    airspeed: Float64Array | float,
    turn_rate: Float64Array | float,
    climb_rate: Float64Array | float,
    gust_response: float,
) -> Trajectory:
    """Return a flight with coordinated turns that drifts with the wind, from a random heading.

    `airspeed` and `climb_rate` are in m/s, and `turn_rate` in radians per second, positive to the left.
    `gust_response`, from 0 to 1, is the fraction of the gusts' velocity that the object acquires.
    """
    times = conditions.times
    airspeed, turn_rate, climb_rate, _ = np.broadcast_arrays(airspeed, turn_rate, climb_rate, times)
    headings = rng.uniform(0, math.tau) + integrate_signal(turn_rate)
    gust_speed = gust_response * (0.1 + 0.15 * conditions.wind_speed)
    gusts = gust_speed * generate_smooth_noise(times, rng, correlation_seconds=0.8)
    velocities = airspeed[:, None] * make_direction_vectors(headings) + conditions.wind + gusts
    velocities[:, 2] += climb_rate
    attitudes = np.column_stack(
        [headings, np.arctan2(climb_rate, airspeed), -np.arctan(airspeed * turn_rate / GRAVITY)]
    )
    return Trajectory(integrate_signal(velocities), attitudes + gusts * (0.05, 0.05, 0.2))
