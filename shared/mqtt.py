"""The MQTT client of both daemons. It transports messages; only receipts prove their delivery."""

import ipaddress
import logging
import secrets
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr

from shared.tls import CaKeyPin, convert_trusted_certificates, create_verifying_context

log = logging.getLogger(__name__)

QOS = 1
KEEPALIVE_SECONDS = 10
RECONNECT_DELAY_SECONDS = 1
MAX_QUEUED_MESSAGES = 1000
MAX_IN_FLIGHT_MESSAGES = 20
MAX_BEST_EFFORT_MESSAGES = 4
X509_V_FLAG_NO_CHECK_TIME = 0x200000  # An OpenSSL flag that Python's `ssl` module does not export.

Host = Annotated[str, Field(pattern=r"^[\w:%-]{1,63}(\.[\w:%-]{1,63})*\.?$")]


def is_loopback(host: str) -> bool:
    """Return True if `host` is a loopback IP address or `localhost`. No name is resolved."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_ca_certificate(text: str) -> str:
    """Return `text` as PEM that OpenSSL accepts, without indentation or non-ASCII lines.

    Raises ValueError if it contains no certificate.
    """
    pem = "".join(f"{line.strip()}\n" for line in text.strip().splitlines() if line.isascii())
    try:
        pem = convert_trusted_certificates(pem)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except ssl.SSLError, ValueError:
        raise ValueError("it holds no certificate in PEM form") from None
    return pem


class BrokerConfig(BaseModel):
    """The address, credentials and TLS settings for connecting to an MQTT broker."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    host: Host = "127.0.0.1"
    port: int = Field(default=1883, ge=1, le=65535)
    username: str | None = None
    password: SecretStr | None = None
    ca: Annotated[str, AfterValidator(parse_ca_certificate)] | None = None  # Replaces the system's CAs.
    tls: bool | None = None  # None enables TLS if `ca` is set or `host` is not loopback.

    def create_tls_context(self) -> ssl.SSLContext | None:
        """Return the client's TLS context, or None if TLS is disabled."""
        is_tls_default = bool(self.ca) or not is_loopback(self.host)
        if not (is_tls_default if self.tls is None else self.tls):
            return None
        context = create_verifying_context(self.ca)
        if self.ca:  # A node without a real-time clock boots in 1970, and must still connect.
            context.verify_flags |= X509_V_FLAG_NO_CHECK_TIME
        return context

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class PublishHandle:
    """The delivery state of one message. `disconnect_event` is that of the connection that carries it."""

    def __init__(self, publish_info: MQTTMessageInfo, disconnect_event: threading.Event) -> None:
        self._publish_info, self._disconnect_event = publish_info, disconnect_event

    @property
    def is_lost(self) -> bool:
        """True if the message was dropped, or its connection has closed."""
        return bool(self._publish_info.rc) or self._disconnect_event.is_set()

    def wait_for_acknowledgement(self, timeout_seconds: float) -> bool:
        """Return True once the broker has acknowledged it; False after `timeout_seconds` or a failure."""
        with suppress(ValueError, RuntimeError):  # paho raises these for a message that it dropped.
            self._publish_info.wait_for_publish(timeout_seconds)
            return self._publish_info.is_published()
        return False


