"""Tests of the workstation's separate connection to Mosquitto for each node."""

import threading
from contextlib import ExitStack

import pytest

from shared.mqtt import MqttClient
from shared.topics import EVENTS_TOPIC_FILTER, get_events_topic, parse_node_id
from tests.support.polling import wait_until
from workstation.server.brokers import node_subscriber
from workstation.server.brokers.node_subscriber import NodeSubscriber

NODE_IDS = ["flooding", "gate", "roof"]
FLOOD_MESSAGE_COUNT = 500


@pytest.fixture
def nodes(mosquitto):
    with ExitStack() as stack:
        yield {
            config.username: stack.enter_context(MqttClient(config, client_id="test"))
            for config in mosquitto.issue_fleet_credentials(NODE_IDS)
        }


def publish_until_received(node_id, nodes, messages, payload=b"probe"):
    topic = get_events_topic(node_id)
    wait_until(lambda: nodes[node_id].publish(topic, payload) and (node_id, payload) in messages)


def test_alert_overtakes_the_queued_flood_of_another_node(mosquitto, nodes):
    messages, is_reading = [], threading.Event()

    def record_message(topic, payload):
        is_reading.wait()
        messages.append((parse_node_id(topic), payload))

    is_reading.set()
    with NodeSubscriber(mosquitto.workstation_config, [EVENTS_TOPIC_FILTER], record_message) as subscriber:
        subscriber.set_nodes(NODE_IDS, excluded_ids=())
        for node_id in NODE_IDS:
            publish_until_received(node_id, nodes, messages)
        is_reading.clear()
        try:
            for _ in range(FLOOD_MESSAGE_COUNT):
                assert nodes["flooding"].publish(get_events_topic("flooding"), b"flood")
            wait_until(lambda: nodes["flooding"].is_flushed)
            nodes["gate"].publish(get_events_topic("gate"), b"alert")
            wait_until(lambda: nodes["gate"].is_flushed)
        finally:
            is_reading.set()
        wait_until(lambda: ("gate", b"alert") in messages)
    assert (
        messages[: messages.index(("gate", b"alert"))].count(("flooding", b"flood")) < FLOOD_MESSAGE_COUNT / 2
    )


def test_nodes_that_share_a_connection_are_received_after_broker_restart(mosquitto, nodes, monkeypatch):
    monkeypatch.setattr(node_subscriber, "MAX_CONNECTIONS", 1)
    messages = []
    with NodeSubscriber(
        mosquitto.workstation_config,
        [EVENTS_TOPIC_FILTER],
        lambda topic, payload: messages.append((parse_node_id(topic), payload)),
    ) as subscriber:
        subscriber.set_nodes(NODE_IDS, excluded_ids=["flooding"])
        publish_until_received("gate", nodes, messages)
        mosquitto.kill()
        mosquitto.start()
        wait_until(lambda: nodes["flooding"].publish(get_events_topic("flooding"), b"flood"))
        for node_id in ("gate", "roof"):
            publish_until_received(node_id, nodes, messages, b"after the restart")
    assert {node_id for node_id, _ in messages} == {"gate", "roof"}
