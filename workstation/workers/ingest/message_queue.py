"""Bounded fair queues that order messages for storage, so that no node can delay another node's alert."""

import heapq
import itertools
import threading
from dataclasses import dataclass, field

from workstation.services.ingest.parsing import RawMessage

# A topic carries one message type of one node.
MAX_MESSAGES_PER_TOPIC, MAX_BYTES_PER_TOPIC = 500, 24_000_000
MAX_QUEUE_BYTES = 64_000_000
MAX_BATCH_COST = 600  # In units of `RawMessage.estimated_cost`.
MAX_EXPEDITED_COST = 300  # Of a heartbeat. The largest that a conforming node sends costs less.

BATCH_LINGER_SECONDS = 0.1  # Time for a batch of routine messages to fill. Alerts never linger.
# A node with this many queued messages has a backlog, and sends few more until it gets receipts.
FLUSH_THRESHOLD_MESSAGES = 6


@dataclass
class _TopicFlow:
    """Accounting for the queued messages of one topic."""

    virtual_finish_time: int
    message_count: int = 0
    size_bytes: int = 0
    message_ids: set[bytes | None] = field(default_factory=set)


class FairQueue:
    """Self-clocked fair queueing: topics get equal cost budgets, so a low-rate topic is served first.

    Not thread-safe.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, int, RawMessage]] = []
        self._flows: dict[str, _TopicFlow] = {}
        self._sequence_counter = itertools.count()
        self._virtual_time = self._size_bytes = self.total_cost = 0

    def try_enqueue(self, raw_message: RawMessage, cost: int, *, is_expedited: bool = False) -> bool:
        """Enqueue `raw_message`, or return False if its topic's limits or `MAX_QUEUE_BYTES` are reached.

        A copy of a queued message is dropped too. Nodes resend at a fixed interval, so once the queueing
        delay exceeds it, copies would lengthen the delay until the writer stores little else.

        With `is_expedited`, it precedes all other messages unless its topic already has one queued.
        """
        size_bytes = len(raw_message.payload)
        flow = self._flows.get(raw_message.topic)
        if flow is None:  # A topic's first message is accepted even if the queue is full.
            flow = self._flows[raw_message.topic] = _TopicFlow(self._virtual_time)
        elif (
            (raw_message.leading_id and raw_message.leading_id in flow.message_ids)
            or flow.message_count >= MAX_MESSAGES_PER_TOPIC
            or flow.size_bytes + size_bytes > MAX_BYTES_PER_TOPIC
            or self._size_bytes + size_bytes > MAX_QUEUE_BYTES
        ):
            return False
        flow.virtual_finish_time += cost
        priority = 0 if is_expedited and not flow.message_count else flow.virtual_finish_time
        flow.message_ids.add(raw_message.leading_id)
        flow.message_count += 1
        flow.size_bytes += size_bytes
        self._size_bytes += size_bytes
        self.total_cost += cost
        heapq.heappush(self._heap, (priority, next(self._sequence_counter), cost, raw_message))
        return True

    def get_pending_count(self, topic: str) -> int:
        return self._flows[topic].message_count

    def dequeue_batch(self, *, allow_oversized: bool) -> list[RawMessage]:
        """Remove and return messages that cost at most `MAX_BATCH_COST` in total.

        A single message above that limit is returned, alone, only if `allow_oversized` is True.
        """
        batch: list[RawMessage] = []
        remaining_cost = MAX_BATCH_COST
        while self._heap and (self._heap[0][2] <= remaining_cost or (allow_oversized and not batch)):
            priority, _, cost, raw_message = heapq.heappop(self._heap)
            self._virtual_time = max(self._virtual_time, priority)
            flow, size_bytes = self._flows[raw_message.topic], len(raw_message.payload)
            flow.message_ids.discard(raw_message.leading_id)
            flow.message_count -= 1
            flow.size_bytes -= size_bytes
            self._size_bytes -= size_bytes
            self.total_cost -= cost
            remaining_cost -= cost
            if not flow.message_count:
                del self._flows[raw_message.topic]
            batch.append(raw_message)
        return batch


class IngestQueue:
    """Thread-safe queue from an MQTT thread to a writer thread, with priority for alerts and heartbeats.

    A routine batch waits up to `linger_seconds` for more messages.
    """

    def __init__(self, linger_seconds: float = BATCH_LINGER_SECONDS) -> None:
        self._linger_seconds = linger_seconds
        self._alert_queue, self._routine_queue = FairQueue(), FairQueue()
        self._last_batch_was_alerts = self._flush_now = False
        self._condition = threading.Condition()

    def try_enqueue(self, raw_message: RawMessage) -> bool:
        """Enqueue `raw_message`, or return False if a limit is reached or a copy of it is queued.

        Nodes resend events that get no receipt.
        """
        queue = self._alert_queue if raw_message.is_recent_alert else self._routine_queue
        cost = raw_message.estimated_cost
        is_expedited = raw_message.topic.endswith("/heartbeats") and cost <= MAX_EXPEDITED_COST
        with self._condition:
            was_idle = not self._routine_queue.total_cost
            is_accepted = queue.try_enqueue(raw_message, cost, is_expedited=is_expedited)
            self._flush_now |= queue.get_pending_count(raw_message.topic) >= FLUSH_THRESHOLD_MESSAGES
            if was_idle or self._is_batch_ready():
                self._condition.notify()
            return is_accepted

    def dequeue_batch(self, *, timeout_seconds: float) -> list[RawMessage]:
        """Return the next batch, or an empty list if nothing arrives within `timeout_seconds`.

        Alerts have priority, but alternate with routine batches so that an alert flood cannot starve
        heartbeats.
        """
        with self._condition:
            self._condition.wait_for(
                lambda: self._alert_queue.total_cost or self._routine_queue.total_cost, timeout_seconds
            )
            self._condition.wait_for(self._is_batch_ready, min(timeout_seconds, self._linger_seconds))
            batch, self._flush_now = [], False
            if self._last_batch_was_alerts or not self._alert_queue.total_cost:
                batch = self._routine_queue.dequeue_batch(allow_oversized=not self._alert_queue.total_cost)
            self._last_batch_was_alerts = not batch and bool(self._alert_queue.total_cost)
            return batch or self._alert_queue.dequeue_batch(allow_oversized=True)

    def _is_batch_ready(self) -> bool:
        return (
            bool(self._alert_queue.total_cost)
            or self._flush_now
            or self._routine_queue.total_cost >= MAX_BATCH_COST
        )
