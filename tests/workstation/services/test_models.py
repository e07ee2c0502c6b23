"""Upload, staged roll-out and roll-back of models through the API."""

import pytest

from shared.models import ModelChunkRequest
from tests.support.fleet import OWN_MODEL_HASH, apply_assignments, get_assignments, send_heartbeat
from tests.support.messages import make_heartbeat
from tests.support.workstation import assert_success, on_both_databases
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.models.rollout import read_model_chunk
from workstation.services.nodes import register_node


def upload_model(site, name):
    content = b"\x08\x0a\x09skypicket" + name.encode()
    return assert_success(site.api.post("/api/v1/models", params={"name": name}, content=content))


def list_nodes(site, field):
    return [node[field] for node in site.list_items("nodes")]


@pytest.fixture
def site(site):
    send_heartbeat(site, node="a")
    send_heartbeat(site, node="b")
    return site


def test_upload_rejects_other_files_and_stores_each_model_once(site):
    assert "not a Skypicket model" in site.api.post("/api/v1/models", content=b"text").text
    assert upload_model(site, "Winter") == upload_model(site, "Winter") == site.list_items("models")[0]
    assert_success(site.api.delete("/api/v1/models/1"))
    assert list((site.settings.data_dir / "models").iterdir()) == []


@on_both_databases
def test_model_reaches_all_nodes_only_after_one_runs_it_and_rolls_back_step_by_step(site):
    first_hash, second_hash = (upload_model(site, name)["sha256"] for name in ("First", "Second"))
    site.ingest_messages(make_heartbeat("Roof"), node="old")
    assert "one node first" in site.api.post("/api/v1/models/1/rollout", json={}).text
    assert "upgrade it" in site.api.post("/api/v1/models/1/rollout", json={"nodes": ["old"]}).text
    site.post_json("models/1/rollout", nodes=["a"])
    assert list_nodes(site, "model_state") == ["pending", "default", "default"]
    apply_assignments(site)
    result = site.post_json("models/1/rollout")
    assert (result["nodes"], list(result["skipped"])) == (["b"], ["old"])
    apply_assignments(site)
    site.post_json("models/2/rollout", nodes=["a"])
    apply_assignments(site)
    assert list_nodes(site, "model_hash") == [second_hash, first_hash, None]
    assert site.api.delete("/api/v1/models/2").status_code == 409

    assert [site.post_json("models/2/rollback")["nodes"] for _ in range(2)] == [["a"], []]
    apply_assignments(site)
    assert list_nodes(site, "model_hash") == [first_hash, first_hash, None]
    site.post_json("models/1/rollback")
    apply_assignments(site)
    assert list_nodes(site, "model_hash") == [OWN_MODEL_HASH, OWN_MODEL_HASH, None]
    assert site.list_items("audit", q="ROLLED_back")[0]["changes"] == {
        "model": {"old": first_hash, "new": None}
    }


def test_failed_model_is_audited_once_is_not_resent_and_can_be_retried(site):
    upload_model(site, "Broken")
    site.post_json("models/1/rollout", nodes=["a"])
    revision = get_assignments(site)["a"].revision
    for _ in range(2):
        send_heartbeat(site, node="a", revision=revision, error="it is damaged")
    assert (list_nodes(site, "model_state"), get_assignments(site)) == (["failed", "default"], {})
    assert [entry["detail"] for entry in site.list_items("audit", action="model.failed")] == [
        "a: it is damaged"
    ]
    assert "it is damaged" in site.create_logged_in_client().get("/models").text
    assert site.api.post("/api/v1/models/1/rollout", json={}).status_code == 409
    site.post_json("models/1/rollout", nodes=["a"])
    assert get_assignments(site)["a"].revision > revision


def test_node_can_download_only_its_assigned_model(site):
    request = ModelChunkRequest(sha256=upload_model(site, "First")["sha256"], offset=12)
    site.post_json("models/1/rollout", nodes=["a"])
    with site.database.open_read_session() as session:
        chunks = [
            read_model_chunk(session, site.settings.data_dir, node_name=name, request=request)
            for name in "ab"
        ]
    assert (chunks[0].data, chunks[1]) == (b"First", None)


def roll_out_to_all(site, model_id):
    for body in ({"nodes": ["a"]}, {}):
        site.post_json(f"models/{model_id}/rollout", **body)
        apply_assignments(site)


def connect_new_node(site, name):
    """Return the hash of the model that is sent to the node `name` after its first heartbeat, or None."""
    send_heartbeat(site, node=name)
    assignment = get_assignments(site).get(name)
    apply_assignments(site)
    return assignment and assignment.sha256


def test_new_or_upgraded_node_gets_only_the_model_that_was_rolled_out_to_all(site):
    first_hash, second_hash = (upload_model(site, name)["sha256"] for name in ("First", "Second"))
    site.ingest_messages(make_heartbeat("Roof"), node="old")
    roll_out_to_all(site, 1)
    site.set_policy(operators_acknowledge=True)
    site.post_json("models/2/rollout", nodes=["a"])
    assert [model["is_default"] for model in site.list_items("models")] == [False, True]
    assert connect_new_node(site, "c") == connect_new_node(site, "old") == first_hash
    roll_out_to_all(site, 2)
    site.post_json("models/2/rollback", nodes=["b"])
    assert connect_new_node(site, "d") == second_hash
    site.post_json("models/2/rollback")
    assert connect_new_node(site, "e") is None  # Node d has returned to its own model, unlike the others.


def test_roll_back_of_all_nodes_restores_the_previous_default(site):
    first_hash, _ = (upload_model(site, name)["sha256"] for name in ("First", "Second"))
    for model_id in (1, 2):
        roll_out_to_all(site, model_id)
    site.post_json("models/2/rollback")
    assert connect_new_node(site, "c") == first_hash


@pytest.mark.parametrize("is_model_deleted", [False, True])
def test_removed_node_that_is_added_again_gets_the_default_and_never_a_deleted_model(site, is_model_deleted):
    _, second_hash = (upload_model(site, name)["sha256"] for name in ("First", "Second"))
    roll_out_to_all(site, 1)
    assert_success(site.api.delete("/api/v1/nodes/2"))
    site.post_json("models/1/rollback" if is_model_deleted else "models/2/rollout")
    apply_assignments(site)
    if is_model_deleted:
        assert_success(site.api.delete("/api/v1/models/1"))
    with site.database.begin_write_transaction() as session:
        register_node(session, name="b", actor=CONSOLE_ACTOR, now=site.now)
    assert get_assignments(site)["b"].sha256 == (None if is_model_deleted else second_hash)
