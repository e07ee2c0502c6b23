"""Receives each node's events and heartbeats from Mosquitto on a connection of its own.

Mosquitto has one first-in, first-out queue per connection, and drops messages when it is full. On a shared
connection, one node's flood would delay and displace every other node's alerts.
"""

import asyncio
import logging
import math
import secrets
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import batched

from shared.mqtt import KEEPALIVE_SECONDS, BrokerConfig
from workstation.server.brokers.limits import MAX_PACKET_BYTES
from workstation.server.brokers.packets import (
    CONNACK_ACCEPTED,
    ClientIdentity,
    PacketHeader,
    encode_connect,
    encode_packet,
    encode_string,
    parse_publish,
    read_packet,
)

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256  # Beyond this, nodes share connections: paho fails on file descriptors over 1,023.
RECONNECT_DELAY_SECONDS = 0.5
PING_INTERVAL_SECONDS = KEEPALIVE_SECONDS / 2
READ_TIMEOUT_SECONDS = 2 * KEEPALIVE_SECONDS


class NodeSubscriber:
    """Context manager that serves the connections round-robin, on one thread.

    The node id replaces the `+` in each of `topic_filters`. `on_message(topic, payload)` runs on that thread.
    Subscriptions have QoS 0, because nodes resend what has no receipt.
    """

    def __init__(
        self, broker: BrokerConfig, topic_filters: Sequence[str], on_message: Callable[[str, bytes], object]
    ) -> None:
        self._broker, self._topic_filters, self._on_message = broker, topic_filters, on_message
        self._tls_context = broker.create_tls_context()
        self._tasks: dict[frozenset[str], asyncio.Task[None]] = {}  # By the node ids of the connection.
        self._loop, self._stop_event = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, name="node-subscriber", daemon=True)

    def __enter__(self) -> NodeSubscriber:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()

    def set_nodes(self, node_ids: Collection[str], *, excluded_ids: Collection[str]) -> None:
        """Receive from `node_ids` except `excluded_ids`, whose queued messages are discarded. Thread-safe."""
        group_size = math.ceil(len(node_ids) / MAX_CONNECTIONS) or 1
        groups = {
            frozenset(group).difference(excluded_ids)
            for group in batched(sorted(node_ids), group_size, strict=False)
        }
        self._loop.call_soon_threadsafe(self._update_connections, groups - {frozenset()})

    def _run_loop(self) -> None:
        asyncio.run(self._stop_event.wait(), loop_factory=lambda: self._loop)

    def _update_connections(self, groups: set[frozenset[str]]) -> None:
        for group in self._tasks.keys() - groups:
            self._tasks.pop(group).cancel()
        for group in groups - self._tasks.keys():
            self._tasks[group] = self._loop.create_task(self._maintain_connection(group))

    async def _maintain_connection(self, node_ids: frozenset[str]) -> None:
        while True:
            try:
                with suppress(OSError, EOFError):  # The workstation's `MqttClient` reports a broker outage.
                    await self._receive_messages(node_ids)
            except Exception:
                log.exception("Receiving from the nodes %s failed and will be retried", sorted(node_ids))
            await asyncio.sleep(RECONNECT_DELAY_SECONDS)

    async def _receive_messages(self, node_ids: frozenset[str]) -> None:
        """Connect, subscribe and receive, until the connection is refused or fails."""
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            reader, writer = await asyncio.open_connection(
                self._broker.host, self._broker.port, ssl=self._tls_context
            )
        ping_task = asyncio.create_task(_send_pings(writer))
        try:
            writer.write(self._encode_handshake(node_ids))
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                if await reader.readexactly(len(CONNACK_ACCEPTED)) != CONNACK_ACCEPTED:
                    return
            while True:
                async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                    header, body = await read_packet(reader, MAX_PACKET_BYTES)
                if header == PacketHeader.PUBLISH_QOS_0:
                    topic, _, payload = parse_publish(body, has_packet_id=False)
                    self._on_message(topic, payload)
                await asyncio.sleep(0)  # Reading a buffered packet does not yield to the other connections.
        finally:
            ping_task.cancel()
            with suppress(AttributeError):  # asyncio raises it for a TLS transport that has just closed.
                writer.transport.abort()

    def _encode_handshake(self, node_ids: frozenset[str]) -> bytes:
        """Return CONNECT and SUBSCRIBE. MQTT allows a client to send both without waiting."""
        password = self._broker.password.get_secret_value() if self._broker.password else ""
        identity = ClientIdentity(
            f"workstation-{secrets.token_hex(8)}", self._broker.username or "", password
        )
        requests = (
            encode_string(topic_filter.replace("+", node_id)) + b"\0"
            for node_id in node_ids
            for topic_filter in self._topic_filters
        )
        packet_id = (1).to_bytes(2)
        return encode_connect(identity, KEEPALIVE_SECONDS) + encode_packet(
            PacketHeader.SUBSCRIBE, packet_id, *requests
        )


async def _send_pings(writer: asyncio.StreamWriter) -> None:
    while True:
        await asyncio.sleep(PING_INTERVAL_SECONDS)
        writer.write(encode_packet(PacketHeader.PINGREQ))
