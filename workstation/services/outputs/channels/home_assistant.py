"""Build the MQTT discovery messages from which Home Assistant creates its entities."""

from collections.abc import Iterator
from typing import Any

from workstation.services.outputs.channels.mqtt_state import SiteState, StatePayload

# Covers the cases in which no last will is published: a broker restart or an unresponsive workstation.
ENTITY_EXPIRY_SECONDS = 90
# Home Assistant drops an attribute named `state`, so it is repeated as `status`.
_ATTRIBUTES_TEMPLATE = (
    "{{ (dict(value_json, status=value_json.state) if 'state' in value_json else value_json) | tojson }}"
)


def get_discovery_node_id(prefix: str) -> str:
    """Derive the node id from the topic `prefix`, so that a recreated output keeps the same entities."""
    return prefix.replace("/", "_")


def build_discovery_messages(
    state: SiteState, *, prefix: str, site_name: str | None
) -> Iterator[tuple[str, StatePayload]]:
    """Yield (topic, payload) for each entity. Topics are relative to the discovery prefix."""
    node_id, status_availability = get_discovery_node_id(prefix), {"topic": f"{prefix}/status"}

    def build_entity(
        component: str, key: str, name: str, topic: str, **extra_config: Any
    ) -> tuple[str, StatePayload]:
        config = {
            "name": name,
            "unique_id": f"{node_id}_{key}",
            "state_topic": topic,
            "json_attributes_topic": topic,
            "json_attributes_template": _ATTRIBUTES_TEMPLATE,
            "availability": [status_availability],
            "availability_mode": "all",
            "expire_after": ENTITY_EXPIRY_SECONDS,
            "device": {
                "identifiers": [node_id],
                "name": site_name or "Skypicket",
                "manufacturer": "Skypicket",
            },
        }
        return f"{component}/{node_id}/{key}/config", config | extra_config

    yield build_entity(
        "sensor",
        "unacknowledged",
        "Unacknowledged alarms",
        f"{prefix}/site",
        value_template="{{ value_json.unacknowledged }}",
    )
    for area_id, area in state.areas.items():
        topic = f"{prefix}/areas/{area_id}"
        availability_template = "{{ 'offline' if value_json.state == 'unknown' else 'online' }}"
        yield build_entity(
            "binary_sensor",
            f"area_{area_id}",
            f"Drone at {_format_entity_name(area)}",
            topic,
            device_class="safety",
            value_template="{{ {'drone': 'ON', 'clear': 'OFF'}.get(value_json.state, 'None') }}",
            availability=[status_availability, {"topic": topic, "value_template": availability_template}],
        )
    for camera_id, camera in state.cameras.items():
        yield build_entity(
            "binary_sensor",
            f"camera_{camera_id}",
            f"Camera {_format_entity_name(camera)}",
            f"{prefix}/cameras/{camera_id}",
            device_class="problem",
            value_template="{{ 'OFF' if value_json.state == 'online' else 'ON' }}",
        )


def _format_entity_name(entity_state: StatePayload) -> str:
    return f"{entity_state['name']}{' (simulated)' if entity_state['simulated'] else ''}"
