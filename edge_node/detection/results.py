"""Result types of the detector and the pipeline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shared.geometry import FloatArray

if TYPE_CHECKING:  # Building the message models would slow the start of `detect`.
    from shared.messages import Direction, Identification


@dataclass(frozen=True)
class Detections:
    """The N detections in one frame."""

    boxes: FloatArray  # (N, 4): left, top, right, bottom in source pixels
    scores: FloatArray  # (N,): probability of a flying object
    conditional_probabilities: FloatArray  # (N, classes): class probabilities, given a flying object

    @property
    def class_probabilities(self) -> FloatArray:
        """Unconditional probabilities of shape (N, classes + 1), with the background last."""
        return np.column_stack([self.conditional_probabilities * self.scores[:, None], 1 - self.scores])


PixelBox = tuple[float, float, float, float]  # left, top, width, height in source pixels


@dataclass(frozen=True)
class PossibleDrop:
    """An object that separated from a drone and fell."""

    age_seconds: float  # from its release to the frame that reports it
    drone_box: PixelBox  # at the release
    path: tuple[tuple[float, PixelBox], ...]  # seconds since the release, and the object's box


@dataclass(frozen=True)
class TrackedObject:
    """The pipeline's result for one object in one frame. `track_id` is None for a single image."""

    track_id: int | None
    label: str
    score: float
    box: PixelBox
    confirmed: bool  # it raises a drone alarm
    reason: str | None = None  # why it is confirmed, for display
    advisory: bool = False  # it persists and is unidentified: labelled `unknown`, and never `confirmed`
    direction: Direction | None = None  # set by a pan-tilt-zoom camera's controller, as is the next field
    identification: Identification | None = None
    drop: PossibleDrop | None = None  # set in the one frame in which the drop is recognised

    @property
    def centre(self) -> tuple[float, float]:
        left, top, width, height = self.box
        return left + width / 2, top + height / 2


class SuppressedObject(TrackedObject):
    """A drone whose alarm is suppressed by a zone. It is not `confirmed`."""
