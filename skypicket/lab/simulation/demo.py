"""The demo's scene: two cameras with overlapping views of a bird, a drone with a parcel and a swarm."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import default_rng

from edge_node.capture.frame import Frame
from skypicket.lab.simulation.background import FAIR_WEATHER, Background
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.flights import (
    Flight,
    FlyingObject,
    plan_crossing_flight,
    plan_hover_flight,
    plan_swarm_flights,
)
from skypicket.lab.simulation.parcels import plan_parcel_drop
from skypicket.lab.simulation.scene import Scene

DEMO_LOOP_SECONDS = 122
DEMO_FPS = 15
DEMO_ORIGIN = (0.0, 0.0)  # In the open sea, so that no simulated drone is mapped to a real site.
_BASE_CAMERA = SimulatedCamera(
    1280, 720, field_of_view=math.radians(24), tilt=math.radians(5), position=(0, 0, 8)
)
DEMO_CAMERAS = {
    "West mast": replace(_BASE_CAMERA, heading=math.radians(13)),
    "East mast": replace(_BASE_CAMERA, heading=math.radians(-13), position=(25, 0, 8)),
}


def stream_demo_frames(camera_name: str, started_at: float) -> Iterator[Frame]:
    """Yield the frames of `camera_name` in real time, repeating every `DEMO_LOOP_SECONDS`.

    `started_at` is a `time.monotonic()` value, which synchronises cameras in different processes.
    """
    scene, loop_index = create_demo_scene(camera_name), 0
    first_index = index = math.ceil((time.monotonic() - started_at) * DEMO_FPS)
    while True:
        scene_time = index / DEMO_FPS
        if scene_time // DEMO_LOOP_SECONDS > loop_index:
            loop_index = int(scene_time // DEMO_LOOP_SECONDS)
            scene = replace(scene, flights=plan_demo_objects(start_time=loop_index * DEMO_LOOP_SECONDS))
        frame = Frame.from_bgr(
            scene.render_frame(scene_time).image, index - first_index, (index - first_index) / DEMO_FPS
        )
        time.sleep(max(started_at + scene_time - time.monotonic(), 0))
        yield replace(frame, received_at=started_at + scene_time)
        # Skip frames to stay within one second of real time.
        index = max(index + 1, math.floor((time.monotonic() - started_at - 1) * DEMO_FPS))


def create_demo_scene(camera_name: str) -> Scene:
    """Return the first loop as seen by `camera_name`, a key of `DEMO_CAMERAS`."""
    camera, seed = DEMO_CAMERAS[camera_name], list(DEMO_CAMERAS).index(camera_name)
    background = Background(camera, FAIR_WEATHER, default_rng(seed + 1))
    return Scene(camera, background, plan_demo_objects(start_time=0), DEMO_LOOP_SECONDS, DEMO_FPS, seed)


def plan_demo_objects(start_time: float) -> list[FlyingObject]:
    """Return the flights of the loop that begins at `start_time`, and its first drone's parcel."""
    flights = plan_demo_flights(start_time)
    drone = next(flight for flight in flights if flight.model.label == "drone")
    parcel = plan_parcel_drop(
        drone, default_rng(3), release_time=start_time + 26.2, size_metres=0.13, wind=np.zeros(3)
    )
    return [*flights, parcel]


def plan_demo_flights(start_time: float) -> list[Flight]:
    """Return the flights of the loop that begins at `start_time`, in seconds."""
    camera = DEMO_CAMERAS["West mast"]
    # The first bird gives a new user time to sign in before the first alarm.
    # The gaps between drones exceed the 30 s correlation window, so each incursion has its own alarm.
    flights = [
        plan_crossing_flight(
            "bird", camera, default_rng(1), object_size=30, start_time=start_time, end_time=start_time + 15
        ),
        plan_hover_flight(
            camera, default_rng(11), object_size=34, start_time=start_time + 15, end_time=start_time + 35
        ),
        plan_crossing_flight(
            "airplane",
            camera,
            default_rng(3),
            object_size=56,
            start_time=start_time + 36,
            end_time=start_time + 58,
        ),
        plan_crossing_flight(
            "bird",
            camera,
            default_rng(4),
            object_size=28,
            start_time=start_time + 56,
            end_time=start_time + 67,
        ),
        *plan_swarm_flights(
            7, camera, default_rng(5), object_size=26, start_time=start_time + 68, end_time=start_time + 88
        ),
        plan_crossing_flight(
            "bird",
            camera,
            default_rng(6),
            object_size=32,
            start_time=start_time + 100,
            end_time=start_time + 112,
        ),
    ]
    return [_extend_route_out_of_view(flight) for flight in flights]


def _extend_route_out_of_view(flight: Flight) -> Flight:
    """Return `flight` with its first and last legs extended beyond every camera's view."""
    waypoints = flight.route.waypoints.copy()
    for end_index, step in ((0, waypoints[0] - waypoints[1]), (-1, waypoints[-1] - waypoints[-2])):
        while any(
            camera.is_in_view(waypoints[end_index], margin_metres=flight.size_metres)
            for camera in DEMO_CAMERAS.values()
        ):
            waypoints[end_index] += step / 20
    return replace(flight, route=replace(flight.route, waypoints=waypoints))
