"""Fuzz tests: a payload either raises ValueError or decodes to a message that can be re-encoded."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from shared.messages import Event, update_sent_at
from tests.support.fuzzing import configure_fuzzing
from tests.support.protocol_examples import EXAMPLE_PAYLOADS, MESSAGE_TYPES, generate_corrupted_payloads


@pytest.mark.parametrize("message_type", MESSAGE_TYPES)
@configure_fuzzing(30)
@given(st.data())
def test_accepted_message_round_trips(message_type, data):
    payload = data.draw(generate_corrupted_payloads(message_type))
    try:
        message = message_type.decode(payload)
    except ValueError:
        return
    assert message_type.decode(message.encode()).encode() == message.encode()


@configure_fuzzing(30)
@given(generate_corrupted_payloads(Event))
def test_update_sent_at_raises_only_value_error_for_corrupt_payload(payload):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    with suppress(ValueError):
        updated_payload = update_sent_at(payload, now, clock_offset=timedelta(days=400))
        assert Event.decode(updated_payload).sent_at == now


def test_validation_stops_at_first_invalid_detection():
    event = json.loads(EXAMPLE_PAYLOADS[Event]) | {"tracks": [{"id": "1", "detections": [{}] * 50}] * 256}
    with pytest.raises(ValidationError) as exception_info:
        Event.decode(json.dumps(event).encode())
    assert exception_info.value.error_count() < 10
