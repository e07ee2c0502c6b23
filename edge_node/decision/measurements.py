"""What is measured of a track, and what the calibration records. An array of either has one row each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shared.geometry import FloatArray

# The decision's classes. Any class of a model other than the first two is an aircraft.
GROUP_NAMES = ("drone", "bird", "aircraft", "background")
DRONE, BIRD, AIRCRAFT, BACKGROUND = range(len(GROUP_NAMES))


class TrackSample[Value](NamedTuple):
    """The position and the change of shape of a track at one detection. Lengths are in source pixels."""

    time: Value
    x: Value  # with the camera's motion removed
    y: Value
    camera_x: Value  # the image shift that was removed
    camera_y: Value
    is_camera_motion_unknown: Value  # at any time since the previous sample
    longest_side: Value
    clutter: Value  # log of the background's contrast over the object's
    has_shape_change: Value  # If not, the following four are 0.
    patch_change: Value  # Each is a log ratio to a typical change.
    flux_change: Value
    aspect_change: Value
    skew_change: Value


class Observation[Value](NamedTuple):
    """The appearance and the context of a track at one classification."""

    time: Value
    longest_side: Value
    has_moved: Value  # relative to its background, at any time
    clear_background_score: Value  # 0 to 1
    wobble: Value  # its shift relative to its background, in patch pixels
    swarm_count: Value  # other confirmed drones of a similar size
    crop_drone: Value  # the crop classifier's log probabilities
    crop_bird: Value
    crop_aircraft: Value
    crop_background: Value
    detector_drone: Value  # the detector's log probabilities
    detector_bird: Value
    detector_aircraft: Value
    detector_background: Value


CROP_COLUMNS, DETECTOR_COLUMNS = slice(-8, -4), slice(-4, None)  # of an `Observation`


def get_group_index(class_name: str) -> int:
    return {"drone": DRONE, "bird": BIRD}.get(class_name, AIRCRAFT)


def make_grouping_matrix(classes: Sequence[str]) -> FloatArray:
    """Return the matrix (classes + 1, groups) that sums class probabilities, background last, by group."""
    return np.eye(len(GROUP_NAMES))[[*map(get_group_index, classes), BACKGROUND]]
