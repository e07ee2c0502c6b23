"""Random short scenes with physically modelled flight and camera motion, for training on whole tracks."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator, default_rng

from skypicket.lab.simulation.background import sample_weather
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.dynamics import camera_motion
from skypicket.lab.simulation.dynamics.behaviours import Behaviour, sample_behaviour
from skypicket.lab.simulation.dynamics.birds import add_wing_beat
from skypicket.lab.simulation.dynamics.signals import (
    generate_smooth_noise,
    make_sample_times,
    sample_log_uniform,
)
from skypicket.lab.simulation.dynamics.trajectory import Conditions, sample_wind
from skypicket.lab.simulation.flights import SampledFlight
from skypicket.lab.simulation.insects import InsectSwarm
from skypicket.lab.simulation.night import sample_night_weather
from skypicket.lab.simulation.panorama import Panorama
from skypicket.lab.simulation.rendering import (
    build_view_matrix,
    compute_projected_size,
    generate_object_model,
)
from skypicket.lab.simulation.scene import DAYLIGHT, Scene
from skypicket.lab.simulation.shapes.birds import SPECIES, Bird, generate_individual
from skypicket.lab.simulation.shapes.mesh import Float64Array

SCENE_KIND_PROBABILITIES = {
    "drone": 0.36,
    "fixed_wing_drone": 0.05,
    "bird": 0.27,
    "bat": 0.03,
    "airplane": 0.13,
    "helicopter": 0.09,
    "balloon": 0.03,
    "insect": 0.04,
}
CAMERA_MODE_PROBABILITIES = {"fixed": 0.4, "shaking": 0.15, "hand_panned": 0.2, "pan_tilt": 0.25}
CAMERA_MOTION_PLANNERS: dict[str, camera_motion.CameraMotionPlanner] = {
    "fixed": camera_motion.plan_fixed_view,
    "shaking": camera_motion.plan_shake,
    "hand_panned": camera_motion.plan_hand_pan,
    "pan_tilt": camera_motion.plan_pan_tilt,
}
FOLLOWING_CAMERA_MODES = ("hand_panned", "pan_tilt")
GROUP_PROBABILITIES = {"drone": 0.12, "bird": 0.25, "bat": 0.2}
MAX_GROUP_SIZE = 5
THERMAL_PROBABILITY, NIGHT_PROBABILITY = 0.3, 0.12
FRAME_RATES = (10, 15, 15, 20, 25, 25, 30, 30)
OBJECT_SIZE_RANGE = (3, 30)  # pixels
FOCAL_LENGTH_RANGE = (600, 4000)  # pixels; 1920 pixels across 60 degrees is 1663
# Rasterisation adds about this much to the longest side of a box.
BOX_PADDING_PIXELS = 0.7


@dataclass(frozen=True)
class RandomScene:
    """A scene and the parameters that were drawn for it. All its objects have the same `kind` and `label`.

    `object_size` is the first object's typical longest side in pixels, without the glare of its lamps.
    Insects have no ground truth, and their size is independent of `object_size`.
    """

    scene: Scene
    label: str
    kind: str
    behaviour: str
    camera_mode: str
    thermal: bool
    night: bool
    has_ground: bool
    object_size: float


def create_random_scene(
    seed: int,
    *,
    image_size: tuple[int, int] = (320, 256),
    duration_seconds: float = 8,
    kind: str | None = None,
) -> RandomScene:
    """Return the scene for `seed`. Its object size, sensor and camera mode are independent of its kind.

    Raise ValueError if `kind` is not in `SCENE_KIND_PROBABILITIES`, or `duration_seconds` is not positive.
    """
    if kind is not None and kind not in SCENE_KIND_PROBABILITIES:
        raise ValueError(f"cannot simulate kind {kind!r}: choose from {', '.join(SCENE_KIND_PROBABILITIES)}")
    if duration_seconds <= 0:
        raise ValueError(f"duration_seconds must be positive, not {duration_seconds}")
    rng, times = default_rng(seed), make_sample_times(duration_seconds)
    random_kind = _sample_key(SCENE_KIND_PROBABILITIES, rng)
    kind = kind or random_kind
    camera_mode, sensor_selector = _sample_key(CAMERA_MODE_PROBABILITIES, rng), rng.random()
    thermal, night = sensor_selector < THERMAL_PROBABILITY, sensor_selector > 1 - NIGHT_PROBABILITY
    has_ground, object_size = rng.random() < 0.5, sample_log_uniform(rng, *OBJECT_SIZE_RANGE)
    fps, noise_std = float(rng.choice(FRAME_RATES)), rng.uniform(1.5, 4) if night else rng.uniform(0.6, 2.2)
    camera = SimulatedCamera(
        *image_size, thermal, noise_std=noise_std, monochrome=night and rng.random() < 0.5
    )

    if kind == "insect":
        label, behaviour_name, flights, lighting = kind, "erratic", [], DAYLIGHT
        insects = InsectSwarm.create_random(rng, illuminated=night or thermal, max_count=4)
        target_offsets = np.zeros((len(times), 2))
    else:
        behaviour = sample_behaviour(kind, rng)
        flights = _plan_flights(kind, behaviour, times, rng, night=night)
        camera, flights = _frame_flights(
            camera,
            flights,
            rng,
            object_size=object_size,
            has_ground=has_ground,
            is_following=camera_mode in FOLLOWING_CAMERA_MODES,
        )
        model = flights[0].model
        label, behaviour_name, insects = model.label, behaviour.name, None
        lighting = model.lighting if night or rng.random() < 0.3 else DAYLIGHT
        lighting = replace(lighting, thermal_gain=sample_log_uniform(rng, 1.1, 3))
        target_offsets = camera.project_points(flights[0].positions) - np.divide(image_size, 2)

    view_offsets = CAMERA_MOTION_PLANNERS[camera_mode](times, target_offsets, min(image_size), rng)
    weather = sample_night_weather(rng) if night else sample_weather(rng, thermal)
    if rng.random() < 0.35:  # A plain sky gives no reference for the camera's motion.
        weather = replace(weather, cloud_cover=-1)
    background = Panorama(camera, view_offsets, weather, rng, has_ground=has_ground, night=night)
    scene = Scene(camera, background, flights, duration_seconds, fps, seed, insects, lighting, view_offsets)
    return RandomScene(
        scene, label, kind, behaviour_name, camera_mode, thermal, night, has_ground, object_size
    )


def _sample_key(probabilities: dict[str, float], rng: Generator) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


def _plan_flights(
    kind: str, behaviour: Behaviour, times: Float64Array, rng: Generator, *, night: bool
) -> list[SampledFlight]:
    """Return one flight, or those of a group that flies in formation or independently, near the origin."""
    size_metres = sample_log_uniform(rng, *behaviour.size_range_metres)
    conditions = Conditions(times, sample_wind(rng), size_metres)
    model = generate_object_model(kind, rng, night=night)
    if behaviour.species_names:
        model = replace(model, shape=generate_individual(SPECIES[rng.choice(behaviour.species_names)], rng))
    object_count = (
        rng.integers(2, MAX_GROUP_SIZE + 1) if rng.random() < GROUP_PROBABILITIES.get(kind, 0) else 1
    )
    is_formation, spacing_metres = rng.random() < 0.65, size_metres * rng.uniform(2, 5)
    first_trajectory = behaviour.plan_trajectory(conditions, rng)
    flights = []
    for index in range(object_count):
        shape, trajectory = model.shape, first_trajectory
        if index:
            trajectory = first_trajectory if is_formation else behaviour.plan_trajectory(conditions, rng)
            displacement = first_trajectory.positions.mean(axis=0) - trajectory.positions.mean(axis=0)
            separation = rng.normal(0, 1, 3) + 0.2 * generate_smooth_noise(times, rng, correlation_seconds=2)
            trajectory = replace(
                trajectory, positions=trajectory.positions + displacement + spacing_metres * separation
            )
        if isinstance(shape, Bird):
            shape, trajectory = add_wing_beat(shape, trajectory, conditions, rng)
        flights.append(
            SampledFlight(
                replace(model, shape=shape), size_metres, trajectory.positions, trajectory.attitudes
            )
        )
    return flights


def _frame_flights(
    camera: SimulatedCamera,
    flights: list[SampledFlight],
    rng: Generator,
    *,
    object_size: float,
    has_ground: bool,
    is_following: bool,
) -> tuple[SimulatedCamera, list[SampledFlight]]:
    """Return `camera` with a random lens and tilt, and `flights` moved to where they are `object_size` wide.

    Near the middle of its duration the first flight is in view, and centred if the camera `is_following`.
    """
    target, image_size = flights[0], np.array([camera.width, camera.height])
    sky_tilt = rng.uniform(0.15, 0.6) if rng.random() < 0.75 else rng.uniform(0.6, 1.3)
    anchor_time = target.duration_seconds * rng.uniform(0.35, 0.65)
    # A camera that does not follow may see only the part of the flight around `anchor_time`.
    visible_times = (
        np.linspace(0, target.duration_seconds, 11)
        if is_following
        else anchor_time + np.linspace(-0.7, 0.7, 11)
    )
    pixels_per_metre = (object_size - BOX_PADDING_PIXELS) / _compute_apparent_size(
        target, visible_times, 0.05 if has_ground else sky_tilt
    )
    # A longer lens at a greater distance keeps a long flight in front of the camera.
    extent_metres = np.linalg.norm(np.ptp(np.vstack([flight.positions for flight in flights]), axis=0))
    focal_length = max(
        sample_log_uniform(rng, *FOCAL_LENGTH_RANGE), 2 * float(extent_metres) * pixels_per_metre
    )
    horizon_below_centre = camera.height * rng.uniform(0.25, 0.48)
    camera = replace(
        camera,
        field_of_view=2 * math.atan(camera.width / 2 / focal_length),
        tilt=math.atan(horizon_below_centre / focal_length) if has_ground else sky_tilt,
    )
    column, row = image_size * (0.5 if is_following else rng.uniform((0.25, 0.2), (0.75, 0.6)))
    anchor = camera.unproject_pixel(column, row, pixels_per_metre)
    translation = anchor - target.get_pose_at(anchor_time).position
    return camera, [replace(flight, positions=flight.positions + translation) for flight in flights]


def _compute_apparent_size(flight: SampledFlight, times: Float64Array, elevation: float) -> float:
    """Return the median longest side in metres at `times`, for a camera that faces north at `elevation`."""
    sizes = []
    for time in times:
        pose = flight.get_pose_at(time)
        view_matrix = build_view_matrix(pose.yaw, pose.pitch, pose.roll, elevation)
        sizes.append(compute_projected_size(flight.model.shape.get_mesh_at(time), view_matrix))
    return flight.size_metres * float(np.median(sizes))
