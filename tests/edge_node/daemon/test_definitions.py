"""Definitions, requests and models on a running node, sent by a fake workstation."""

import hashlib

from shared.commands import CameraSettings, Zone
from shared.definitions import CameraConnection, CameraDefinition
from shared.models import ModelAssignment, ModelChunk
from shared.requests import NodeRequest
from tests.edge_node.daemon.fakes import generate_grey_frames
from tests.support.polling import wait_until

PRIVATE_ZONE = Zone(kind="private", points=[(0, 0), (1, 0), (1, 0.5)])


def get_statuses(workstation):
    return {status.name: status for status in workstation.heartbeats[-1].cameras}


def apply_definition(workstation, **fields):
    definition = CameraDefinition(**fields)
    workstation.send_commands(definitions=[definition])
    expected_revisions = [] if definition.removed else [definition.revision]
    wait_until(
        lambda: (
            [
                status.definition_revision
                for status in get_statuses(workstation).values()
                if status.uid == definition.uid
            ]
            == expected_revisions
        )
    )


def test_configured_camera_is_renamed_without_restart_and_stays_disabled_after_restart(start_node):
    workstation = start_node(is_live=True, gate=generate_grey_frames)
    uid = workstation.get_camera_status().uid
    run_id = wait_until(lambda: workstation.events)[0].tracks[0].id
    apply_definition(workstation, uid=uid, revision=5, name="North")
    event = wait_until(lambda: workstation.events[-1].camera == "North" and workstation.events[-1])
    assert (event.tracks[0].id, event.model_hash) == (run_id, "f" * 64)

    apply_definition(workstation, uid=uid, revision=7, name="North", enabled=False)
    workstation.send_commands(definitions=[CameraDefinition(uid=uid, revision=6)])  # A late duplicate.
    status = start_node(is_live=True, gate=generate_grey_frames).get_camera_status()
    assert (status.name, status.state, status.disabled, status.definition_revision) == (
        "North",
        "ended",
        True,
        7,
    )


def test_node_refuses_file_source_and_stores_no_plaintext_password(start_node, tmp_path, caplog):
    (tmp_path / "video.mp4").touch()
    connection = CameraConnection(source=str(tmp_path / "video.mp4"), username="admin", password="hunter22")
    workstation = start_node(is_live=True)
    apply_definition(workstation, uid="a1", revision=1, name="Gate", connection=connection)
    wait_until(lambda: "refuses the source" in (get_statuses(workstation)["Gate"].reason or ""))
    request = NodeRequest(
        id="1", action="test_connection", parameters={"connection": connection.model_dump()}
    )
    workstation.send_commands(requests=[request, request, NodeRequest(id="2", action="reboot")])
    wait_until(lambda: len(workstation.replies) == 2)
    errors = {reply.id: reply.error for reply in workstation.replies}
    assert "refuses the source" in errors["1"] and "does not support" in errors["2"]
    assert not any(b"hunter22" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "hunter22" not in caplog.text


def test_camera_that_is_added_again_under_any_source_gets_a_privacy_hold(start_node):
    fields = {"name": "Gate", "enabled": False, "connection": CameraConnection(source="/dev/video99")}
    workstation = start_node(is_live=True)
    apply_definition(workstation, uid="a1", revision=1, **fields)
    workstation.send_commands(settings=[CameraSettings(camera="Gate", version="1", zones=[PRIVATE_ZONE])])
    apply_definition(workstation, uid="a1", revision=2, removed=True)
    workstation = start_node(is_live=True)
    assert get_statuses(workstation) == {}
    apply_definition(workstation, uid="b2", revision=1, **fields)
    other_fields = {"name": "North", "connection": CameraConnection(source="/dev/video98")}
    apply_definition(workstation, uid="c3", revision=1, **fields | other_fields)
    workstation = start_node(is_live=False, configured=list)
    holds = {name: status.privacy_hold for name, status in get_statuses(workstation).items()}
    assert holds == {"Gate": True, "North": True, "configured": True}


def test_corrupt_model_download_is_reported_and_not_used(start_node):
    workstation = start_node(is_live=True)
    old_status, sha256 = workstation.heartbeats[-1].model, hashlib.sha256(b"good").hexdigest()
    workstation.send_commands(model=ModelAssignment(revision=3, sha256=sha256, size_bytes=4))
    wait_until(lambda: workstation.chunk_requests)
    workstation.send_commands(model_chunk=ModelChunk(sha256=sha256, offset=0, data=b"evil"))
    status = wait_until(
        lambda: workstation.heartbeats[-1].model.revision == 3 and workstation.heartbeats[-1].model
    )
    assert status.sha256 == old_status.sha256 and "does not match" in status.error
