"""Delay-based flow control, for bulk data that shares a link with urgent messages. It does no I/O."""

import math
from collections import deque

TARGET_QUEUE_SECONDS = 0.05
MAX_WINDOW_BYTES = 512_000
MAX_FRAGMENT_BYTES = 64_000
PEAK_HOLD_SECONDS = 2.5  # Keeps the window open from one key frame to the next.


class DelayWindow:
    """Limits the unacknowledged bytes to what the link delivers in a round trip plus TARGET_QUEUE_SECONDS.

    Another message therefore queues for about that long, or behind `min_window_bytes` on a slow link. TCP
    alone would fill every buffer on the path. Acknowledgements arrive in order. Times are monotonic seconds.
    """

    def __init__(self, min_window_bytes: int) -> None:
        self._min_window_bytes = min_window_bytes
        self._min_round_trip_seconds = math.inf
        self._in_flight: deque[tuple[float, int]] = deque()  # (time of sending, size)
        self._deliveries: deque[tuple[float, int]] = deque()  # (time of acknowledgement, size)
        self._peaks: deque[tuple[float, int]] = deque()  # (time, sum of `_deliveries`), decreasing in size

    def get_fragment_limit(self, now: float) -> int:
        """Return the maximum size in bytes of the next fragment, or 0 if the window is full."""
        while self._peaks and now - self._peaks[0][0] > PEAK_HOLD_SECONDS:
            self._peaks.popleft()
        peak_bytes = self._peaks[0][1] if self._peaks else 0
        window_bytes = min(max(peak_bytes, self._min_window_bytes), MAX_WINDOW_BYTES)
        fragment_bytes = min(window_bytes // 2, MAX_FRAGMENT_BYTES)
        return fragment_bytes if sum(size for _, size in self._in_flight) < window_bytes else 0

    def mark_sent(self, size_bytes: int, now: float) -> None:
        self._in_flight.append((now, size_bytes))

    def mark_acknowledged(self, now: float) -> None:
        """Record that the oldest unacknowledged fragment was delivered. Raises IndexError without one."""
        sent_at, size_bytes = self._in_flight.popleft()
        self._min_round_trip_seconds = min(self._min_round_trip_seconds, now - sent_at)
        self._deliveries.append((now, size_bytes))
        while now - self._deliveries[0][0] > self._min_round_trip_seconds + TARGET_QUEUE_SECONDS:
            self._deliveries.popleft()
        delivered_bytes = sum(size for _, size in self._deliveries)
        while self._peaks and self._peaks[-1][1] <= delivered_bytes:
            self._peaks.pop()
        self._peaks.append((now, delivered_bytes))
