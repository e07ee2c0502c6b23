"""A site's remembered false alarms. A track that resembles one needs a higher probability to raise an alarm.

A track's *signature* is a moving average of its appearance, its behaviour and its size. The memory leaves all
probabilities, advisories and other tracks as they are, which limits what it can lose.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Base64Bytes, BaseModel, Field, FiniteFloat, model_validator

from shared.geometry import FloatArray

SIGNATURE_TIME_CONSTANT_SECONDS = 2.0
# Relative to the crop classifier's embedding, which has unit length.
BEHAVIOUR_WEIGHT, LOG_SIZE_WEIGHT = 0.16, 0.7
MAX_EXEMPLAR_COUNT = 2000
SIGNATURE_DTYPE = np.dtype("<f2")


class FalseAlarmMemory(BaseModel, frozen=True):
    """Exemplars: within `radii[i]` of signature i, only a probability above `thresholds[i]` confirms.

    Distances are those of `compute_distances` with `discriminant`.
    """

    signatures: Base64Bytes = Field(repr=False)  # rows of `SIGNATURE_DTYPE`
    radii: list[Annotated[float, Field(gt=0, lt=10)]] = Field(
        min_length=1, max_length=MAX_EXEMPLAR_COUNT, repr=False
    )
    thresholds: list[Annotated[float, Field(gt=0, lt=1)]] = Field(repr=False)
    discriminant: list[FiniteFloat] = Field(default=[], repr=False)  # empty, or of a signature's length

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        if len(self.thresholds) != len(self.radii) or len(self.signatures) % (
            len(self.radii) * SIGNATURE_DTYPE.itemsize
        ):
            raise ValueError(f"expected a signature and a threshold for each of the {len(self.radii)} radii")
        return self

    @cached_property
    def arrays(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The signatures (N, length), the radii (N,) and the thresholds (N,)."""
        signatures = np.frombuffer(self.signatures, SIGNATURE_DTYPE).reshape(len(self.radii), -1)
        return signatures.astype(np.float32), np.array(self.radii), np.array(self.thresholds)

    def find_thresholds(self, signatures: FloatArray) -> FloatArray:
        """Return for each of `signatures` the highest threshold of the exemplars that it resembles, or 0."""
        exemplars, radii, thresholds = self.arrays
        distances = compute_distances(signatures, exemplars, self.discriminant)
        return np.asarray((thresholds * (distances < radii)).max(axis=1))


def compute_signature_features(
    embeddings: FloatArray, behaviour_activations: FloatArray, longest_sides: FloatArray
) -> FloatArray:
    """Return a row for each observation. A signature is a moving average of a track's rows."""
    return np.column_stack(
        [
            embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-9),
            BEHAVIOUR_WEIGHT * behaviour_activations,
            LOG_SIZE_WEIGHT * np.log(longest_sides),
        ]
    )


def compute_distances(
    first: FloatArray, second: FloatArray, discriminant: Sequence[float] = ()
) -> FloatArray:
    """Return the Euclidean distances (N, M) between the rows of `first` and of `second`.

    A row's product with `discriminant`, if that is not empty, counts as one more coordinate.
    """
    first, second = first.astype(np.float32, copy=False), second.astype(np.float32, copy=False)
    squares = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T
    if discriminant:
        weights = np.array(discriminant, np.float32)
        squares += np.subtract.outer(first @ weights, second @ weights) ** 2
    return np.asarray(np.sqrt(np.maximum(squares, 0)))
