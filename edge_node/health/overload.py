"""Detection of a pipeline that loses too much of a live stream. No I/O: the caller supplies the time."""

from collections import deque

from edge_node.capture.buffering import MAX_FRAME_AGE_SECONDS
from edge_node.capture.frame import Frame

MAX_USABLE_GAP_SECONDS = 0.15  # Tracking tolerates gaps up to this length between processed frames.
MIN_USABLE_EFFORT = 0.5  # Below this `Pipeline.effort`, a scan takes over twice its normal time.
MAX_SECONDS_PER_GAP = 3.0  # A longer gap counts as this long, so that one stall is not an overload.
OVERLOAD_WINDOW_SECONDS, MIN_OVERLOAD_LOST_SECONDS = 20.0, 6.5
RECOVERY_WINDOW_SECONDS, MAX_RECOVERY_LOST_SECONDS = 10.0, 1.0


class OverloadDetector:
    """Sums the gaps between processed frames that lost or late frames cause, and the time at a low effort.

    A file loses no frame and is never late, however slowly it plays, and neither is a camera with a low frame
    rate whose every frame is processed on time.
    """

    def __init__(self) -> None:
        self.is_overloaded = False
        self._gaps: deque[tuple[float, float]] = deque()  # (time of its end, seconds)
        self._previous_index_and_time: tuple[int, float] | None = None

    def add_processed_frame(self, frame: Frame, now: float, effort: float = 1.0) -> None:
        """Record that the pipeline processed `frame` at `now` (monotonic seconds), with `effort`."""
        previous_index, previous_time = self._previous_index_and_time or (frame.index, frame.time)
        self._previous_index_and_time = frame.index, frame.time
        gap_seconds = frame.time - previous_time  # negative after a reconnection
        is_behind = frame.index > previous_index + 1 or frame.get_age_seconds(now) > MAX_FRAME_AGE_SECONDS
        if (is_behind and gap_seconds > MAX_USABLE_GAP_SECONDS) or (
            effort < MIN_USABLE_EFFORT and gap_seconds > 0
        ):
            self._gaps.append((now, min(gap_seconds, MAX_SECONDS_PER_GAP)))
        window_seconds = RECOVERY_WINDOW_SECONDS if self.is_overloaded else OVERLOAD_WINDOW_SECONDS
        while self._gaps and now - self._gaps[0][0] > window_seconds:
            self._gaps.popleft()
        threshold = MAX_RECOVERY_LOST_SECONDS if self.is_overloaded else MIN_OVERLOAD_LOST_SECONDS
        self.is_overloaded = sum(seconds for _, seconds in self._gaps) >= threshold
