"""Flight paths: an object's position at any time, and the attitude that follows from its motion."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.dynamics.signals import STEP_SECONDS, interpolate_at
from skypicket.lab.simulation.dynamics.trajectory import GRAVITY
from skypicket.lab.simulation.rendering import (
    ObjectModel,
    build_view_matrix,
    compute_projected_size,
    generate_object_model,
)
from skypicket.lab.simulation.shapes.mesh import Float64Array

DRAG_PER_SECOND = 0.5
MAX_TILT_RADIANS = 0.5
FINITE_DIFFERENCE_SECONDS = 0.05

SIZE_METRES_BY_LABEL = {"drone": 0.6, "bird": 1.0, "airplane": 30.0, "helicopter": 12.0}
TRANSIT_SECONDS = 3.5
HOVER_CYCLE_SECONDS = 3.5


@dataclass(frozen=True)
class Oscillation:
    """A smooth position perturbation: a sum of sine waves, with one row per wave and one column per axis."""

    amplitudes_metres: Float64Array
    radians_per_second: Float64Array
    phases: Float64Array

    @classmethod
    def create_random(cls, amplitude_metres: float, rng: np.random.Generator) -> Oscillation:
        frequencies = rng.uniform(0.7, 1.3, (2, 3)) * [[0.7], [1.9]]
        return cls(
            amplitude_metres * np.array([[0.75], [0.25]]), frequencies, rng.uniform(0, 2 * np.pi, (2, 3))
        )

    def get_offset_at(self, time: float) -> Float64Array:
        """Return the x, y and z offset in metres at `time`, in seconds."""
        return np.asarray(
            (self.amplitudes_metres * np.sin(self.radians_per_second * time + self.phases)).sum(axis=0)
        )


@dataclass(frozen=True)
class Route:
    """`waypoints` of shape (n, 3) in metres, reached at `times` in seconds.

    With `stops_at_waypoints`, the object decelerates to a stop at each; otherwise it has constant speed
    between them.
    """

    times: Float64Array
    waypoints: Float64Array
    oscillation: Oscillation
    stops_at_waypoints: bool

    def get_position_at(self, time: float) -> Float64Array:
        """Return the world position in metres at `time`, including the oscillation."""
        leg_index = min(max(int(self.times.searchsorted(time)) - 1, 0), len(self.times) - 2)
        progress = (time - self.times[leg_index]) / (self.times[leg_index + 1] - self.times[leg_index])
        if self.stops_at_waypoints:
            progress = min(max(progress, 0), 1)
            # Minimum-jerk interpolation, so that the tilt is also continuous.
            progress = progress**3 * (10 - 15 * progress + 6 * progress**2)
        return np.asarray(
            self.waypoints[leg_index] * (1 - progress)
            + self.waypoints[leg_index + 1] * progress
            + self.oscillation.get_offset_at(time)
        )


@dataclass(frozen=True)
class Pose:
    """A world position in metres and an attitude in radians, as `build_rotation_matrix` takes it."""

    position: Float64Array
    yaw: float
    pitch: float
    roll: float


class FlyingObject(Protocol):
    """What a scene needs to draw an object."""

    @property
    def model(self) -> ObjectModel: ...

    @property
    def size_metres(self) -> float: ...

    def is_airborne(self, time: float) -> bool: ...

    def get_pose_at(self, time: float) -> Pose: ...


@dataclass(frozen=True)
class Flight:
    """One object on one route.

    With a `heading`, in radians, it is a multirotor: it faces that direction and tilts to accelerate. Without
    one, it points along its velocity and banks into turns.
    """

    model: ObjectModel
    size_metres: float
    route: Route
    heading: float | None = None

    def is_airborne(self, time: float) -> bool:
        return bool(self.route.times[0] <= time <= self.route.times[-1])

    def get_pose_at(self, time: float) -> Pose:
        """Return the pose at `time`, with the attitude derived from the route's velocity and acceleration."""
        previous_position, position, next_position = (
            self.route.get_position_at(time + step)
            for step in (-FINITE_DIFFERENCE_SECONDS, 0, FINITE_DIFFERENCE_SECONDS)
        )
        velocity = (next_position - previous_position) / (2 * FINITE_DIFFERENCE_SECONDS)
        acceleration = (next_position - 2 * position + previous_position) / FINITE_DIFFERENCE_SECONDS**2
        if self.heading is None:
            yaw = math.atan2(velocity[1], velocity[0])
            climb_angle = math.atan2(velocity[2], math.hypot(velocity[0], velocity[1]))
            return Pose(position, yaw, climb_angle, -_compute_tilt(acceleration, yaw + math.pi / 2))
        yaw = self.heading + 0.3 * math.sin(0.4 * time)
        thrust = acceleration + DRAG_PER_SECOND * velocity
        return Pose(position, yaw, -_compute_tilt(thrust, yaw), -_compute_tilt(thrust, yaw + math.pi / 2))


