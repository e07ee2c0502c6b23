"""Parcels that a drone carries and releases, and their fall with drag."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.dynamics.signals import STEP_SECONDS, interpolate_at, sample_log_uniform
from skypicket.lab.simulation.dynamics.trajectory import GRAVITY
from skypicket.lab.simulation.flights import FlyingObject, Pose
from skypicket.lab.simulation.rendering import ObjectModel
from skypicket.lab.simulation.shapes.mesh import (
    Z_AXIS,
    Float64Array,
    Material,
    Mesh,
    build_pod,
    make_grey,
    sample_saturated_colour,
)

PARCEL_LABEL = "parcel"
FALL_SECONDS = 3.0
TERMINAL_SPEED_RANGE = (9.0, 35.0)  # m/s: from a light bag to a taped telephone
CARDBOARD_COLOUR = (0.25, 0.42, 0.58)


@dataclass(frozen=True)
class ParcelFlight:
    """A parcel at `offset` metres from `carrier` until `release_time`, and then at `fall_positions`."""

    model: ObjectModel
    size_metres: float
    carrier: FlyingObject
    offset: Float64Array
    release_time: float
    fall_positions: Float64Array  # A signal that starts at `release_time`.
    tumble_rates: Float64Array  # Yaw, pitch and roll, in radians per second.

    def is_airborne(self, time: float) -> bool:
        if time < self.release_time:
            return self.carrier.is_airborne(time)
        return time <= self.release_time + (len(self.fall_positions) - 1) * STEP_SECONDS

    def get_pose_at(self, time: float) -> Pose:
        if time < self.release_time:
            return Pose(self.carrier.get_pose_at(time).position + self.offset, 0, 0, 0)
        elapsed_seconds = time - self.release_time
        attitude = (self.tumble_rates * elapsed_seconds).tolist()
        return Pose(interpolate_at(self.fall_positions, elapsed_seconds), *attitude)


def generate_parcel(rng: Generator) -> Mesh:
    """Return a box or a bundle of length 1: black, cardboard, grey, white or coloured, and cold or warm."""
    colours = [
        make_grey(rng.uniform(0.02, 0.2)),
        CARDBOARD_COLOUR,
        make_grey(rng.uniform(0.3, 1)),
        sample_saturated_colour(rng),
    ]
    material = Material(colours[rng.integers(len(colours))], heat=rng.uniform(0.3, 0.9))
    radii = (0.5, rng.uniform(0.3, 0.5), rng.uniform(0.25, 0.45))
    return build_pod((0, 0, 0), radii, material, side_count=int(rng.choice([4, 6])))


def simulate_fall(
    position: Float64Array, velocity: Float64Array, *, wind: Float64Array, terminal_speed: float
) -> Float64Array:
    """Return `FALL_SECONDS` of positions under gravity and quadratic drag. Units are metres and seconds."""
    positions = [position]
    for _ in range(round(FALL_SECONDS / STEP_SECONDS)):
        air_velocity = velocity - wind
        acceleration = -GRAVITY * (Z_AXIS + air_velocity * math.hypot(*air_velocity) / terminal_speed**2)
        positions.append(positions[-1] + (velocity + acceleration * STEP_SECONDS / 2) * STEP_SECONDS)
        velocity = velocity + acceleration * STEP_SECONDS
    return np.array(positions)


def plan_parcel_drop(
    carrier: FlyingObject,
    rng: Generator,
    *,
    release_time: float,
    size_metres: float,
    wind: Float64Array,
    line_metres: float = 0,
) -> ParcelFlight:
    """Return a random parcel that hangs under `carrier`, on a line of `line_metres`, until `release_time`."""
    offset = -(0.1 * carrier.size_metres + 0.3 * size_metres + line_metres) * Z_AXIS
    previous_position, position = (
        carrier.get_pose_at(time).position + offset for time in (release_time - STEP_SECONDS, release_time)
    )
    fall_positions = simulate_fall(
        position,
        (position - previous_position) / STEP_SECONDS,
        wind=wind,
        terminal_speed=sample_log_uniform(rng, *TERMINAL_SPEED_RANGE),
    )
    model = ObjectModel(PARCEL_LABEL, generate_parcel(rng), carrier.model.lighting)
    return ParcelFlight(
        model, size_metres, carrier, offset, release_time, fall_positions, rng.normal(0, 3, 3)
    )
