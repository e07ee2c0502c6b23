"""Publishing of outbox messages, with resends until the workstation's receipt arrives."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from edge_node.uplink.clip_queue import ClipQueue
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.outbox_storage import PendingMessage, Priority
from edge_node.uplink.video_sender import MAX_IN_FLIGHT_FRAGMENTS, VideoSender
from shared.commands import Commands
from shared.media import ClipChunk, Preview
from shared.messages import Event, Heartbeat, Receipt
from shared.models import ModelChunkRequest
from shared.mqtt import MAX_IN_FLIGHT_MESSAGES, BrokerConfig, MqttClient
from shared.requests import NodeReply
from shared.topics import (
    get_clips_topic,
    get_downloads_topic,
    get_events_topic,
    get_heartbeats_topic,
    get_previews_topic,
    get_receipts_topic,
    get_replies_topic,
    get_subscribe_topics,
    get_video_topic,
)

log = logging.getLogger(__name__)

MAX_IN_FLIGHT_FOR_CLIPS = 2  # An alert queues in transit behind these.
MAX_IN_FLIGHT_FOR_BACKLOG = 8
MAX_IN_FLIGHT = 12  # Slots above the backlog's limit are reserved for the newest alert.
MAX_IN_FLIGHT_BYTES = 250_000  # On a slow link, new alerts and heartbeats queue behind these bytes.
RECEIPT_TIMEOUT_SECONDS = 3.0
# Until the broker acknowledges a message, its timeout assumes this throughput: resends congest a slow link.
SLOW_LINK_BYTES_PER_SECOND = 50_000
POLL_INTERVAL_SECONDS = 0.25
LIVENESS_TIMEOUT_SECONDS = 30.0
CLIP_BACKLOG_DELAY_SECONDS = 4.0  # After a reconnection, for masks that were saved meanwhile to arrive.


class _InFlightMessage(NamedTuple):
    unflushed_bytes: int
    deadline: float


class InFlightWindow:
    """Flow control for messages that are sent but have no receipt. Times are monotonic seconds."""

    def __init__(self) -> None:
        self._messages: dict[str, _InFlightMessage] = {}

    def can_send(self, pending: PendingMessage, *, is_highest_priority: bool) -> bool:
        """Return True if `pending` is not in flight, and the byte and message limits for its priority allow
        it.

        A recent alert that `is_highest_priority` may exceed the byte limit.
        """
        if pending.id in self._messages:
            return False
        is_below_byte_limit = self._unflushed_bytes < MAX_IN_FLIGHT_BYTES
        if pending.is_recent and pending.priority == Priority.ALERT:  # Exempt from the backlog's limit.
            return is_below_byte_limit or (is_highest_priority and len(self._messages) < MAX_IN_FLIGHT)
        return is_below_byte_limit and len(self._messages) < (
            MAX_IN_FLIGHT_FOR_CLIPS if pending.priority == Priority.CLIP else MAX_IN_FLIGHT_FOR_BACKLOG
        )

    def mark_sent(self, event_id: str, size_bytes: int, now: float) -> None:
        """Add `event_id`, with a deadline that allows for sending all unflushed bytes over a slow link."""
        queued_bytes = size_bytes + self._unflushed_bytes
        self._messages[event_id] = _InFlightMessage(
            size_bytes, now + RECEIPT_TIMEOUT_SECONDS + queued_bytes / SLOW_LINK_BYTES_PER_SECOND
        )

    def mark_flushed(self, now: float) -> None:
        """Record that the broker has every message, so each now expires within RECEIPT_TIMEOUT_SECONDS."""
        deadline = now + RECEIPT_TIMEOUT_SECONDS
        self._messages = {
            event_id: _InFlightMessage(0, min(message.deadline, deadline))
            for event_id, message in self._messages.items()
        }

    def mark_acknowledged(self, event_ids: Iterable[str]) -> None:
        for event_id in event_ids:
            self._messages.pop(event_id, None)

    def remove_expired(self, now: float) -> None:
        """Remove the messages whose deadline has passed, so that they are resent."""
        self._messages = {
            event_id: message for event_id, message in self._messages.items() if now < message.deadline
        }

    def remove_all(self) -> None:
        self._messages = {}

    @property
    def _unflushed_bytes(self) -> int:
        return sum(message.unflushed_bytes for message in self._messages.values())


class OutboxPublisher:
    """The MQTT session of `node`: publishes `outbox`, heartbeats, previews and video, and receives commands.

    One thread alternates between publishing and processing receipts. `on_commands` runs on the MQTT thread.
    `prepare_payload`, if given, replaces the outbox's method of that name.
    """

    def __init__(
        self,
        node: str,
        broker: BrokerConfig,
        outbox: Outbox,
        on_commands: Callable[[Commands], object],
        prepare_payload: Callable[[PendingMessage], bytes | None] | None = None,
        pin_directory: Path | None = None,
    ) -> None:
        self._node = node
        self._on_commands = on_commands
        self._outbox = outbox
        self._prepare_payload = prepare_payload or (lambda pending: outbox.prepare_payload(pending.id))
        self.clip_queue, self._clips_allowed_at = ClipQueue(), 0.0
        self._in_flight = InFlightWindow()
        self._receipts: queue.SimpleQueue[Receipt] = queue.SimpleQueue()
        self._wake_event = threading.Event()
        self._last_iteration_at = time.monotonic()
        self._is_running = True
        self._thread = threading.Thread(target=self._run_loop, name="outbox-publisher", daemon=True)
        self._client = MqttClient(
            broker,
            pin_directory=pin_directory,
            client_id=f"node-{node}",
            subscriptions=get_subscribe_topics(node),
            on_message=self._handle_message,
            on_ready=self._wake_event.set,
            max_queued_messages=2 * MAX_IN_FLIGHT + MAX_IN_FLIGHT_FRAGMENTS,
            max_in_flight_messages=MAX_IN_FLIGHT_MESSAGES + MAX_IN_FLIGHT_FRAGMENTS,
        )
        self.video_sender = VideoSender(self._client, get_video_topic(node))

    def __enter__(self) -> OutboxPublisher:
        self._client.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_running = False
        self._wake_event.set()
        self._thread.join()
        self._client.stop()

    @property
    def pending_count(self) -> int:
        return len(self._outbox)

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected

    def is_alive(self) -> bool:
        """Return True if the publishing loop completed an iteration within LIVENESS_TIMEOUT_SECONDS."""
        return time.monotonic() - self._last_iteration_at < LIVENESS_TIMEOUT_SECONDS

    def report_disk_fault(self) -> str | None:
        """Return the disk faults for the next heartbeat, or None if there are none or while disconnected."""
        return self._outbox.disk_faults.report_faults(time.monotonic()) if self.is_connected else None

    def enqueue_message(self, message: Event | ClipChunk) -> None:
        """Store `message` in the outbox and wake the publishing thread."""
        self._outbox.add_message(message)
        self._wake_event.set()

    def send_clip(self, chunks: Iterable[ClipChunk], can_send: Callable[[], bool]) -> None:
        """Make `chunks` the content of `clip_queue`, and wake the publishing thread."""
        self.clip_queue.replace_chunks(chunks, can_send)
        self._wake_event.set()

    def publish_heartbeat(self, heartbeat: Heartbeat) -> bool:
        """Publish `heartbeat` and return True on success.

        It bypasses the outbox: a delayed heartbeat could report a failed node as alive.
        """
        return self._client.publish(get_heartbeats_topic(self._node), heartbeat.encode())

    def publish_preview(self, preview: Preview) -> None:
        """Publish `preview`, or drop it if the connection is down or congested."""
        timestamped_preview = preview.model_copy(update={"sent_at": datetime.now(UTC)})
        self._client.publish_best_effort(get_previews_topic(self._node), timestamped_preview.encode())

    def publish_reply(self, reply: NodeReply) -> None:
        """Publish `reply`, or drop it if the connection is down: its request then times out."""
        self._client.publish(get_replies_topic(self._node), reply.encode())

    def request_model_chunk(self, request: ModelChunkRequest) -> None:
        self._client.publish(get_downloads_topic(self._node), request.encode())

    def _handle_message(self, topic: str, payload: bytes) -> None:
        is_receipt = topic == get_receipts_topic(self._node)
        try:
            message = (Receipt if is_receipt else Commands).decode(payload)
        except ValueError as error:
            log.warning("Ignored a malformed %s message: %s", "receipt" if is_receipt else "commands", error)
            return
        if isinstance(message, Receipt):
            self._receipts.put(message)
            self._wake_event.set()
        elif isinstance(message, Commands):
            self._on_commands(message)

    def _run_loop(self) -> None:
        last_maintenance_at = 0.0
        while self._is_running:
            self._wake_event.clear()
            try:
                self._publish_pending()  # First, because processing receipts blocks on disk I/O.
                self._process_receipts()
                if time.monotonic() - last_maintenance_at >= POLL_INTERVAL_SECONDS:
                    last_maintenance_at = time.monotonic()
                    self._outbox.run_maintenance()
            except Exception:
                log.exception("Publishing from the outbox failed and will be retried")
            self._last_iteration_at = time.monotonic()
            self._wake_event.wait(POLL_INTERVAL_SECONDS)

    def _publish_pending(self) -> None:
        if not self._client.is_connected:
            self._in_flight.remove_all()  # Messages in transit may have been lost.
            if self.pending_count or self.clip_queue:
                self._clips_allowed_at = time.monotonic() + CLIP_BACKLOG_DELAY_SECONDS
            return
        if self._client.is_flushed:
            self._in_flight.mark_flushed(time.monotonic())
        self._in_flight.remove_expired(time.monotonic())
        pending_messages = self._outbox.list_by_priority(2 * MAX_IN_FLIGHT)
        for index, pending in enumerate(pending_messages + self.clip_queue.list_pending(MAX_IN_FLIGHT)):
            if pending.priority == Priority.CLIP and time.monotonic() < self._clips_allowed_at:
                continue
            can_send = self._in_flight.can_send(pending, is_highest_priority=index == 0)
            if can_send and (
                payload := self.clip_queue.prepare_payload(pending.id) or self._prepare_payload(pending)
            ):
                get_topic = get_clips_topic if pending.priority == Priority.CLIP else get_events_topic
                if self._client.publish(get_topic(self._node), payload):
                    self._in_flight.mark_sent(pending.id, len(payload), time.monotonic())

    def _process_receipts(self) -> None:
        """Delete the outbox entries named by all queued receipts, in one transaction."""
        acknowledged_ids: list[str] = []
        while not self._receipts.empty():
            receipt = self._receipts.get()
            for rejection in receipt.refused:
                log.error("The workstation rejected event %s: %s", rejection.id, rejection.reason)
            acknowledged_ids += [*receipt.committed, *(rejection.id for rejection in receipt.refused)]
        if acknowledged_ids:
            self._outbox.remove_messages(acknowledged_ids)
            self.clip_queue.remove_chunks(acknowledged_ids)
            self._in_flight.mark_acknowledged(acknowledged_ids)
            self._wake_event.set()  # The in-flight window has capacity again.
