"""A defective node that publishes as fast as the broker reads, and reconnects when it is disconnected."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic_core import to_json

from benchmarks.control_room_fleet import make_event_payload
from shared.messages import MAX_TRACKS, Heartbeat
from shared.mqtt import RECONNECT_DELAY_SECONDS, BrokerConfig
from shared.topics import get_events_topic, get_heartbeats_topic
from workstation.clock import get_utc_now
from workstation.server.brokers.packets import (
    CONNACK_ACCEPTED,
    ClientIdentity,
    PacketHeader,
    encode_connect,
    encode_packet,
    encode_string,
)

FLOODING_NODE_ID = "flooder"
FLOOD_KINDS = ("events", "alerts", "heartbeats", "large", "malformed")
FLOOD_CAMERA_INDEX = 9999
SEND_BATCH_BYTES = 65_536
SOCKET_TIMEOUT_SECONDS = 30


def make_flood_packet(kind: str) -> bytes:
    """Return the QoS 0 PUBLISH packet that a flood of `kind`, one of `FLOOD_KINDS`, repeats."""
    get_topic = get_heartbeats_topic if kind == "heartbeats" else get_events_topic
    payload = {
        "events": to_json(make_event_payload(FLOOD_CAMERA_INDEX, 0, bird_count=1)),
        "alerts": to_json(make_event_payload(FLOOD_CAMERA_INDEX, 0, bird_count=0, has_drone=True)),
        "heartbeats": Heartbeat(sent_at=get_utc_now(), cameras=[]).encode(),
        "large": to_json(make_event_payload(FLOOD_CAMERA_INDEX, 0, bird_count=MAX_TRACKS)),
        "malformed": b"[" + b"1," * 900_000,
    }[kind]
    return encode_packet(PacketHeader.PUBLISH_QOS_0, encode_string(get_topic(FLOODING_NODE_ID)), payload)


@contextmanager
def run_flood(broker_config: BrokerConfig, kind: str) -> Iterator[None]:
    """Flood the broker with messages of `kind` from a thread during the `with` block.

    The packets are encoded once, because an MQTT library would send them too slowly.
    """
    packet, stop_event = make_flood_packet(kind), threading.Event()
    batch = packet * (1 + SEND_BATCH_BYTES // len(packet))

    def send_batches() -> None:
        while not stop_event.is_set():
            with suppress(OSError), _open_connection(broker_config) as connection:
                is_accepted = connection.recv(len(CONNACK_ACCEPTED)) == CONNACK_ACCEPTED
                while is_accepted and not stop_event.is_set():
                    connection.sendall(batch)
            stop_event.wait(RECONNECT_DELAY_SECONDS)

    threading.Thread(target=send_batches, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def _open_connection(broker_config: BrokerConfig) -> socket.socket:
    """Connect and send CONNECT, with a clean session and no keepalive."""
    connection = socket.create_connection((broker_config.host, broker_config.port), SOCKET_TIMEOUT_SECONDS)
    if tls_context := broker_config.create_tls_context():
        connection = tls_context.wrap_socket(connection, server_hostname=broker_config.host)
    identity = ClientIdentity(FLOODING_NODE_ID, FLOODING_NODE_ID, broker_config.password.get_secret_value())
    connection.sendall(encode_connect(identity, keepalive_seconds=0))
    return connection
