"""The example payloads in docs/integrator/mqtt.md, and Hypothesis strategies that corrupt them."""

import json
import re
from pathlib import Path

from shared.commands import Commands
from shared.media import ClipChunk, Preview
from shared.messages import Event, Heartbeat, Receipt
from tests.support.fuzzing import corrupt_bytes, mutate_document

MQTT_DOCUMENTATION = (Path(__file__).parents[2] / "docs" / "integrator" / "mqtt.md").read_text()
MESSAGE_TYPES = (Event, Heartbeat, Receipt, Commands, Preview, ClipChunk)
EXAMPLE_PAYLOADS = dict(
    zip(MESSAGE_TYPES, re.findall(r"```json\n(.*?)```", MQTT_DOCUMENTATION, re.DOTALL), strict=True)
)


def generate_corrupted_payloads(message_type):
    """Return a strategy for the example of `message_type`, with its JSON values or its bytes corrupted."""
    mutated_documents = mutate_document(json.loads(EXAMPLE_PAYLOADS[message_type])).map(
        lambda document: json.dumps(document).encode()
    )
    return mutated_documents | corrupt_bytes(EXAMPLE_PAYLOADS[message_type].encode())
