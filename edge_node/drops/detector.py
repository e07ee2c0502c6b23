"""Selects the tracks to search under, and reports the objects that fall from them."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edge_node.capture.frame import Frame
from edge_node.detection.results import PossibleDrop, TrackedObject
from edge_node.drops.history import FrameHistory
from edge_node.drops.observations import Fall
from edge_node.drops.search import DroneSearch

SEARCH_INTERVAL_SECONDS = 0.05
# A drone has any of these before it is confirmed: a distant one may resemble a helicopter.
SEARCHED_LABELS = ("drone", "helicopter", "unknown")
MAX_SEARCHED_DRONES = 6  # It bounds the cost of a swarm.
LOST_DRONE_SECONDS = 1.0  # The search continues on the drone's last course, since it may leave at once.
MAX_DROPS_PER_TRACK = 8
MAX_PENDING_SECONDS = 30.0  # A drop is discarded if its track raises no alarm or advisory within this time.
MAX_REMEMBERED_DROPS = 32


class _PendingDrop(NamedTuple):
    track_id: int | None
    time: float  # That of the frame in which `drop` was recognised.
    drop: PossibleDrop


class DropDetector:
    """Finds the possible drops in one stream. It reads no pixel while no track resembles a drone."""

    def __init__(self) -> None:
        self._history = FrameHistory()
        self._searches: dict[int | None, DroneSearch] = {}  # By track id.
        self._recent_falls: deque[Fall] = deque(maxlen=MAX_SEARCHED_DRONES)
        self._pending_drops: deque[_PendingDrop] = deque(maxlen=MAX_REMEMBERED_DROPS)
        self._carrier_ids: deque[int | None] = deque(maxlen=MAX_REMEMBERED_DROPS)  # Tracks with a drop.
        self._next_search_time = -math.inf

    def add_camera_shift(self, time: float, shift: complex | None) -> None:
        """Record the scene's `shift` in source pixels since the previous call. It is None if unknown."""
        self._history.add_camera_shift(time, shift or 0j)

    def add_drops(self, frame: Frame, tracked_objects: list[TrackedObject]) -> list[TrackedObject]:
        """Return `tracked_objects`, with `drop` set on each drone that has a new one.

        A drop is reported once its track is confirmed or an advisory, and it confirms an advisory. A drone
        that has just been lost is added with its last box. Frames must be in time order.
        """
        if frame.time >= self._next_search_time and not frame.is_stale:
            self._update_searches(frame, tracked_objects)
            self._search_frame(frame, tracked_objects)
        if self._pending_drops:
            tracked_objects = self._attach_pending_drops(frame.time, tracked_objects)
        if not self._carrier_ids:
            return tracked_objects
        return [
            _confirm_advisory(item) if item.advisory and item.track_id in self._carrier_ids else item
            for item in tracked_objects
        ]

    def _update_searches(self, frame: Frame, tracked_objects: Sequence[TrackedObject]) -> None:
        searches = self._searches
        if self._history.is_interrupted(frame):
            searches.clear()
            self._history.clear_frames()
        new_drones = []
        for item in tracked_objects:
            is_drone_like = item.label in SEARCHED_LABELS
            if search := searches.get(item.track_id):
                search.drone, search.seen_at = item, frame.time
                search.drone_like_at = frame.time if is_drone_like else search.drone_like_at
            elif is_drone_like:
                new_drones.append(item)
        for track_id, search in list(searches.items()):
            if frame.time - search.drone_like_at > LOST_DRONE_SECONDS:
                del searches[track_id]
        for drone in sorted(new_drones, key=_get_priority, reverse=True):
            if len(searches) >= MAX_SEARCHED_DRONES:
                # Only a confirmed drone replaces a search, since the replaced one loses its observations.
                lowest = min((search.drone for search in searches.values()), key=_get_priority)
                if lowest.confirmed or not drone.confirmed:
                    break
                del searches[lowest.track_id]
            searches[drone.track_id] = DroneSearch(drone, frame.time)

    def _search_frame(self, frame: Frame, tracked_objects: Sequence[TrackedObject]) -> None:
        if not self._searches:
            self._history.clear_frames()
            return
        self._next_search_time = SEARCH_INTERVAL_SECONDS + max(
            self._next_search_time, frame.time - SEARCH_INTERVAL_SECONDS / 2
        )
        if not (references := self._history.add_frame(frame)):
            return
        camera_offset = self._history.predict_camera_offset(frame.time)
        for track_id, search in self._searches.items():
            fall = search.find_fall(frame, references, camera_offset, tracked_objects)
            if fall and search.drop_count < MAX_DROPS_PER_TRACK and not self._is_repeated(fall):
                self._recent_falls.append(fall)
                search.drop_count += 1
                drop = search.describe_fall(fall, frame.time)
                self._pending_drops.append(_PendingDrop(track_id, frame.time, drop))

    def _is_repeated(self, fall: Fall) -> bool:
        """Return True if `fall` shares a blob with an earlier one, which may be that of another track."""
        return any(
            point.observation.time == other.observation.time
            and abs(point.centre - other.centre) <= abs(point.size + other.size)
            for recent_fall in self._recent_falls
            for other in recent_fall.points
            for point in fall.points
        )

    def _attach_pending_drops(self, time: float, tracked_objects: list[TrackedObject]) -> list[TrackedObject]:
        """Return `tracked_objects`, each confirmed or advisory one with its oldest pending drop."""
        objects_by_id = {item.track_id: item for item in tracked_objects}
        for pending in list(self._pending_drops):
            search, delay = self._searches.get(pending.track_id), time - pending.time
            drone = objects_by_id.get(pending.track_id) or (search.drone if search else None)
            if delay > MAX_PENDING_SECONDS:
                self._pending_drops.remove(pending)
            elif drone and (drone.confirmed or drone.advisory) and not drone.drop:
                self._pending_drops.remove(pending)
                self._carrier_ids.append(drone.track_id)
                drop = replace(pending.drop, age_seconds=pending.drop.age_seconds + delay)
                objects_by_id[drone.track_id] = replace(drone, drop=drop)
        return list(objects_by_id.values())


def _get_priority(drone: TrackedObject) -> tuple[bool, bool, float]:
    return drone.confirmed, drone.advisory, max(drone.box[2:])


def _confirm_advisory(advisory: TrackedObject) -> TrackedObject:
    reason = f"Drone ({max(advisory.box[2:]):.0f} px wide); an object separated from it and fell"
    return replace(advisory, label="drone", confirmed=True, advisory=False, reason=reason)
