"""The embedded broker's MQTT 3.1.1 behaviour, tested with the bytes of the specification."""

import socket
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.topics import get_events_topic, get_receipts_topic
from workstation.server.brokers import limits, router

PINGREQ, PINGRESP = b"\xc0\0", b"\xd0\0"
EVENTS_TOPIC, RECEIPTS_TOPIC = get_events_topic("mast"), get_receipts_topic("mast")


def encode_packet(header_byte, *fields):
    """Return a packet with a body of under 128 bytes. Each str in `fields` gets a length prefix."""
    body = b"".join(
        len(field).to_bytes(2) + field.encode() if isinstance(field, str) else field for field in fields
    )
    return bytes([header_byte, len(body)]) + body


class RawClient:
    def __init__(self, config, *, client_id="", level_and_flags=b"\x04\xc2", will=(), keepalive_seconds=0):
        self.socket = socket.create_connection((config.host, config.port), timeout=60)
        self.stream = self.socket.makefile("rb")
        credentials = (config.username, config.password.get_secret_value())
        self.connack = self.exchange_packet(
            encode_packet(
                0x10, "MQTT", level_and_flags, keepalive_seconds.to_bytes(2), client_id, *will, *credentials
            )
        )

    def read_packet(self):
        """Return the next packet, or b"" if the broker has closed the connection."""
        with suppress(ConnectionError):
            header = self.stream.read(2)
            return header and header + self.stream.read(header[1])
        return b""

    def exchange_packet(self, packet):
        self.socket.sendall(packet)
        return self.read_packet()

    def close(self):
        self.stream.close()
        self.socket.close()


@pytest.fixture
def connect_client(broker):
    """A factory of `RawClient`s, for the node `mast` unless `is_workstation`."""
    with ExitStack() as stack:

        def connect_raw_client(*, is_workstation=False, **options):
            config = broker.workstation_config if is_workstation else broker.issue_node_credentials("mast")
            stack.callback((client := RawClient(config, **options)).close)
            return client

        yield connect_raw_client


@pytest.mark.parametrize(
    ("options", "expected_return_code"),
    [
        ({}, 0),
        ({"level_and_flags": b"\x05\xc2"}, 1),
        ({"level_and_flags": b"\x04\xc0", "client_id": "persistent"}, 5),
        ({"level_and_flags": b"\x04\xc6", "will": ("topic", "will")}, 5),
    ],
)
def test_only_clean_sessions_of_version_3_1_1_are_accepted(connect_client, options, expected_return_code):
    assert connect_client(**options).connack == bytes([0x20, 2, 0, expected_return_code])


@pytest.mark.parametrize("header_byte", [0x32, 0x3A], ids=["first", "duplicate"])
def test_message_is_acknowledged_and_delivered_once_to_overlapping_filters(connect_client, header_byte):
    workstation, node = connect_client(is_workstation=True), connect_client()
    subscribe_packet = encode_packet(0x82, b"\0\7", "#", b"\2", "skypicket/v1/nodes/+/events", b"\1")
    assert workstation.exchange_packet(subscribe_packet) == b"\x90\4\0\7\1\1"
    assert node.exchange_packet(encode_packet(header_byte, EVENTS_TOPIC, b"\1\2{}")) == b"\x40\2\1\2"
    assert workstation.read_packet() == encode_packet(0x32, EVENTS_TOPIC, b"\0\1{}")
    assert workstation.exchange_packet(PINGREQ) == PINGRESP


def test_message_is_delivered_at_granted_qos_until_unsubscribe(connect_client):
    workstation, node = connect_client(is_workstation=True), connect_client()
    receipt_packet = encode_packet(0x32, RECEIPTS_TOPIC, b"\0\1{}")
    subscribe_packet = encode_packet(0x82, b"\0\1", RECEIPTS_TOPIC, b"\0", "#", b"\0")
    assert node.exchange_packet(subscribe_packet) == b"\x90\4\0\1\0\x80"
    workstation.exchange_packet(receipt_packet)
    assert node.read_packet() == encode_packet(0x30, RECEIPTS_TOPIC, b"{}")
    assert node.exchange_packet(encode_packet(0xA2, b"\0\2", RECEIPTS_TOPIC, "unknown")) == b"\xb0\2\0\2"
    workstation.exchange_packet(receipt_packet)
    assert node.exchange_packet(PINGREQ) == PINGRESP


