"""One visit to one cue: finding its object in the image, estimating its path and identifying it. No I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from edge_node.detection.results import TrackedObject
from edge_node.ptz.views import measure_separation, subtract_directions
from edge_node.tracking.evidence import UNKNOWN_LABEL
from shared.ptz import PtzCue

CUE_GATE_ERRORS = 3.5  # An object is a candidate within this many standard deviations of the cue.
MAX_SIZE_RATIO = 4.0  # Between a candidate's angular size and the cue's, either way.
MAX_ACQUISITION_RATE_ERROR = 8.0  # Degrees a second. During a slew, directions are imprecise.
LOCK_GATE_DEGREES, LOCK_GATE_DEGREES_PER_SECOND = 1.0, 4.0
LOCK_TIMEOUT_SECONDS = 1.2
FILTER_BANDWIDTH = 3.0  # Radians a second. A higher one amplifies an error of the latency into oscillation.
SIZE_SMOOTHING = 0.2
DRONE_LABEL_TIMEOUT_SECONDS = 8.0  # Since the followed object was last a confirmed drone.
MIN_BIRD_PIXELS, MIN_BIRD_SCORE, MIN_BIRD_SECONDS = 20.0, 0.8, 1.5


@dataclass(frozen=True)
class Path:
    """A direction at `time`, and its rate."""

    time: float
    direction: complex
    rate: complex

    @classmethod
    def from_cue(cls, cue: PtzCue, time: float) -> Path:
        return cls(time, complex(cue.bearing, cue.elevation), complex(cue.bearing_rate, cue.elevation_rate))

    def predict_direction(self, time: float) -> complex:
        return self.direction + self.rate * (time - self.time)


@dataclass(frozen=True)
class LocatedObject:
    tracked_object: TrackedObject
    direction: complex
    angular_size: float


class Inspection:
    """Follows the object of `cue`. `path` is the cue's until the camera has locked on to the object."""

    def __init__(self, cue: PtzCue, cued_at: float, now: float) -> None:
        self.started_at = now
        self.label: Literal["drone", "bird"] | None = None
        self.locked_object: LocatedObject | None = None
        self.seen_at = self._confirmed_at = -math.inf
        self._bird_since = math.inf
        self._is_ambiguous = False
        self.update_cue(cue, cued_at)

    def update_cue(self, cue: PtzCue, cued_at: float) -> None:
        self.cue, self._cue_path = cue, Path.from_cue(cue, cued_at)
        if not self.locked_object:
            self.path, self.angular_size = self._cue_path, cue.angular_size

    def expire_lock(self, time: float) -> None:
        """Return to the cue if the object has not been seen for too long at the exposure `time`."""
        if self.locked_object and time - self.seen_at > LOCK_TIMEOUT_SECONDS:
            self.locked_object, self._bird_since = None, math.inf
            self.update_cue(self.cue, self._cue_path.time)

    def observe_objects(
        self, objects: Sequence[LocatedObject], time: float, camera_rate: complex
    ) -> LocatedObject | None:
        """Update the path with the `objects` of a frame exposed at `time`. Return the followed one."""
        if not self.locked_object and abs(camera_rate - self.path.rate) > MAX_ACQUISITION_RATE_ERROR:
            return None
        cue_candidates = [item for item in objects if self._matches_cue(item, time)]
        # An object that cannot be the cue's is followed only at the cue, and if nothing else is there.
        is_cue_unexplained = all(map(self._is_other_object, cue_candidates))
        objects = [
            item
            for item in objects
            if not self._is_other_object(item) or (is_cue_unexplained and item in cue_candidates)
        ]
        prediction = self.path.predict_direction(time)
        candidates = (
            self._list_lock_candidates(objects, time)
            if self.locked_object
            else [item for item in cue_candidates if item in objects]
        )
        found = min(candidates, key=lambda item: measure_separation(item.direction, prediction), default=None)
        if found is None:
            return None
        # A bird that is near the cue's object must not settle it.
        self._is_ambiguous |= any(
            item is not found and item.tracked_object.label != "bird" for item in cue_candidates
        )
        self._update_path(found, time)
        self._update_label(found, time, is_at_cue=found in cue_candidates)
        return found

    def _is_other_object(self, item: LocatedObject) -> bool:
        """Return True for an aircraft, and for a bird once a drone has been identified."""
        label = item.tracked_object.label
        return not _may_be_drone(item.tracked_object) and (label != "bird" or self.label == "drone")

    def _matches_cue(self, item: LocatedObject, time: float) -> bool:
        separation = measure_separation(item.direction, self._cue_path.predict_direction(time))
        size_ratio = item.angular_size / self.cue.angular_size
        return separation < CUE_GATE_ERRORS * self.cue.error and (
            1 / MAX_SIZE_RATIO < size_ratio < MAX_SIZE_RATIO
        )

    def _list_lock_candidates(self, objects: Sequence[LocatedObject], time: float) -> list[LocatedObject]:
        assert self.locked_object
        track_id, prediction = self.locked_object.tracked_object.track_id, self.path.predict_direction(time)
        gate = LOCK_GATE_DEGREES + LOCK_GATE_DEGREES_PER_SECOND * (time - self.seen_at) + self.angular_size
        return [item for item in objects if item.tracked_object.track_id == track_id] or [
            item for item in objects if measure_separation(item.direction, prediction) < gate
        ]

    def _update_path(self, found: LocatedObject, time: float) -> None:
        """Apply a critically damped alpha-beta filter."""
        if self.locked_object:
            prediction, interval = self.path.predict_direction(time), max(time - self.path.time, 1e-3)
            innovation = subtract_directions(found.direction, prediction)
            decay = math.exp(-FILTER_BANDWIDTH * interval)
            self.path = Path(
                time,
                prediction + (1 - decay**2) * innovation,
                self.path.rate + (1 - decay) ** 2 / interval * innovation,
            )
            self.angular_size += SIZE_SMOOTHING * (found.angular_size - self.angular_size)
        else:
            self.path, self.angular_size = Path(time, found.direction, self.path.rate), found.angular_size
        self.locked_object, self.seen_at = found, time

    def _update_label(self, found: LocatedObject, time: float, *, is_at_cue: bool) -> None:
        item = found.tracked_object
        is_bird = (
            item.label == "bird" and item.score >= MIN_BIRD_SCORE and max(item.box[2:]) >= MIN_BIRD_PIXELS
        )
        self._bird_since = min(self._bird_since, time) if is_bird and is_at_cue else math.inf
        if item.confirmed:
            self.label, self._confirmed_at = "drone", time
        elif self.label == "drone":
            # The lock, or the track itself, can pass from a drone to another object.
            if not _may_be_drone(item) or time - self._confirmed_at > DRONE_LABEL_TIMEOUT_SECONDS:
                self.label, self._is_ambiguous = None, True
        elif time - self._bird_since >= MIN_BIRD_SECONDS and not self._is_ambiguous:
            self.label = "bird"


def _may_be_drone(tracked_object: TrackedObject) -> bool:
    return tracked_object.confirmed or tracked_object.label in ("drone", UNKNOWN_LABEL)
