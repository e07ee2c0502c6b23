"""Decides when an unidentified object gets a snapshot. No I/O: the caller supplies the stream time."""

from collections.abc import Sequence

from edge_node.detection.results import TrackedObject
from shared.rate_limiter import RateLimiter

SNAPSHOT_BURST_COUNT = 3
SNAPSHOT_INTERVAL_SECONDS = 10.0  # The sustained rate, which bounds what a flock of gulls can send.
REFRESH_INTERVAL_SECONDS = 60.0


class AdvisorySnapshotTrigger:
    """Gives each unidentified object of one camera a crop, within a rate limit."""

    def __init__(self) -> None:
        self._snapshot_times: dict[int | None, float] = {}  # By track id.
        self._rate_limiter = RateLimiter(SNAPSHOT_BURST_COUNT * SNAPSHOT_INTERVAL_SECONDS)

    def select_object(self, advisory_objects: Sequence[TrackedObject], time: float) -> TrackedObject | None:
        """Return the object to crop at stream `time`, and record its snapshot as taken, or return None."""
        self._snapshot_times = {
            track_id: snapshot_time
            for track_id, snapshot_time in self._snapshot_times.items()
            if time - snapshot_time < REFRESH_INTERVAL_SECONDS
        }
        due_objects = [item for item in advisory_objects if item.track_id not in self._snapshot_times]
        if not due_objects or self._rate_limiter.try_acquire(None, SNAPSHOT_INTERVAL_SECONDS, time):
            return None
        selected_object = max(due_objects, key=lambda item: item.score)
        self._snapshot_times[selected_object.track_id] = time
        return selected_object
