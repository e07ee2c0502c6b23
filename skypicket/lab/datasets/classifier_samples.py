"""Training samples for the crop classifier: crops of one object, or of background, in consecutive frames."""

from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np

from edge_node.capture.frame import Image
from shared.geometry import FloatArray, get_box_centres, get_longest_sides
from skypicket.lab.datasets.annotations import CLASS_NAMES, AnnotatedImage
from skypicket.lab.datasets.augmentation import SimilarityTransform, apply_photometric_augmentation
from skypicket.lab.datasets.in_memory import InMemoryDataset
from skypicket.lab.datasets.sampling import WeightedSampler, accumulate_tracklet_weights, sample_log_uniform
from skypicket.lab.datasets.sprites import PasteParameters, darken_to_night, paste_sprite

CLASSIFIER_INPUT_SIZE, CROP_CONTEXT_FACTOR, MIN_CROP_SIZE, SEQUENCE_LENGTH = 64, 2.0, 24, 3
MIN_OBJECT_SIZE = 4
MIN_SHAPED_OBJECT_SIZE = 8  # A smaller object is a blob, which only its contrast tells from clutter.
MAX_OBJECT_SIZE = 44  # pixels; the edge node downscales larger objects by powers of 2
MAX_ATTEMPT_COUNT = 5
BACKGROUND_CLASS_ID = len(CLASS_NAMES)


@dataclass(frozen=True)
class HardNegative:
    """A background region in which the detector reported a false positive."""

    image: AnnotatedImage
    box: FloatArray
    score: float


@dataclass(frozen=True)
class CropSequence:
    """One training sample: the classifier's input, and its target class and box."""

    pixels: Image  # (SEQUENCE_LENGTH, size, size, 3), newest first
    class_id: int
    box: FloatArray  # corners relative to the crop's centre, as fractions of its size
    object_size: float  # the longest side, in pixels before the crop is resized

    @property
    def is_discernible(self) -> bool:
        """False if augmentation has left the object too faint for its clutter, so that it is background."""
        green_plane = self.pixels[0, ..., 1]
        left, top, right, bottom = ((self.box + 0.5) * CLASSIFIER_INPUT_SIZE).round().clip(0).astype(int)
        contrast = np.abs(green_plane[top:bottom, left:right] - green_plane.mean()).max(initial=0)
        clutter_factor = 2.5 if self.object_size < MIN_SHAPED_OBJECT_SIZE else 0
        return self.class_id == BACKGROUND_CLASS_ID or bool(contrast > 4 + clutter_factor * green_plane.std())


