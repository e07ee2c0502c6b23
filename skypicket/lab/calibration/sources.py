"""The videos that calibration records: labelled clips, degraded copies, animated images and simulation."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.capture.images import read_image
from edge_node.detection.model_file import ModelBundle
from shared.errors import UserError
from skypicket.lab.calibration.recording import record_tracks
from skypicket.lab.datasets.annotations import Annotation, ClipSample, ImageSample
from skypicket.lab.datasets.dataset import Dataset
from skypicket.lab.datasets.degradations import AnnotatedFrame, degrade_clip, read_annotated_frames
from skypicket.lab.datasets.recorded_split import read_recorded_split
from skypicket.lab.datasets.split import get_relative_path
from skypicket.lab.processes import map_in_processes
from skypicket.lab.simulation.camera import synthesize_video_from_image
from skypicket.lab.simulation.distractors import DISTRACTORS
from skypicket.lab.simulation.hovering import displace_object
from skypicket.lab.simulation.random_scenes import create_random_scene
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import Scene

SourceKind = Literal["clip", "degraded", "image", "flight", "distractor"]

# Every clip is also shrunk, and gets one of these.
OTHER_DEGRADATIONS = (
    "blurred",
    "inverted",
    "stabilised",
    "shrunk+stabilised",
    "shrunk+10-fps",
    "shrunk+inverted",
)
FIRST_SIMULATION_SEED = 10_000  # The scenario tests use lower seeds.
FLIGHTS_PER_DISTRACTOR = 10
SIMULATED_FOLD_COUNT = 3
SYNTHETIC_SECONDS, SYNTHETIC_FPS = 6, 10
MAX_HOVER_AMPLITUDE_PIXELS = 2.0


@dataclass(frozen=True)
class VideoSource:
    """A video to record. `name` is unique within its `kind`."""

    kind: SourceKind
    name: str
    fold: int
    is_seen: bool  # The networks were trained on it, or on the same simulator.
    read_frames: Callable[[], Iterable[AnnotatedFrame]]

    def get_recording_path(self, directory: Path) -> Path:
        return directory / self.kind / f"{self.name.replace('..', '__')}.npz"


def find_seen_paths(dataset: Dataset, model_path: Path, patterns: Sequence[str] = ()) -> set[Path]:
    """Return the files of `dataset` that match `patterns`, or without any, its run's training split."""
    if patterns:
        seen_paths = {
            sample.path
            for sample in dataset.samples
            if any(map(Path(*get_relative_path(sample, dataset.root).parts[1:]).full_match, patterns))
        }
        if not seen_paths:
            raise UserError(f"--seen {' '.join(patterns)}: no labelled file in {dataset.root} matches")
        return seen_paths
    if split := read_recorded_split(model_path.parent):
        training_split = replace(dataset, site_map=split.sites).get_split(held_out=False, fold=split.fold)
        return {sample.path for sample in training_split.samples}
    return set()


def list_sources(
    dataset: Dataset, seen_paths: Container[Path], image_count: int, flight_count: int
) -> list[VideoSource]:
    """Return all clips of `dataset` and their copies, up to `image_count` of its images, and simulation."""
    folds, sources = dataset.assign_folds(), []
    for clip in dataset.clips:
        name, fold = str(get_relative_path(clip, dataset.root)), folds[clip.path]
        is_seen = clip.path in seen_paths
        sources.append(VideoSource("clip", name, fold, is_seen, partial(read_annotated_frames, clip)))
        sources += [
            VideoSource(
                "degraded", f"{name} {copy}", fold, is_seen, partial(_read_degraded_frames, clip, copy)
            )
            for copy in ("shrunk", Random(name).choice(OTHER_DEGRADATIONS))
        ]
    images = [
        (str(get_relative_path(sample, dataset.root)), sample)
        for sample in dataset.images
        if all(annotation.class_name == "drone" for annotation in sample.annotations)
    ]
    # Unseen images first, since only they have a new site's errors. Other files do not change the order.
    images.sort(key=lambda item: (item[1].path in seen_paths, Random(item[0]).random()))
    sources += [
        VideoSource(
            "image", name, folds[sample.path], sample.path in seen_paths, partial(_animate_image, sample)
        )
        for name, sample in images[:image_count]
    ]
    for index in range(flight_count):
        seed = FIRST_SIMULATION_SEED + index
        fold = 1 + seed % SIMULATED_FOLD_COUNT
        sources.append(VideoSource("flight", str(seed), fold, True, partial(_simulate_flight, seed)))
        if index % FLIGHTS_PER_DISTRACTOR == 0:
            name = list(DISTRACTORS)[index // FLIGHTS_PER_DISTRACTOR % len(DISTRACTORS)]
            read_frames = partial(_simulate_distractor, name, seed)
            sources.append(VideoSource("distractor", f"{name} {seed}", fold, True, read_frames))
    return sources


def record_sources(
    models: ModelBundle, sources: Sequence[VideoSource], directory: Path, worker_count: int
) -> Iterator[VideoSource]:
    """Record each of `sources` that has no recording in `directory` yet. Yield each when it has one."""

    def record_source(source: VideoSource) -> None:
        path = source.get_recording_path(directory)
        if not path.exists():
            record_tracks(models, source.read_frames()).save_to_file(path)

    for source, _ in zip(sources, map_in_processes(record_source, sources, worker_count), strict=True):
        yield source


def _read_degraded_frames(clip: ClipSample, degradation_name: str) -> Iterable[AnnotatedFrame]:
    copy = degrade_clip(clip, degradation_name)
    return copy.frames if copy else ()


def _animate_image(sample: ImageSample) -> Iterator[AnnotatedFrame]:
    """Yield a video of the image, with camera shake, in which its drones hover."""
    rng, image = Random(sample.path.name), read_image(sample.path)
    amplitude_pixels, angular_frequency = MAX_HOVER_AMPLITUDE_PIXELS * rng.random() ** 2, rng.uniform(0.5, 2)

    def get_frame_at(time: float) -> Frame:
        frame = image
        for annotation in sample.annotations:
            frame = displace_object(frame, annotation.box, amplitude_pixels, angular_frequency * time)
        return frame

    for frame in synthesize_video_from_image(
        get_frame_at, duration_seconds=SYNTHETIC_SECONDS, fps=SYNTHETIC_FPS, seed=rng.getrandbits(32)
    ):
        yield frame, sample.annotations


def _simulate_flight(seed: int) -> Iterator[AnnotatedFrame]:
    return render_annotated_frames(create_random_scene(seed).scene)


def _simulate_distractor(name: str, seed: int) -> Iterator[AnnotatedFrame]:
    scene = create_scene("empty", seed=seed, duration_seconds=SYNTHETIC_SECONDS, fps=1.5 * SYNTHETIC_FPS)
    return render_annotated_frames(replace(scene, distractor=DISTRACTORS[name]))


def render_annotated_frames(scene: Scene) -> Iterator[AnnotatedFrame]:
    for index, rendered_frame in enumerate(scene.render_frames()):
        annotations = [
            Annotation(
                truth.label,
                np.concatenate([truth.box[:2], np.add(truth.box[:2], truth.box[2:])]),
                truth.track_id,
            )
            for truth in rendered_frame.ground_truths
        ]
        yield Frame.from_bgr(rendered_frame.image, index, index / scene.fps), annotations
