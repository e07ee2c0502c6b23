"""The search under one track, over consecutive frames."""

import math
import statistics
from collections import deque
from collections.abc import Sequence

from edge_node.capture.frame import Frame
from edge_node.detection.results import PixelBox, PossibleDrop, TrackedObject
from edge_node.drops.ballistics import MAX_RELEASE_SIDE_OFFSET, MAX_SLOPE
from edge_node.drops.blobs import Blob, Reference, find_blobs
from edge_node.drops.candidates import iter_candidate_paths
from edge_node.drops.fall import recognise_fall
from edge_node.drops.observations import Fall, Observation

# The searched region's top left and bottom right corners, from the drone's centre, in lengths of the drone.
SEARCH_CORNERS = (-4 + 0j, 4 + 8j)
# An idle search covers only this region, at half the rate. A blob in it starts the full search.
IDLE_CORNERS = (-1.5 + 0j, 1.5 + 3.5j)
HALF_RATE_INTERVAL_SECONDS = 0.075
MIN_TRIGGER_DEPTH = 0.5
ACTIVE_SECONDS = 0.2  # The full search lasts this long after the last blob that may be falling.
MIN_CLUTTER_BLOBS = 8  # With this many, linking is expensive and runs only in every second searched frame.
MIN_DRONE_LENGTH_PIXELS = 6
HISTORY_SECONDS = 2.4  # Includes the time before a release.
# Another drone of this fraction of the length is masked. A smaller one may be the falling object itself.
MIN_MASKED_LENGTH_FRACTION = 0.8


class DroneSearch:
    """The recent observations under `drone`, which was last reported at `seen_at`."""

    def __init__(self, drone: TrackedObject, time: float) -> None:
        self.drone, self.seen_at = drone, time
        self.drone_like_at = time  # When it was last classified as an object that may be a drone.
        self.drop_count = 0
        self._observations: deque[Observation] = deque()
        self._triggered_at = self._linked_at = -math.inf
        self._lengths: deque[float] = deque(maxlen=31)

    def find_fall(
        self,
        frame: Frame,
        references: Sequence[Reference],
        camera_offset: complex,
        tracked_objects: Sequence[TrackedObject],
    ) -> Fall | None:
        """Search `frame`, and return a fall that ends in it."""
        time, observations = frame.time, self._observations
        is_idle = time - self._triggered_at > ACTIVE_SECONDS
        if is_idle and observations and time - observations[-1].time < HALF_RATE_INTERVAL_SECONDS:
            return None
        while observations and time - observations[0].time > HISTORY_SECONDS:
            observations.popleft()
        centre, size = self._predict_centre(time), complex(*self.drone.box[2:])
        self._lengths.append(max(size.real, size.imag, MIN_DRONE_LENGTH_PIXELS))
        length = statistics.median(self._lengths)
        top_left, bottom_right = (
            centre + length * corner for corner in (IDLE_CORNERS if is_idle else SEARCH_CORNERS)
        )
        blobs = find_blobs(frame.luma, references, corners=(top_left, bottom_right), drone_length=length)
        blobs = self._remove_drone_blobs(blobs, tracked_objects, length) if blobs else blobs
        other_objects = [item for item in tracked_objects if item is not self.drone]
        observations.append(Observation(time, centre, size, camera_offset, blobs, other_objects))
        if any(_is_trigger((blob.centre - centre) / length) for blob in blobs):
            self._triggered_at = time
        is_deferred = len(blobs) >= MIN_CLUTTER_BLOBS and time - self._linked_at < HALF_RATE_INTERVAL_SECONDS
        if is_idle or is_deferred or not blobs:
            return None
        self._linked_at = time
        width = min(bottom_right.real, frame.width) - max(top_left.real, 0)
        height = min(bottom_right.imag, frame.height) - max(top_left.imag, 0)
        history, search_area = list(observations), width * height / length**2
        for points in iter_candidate_paths(history, drone_length=length, search_area=search_area):
            if fall := recognise_fall(points, history, length):
                return fall
        return None

    def describe_fall(self, fall: Fall, time: float) -> PossibleDrop:
        release = min(self._observations, key=lambda observation: abs(observation.time - fall.release_time))
        return PossibleDrop(
            time - fall.release_time,
            _make_box(release.drone_centre, release.drone_size),
            tuple(
                (max(point.observation.time - fall.release_time, 0), _make_box(point.centre, point.size))
                for point in fall.points
            ),
        )

    def _remove_drone_blobs(
        self, blobs: list[Blob], tracked_objects: Sequence[TrackedObject], length: float
    ) -> list[Blob]:
        drones = [
            item
            for item in tracked_objects
            if item.confirmed and max(item.box[2:]) >= MIN_MASKED_LENGTH_FRACTION * length
        ]
        for drone in (self.drone, *drones):
            (x, y), (width, height) = drone.centre, drone.box[2:]
            blobs = [
                blob
                for blob in blobs
                if abs(blob.centre.real - x) >= 0.6 * width + 1
                or abs(blob.centre.imag - y) >= 0.7 * height + 1
            ]
        return blobs

    def _predict_centre(self, time: float) -> complex:
        centre = complex(*self.drone.centre)
        if time == self.seen_at:
            return centre
        earlier = [item for item in self._observations if item.time <= self.seen_at - 0.2]
        if not earlier:
            return centre
        velocity = (centre - earlier[-1].drone_centre) / (self.seen_at - earlier[-1].time)
        return centre + velocity * (time - self.seen_at)


def _is_trigger(offset: complex) -> bool:
    """Return True if a falling object can be at `offset` from the drone, in lengths."""
    return (
        offset.imag > MIN_TRIGGER_DEPTH
        and abs(offset.real) < MAX_RELEASE_SIDE_OFFSET + MAX_SLOPE * offset.imag
    )


def _make_box(centre: complex, size: complex) -> PixelBox:
    return centre.real - size.real / 2, centre.imag - size.imag / 2, size.real, size.imag
