"""Training crops for a detector: real objects, pasted sprites and hard negatives, with Mosaic and Mixup."""

import mmap
from dataclasses import dataclass, field, replace
from random import Random

import cv2
import numpy as np

from shared.geometry import (
    FloatArray,
    compute_intersection_areas,
    contains_points,
    get_box_areas,
    get_box_centres,
    get_longest_sides,
)
from skypicket.lab.datasets.annotations import IGNORED_CLASS_ID, AnnotatedImage
from skypicket.lab.datasets.augmentation import (
    SimilarityTransform,
    apply_photometric_augmentation,
    draw_text_overlay,
)
from skypicket.lab.datasets.in_memory import InMemoryDataset
from skypicket.lab.datasets.sampling import WeightedSampler, sample_log_uniform
from skypicket.lab.datasets.sprites import PasteParameters, Sprite, darken_to_night, paste_sprite

DETECTOR_CROP_SIZE = 128
# Larger objects are detected in a downscaled ROI; at this scale their parts count as background.
MAX_OBJECT_SIZE_FRACTION = 120 / 128
MIN_OBJECT_SIZE = 2.9
SWARM_PROBABILITY = 0.1
MAX_HARD_NEGATIVES = 6000


@dataclass(frozen=True)
class TileSource:
    """The source image and transform of a sample's `region`, for replaying a false positive in it."""

    region: FloatArray
    image_index: int  # into `InMemoryDataset.list_images()`; the image itself is too large to pickle
    transform: SimilarityTransform


@dataclass(frozen=True)
class DetectorSample:
    image: AnnotatedImage
    tile_sources: list[TileSource] = field(default_factory=list)


class HardNegativeBuffer:
    """A ring buffer of the latest false positives, in memory that forked loader processes share."""

    def __init__(self) -> None:
        # A row holds the image index, centre x and y, scale and angle. The first row holds the total count.
        memory = np.frombuffer(mmap.mmap(-1, (1 + MAX_HARD_NEGATIVES) * 5 * 8)).reshape(-1, 5)
        self._total_count = memory[0, :1]
        self._rows = memory[1:]

    def __len__(self) -> int:
        return min(int(self._total_count[0]), MAX_HARD_NEGATIVES)

    def add_view(self, image_index: int, transform: SimilarityTransform) -> None:
        row_index = int(self._total_count[0]) % MAX_HARD_NEGATIVES
        self._rows[row_index] = image_index, *transform.centre, transform.scale, transform.angle
        self._total_count += 1

    def sample_view(self, rng: Random) -> tuple[int, SimilarityTransform]:
        """Return a random image index, and the transform that is centred on its false positive."""
        image_index, x, y, scale, angle = self._rows[rng.randrange(len(self))].tolist()
        return int(image_index), SimilarityTransform(np.array([x, y]), scale, angle)