@dataclass(frozen=True)
class SampledFlight:
    """One object whose `positions` and `attitudes` are the signals of a `Trajectory`."""

    model: ObjectModel
    size_metres: float
    positions: Float64Array
    attitudes: Float64Array

    @property
    def duration_seconds(self) -> float:
        return (len(self.positions) - 1) * STEP_SECONDS

    def is_airborne(self, time: float) -> bool:
        return 0 <= time <= self.duration_seconds

    def get_pose_at(self, time: float) -> Pose:
        return Pose(interpolate_at(self.positions, time), *interpolate_at(self.attitudes, time).tolist())


def _compute_tilt(acceleration: Float64Array, direction: float) -> float:
    """Return the tilt towards `direction` that produces `acceleration`, saturating at `MAX_TILT_RADIANS`."""
    component = acceleration[0] * math.cos(direction) + acceleration[1] * math.sin(direction)
    return MAX_TILT_RADIANS * math.tanh(component / GRAVITY / MAX_TILT_RADIANS)


def plan_crossing_flight(
    label: str,
    camera: SimulatedCamera,
    rng: Generator,
    *,
    object_size: float,
    start_time: float,
    end_time: float,
) -> Flight:
    """Return a flight of a `label` object across the image at constant speed. `object_size` is in pixels."""
    model, size_metres = generate_object_model(label, rng), SIZE_METRES_BY_LABEL[label]
    first_row = rng.uniform(0.25, 0.55) * _get_sky_height(camera)
    rows = first_row, first_row + rng.uniform(-0.12, 0.12) * _get_sky_height(camera)
    columns = rng.permutation([-2 * object_size, camera.width + 2 * object_size])
    scale = _compute_pixels_per_metre(
        model, object_size, heading=0, elevation=_compute_elevation(camera, first_row)
    )
    scales = scale * rng.permutation([0.92, 1.08])
    waypoints = np.array(
        [camera.unproject_pixel(*projection) for projection in zip(columns, rows, scales, strict=True)]
    )
    oscillation = Oscillation.create_random(size_metres * (0.5 if label == "bird" else 0.02), rng)
    return Flight(
        model,
        size_metres,
        Route(np.array([start_time, end_time]), waypoints, oscillation, stops_at_waypoints=False),
    )


def plan_hover_flight(
    camera: SimulatedCamera, rng: Generator, *, object_size: float, start_time: float, end_time: float
) -> Flight:
    """Return the flight of a drone that arrives, moves between hover positions, and leaves."""
    model, heading = generate_object_model("drone", rng), rng.uniform(0, 2 * math.pi)
    times, pixel_positions = _plan_hover_waypoints(
        camera,
        rng,
        start_time,
        end_time,
        max_offset_pixels=min(4 * object_size, 0.25 * camera.width),
        margin_pixels=1.5 * object_size,
    )
    scale = _compute_pixels_per_metre(
        model, object_size, heading, _compute_elevation(camera, pixel_positions[1][1])
    )
    route = Route(
        times,
        _unproject_pixels(camera, pixel_positions, scale),
        Oscillation.create_random(0.08, rng),
        stops_at_waypoints=True,
    )
    return Flight(model, SIZE_METRES_BY_LABEL["drone"], route, heading)


