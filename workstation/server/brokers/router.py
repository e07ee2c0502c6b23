"""The embedded broker's sessions: authentication, topic access control, rate limits and routing.

A message is written to its subscribers as soon as it is read. There is no queue in which one node's messages
could wait behind another's backlog: a node that sends too much is not read, so its outbox holds the excess.
"""

import asyncio
import itertools
import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.matcher import MQTTMatcher

from shared.mqtt import QOS
from shared.rate_limiter import RateLimiter
from shared.topics import get_publish_topics, get_subscribe_topics
from workstation.server.brokers.credentials import WORKSTATION_USERNAME, BrokerCredentialStore
from workstation.server.brokers.limits import BURST_SECONDS, MAX_PACKET_BYTES, compute_packet_cost
from workstation.server.brokers.packets import (
    CONNACK_ACCEPTED,
    CONNACK_NOT_AUTHORIZED,
    CONNACK_UNSUPPORTED_PROTOCOL,
    PROTOCOL_HEADER,
    SUBSCRIPTION_FAILURE,
    ClientIdentity,
    PacketHeader,
    encode_packet,
    encode_string,
    parse_connect,
    parse_keepalive_seconds,
    parse_publish,
    parse_topic_filters,
    read_packet,
)

CONNECT_TIMEOUT_SECONDS = 10.0
DRAIN_TIMEOUT_SECONDS = 5.0  # Less than the keep-alive interval of the nodes that wait for it.
MAX_CONNECT_PACKET_BYTES = 1024
MAX_WRITE_BUFFER_BYTES = 8_000_000  # A node with more unsent data is disconnected.
MAX_VIDEO_BUFFER_BYTES = 1_000_000  # A subscriber with more unsent data misses video fragments.
MAX_CONNECTIONS_PER_NODE = 4  # Beyond this the oldest is closed, since it may be half-open.
MAX_PACKET_ID = 65_535
KEEPALIVE_TIMEOUT_FACTOR = 1.5  # From the MQTT specification.


@dataclass(eq=False)
class ClientSession:
    """One authenticated connection."""

    identity: ClientIdentity
    writer: asyncio.StreamWriter
    keepalive_seconds: int  # 0 disables the keep-alive.
    read_deadline: float = math.inf  # Monotonic. Finite only while the broker waits for data.
    topic_filters: set[str] = field(default_factory=set)
    is_aborted: bool = False  # If True, packets that are already buffered are discarded.
    _message_counter: Iterator[int] = field(default_factory=itertools.count)

    @property
    def is_workstation(self) -> bool:
        return self.identity.username == WORKSTATION_USERNAME

    def may_publish(self, topic: str) -> bool:
        return self.is_workstation or topic in get_publish_topics(self.identity.username)

    def may_subscribe(self, topic_filter: str) -> bool:
        return self.is_workstation or topic_filter in get_subscribe_topics(self.identity.username)

    async def receive_packet(self, reader: asyncio.StreamReader) -> tuple[int, bytes]:
        """Return the next packet. Any byte extends `read_deadline`, so that one can cross a slow link."""
        self._extend_read_deadline()
        packet = await read_packet(reader, MAX_PACKET_BYTES, self._extend_read_deadline)
        self.read_deadline = math.inf
        return packet

    def _extend_read_deadline(self) -> None:
        if self.keepalive_seconds:
            self.read_deadline = time.monotonic() + KEEPALIVE_TIMEOUT_FACTOR * self.keepalive_seconds

    def send_packet(self, header: PacketHeader, *fields: bytes) -> None:
        if not (self.is_aborted or self.writer.is_closing()):
            self.writer.write(encode_packet(header, *fields))

    def send_message(self, topic: str, payload: bytes, qos: int) -> None:
        """Publish to this client. MQTT retransmits only in a resumed session, so no copy is retained."""
        if qos:
            packet_id = next(self._message_counter) % MAX_PACKET_ID + 1
            self.send_packet(PacketHeader.PUBLISH_QOS_1, encode_string(topic), packet_id.to_bytes(2), payload)
        else:
            self.send_packet(PacketHeader.PUBLISH_QOS_0, encode_string(topic), payload)

    def is_slow_consumer(self) -> bool:
        """Return True for a node whose write buffer exceeds `MAX_WRITE_BUFFER_BYTES`."""
        return not self.is_workstation and self.get_unsent_bytes() > MAX_WRITE_BUFFER_BYTES

    def get_unsent_bytes(self) -> int:
        with suppress(AttributeError):  # asyncio raises it for a TLS transport that has just closed.
            return self.writer.transport.get_write_buffer_size()
        return 0

    async def drain_or_abort(self) -> None:
        """Wait until the write buffer drains, or abort the connection after `DRAIN_TIMEOUT_SECONDS`."""
        try:
            async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
                await self.writer.drain()
        except OSError:  # A timeout, or a closed connection. Nodes resend what has no receipt.
            self.abort_connection()

    def abort_connection(self) -> None:
        self.is_aborted = True
        with suppress(AttributeError):  # See `get_unsent_bytes`.
            self.writer.transport.abort()


