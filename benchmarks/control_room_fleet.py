"""Many simulated nodes on one thread, with the real node's send order, flow control and resends."""

import itertools
import random
import selectors
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from pydantic_core import from_json, to_json

from benchmarks.control_room_harness import FRAME_HEIGHT, FRAME_WIDTH, make_sky_jpeg
from edge_node.uplink.outbox_storage import PendingMessage, Priority
from edge_node.uplink.publisher import MAX_IN_FLIGHT, InFlightWindow
from shared.messages import CameraStatus, Heartbeat, generate_id
from shared.mqtt import QOS, BrokerConfig
from shared.topics import get_events_topic, get_heartbeats_topic, get_receipts_topic
from workstation.clock import get_utc_now

DETECTIONS_PER_SECOND = 5  # Per track. Each camera sends one event per second.
TRACK_SECONDS = 20


class FleetNode:
    """One node's connection, in-memory outbox and `InFlightWindow`. It sends as `OutboxPublisher` does.

    `unstored_heartbeats` has the `sent_at` and the scheduled monotonic time of each heartbeat, oldest first.
    """

    def __init__(self, broker_config: BrokerConfig, selector: selectors.BaseSelector) -> None:
        self.node_id = broker_config.username
        self.is_subscribed = False
        self.committed_detection_count = self.resend_count = 0
        self.unstored_heartbeats: deque[tuple[datetime, float]] = deque()
        self._outbox: dict[Priority, dict[str, dict[str, Any]]] = {
            priority: {} for priority in (Priority.ALERT, Priority.DRONE, Priority.OTHER)
        }
        self._sent_ids: set[str] = set()
        self._in_flight = InFlightWindow()
        self._last_publish_info: MQTTMessageInfo | None = None
        self._selector = selector
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=f"node-{generate_id()}")
        client.username_pw_set(broker_config.username, broker_config.password.get_secret_value())
        if tls_context := broker_config.create_tls_context():
            client.tls_set_context(tls_context)
        client.max_queued_messages_set(2 * MAX_IN_FLIGHT)
        client.on_connect = lambda *_: client.subscribe(get_receipts_topic(self.node_id), QOS)
        client.on_subscribe = lambda *_: setattr(self, "is_subscribed", True)
        client.on_message = self._handle_receipt
        client.connect(broker_config.host, broker_config.port, keepalive=600)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(client.socket(), selectors.EVENT_READ, self)

    @property
    def pending_count(self) -> int:
        return sum(map(len, self._outbox.values()))

    def enqueue_event(self, event: dict[str, Any]) -> None:
        drone_priority = Priority.ALERT if event["snapshot"] else Priority.DRONE
        self._outbox[drone_priority if event["drone_count"] else Priority.OTHER][event["id"]] = event
        self.publish_pending()

    def publish_heartbeat(self, cameras: list[CameraStatus], scheduled_at: float) -> None:
        heartbeat = Heartbeat(sent_at=get_utc_now(), cameras=cameras, outbox_backlog=self.pending_count)
        self.unstored_heartbeats.append((heartbeat.sent_at, scheduled_at))
        self._publish_payload(get_heartbeats_topic(self.node_id), heartbeat.encode())

    def publish_pending(self) -> None:
        """Send the events that the in-flight window admits, including those whose receipt is overdue."""
        now, publish_info = time.monotonic(), self._last_publish_info
        if publish_info is None or (not publish_info.rc and publish_info.is_published()):
            self._in_flight.mark_flushed(now)
        self._in_flight.remove_expired(now)
        for index, pending in enumerate(itertools.islice(self._iterate_by_priority(), 2 * MAX_IN_FLIGHT)):
            if self._in_flight.can_send(pending, is_highest_priority=index == 0):
                event = self._outbox[pending.priority][pending.id] | {"sent_at": get_utc_now()}
                payload = to_json(event, bytes_mode="base64")
                if self._publish_payload(get_events_topic(self.node_id), payload):
                    self._in_flight.mark_sent(pending.id, len(payload), now)
                    self.resend_count += pending.id in self._sent_ids
                    self._sent_ids.add(pending.id)
            elif pending.priority == Priority.OTHER and pending.id not in self._sent_ids:
                break  # The window is full. Skipping the rest saves the load generator's CPU time.

    def handle_socket_event(self, ready_mask: int) -> None:
        pending_count = self.pending_count
        if ready_mask & selectors.EVENT_READ and self._client.loop_read():
            raise SystemExit(f"The broker closed the connection of {self.node_id}")
        self._flush_client()
        if 0 < self.pending_count < pending_count:
            self.publish_pending()

    def _iterate_by_priority(self) -> Iterator[PendingMessage]:
        for priority, events in self._outbox.items():
            for event_id in reversed(events):
                yield PendingMessage(event_id, priority, is_recent=priority != Priority.OTHER)

    def _publish_payload(self, topic: str, payload: bytes) -> bool:
        self._last_publish_info = self._client.publish(topic, payload, QOS)
        self._flush_client()
        return self._last_publish_info.rc != MQTTErrorCode.MQTT_ERR_QUEUE_SIZE

    def _flush_client(self) -> None:
        if self._client.want_write():
            self._client.loop_write()
        event_mask = selectors.EVENT_READ | selectors.EVENT_WRITE * self._client.want_write()
        self._selector.modify(self._client.socket(), event_mask, self)

    def _handle_receipt(self, client: Client, _: object, message: MQTTMessage) -> None:
        event_ids = from_json(message.payload)["committed"]
        self._in_flight.mark_acknowledged(event_ids)
        self._sent_ids.difference_update(event_ids)
        for events, event_id in itertools.product(self._outbox.values(), event_ids):
            if event := events.pop(event_id, None):
                self.committed_detection_count += sum(len(track["detections"]) for track in event["tracks"])


