"""The refusal of a model that loses a drone, on every path to a node, and its override."""

import hashlib
import json

import onnx
import pytest

from shared.comparisons import ANCESTORS_METADATA_KEY, COMPARISON_LIST, COMPARISONS_METADATA_KEY
from shared.models import ModelChunkRequest
from tests.support.comparisons import make_comparison
from tests.support.fleet import apply_assignments, get_assignments, send_heartbeat
from tests.support.workstation import assert_success, on_both_databases
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.models.comparisons import store_comparisons
from workstation.services.models.registry import get_model_or_raise
from workstation.services.models.rollout import read_model_chunk


def compute_hash(content):
    return hashlib.sha256(content).hexdigest()


def make_model_file(text, *comparisons, ancestors=()):
    model = onnx.ModelProto(ir_version=10)
    metadata = {
        "skypicket": text,
        ANCESTORS_METADATA_KEY: json.dumps(list(map(compute_hash, ancestors))),
        COMPARISONS_METADATA_KEY: COMPARISON_LIST.dump_json(list(comparisons)).decode(),
    }
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def upload_model(site, content, name="Candidate"):
    return assert_success(site.api.post("/api/v1/models", params={"name": name}, content=content))


def add_comparison(site, model_id, comparison):
    with site.database.begin_write_transaction() as session:
        model = get_model_or_raise(session, model_id)
        store_comparisons(session, model=model, comparisons=[comparison], actor=CONSOLE_ACTOR, now=site.now)


def assert_refused(site, model_id):
    for body in ({"nodes": ["a"]}, {}):
        response = site.api.post(f"/api/v1/models/{model_id}/rollout", json=body)
        assert (response.status_code, "is refused" in response.text) == (409, True)
    assert get_assignments(site) == {}


@pytest.fixture
def site(site):
    send_heartbeat(site, node="a")
    return site


@on_both_databases
def test_refusal_holds_for_another_name_and_upload_until_an_administrator_overrides_it(site):
    content = make_model_file("first", make_comparison("one"))
    assert upload_model(site, content)["is_refused"]
    assert_refused(site, upload_model(site, content, "Renamed")["id"])
    assert_success(site.api.delete("/api/v1/models/1"))
    assert_refused(site, upload_model(site, content, "Renamed")["id"])
    page = site.create_logged_in_client().get("/models").text
    assert "Refused: 1 drone lost" in page and "&lt;b&gt;Gate" in page and "/rollout" not in page

    path = "/api/v1/models/2/comparisons/one/override"
    assert site.create_key_client("operator", "Operator").post(path, json={"reason": "x"}).status_code == 403
    for reason in (" ", "A\0B"):  # PostgreSQL cannot store NUL.
        assert site.api.post(path, json={"reason": reason}).status_code == 422
    assert site.api.post(path.replace("one", "two"), json={"reason": "x"}).status_code == 404
    assert not assert_success(site.api.post(path, json={"reason": "It was a kite"}))["is_refused"]
    assert site.api.post(path, json={"reason": "Again"}).status_code == 409
    (entry,) = site.list_items("audit", action="model.refusal_overridden")
    assert entry["detail"] == "Renamed, 1 drone lost: It was a kite"
    assert site.post_json("models/2/rollout")["nodes"] == ["a"]


def test_override_covers_one_comparison_and_no_later_one_lifts_a_refusal(site):
    content = make_model_file("first")
    upload_model(site, content)
    for comparison in (make_comparison("one"), make_comparison("two"), make_comparison("ok", "drone_gained")):
        add_comparison(site, 1, comparison)
    site.post_json("models/1/comparisons/one/override", reason="Accepted")
    assert_success(site.api.delete("/api/v1/models/1"))
    assert_refused(site, upload_model(site, content)["id"])


def test_derived_model_inherits_a_refusal_and_its_override(site):
    inherited_comparison = make_comparison("one", is_inherited=True)
    upload_model(site, make_model_file("first", make_comparison("one")))
    assert_refused(site, upload_model(site, make_model_file("second", inherited_comparison))["id"])
    site.post_json("models/1/comparisons/one/override", reason="Accepted")
    upload_model(site, make_model_file("third", inherited_comparison))
    assert [model["is_refused"] for model in site.list_items("models")] == [False] * 3


