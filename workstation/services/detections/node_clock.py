"""Conversion of node time to server time. A node without a battery-backed clock boots in 1970."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from shared.messages import Event

CLOCK_SKEW_TOLERANCE = timedelta(seconds=5)  # A smaller offset may be transmission latency.
MAX_PLAUSIBLE_EVENT_AGE = timedelta(days=365)


def get_last_detection_time(event: Event) -> datetime:
    return max(detection.time for track in event.tracks for detection in track.detections)


@dataclass(frozen=True)
class NodeClock:
    """One instant on two clocks: node time when an event was sent, and server time when it was received."""

    sent_at: datetime
    received_at: datetime

    @classmethod
    def from_event(cls, event: Event, received_at: datetime) -> NodeClock:
        """Return the clock that timestamped `event`. The node's clock may have been set or reset since."""
        sent_at, last_seen_at = event.sent_at, get_last_detection_time(event)
        clock = cls(sent_at, received_at)
        # After a restart, a plausible clock lags only by the node's downtime.
        if event.restarted and clock._is_plausible(sent_at):
            clock = cls(received_at, received_at)
        if clock._is_plausible(last_seen_at + clock._offset):
            return clock
        # The clock was correct then, and a restart has reset it.
        if clock._is_plausible(last_seen_at) and abs(last_seen_at - sent_at) > CLOCK_SKEW_TOLERANCE:
            return cls(received_at, received_at)
        # Shift the event to end at the present. Clamping would reduce its tracks to transient boxes.
        return cls(last_seen_at, received_at)

    def to_server_time(self, node_time: datetime) -> datetime:
        """Return `node_time` in server time, or `received_at` if the result is in the future or too old."""
        node_time += self._offset
        return node_time if self._is_plausible(node_time) else self.received_at

    @cached_property
    def _offset(self) -> timedelta:
        lag = self.received_at - self.sent_at
        return timedelta(0) if timedelta(0) <= lag <= CLOCK_SKEW_TOLERANCE else lag

    def _is_plausible(self, time: datetime) -> bool:
        return timedelta(0) <= self.received_at - time <= MAX_PLAUSIBLE_EVENT_AGE
