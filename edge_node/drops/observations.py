"""What the search has seen under one drone. Positions are source pixels, as x + yj."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_node.detection.results import TrackedObject
from edge_node.drops.blobs import Blob


class Observation(NamedTuple):
    """The `blobs` in one frame, in descending strength, and the frame's `other_objects`."""

    time: float
    drone_centre: complex
    drone_size: complex
    camera_offset: complex  # The accumulated shift of the scene.
    blobs: Sequence[Blob]
    other_objects: Sequence[TrackedObject]


class FallPoint(NamedTuple):
    observation: Observation
    centre: complex
    size: complex


class Fall(NamedTuple):
    release_time: float
    points: Sequence[FallPoint]
