"""Routes preview frames from the broker to subscribed WebSocket clients. Previews are never stored."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from shared.media import Preview
from shared.topics import parse_node_id
from workstation.workers.broadcaster import ClientConnection


@dataclass(frozen=True)
class PreviewSubscription:
    """The cameras that a client displays, and the preview `width` that it requests, in pixels."""

    camera_ids: Mapping[tuple[str, str], int]  # Keyed by (node name, camera name).
    width: int


class PreviewRouter:
    """Thread-safe registry of preview subscriptions."""

    def __init__(self) -> None:
        self._subscriptions: dict[ClientConnection, PreviewSubscription] = {}
        self._lock = threading.Lock()
        self.on_new_subscription: Callable[[], None] = lambda: None

    def subscribe_client(self, client: ClientConnection, subscription: PreviewSubscription) -> None:
        """Replace the subscription of `client`. Call `on_new_subscription` if a camera or a width is new."""
        previous_widths = self.get_requested_widths()
        with self._lock:
            self._subscriptions[client] = subscription
        if self.get_requested_widths().items() - previous_widths.items():
            self.on_new_subscription()

    def unsubscribe_client(self, client: ClientConnection) -> None:
        with self._lock:
            self._subscriptions.pop(client, None)

    def get_requested_widths(self) -> dict[int, int]:
        """Return the largest requested width of each subscribed camera, by camera id."""
        with self._lock:
            subscriptions = sorted(self._subscriptions.values(), key=lambda subscription: subscription.width)
        return {
            camera_id: subscription.width
            for subscription in subscriptions
            for camera_id in subscription.camera_ids.values()
        }

    def route_preview(self, topic: str, payload: bytes) -> bool:
        """Enqueue the preview for each subscriber. Return False if `topic` or `payload` is malformed."""
        try:
            node_name, preview = parse_node_id(topic), Preview.decode(payload)
        except ValueError:
            return False
        frame = None
        with self._lock:
            for client, subscription in self._subscriptions.items():
                if camera_id := subscription.camera_ids.get((node_name, preview.camera)):
                    frame = frame or _encode_preview_frame(camera_id, preview)
                    client.enqueue_frame(camera_id, frame)
        return True


def _encode_preview_frame(camera_id: int, preview: Preview) -> bytes:
    """Return a WebSocket frame: one line of JSON metadata, followed by the JPEG."""
    metadata = preview.model_dump(include={"width", "height", "objects"})
    age_seconds = max(0.0, (preview.sent_at - preview.time).total_seconds())
    return json.dumps({"camera": camera_id, "age": age_seconds, **metadata}).encode() + b"\n" + preview.jpeg