class MqttClient:
    """An MQTT client that reconnects and resubscribes automatically, and uses QoS 1.

    `on_message(topic, payload)` and `on_ready()` run on its network thread. `on_ready` is called whenever
    `is_connected` becomes True. With `pin_directory`, the client follows rotations of the CA's key.
    """

    def __init__(
        self,
        broker: BrokerConfig,
        *,
        client_id: str,
        subscriptions: Sequence[str] = (),
        on_message: Callable[[str, bytes], object] = lambda topic, payload: None,
        on_ready: Callable[[], object] = lambda: None,
        max_queued_messages: int = MAX_QUEUED_MESSAGES,
        max_in_flight_messages: int = MAX_IN_FLIGHT_MESSAGES,
        pin_directory: Path | None = None,
    ) -> None:
        self._broker = broker
        self._subscriptions = list(subscriptions)
        self._subscriptions_lock = threading.Lock()
        self._on_message = on_message
        self._on_ready = on_ready
        self._is_ready = False
        self._disconnect_event = threading.Event()  # Replaced at each connection.
        self._last_error = ""
        self._last_publish_info: MQTTMessageInfo | None = None
        self._best_effort_in_flight: list[MQTTMessageInfo] = []
        self._best_effort_lock = threading.Lock()

        # A broker disconnects the existing client when its id is reused.
        randomized_id = f"{client_id}-{secrets.token_hex(8)}"
        password = broker.password.get_secret_value() if broker.password else None
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=randomized_id)
        client.username_pw_set(broker.username, password)
        if tls_context := broker.create_tls_context():
            if pin_directory and broker.ca:
                CaKeyPin(pin_directory, broker.ca).attach_to_context(tls_context)
            client.tls_set_context(tls_context)
        client.reconnect_delay_set(RECONNECT_DELAY_SECONDS, RECONNECT_DELAY_SECONDS)
        client.max_queued_messages_set(max_queued_messages)
        client.max_inflight_messages_set(max_in_flight_messages)  # 0 is unlimited.
        client.on_socket_open = _enable_tcp_nodelay
        client.on_connect = self._handle_connect
        client.on_connect_fail = lambda *_: self._log_error_once(
            _describe_connection_error(sys.exc_info()[1])
        )
        client.on_subscribe = self._handle_subscribe
        client.on_disconnect = self._handle_disconnect
        client.on_message = self._handle_message

    @property
    def is_connected(self) -> bool:
        """True once the broker has accepted the connection and the subscriptions, so no reply is missed."""
        return self._is_ready

    @property
    def is_flushed(self) -> bool:
        """True once the broker has acknowledged the last `publish`, and therefore all earlier ones."""
        publish_info = self._last_publish_info
        return publish_info is None or (not publish_info.rc and publish_info.is_published())

    def wait_until_flushed(self, timeout_seconds: float) -> bool:
        """Return True once the last `publish` is acknowledged; False after `timeout_seconds` or a failure."""
        if not (self._is_ready and (publish_info := self._last_publish_info)):
            return self._is_ready
        return PublishHandle(publish_info, self._disconnect_event).wait_for_acknowledgement(timeout_seconds)

    def discard_unacknowledged(self) -> None:
        """Stop tracking sent messages, to free their queue slots. Requires `max_in_flight_messages` of 0."""
        self._client.drop_out_messages()
        self._last_publish_info = None

    def replace_subscriptions(self, subscriptions: Sequence[str]) -> None:
        """Subscribe to exactly `subscriptions`, now and after each reconnection. Thread-safe.

        New filters are added before old ones are removed, so a topic that both match loses no message.
        """
        with self._subscriptions_lock:
            old_filters, self._subscriptions = set(self._subscriptions), list(subscriptions)
            if added_filters := set(subscriptions) - old_filters:
                self._client.subscribe([(topic_filter, QOS) for topic_filter in added_filters])
            if removed_filters := old_filters - set(subscriptions):
                self._client.unsubscribe(list(removed_filters))

    def start(self) -> None:
        """Start the network thread, which connects in the background."""
        self._client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        self._client.loop_start()

    def stop(self) -> None:
        """Disconnect and join the network thread."""
        self._is_ready = False
        self._client.disconnect()
        self._client.loop_stop()

    def __enter__(self) -> MqttClient:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def publish(self, topic: str, payload: bytes | str) -> bool:
        """Queue `payload` for `topic`, or drop it and return False if disconnected or the queue is full."""
        # When disconnected, paho queues the message but reports an error, so a retry would duplicate it.
        if not self._is_ready:
            return False
        self._last_publish_info = publish_info = self._client.publish(topic, payload, QOS)
        return publish_info.rc != MQTTErrorCode.MQTT_ERR_QUEUE_SIZE

    def publish_best_effort(self, topic: str, payload: bytes) -> bool:
        """Publish `payload`, or drop it and return False if disconnected or congested.

        At most MAX_BEST_EFFORT_MESSAGES are unacknowledged, since more would delay other messages on a slow
        link.
        """
        with self._best_effort_lock:
            self._best_effort_in_flight = [
                publish_info
                for publish_info in self._best_effort_in_flight
                if not (publish_info.rc or publish_info.is_published())
            ]
            if not self._is_ready or len(self._best_effort_in_flight) >= MAX_BEST_EFFORT_MESSAGES:
                return False
            self._best_effort_in_flight.append(self._client.publish(topic, payload, QOS))
            return True

    def publish_with_handle(self, topic: str, payload: bytes) -> PublishHandle:
        """Publish `payload` for a caller that does its own flow control. It does not affect `is_flushed`."""
        disconnect_event = self._disconnect_event
        return PublishHandle(self._client.publish(topic, payload, QOS), disconnect_event)

    def _handle_connect(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any
    ) -> None:
        client.drop_out_messages()  # paho would resend them unchanged, with a stale `sent_at`.
        self._disconnect_event.set()
        self._disconnect_event = threading.Event()
        if reason.is_failure:
            self._log_error_once(f"refused {self._broker.username!r}: {reason}")
            return
        with self._subscriptions_lock:
            if self._subscriptions:
                client.subscribe([(topic_filter, QOS) for topic_filter in self._subscriptions])
                return
        self._mark_ready()

    def _handle_subscribe(self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], __: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._log_error_once(f"rejected the subscriptions of {self._broker.username!r}")
        elif not self._is_ready:
            self._mark_ready()

    def _handle_disconnect(
        self, client: Client, _: Any, flags: DisconnectFlags, reason: ReasonCode, __: Any
    ) -> None:
        if self._is_ready:
            self._log_error_once("disconnected")
        elif reason.is_failure and not self._last_error:
            self._log_error_once("closed the connection: check the username and the password")
        self._is_ready = False
        self._disconnect_event.set()

    def _handle_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        _call_and_log_errors(lambda: self._on_message(message.topic, bytes(message.payload)))

    def _mark_ready(self) -> None:
        log.info("Connected to the broker at %s", self._broker)
        self._is_ready = True
        self._last_error = ""
        self._last_publish_info, self._best_effort_in_flight = None, []
        _call_and_log_errors(self._on_ready)

    def _log_error_once(self, error_message: str) -> None:
        if error_message != self._last_error:
            log.warning("The broker at %s %s", self._broker, error_message)
        self._last_error = error_message


def _describe_connection_error(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return "cannot be reached over TLS. If it is intended to use unencrypted MQTT, set `tls` to false"
    return "cannot be reached"


def _enable_tcp_nodelay(client: Client, _: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _call_and_log_errors(callback: Callable[[], object]) -> None:
    """Call `callback` and log any exception, which would otherwise terminate paho's network thread."""
    try:
        callback()
    except Exception:
        log.exception("An MQTT callback failed; the connection stays open")