class ClassifierSampleGenerator:
    """Draws samples from tracklets, annotated images, hard negatives and pasted sprites."""

    def __init__(self, dataset: InMemoryDataset, hard_negatives: list[HardNegative], rng: Random) -> None:
        self._rng = rng
        self._sampler = WeightedSampler(dataset, rng)
        self._crop_tracklets = dataset.crop_tracklets
        self._tracklet_cumulative_weights = accumulate_tracklet_weights(
            list(map(len, dataset.crop_tracklets)),
            [tracklet[0].class_ids[0] for tracklet in dataset.crop_tracklets],
        )
        self._hard_negatives = hard_negatives
        self._hard_negative_cumulative_weights = np.cumsum(
            [negative.score**0.7 for negative in hard_negatives]
        ).tolist()

    def generate_sample(self) -> CropSequence:
        for _ in range(MAX_ATTEMPT_COUNT):
            if (sample := self._generate_candidate()).is_discernible:
                break
        return sample

    def _generate_candidate(self) -> CropSequence:
        rng, source_selector = self._rng, self._rng.random()
        if source_selector < 0.24 and self._crop_tracklets:
            tracklet = rng.choices(self._crop_tracklets, cum_weights=self._tracklet_cumulative_weights)[0]
            crops = [tracklet[frame_index] for frame_index in self._sample_frame_indices(len(tracklet))]
            return self._generate_from_frames(
                [(crop.pixels, crop.boxes[0]) for crop in crops], crops[0].class_ids[0]
            )
        if source_selector < 0.42 and self._sampler.has_positives:
            image, index = self._sampler.sample_positive()
            class_id = image.class_ids[index]
            is_rigid = CLASS_NAMES[class_id] != "bird" and rng.random() < 0.4
            return self._generate_from_frames(
                [(image.pixels, image.boxes[index])] * (SEQUENCE_LENGTH if is_rigid else 1), class_id
            )
        if source_selector < 0.62 and self._hard_negatives:
            negative = rng.choices(self._hard_negatives, cum_weights=self._hard_negative_cumulative_weights)[
                0
            ]
            return self._generate_from_frames(
                [(negative.image.pixels, negative.box)] * rng.choice([1, SEQUENCE_LENGTH]),
                BACKGROUND_CLASS_ID,
            )
        return (
            self._generate_from_sprites(background_only=source_selector > 0.97)
            if self._sampler.has_tracklets
            else self._generate_candidate()
        )

    def _sample_frame_indices(self, tracklet_length: int) -> list[int]:
        """Return `SEQUENCE_LENGTH` indices into a tracklet, or one if it is too short and in 15% of calls."""
        rng = self._rng
        stride = 2 if tracklet_length > 2 * SEQUENCE_LENGTH and rng.random() < 0.25 else 1
        if tracklet_length < SEQUENCE_LENGTH or rng.random() < 0.15:
            return [rng.randrange(tracklet_length)]
        start_index = rng.randrange(tracklet_length - stride * (SEQUENCE_LENGTH - 1))
        return [start_index + stride * step for step in range(SEQUENCE_LENGTH)][:: rng.choice([1, -1])]

    def _generate_from_frames(self, frames: list[tuple[Image, FloatArray]], class_id: int) -> CropSequence:
        rng = self._rng
        longest_side = float(get_longest_sides(frames[0][1]))
        scale = sample_log_uniform(rng, 0.85, 1.25)
        if longest_side > 7 and class_id != BACKGROUND_CLASS_ID and rng.random() < 0.4:
            scale = (
                sample_log_uniform(rng, max(MIN_OBJECT_SIZE, longest_side / 4), longest_side) / longest_side
            )
        scale = min(scale, rng.uniform(0.6, 1) * MAX_OBJECT_SIZE / longest_side)
        crop_size, offsets = self._sample_crop_geometry(longest_side * scale, len(frames))
        angle = (
            rng.uniform(-3, 3)
            if class_id == BACKGROUND_CLASS_ID and rng.random() < 0.3
            else rng.gauss(0, 0.12)
        )
        is_mirrored = rng.random() < 0.5
        transforms = [
            SimilarityTransform(get_box_centres(box) + offset / scale, scale, angle, is_mirrored)
            for (_, box), offset in zip(frames, offsets, strict=True)
        ]
        crops = [
            transform.warp_pixels(pixels, (crop_size, crop_size), cv2.BORDER_REPLICATE)
            for transform, (pixels, _) in zip(transforms, frames, strict=True)
        ]
        return self._build_sequence(
            np.vstack(crops),
            transforms[0].transform_boxes(frames[0][1], (crop_size, crop_size)),
            class_id,
            to_greyscale=False,
        )

    def _generate_from_sprites(self, *, background_only: bool) -> CropSequence:
        rng, tracklet = self._rng, self._sampler.sample_tracklet()
        sprites = [tracklet[index] for index in self._sample_frame_indices(len(tracklet))]
        parameters = PasteParameters.create_random(
            rng, sprites[0], sample_log_uniform(rng, MIN_OBJECT_SIZE, MAX_OBJECT_SIZE)
        )
        crop_size, offsets = self._sample_crop_geometry(
            float(get_longest_sides(sprites[0].box)) * parameters.scale, len(sprites)
        )
        drift = np.array([rng.gauss(0, 1), rng.gauss(0, 0.5)]) * rng.choice([0, 2, 8])
        for _ in range(4):
            background, transform = self._sampler.sample_background(crop_size, upright=True)
            if (
                np.abs(get_box_centres(background.boxes) - transform.centre).max(axis=1)
                < crop_size / transform.scale + get_longest_sides(background.boxes)
            ).any():
                background_only = False
                continue
            crops = [
                replace(transform, centre=transform.centre + drift * index - offset)
                .transform_image(background, (crop_size, crop_size))
                .pixels
                for index, offset in enumerate(offsets)
            ]
            if sprites[0].is_night:
                darken_to_night(crops, rng)
            if background_only:
                return self._build_sequence(
                    np.vstack(crops), np.zeros(4), BACKGROUND_CLASS_ID, to_greyscale=False
                )
            boxes, visibility_flags = zip(
                *map(
                    paste_sprite,
                    crops,
                    sprites,
                    crop_size / 2 + offsets,
                    [parameters] * len(crops),
                    strict=False,
                ),
                strict=True,
            )
            if visibility_flags[0]:
                return self._build_sequence(
                    np.vstack(crops), boxes[0], sprites[0].class_id, to_greyscale=sprites[0].is_thermal
                )
        return self._generate_candidate()

    def _sample_crop_geometry(self, longest_side: float, frame_count: int) -> tuple[int, FloatArray]:
        """Return the crop size and offsets (frame_count, 2) in pixels, simulating a detector's box error."""
        rng = self._rng
        is_imprecise = frame_count == 1 and rng.random() < 0.3
        crop_size = max(
            round(CROP_CONTEXT_FACTOR * longest_side * rng.lognormvariate(0, 0.25 if is_imprecise else 0.12)),
            MIN_CROP_SIZE,
        )
        common_offset = (
            np.array([rng.gauss(0, 1), rng.gauss(0, 0.7)]) * longest_side * (0.1 if is_imprecise else 0.04)
        )
        jitter_std = rng.random() * (0.4 + 0.025 * longest_side)
        return crop_size, common_offset + np.array(
            [[rng.gauss(0, jitter_std), rng.gauss(0, jitter_std)] for _ in range(frame_count)]
        )

    def _build_sequence(
        self, stacked_crops: Image, box: FloatArray, class_id: int, *, to_greyscale: bool
    ) -> CropSequence:
        """Augment and resize `stacked_crops`, which are stacked vertically to share one augmentation."""
        crop_size = stacked_crops.shape[1]
        to_greyscale = (
            to_greyscale or self._rng.random() < 0.15 or bool(np.ptp(cv2.mean(stacked_crops)[:3]) < 1)
        )
        crops = apply_photometric_augmentation(stacked_crops, self._rng, to_greyscale=to_greyscale).reshape(
            -1, crop_size, crop_size, 3
        )
        pixels = np.array(
            [cv2.resize(crop, (CLASSIFIER_INPUT_SIZE, CLASSIFIER_INPUT_SIZE)) for crop in crops]
        )
        return CropSequence(
            np.broadcast_to(pixels, (SEQUENCE_LENGTH, CLASSIFIER_INPUT_SIZE, CLASSIFIER_INPUT_SIZE, 3)),
            int(class_id),
            box / crop_size - 0.5,
            float(get_longest_sides(box)),
        )
