"""The channel that publishes alarm state to an external MQTT broker. Topics contain ids, never names."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from workstation.schemas.outputs.targets import MqttTarget
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import Channel, OutputConfig, OutputContext
from workstation.services.outputs.channels.home_assistant import (
    ENTITY_EXPIRY_SECONDS,
    build_discovery_messages,
    get_discovery_node_id,
)
from workstation.services.outputs.channels.mqtt_state import read_site_state
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.tls import create_client_tls_context
from workstation.services.site import get_site_policy

MQTT_KEEPALIVE_SECONDS = 15
REPUBLISH_INTERVAL_SECONDS = ENTITY_EXPIRY_SECONDS / 3


class MqttChannel(Channel):
    """Publish alarm changes and the site's retained state.

    The client has no network thread, so its connection stays alive only while `refresh_state` is called.
    """

    refresh_interval_seconds = 2.0
    supports_advisories = True

    def __init__(self, target: MqttTarget, config: OutputConfig, context: OutputContext) -> None:
        self._target, self._config, self._context = target, config, context
        self._status_topic = f"{target.prefix}/status"
        self._published_payloads: dict[str, str] = {}
        self._existing_retained_topics: set[str] = set()
        self._next_republish_at = 0.0
        self._rejection_reason: str | None = None
        # All processes use one client id, so the broker publishes a dead leader's will before `online`.
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=f"skypicket{config.uid[:12]}")
        client.username_pw_set(target.username, target.password)
        client.will_set(self._status_topic, "offline", qos=1, retain=True)
        if target.tls:
            client.tls_set_context(create_client_tls_context(target))
        client.on_connect = lambda _, __, ___, reason, ____: self._handle_connack(
            str(reason), reason.is_failure
        )
        client.on_message = lambda _, __, message: self._record_retained_topic(message)

    def send_notification(self, notification: Notification) -> DeliveryResult:
        if rejection := self._ensure_connected():
            return rejection
        topic = f"{self._target.prefix}/{'advisories' if notification.advisory else 'changes'}"
        self._wait_for_publish(
            self._client.publish(topic, notification.to_json(self._context.dashboard_url), qos=1)
        )
        return DeliveryResult("delivered", "Published")

    def refresh_state(self) -> DeliveryResult | None:
        """Publish the retained messages that changed or are due again, and clear obsolete topics."""
        if rejection := self._ensure_connected():
            return rejection
        is_first_refresh, desired_payloads = not self._published_payloads, self._build_retained_messages()
        if is_republish_due := time.monotonic() >= self._next_republish_at:
            self._next_republish_at = time.monotonic() + REPUBLISH_INTERVAL_SECONDS
        payloads_to_publish = {
            topic: ""
            for topic in {*self._existing_retained_topics, *self._published_payloads}
            if topic not in desired_payloads
        }
        self._existing_retained_topics.clear()
        for topic, payload in desired_payloads.items():
            if payload != self._published_payloads.get(topic) or (
                is_republish_due and not topic.endswith("/config")
            ):
                payloads_to_publish[topic] = payload
        for message_info in [
            self._client.publish(topic, payload, qos=1, retain=True)
            for topic, payload in payloads_to_publish.items()
        ]:
            self._wait_for_publish(message_info)
        self._published_payloads = desired_payloads
        self._run_network_loop(0)
        return DeliveryResult("delivered", "Connected and published the state") if is_first_refresh else None

    def close(self) -> None:
        """Close the socket without a DISCONNECT packet, so that the broker publishes the last will."""
        if connection := self._client.socket():
            with suppress(OSError):
                connection.close()

    def _build_retained_messages(self) -> dict[str, str]:
        """Return payloads by topic. `online` is last, so that it is never published before the new state."""
        context, prefix, discovery_prefix = self._context, self._target.prefix, self._target.discovery_prefix
        with context.database.open_read_session() as session:
            state = read_site_state(
                session, self._config.filter, problems=context.get_problems(), now=context.clock()
            )
            site_name = get_site_policy(session).name
        messages = {f"{prefix}/site": state.site}
        messages |= {f"{prefix}/areas/{key}": area for key, area in state.areas.items()}
        messages |= {f"{prefix}/cameras/{key}": camera for key, camera in state.cameras.items()}
        if discovery_prefix:
            discovery_messages = build_discovery_messages(state, prefix=prefix, site_name=site_name)
            messages |= {f"{discovery_prefix}/{topic}": config for topic, config in discovery_messages}
        return {topic: json.dumps(message) for topic, message in messages.items()} | {
            self._status_topic: "online"
        }

    def _ensure_connected(self) -> DeliveryResult | None:
        """Connect if necessary. Return a failed result if the broker rejects the connection, else None."""
        client, target = self._client, self._target
        if client.is_connected():
            return None
        client.connect(target.host, target.port, MQTT_KEEPALIVE_SECONDS)
        self._wait_until(lambda: client.is_connected() or self._rejection_reason is not None)
        if self._rejection_reason:
            return DeliveryResult("failed", f"The broker rejected the connection: {self._rejection_reason}")
        # Collect retained topics, so that those of areas and cameras deleted while disconnected are cleared.
        topic_filters = [f"{target.prefix}/areas/+", f"{target.prefix}/cameras/+"]
        if target.discovery_prefix:
            topic_filters.append(
                f"{target.discovery_prefix}/+/{get_discovery_node_id(target.prefix)}/+/config"
            )
        unsubscribed_event = threading.Event()
        client.on_unsubscribe = lambda *_: unsubscribed_event.set()
        client.subscribe([(topic, 0) for topic in topic_filters])
        client.unsubscribe(topic_filters)
        self._wait_until(unsubscribed_event.is_set)
        return None

    def _handle_connack(self, reason: str, is_rejected: bool) -> None:
        self._rejection_reason = reason if is_rejected else None

    def _record_retained_topic(self, message: MQTTMessage) -> None:
        if message.retain:
            self._existing_retained_topics.add(message.topic)

    def _wait_for_publish(self, message_info: MQTTMessageInfo) -> None:
        if message_info.rc:
            raise ConnectionError
        self._wait_until(message_info.is_published)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + base.RESPONSE_TIMEOUT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError
            self._run_network_loop(0.5)

    def _run_network_loop(self, timeout_seconds: float) -> None:
        if self._client.loop(timeout_seconds) and not self._rejection_reason:
            raise ConnectionError
