"""The decoded dataset that training holds in memory."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from edge_node.capture.frame import Image
from edge_node.capture.images import read_image
from edge_node.capture.video import read_video
from shared.geometry import FloatArray, get_box_centres, get_longest_sides
from skypicket.lab.datasets.annotations import (
    CLASS_NAMES,
    IGNORED_CLASS_ID,
    AnnotatedImage,
    ClipSample,
    ImageSample,
)
from skypicket.lab.datasets.contrast import BoxTightener
from skypicket.lab.datasets.dataset import Dataset
from skypicket.lab.datasets.rendered import render_random_tracklet, render_training_background
from skypicket.lab.datasets.sprites import Sprite, extract_sprite
from skypicket.lab.processes import map_in_processes

TRACKLET_INTERVAL_SECONDS = 0.1  # between consecutive frames of a tracklet
FULL_FRAME_STRIDE = 6  # in sampled frames
CROWDED_FRAME_STRIDE = 3
MIN_CROWD_SIZE = 3
TRACKLETS_PER_BACKGROUND = 50


@dataclass
class InMemoryDataset:
    """Decoded images and tracklets. A tracklet is one object in consecutive frames, or in one image."""

    images_by_collection: dict[str, list[AnnotatedImage]] = field(default_factory=dict)
    crop_tracklets: list[list[AnnotatedImage]] = field(default_factory=list)  # Each crop has one box.
    clip_sprite_tracklets: list[list[Sprite]] = field(default_factory=list)
    image_sprite_tracklets: list[list[Sprite]] = field(default_factory=list)
    rendered_sprite_tracklets: list[list[Sprite]] = field(default_factory=list)

    def list_images(self) -> list[AnnotatedImage]:
        return [image for images in self.images_by_collection.values() for image in images]

    def extend(self, other: InMemoryDataset) -> None:
        for collection, images in other.images_by_collection.items():
            self.images_by_collection.setdefault(collection, []).extend(images)
        self.crop_tracklets += other.crop_tracklets
        self.clip_sprite_tracklets += other.clip_sprite_tracklets
        self.image_sprite_tracklets += other.image_sprite_tracklets
        self.rendered_sprite_tracklets += other.rendered_sprite_tracklets


def decode_dataset(
    dataset: Dataset,
    rendered_tracklet_count: int,
    seed: int,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    worker_count: int = 0,
) -> InMemoryDataset:
    """Decode `dataset` in `worker_count` processes, and add tracklets and backgrounds rendered from `seed`.

    `on_progress` receives the completed and the total number of parts.
    """
    parts: list[Callable[[], InMemoryDataset]] = [
        *(partial(decode_clip, clip) for clip in dataset.clips),
        *(partial(decode_image, sample) for sample in dataset.images),
        *(
            partial(render_part, seed, part_index, len(tracklet_indices))
            for part_index, tracklet_indices in enumerate(
                itertools.batched(range(rendered_tracklet_count), TRACKLETS_PER_BACKGROUND, strict=False)
            )
        ),
    ]
    decoded = InMemoryDataset()
    for completed_count, part in enumerate(map_in_processes(operator.call, parts, worker_count), 1):
        decoded.extend(part)
        on_progress(completed_count, len(parts))
    return decoded


def decode_image(sample: ImageSample) -> InMemoryDataset:
    """Return `sample` and the sprites of its objects."""
    annotations = [annotation for annotation in sample.annotations if get_longest_sides(annotation.box) >= 2]
    boxes = np.array([annotation.box for annotation in annotations]).reshape(-1, 4)
    class_ids = np.array([CLASS_NAMES.index(annotation.class_name) for annotation in annotations], np.int64)
    image = AnnotatedImage(read_image(sample.path).to_bgr(), boxes, class_ids)
    sprites = (
        extract_sprite(image.pixels, box, int(class_id))
        for box, class_id in zip(boxes, class_ids, strict=True)
    )
    return InMemoryDataset(
        {sample.collection: [image]}, image_sprite_tracklets=[[sprite] for sprite in sprites if sprite]
    )


def decode_clip(clip: ClipSample) -> InMemoryDataset:
    """Return the tracklets of `clip`, and some of its frames."""
    images: list[AnnotatedImage] = []
    active_tracklets: list[tuple[FloatArray, list[AnnotatedImage]]] = []
    tracklets: list[list[AnnotatedImage]] = []
    for index, image in enumerate(_sample_clip_frames(clip)):
        if index % (CROWDED_FRAME_STRIDE if len(image.boxes) >= MIN_CROWD_SIZE else FULL_FRAME_STRIDE) == 0:
            images.append(image)
        previous_tracklets, active_tracklets = active_tracklets, []
        for box, class_id in zip(image.boxes, image.class_ids, strict=True):
            if class_id != IGNORED_CLASS_ID:
                tracklet = _pop_matching_tracklet(previous_tracklets, box, class_id)
                if not tracklet:
                    tracklets.append(tracklet)
                tracklet.append(_extract_object_crop(image.pixels, box, class_id))
                active_tracklets.append((get_box_centres(box), tracklet))
    sprite_tracklets = [
        run
        for tracklet in tracklets
        for run in _split_at_gaps(
            [extract_sprite(crop.pixels, crop.boxes[0], crop.class_ids[0]) for crop in tracklet]
        )
    ]
    return InMemoryDataset({clip.collection: images}, tracklets, sprite_tracklets)


def render_part(seed: int, part_index: int, tracklet_count: int) -> InMemoryDataset:
    """Return `tracklet_count` rendered tracklets and one rendered background."""
    rng = np.random.default_rng([seed, part_index])
    tracklets = [
        render_random_tracklet(rng, frame_count=3, interval_seconds=TRACKLET_INTERVAL_SECONDS)
        for _ in range(tracklet_count)
    ]
    pixels = render_training_background(part_index, rng)
    background = AnnotatedImage(pixels, np.empty((0, 4)), np.empty(0, np.int64))
    return InMemoryDataset({"rendered": [background]}, rendered_sprite_tracklets=tracklets)


def subsample_to_memory_limit(samples: list[ImageSample], max_gigabytes: float) -> list[ImageSample]:
    """Return every nth sample, to fit in `max_gigabytes` once decoded. Adjacent frames are redundant."""
    byte_counts = [read_image(sample.path).to_bgr().nbytes for sample in samples[:: 1 + len(samples) // 50]]
    return (
        samples[:: math.ceil(len(samples) * np.mean(byte_counts) / (max_gigabytes * 1e9))] if samples else []
    )


def _sample_clip_frames(clip: ClipSample) -> Iterator[AnnotatedImage]:
    """Yield annotated frames at the tracklet interval, with tightened boxes."""
    next_sample_time, tightener = 0.0, BoxTightener()
    for frame in read_video(str(clip.path)):
        if frame.time < next_sample_time or frame.index not in clip.annotations_by_frame:
            continue
        next_sample_time = frame.time + 0.9 * TRACKLET_INTERVAL_SECONDS
        pixels, annotations = frame.to_bgr(), clip.annotations_by_frame[frame.index]
        tight_boxes = tightener.tighten_boxes(pixels, [annotation.box for annotation in annotations])
        boxes, class_ids = [], []
        for annotation, tight_box in zip(annotations, tight_boxes, strict=True):
            boxes.append(annotation.box if tight_box is None else tight_box)
            class_ids.append(
                IGNORED_CLASS_ID if tight_box is None else CLASS_NAMES.index(annotation.class_name)
            )
        yield AnnotatedImage(pixels, np.array(boxes), np.array(class_ids))


def _pop_matching_tracklet(
    tracklets: list[tuple[FloatArray, list[AnnotatedImage]]], box: FloatArray, class_id: int
) -> list[AnnotatedImage]:
    """Remove and return the tracklet that `box` continues, or return a new empty one."""
    distances = [np.hypot(*(centre - get_box_centres(box))) for centre, _ in tracklets]
    if distances and min(distances) < 25 + get_longest_sides(box):
        _, tracklet = tracklets.pop(int(np.argmin(distances)))
        if tracklet[0].class_ids[0] == class_id:
            return tracklet
    return []


def _extract_object_crop(pixels: Image, box: FloatArray, class_id: int) -> AnnotatedImage:
    crop_size = max(64, int(4 * get_longest_sides(box)))
    top_left = (get_box_centres(box) - crop_size / 2).round()
    centre = top_left + (crop_size - 1) / 2
    patch = np.asarray(cv2.getRectSubPix(pixels, (crop_size, crop_size), tuple(centre)), np.uint8)
    return AnnotatedImage(patch, (box - np.tile(top_left, 2))[None], np.array([class_id]))


def _split_at_gaps(sprites: list[Sprite | None]) -> list[list[Sprite]]:
    runs: list[list[Sprite]] = [[]]
    for sprite in sprites:
        if sprite:
            runs[-1].append(sprite)
        else:
            runs.append([])
    return [run for run in runs if run]
