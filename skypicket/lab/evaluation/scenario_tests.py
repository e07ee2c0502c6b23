"""Simulated tests of what no labelled clip covers: long static backgrounds, hovering and distractors."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Frame
from edge_node.capture.images import read_image
from edge_node.detection.results import TrackedObject
from edge_node.pipeline import Pipeline
from shared.geometry import FloatArray, contains_points
from skypicket.lab.datasets.annotations import ImageSample
from skypicket.lab.datasets.contrast import measure_contrast
from skypicket.lab.datasets.sprites import PasteParameters, paste_sprite, render_tracklet
from skypicket.lab.simulation.background import render_facade
from skypicket.lab.simulation.camera import synthesize_video_from_image
from skypicket.lab.simulation.distractors import DISTRACTORS
from skypicket.lab.simulation.hovering import displace_object, pad_box
from skypicket.lab.simulation.scenarios import create_scene, render_random_background

SCENARIO_FPS = 10
BACKGROUND_SECONDS, HOVER_SECONDS, DISTRACTOR_SECONDS = 60, 600, 20
SCENARIO_SEEDS = range(100, 104)  # Training uses none of these.
MIN_FULL_FRAME_WIDTH = 800
MAX_SKY_ROUGHNESS = 8
HOVER_AMPLITUDE_PIXELS = 0.7

# The kind (a public key of `evaluate --trials --json`), the run's name, and a check that is True on a pass.
ScenarioTest = tuple[str, str, Callable[[Pipeline], bool]]


@dataclass
class ScenarioResult:
    """The number of runs of one kind of test, and the names of those that failed."""

    run_count: int = 0
    failed_runs: list[str] = field(default_factory=list)


def run_scenario_tests(
    scenario_tests: Iterable[ScenarioTest], create_pipeline: Callable[[], Pipeline]
) -> dict[str, ScenarioResult]:
    """Run each test on a new pipeline from `create_pipeline`, and return the results by kind."""
    results: dict[str, ScenarioResult] = defaultdict(ScenarioResult)
    for kind, name, check in scenario_tests:
        results[kind].run_count += 1
        if not check(create_pipeline()):
            results[kind].failed_runs.append(name)
    return dict(results)


def generate_background_tests(
    samples: list[ImageSample], duration_seconds: float = BACKGROUND_SECONDS
) -> Iterator[ScenarioTest]:
    """Yield two tests for each scene that has a full frame whose only annotation is one drone.

    With the drone inpainted there must be no alarm; with the drone in place there must be one.
    """
    used_scenes = set()
    for sample in samples:
        class_names = [annotation.class_name for annotation in sample.annotations]
        if (sample.collection, sample.scene) in used_scenes or class_names != ["drone"]:
            continue
        frame, box = read_image(sample.path), sample.annotations[0].box
        if frame.width < MIN_FULL_FRAME_WIDTH:
            continue
        used_scenes.add((sample.collection, sample.scene))
        contrast = measure_contrast(frame.to_bgr(), pad_box(box))
        background_name = "sky" if contrast and contrast.border_roughness < MAX_SKY_ROUGHNESS else "clutter"
        yield (
            "Drone painted out: no alarm",
            sample.path.name,
            partial(_check_inpainted_image_has_no_alarm, sample, duration_seconds),
        )
        yield (
            f"Drone left in, before {background_name}: alarm",
            sample.path.name,
            partial(_check_stationary_drone_alarms, sample, duration_seconds),
        )


def generate_hover_tests(
    duration_seconds: float = HOVER_SECONDS, seeds: Iterable[int] = SCENARIO_SEEDS[:2]
) -> Iterator[ScenarioTest]:
    """Yield tests that a drone which arrives and hovers for `duration_seconds` keeps one confirmed track."""
    for seed in seeds:
        for background_name, render_background in (
            ("sky", render_random_background),
            ("a building", render_facade),
        ):
            kind = f"Arrives, then hovers before {background_name}: one track"
            yield (
                kind,
                f"seed {seed}",
                partial(_check_hover_keeps_one_track, render_background, duration_seconds, seed),
            )


def generate_distractor_tests(
    duration_seconds: float = DISTRACTOR_SECONDS, seeds: Iterable[int] = SCENARIO_SEEDS
) -> Iterator[ScenarioTest]:
    """Yield tests that each distractor raises no alarm, and does not prevent the alarm for a drone."""
    for seed in seeds:
        for name in DISTRACTORS:
            yield (
                "Nuisance alone: no alarm",
                f"{name} {seed}",
                partial(_check_distractor_has_no_alarm, name, duration_seconds, seed),
            )
            yield (
                "Nuisance and a drone: alarm",
                f"{name} {seed}",
                partial(_check_drone_alarms_with_distractor, name, seed),
            )


def _iter_confirmed_objects(
    pipeline: Pipeline, frames: Iterable[Frame]
) -> Iterator[tuple[float, TrackedObject]]:
    return (
        (frame.time, tracked_object)
        for frame in frames
        for tracked_object in pipeline.process_frame(frame)
        if tracked_object.confirmed
    )


def _is_centre_in_box(tracked_object: TrackedObject, box: FloatArray) -> bool:
    return bool(contains_points(box, np.array(tracked_object.centre)))


def _check_inpainted_image_has_no_alarm(
    sample: ImageSample, duration_seconds: float, pipeline: Pipeline
) -> bool:
    image = read_image(sample.path).to_bgr()
    left, top, right, bottom = pad_box(sample.annotations[0].box).clip(0).astype(int)
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[top:bottom, left:right] = 1
    inpainted_frame = Frame.from_bgr(np.asarray(cv2.inpaint(image, mask, 5, cv2.INPAINT_TELEA), np.uint8))
    return not any(
        _iter_confirmed_objects(
            pipeline,
            synthesize_video_from_image(
                lambda _: inpainted_frame, duration_seconds=duration_seconds, fps=SCENARIO_FPS, seed=0
            ),
        )
    )


def _check_stationary_drone_alarms(sample: ImageSample, duration_seconds: float, pipeline: Pipeline) -> bool:
    frame, box = read_image(sample.path), sample.annotations[0].box
    frames = synthesize_video_from_image(
        partial(displace_object, frame, box, HOVER_AMPLITUDE_PIXELS),
        duration_seconds=duration_seconds,
        fps=SCENARIO_FPS,
        seed=0,
    )
    return any(
        _is_centre_in_box(tracked_object, box)
        for _, tracked_object in _iter_confirmed_objects(pipeline, frames)
    )


def _check_hover_keeps_one_track(
    render_background: Callable[[np.random.Generator, tuple[int, int]], NDArray[np.uint8]],
    duration_seconds: float,
    seed: int,
    pipeline: Pipeline,
) -> bool:
    rng, arrival_time = np.random.default_rng(seed), 4.0
    background = render_background(rng, (320, 256))
    (sprite,) = render_tracklet("drone", rng, frame_count=1, interval_seconds=0, thermal=False)
    paste_parameters = replace(
        PasteParameters.create_random(Random(seed), sprite, 30), gain=1, background_adaptation=0
    )

    def get_frame_at(time: float) -> Frame:
        image = background.copy()
        paste_sprite(
            image,
            sprite,
            np.array([20 + 160 * min(time / arrival_time, 1), 80 + math.sin(time)]),
            paste_parameters,
        )
        return Frame.from_bgr(image)

    confirmed_objects = list(
        _iter_confirmed_objects(
            pipeline,
            synthesize_video_from_image(
                get_frame_at, duration_seconds=arrival_time + duration_seconds, fps=SCENARIO_FPS, seed=seed
            ),
        )
    )
    hover_frame_count = sum(time >= arrival_time for time, _ in confirmed_objects)
    return (
        len({tracked_object.track_id for _, tracked_object in confirmed_objects}) == 1
        and hover_frame_count >= 0.99 * duration_seconds * SCENARIO_FPS
    )


def _check_distractor_has_no_alarm(
    distractor_name: str, duration_seconds: float, seed: int, pipeline: Pipeline
) -> bool:
    scene = replace(
        create_scene("empty", seed=seed, duration_seconds=duration_seconds),
        distractor=DISTRACTORS[distractor_name],
    )
    return not any(_iter_confirmed_objects(pipeline, scene.capture_frames()))


def _check_drone_alarms_with_distractor(distractor_name: str, seed: int, pipeline: Pipeline) -> bool:
    scene = replace(
        create_scene("drone", seed=seed, duration_seconds=10, object_size=20),
        distractor=DISTRACTORS[distractor_name],
    )
    return any(
        _is_centre_in_box(
            tracked_object,
            np.concatenate([ground_truth.box[:2], np.add(ground_truth.box[:2], ground_truth.box[2:])]),
        )
        for time, tracked_object in _iter_confirmed_objects(pipeline, scene.capture_frames())
        for ground_truth in scene.render_frame(time).ground_truths
    )