@pytest.mark.parametrize("last_bytes", [b"", b"\x30\x10\0"], ids=["idle", "inside a packet"])
def test_only_connection_whose_keepalive_expires_is_closed(connect_client, monkeypatch, last_bytes):
    monkeypatch.setattr(router, "KEEPALIVE_TIMEOUT_FACTOR", 0.2)
    other_clients = [connect_client(keepalive_seconds=seconds) for seconds in (0, 3000)]
    assert connect_client(keepalive_seconds=1).exchange_packet(last_bytes) == b""
    assert [client.exchange_packet(PINGREQ) for client in other_clients] == [PINGRESP] * 2


def test_reconnecting_does_not_bypass_rate_limit(connect_client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PACKETS_PER_SECOND", 0.001)
    workstation, event_packet = connect_client(is_workstation=True), encode_packet(0x30, EVENTS_TOPIC, b"{}")
    workstation.exchange_packet(encode_packet(0x82, b"\0\1", "#", b"\0"))
    connect_client().socket.sendall(event_packet)
    assert workstation.read_packet() == event_packet
    connect_client().socket.sendall(event_packet)
    assert [workstation.exchange_packet(PINGREQ) for _ in range(3)] == [PINGRESP] * 3


def test_workstation_connection_that_stops_reading_is_disconnected(connect_client, monkeypatch):
    monkeypatch.setattr(router, "DRAIN_TIMEOUT_SECONDS", 0.2)
    workstation, node = connect_client(is_workstation=True), connect_client()
    workstation.exchange_packet(encode_packet(0x82, b"\0\1", "#", b"\0"))
    topic_field = encode_packet(0x30, EVENTS_TOPIC)[2:]
    large_packet = b"\x30\x80\x80\x40" + topic_field.ljust(2**20, b"x")
    assert node.exchange_packet(large_packet * 16 + PINGREQ) == PINGRESP
    with suppress(ConnectionResetError):  # Without the disconnection, this read times out.
        assert len(workstation.stream.read()) < len(large_packet) * 16


def test_subscriber_that_stops_reading_video_does_not_block_the_node(connect_client, monkeypatch):
    monkeypatch.setattr(router, "DRAIN_TIMEOUT_SECONDS", 3600)
    workstation, node = connect_client(is_workstation=True), connect_client()
    workstation.exchange_packet(encode_packet(0x82, b"\0\1", "#", b"\0"))
    topic_field = encode_packet(0x30, EVENTS_TOPIC.replace("events", "video"))[2:]
    large_packet = b"\x30\x80\x80\x40" + topic_field.ljust(2**20, b"x")
    assert node.exchange_packet(large_packet * 16 + PINGREQ) == PINGRESP


def test_reused_client_id_replaces_connection_of_same_node(connect_client):
    old_client, new_client = connect_client(client_id="id"), connect_client(client_id="id")
    assert old_client.read_packet() == b""
    assert new_client.exchange_packet(PINGREQ) == PINGRESP


@pytest.mark.parametrize(
    "packet",
    [
        encode_packet(0x34, EVENTS_TOPIC, b"\0\1{}"),
        encode_packet(0x32, EVENTS_TOPIC),
        encode_packet(0x30, b"\0\1\xff"),
        encode_packet(0x82, b"\0\1", RECEIPTS_TOPIC),
        encode_packet(0xE0),
    ],
    ids=["QoS 2", "no packet id", "topic not UTF-8", "no requested QoS", "DISCONNECT"],
)
def test_unsupported_or_malformed_packet_closes_connection(connect_client, packet):
    assert connect_client().exchange_packet(packet) == b""


def test_arbitrary_packets_affect_only_their_own_connection(connect_client, caplog):
    workstation = connect_client(is_workstation=True)

    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from([0x10, 0x30, 0x32, 0x40, 0x82, 0xA2]), st.binary(max_size=20))
    def send_packet(header_byte, body):
        connect_client().exchange_packet(encode_packet(header_byte, body) + PINGREQ)

    send_packet()
    assert workstation.exchange_packet(PINGREQ) == PINGRESP
    assert not caplog.records
