"""Decodes the MQTT messages of the Remote ID receivers DragonSync and DroneScout."""

import base64
import json
import lzma
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workstation.schemas.remote_id import MAX_SERIAL_NUMBER_LENGTH

MAX_PAYLOAD_BYTES = 256_000  # Before and after decompression.
_MAX_TIMESTAMP_LENGTH = 40
_LZMA_MEMORY_LIMIT_BYTES = 100_000_000

# DroneScout's `UASdata` is the structure ODID_UAS_Data of opendroneid-core-c. For each part: its layout, its
# offset and the offset of its validity flag.
_BASIC_ID_PARTS = (("<4xI20s", 0, 892), ("<4xI20s", 32, 893))  # Id type, id.
_LOCATION_PART = ("<8xf4xdd4xf4xf", 64, 894)  # Speed, latitude, longitude, geodetic altitude, height.
_SYSTEM_PART = ("<8xdd", 808, 912)  # The pilot's latitude and longitude.
_TEXT_ID_TYPES = (1, 2)  # A serial number or a registration. The other types are binary.


@dataclass(frozen=True)
class RemoteIdMessage:
    """One drone's message. A field that is absent or out of range is None."""

    transmitter: str  # Identifies the drone in messages that have no serial number.
    timestamp: str  # In the receiver's own format, or empty. It is unchanged when a message is repeated.
    serial_number: str | None
    position: tuple[float, float] | None
    altitude: float | None
    height: float | None
    speed: float | None
    pilot_position: tuple[float, float] | None


def decode_remote_id_payload(payload: bytes) -> list[RemoteIdMessage]:
    """Return the drone messages in `payload`: none for a receiver's status message.

    Raise ValueError if `payload` is in neither format, or exceeds `MAX_PAYLOAD_BYTES`.
    """
    try:
        messages = [_decode_document(document) for document in _iter_documents(payload)]
    except (lzma.LZMAError, struct.error, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError("The payload is not a message of DragonSync or DroneScout") from error
    return [message for message in messages if message]


def _iter_documents(payload: bytes) -> Iterator[Any]:
    """Yield the one or more JSON documents in `payload`, which may be compressed and end in NUL."""
    if len(payload) <= MAX_PAYLOAD_BYTES and not payload.lstrip().startswith(b"{"):
        decompressor = lzma.LZMADecompressor(memlimit=_LZMA_MEMORY_LIMIT_BYTES)
        payload = decompressor.decompress(payload, MAX_PAYLOAD_BYTES + 1)
    if not 0 < len(payload) <= MAX_PAYLOAD_BYTES:
        raise ValueError(f"The payload is empty or over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
    text = payload.decode()
    while text := text.lstrip("\0 \t\r\n"):
        document, end_index = json.JSONDecoder().raw_decode(text)
        yield document
        text = text[end_index:]


def _decode_document(document: dict[str, Any]) -> RemoteIdMessage | None:
    if "protocol" in document:
        return _decode_dronescout_data(document["data"]) if "data" in document else None
    if "uptime_s" in document:
        return None
    if not {"id", "lat", "lon"} <= document.keys():
        raise ValueError("The payload is not a message of DragonSync or DroneScout")
    serial_number = _normalize_serial_number(document["id"].removeprefix("drone-"))
    return RemoteIdMessage(
        transmitter=document["id"][:MAX_SERIAL_NUMBER_LENGTH],
        timestamp=_normalize_timestamp(document.get("observed_at") or document.get("last_update_time")),
        serial_number=serial_number,
        position=_parse_position(document["lat"], document["lon"]),
        # DragonSync sends 0 for an unknown value.
        altitude=_parse_number(document.get("alt"), -999, 10_000) or None,
        height=_parse_number(document.get("height"), -999, 10_000) or None,
        speed=_parse_number(document.get("speed"), 0, 254),
        pilot_position=_parse_position(document.get("pilot_lat"), document.get("pilot_lon")),
    )


def _decode_dronescout_data(data: dict[str, Any]) -> RemoteIdMessage:
    structure = base64.b64decode(data["UASdata"])
    basic_ids = sorted(
        basic_id for part in _BASIC_ID_PARTS if (basic_id := _unpack_part(structure, *part)) and basic_id[0]
    )
    serial_number = None
    if basic_ids:
        id_type, id_bytes = basic_ids[0]
        is_text = id_type in _TEXT_ID_TYPES
        serial_number = _normalize_serial_number(
            id_bytes.partition(b"\0")[0].decode("latin-1") if is_text else id_bytes.rstrip(b"\0").hex()
        )
    speed, latitude, longitude, altitude, height = _unpack_part(structure, *_LOCATION_PART) or (None,) * 5
    return RemoteIdMessage(
        transmitter=str(data.get("MAC address") or serial_number)[:MAX_SERIAL_NUMBER_LENGTH],
        timestamp=_normalize_timestamp(data.get("timestamp")),
        serial_number=serial_number,
        position=_parse_position(latitude, longitude),
        altitude=_parse_number(altitude, -999, 10_000),
        height=_parse_number(height, -999, 10_000),
        speed=_parse_number(speed, 0, 254),
        pilot_position=_parse_position(*_unpack_part(structure, *_SYSTEM_PART) or (None, None)),
    )


def _unpack_part(structure: bytes, layout: str, offset: int, validity_offset: int) -> tuple[Any, ...] | None:
    return struct.unpack_from(layout, structure, offset) if structure[validity_offset] == 1 else None


def _normalize_serial_number(text: str) -> str | None:
    """Return `text` in upper case, with `?` for each character that a serial number cannot have."""
    characters = (character if "!" <= character <= "~" else "?" for character in text.strip())
    return "".join(characters).upper()[:MAX_SERIAL_NUMBER_LENGTH] or None


def _normalize_timestamp(value: object) -> str:
    return str(value or "")[:_MAX_TIMESTAMP_LENGTH]


def _parse_number(value: object, minimum: float, maximum: float) -> float | None:
    return float(value) if isinstance(value, int | float) and minimum <= value <= maximum else None


def _parse_position(latitude: object, longitude: object) -> tuple[float, float] | None:
    """Return the coordinates, or None if one is invalid or both are 0, which means unknown."""
    north, east = _parse_number(latitude, -90, 90), _parse_number(longitude, -180, 180)
    return None if north is None or east is None or north == east == 0 else (north, east)
