"""Authentication, topic access control and limits, on the embedded broker and on Mosquitto."""

import os
import socket
import time
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from pydantic import SecretStr

from shared import mqtt
from shared.errors import UserError
from shared.mqtt import MqttClient
from shared.topics import (
    EVENTS_TOPIC_FILTER,
    get_clips_topic,
    get_commands_topic,
    get_events_topic,
    get_publish_topics,
    get_subscribe_topics,
)
from tests.support.polling import wait_until
from workstation.server.brokers import limits
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.brokers.packets import CONNACK_NOT_AUTHORIZED, CONNACK_UNSUPPORTED_PROTOCOL
from workstation.server.brokers.router import MAX_CONNECTIONS_PER_NODE
from workstation.server.credential_sync import CredentialSyncWorker
from workstation.server.nodes import SiteNodeProvisioner, provision_node_to_file
from workstation.settings import Settings


@pytest.fixture
def start_client():
    with ExitStack() as stack:
        yield lambda config, **options: stack.enter_context(MqttClient(config, client_id="test", **options))


@pytest.fixture
def connect_client(start_client):
    """A factory of connected `MqttClient`s that record their `received_topics`."""

    def connect_and_subscribe(config, *subscriptions):
        received_topics = []
        client = start_client(
            config, subscriptions=subscriptions, on_message=lambda topic, _: received_topics.append(topic)
        )
        client.received_topics = received_topics
        wait_until(lambda: client.is_connected)
        return client

    return connect_and_subscribe


@pytest.fixture
def connect_paho_client():
    """A factory of paho clients with a chosen id. They set `was_disconnected` and do not reconnect."""
    clients = []

    def connect_with_id(config, client_id=""):
        client = Client(CallbackAPIVersion.VERSION2, client_id=client_id, reconnect_on_failure=False)
        clients.append(client)
        client.username_pw_set(config.username, config.password.get_secret_value())
        if tls_context := config.create_tls_context():
            client.tls_set_context(tls_context)
        client.was_disconnected, client.received_topics = False, []
        client.on_disconnect = lambda *_: setattr(client, "was_disconnected", True)
        client.on_message = lambda _, __, message: client.received_topics.append(message.topic)
        client.connect(config.host, config.port)
        client.loop_start()
        wait_until(lambda: client.is_connected() or client.was_disconnected)
        return client

    yield connect_with_id
    for client in clients:
        client.disconnect()
        client.loop_stop()


def issue_active_credentials(broker, connect_client, name):
    """Issue credentials for the node `name`, and return them once the broker accepts them."""
    config = broker.issue_node_credentials(name)
    connect_client(config).stop()
    return config


@pytest.fixture(autouse=True)
def short_reconnect_delay(monkeypatch):
    monkeypatch.setattr(mqtt, "RECONNECT_DELAY_SECONDS", 0.1)


def test_broker_accepts_only_issued_credentials(either_broker, start_client, connect_client, caplog):
    config = issue_active_credentials(either_broker, connect_client, "mast")
    for overrides in [
        {"username": None, "password": None},
        {"password": None},
        {"password": SecretStr("wrong é")},
        {"username": "other"},
        {"username": "../broker/mast"},
    ]:
        caplog.clear()
        client = start_client(config.model_copy(update=overrides))
        wait_until(lambda: "refused" in caplog.text)
        assert not client.is_connected
        client.stop()


def test_node_can_publish_only_to_its_own_topics(either_broker, connect_client):
    workstation = connect_client(either_broker.workstation_config, "#")
    node = connect_client(either_broker.issue_node_credentials("mast"))
    for topic in (*get_publish_topics("other"), *get_subscribe_topics("mast"), *get_publish_topics("mast")):
        node.publish(topic, b"{}")
    wait_until(lambda: len(workstation.received_topics) >= len(get_publish_topics("mast")))
    assert sorted(workstation.received_topics) == sorted(get_publish_topics("mast"))


