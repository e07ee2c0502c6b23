"""Receives the nodes' MQTT messages, queues them for storage and publishes the receipts."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial

from shared.messages import Receipt
from shared.mqtt import MqttClient
from shared.topics import (
    CLIPS_TOPIC_FILTER,
    DOWNLOADS_TOPIC_FILTER,
    EVENTS_TOPIC_FILTER,
    HEARTBEATS_TOPIC_FILTER,
    PREVIEWS_TOPIC_FILTER,
    REPLIES_TOPIC_FILTER,
    get_receipts_topic,
)
from workstation.services.ingest.parsing import RawMessage
from workstation.settings import Settings
from workstation.workers.ingest.message_queue import IngestQueue
from workstation.workers.ingest.message_writer import MessageWriter
from workstation.workers.node_requests import ModelChunkServer, NodeRequestClient
from workstation.workers.periodic import PeriodicThread
from workstation.workers.previews import PreviewRouter
from workstation.workers.video import VideoRelay

DEQUEUE_TIMEOUT_SECONDS = 0.25
RECEIPT_FLUSH_TIMEOUT_SECONDS = 0.25

BatchWriter = Callable[[list[RawMessage]], dict[str, Receipt]]


class IngestService:
    """Context manager that runs two MQTT clients, the video relay and two writer threads.

    The MQTT threads only enqueue, so they never block on the disk. Clips and previews have their own
    connection, and clips their own queue and writer thread, so that they never delay an alert.
    `on_message_dropped` and `on_preview` are called with the topic and the payload size in bytes.
    With `settings.mosquitto_dir`, the caller subscribes to `event_topic_filters` and calls `enqueue_event`.
    """

    def __init__(
        self, settings: Settings, message_writer: MessageWriter, preview_router: PreviewRouter
    ) -> None:
        self.message_writer, self._preview_router = message_writer, preview_router
        # A node sends further chunks only after a receipt, so waiting for more would limit its bit rate.
        self._event_queue, self._chunk_queue = IngestQueue(), IngestQueue(linger_seconds=0)
        broker_config = settings.broker_config
        # A shared subscription delivers each message to one process of the group. Previews and replies
        # must reach all.
        group_prefix = f"$share/{settings.broker_group}/" if settings.broker_group else ""
        self.event_topic_filters = [
            group_prefix + EVENTS_TOPIC_FILTER,
            group_prefix + HEARTBEATS_TOPIC_FILTER,
        ]
        self._media_filters = [
            group_prefix + CLIPS_TOPIC_FILTER,
            group_prefix + DOWNLOADS_TOPIC_FILTER,
            PREVIEWS_TOPIC_FILTER,
            REPLIES_TOPIC_FILTER,
        ]
        self.mqtt_client = MqttClient(
            broker_config,
            client_id="workstation",
            subscriptions=() if settings.mosquitto_dir else self.event_topic_filters,
            on_message=self.enqueue_event,
            max_in_flight_messages=0,
        )
        self._media_mqtt_client = MqttClient(
            broker_config,
            client_id="workstation-media",
            subscriptions=self._media_filters,
            on_message=self._handle_media_message,
            max_in_flight_messages=0,  # Acknowledgements that are lost in a flood would stop all downloads.
        )
        self.node_requests = NodeRequestClient(self.mqtt_client)
        self._model_chunk_server = ModelChunkServer(
            message_writer.database, settings.data_dir, self._media_mqtt_client.publish
        )
        self.writer_threads = (
            self._create_writer_thread("ingest", self._event_queue, message_writer.write_messages),
            self._create_writer_thread("clips", self._chunk_queue, message_writer.write_clip_chunks),
        )
        self.on_message_dropped: Callable[[str, int], object] = lambda topic, size_bytes: None
        self.on_preview: Callable[[str, int], object] = lambda topic, size_bytes: None
        self.metrics = message_writer.metrics
        self.video_relay = VideoRelay(
            broker_config,
            lambda topic, size_bytes: self.on_preview(topic, size_bytes),
            self.metrics.messages_malformed.inc,
        )
        self.metrics.broker_connected.set_function(lambda: self.mqtt_client.is_connected)

    def __enter__(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(self.mqtt_client)
            stack.enter_context(self._media_mqtt_client)
            stack.enter_context(self.video_relay)
            stack.enter_context(self._model_chunk_server)
            for thread in self.writer_threads:
                stack.enter_context(thread)
            self._exit_stack = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def enqueue_event(self, topic: str, payload: bytes) -> None:
        """Queue an event or a heartbeat for storage. Thread-safe."""
        self._enqueue_message(self._event_queue, topic, payload)

    def restrict_media_subscriptions(self, node_ids: Collection[str] | None) -> None:
        """Receive clips and previews only from `node_ids`, or from every node if it is None. Thread-safe."""
        topic_levels = ["+"] if node_ids is None else node_ids
        self._media_mqtt_client.replace_subscriptions(
            [
                topic_filter.replace("+", level)
                for level in topic_levels
                for topic_filter in self._media_filters
            ]
        )

    def _create_writer_thread(
        self, name: str, ingest_queue: IngestQueue, write_batch: BatchWriter
    ) -> PeriodicThread:
        callback = partial(self._process_next_batch, ingest_queue, write_batch)
        return PeriodicThread(name, callback, interval_seconds=0, on_error=self.message_writer.record_failure)

    def _enqueue_message(self, ingest_queue: IngestQueue, topic: str, payload: bytes) -> None:
        if not ingest_queue.try_enqueue(RawMessage(topic, payload, self.message_writer.clock())):
            self.metrics.messages_dropped.inc()
            self.on_message_dropped(topic, len(payload))

    def _handle_media_message(self, topic: str, payload: bytes) -> None:
        if topic.endswith("/clips"):
            self._enqueue_message(self._chunk_queue, topic, payload)
            return
        self.on_preview(topic, len(payload))
        if topic.endswith("/replies"):
            self.node_requests.handle_reply(topic, payload)
        elif topic.endswith("/downloads"):
            self._model_chunk_server.handle_request(topic, payload)
        elif not self._preview_router.route_preview(topic, payload):
            self.metrics.messages_malformed.inc()

    def _process_next_batch(self, ingest_queue: IngestQueue, write_batch: BatchWriter) -> None:
        if batch := ingest_queue.dequeue_batch(timeout_seconds=DEQUEUE_TIMEOUT_SECONDS):
            for node_name, receipt in write_batch(batch).items():
                self.mqtt_client.publish(get_receipts_topic(node_name), receipt.encode())
            # The broker's acknowledgements follow the messages that it has already sent, so this waits for
            # the MQTT thread to catch up. Otherwise a busy writer starves that thread of the GIL, and the
            # backlog forms in the broker's FIFO queue, where an alert cannot overtake it.
            if not self.mqtt_client.wait_until_flushed(RECEIPT_FLUSH_TIMEOUT_SECONDS):
                # While a flood fills its queue, Mosquitto drops acknowledgements too. Awaiting them would
                # eventually block all receipts and commands.
                self.mqtt_client.discard_unacknowledged()
