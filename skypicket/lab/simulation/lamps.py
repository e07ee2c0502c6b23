"""The lights that drones and aircraft show at night: navigation lights, beacons, strobes, landing lights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.shapes.mesh import Colour, Float64Array

RED, GREEN, BLUE, WHITE = (0.24, 0.24, 1.0), (0.4, 1.0, 0.24), (1.0, 0.45, 0.24), (1.0, 1.0, 1.0)
WARM_WHITE = (0.75, 0.93, 1.0)

# Longer than a real flash, because a frame records any flash within its exposure.
FLASH_SECONDS = 0.09


@dataclass(frozen=True)
class Lamp:
    """A point light. `position` and `glare_radius`, the standard deviation of its image, are in mesh units.

    It is on for `on_seconds` of every `period_seconds`. With `is_forward_beam` it is visible only from ahead.
    """

    position: Float64Array
    colour: Colour
    glare_radius: float
    period_seconds: float = 1
    on_seconds: float = 1
    time_offset_seconds: float = 0
    is_forward_beam: bool = False

    def get_intensity_at(self, time: float, view_matrix: Float64Array) -> float:
        """Return the intensity, from 0 to 1, at `time` for a camera with `view_matrix`."""
        if (time + self.time_offset_seconds) % self.period_seconds >= self.on_seconds:
            return 0
        return max(float(view_matrix[2, 0]), 0) ** 2 if self.is_forward_beam else 1


# Takes the mesh's vertices, with shape (n, 3).
LampGenerator = Callable[[Float64Array, Generator], list[Lamp]]


def generate_multirotor_lamps(vertices: Float64Array, rng: Generator) -> list[Lamp]:
    """Return LEDs under the arms, of which the rear pair may blink, and an optional strobe and spotlight."""
    x, y, _ = 0.55 * vertices.max(axis=0)
    radius = rng.uniform(0.03, 0.1)
    colour_pairs = [(RED, GREEN), (RED, GREEN), (GREEN, RED), (WHITE, RED), (GREEN, GREEN), (BLUE, RED)]
    front_colour, rear_colour = colour_pairs[rng.integers(len(colour_pairs))]
    period = rng.uniform(0.5, 2)
    rear_on_seconds = period * rng.choice([0.2, 0.5, 1])
    lamps = []
    for side in (-1, 1):
        lamps += [
            Lamp(np.array([x, side * y, -0.03]), front_colour, radius),
            Lamp(np.array([-x, side * y, -0.03]), rear_colour, radius, period, rear_on_seconds),
        ]
    if rng.random() < 0.45:
        lamps += _generate_strobes([np.array([0, 0, 0.08])], WHITE, radius * rng.uniform(1.3, 2.2), rng)
    if rng.random() < 0.15:
        lamps.append(Lamp(np.array([0, 0, -0.08]), WHITE, radius * rng.uniform(1.2, 2)))
    return lamps


def generate_fixed_wing_drone_lamps(vertices: Float64Array, rng: Generator) -> list[Lamp]:
    """Return wingtip navigation lights and, in most cases, a central strobe."""
    radius = rng.uniform(0.03, 0.08)
    strobes = _generate_strobes([np.zeros(3)], WHITE, 1.7 * radius, rng) if rng.random() < 0.6 else []
    return _build_navigation_lights(vertices[vertices[:, 1].argmax()], radius) + strobes


def generate_airplane_lamps(vertices: Float64Array, rng: Generator) -> list[Lamp]:
    """Return navigation lights, wingtip strobes, a red beacon and, in most cases, a landing light."""
    return _generate_crewed_aircraft_lamps(vertices, vertices[vertices[:, 1].argmax()], rng)


def generate_helicopter_lamps(vertices: Float64Array, rng: Generator) -> list[Lamp]:
    """Return an airplane's lights, with those of the wingtips on the sides of the cabin."""
    return _generate_crewed_aircraft_lamps(vertices, np.array([0, 0.08, 0]), rng)


def _generate_crewed_aircraft_lamps(
    vertices: Float64Array, left_position: Float64Array, rng: Generator
) -> list[Lamp]:
    radius = rng.uniform(0.022, 0.06)
    lamps = [
        *_build_navigation_lights(left_position, radius),
        Lamp(np.array([vertices[:, 0].min(), 0, 0.03]), WHITE, radius),
        *_generate_strobes([left_position, left_position * (1, -1, 1)], WHITE, 1.8 * radius, rng),
        *_generate_strobes([np.array([0, 0, -0.06])], RED, 1.5 * radius, rng),
    ]
    if rng.random() < 0.65:
        lamps.append(
            Lamp(np.array([0.15, 0, -0.05]), WARM_WHITE, radius * rng.uniform(2, 4), is_forward_beam=True)
        )
    return lamps


def _build_navigation_lights(left_position: Float64Array, radius: float) -> list[Lamp]:
    return [Lamp(left_position, RED, radius), Lamp(left_position * (1, -1, 1), GREEN, radius)]


def _generate_strobes(
    positions: list[Float64Array], colour: Colour, radius: float, rng: Generator
) -> list[Lamp]:
    """Return lamps that flash together, 40 to 100 times a minute."""
    period, time_offset = 60 / rng.uniform(40, 100), rng.uniform(0, 2)
    return [Lamp(position, colour, radius, period, FLASH_SECONDS, time_offset) for position in positions]
