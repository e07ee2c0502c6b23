"""The simulator's share of the training data: random tracklets, and backgrounds without any object."""

from numpy.random import Generator

from edge_node.capture.frame import Image
from skypicket.lab.datasets.sprites import Sprite, render_tracklet
from skypicket.lab.simulation.background import render_facade
from skypicket.lab.simulation.distractors import DISTRACTORS
from skypicket.lab.simulation.scenarios import (
    render_insect_background,
    render_night_background,
    render_random_background,
)

KIND_PROBABILITIES = {
    "drone": 0.38,
    "fixed_wing_drone": 0.08,
    "bird": 0.25,
    "bat": 0.02,
    "airplane": 0.15,
    "helicopter": 0.1,
    "balloon": 0.02,
}
THERMAL_PROBABILITY, NIGHT_PROBABILITY = 0.3, 0.12


def render_random_tracklet(rng: Generator, *, frame_count: int, interval_seconds: float) -> list[Sprite]:
    """Return an object of a random kind, by day, at night or in thermal."""
    kind = str(rng.choice(list(KIND_PROBABILITIES), p=list(KIND_PROBABILITIES.values())))
    sensor_selector = rng.random()
    return render_tracklet(
        kind,
        rng,
        frame_count=frame_count,
        interval_seconds=interval_seconds,
        thermal=sensor_selector < THERMAL_PROBABILITY,
        night=sensor_selector > 1 - NIGHT_PROBABILITY,
    )


def render_training_background(index: int, rng: Generator) -> Image:
    """Return a BGR image without an object of any class. `index` cycles through the types of background."""
    match index % 16:
        case 4:
            return render_facade(rng, (320, 256))
        case 2 | 10:
            return render_night_background(rng)
        case 3 | 6 | 14:
            return render_insect_background(rng, night=index % 2 == 0)
    pixels = render_random_background(rng, thermal=index % 8 == 0)
    if index % 4:
        list(DISTRACTORS.values())[index % len(DISTRACTORS)](pixels, rng.uniform(0, 100), 1000 + index)
    return pixels
