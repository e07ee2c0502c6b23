"""Slew to cue in simulated time: a fixed camera's noisy track, the real cue, the controller and a head."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge_node.detection.results import TrackedObject
from edge_node.ptz.controller import PtzController, Velocity
from shared.ptz import PtzAssignment
from skypicket.lab.simulation.camera import SimulatedCamera, compute_geodetic_pose
from skypicket.lab.simulation.flights import Flight, Oscillation, Route
from skypicket.lab.simulation.ptz_head import SimulatedHead
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.triangulation import BearingTrack
from workstation.services.ptz.assignments import MAX_CUE_AGE
from workstation.services.ptz.cue_geometry import build_cue

ORIGIN = (51.5, -0.12)
TICKS_PER_SECOND, TICKS_PER_FRAME, TICKS_PER_MOVE, TICKS_PER_CUE = 60, 4, 6, 15
FIXED_CAMERA = SimulatedCamera(1920, 1080, tilt=math.radians(15), position=(0, 0, 6))
PTZ_CAMERA = SimulatedCamera(1920, 1080, position=(5, 0, 6))
POINTING_ERROR = 1.0  # degrees: the standard deviation of each camera's heading and tilt
START_TIME = -3.0  # The fixed camera has a track from then. The first cue is at 0.
MIN_DETECTED_PIXELS, DETECTION_DELAY_SECONDS, MISS_PROBABILITY = 4, 0.4, 0.1


def plan_flight(rng, *, distance, speed, duration_seconds=12, model=None, size_metres=0.35):
    """Return a weaving flight, on a random course, that is at `distance` from the fixed camera after 2 s."""
    column, row = rng.uniform(0.3, 0.7) * FIXED_CAMERA.width, rng.uniform(0.25, 0.65) * FIXED_CAMERA.height
    ray = FIXED_CAMERA.unproject_pixel(column, row, 1) - FIXED_CAMERA.position
    point = FIXED_CAMERA.position + ray / np.linalg.norm(ray) * distance
    course = rng.choice([0, math.pi]) + rng.uniform(-0.7, 0.7)
    velocity = speed * np.array([math.cos(course), math.sin(course), rng.uniform(-0.03, 0.03)])
    times = np.array([2 * START_TIME, duration_seconds + 1])
    oscillation = Oscillation.create_random(speed / 10, rng)
    route = Route(times, point + np.outer(times - 2, velocity), oscillation, stops_at_waypoints=False)
    return Flight(model, size_metres, route)


class NoisyDetector:
    """Stands in for the pipeline: it reports a flight that has stayed in view, with noise and misses."""

    def __init__(self, flights, rng, **fields):
        self._flights, self._rng = flights, rng
        self._fields = {"label": "unknown", "score": 0.9, "confirmed": False} | fields
        self._visible_since = {}

    def __call__(self, camera, time):
        objects = []
        for index, flight in enumerate(self._flights):
            point = flight.route.get_position_at(time)
            column, row, pixels_per_metre = camera.project_point(point)
            size = pixels_per_metre * flight.size_metres
            if not camera.is_in_view(point) or size < MIN_DETECTED_PIXELS:
                self._visible_since.pop(index, None)
                continue
            since = self._visible_since.setdefault(index, time)
            if time - since >= DETECTION_DELAY_SECONDS and self._rng.random() > MISS_PROBABILITY:
                box = _make_noisy_box(column, row, size, self._rng)
                objects.append(TrackedObject(hash((index, since)), box=box, **self._fields))
        return objects


@dataclass
class Sample:
    """The first flight's true size in the frame that is exposed at `time`, and the node's result."""

    time: float
    is_in_view: bool
    pixels: float
    objects: list


def run_slew_to_cue(
    flight, detect_objects, rng, *, duration_seconds=12, camera=PTZ_CAMERA, head_config=None, controller=None
):
    """Cue a camera, whose home faces up to 60 degrees away, to `flight`. Yield a `Sample` for each frame.

    The fixed camera reports five detections once a second, for as long as the flight is in its view.
    """
    camera = replace(camera, heading=rng.uniform(-1, 1) * math.radians(60))
    head, controller = SimulatedHead(camera, head_config, START_TIME), controller or PtzController()
    latency = head.config.video_latency_seconds
    fixed_pose, mount = _make_noisy_pose(FIXED_CAMERA, rng), _make_noisy_pose(camera, rng)
    tilt_error = rng.normal(0, POINTING_ERROR)
    geometry = head.geometry.model_copy(
        update={
            "heading": mount.heading,
            "elevation_at_min_tilt": -90 + tilt_error,
            "elevation_at_max_tilt": 90 + tilt_error,
        }
    )
    detections = _detect_in_fixed_camera(flight, duration_seconds, latency, rng)
    for tick in range(round(duration_seconds * TICKS_PER_SECOND)):
        now = tick / TICKS_PER_SECOND
        if tick % TICKS_PER_CUE == 0:
            rows, cues = detections[detections[:, 0] <= math.floor(now)], []
            if len(rows) and now - rows[-1, 0] < MAX_CUE_AGE.total_seconds():
                track = BearingTrack.from_detections(1, 1, fixed_pose, rows, is_drone=False, timing_error=0)
                cues = [build_cue("cue", track, mount, point=None, time=now)]
            assignment = PtzAssignment(camera_uid="ptz", geometry=geometry, follow=True, cues=cues)
            controller.apply_assignment(assignment, now)
        if tick % TICKS_PER_MOVE == 0:
            step_controller(controller, head, now)
        if tick % TICKS_PER_FRAME == 0:
            view, point = head.get_camera_at(now - latency), flight.route.get_position_at(now - latency)
            objects = controller.observe_objects(
                detect_objects(view, now - latency), (view.width, view.height), now
            )
            pixels = view.project_point(point)[2] * flight.size_metres
            yield Sample(now - latency, view.is_in_view(point), pixels, objects)


def step_controller(controller, head, now):
    """Do what the node's driver does in one iteration, and return the move."""
    controller.add_position(head.read_position(now), now)
    if move := controller.plan_move(now):
        head.submit_move({"stop": Velocity(0, 0, 0), "home": head.home_position}.get(move, move), now)
    return move


def _make_noisy_pose(camera, rng):
    fields = compute_geodetic_pose(camera, ORIGIN)
    errors = {name: fields[name] + rng.normal(0, POINTING_ERROR) for name in ("heading", "tilt")}
    return CameraPose(**fields | errors | {"heading": errors["heading"] % 360})


def _make_noisy_box(column, row, size, rng):
    width = size * rng.lognormal(0, 0.1)
    x_error, y_error = rng.normal(0, math.hypot(0.5, 0.05 * size), 2)
    return column + x_error - width / 2, row + y_error - width / 4, width, width / 2


def _detect_in_fixed_camera(flight, duration_seconds, latency_seconds, rng):
    rows = []
    for time in np.arange(START_TIME, duration_seconds, 0.2).round(3):
        point = flight.route.get_position_at(time - latency_seconds)
        if time <= 0 or FIXED_CAMERA.is_in_view(point):
            column, row, pixels_per_metre = FIXED_CAMERA.project_point(point)
            box = _make_noisy_box(column, row, pixels_per_metre * flight.size_metres, rng)
            rows.append((time, *box, FIXED_CAMERA.width, FIXED_CAMERA.height))
    return np.array(rows)