@pytest.mark.parametrize("is_refused_first", [True, False])
def test_stored_refusal_reaches_every_descendant(site, is_refused_first):
    parent = make_model_file("parent")
    child = make_model_file("child", ancestors=[parent])
    grandchild = make_model_file("grandchild", ancestors=[parent, child])
    upload_model(site, parent)
    if is_refused_first:
        add_comparison(site, 1, make_comparison("one"))
        assert_success(site.api.delete("/api/v1/models/1"))
    upload_model(site, grandchild)
    if not is_refused_first:
        site.post_json("models/2/rollout")
        add_comparison(site, 1, make_comparison("one"))
        apply_assignments(site)
    assert_refused(site, 2)
    assert site.list_items("models")[0]["running_nodes"] == []
    assert not site.post_json("models/2/comparisons/one/override", reason="Accepted")["is_refused"]


def test_model_that_improves_on_its_ancestor_is_not_refused(site):
    parent = make_model_file("parent")
    upload_model(site, parent)
    child_hash = upload_model(site, make_model_file("child", ancestors=[parent]))["sha256"]
    add_comparison(site, 1, make_comparison("one", baseline_sha256=child_hash))
    assert [model["is_refused"] for model in site.list_items("models")] == [False, True]


def test_drone_that_is_more_than_two_seconds_late_refuses_a_model(site):
    upload_model(site, make_model_file("first", make_comparison("one", "drone_delayed", new_seconds=3)))
    assert not site.list_items("models")[0]["is_refused"]
    add_comparison(site, 1, make_comparison("two", "drone_delayed", new_seconds=3.1))
    assert_refused(site, 1)
    assert "Refused: 1 drone more than 2 s late" in site.create_logged_in_client().get("/models").text
    assert not site.post_json("models/1/comparisons/two/override", reason="Accepted")["is_refused"]


def test_comparison_that_could_not_lose_a_drone_is_inconclusive(site):
    sha256, client = upload_model(site, make_model_file("first"))["sha256"], site.create_logged_in_client()
    send_heartbeat(site, node="b", sha256="1" * 64)
    variants = [{"baseline_sha256": sha256}, {"baseline_sha256": "2" * 64}, {"old_drone_count": 0}]
    for index, fields in enumerate(variants):
        add_comparison(site, 1, make_comparison(f"variant{index}", "false_alarm_removed", **fields))
    assert "No drone lost" not in client.get("/models").text
    add_comparison(site, 1, make_comparison("valid", "false_alarm_removed"))
    assert client.get("/models").text.count("No drone lost") == 2  # In the table and on that comparison.


@pytest.mark.parametrize("state", ["offline", "downloading", "failed", "loses the file"])
def test_node_does_not_download_a_model_that_has_since_been_refused(site, state):
    first_hash, second_hash = (upload_model(site, make_model_file(text))["sha256"] for text in "12")
    site.post_json("models/1/rollout")
    first_status = {"sha256": first_hash, "assigned": True, "revision": get_assignments(site)["a"].revision}
    apply_assignments(site)
    site.post_json("models/2/rollout")
    revision = get_assignments(site)["a"].revision
    if state == "downloading":
        send_heartbeat(site, node="a", **first_status, received_bytes=1)
    elif state == "failed":
        send_heartbeat(site, node="a", **first_status | {"revision": revision}, error="No space")
    elif state == "loses the file":
        apply_assignments(site)
    add_comparison(site, 2, make_comparison("one"))
    if state == "loses the file":
        assert get_assignments(site) == {}
        send_heartbeat(site, node="a")

    assignment, request = get_assignments(site)["a"], ModelChunkRequest(sha256=second_hash, offset=0)
    assert (assignment.sha256, assignment.revision > revision) == (first_hash, True)
    with site.database.open_read_session() as session:
        assert read_model_chunk(session, site.settings.data_dir, node_name="a", request=request) is None
    assert len(site.list_items("audit", action="model.rollout_cancelled")) == 1


def test_model_that_is_refused_later_reaches_no_new_node_and_no_roll_back(site):
    for text in ("first", "second"):
        upload_model(site, make_model_file(text))
    site.post_json("models/1/rollout")
    apply_assignments(site)
    add_comparison(site, 1, make_comparison("one"))
    send_heartbeat(site, node="new")
    assert get_assignments(site) == {}
    site.post_json("models/2/rollout", nodes=["a"])
    apply_assignments(site)
    site.post_json("models/2/rollback")
    assert get_assignments(site)["a"].sha256 is None


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-5], lambda content: content.replace(b"drone_lost", b"drone_????")]
)
def test_model_with_unreadable_comparisons_is_rejected(site, damage):
    response = site.api.post(
        "/api/v1/models", content=damage(make_model_file("first", make_comparison("one")))
    )
    assert (response.status_code, site.list_items("models")) == (400, [])
