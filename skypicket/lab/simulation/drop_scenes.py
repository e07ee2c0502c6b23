"""Random short flights with or without a drop, among the things that resemble one."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator, default_rng

from edge_node.capture.frame import Image
from skypicket.lab.simulation.background import generate_fractal_noise, render_facade, sample_weather
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.distractors import DISTRACTORS, Distractor
from skypicket.lab.simulation.dynamics import camera_motion, rotorcraft
from skypicket.lab.simulation.dynamics.behaviours import MULTIROTOR_SIZES, sample_behaviour
from skypicket.lab.simulation.dynamics.signals import interpolate_at, make_sample_times, sample_log_uniform
from skypicket.lab.simulation.dynamics.trajectory import GRAVITY, Conditions, Trajectory, sample_wind
from skypicket.lab.simulation.flights import FlyingObject, SampledFlight
from skypicket.lab.simulation.insects import InsectSwarm
from skypicket.lab.simulation.panorama import Panorama
from skypicket.lab.simulation.parcels import ParcelFlight, plan_parcel_drop
from skypicket.lab.simulation.rendering import generate_object_model
from skypicket.lab.simulation.scene import DAYLIGHT, Scene
from skypicket.lab.simulation.shapes.mesh import Z_AXIS, Float64Array

# What else happens in a flight.
DISTURBANCES = (
    "none",
    "passing_bird",
    "diving_bird",
    "rain",
    "insects",
    "swarm",
    "descent",
    "shake",
    "trees",
)
IMAGE_SIZE = (400, 320)
DURATION_SECONDS = 4.2
RELEASE_TIME_RANGE = (2.4, 2.8)
FRAME_RATES = (25, 25, 25, 30, 30, 30, 30, 50, 60, 120)
DRONE_SIZE_RANGE = (12, 44)  # pixels
MIN_PARCEL_PIXELS = 4
MAX_PARCEL_FRACTION = 0.45  # Of the drone's size.
THERMAL_PROBABILITY, CLUTTER_PROBABILITY, FOLLOWING_PROBABILITY, LINE_PROBABILITY = 0.3, 0.4, 0.25, 0.2


@dataclass(frozen=True)
class DropScene:
    """A scene whose first flight is a drone, and the parameters that were drawn for it."""

    scene: Scene
    parcel: ParcelFlight | None
    disturbance: str
    has_clutter: bool
    is_following: bool  # The camera follows the drone.
    drone_pixels: float
    parcel_pixels: float  # Its length.
    drone_speed: float  # In m/s, at the release.


class _ClutteredView:
    """`sky`, with foliage or a wall of windows below `skyline_row`."""

    def __init__(
        self,
        sky: Panorama,
        camera: SimulatedCamera,
        view_offsets: Float64Array,
        skyline_row: float,
        rng: Generator,
    ) -> None:
        self._sky, self._view_offsets, self._skyline_row = sky, view_offsets, skyline_row
        if rng.random() < 0.3:
            self._texture = render_facade(rng, (camera.width, camera.height))
        else:
            noise = generate_fractal_noise(
                (camera.height, camera.width), rng.uniform(10, 40), rng, smoothness=1.4
            )
            colour = np.full(3, 140) if camera.thermal else rng.uniform(0.8, 1.6) * np.array([55, 90, 70])
            self._texture = (colour + rng.uniform(10, 22) * noise[..., None]).clip(0, 255).astype(np.uint8)

    def render_at(self, time: float) -> Image:
        image = self._sky.render_at(time)
        left, top = interpolate_at(self._view_offsets, time).tolist()
        first_row = min(max(round(self._skyline_row - top), 0), len(image) - 1)
        image[first_row:] = cv2.warpAffine(
            self._texture,
            np.array([[1, 0, -left], [0, 1, -top - first_row]]),
            (image.shape[1], len(image) - first_row),
            borderMode=cv2.BORDER_REFLECT,
        )
        return image


def create_drop_scene(seed: int, *, has_drop: bool, disturbance: str | None = None) -> DropScene:
    """Return the scene for `seed`. Without a `disturbance`, consecutive seeds cycle through `DISTURBANCES`.

    The drone is in view from the start until after the release, with room for the parcel to fall.
    """
    disturbance = disturbance or DISTURBANCES[seed % len(DISTURBANCES)]
    if disturbance not in DISTURBANCES:
        raise ValueError(f"unknown disturbance {disturbance!r}: choose from {', '.join(DISTURBANCES)}")
    rng, times = default_rng([seed, has_drop]), make_sample_times(DURATION_SECONDS)
    thermal, has_clutter = rng.random() < THERMAL_PROBABILITY, rng.random() < CLUTTER_PROBABILITY
    is_following = disturbance != "shake" and rng.random() < FOLLOWING_PROBABILITY
    release_time, drone_pixels = rng.uniform(*RELEASE_TIME_RANGE), sample_log_uniform(rng, *DRONE_SIZE_RANGE)
    conditions = Conditions(times, sample_wind(rng), sample_log_uniform(rng, *MULTIROTOR_SIZES))
    pixels_per_metre = drone_pixels / conditions.size_metres
    camera = SimulatedCamera(
        *IMAGE_SIZE,
        thermal,
        field_of_view=2 * math.atan(IMAGE_SIZE[0] / 2 / sample_log_uniform(rng, 1500, 5000)),
        tilt=rng.uniform(0.05, 0.7),
        noise_std=rng.uniform(0.8, 2.5),
    )
    row = camera.height * rng.uniform(0.15, 0.3)
    anchor = camera.unproject_pixel(camera.width * rng.uniform(0.35, 0.65), row, pixels_per_metre)
    drone = _plan_drone(camera, conditions, rng, anchor, release_time, disturbance, is_following=is_following)

    flights: list[FlyingObject] = [drone]
    if disturbance == "swarm":
        flights += [_plan_neighbour(drone, conditions, rng) for _ in range(3)]
    elif disturbance.endswith("bird"):
        flights.append(_plan_bird(camera, drone, conditions, rng, is_diving=disturbance == "diving_bird"))
    parcel, parcel_pixels = (
        None,
        sample_log_uniform(rng, MIN_PARCEL_PIXELS, MAX_PARCEL_FRACTION * drone_pixels),
    )
    if has_drop:
        parcel = plan_parcel_drop(
            drone,
            rng,
            release_time=release_time,
            size_metres=parcel_pixels / pixels_per_metre,
            wind=conditions.wind,
            line_metres=rng.uniform(0.3, 1.5) * drone.size_metres * (rng.random() < LINE_PROBABILITY),
        )
        flights.append(parcel)

    target_offsets = camera.project_points(drone.positions) - (camera.width / 2, row)
    view_offsets = np.zeros_like(target_offsets)
    if is_following:
        view_offsets = camera_motion.plan_pan_tilt(times, target_offsets, camera.height // 2, rng)
    elif disturbance == "shake":
        view_offsets = camera_motion.plan_shake(times, target_offsets, camera.height, rng)
    sky = Panorama(camera, view_offsets, sample_weather(rng, thermal), rng, has_ground=False, night=False)
    skyline_row = row + rng.uniform(0.6, 1.5) * drone_pixels
    scene = Scene(
        camera,
        _ClutteredView(sky, camera, view_offsets, skyline_row, rng) if has_clutter else sky,
        flights,
        DURATION_SECONDS,
        float(rng.choice(FRAME_RATES)),
        seed,
        _create_distractor(disturbance, rng, thermal=thermal),
        replace(DAYLIGHT, thermal_gain=sample_log_uniform(rng, 1.1, 2)),
        view_offsets,
    )
    drone_speed = math.dist(*(drone.get_pose_at(release_time + step).position for step in (-0.1, 0.1))) / 0.2
    return DropScene(
        scene, parcel, disturbance, has_clutter, is_following, drone_pixels, parcel_pixels, drone_speed
    )


def _plan_drone(
    camera: SimulatedCamera,
    conditions: Conditions,
    rng: Generator,
    anchor: Float64Array,
    release_time: float,
    disturbance: str,
    *,
    is_following: bool,
) -> SampledFlight:
    """Return a flight that is at `anchor` at `release_time`, and in a fixed view until shortly after it."""
    model = generate_object_model("drone", rng)
    while True:
        trajectory = (
            _plan_descent(conditions, rng, release_time)
            if disturbance == "descent"
            else sample_behaviour("drone", rng).plan_trajectory(conditions, rng)
        )
        positions = trajectory.positions + anchor - interpolate_at(trajectory.positions, release_time)
        pixel_positions = camera.project_points(positions[conditions.times < release_time + 0.3])
        if is_following or ((pixel_positions > 5) & (pixel_positions < np.subtract(IMAGE_SIZE, 5))).all():
            return SampledFlight(model, conditions.size_metres, positions, trajectory.attitudes)


def _plan_descent(conditions: Conditions, rng: Generator, release_time: float) -> Trajectory:
    """Hover, and start an abrupt descent near `release_time`."""
    is_descending = conditions.times > release_time + rng.uniform(-0.8, 0.3)
    return rotorcraft.simulate_rotorcraft(
        conditions, rng, np.outer(is_descending, -rng.uniform(1, 4) * Z_AXIS)
    )


def _plan_neighbour(drone: SampledFlight, conditions: Conditions, rng: Generator) -> SampledFlight:
    """Return a drone that manoeuvres or descends close to `drone`."""
    meeting_time = rng.uniform(*RELEASE_TIME_RANGE)
    trajectory = (
        _plan_descent(conditions, rng, meeting_time)
        if rng.random() < 0.5
        else rotorcraft.plan_piloted_flight(conditions, rng)
    )
    separation = trajectory.positions - interpolate_at(trajectory.positions, meeting_time)
    separation += rng.normal(0, (2, 2, 1)) * drone.size_metres
    return replace(drone, positions=drone.positions + separation, attitudes=trajectory.attitudes)


def _plan_bird(
    camera: SimulatedCamera, drone: SampledFlight, conditions: Conditions, rng: Generator, *, is_diving: bool
) -> SampledFlight:
    """Return a bird that passes exactly behind `drone`. One that `is_diving` has begun to fall by then."""
    behaviour, meeting_time = sample_behaviour("bird", rng), rng.uniform(2, 3.2)
    size_metres = sample_log_uniform(rng, *behaviour.size_range_metres)
    trajectory = behaviour.plan_trajectory(replace(conditions, size_metres=size_metres), rng)
    positions = trajectory.positions
    if is_diving:
        dive_seconds = np.maximum(conditions.times - meeting_time + rng.uniform(0.2, 1.5), 0)
        fall_metres = rng.uniform(0.5, 1) * GRAVITY * dive_seconds**2 / 2
        positions = positions * rng.uniform(0.2, 1) - np.outer(fall_metres, Z_AXIS)
    line_of_sight = drone.get_pose_at(meeting_time).position - camera.position
    meeting_point = camera.position + line_of_sight * sample_log_uniform(rng, 1.05, 4)
    positions = positions + meeting_point - interpolate_at(positions, meeting_time)
    return SampledFlight(generate_object_model("bird", rng), size_metres, positions, trajectory.attitudes)


def _create_distractor(disturbance: str, rng: Generator, *, thermal: bool) -> Distractor | None:
    if disturbance == "insects" and rng.random() < 0.5:
        return InsectSwarm.create_random(rng, illuminated=thermal, max_count=8)
    return DISTRACTORS.get(disturbance)
