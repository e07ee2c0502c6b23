"""Predefined scenes for tests and evaluation, and random backgrounds for training."""

import math
from dataclasses import replace

from numpy.random import Generator, default_rng

from edge_node.capture.frame import Image
from skypicket.lab.simulation.background import Background, sample_weather
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.flights import (
    Flight,
    plan_crossing_flight,
    plan_hover_flight,
    plan_swarm_flights,
)
from skypicket.lab.simulation.insects import InsectSwarm
from skypicket.lab.simulation.night import draw_ground_lamps, draw_stars, sample_night_weather
from skypicket.lab.simulation.scene import Scene

SCENE_NAMES = ("empty", "bird", "drone", "swarm", "crowd", "airplane", "helicopter")


def create_scene(
    name: str,
    *,
    seed: int = 0,
    image_size: tuple[int, int] = (640, 360),
    fps: float = 25,
    duration_seconds: float = 6,
    object_size: float = 30,
    drone_count: int = 7,
    thermal: bool = False,
) -> Scene:
    """Return the scene `name`, or raise ValueError if it is not in `SCENE_NAMES`.

    `image_size` is the width and height, and `object_size` an object's typical longest side, in pixels.
    `drone_count` applies to "swarm" and "crowd".
    """
    if name not in SCENE_NAMES:
        raise ValueError(f"unknown scene name {name!r}: choose from {', '.join(SCENE_NAMES)}")
    rng = default_rng(seed)
    camera, background = _generate_camera_and_background(image_size, thermal, rng)
    flights: list[Flight] = []
    if name == "drone":
        flights = [
            plan_hover_flight(camera, rng, object_size=object_size, start_time=0, end_time=duration_seconds)
        ]
    elif name == "swarm":
        flights = plan_swarm_flights(
            drone_count, camera, rng, object_size=object_size, start_time=0, end_time=duration_seconds
        )
    elif name == "crowd":
        mid_times, durations = rng.uniform(0, duration_seconds, drone_count), rng.uniform(15, 50, drone_count)
        flights = [
            plan_crossing_flight(
                "drone",
                camera,
                rng,
                object_size=object_size,
                start_time=mid_time - duration / 2,
                end_time=mid_time + duration / 2,
            )
            for mid_time, duration in zip(mid_times, durations, strict=True)
        ]
    elif name != "empty":
        flights = [
            plan_crossing_flight(
                name, camera, rng, object_size=object_size, start_time=0, end_time=duration_seconds
            )
        ]
    return Scene(camera, background, flights, duration_seconds, fps, seed)


def render_random_background(
    rng: Generator, image_size: tuple[int, int] = (640, 360), thermal: bool = False
) -> Image:
    """Return a BGR image of sky and terrain, with sensor noise and no flying object."""
    camera, background = _generate_camera_and_background(image_size, thermal, rng)
    image = background.render_at(0)
    camera.add_noise(image, rng)
    return image


def render_night_background(rng: Generator, image_size: tuple[int, int] = (640, 360)) -> Image:
    """Return a BGR image of a night sky with stars, lamps on the ground and sensor noise."""
    camera = replace(_generate_camera(image_size, False, rng), noise_std=rng.uniform(1.5, 5))
    image = Background(camera, sample_night_weather(rng), rng).render_at(0)
    draw_stars(image[: int(0.8 * camera.horizon_row)], rng)
    draw_ground_lamps(image, camera.horizon_row, rng)
    camera.add_noise(image, rng)
    return image


def render_insect_background(rng: Generator, *, night: bool) -> Image:
    """Return a random BGR background with insects near the lens, which are bright at `night`."""
    image = render_night_background(rng, (320, 256)) if night else render_random_background(rng, (320, 256))
    InsectSwarm.create_random(rng, illuminated=night, max_count=16)(image, 0, 0)
    return image


def _generate_camera_and_background(
    image_size: tuple[int, int], thermal: bool, rng: Generator
) -> tuple[SimulatedCamera, Background]:
    camera = _generate_camera(image_size, thermal, rng)
    return camera, Background(camera, sample_weather(rng, thermal), rng)


def _generate_camera(image_size: tuple[int, int], thermal: bool, rng: Generator) -> SimulatedCamera:
    base_camera = SimulatedCamera(*image_size, thermal, noise_std=rng.uniform(1, 2.5))
    horizon_below_centre = base_camera.height * rng.uniform(0.28, 0.45)
    return replace(base_camera, tilt=math.atan(horizon_below_centre / base_camera.focal_length))
