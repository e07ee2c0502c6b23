"""Temporary bans of nodes that flood Mosquitto."""

import itertools
import os
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from shared.messages import MAX_CAMERAS
from shared.mqtt import MqttClient
from shared.topics import get_events_topic, get_previews_topic
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.server.brokers.credentials import WORKSTATION_USERNAME, BrokerCredentialStore
from workstation.server.brokers.mosquitto import MosquittoRateEnforcer
from workstation.server.credential_sync import CredentialSyncWorker
from workstation.server.web_server import run_web_server
from workstation.workers.ingest.message_queue import IngestQueue


def test_resends_of_conforming_node_cause_no_ban(tmp_path):
    credential_store = BrokerCredentialStore(tmp_path)
    credential_store.get_or_create_password("mast.1")
    rate_enforcer = MosquittoRateEnforcer(credential_store, lambda *_: None)
    for _ in range(50):
        rate_enforcer.record_dropped_message(get_events_topic("mast.1"), 200_000)
    assert not credential_store.is_banned("mast.1")


def test_flood_that_is_read_slowly_is_still_banned(tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(step=1 / 200).__next__)
    monkeypatch.setattr("workstation.server.brokers.mosquitto.time", clock)
    credential_store = BrokerCredentialStore(tmp_path)
    rate_enforcer = MosquittoRateEnforcer(credential_store, lambda *_: None)
    for _ in range(300):
        rate_enforcer.record_dropped_message(get_events_topic("mast"), 1000)
    assert credential_store.is_banned("mast")


@pytest.mark.parametrize(
    ("preview_count", "size_bytes", "is_flood"),
    [(MAX_CAMERAS * 4 * 15, 550_000, False), (5000, 100, True), (100, 1_900_000, True)],
)
def test_node_is_banned_only_above_maximum_preview_rate(
    tmp_path, monkeypatch, preview_count, size_bytes, is_flood
):
    monkeypatch.setattr("workstation.server.brokers.mosquitto.time", SimpleNamespace(monotonic=lambda: 0.0))
    credential_store = BrokerCredentialStore(tmp_path)
    rate_enforcer = MosquittoRateEnforcer(credential_store, lambda *_: None)
    for _ in range(preview_count):
        rate_enforcer.record_preview(get_previews_topic("mast"), size_bytes)
    assert credential_store.is_banned("mast") == is_flood


@pytest.mark.parametrize("topic", [get_events_topic("flooding"), get_previews_topic("flooding")])
def test_flooding_node_is_banned_temporarily(mosquitto, monkeypatch, topic):
    monkeypatch.setattr("workstation.server.brokers.limits.MAX_PACKETS_PER_SECOND", 5)
    monkeypatch.setattr("workstation.server.brokers.credentials.CREDENTIAL_RELOAD_INTERVAL_SECONDS", 0.5)
    monkeypatch.setattr(IngestQueue, "try_enqueue", lambda *_: False)  # Simulates a full queue.
    settings = mosquitto.make_settings(port=find_free_port())
    with ExitStack() as stack:
        broker_configs = mosquitto.issue_fleet_credentials(["flooding", "conforming"])
        flooding_node, conforming_node = (
            stack.enter_context(MqttClient(config, client_id="test")) for config in broker_configs
        )
        stack.enter_context(CredentialSyncWorker(settings).sync_and_create_thread())
        stack.enter_context(
            run_web_server(settings, stack.enter_context(socket.create_server(("127.0.0.1", 0))))
        )
        wait_until(lambda: flooding_node.is_connected and conforming_node.is_connected)
        wait_until(
            lambda: not flooding_node.publish(topic, bytes(900_000)) and not flooding_node.is_connected
        )
        assert mosquitto.credential_store.is_banned("flooding") and conforming_node.is_connected
        os.utime(mosquitto.data_dir / "broker" / "flooding.paused", (0, 0))
        wait_until(lambda: "flooding:" in (mosquitto.credentials_directory / "nodes.passwords").read_text())


def test_subscriptions_exclude_node_from_start_to_end_of_ban(tmp_path):
    credential_store, restrictions = BrokerCredentialStore(tmp_path), []

    def record_nodes(node_ids, banned_ids):
        restrictions.append(set(node_ids) - banned_ids)

    for username in (WORKSTATION_USERNAME, "flooding", "mast.1"):
        credential_store.get_or_create_password(username)
    rate_enforcer = MosquittoRateEnforcer(credential_store, record_nodes)
    rate_enforcer.record_dropped_message(get_events_topic("flooding"), 100_000_000)
    credential_store.get_or_create_password("new")
    MosquittoRateEnforcer(credential_store, record_nodes).refresh_subscriptions()  # Another process.
    os.utime(tmp_path / "broker" / "flooding.paused", (0, 0))
    rate_enforcer.refresh_subscriptions()
    assert restrictions == [{"mast.1"}, {"mast.1", "new"}, {"flooding", "mast.1", "new"}]


def test_banned_node_is_not_received_even_before_mosquitto_disconnects_it(mosquitto, monkeypatch):
    received_topics = []
    monkeypatch.setattr(IngestQueue, "try_enqueue", lambda _, raw: not received_topics.append(raw.topic))
    banned_topic, other_topic = get_events_topic("flooding"), get_events_topic("conforming")
    with ExitStack() as stack:
        flooding_node, conforming_node = (
            stack.enter_context(MqttClient(config, client_id="test"))
            for config in mosquitto.issue_fleet_credentials(["flooding", "conforming"])
        )
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.enter_context(run_web_server(mosquitto.make_settings(port=find_free_port()), listener))

        def is_flooding_node_received():
            """Publish from both nodes in order, and wait for the conforming node."""
            received_topics.clear()
            wait_until(lambda: flooding_node.publish(banned_topic, b"{}"))
            wait_until(lambda: flooding_node.is_flushed)
            for expected_count in (1, 2):  # The nodes have separate connections, so one is not enough.
                wait_until(
                    lambda count=expected_count: (
                        conforming_node.publish(other_topic, b"{}")
                        and received_topics.count(other_topic) >= count
                    )
                )
            return banned_topic in received_topics

        wait_until(is_flooding_node_received)
        mosquitto.credential_store.ban_node("flooding")  # No `CredentialSyncWorker` passes it to Mosquitto.
        wait_until(lambda: not is_flooding_node_received())
        os.utime(mosquitto.data_dir / "broker" / "flooding.paused", (0, 0))
        wait_until(is_flooding_node_received)
