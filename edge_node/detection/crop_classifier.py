"""The second stage: classifies one object from a short sequence of crops."""

import itertools
import math
from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from edge_node.capture.frame import Frame, Image
from edge_node.detection.inference import Session, compute_softmax
from edge_node.detection.worker_pool import SERIAL_POOL, WorkerPool
from shared.geometry import FloatArray

CLASSIFIER_BATCH_SIZE = 32


class ClassifierSpec(BaseModel):
    """The crop classifier's ONNX graph and input format. The aliases are the keys in the model file."""

    model_config = ConfigDict(serialize_by_alias=True)

    input_size: int = Field(alias="side", gt=0, multiple_of=2)  # side of a resized crop, in pixels
    context_factor: float = Field(alias="context", ge=1)  # crop size divided by the object's longest side
    min_crop_size: int = Field(alias="smallest_view", gt=0)  # source pixels
    sequence_length: int = Field(alias="moments", gt=0)  # crops per object, newest first
    graph: Base64Bytes = Field(repr=False)


class CropClassifier:
    """Extracts crops and classifies them."""

    def __init__(self, spec: ClassifierSpec, session: Session) -> None:
        self._spec = spec
        self._session = session
        self.sequence_length = spec.sequence_length

    def get_crop_size(self, longest_side: float) -> float:
        """Return the side of an object's crop in source pixels."""
        return max(self._spec.context_factor * longest_side, self._spec.min_crop_size)

    def extract_crop(self, frame: Frame, centre: complex, longest_side: float) -> Image:
        """Return the BGR crop around `centre`, resized to shape (input_size, input_size, 3)."""
        input_size, crop_size = self._spec.input_size, self.get_crop_size(longest_side)
        downscale_factor = 2 ** max(0, math.ceil(math.log2(0.7 * crop_size / input_size)))
        patch_size = 2 * math.ceil(crop_size / downscale_factor / 2) + 4
        left, top = (
            int(coordinate - patch_size * downscale_factor / 2) & ~1
            for coordinate in (centre.real, centre.imag)
        )
        scale = input_size * downscale_factor / crop_size
        x, y = (centre.real - left) / downscale_factor - 0.5, (centre.imag - top) / downscale_factor - 0.5
        transform = np.array(
            [[scale, 0, (input_size - 1) / 2 - scale * x], [0, scale, (input_size - 1) / 2 - scale * y]]
        )
        patch = frame.crop_bgr(left, top, patch_size, patch_size, downscale_factor)
        return np.asarray(
            cv2.warpAffine(patch, transform, (input_size, input_size), borderMode=cv2.BORDER_REPLICATE),
            np.uint8,
        )

    def classify_crops(
        self, crop_sequences: Sequence[Sequence[Image]], pool: WorkerPool = SERIAL_POOL
    ) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """Classify N objects, each given as its crops, newest first.

        A sequence shorter than `sequence_length` is replaced by copies of its newest crop.
        Returns probabilities of shape (N, classes + 1), with the background last, and boxes of shape (N, 4)
        as corner offsets from the crop's centre, in fractions of the crop size. The third result is the
        embeddings (N, length) if the graph outputs them, as it does after `skypicket learn`.
        """
        sequences = [
            list(crops) if len(crops) == self.sequence_length else [crops[0]] * self.sequence_length
            for crops in crop_sequences
        ]
        batch_size = min(CLASSIFIER_BATCH_SIZE, math.ceil(len(sequences) / pool.thread_count))
        batch_outputs = pool.map_items(
            lambda batch: self._session.run(None, {"portraits": np.array(batch)}),
            list(itertools.batched(sequences, batch_size, strict=False)),
        )
        logits, boxes, *embeddings = (np.concatenate(column) for column in zip(*batch_outputs, strict=True))
        return compute_softmax(logits), boxes, embeddings[0] if embeddings else None


def fuse_probabilities(
    classifier_probabilities: FloatArray, detector_probabilities: FloatArray, weights: tuple[float, float]
) -> FloatArray:
    """Return the normalised weighted geometric mean of two arrays of shape (N, classes + 1).

    `weights` is (classifier, detector). The detector has less detail of the object, but more context.
    """
    return compute_softmax(
        weights[0] * np.log(classifier_probabilities + 1e-4)
        + weights[1] * np.log(detector_probabilities + 1e-3)
    )
