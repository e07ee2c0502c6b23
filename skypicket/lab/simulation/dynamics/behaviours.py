"""The behaviours of each kind of object, with their probabilities and real sizes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numpy.random import Generator

from skypicket.lab.simulation.dynamics import aircraft, birds, rotorcraft
from skypicket.lab.simulation.dynamics.trajectory import Conditions, Trajectory


class Behaviour(NamedTuple):
    """`probability` is within the kind. A bird has the shape of one of `species_names`."""

    name: str
    probability: float
    plan_trajectory: Callable[[Conditions, Generator], Trajectory]
    size_range_metres: tuple[float, float]
    species_names: Sequence[str] = ()


MULTIROTOR_SIZES, FIXED_WING_SIZES, HELICOPTER_SIZES = (0.3, 1.3), (0.8, 3.0), (9.0, 17.0)

BEHAVIOURS_BY_KIND = {
    "drone": [
        Behaviour("station_keeping", 0.22, rotorcraft.plan_station_keeping, MULTIROTOR_SIZES),
        Behaviour("stop_and_go", 0.2, rotorcraft.plan_stop_and_go, MULTIROTOR_SIZES),
        Behaviour("piloted", 0.2, rotorcraft.plan_piloted_flight, MULTIROTOR_SIZES),
        Behaviour("turning", 0.12, rotorcraft.plan_turns, MULTIROTOR_SIZES),
        Behaviour("climbing", 0.12, rotorcraft.plan_climbs, MULTIROTOR_SIZES),
        Behaviour("waypoint_legs", 0.14, rotorcraft.plan_waypoint_legs, MULTIROTOR_SIZES),
    ],
    "fixed_wing_drone": [
        Behaviour("waypoint_legs", 0.4, aircraft.plan_fixed_wing_legs, FIXED_WING_SIZES),
        Behaviour("orbit", 0.35, aircraft.plan_fixed_wing_orbit, FIXED_WING_SIZES),
        Behaviour("piloted", 0.25, aircraft.plan_fixed_wing_piloted_flight, FIXED_WING_SIZES),
    ],
    "bird": [
        Behaviour(
            "flapping", 0.34, birds.plan_flapping_flight, (0.55, 1.6), ["gull", "crow", "pigeon", "goose"]
        ),
        Behaviour("gliding", 0.24, birds.plan_gliding_flight, (0.7, 1.6), ["gull", "crow", "raptor"]),
        Behaviour("soaring", 0.18, birds.plan_soaring_flight, (1.0, 2.2), ["gull", "raptor"]),
        Behaviour("bounding", 0.1, birds.plan_bounding_flight, (0.22, 0.45), ["crow", "pigeon"]),
        Behaviour("hawking", 0.1, birds.plan_hawking_flight, (0.28, 0.48), ["swallow"]),
        Behaviour("wind_hovering", 0.04, birds.plan_wind_hovering, (0.7, 1.4), ["gull", "raptor"]),
    ],
    "bat": [Behaviour("hawking", 1, birds.plan_hawking_flight, (0.22, 0.45))],
    "airplane": [Behaviour("cruise", 1, aircraft.plan_airplane_cruise, (9, 65))],
    "helicopter": [
        Behaviour("cruise", 0.75, aircraft.plan_helicopter_cruise, HELICOPTER_SIZES),
        Behaviour("hover", 0.25, rotorcraft.plan_helicopter_hover, HELICOPTER_SIZES),
    ],
    "balloon": [Behaviour("drift", 1, aircraft.plan_balloon_drift, (0.5, 3))],
}


def sample_behaviour(kind: str, rng: Generator) -> Behaviour:
    behaviours = BEHAVIOURS_BY_KIND[kind]
    return behaviours[rng.choice(len(behaviours), p=[behaviour.probability for behaviour in behaviours])]