def plan_swarm_flights(
    drone_count: int,
    camera: SimulatedCamera,
    rng: Generator,
    *,
    object_size: float,
    start_time: float,
    end_time: float,
) -> list[Flight]:
    """Return hover flights of identical drones, each oscillating about its position in one formation."""
    model, heading = generate_object_model("drone", rng), rng.uniform(0, 2 * math.pi)
    offsets = _compute_formation_offsets(drone_count, camera, object_size) + rng.normal(
        0, 0.12 * object_size, (drone_count, 2)
    )
    margin_pixels = float(np.abs(offsets[:, 0]).max()) + 2 * object_size
    times, pixel_positions = _plan_hover_waypoints(
        camera,
        rng,
        start_time,
        end_time,
        max_offset_pixels=min(3 * object_size, 0.08 * camera.width),
        margin_pixels=margin_pixels,
    )
    scale = _compute_pixels_per_metre(
        model, object_size, heading, _compute_elevation(camera, pixel_positions[1][1])
    )
    flights = []
    for offset in offsets:
        waypoints = _unproject_pixels(camera, pixel_positions + offset, scale * rng.uniform(0.92, 1.08))
        route = Route(times, waypoints, Oscillation.create_random(0.2, rng), stops_at_waypoints=True)
        flights.append(Flight(model, SIZE_METRES_BY_LABEL["drone"], route, heading + rng.normal(0, 0.25)))
    return flights


def _plan_hover_waypoints(
    camera: SimulatedCamera,
    rng: Generator,
    start_time: float,
    end_time: float,
    *,
    max_offset_pixels: float,
    margin_pixels: float,
) -> tuple[Float64Array, Float64Array]:
    """Return the times and the pixel positions. Each hover position is listed twice: arrival and departure.

    Hover positions are within `max_offset_pixels` of the sky's centre; the entry and the exit are
    `margin_pixels` outside the image.
    """
    transit_seconds = min(TRANSIT_SECONDS, (end_time - start_time) / 3)
    hover_count = max(round((end_time - start_time - 2 * transit_seconds) / HOVER_CYCLE_SECONDS), 1)
    sky_size = np.array([camera.width, _get_sky_height(camera)])
    # Alternate sides, so that consecutive hover positions are well separated.
    sides = rng.choice([-1, 1]) * (-1) ** np.arange(hover_count)
    offsets = np.stack(
        [sides * rng.uniform(0.3, 1, hover_count), rng.uniform(-0.4, 0.4, hover_count)], axis=1
    )
    hover_positions = sky_size * (0.5, 0.42) + max_offset_pixels * offsets
    entry_position, exit_position = (
        (camera.width / 2 + side * (camera.width / 2 + margin_pixels), 0.3 * sky_size[1])
        for side in sides[[0, -1]]
    )
    times = np.array(
        [
            start_time,
            *np.linspace(start_time + transit_seconds, end_time - transit_seconds, 2 * hover_count),
            end_time,
        ]
    )
    return times, np.array([entry_position, *hover_positions.repeat(2, axis=0), exit_position])


def _compute_formation_offsets(drone_count: int, camera: SimulatedCamera, object_size: float) -> Float64Array:
    """Return pixel offsets on a flattened Fermat spiral, which is evenly spaced for any `drone_count`."""
    indices = np.arange(drone_count)
    spiral = np.sqrt((indices + 0.5) / drone_count) * np.exp(1j * indices * math.pi * (3 - math.sqrt(5)))
    radius = object_size * math.sqrt(drone_count)
    half_width = min(3 * radius, 0.36 * camera.width)
    half_height = min(1.5 * radius, 0.3 * _get_sky_height(camera))
    return np.stack([spiral.real * half_width, spiral.imag * half_height], axis=1)


def _compute_pixels_per_metre(
    model: ObjectModel, object_size: float, heading: float, elevation: float
) -> float:
    """Return the scale at which the longest side of `model` averages `object_size` pixels."""
    view_matrix = build_view_matrix(heading, 0, 0, elevation)
    mean_projected_size = np.mean(
        [
            compute_projected_size(model.shape.get_mesh_at(time), view_matrix)
            for time in np.linspace(0, 2.9, 12)
        ]
    )
    return float(object_size / mean_projected_size / SIZE_METRES_BY_LABEL[model.label])


def _unproject_pixels(
    camera: SimulatedCamera, pixel_positions: Float64Array, pixels_per_metre: float
) -> Float64Array:
    return np.array(
        [camera.unproject_pixel(column, row, pixels_per_metre) for column, row in pixel_positions]
    )


def _compute_elevation(camera: SimulatedCamera, row: float) -> float:
    return camera.tilt + math.atan((camera.height / 2 - row) / camera.focal_length)


def _get_sky_height(camera: SimulatedCamera) -> float:
    return min(camera.horizon_row, camera.height)
