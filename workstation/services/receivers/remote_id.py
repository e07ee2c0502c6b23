"""Subscribes to the MQTT broker of a Remote ID receiver."""

import time
from contextlib import suppress
from dataclasses import replace

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from shared.messages import generate_id
from workstation.clock import Clock
from workstation.db.models.airspace import AirspaceReport
from workstation.schemas.receivers import RemoteIdSource
from workstation.services.formatting import format_count, format_duration
from workstation.services.outputs.tls import create_client_tls_context
from workstation.services.receivers import feed
from workstation.services.receivers.feed import Feed, FeedError, PollResult
from workstation.services.receivers.remote_id_formats import RemoteIdMessage, decode_remote_id_payload

MQTT_KEEPALIVE_SECONDS = 10
LISTEN_SECONDS = 0.5  # Per poll.
TEST_LISTEN_SECONDS = 3.0
MAX_DRONES_PER_POLL = 100
MAX_KNOWN_TRANSMITTERS = 1000
MAX_KNOWN_MESSAGES = 20_000  # For recognising repeated messages.
_AVAILABILITY_TOPIC_SUFFIX = "/service/availability"  # DragonSync's last will.


class RemoteIdFeed(Feed):
    """Collects each drone's latest message. The client has no network thread: it runs during a poll.

    A report's time is when it arrived, so the receiver's clock need not be right. Retained and repeated
    messages are ignored, because they describe the past.
    """

    def __init__(self, source: RemoteIdSource, clock: Clock) -> None:
        super().__init__(clock)
        self._source, self._listen_seconds = source, LISTEN_SECONDS
        self._client: Client | None = None
        self._rejection: str | None = None
        self._is_subscribed = self._is_receiver_offline = False
        self._last_message_at = clock()
        self._has_received_message, self._unknown_message_count = False, 0
        self._last_messages: dict[str, RemoteIdMessage] = {}  # By transmitter, least recent first.
        self._message_hashes: dict[int, None] = {}  # An ordered set, oldest first.
        self._reports: dict[str, AirspaceReport] = {}

    def run_test(self) -> PollResult:
        self._listen_seconds = TEST_LISTEN_SECONDS
        return self.poll()

    def close(self) -> None:
        client, self._client = self._client, None
        if client and (connection := client.socket()):
            with suppress(OSError):
                client.disconnect()
                connection.close()

    def _read_reports(self) -> PollResult:
        client = self._client or self._connect()
        deadline = time.monotonic() + self._listen_seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            self._run_network_loop(client, remaining_seconds)
        reports, self._reports = list(self._reports.values()), {}
        silence_seconds = (self._clock() - self._last_message_at).total_seconds()
        timeout_seconds = self._source.silence_timeout_seconds
        if self._is_receiver_offline:
            return PollResult(False, "The broker reports that DragonSync is offline")
        if timeout_seconds and silence_seconds > timeout_seconds:
            return PollResult(
                False,
                f"Subscribed, but no message of DragonSync or DroneScout for over "
                f"{format_duration(timeout_seconds)}: check the receiver and the topic",
            )
        if not self._has_received_message:
            other_messages = format_count(self._unknown_message_count, "message")
            return PollResult(
                True, f"Subscribed. The receiver has sent nothing yet; {other_messages} in other formats"
            )
        return PollResult(True, f"Subscribed. {format_count(len(reports), 'drone')} broadcasting", reports)

    def _connect(self) -> Client:
        source = self._source
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id=f"skypicket{generate_id()[:12]}"
        )
        self._rejection, self._is_subscribed = None, False
        client.connect_timeout = feed.FEED_TIMEOUT_SECONDS
        client.username_pw_set(source.username, source.password)
        if source.tls:
            client.tls_set_context(create_client_tls_context(source))
        client.on_connect = lambda _, __, ___, reason, ____: self._handle_connack(client, reason)
        client.on_subscribe = lambda _, __, ___, reasons, ____: self._handle_suback(reasons[0])
        client.on_message = lambda _, __, message: self._handle_message(message)
        client.connect(source.host, source.port, MQTT_KEEPALIVE_SECONDS)
        deadline = time.monotonic() + feed.FEED_TIMEOUT_SECONDS
        while not self._is_subscribed:
            if time.monotonic() > deadline:
                raise TimeoutError
            self._run_network_loop(client, 0.5)
        return client

    def _run_network_loop(self, client: Client, timeout_seconds: float) -> None:
        error_code = client.loop(timeout_seconds)
        if self._rejection:
            raise FeedError(self._rejection)
        if error_code:
            raise ConnectionError

    def _handle_connack(self, client: Client, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._rejection = f"The broker rejected the connection: {reason}"
        else:
            client.subscribe(self._source.topic)

    def _handle_suback(self, reason: ReasonCode) -> None:
        self._is_subscribed = True
        if reason.is_failure:
            self._rejection = "The broker rejected the subscription: check the topic and the user's rights"

    def _handle_message(self, message: MQTTMessage) -> None:
        try:
            if message.topic.endswith(_AVAILABILITY_TOPIC_SUFFIX):
                self._is_receiver_offline = message.payload == b"offline"
            elif not message.retain:
                for drone_message in decode_remote_id_payload(bytes(message.payload)):
                    if self._register_message(drone_message):
                        self._record_drone_message(drone_message)
                self._last_message_at, self._has_received_message = self._clock(), True
        except ValueError:
            self._unknown_message_count += 1

    def _register_message(self, message: RemoteIdMessage) -> bool:
        """Return False if `message` has a timestamp, and equals one of the last `MAX_KNOWN_MESSAGES`."""
        if message.timestamp and hash(message) in self._message_hashes:
            return False
        self._message_hashes[hash(message)] = None
        if len(self._message_hashes) > MAX_KNOWN_MESSAGES:
            del self._message_hashes[next(iter(self._message_hashes))]
        return True

    def _record_drone_message(self, message: RemoteIdMessage) -> None:
        previous = self._last_messages.pop(message.transmitter, None)
        if previous and message.serial_number in (None, previous.serial_number):
            # Bluetooth 4 carries the serial number, the position and the pilot in separate messages.
            message = replace(
                message,
                serial_number=previous.serial_number,
                pilot_position=message.pilot_position or previous.pilot_position,
            )
        self._last_messages[message.transmitter] = message
        if len(self._last_messages) > MAX_KNOWN_TRANSMITTERS:
            del self._last_messages[next(iter(self._last_messages))]
        serial_number = message.serial_number
        if not serial_number or (serial_number in self._reports and not message.position):
            return
        if serial_number in self._reports or len(self._reports) < MAX_DRONES_PER_POLL:
            latitude, longitude = message.position or (None, None)
            pilot_latitude, pilot_longitude = message.pilot_position or (None, None)
            self._reports[serial_number] = AirspaceReport(
                kind="remote_id",
                time=self._clock(),
                identifier=serial_number,
                latitude=latitude,
                longitude=longitude,
                altitude=message.altitude,
                height=message.height,
                speed=message.speed,
                pilot_latitude=pilot_latitude,
                pilot_longitude=pilot_longitude,
            )
