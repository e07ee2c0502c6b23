"""Snapshots of the keys in output payloads, for the stored site's ongoing, triangulated alarm."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from tests.support.snapshots import assert_matches_snapshot, get_key_paths
from workstation.db.models.outputs import Delivery
from workstation.schemas.outputs.filters import OutputFilter
from workstation.schemas.outputs.targets import parse_output_target
from workstation.services.outputs.channels.base import OutputConfig
from workstation.services.outputs.channels.cot import encode_drone_events
from workstation.services.outputs.channels.mqtt import MqttChannel
from workstation.services.outputs.notifications import Notification


@pytest.fixture
def notifications(upgraded_site):
    with upgraded_site.database.open_read_session() as session:
        return [
            Notification.from_delivery(session, delivery, upgraded_site.now)
            for delivery in session.scalars(select(Delivery))
        ]


def test_webhook_and_mqtt_change_payload_matches_snapshot(notifications):
    payloads = [json.loads(notification.to_json("https://watch.example")) for notification in notifications]
    key_paths = sorted({path for payload in payloads for path in get_key_paths(payload)})
    assert_matches_snapshot(
        "output_change", {"keys": key_paths, "types": sorted({payload["type"] for payload in payloads})}
    )


def test_retained_mqtt_topics_and_payloads_match_snapshot(upgraded_site):
    app_state = upgraded_site.app_state
    target = parse_output_target({"kind": "mqtt", "host": "127.0.0.1", "port": 1883, "tls": False})
    context = replace(app_state.outputs.context, get_problems=list)
    channel = MqttChannel(target, OutputConfig("uid", "", OutputFilter()), context)
    messages = channel._build_retained_messages()  # Opens no connection.
    assert_matches_snapshot(
        "output_mqtt",
        {
            topic: get_key_paths(json.loads(payload)) if payload.startswith("{") else payload
            for topic, payload in messages.items()
        },
    )


def test_cursor_on_target_elements_and_attributes_match_snapshot(upgraded_site, notifications):
    paths = {
        f"{element.tag}{attribute}"
        for notification in notifications
        if notification.location
        for event in encode_drone_events(
            "source", notification.alarm, notification.location, upgraded_site.now
        )
        for element in ElementTree.fromstring(event).iter()
        for attribute in ["", *(f"@{name}" for name in element.attrib)]
    }
    assert_matches_snapshot("output_tak", sorted(paths))


def test_prometheus_metrics_and_labels_match_snapshot(upgraded_site):
    families = text_string_to_metric_families(upgraded_site.api.get("/api/v1/metrics").text)
    assert_matches_snapshot(
        "output_prometheus",
        {
            f"{family.name} {family.type}": sorted(
                {label for sample in family.samples for label in sample.labels}
            )
            for family in families
            if family.name.startswith("skypicket_")
        },
    )
