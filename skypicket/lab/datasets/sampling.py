"""Weighted sampling of objects, backgrounds and sprites from a decoded dataset."""

import itertools
import math
from collections.abc import Sequence
from random import Random

import numpy as np

from skypicket.lab.datasets.annotations import DRONE_CLASS_ID, IGNORED_CLASS_ID, AnnotatedImage
from skypicket.lab.datasets.augmentation import SimilarityTransform
from skypicket.lab.datasets.in_memory import InMemoryDataset
from skypicket.lab.datasets.sprites import Sprite

# Sampling weights; the default is 1. The heavier collections have drones in front of clutter.
POSITIVE_COLLECTION_WEIGHTS = {
    "dut": 6.0,
    "uavswarm": 2.5,
    "thermal-air": 1.5,
    "airframes": 0.7,
    "flying": 0.8,
}
BACKGROUND_COLLECTION_WEIGHTS = {"dut": 6.0, "uavswarm": 1.5, "airframes": 0.4, "skylines": 0.6}
MAX_DRONE_WEIGHT_FRACTION = 0.55


def accumulate_tracklet_weights(tracklet_lengths: Sequence[int], class_ids: Sequence[int]) -> list[float]:
    """Return cumulative sampling weights, which grow with the square root of a tracklet's length.

    If there are other classes, drones get at most `MAX_DRONE_WEIGHT_FRACTION` of the total, because a few
    clips of swarms hold more tracklets than all others together.
    """
    weights, is_drone = np.sqrt(tracklet_lengths), np.equal(class_ids, DRONE_CLASS_ID)
    drone_limit = weights[~is_drone].sum() * MAX_DRONE_WEIGHT_FRACTION / (1 - MAX_DRONE_WEIGHT_FRACTION)
    if 0 < drone_limit < weights[is_drone].sum():
        weights[is_drone] *= drone_limit / weights[is_drone].sum()
    return list(weights.cumsum().tolist())


def sample_log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class WeightedSampler:
    """Draws objects, backgrounds and sprite tracklets, weighted by collection."""

    def __init__(self, dataset: InMemoryDataset, rng: Random) -> None:
        self._rng = rng
        self._positives: list[tuple[AnnotatedImage, int]] = []
        self._images: list[AnnotatedImage] = []
        positive_weights, background_weights = [], []
        for collection, images in dataset.images_by_collection.items():
            positives = [
                (image, int(index))
                for image in images
                for index in np.flatnonzero(image.class_ids != IGNORED_CLASS_ID)
            ]
            self._positives += positives
            # A crowded image would otherwise outweigh twenty others.
            object_weights = np.array([len(image.boxes) ** -0.5 for image, _ in positives])
            positive_weights += list(
                POSITIVE_COLLECTION_WEIGHTS.get(collection, 1.0) * object_weights / object_weights.sum()
            )
            side_lengths = np.sqrt([image.pixels.size for image in images])
            self._images += images
            background_weights += list(
                BACKGROUND_COLLECTION_WEIGHTS.get(collection, 1.0) * side_lengths / side_lengths.sum()
            )
        self._positive_cumulative_weights = list(itertools.accumulate(positive_weights))
        self._background_cumulative_weights = list(itertools.accumulate(background_weights))
        self._tracklet_pools = [
            (
                pool,
                accumulate_tracklet_weights(
                    list(map(len, pool)), [tracklet[0].class_id for tracklet in pool]
                ),
            )
            for pool in (
                dataset.clip_sprite_tracklets,
                dataset.image_sprite_tracklets,
                dataset.rendered_sprite_tracklets,
            )
            if pool
        ]
        # A user's dataset may have no boxes, or no object against open sky.
        self.has_positives, self.has_tracklets = bool(self._positives), bool(self._tracklet_pools)

    def sample_positive(self) -> tuple[AnnotatedImage, int]:
        """Return an image and the index of one of its boxes."""
        return self._rng.choices(self._positives, cum_weights=self._positive_cumulative_weights)[0]

    def sample_background(
        self, crop_size: int, *, upright: bool = False
    ) -> tuple[AnnotatedImage, SimilarityTransform]:
        """Return an image and a transform that fills a square crop of `crop_size` pixels from it."""
        rng = self._rng
        image = rng.choices(self._images, cum_weights=self._background_cumulative_weights)[0]
        image_size = np.array(image.pixels.shape[1::-1])
        scale = max(
            1.0 if rng.random() < 0.3 else sample_log_uniform(rng, 0.3, 1.6), crop_size / image_size.min()
        )
        margin = crop_size / 2 / scale
        centre = margin + (image_size - 2 * margin) * np.array([rng.random(), rng.random()])
        angle = rng.uniform(0, math.tau) if not upright and rng.random() < 0.15 else rng.gauss(0, 0.05)
        return image, SimilarityTransform(centre, scale, angle, rng.random() < 0.5)

    def sample_tracklet(self) -> list[Sprite]:
        pool, cumulative_weights = self._rng.choice(self._tracklet_pools)
        return self._rng.choices(pool, cum_weights=cumulative_weights)[0]