def test_node_receives_only_its_own_receipts_and_commands(either_broker, connect_client, connect_paho_client):
    workstation = connect_client(either_broker.workstation_config)
    node = connect_paho_client(issue_active_credentials(either_broker, connect_client, "mast"))
    other_node_topics = [*get_publish_topics("other"), *get_subscribe_topics("other")]
    subacks = []
    node.on_subscribe = lambda *suback: subacks.append(suback)
    topic_filters = [
        "#",
        "$SYS/#",
        f"$share/guess/{EVENTS_TOPIC_FILTER}",
        *other_node_topics,
        get_commands_topic("mast"),
    ]
    node.subscribe([(topic, 1) for topic in topic_filters])
    wait_until(lambda: subacks)
    for topic in (*other_node_topics, get_commands_topic("mast")):
        workstation.publish(topic, b"{}")
    wait_until(lambda: node.received_topics)
    assert set(node.received_topics) == {get_commands_topic("mast")}


def test_revocation_disconnects_only_the_revoked_node(either_broker, connect_client, connect_paho_client):
    workstation = connect_paho_client(either_broker.workstation_config)
    trusted_node, compromised_node = (
        connect_paho_client(issue_active_credentials(either_broker, connect_client, name))
        for name in ("trusted", "compromised")
    )
    config = either_broker.issue_node_credentials("compromised")
    subscriber = connect_client(either_broker.workstation_config, "#")
    either_broker.revoke_node("compromised")
    wait_until(lambda: compromised_node.was_disconnected)
    trusted_node.publish(get_events_topic("trusted"), b"{}")
    wait_until(lambda: subscriber.received_topics)
    assert not trusted_node.was_disconnected and not workstation.was_disconnected
    connect_client(either_broker.issue_node_credentials("compromised")).stop()  # Reissues the name.
    assert connect_paho_client(config).was_disconnected


def test_duplicate_client_id_does_not_evict_another_user(either_broker, connect_client, connect_paho_client):
    trusted_node, compromised_node = (
        issue_active_credentials(either_broker, connect_client, name) for name in ("trusted", "compromised")
    )
    existing_clients = [
        connect_paho_client(either_broker.workstation_config, "workstation"),
        connect_paho_client(trusted_node, "trusted"),
    ]
    wrong_password_config = compromised_node.model_copy(update={"username": "trusted"})
    for config in (compromised_node, wrong_password_config):
        for client_id in ("workstation", "trusted"):
            connect_paho_client(config, client_id)
    subscriber = connect_client(either_broker.workstation_config, "#")
    for client in existing_clients:
        client.publish(get_events_topic("trusted"), b"{}")
    wait_until(lambda: len(subscriber.received_topics) == 2)
    assert not any(client.was_disconnected for client in existing_clients)


@pytest.mark.parametrize(
    "message",
    [{"payload": bytes(2_000_001)}, {"retain": True}],
    ids=["long", "retained"],
)
def test_oversized_or_retained_message_closes_connection(
    either_broker, connect_client, connect_paho_client, message
):
    node = connect_paho_client(issue_active_credentials(either_broker, connect_client, "mast"))
    node.publish(get_events_topic("mast"), **message)
    wait_until(lambda: node.was_disconnected)
    subscriber = connect_client(either_broker.workstation_config, "#")
    connect_client(either_broker.issue_node_credentials("mast")).publish(
        get_clips_topic("mast"), bytes(1_900_000)
    )
    assert wait_until(lambda: subscriber.received_topics) == [get_clips_topic("mast")]


def test_connection_count_per_node_is_bounded(either_broker, connect_client, connect_paho_client):
    config = issue_active_credentials(either_broker, connect_client, "mast")
    oldest_client, *_, newest_client = (
        connect_paho_client(config, f"id{index}") for index in range(MAX_CONNECTIONS_PER_NODE + 1)
    )
    wait_until(lambda: oldest_client.was_disconnected)
    assert not newest_client.was_disconnected


def test_mosquitto_restricts_nodes_and_workstation_to_their_own_ports(
    mosquitto, connect_client, connect_paho_client
):
    node = issue_active_credentials(mosquitto, connect_client, "mast")
    assert connect_paho_client(node.model_copy(update={"port": mosquitto.workstation_port})).was_disconnected
    assert connect_paho_client(
        mosquitto.workstation_config.model_copy(update={"port": mosquitto.node_port})
    ).was_disconnected


