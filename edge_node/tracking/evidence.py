"""One track's history of measurements, and the classification that follows from its probabilities."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from edge_node.capture.frame import Image
from edge_node.decision.behaviour import HISTORY_SECONDS
from edge_node.decision.fusion import (
    APPEARANCE_TIME_CONSTANT_SECONDS,
    BEHAVIOUR_TIME_CONSTANT_SECONDS,
    MovingAverage,
)
from edge_node.decision.measurements import BACKGROUND, DRONE, Observation, TrackSample
from edge_node.decision.memory import SIGNATURE_TIME_CONSTANT_SECONDS
from edge_node.decision.model import TrackState
from edge_node.tracking.shape import Silhouette
from edge_node.tracking.stationary_filter import StationaryObjectFilter
from edge_node.tracking.track import Track
from shared.geometry import FloatArray

UNKNOWN_LABEL = "unknown"

MAX_SHAPE_LAG_SECONDS = 0.25  # Over a longer time, a rigid object turns or changes its background.


@dataclass(frozen=True)
class Classification:
    """The track classifier's result for one track."""

    label: str
    score: float  # probability of `label`, or of a drone for an advisory; 0 before the first classification
    is_confirmed: bool = False  # it raises a drone alarm
    is_background: bool = False
    is_stationary: bool = False  # it is background and has never moved
    reason: str | None = None  # why it is confirmed or an advisory, for display
    is_advisory: bool = False  # it is unidentified, and may be a drone


UNCLASSIFIED = Classification(UNKNOWN_LABEL, score=0.0)


class TrackEvidence:
    """The track classifier's state for one track."""

    def __init__(self, stationary_filter: StationaryObjectFilter, sequence_length: int) -> None:
        self.classification = UNCLASSIFIED
        self.state = TrackState.QUIET
        self.is_swarm_candidate = False
        self.stationary_filter = stationary_filter
        self.crops: deque[Image] = deque(maxlen=sequence_length)  # newest first
        self.samples: FloatArray = np.empty((0, len(TrackSample._fields)))
        self.silhouette: Silhouette | None = None
        self.appearance_average = MovingAverage(APPEARANCE_TIME_CONSTANT_SECONDS)
        self.behaviour_average = MovingAverage(BEHAVIOUR_TIME_CONSTANT_SECONDS)
        self.class_average = MovingAverage(APPEARANCE_TIME_CONSTANT_SECONDS)
        self.signature_average = MovingAverage(SIGNATURE_TIME_CONSTANT_SECONDS)
        self.last_crop_time = self.last_sample_time = self.last_observation_time = -math.inf
        self.first_observation_time = math.inf
        self._unknown_camera_motion_count: int | None = None  # the track's, at the last sample

    def add_sample(self, time: float, track: Track, silhouette: Silhouette | None) -> TrackSample[float]:
        """Append the detection of `track` at `time` to `samples`, and return it."""
        changes = None
        if silhouette and self.silhouette and time - self.last_sample_time <= MAX_SHAPE_LAG_SECONDS:
            changes = silhouette.measure_change(self.silhouette)
        self.silhouette = silhouette or self.silhouette
        sample = TrackSample[float](
            time,
            track.stabilized_position.real,
            track.stabilized_position.imag,
            track.camera_offset.real,
            track.camera_offset.imag,
            self._unknown_camera_motion_count not in (None, track.unknown_camera_motion_count),
            track.longest_side,
            self.silhouette.clutter if self.silhouette else 0,
            changes is not None,
            *(changes or [0] * 4),
        )
        self.last_sample_time, self._unknown_camera_motion_count = time, track.unknown_camera_motion_count
        # One sample from before the longest span remains, for interpolation.
        start_index = max(int(self.samples[:, 0].searchsorted(time - HISTORY_SECONDS)) - 1, 0)
        self.samples = np.concatenate([self.samples[start_index:], [sample]])
        return sample

    def discard_samples(self) -> None:
        self.samples, self.silhouette, self.last_sample_time = self.samples[:0], None, -math.inf


def make_classification(
    state: TrackState,
    observation: Observation[float],
    group_probabilities: FloatArray,
    class_probabilities: dict[str, float],
    *,
    looks_like_drone: bool,
    flies_like_drone: bool,
    has_companions: bool,
    resembles_false_alarm: bool,
) -> Classification:
    """Return the result for a track in `state`. The flags select the phrases of its reason."""
    drone_probability, size_text = (
        float(group_probabilities[DRONE]),
        f"{observation.longest_side:.0f} px wide",
    )
    if state != TrackState.QUIET:
        findings = {
            "looks like a drone": looks_like_drone,
            "flies like a drone, not like a bird or an aircraft": flies_like_drone,
            "moves against the scenery": observation.has_moved,
            "is clear of the scenery": not observation.has_moved and observation.clear_background_score > 0.5,
            "flies with other drones": has_companions,
            "resembles an earlier false alarm": resembles_false_alarm and state == TrackState.ADVISORY,
        }
        heading = "Drone" if state == TrackState.CONFIRMED else "Unidentified, possibly a drone"
        texts = [text for text, is_found in findings.items() if is_found]
        reason = "; ".join([f"{heading} ({min(drone_probability, 0.99):.0%}, {size_text})", *texts])
        if state == TrackState.CONFIRMED:
            return Classification("drone", drone_probability, is_confirmed=True, reason=reason)
        return Classification(UNKNOWN_LABEL, drone_probability, reason=reason, is_advisory=True)
    label, score = max(class_probabilities.items(), key=lambda item: item[1])
    if score <= 0.5:
        label, score = UNKNOWN_LABEL, float(group_probabilities[:BACKGROUND].sum())
    is_background = bool(group_probabilities[BACKGROUND] > 0.5)
    return Classification(
        label, score, is_background=is_background, is_stationary=is_background and not observation.has_moved
    )