class MessageRouter:
    """An MQTT 3.1.1 broker for clean sessions at QoS 0 and 1. Use it on one event loop."""

    def __init__(self, credential_store: BrokerCredentialStore) -> None:
        self._credential_store = credential_store
        self._sessions: list[ClientSession] = []
        self._subscribers: dict[str, dict[ClientSession, int]] = {}  # Each session's QoS, by topic filter.
        # A trie of the same entries.
        self._topic_matcher: Any = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._rate_limiter = RateLimiter(BURST_SECONDS)

    async def handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Authenticate the CONNECT packet, then serve the connection until it closes or is malformed."""
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.CancelledError):
            header, body = await asyncio.wait_for(
                read_packet(reader, MAX_CONNECT_PACKET_BYTES), CONNECT_TIMEOUT_SECONDS
            )
            if header != PacketHeader.CONNECT:
                return
            identity = parse_connect(body)
            if not (identity and self._verify_password(identity)):
                is_supported = body.startswith(PROTOCOL_HEADER)
                writer.write(CONNACK_NOT_AUTHORIZED if is_supported else CONNACK_UNSUPPORTED_PROTOCOL)
                return
            session = ClientSession(identity, writer, parse_keepalive_seconds(body))
            self._add_session(session)
            try:
                writer.write(CONNACK_ACCEPTED)
                await self._serve_session(session, reader)
            finally:
                self._remove_session(session)

    def revalidate_sessions(self) -> None:
        """Disconnect slow consumers, expired keep-alives, and clients whose password is no longer valid."""
        should_verify = self._credential_store.may_have_changed()
        for session in self._sessions:
            if (
                session.is_slow_consumer()
                or time.monotonic() > session.read_deadline
                or (should_verify and not self._verify_password(session.identity))
            ):
                session.abort_connection()

    def disconnect_all_sessions(self) -> None:
        for session in self._sessions:
            session.abort_connection()

    def _verify_password(self, identity: ClientIdentity) -> bool:
        return self._credential_store.verify_password(identity.username, identity.password)

    def _add_session(self, session: ClientSession) -> None:
        """Register `session`, and close the same user's connections that it replaces.

        Client ids are scoped to a user, so that no client can evict another user's.
        """
        client_id, username, _ = session.identity
        older_sessions = [other for other in self._sessions if other.identity.username == username]
        for age_rank, other in enumerate(reversed(older_sessions), start=1):
            is_excess = age_rank >= MAX_CONNECTIONS_PER_NODE and not session.is_workstation
            if is_excess or (client_id and other.identity.client_id == client_id):
                other.abort_connection()
        self._sessions.append(session)

    def _remove_session(self, session: ClientSession) -> None:
        for topic_filter in list(session.topic_filters):
            self._remove_subscription(session, topic_filter)
        self._sessions.remove(session)
        session.abort_connection()

    async def _serve_session(self, session: ClientSession, reader: asyncio.StreamReader) -> None:
        await self._enforce_rate_limit(session, cost_seconds=0)  # The excess of its earlier connections.
        while not session.is_aborted:
            header, body = await session.receive_packet(reader)
            match header:
                case PacketHeader.PUBLISH_QOS_0:
                    await self._route_message(session, body, qos=0)
                case PacketHeader.PUBLISH_QOS_1 | PacketHeader.PUBLISH_QOS_1_DUPLICATE:
                    await self._route_message(session, body, qos=1)
                case PacketHeader.PUBACK:
                    pass
                case PacketHeader.SUBSCRIBE:
                    packet_id, requests = parse_topic_filters(body, has_qos=True)
                    return_codes = bytes(self._add_subscription(session, *request) for request in requests)
                    session.send_packet(PacketHeader.SUBACK, packet_id, return_codes)
                case PacketHeader.UNSUBSCRIBE:
                    packet_id, requests = parse_topic_filters(body, has_qos=False)
                    for topic_filter, _ in requests:
                        self._remove_subscription(session, topic_filter)
                    session.send_packet(PacketHeader.UNSUBACK, packet_id)
                case PacketHeader.PINGREQ:
                    session.send_packet(PacketHeader.PINGRESP)
                case _:  # DISCONNECT, or an unsupported packet.
                    return
            await self._enforce_rate_limit(session, compute_packet_cost(len(body)))

    async def _enforce_rate_limit(self, session: ClientSession, cost_seconds: float) -> None:
        """Charge `cost_seconds` to a node, and wait out any excess, which applies TCP backpressure."""
        if not session.is_workstation:
            username = session.identity.username
            # A delay of 0 yields too, so nodes with buffered packets are served round-robin.
            await asyncio.sleep(self._rate_limiter.reserve_tokens(username, cost_seconds, time.monotonic()))

    async def _route_message(self, sender: ClientSession, body: bytes, *, qos: int) -> None:
        """Deliver the PUBLISH packet `body`, or discard it if `sender` may not publish to its topic."""
        topic, packet_id, payload = parse_publish(body, has_packet_id=bool(qos))
        if qos:
            sender.send_packet(PacketHeader.PUBACK, packet_id)
        if not sender.may_publish(topic):
            return
        subscribers: dict[ClientSession, int] = {}
        for matching_subscribers in self._topic_matcher.iter_match(topic):
            subscribers |= matching_subscribers
        is_video = topic.endswith("/video")  # Waiting for its subscriber would delay the sender's alerts.
        for subscriber, granted_qos in subscribers.items():
            if is_video and subscriber.get_unsent_bytes() > MAX_VIDEO_BUFFER_BYTES:
                continue
            subscriber.send_message(topic, payload, min(qos, granted_qos))
            if subscriber.is_workstation and not (sender.is_workstation or is_video):
                await subscriber.drain_or_abort()

    def _add_subscription(self, session: ClientSession, topic_filter: str, requested_qos: int) -> int:
        """Return the granted QoS, or `SUBSCRIPTION_FAILURE` if `session` may not read `topic_filter`."""
        if not session.may_subscribe(topic_filter):
            return SUBSCRIPTION_FAILURE
        subscribers = self._topic_matcher[topic_filter] = self._subscribers.setdefault(topic_filter, {})
        subscribers[session] = min(requested_qos, QOS)
        session.topic_filters.add(topic_filter)
        return subscribers[session]

    def _remove_subscription(self, session: ClientSession, topic_filter: str) -> None:
        if topic_filter in session.topic_filters:
            session.topic_filters.remove(topic_filter)
            del self._subscribers[topic_filter][session]
