"""Estimation of capture times, which a camera's detections and its recording share."""

from collections import deque

WINDOW_SECONDS = 3.0  # Of stream time. A camera whose clock is 1% slow is then at most 30 ms off.
MAX_DELAY_SECONDS = 3.0  # Bounds the error for a source that is slower than its timestamps, such as a file.


class CaptureClock:
    """Maps the stream time of one stream to monotonic time, without the jitter of the frames' arrival.

    The offset is that of the least delayed frame in the last WINDOW_SECONDS.
    """

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque()  # (stream time, offset), both increasing

    def estimate_capture_time(self, stream_time: float, received_at: float) -> float:
        """Return the capture time of the next frame. It is never later than `received_at`."""
        offset = received_at - stream_time
        while self._samples and self._samples[-1][1] >= offset:
            self._samples.pop()
        self._samples.append((stream_time, offset))
        while self._samples[0][0] < stream_time - WINDOW_SECONDS:
            self._samples.popleft()
        return max(stream_time + self._samples[0][1], received_at - MAX_DELAY_SECONDS)
