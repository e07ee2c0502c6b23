"""Requests and model downloads between a real node and workstation, through the deployed Mosquitto."""

from contextlib import closing
from types import SimpleNamespace

from edge_node.daemon.node import run_node
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.publisher import OutboxPublisher
from shared.models import MAX_MODEL_BYTES, MODEL_CHUNK_BYTES
from shared.topics import get_downloads_topic
from tests.support.onvif import answer_probes, format_probe_match
from tests.support.polling import wait_until
from tests.support.workstation import WorkstationFixture, assert_success
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.brokers.mosquitto import MosquittoRateEnforcer, write_mosquitto_files


def test_request_is_answered_and_download_resumes_after_a_ban(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_node.daemon.model_manager.CHUNK_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr("edge_node.daemon.model_manager.call_in_child_process", lambda *_: None)  # No load.
    monkeypatch.setattr("shared.mqtt.RECONNECT_DELAY_SECONDS", 0.1)
    monkeypatch.setattr("workstation.server.brokers.credentials.CREDENTIAL_RELOAD_INTERVAL_SECONDS", 0)
    offsets, request_chunk = [], OutboxPublisher.request_model_chunk
    address = "http://127.0.0.1/onvif"  # Discovery does not connect to it.

    def request_chunk_with_ban(publisher, request):
        if request.offset == 2 * MODEL_CHUNK_BYTES and request.offset not in offsets:
            mosquitto.credential_store.ban_node("mast")
            write_mosquitto_files(mosquitto.credentials_directory, mosquitto.data_dir)
            wait_until(lambda: not publisher.is_connected)
            (mosquitto.data_dir / "broker" / "mast.paused").unlink()
            write_mosquitto_files(mosquitto.credentials_directory, mosquitto.data_dir)
        offsets.append(request.offset)
        request_chunk(publisher, request)

    monkeypatch.setattr(OutboxPublisher, "request_model_chunk", request_chunk_with_ban)
    site, node_directory = WorkstationFixture(mosquitto.make_settings()), tmp_path / "node"
    with (
        closing(site.database),
        site.api,
        answer_probes(monkeypatch, format_probe_match(address)),
        Outbox.open_for_node("mast", node_directory) as outbox,
        run_node("mast", mosquitto.issue_node_credentials("mast"), outbox, [], node_directory),
    ):
        wait_until(lambda: site.list_items("nodes"))
        assert [device["onvif_address"] for device in site.post_json("discover")["items"]] == [address]
        content = b"\x08\x0a\x09skypicket" + bytes(range(256)) * 2000
        model = assert_success(site.api.post("/api/v1/models", content=content))
        site.post_json("models/1/rollout")
        wait_until(lambda: site.list_items("nodes")[0]["model_hash"] == model["sha256"])
    assert [path.read_bytes() for path in node_directory.rglob("*.onnx")] == [content]
    assert offsets == sorted(offsets) and offsets.count(2 * MODEL_CHUNK_BYTES) > 1


def test_instant_download_of_the_largest_model_causes_no_ban(tmp_path, monkeypatch):
    monkeypatch.setattr("workstation.server.brokers.mosquitto.time", SimpleNamespace(monotonic=lambda: 0.0))
    credential_store = BrokerCredentialStore(tmp_path)
    rate_enforcer = MosquittoRateEnforcer(credential_store, lambda *_: None)
    for _ in range(0, MAX_MODEL_BYTES, MODEL_CHUNK_BYTES):
        rate_enforcer.record_preview(get_downloads_topic("mast"), 100)
    assert not credential_store.is_banned("mast")
