"""Parses and validates MQTT payloads, and estimates their cost and priority without parsing them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from shared.alerts import scan_for_drone
from shared.media import ClipChunk
from shared.messages import Event, Heartbeat, Id
from shared.topics import parse_node_id
from workstation.db.models.alarms import MAX_INCURSION_GAP
from workstation.services.evidence.media import SnapshotHashes

_SENT_AT_PATTERN, _DETECTION_TIME_PATTERN = (
    re.compile(rb'"%s"\s*:\s*("[^"]{1,40}")' % key) for key in (b"sent_at", b"time")
)
_LEADING_ID_PATTERN = re.compile(rb'\s*+\{\s*+"id"\s*+:\s*+"([^"\\]{1,64})"')
_DATETIME_ADAPTER = TypeAdapter(AwareDatetime)
_ID_ADAPTER = TypeAdapter(Id)
# An `id` key with its value, any other string (possibly unterminated), opening brackets or closing brackets.
_JSON_TOKEN_PATTERN = re.compile(
    rb'"id"\s*+:\s*+(?P<id>"[^"]*+")|"(?:[^"\\]++|\\.)*+"?|(?P<opening>[\[{]++)|(?P<closing>[]}]++)',
    re.DOTALL,
)
MAX_ID_SCAN_TOKENS = 200_000  # Bounds the time of the scan. The largest valid event has fewer.

# Seven times the largest valid heartbeat. pydantic validates every item before it checks a length limit.
MAX_HEARTBEAT_VALUES = 20_000

_MESSAGE_TYPES_BY_TOPIC: dict[str, type[Event | Heartbeat | ClipChunk]] = {
    "events": Event,
    "heartbeats": Heartbeat,
    "clips": ClipChunk,
}


@dataclass(frozen=True)
class RawMessage:
    """An MQTT message as received, before parsing."""

    topic: str
    payload: bytes
    received_at: datetime

    @property
    def estimated_cost(self) -> int:
        """Approximate cost of storing the message, in units of one detection."""
        alarm_cost = 250 if self._has_confirmed_drone or scan_for_drone(self.payload, "suppressed") else 0
        return 10 + alarm_cost + self.payload.count(b"{") + len(self.payload) // 1000

    @property
    def is_recent_alert(self) -> bool:
        """Whether the payload has a confirmed drone that was detected within `MAX_INCURSION_GAP` of sending.

        A pattern match on unvalidated bytes, used only for queue priority. A backlogged alert is not recent.
        """
        if not self._has_confirmed_drone:
            return False
        sent_at_match = _SENT_AT_PATTERN.search(self.payload)
        detection_time_match = _DETECTION_TIME_PATTERN.search(self.payload)
        with suppress(ValueError):
            if sent_at_match and detection_time_match:
                return bool(
                    _DATETIME_ADAPTER.validate_json(sent_at_match[1])
                    - _DATETIME_ADAPTER.validate_json(detection_time_match[1])
                    <= MAX_INCURSION_GAP
                )
        return False

    @cached_property
    def leading_id(self) -> bytes | None:
        """The unvalidated `id` of the payload if that is its first key, as in a node's events and chunks."""
        id_match = _LEADING_ID_PATTERN.match(self.payload)
        return id_match[1] if id_match else None

    @cached_property
    def _has_confirmed_drone(self) -> bool:
        return scan_for_drone(self.payload, "confirmed")


@dataclass(frozen=True)
class ValidMessage:
    """A message that passed validation. `node` is the node id from its topic."""

    raw_message: RawMessage
    node: str
    message: Event | Heartbeat | ClipChunk
    snapshot_hashes: SnapshotHashes | None = None  # Set once the files are on disk.

    @property
    def received_at(self) -> datetime:
        return self.raw_message.received_at


@dataclass(frozen=True)
class MalformedMessage:
    """A rejected message, with the `reason` for its dead letter and its receipt."""

    raw_message: RawMessage
    reason: str
    node: str | None = None
    event_id: str | None = None  # Set if the id can be parsed, so that a receipt can reject the message.


ParsedMessage = ValidMessage | MalformedMessage


def parse_message(raw_message: RawMessage) -> ParsedMessage:
    """Validate `raw_message` against its topic's schema. Return a `MalformedMessage` if it is invalid."""
    node = event_id = None
    message_type = _MESSAGE_TYPES_BY_TOPIC[raw_message.topic.rpartition("/")[2]]
    try:
        node = parse_node_id(raw_message.topic)
        if message_type is Heartbeat and raw_message.payload.count(b",") > MAX_HEARTBEAT_VALUES:
            raise ValueError(f"a heartbeat has over {MAX_HEARTBEAT_VALUES:,} values")
        return ValidMessage(raw_message, node, message_type.decode(raw_message.payload))
    except ValueError as error:
        if node and message_type is not Heartbeat:
            event_id = _find_message_id(raw_message.payload)
        return MalformedMessage(raw_message, _summarize_error(error), node, event_id)


def _find_message_id(payload: bytes) -> str | None:
    """Return the top-level `id` of the JSON object `payload`, or None if it is missing or invalid.

    This scans instead of parsing, so that invalid Unicode, deep nesting or a syntax error elsewhere in the
    payload cannot prevent its rejection.
    """
    depth = 0
    for token in islice(_JSON_TOKEN_PATTERN.finditer(payload), MAX_ID_SCAN_TOKENS):
        if token["id"] and depth == 1:
            with suppress(ValidationError):
                return _ID_ADAPTER.validate_json(token["id"])
            break
        depth += len(token["opening"] or b"") - len(token["closing"] or b"")
    return None


def _summarize_error(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first_error = error.errors(include_url=False, include_context=False, include_input=False)[0]
    return f"{'.'.join(map(str, first_error['loc'])) or 'message'}: {first_error['msg']}"[:200]
