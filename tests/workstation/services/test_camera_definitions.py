"""Adding, editing and removing cameras through the API. No source in this module is ever opened."""

import pytest

from shared.messages import MAX_REVISION, CameraStatus
from tests.support.fleet import list_pending_definitions, make_applied_status, send_heartbeat
from tests.support.images import make_left_half_zone
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success, on_both_databases
from workstation.server.nodes import provision_node
from workstation.services.cameras.definitions import build_definition_commands

SOURCE = "rtsp://camera.example/main"
PASSWORD = " p@ss/w:rd%"


def add_camera(site, name="Gate", **fields):
    """Add a camera, and return its status after its node has applied it."""
    site.post_json(
        "cameras", **{"name": name, "source": SOURCE, "username": "admin", "password": PASSWORD} | fields
    )
    return make_applied_status(list_pending_definitions(site)[-1])


def patch_camera(site, camera_id=1, **fields):
    return site.api.patch(f"/api/v1/cameras/{camera_id}", json=fields)


def list_cameras(site, *fields):
    return [tuple(camera[field] for field in fields) for camera in site.list_items("cameras")]


def pass_time(site, seconds, *statuses):
    for _ in range(seconds // 8):
        site.now = get_time_at(8, site.now)
        send_heartbeat(site, *statuses)
        site.advance_clock_to(site.now)


@pytest.fixture
def site(site):
    send_heartbeat(site)
    return site


@on_both_databases
def test_added_camera_is_sent_until_its_node_applies_it(site):
    status = add_camera(site, area="Yard")
    send_heartbeat(site)
    assert list_cameras(site, "name", "area", "state", "definition") == [
        ("Gate", "Yard", "starting", "pending")
    ]
    assert list_pending_definitions(site)[0].connection.password == PASSWORD
    send_heartbeat(site, status)
    assert list_cameras(site, "id", "area", "state", "definition") == [(1, "Yard", "online", "applied")]
    assert list_pending_definitions(site) == []
    send_heartbeat(site)  # The node has lost its data.
    assert len(list_pending_definitions(site)) == 1


def test_camera_that_its_node_never_starts_raises_a_fault(site):
    add_camera(site)
    pass_time(site, 140)
    assert "camera_fault" in [alarm["kind"] for alarm in site.list_items("alarms")]


def test_password_is_in_no_response_page_or_file(site):
    site.post_json("cameras", name="Gate", source="rtsp://admin:hunter@22@camera.example/a?pwd=hunter33&b=1")
    assert list_pending_definitions(site)[0].connection.password == "hunter@22"
    connection = assert_success(site.api.get("/api/v1/cameras/1/connection"))
    assert (connection["source"], connection["has_password"]) == ("rtsp://camera.example/a?pwd=***&b=1", True)
    assert_success(patch_camera(site, source=connection["source"], password="hunter44"))
    assert list_pending_definitions(site)[0].connection.source.endswith("pwd=hunter33&b=1")
    browser = site.create_logged_in_client()
    responses = [browser.get(path) for path in ("/cameras/1", "/cameras/1/edit", "/audit", "/api/v1/audit")]
    assert all(response.is_success for response in responses)
    responses.append(patch_camera(site, source="ftp://admin:hunter55@camera.example"))
    assert not any("hunter" in response.text for response in responses)
    paths = [path for path in site.settings.data_dir.rglob("*") if path.is_file()]
    assert not any(b"hunter" in path.read_bytes() for path in paths)


@pytest.mark.parametrize("parameter", ["loginpas", "pw", "PSW", "signature"])
def test_secret_parameter_is_hidden_under_its_other_names(site, parameter):
    add_camera(site, source=f"{SOURCE}?{parameter}=hunter2")
    assert site.api.get("/api/v1/cameras/1/connection").json()["source"] == f"{SOURCE}?{parameter}=***"
    assert "hunter" not in site.api.get("/api/v1/audit").text


def test_user_name_in_source_does_not_erase_the_stored_password(site):
    add_camera(site)
    assert_success(patch_camera(site, source="rtsp://admin@camera.example/sub"))
    assert list_pending_definitions(site)[0].connection.password == PASSWORD
    assert "password again" in patch_camera(site, source="rtsp://admin@other.example/sub").text


def test_stored_password_is_never_sent_to_a_new_address(site):
    add_camera(site)
    for fields in (
        {"source": "rtsp://other.example/main"},
        {"onvif_address": "other.example"},
        {"tls_fingerprint": "a" * 64},
    ):
        assert "password again" in patch_camera(site, **fields).json()["detail"]
        assert "password again" in site.api.post("/api/v1/cameras/test", json={"camera_id": 1, **fields}).text
    assert_success(patch_camera(site, source=f"{SOURCE}2", password=None))
    assert list_pending_definitions(site)[0].connection.password == PASSWORD
    assert_success(patch_camera(site, username=None))
    assert list_pending_definitions(site)[0].connection.password is None


@pytest.mark.parametrize(
    "source", ["video.mp4", "file:///video.mp4", "udp://camera.example:5", "/dev/video0/.."]
)
def test_source_other_than_camera_url_or_device_is_rejected(site, source):
    assert site.api.post("/api/v1/cameras", json={"name": "Gate", "source": source}).status_code == 422


def test_rename_is_immediate_and_survives_outdated_heartbeats_and_events(site):
    send_heartbeat(site, status := add_camera(site))
    assert assert_success(patch_camera(site, name="North"))["name"] == "North"
    new_status = add_camera(site, "Gate")
    send_heartbeat(site, status)
    site.replay_events(make_event(0, camera="Gate", camera_uid=status.uid, model_hash="a" * 64))
    assert (site.get_alarm()["cameras"], site.get_alarm()["model_hash"]) == (["North"], "a" * 64)
    send_heartbeat(site, make_applied_status(list_pending_definitions(site)[0]), new_status)
    assert list_cameras(site, "id", "name", "definition") == [(2, "Gate", "applied"), (1, "North", "applied")]
    assert patch_camera(site, name="Gate").status_code == 409
    assert site.list_items("audit", action="camera.renamed")[0]["changes"] == {
        "name": {"old": "Gate", "new": "North"}
    }


def test_removed_camera_stays_removed_and_its_name_can_be_reused(site):
    send_heartbeat(site, status := add_camera(site))
    assert_success(site.api.delete("/api/v1/cameras/1"))
    send_heartbeat(site, status)
    assert (list_cameras(site, "id"), list_pending_definitions(site)[0].removed) == ([], True)
    assert site.api.delete("/api/v1/cameras/1").status_code == 404
    send_heartbeat(site, status, new_status := add_camera(site))
    send_heartbeat(site, new_status)
    assert (list_cameras(site, "id", "name"), list_pending_definitions(site)) == ([(2, "Gate")], [])


@pytest.mark.parametrize(
    ("is_removed", "node", "source", "has_hold"),
    [
        (True, "mast", "rtsp://other.example/1", True),
        (True, "roof", "rtsp://other.example/1", True),
        (False, "roof", "http://CAMERA.example:8080/sub", True),
        (False, "mast", "rtsp://other.example/1", False),
    ],
)
def test_new_source_that_may_show_a_private_zone_gets_a_hold(site, is_removed, node, source, has_hold):
    send_heartbeat(site, add_camera(site))
    settings = {"version": "unset", "sensitivity": "normal", "zones": [make_left_half_zone("private")]}
    assert_success(site.api.put("/api/v1/cameras/1/settings", json=settings))
    site.post_json("cameras", name="Edited", source="rtsp://third.example/1")
    if is_removed:
        assert_success(site.api.delete("/api/v1/cameras/1"))
    send_heartbeat(site, node="roof")
    site.post_json("cameras", name="New", node=node, source=source)
    assert_success(patch_camera(site, 2, source=source))
    with site.database.open_read_session() as session:
        commands = {
            item.definitions[0].name: item for _, item in build_definition_commands(session, now=site.now)
        }
    for name in ("Edited", "New"):  # The zones arrive with the definition, before the camera's first frame.
        zone_names = [zone.name for entry in commands[name].settings for zone in entry.zones]
        assert zone_names == (["Privacy hold", None] if has_hold else [])


@on_both_databases
def test_node_that_is_added_under_an_old_name_receives_no_login(site):
    send_heartbeat(site, add_camera(site))
    assert_success(site.api.delete("/api/v1/nodes/1"))
    provision_node(site.settings, "mast")
    send_heartbeat(site)
    assert [definition.connection for definition in list_pending_definitions(site)] == [None]
    assert "enter its source and login again" in site.list_items("cameras")[0]["reason"]
    assert_success(patch_camera(site, source=SOURCE, username="admin", password="new"))
    assert list_pending_definitions(site)[0].connection.password == "new"


def test_source_gets_a_hold_while_a_camera_with_private_zones_has_lost_its_source(site):
    send_heartbeat(site, add_camera(site))
    settings = {"version": "unset", "sensitivity": "normal", "zones": [make_left_half_zone("private")]}
    assert_success(site.api.put("/api/v1/cameras/1/settings", json=settings))
    site.post_json("cameras", name="Edited", source="rtsp://other.example/1")
    assert_success(site.api.delete("/api/v1/nodes/1"))
    provision_node(site.settings, "mast")
    send_heartbeat(site)
    assert_success(patch_camera(site, 2, source=SOURCE))
    site.post_json("cameras", name="New", source="rtsp://camera.example:8554/sub")
    with site.database.open_read_session() as session:
        zone_names = {
            entry.camera: [zone.name for zone in entry.zones]
            for _, commands in build_definition_commands(session, now=site.now)
            for entry in commands.settings
        }
    assert zone_names["Edited"] == zone_names["New"] == ["Privacy hold", None]


def test_camera_in_node_file_can_be_disabled_without_fault_but_not_edited_or_removed(site):
    gate, roof = (CameraStatus(name=name, uid=name, area="Yard", state="online") for name in ("Gate", "Roof"))
    send_heartbeat(site, gate, roof)
    assert (
        patch_camera(site, source=SOURCE).status_code
        == site.api.delete("/api/v1/cameras/1").status_code
        == 409
    )
    assert_success(patch_camera(site, enabled=False))
    (definition,) = list_pending_definitions(site)
    pass_time(site, 140, make_applied_status(definition, name="Gate", area="Yard", managed=False), roof)
    assert (list_cameras(site, "state"), site.list_items("alarms")) == ([("disabled",), ("online",)], [])


def test_new_camera_in_node_file_does_not_take_over_managed_camera_of_that_name(site):
    send_heartbeat(site, add_camera(site))
    send_heartbeat(site, CameraStatus(name="Gate", uid="other", area="Gate", state="online"))
    assert list_cameras(site, "id", "managed", "state") == [(2, False, "online"), (1, True, "starting")]


def test_newer_definition_on_node_is_adopted_as_after_a_restore(site):
    status = add_camera(site)
    send_heartbeat(
        site, status.model_copy(update={"name": "New", "definition_revision": status.definition_revision + 9})
    )
    assert (list_cameras(site, "id", "name"), list_pending_definitions(site)) == ([(1, "New")], [])
    assert_success(patch_camera(site, enabled=False))
    (definition,) = list_pending_definitions(site)
    assert (definition.connection, definition.revision) == (None, status.definition_revision + 10)


def test_stale_edit_and_old_offline_or_ambiguous_node_are_rejected(site):
    add_camera(site)
    headers = {"If-Match": site.api.get("/api/v1/cameras/1/connection").headers["ETag"]}
    statuses = [
        site.api.patch("/api/v1/cameras/1", json={"name": name}, headers=headers).status_code for name in "AB"
    ]
    assert statuses == [200, 412]
    site.ingest_messages(make_heartbeat("Roof"), node="old")
    for node, expected_text in (("old", "upgrade it"), (None, "several nodes"), ("other", "no node named")):
        assert (
            expected_text
            in site.api.post("/api/v1/cameras", json={"node": node, "name": "B", "source": SOURCE}).text
        )
    site.now = get_time_at(60)
    assert "offline" in site.api.post("/api/v1/discover", json={"node": "mast"}).text


def test_dashboard_opens_on_add_a_camera_until_the_site_has_one(site):
    browser = site.create_logged_in_client()
    assert browser.get("/").headers["location"] == "/cameras/add"
    assert site.create_logged_in_client("operator", "Ben").get("/").status_code == 200
    add_camera(site)
    assert browser.get("/").status_code == 200


def test_any_reported_uid_and_revision_give_a_valid_definition(site):
    status = CameraStatus(
        name="Gate", uid="cam-1:a", area="Yard", state="online", definition_revision=MAX_REVISION
    )
    send_heartbeat(site, status)
    assert_success(patch_camera(site, enabled=False))
    send_heartbeat(site, status.model_copy(update={"definition_revision": 0}))
    assert [definition.uid for definition in list_pending_definitions(site)] == ["cam-1:a"]
