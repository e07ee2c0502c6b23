"""Control of a live camera's search effort by its load. No I/O: the caller supplies the times."""

import math
import time
from collections.abc import Callable

from edge_node.capture.buffering import MAX_FRAME_AGE_SECONDS
from edge_node.capture.frame import Frame
from edge_node.health.overload import MIN_USABLE_EFFORT

MIN_EFFORT = 0.2  # Decoding is then most of the load.
MAX_ACCELERATED_EFFORT = 35.0  # Every pass is then exhaustive.
CONTROL_INTERVAL_SECONDS = 0.25
DECREASE_FACTOR, INCREASE_FACTOR = 0.8, 1.03
# A decoder holds frames back for reordering and threading, so that much of a frame's age is not lag.
MAX_DECODER_DELAY_FRAMES, MAX_LAG_SECONDS = 5, 0.1
# Fractions of the time spent in the pipeline, between which an effort above 1 is held.
MIN_BUSY_FRACTION, MAX_BUSY_FRACTION = 0.5, 0.7
# A process that gets this many cores is limited by its own threads, so other cameras cannot help it.
MIN_UNCONTENDED_CORE_USAGE = 0.85


class EffortController:
    """Sets `Pipeline.effort` for one stream: lower while its lag grows, and higher while it has no lag.

    `shared_effort` is the limit that this camera requests for every camera of the node, or infinity. It is
    never below MIN_USABLE_EFFORT, so one camera cannot cause a fault of another.
    """

    def __init__(self, get_cpu_seconds: Callable[[], float] = time.process_time) -> None:
        self._get_cpu_seconds = get_cpu_seconds
        self._own_effort, self._is_contended = 1.0, False
        self._interval_start: tuple[float, float, int, float] | None = None  # now, CPU, frame index and time
        self._min_age_seconds = self._previous_age_seconds = math.inf
        self._busy_seconds = 0.0

    @property
    def shared_effort(self) -> float:
        return max(self._own_effort, MIN_USABLE_EFFORT) if self._is_contended else math.inf

    def add_busy_time(self, seconds: float) -> None:
        """Record wall time that the pipeline has used, including its waits for the accelerator."""
        self._busy_seconds += seconds

    def update_effort(self, frame: Frame, now: float, *, node_limit: float, is_accelerated: bool) -> float:
        """Return the effort for `frame`, which is processed at `now` (monotonic seconds).

        `node_limit` is the lowest `shared_effort` on the node. Only an accelerated pipeline exceeds 1.
        """
        max_effort = MAX_ACCELERATED_EFFORT if is_accelerated else 1.0
        self._own_effort = min(self._own_effort, max_effort)
        # The minimum ignores the frames of a burst, which are late although the node keeps up.
        self._min_age_seconds = min(self._min_age_seconds, frame.get_age_seconds(now))
        if self._interval_start is None or now - self._interval_start[0] >= CONTROL_INTERVAL_SECONDS:
            interval_end = now, self._get_cpu_seconds(), frame.index, frame.time
            if self._interval_start:
                differences = (
                    end - start for end, start in zip(interval_end, self._interval_start, strict=True)
                )
                self._adjust_effort(*differences, node_limit=node_limit, max_effort=max_effort)
                self._previous_age_seconds = self._min_age_seconds
            self._interval_start, self._min_age_seconds, self._busy_seconds = interval_end, math.inf, 0.0
        return min(self._own_effort, node_limit)

    def _adjust_effort(
        self,
        wall_seconds: float,
        cpu_seconds: float,
        frame_count: float,
        stream_seconds: float,
        *,
        node_limit: float,
        max_effort: float,
    ) -> None:
        effort, age_seconds = min(self._own_effort, node_limit), self._min_age_seconds
        busy_fraction = self._busy_seconds / wall_seconds
        is_late = age_seconds > MAX_LAG_SECONDS + MAX_DECODER_DELAY_FRAMES * stream_seconds / max(
            frame_count, 1
        )
        # Dropped frames hold the age near MAX_FRAME_AGE_SECONDS, which is not a recovery.
        is_catching_up = age_seconds < self._previous_age_seconds and not (
            0.9 < age_seconds / MAX_FRAME_AGE_SECONDS < 1.1
        )
        if is_late and not is_catching_up:
            self._own_effort = max(DECREASE_FACTOR * effort, MIN_EFFORT)
        elif effort > 1 and busy_fraction > MAX_BUSY_FRACTION:
            self._own_effort = max(DECREASE_FACTOR * effort, 1.0)
        else:
            if not is_late:
                ceiling = max_effort if busy_fraction < MIN_BUSY_FRACTION else max(self._own_effort, 1.0)
                self._own_effort = min(INCREASE_FACTOR * self._own_effort, ceiling)
            self._is_contended &= self._own_effort < max_effort
            return
        self._is_contended = cpu_seconds / wall_seconds < MIN_UNCONTENDED_CORE_USAGE
