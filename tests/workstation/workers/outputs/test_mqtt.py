"""Tests of the MQTT output on a real Mosquitto, evaluated as Home Assistant's documentation specifies."""

import json
import re
from contextlib import contextmanager

import pytest
from jinja2 import Template
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from shared.messages import generate_id
from tests.support.advisories import make_advisory_event
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.outputs import SECRET_TOKEN, SelfSignedCertificate, ThirdPartyBroker
from tests.support.polling import wait_until


@pytest.fixture
def broker(find_executable, tmp_path):
    certificate = SelfSignedCertificate("localhost", tmp_path)
    broker = ThirdPartyBroker(find_executable, tmp_path, certificate)
    base_target = {"kind": "mqtt", "username": "ha", "password": SECRET_TOKEN}
    broker.tcp_target = base_target | {"host": "127.0.0.1", "port": broker.port, "tls": False}
    broker.tls_target = base_target | {
        "host": "localhost",
        "port": broker.tls_port,
        "ca": certificate.certificate_pem,
    }
    broker.start()
    yield broker
    broker.kill()


@contextmanager
def subscribe_to_all_topics(broker):
    """Yield a function that returns the latest payload of each topic."""
    messages, client = {}, Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set("ha", SECRET_TOKEN)
    client.on_message = lambda _, __, message: messages.update({message.topic: message.payload.decode()})
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")

    def get_messages():
        client.publish("marker", marker := generate_id())
        while messages.pop("marker", None) != marker:
            assert client.loop() == 0
        return dict(messages)

    get_messages()
    yield get_messages
    client.disconnect()


def read_retained_messages(broker):
    with subscribe_to_all_topics(broker) as get_messages:
        return get_messages()


def read_entity_states(broker):
    """Return each Home Assistant entity's state by name; "?" if it is unavailable."""
    payloads, entity_states = read_retained_messages(broker), {}

    def render_value(topic, template="{{ value }}"):
        payload = payloads[topic]
        return Template(template).render(value=payload, value_json=payload[0] == "{" and json.loads(payload))

    for topic, payload in payloads.items():
        if re.fullmatch(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", topic, re.ASCII):
            config = json.loads(payload)
            assert config["availability_mode"] == "all"
            is_available = all(
                render_value(*availability.values()) == "online" for availability in config["availability"]
            )
            entity_states[config["name"]] = (
                render_value(config["state_topic"], config["value_template"]) if is_available else "?"
            )
    return entity_states


def test_area_is_clear_only_while_all_cameras_are_online(site, broker, make_output):
    site.ingest_messages(make_heartbeat("Gate/#{{ 1 }}"))
    output = make_output(broker.tls_target, severity="critical")

    def refresh_entity_states():
        output.run_worker()
        entity_states = read_entity_states(broker)
        return (
            entity_states["Drone at Gate/#{{ 1 }}"],
            entity_states["Camera Gate/#{{ 1 }}"],
            entity_states["Unacknowledged alarms"],
        )

    assert refresh_entity_states() == ("OFF", "OFF", "0")
    output.problems = ["The broker is unreachable."]
    assert refresh_entity_states() == ("?", "OFF", "0")
    output.problems = []
    site.ingest_messages(make_heartbeat("Gate/#{{ 1 }}", state="covered"))
    assert refresh_entity_states() == ("?", "ON", "0")
    site.ingest_messages(make_heartbeat("Gate/#{{ 1 }}"), make_event(0, camera="Gate/#{{ 1 }}", drill="d1"))
    assert refresh_entity_states() == ("OFF", "OFF", "0")
    site.post_json("suppressions/shelves", camera_id=1, reason="Works", minutes=1)
    assert refresh_entity_states() == ("?", "OFF", "0")
    site.now = get_time_at(61)
    assert refresh_entity_states() == ("?", "ON", "0")
    site.ingest_messages(make_event(61, camera="Gate/#{{ 1 }}"))
    assert refresh_entity_states() == ("ON", "ON", "1")
    output.worker.close()  # Closes the socket without DISCONNECT, as a killed process does.
    wait_until(lambda: set(read_entity_states(broker).values()) == {"?"})


def test_state_reaches_home_assistant_as_status_attribute(site, broker, make_output):
    site.ingest_messages(make_heartbeat("Gate", state="covered"))
    make_output(broker.tcp_target).run_worker()
    payloads, statuses = read_retained_messages(broker), {}
    for config in (json.loads(payload) for topic, payload in payloads.items() if topic.endswith("/config")):
        value_json = json.loads(payloads[config["json_attributes_topic"]])
        attributes = json.loads(Template(config["json_attributes_template"]).render(value_json=value_json))
        assert attributes.items() >= value_json.items()
        statuses[config["name"]] = attributes.get("status")
    assert statuses == {"Unacknowledged alarms": None, "Drone at Gate": "unknown", "Camera Gate": "covered"}


def test_changes_are_published_and_state_is_republished_after_broker_restart(site, broker, make_output):
    output = make_output(broker.tcp_target | {"prefix": "north/sky"}, simulated=True)
    with subscribe_to_all_topics(broker) as get_messages:
        site.replay_events(make_event(0, drone_count=3, simulated=True))
        output.flush_queue()
        messages = get_messages()
    assert json.loads(messages["north/sky/changes"])["data"]["title"] == "[SIMULATED] Swarm of 3 at Gate"
    area = json.loads(messages["north/sky/areas/1"])
    assert [area[key] for key in ("state", "drone_count", "swarm", "simulated")] == ["drone", 3, True, True]
    retained_messages = read_retained_messages(broker)
    assert set(messages) - set(retained_messages) == {"north/sky/changes"}

    broker.kill()
    output.run_worker(2)
    assert output.details["problem"].startswith("Connection refused")
    broker.start()
    output.run_worker()
    assert (read_retained_messages(broker), output.details["problem"]) == (retained_messages, None)


def test_removed_camera_topics_are_cleared_even_after_disconnection(site, broker, make_output):
    site.ingest_messages(make_heartbeat("Gate", "Yard", "Roof"))
    output = make_output(broker.tcp_target)
    output.run_worker()
    site.ingest_messages(make_heartbeat("Gate", "Yard"))
    output.run_worker()
    assert "Roof" not in str(read_retained_messages(broker))
    output.worker.close()
    site.ingest_messages(make_heartbeat("Gate"))
    output.recreate_worker()
    output.run_worker()
    assert "Yard" not in str(read_retained_messages(broker))
    assert read_entity_states(broker)["Drone at Gate"] == "OFF"


def test_wrong_password_is_reported_in_delivery_detail(broker, make_output):
    assert make_output(broker.tcp_target | {"password": f"{SECRET_TOKEN}!"}).send_test_notification() == (
        "failed",
        "The broker rejected the connection: Not authorized",
    )


def test_advisory_has_its_own_topic_and_is_no_drone(site, broker, make_output):
    output = make_output(broker.tcp_target, advisories=True)
    with subscribe_to_all_topics(broker) as get_messages:
        site.replay_events(make_advisory_event(0))
        output.flush_queue()
        messages = get_messages()
    assert json.loads(messages["skypicket/advisories"])["type"] == "advisory.raised"
    assert "skypicket/changes" not in messages
    assert json.loads(messages["skypicket/areas/1"])["state"] != "drone"