class SimulatedFleet:
    """A connected `FleetNode` for each of `broker_configs`."""

    def __init__(self, broker_configs: Sequence[BrokerConfig]) -> None:
        self._selector = selectors.DefaultSelector()
        self.nodes = [FleetNode(broker_config, self._selector) for broker_config in broker_configs]
        while not all(node.is_subscribed for node in self.nodes):
            self.poll_sockets(0.1)

    @property
    def pending_count(self) -> int:
        return sum(node.pending_count for node in self.nodes)

    def poll_sockets(self, timeout_seconds: float) -> None:
        for key, ready_mask in self._selector.select(timeout_seconds):
            key.data.handle_socket_event(ready_mask)


def make_event_payload(
    camera_index: int, second: int, *, bird_count: int, has_drone: bool = False, has_snapshot: bool = False
) -> dict[str, Any]:
    """Return an event payload with one second of detections, and a 1080p snapshot if `has_snapshot`."""
    now = get_utc_now()
    timestamps = [(now - timedelta(seconds=0.2 * step)).isoformat() for step in range(DETECTIONS_PER_SECOND)][
        ::-1
    ]
    is_drone_by_track_id = {
        f"{camera_index:012x}-{(second + camera_index) // TRACK_SECONDS * 100 + bird_index}": False
        for bird_index in range(bird_count)
    } | ({f"{camera_index:012x}-drone": True} if has_drone else {})
    payload = {
        "id": generate_id(),
        "sent_at": now,
        "camera": f"Camera {camera_index:04}",
        "area": f"Area {camera_index:04}",
        "simulated": True,
        "drill": None,
        "width": FRAME_WIDTH,
        "height": FRAME_HEIGHT,
        "drone_count": int(has_drone),
        "suppressed_count": 0,
        "reason": "looked like a drone for 1.2 s" if has_drone else None,
        "tracks": [
            {
                "id": track_id,
                "detections": [
                    {"time": timestamp, **_make_detection_fields(is_drone)} for timestamp in timestamps
                ],
            }
            for track_id, is_drone in is_drone_by_track_id.items()
        ],
        "snapshot": None,
    }
    if has_snapshot:  # Random trailing bytes, which decoders ignore, prevent deduplication of the files.
        payload["snapshot"] = {
            "time": now,
            "jpeg": make_sky_jpeg(FRAME_WIDTH) + random.randbytes(8),
            "objects": [
                {"track": track_id, **_make_detection_fields(is_drone)}
                for track_id, is_drone in is_drone_by_track_id.items()
            ],
            "crop": {"box": [284, 235, 256, 144], "jpeg": make_sky_jpeg(256) + random.randbytes(8)},
        }
    return payload


def _make_detection_fields(is_drone: bool) -> dict[str, Any]:
    position = random.getrandbits(14)
    return {
        "box": [position / 10, position // 2 / 10, 14.5, 7.5],
        "label": "drone" if is_drone else "bird",
        "score": position % 1000 / 1000,
        "confirmed": is_drone,
        "suppressed": False,
    }