def test_flooding_node_is_throttled_without_blocking_another_node(broker, connect_client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PACKETS_PER_SECOND", 2)
    workstation = connect_client(broker.workstation_config, "#")
    flooding_node = connect_client(broker.issue_node_credentials("flooding"))
    trusted_node = connect_client(broker.issue_node_credentials("trusted"))
    for _ in range(900):
        flooding_node.publish(get_events_topic("flooding"), b"{}")
    wait_until(lambda: len(workstation.received_topics) > 4)
    trusted_node.publish(get_events_topic("trusted"), b"{}")
    wait_until(lambda: get_events_topic("trusted") in workstation.received_topics)
    assert len(workstation.received_topics) < 100


def test_packet_slower_than_keepalive_is_delivered_intact(broker, connect_client):
    def encode_packet(header_byte, *fields):
        return bytes([header_byte, len(body := b"".join(fields))]) + body

    def encode_string(value):
        return len(value).to_bytes(2, "big") + value.encode()

    workstation = connect_client(broker.workstation_config, "#")
    config = broker.issue_node_credentials("mast")
    connect_fields = map(encode_string, ("id", "mast", config.password.get_secret_value()))
    message = encode_packet(0x30, encode_string(get_events_topic("mast")), b"{}")
    with socket.create_connection((config.host, config.port)) as connection:
        connection.sendall(
            encode_packet(0x10, encode_string("MQTT"), b"\x04\xc2\x00\x01", *connect_fields) + message[:10]
        )
        for part in (message[10:12], message[12:14], message[14:16], message[16:]):
            time.sleep(0.5)
            connection.sendall(part)
        assert wait_until(lambda: workstation.received_topics) == [get_events_topic("mast")]


def test_malformed_connect_packet_closes_only_its_own_connection(broker, connect_client):
    workstation = connect_client(broker.workstation_config, "#")
    config = broker.issue_node_credentials("mast")
    connect_like_packets = st.binary(max_size=60).map(
        lambda body: bytes([0x10, len(body) + 7]) + b"\0\4MQTT\4" + body
    )

    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(st.binary(max_size=60) | connect_like_packets)
    def send_payload(payload):
        with (
            socket.create_connection((config.host, config.port), timeout=60) as connection,
            suppress(ConnectionError),
        ):
            connection.sendall(payload)
            connection.shutdown(socket.SHUT_WR)
            assert connection.makefile("rb").read() in (
                b"",
                CONNACK_NOT_AUTHORIZED,
                CONNACK_UNSUPPORTED_PROTOCOL,
            )

    send_payload()
    connect_client(config).publish(get_events_topic("mast"), b"{}")
    wait_until(lambda: workstation.received_topics)


def test_corrupt_password_file_affects_only_its_own_node(tmp_path):
    credential_store = BrokerCredentialStore(tmp_path)
    password = credential_store.get_or_create_password("mast")
    (tmp_path / "broker" / "corrupt.password").write_bytes(b"\xff")
    assert credential_store.read_passwords() == {"mast": password}
    assert not credential_store.verify_password("corrupt", "")


def test_provisioning_as_another_os_user_is_rejected(tmp_path, monkeypatch):
    credential_store = BrokerCredentialStore(tmp_path)
    credential_store.get_or_create_password("mast")
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(UserError, match="run this as that user"):
        provision_node_to_file(Settings(data_dir=tmp_path), "other", tmp_path / "other.toml")
    assert list(credential_store.read_passwords()) == ["mast"] and not (tmp_path / "other.toml").exists()


def test_restart_rewrites_no_file(tmp_path):
    """A restart must succeed on a full disk."""
    settings = Settings(data_dir=tmp_path, mosquitto_dir=tmp_path / "mosquitto")

    def run_startup():
        BrokerCredentialStore(tmp_path).set_port(20000)
        CredentialSyncWorker(settings).sync_and_create_thread()
        SiteNodeProvisioner(tmp_path).save_broker_address(settings)
        return {path: path.stat().st_ino for path in tmp_path.rglob("*")}

    assert run_startup() == run_startup()


def test_credentials_are_private_and_persistent(tmp_path):
    data_dir = tmp_path / "site"
    assert BrokerCredentialStore(data_dir).issue_broker_config("mast") == BrokerCredentialStore(
        data_dir
    ).issue_broker_config("mast")
    assert all(path.stat().st_mode & 0o077 == 0 for path in [data_dir, *data_dir.rglob("*")])
