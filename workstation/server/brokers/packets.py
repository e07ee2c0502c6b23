"""The MQTT 3.1.1 packets that the embedded broker and `NodeSubscriber` read and write.

Each `parse_*` function takes a packet's body, and raises ValueError if it is malformed.
"""

import asyncio
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

PROTOCOL_HEADER = b"\x00\x04MQTT\x04"  # The protocol name and level that begin the body of CONNECT.
SUBSCRIPTION_FAILURE = 0x80

CONNACK_ACCEPTED = b"\x20\x02\x00\x00"
CONNACK_UNSUPPORTED_PROTOCOL = b"\x20\x02\x00\x01"
CONNACK_NOT_AUTHORIZED = b"\x20\x02\x00\x05"

# The connect flags for a username, a password and a clean session, without a will.
_SUPPORTED_CONNECT_FLAGS = 0b1100_0010


class PacketHeader(IntEnum):
    """The first byte of a packet: its type and flags. Retained and QoS 2 messages are not supported."""

    CONNECT = 0x10
    PUBLISH_QOS_0 = 0x30
    PUBLISH_QOS_1 = 0x32
    PUBLISH_QOS_1_DUPLICATE = 0x3A
    PUBACK = 0x40
    SUBSCRIBE = 0x82
    SUBACK = 0x90
    UNSUBSCRIBE = 0xA2
    UNSUBACK = 0xB0
    PINGREQ = 0xC0
    PINGRESP = 0xD0


class ClientIdentity(NamedTuple):
    client_id: str
    username: str
    password: str


async def read_packet(
    reader: asyncio.StreamReader, max_bytes: int, on_progress: Callable[[], object] = lambda: None
) -> tuple[int, bytes]:
    """Return the first byte and the body of the next packet. Raise ValueError for a body over `max_bytes`.

    `on_progress` is called each time that a part of the packet has arrived and more is expected.
    """
    fixed_header = await reader.readexactly(2)
    while fixed_header[-1] & 0x80 and len(fixed_header) < 5:  # The body's length is a base-128 varint.
        fixed_header += await reader.readexactly(1)
    length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(fixed_header[1:]))
    if length > max_bytes:
        raise ValueError(f"Packet length {length} exceeds max_bytes={max_bytes}")
    body = bytearray()
    while len(body) < length:
        on_progress()
        body += await reader.read(length - len(body)) or await reader.readexactly(1)  # Raises at the end.
    return fixed_header[0], bytes(body)


def encode_packet(header: PacketHeader, *fields: bytes) -> bytes:
    """Return the packet whose body is the concatenation of `fields`."""
    fixed_header, length = bytearray([header]), sum(map(len, fields))
    while length > 0x7F:
        fixed_header.append(length & 0x7F | 0x80)
        length >>= 7
    return b"".join((fixed_header, bytes([length]), *fields))


def encode_string(text: str) -> bytes:
    return len(encoded := text.encode()).to_bytes(2) + encoded


def encode_connect(identity: ClientIdentity, keepalive_seconds: int) -> bytes:
    """Return the CONNECT packet of a clean session. A `keepalive_seconds` of 0 disables the keep-alive."""
    options = bytes([_SUPPORTED_CONNECT_FLAGS]) + keepalive_seconds.to_bytes(2)
    return encode_packet(PacketHeader.CONNECT, PROTOCOL_HEADER, options, *map(encode_string, identity))


def parse_keepalive_seconds(connect_body: bytes) -> int:
    return int.from_bytes(connect_body[len(PROTOCOL_HEADER) + 1 :][:2])


def parse_connect(body: bytes) -> ClientIdentity | None:
    """Return the client's identity, or None if it has a will or a persistent session, or lacks a password."""
    if not body.startswith(PROTOCOL_HEADER + bytes([_SUPPORTED_CONNECT_FLAGS])):
        return None
    client_id, offset = _parse_string(body, len(PROTOCOL_HEADER) + 3)  # After the flags and the keepalive.
    username, offset = _parse_string(body, offset)
    return ClientIdentity(client_id, username, _parse_string(body, offset)[0])


def parse_publish(body: bytes, *, has_packet_id: bool) -> tuple[str, bytes, bytes]:
    """Return the topic, the packet id (empty unless `has_packet_id`) and the payload."""
    topic, offset = _parse_string(body, 0)
    payload_offset = offset + 2 * has_packet_id
    if payload_offset > len(body):
        raise ValueError("PUBLISH ends before its packet id")
    return topic, body[offset:payload_offset], body[payload_offset:]


def parse_topic_filters(body: bytes, *, has_qos: bool) -> tuple[bytes, list[tuple[str, int]]]:
    """Return the packet id and the (topic filter, QoS) pairs of SUBSCRIBE, or of UNSUBSCRIBE with QoS 0."""
    topic_filters, offset = [], 2
    while offset < len(body):
        topic_filter, offset = _parse_string(body, offset)
        topic_filters.append((topic_filter, int.from_bytes(body[offset : offset + has_qos])))
        offset += has_qos
    if not topic_filters or offset > len(body):
        raise ValueError("The list of topic filters is empty or truncated")
    return body[:2], topic_filters


def _parse_string(body: bytes, offset: int) -> tuple[str, int]:
    """Return the length-prefixed UTF-8 string at `offset`, and the offset that follows it."""
    end = offset + 2 + int.from_bytes(body[offset : offset + 2])
    if end > len(body):
        raise ValueError(f"The string at offset {offset} exceeds the body of {len(body)} bytes")
    return body[offset + 2 : end].decode(), end