class DetectorSampleGenerator:
    """Draws square crops of `crop_size` pixels, and replays the false positives recorded in earlier ones."""

    def __init__(self, dataset: InMemoryDataset, rng: Random, crop_size: int = DETECTOR_CROP_SIZE) -> None:
        self._rng = rng
        self._crop_size = crop_size
        self._sampler = WeightedSampler(dataset, rng)
        self._images = dataset.list_images()
        self._indices_by_image_id = {id(image): index for index, image in enumerate(self._images)}
        self._hard_negatives = HardNegativeBuffer()

    def generate_sample(self, *, allow_mixing: bool) -> DetectorSample:
        """Return a random sample. `allow_mixing` enables Mosaic and Mixup."""
        method_selector = self._rng.random() if allow_mixing else 1.0
        if method_selector < 0.25:
            return self._generate_mosaic()
        if method_selector < 0.30:
            return self._generate_mixup()
        return self._generate_tile((self._crop_size, self._crop_size))

    def record_false_positive(self, sample: DetectorSample, point: FloatArray) -> None:
        """Store the source of `point` (x, y in `sample`) as a hard negative for later samples."""
        for source in sample.tile_sources:
            if contains_points(source.region, point):
                source_point = source.transform.centre + np.linalg.solve(
                    source.transform.linear_matrix, point - get_box_centres(source.region)
                )
                self._hard_negatives.add_view(
                    source.image_index, replace(source.transform, centre=source_point)
                )

    def _generate_mosaic(self) -> DetectorSample:
        crop_size = self._crop_size
        x, y = (self._rng.randint(crop_size // 3, 2 * crop_size // 3) for _ in range(2))
        pixels = np.empty((crop_size, crop_size, 3), np.uint8)
        boxes, class_ids = [], []
        for left, top, right, bottom in (
            (0, 0, x, y),
            (x, 0, crop_size, y),
            (0, y, x, crop_size),
            (x, y, crop_size, crop_size),
        ):
            tile = self._generate_tile((right - left, bottom - top)).image
            pixels[top:bottom, left:right] = tile.pixels
            boxes.append(tile.boxes + np.array([left, top, left, top]))
            class_ids.append(tile.class_ids)
        return DetectorSample(AnnotatedImage(pixels, np.concatenate(boxes), np.concatenate(class_ids)))

    def _generate_mixup(self) -> DetectorSample:
        first, second = (self._generate_tile((self._crop_size, self._crop_size)).image for _ in range(2))
        blend_weight = self._rng.uniform(0.4, 0.6)
        pixels = np.asarray(
            cv2.addWeighted(first.pixels, blend_weight, second.pixels, 1 - blend_weight, 0), np.uint8
        )
        return DetectorSample(
            AnnotatedImage(
                pixels, np.vstack([first.boxes, second.boxes]), np.hstack([first.class_ids, second.class_ids])
            )
        )

    def _generate_tile(self, tile_size: tuple[int, int]) -> DetectorSample:
        rng = self._rng
        source_selector = rng.random()
        is_hard_negative = 0.42 <= source_selector < 0.65 and len(self._hard_negatives) > 100
        if source_selector < 0.42 and self._sampler.has_positives:
            source, transform = self._sample_positive_view(tile_size)
        elif is_hard_negative:
            image_index, transform = self._hard_negatives.sample_view(rng)
            source = self._images[image_index]
            transform = self._sample_offset_transform(
                transform.centre,
                transform.scale * rng.uniform(0.8, 1.25),
                np.array(tile_size) - 32,
                transform.angle,
            )
        else:
            source, transform = self._sampler.sample_background(max(tile_size))
        region = np.array([0.0, 0.0, *tile_size])
        tile = _clip_annotations_to_region(
            transform.transform_image(source, tile_size), region, MAX_OBJECT_SIZE_FRACTION * self._crop_size
        )
        if rng.random() < 0.02 and len(tile.boxes) == 0:
            draw_text_overlay(tile.pixels, rng)
        is_greyscale = rng.random() < 0.1 or np.ptp(cv2.mean(tile.pixels)[:3]) < 1
        sprites = self._sample_sprites(min(tile_size), has_positive=source_selector < 0.42)
        # Darkening would hide the tile's own objects.
        is_night = bool(sprites) and sprites[0][0].is_night and len(tile.boxes) == 0
        if is_night:
            darken_to_night([tile.pixels], rng)
        for sprite, longest_side in sprites:
            centre = longest_side / 2 + (np.array(tile_size) - longest_side) * np.array(
                [rng.random(), rng.random()]
            )
            is_overlapping = contains_points(
                tile.boxes + np.array([-1, -1, 1, 1]) * (longest_side / 2 + 2), centre
            ).any()
            if not is_overlapping and (is_greyscale or not sprite.is_thermal) and sprite.is_night == is_night:
                box, is_visible = paste_sprite(
                    tile.pixels, sprite, centre, PasteParameters.create_random(rng, sprite, longest_side)
                )
                class_id = sprite.class_id if is_visible else IGNORED_CLASS_ID
                tile = AnnotatedImage(
                    tile.pixels, np.vstack([tile.boxes, box]), np.append(tile.class_ids, class_id)
                )
        tile_sources = (
            [] if is_hard_negative else [TileSource(region, self._indices_by_image_id[id(source)], transform)]
        )
        return DetectorSample(
            replace(
                tile, pixels=apply_photometric_augmentation(tile.pixels, rng, to_greyscale=bool(is_greyscale))
            ),
            tile_sources,
        )

    def _sample_sprites(self, tile_side: int, *, has_positive: bool) -> list[tuple[Sprite, float]]:
        """Return the sprites to paste, each with its longest side in pixels."""
        rng, sample_tracklet = self._rng, self._sampler.sample_tracklet
        if not self._sampler.has_tracklets:
            return []
        if not has_positive and rng.random() < SWARM_PROBABILITY:
            # In real images only birds appear in groups, so a network would classify any group as birds.
            main_tracklet, longest_side = sample_tracklet(), sample_log_uniform(rng, 5, 0.3 * tile_side)
            tracklets = (
                main_tracklet if rng.random() < 0.8 else sample_tracklet() for _ in range(rng.randint(4, 16))
            )
            return [(rng.choice(tracklet), longest_side * rng.uniform(0.8, 1.25)) for tracklet in tracklets]
        sprite_count = rng.choice([0, 0, 1] if has_positive else [0, 1, 1, 2, 3])
        return [
            (rng.choice(sample_tracklet()), sample_log_uniform(rng, 4.5, 0.65 * tile_side))
            for _ in range(sprite_count)
        ]

    def _sample_positive_view(self, tile_size: tuple[int, int]) -> tuple[AnnotatedImage, SimilarityTransform]:
        rng = self._rng
        image, index = self._sampler.sample_positive()
        longest_side, max_side = float(get_longest_sides(image.boxes[index])), 0.9 * min(tile_size)
        scale = sample_log_uniform(rng, 0.65, 1.5)
        if longest_side * scale > max_side:
            scale = rng.uniform(0.3, 1.0) * max_side / longest_side
        elif longest_side > 14 and rng.random() < 0.25:
            scale = sample_log_uniform(rng, max(7, longest_side / 3), longest_side) / longest_side
        offset_range = np.array(tile_size) - 0.8 * longest_side * scale
        return image, self._sample_offset_transform(
            get_box_centres(image.boxes[index]), scale, offset_range, rng.gauss(0, 0.08)
        )

    def _sample_offset_transform(
        self, centre: FloatArray, scale: float, offset_range: FloatArray, angle: float
    ) -> SimilarityTransform:
        rng = self._rng
        offset = offset_range * np.array([rng.random() - 0.5, rng.random() - 0.5]) / scale
        return SimilarityTransform(centre + offset, scale, angle, rng.random() < 0.5)


def _clip_annotations_to_region(
    image: AnnotatedImage, region: FloatArray, max_object_size: float
) -> AnnotatedImage:
    """Drop boxes outside `region`, and mark truncated, undersized and oversized ones as ignored."""
    visible_fractions = compute_intersection_areas(image.boxes, region) / np.maximum(
        get_box_areas(image.boxes), 1e-6
    )
    longest_sides = get_longest_sides(image.boxes)
    class_ids = np.where(
        (visible_fractions < 0.65) | (longest_sides < MIN_OBJECT_SIZE) | (longest_sides > max_object_size),
        IGNORED_CLASS_ID,
        image.class_ids,
    )
    keep_mask = (visible_fractions > 0.1) & (longest_sides < 1.4 * max_object_size)
    return AnnotatedImage(
        image.pixels, image.boxes.clip(0, np.tile(region[2:], 2))[keep_mask], class_ids[keep_mask]
    )
