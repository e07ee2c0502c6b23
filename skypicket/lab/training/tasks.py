"""The training tasks of the detector and the crop classifier, and hard-negative mining."""

from collections.abc import Iterator
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from shared.geometry import compute_iou, get_longest_sides
from skypicket.lab.datasets.annotations import CLASS_NAMES, DRONE_CLASS_ID, AnnotatedImage
from skypicket.lab.datasets.classifier_samples import (
    BACKGROUND_CLASS_ID,
    SEQUENCE_LENGTH,
    ClassifierSampleGenerator,
    CropSequence,
    HardNegative,
)
from skypicket.lab.datasets.detector_samples import (
    DETECTOR_CROP_SIZE,
    DetectorSample,
    DetectorSampleGenerator,
)
from skypicket.lab.datasets.in_memory import InMemoryDataset
from skypicket.lab.training.config import ArchitectureConfig
from skypicket.lab.training.loop import DEVICE, enable_mixed_precision
from skypicket.lab.training.losses import compute_diou
from skypicket.lab.training.networks.classifier import ClassifierNet

MIXING_END_PROGRESS = 0.7  # Mosaic and Mixup stop here, so that training ends on unmixed images.
FALSE_POSITIVE_LOGIT_THRESHOLD = -2.0

MIN_HARD_NEGATIVE_SCORE = 0.03
MAX_HARD_NEGATIVES_PER_IMAGE = 30
MAX_OPEN_SKY_STD = 5

SIZE_BIN_EDGES = (6.0, 9.0, 14.0, 24.0)  # pixels


class DetectorTask:
    """Trains a detector on generated crops, and replays its false positives as hard negatives."""

    def __init__(
        self,
        dataset: InMemoryDataset,
        seed: int,
        architecture: ArchitectureConfig | None = None,
        crop_size: int = DETECTOR_CROP_SIZE,
    ) -> None:
        architecture = architecture or ArchitectureConfig()
        self.network = architecture.build_network()
        self._seed = seed
        self._rng = Random()
        self._sample_generator = DetectorSampleGenerator(dataset, self._rng, crop_size)
        cells = self.network.build_cell_table(crop_size)
        self._cell_centres = cells[:, :2].numpy()
        self._loss_function = architecture.build_loss(cells)

    def generate_batch(self, step: int, batch_size: int, progress: float) -> list[DetectorSample]:
        self._rng.seed(f"{self._seed}/{step}")
        return [
            self._sample_generator.generate_sample(allow_mixing=progress < MIXING_END_PROGRESS)
            for _ in range(batch_size)
        ]

    def compute_losses(self, samples: list[DetectorSample]) -> dict[str, Tensor]:
        images = [sample.image for sample in samples]
        pixels = torch.as_tensor(np.stack([image.pixels for image in images]), device=DEVICE)
        with enable_mixed_precision():
            boxes, logits = self.network(pixels)
        losses, background_mask = self._loss_function(boxes, logits, images)
        background_logits = logits[:, 0].detach().masked_fill(~background_mask, -torch.inf).cpu().numpy()
        for sample, cell_logits in zip(samples, background_logits, strict=True):
            if cell_logits.max() > FALSE_POSITIVE_LOGIT_THRESHOLD:
                self._sample_generator.record_false_positive(sample, self._cell_centres[cell_logits.argmax()])
        return losses


def mine_hard_negatives(models: ModelBundle, image: AnnotatedImage) -> Iterator[HardNegative]:
    """Yield the detections of `models` in `image` that overlap no annotated box."""
    frame = Frame.from_bgr(image.pixels)
    detections = models.detector.detect_objects(
        frame, models.make_roi_grid(frame).make_exhaustive_tiles(), MIN_HARD_NEGATIVE_SCORE
    )
    padding = np.array([-3, -3, 3, 3])
    for box, score in zip(detections.boxes[:MAX_HARD_NEGATIVES_PER_IMAGE], detections.scores, strict=False):
        left, top, right, bottom = (box + padding * (2 + get_longest_sides(box) / 4)).clip(0).astype(int)
        # A high-scoring detection in open sky is probably an unannotated bird.
        is_unannotated_object = score > 0.3 and frame.luma[top:bottom, left:right].std() < MAX_OPEN_SKY_STD
        if not is_unannotated_object and not (compute_iou(box + padding, image.boxes + padding) > 0.15).any():
            yield HardNegative(image, box, float(score))


def compute_size_balancing_weights(class_ids: Tensor, object_sizes: Tensor) -> Tensor:
    """Return loss weights that give drones and other objects an equal share within each size bin.

    Without them the classifier learns that small objects are birds. Background has a weight of 1.
    """
    size_bins = torch.bucketize(object_sizes, object_sizes.new_tensor(SIZE_BIN_EDGES))
    is_object, is_drone = class_ids != BACKGROUND_CLASS_ID, class_ids == DRONE_CLASS_ID
    is_same_bin = (size_bins == size_bins[:, None]) & is_object
    is_same_group = is_same_bin & (is_drone == is_drone[:, None])
    # Adding 1 to each group's count bounds the weights in a small batch.
    return torch.where(is_object, (is_same_bin.sum(1) + 2) / (2 * is_same_group.sum(1) + 2), 1.0)


class ClassifierTask:
    """Trains the crop classifier. `pretrained` initialises it with ImageNet weights."""

    def __init__(
        self, dataset: InMemoryDataset, hard_negatives: list[HardNegative], seed: int, *, pretrained: bool
    ) -> None:
        self.network = ClassifierNet(len(CLASS_NAMES), SEQUENCE_LENGTH)
        if pretrained:
            self.network.load_imagenet_weights()
        self._seed = seed
        self._rng = Random()
        self._sample_generator = ClassifierSampleGenerator(dataset, hard_negatives, self._rng)

    def generate_batch(self, step: int, batch_size: int, progress: float) -> list[CropSequence]:
        self._rng.seed(f"{self._seed}/{step}")
        return [self._sample_generator.generate_sample() for _ in range(batch_size)]

    def compute_losses(self, samples: list[CropSequence]) -> dict[str, Tensor]:
        crops, class_ids, target_boxes, object_sizes = (
            torch.as_tensor(np.array(column), device=DEVICE)
            for column in zip(
                *((sample.pixels, sample.class_id, sample.box, sample.object_size) for sample in samples),
                strict=True,
            )
        )
        with enable_mixed_precision():
            logits, boxes = self.network(crops)
        is_object = class_ids != BACKGROUND_CLASS_ID
        class_losses = functional.cross_entropy(logits, class_ids, reduction="none", label_smoothing=0.01)
        return {
            "class": (class_losses * compute_size_balancing_weights(class_ids, object_sizes)).mean(),
            "box": (1 - compute_diou(boxes[is_object], target_boxes[is_object])).sum() / len(samples),
        }
