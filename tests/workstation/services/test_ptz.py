"""Settings, cues and identifications of a pan-tilt-zoom camera that shares an area with a fixed camera."""

from types import SimpleNamespace

import pytest

from shared.messages import CameraStatus, Identification
from shared.ptz import PtzStatus
from tests.support.advisories import make_advisory_event
from tests.support.fleet import send_heartbeat
from tests.support.messages import get_time_at, make_event
from tests.support.workstation import assert_success, on_both_databases
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.outputs.channels.sapient_messages import build_status
from workstation.services.outputs.channels.sapient_state import list_camera_views
from workstation.services.ptz.assignments import build_assignments

MOUNT = {"position": "51.5, -0.12", "height": 6}
POSE = MOUNT | {"heading": 90, "tilt": 10, "field_of_view": 60}
DIRECTION = (68.0, 18.5, 1.0)  # Of the first object of `make_event`, from a camera with POSE.


@pytest.fixture(autouse=True)
def set_up_cameras(site):
    send_heartbeat(
        site,
        CameraStatus(name="Gate", uid="gate", area="Gate", state="online"),
        CameraStatus(name="Zoom", uid="zoom", area="Gate", state="online", ptz=True),
    )
    assert_success(site.api.put("/api/v1/cameras/1/placement", json=POSE))
    assert_success(site.api.put("/api/v1/cameras/2/ptz/settings", json=MOUNT))


def list_cues(site):
    with site.database.open_read_session() as session:
        ((node_name, assignment),) = build_assignments(session, now=site.now)
    assert (node_name, assignment.camera_uid) == ("mast", "zoom")
    return assignment.cues


def make_zoomed_event(label, *offsets_seconds, camera="Zoom"):
    event = make_event(
        *offsets_seconds, drone_count=int(label == "drone"), camera=camera, area="Gate", track_prefix="zoomed"
    )
    fields = {"direction": DIRECTION, "identification": Identification(cue="run:0", label=label)}
    detections = [detection.model_copy(update=fields) for detection in event.tracks[0].detections]
    return event.model_copy(
        update={"tracks": [event.tracks[0].model_copy(update={"detections": detections})]}
    )


@on_both_databases
def test_bird_ends_an_advisory_until_it_has_stayed_for_a_minute(site):
    site.replay_events(make_advisory_event(0, 0.5, 1))
    (cue,) = list_cues(site)
    assert (cue.id, cue.is_drone) == ("run:0", False)
    assert (cue.bearing, cue.elevation) == pytest.approx(DIRECTION[:2], abs=0.1)
    site.replay_events(make_zoomed_event("bird", 1.5), make_advisory_event(2))
    (advisory,) = site.list_items("advisories")
    assert (advisory["state"], advisory["identified_as"], list_cues(site)) == ("ended", "bird", [])
    site.replay_events(make_advisory_event(62))
    assert [item["identified_as"] for item in site.list_items("advisories", active=True)] == [None]


def test_mounted_camera_is_on_the_map_without_a_view_and_is_no_sapient_warning(site):
    client = site.create_logged_in_client("operator")
    map_html = client.get("/map").text
    assert "Not placed" not in map_html and "<title>Zoom</title>" in map_html
    assert map_html.count('<polygon class="view-sector') == 1
    assert "not on the map" not in client.get("/cameras/2").text
    with site.database.open_read_session() as session:
        views = list_camera_views(session, SimpleNamespace(filter=OutputFilter()), site.now)
    assert build_status(views, [])["system"] == "SYSTEM_OK"


@on_both_databases
def test_onvif_failure_raises_a_fault_of_its_own_until_the_camera_can_be_steered(site):
    def list_faults_after(seconds, **fields):
        for _ in range(seconds // 4):
            site.now = get_time_at(4, site.now)
            fields = {"name": "Zoom", "uid": "zoom", "area": "Gate", "state": "online", "ptz": True} | fields
            send_heartbeat(
                site, CameraStatus(name="Gate", area="Gate", state="online"), CameraStatus(**fields)
            )
            site.advance_clock_to(site.now)
        return {alarm["reason"] for alarm in site.list_items("alarms") if alarm["state"] == "ongoing"}

    assert list_faults_after(8, ptz_fault="No answer") == list_faults_after(16) == set()
    assert list_faults_after(16, ptz_fault="No answer") == {"Cannot be steered: No answer"}
    site.post_json("alarms/1/acknowledge")
    assert list_faults_after(16, ptz_fault="No answer", state="covered") == {
        "Cannot be steered: No answer",
        "Covered",
    }
    assert list_faults_after(16) == set()


def test_drone_confirms_an_advisory_and_has_a_bearing(site):
    site.replay_events(
        make_advisory_event(0, 1), make_zoomed_event("drone", 1.2, 1.6), make_advisory_event(2)
    )
    (advisory,) = site.list_items("advisories")
    assert (advisory["state"], advisory["alarm_id"], advisory["identified_as"]) == ("confirmed", 1, "drone")
    assert [cue.id for cue in list_cues(site)] == ["run:0"]
    assert "68°" in assert_success(site.api.get("/api/v1/alarms/1/whereabouts"))["where_to_look"]


def test_zoomed_drone_joins_the_acknowledged_alarm_without_sounding_again(site):
    site.replay_events(make_event(0, 1, 2))
    site.post_json("alarms/1/acknowledge")
    site.replay_events(make_event(3, 4), make_zoomed_event("drone", 2.5, 3, 4))
    (alarm,) = site.list_items("alarms")
    assert (alarm["cameras"], alarm["drone_count"]) == (["Gate", "Zoom"], 1)
    assert alarm["acknowledged_at"] is not None


def test_bird_does_not_silence_an_alarm(site):
    site.replay_events(make_event(0, 1), make_zoomed_event("bird", 1.5), make_zoomed_event("bird", 2))
    assert (site.get_alarm()["state"], site.get_alarm()["acknowledged_at"]) == ("ongoing", None)
    assert site.create_logged_in_client().get("/alarms/1").text.count("Zoom sees a bird") == 1


def test_other_cameras_cannot_settle_an_advisory(site):
    site.replay_events(make_advisory_event(0, 1), make_zoomed_event("bird", 2, camera="Other"))
    assert site.list_items("advisories")[0]["state"] == "active"


def test_drones_are_cued_first_and_a_shelved_camera_cues_nothing(site):
    site.replay_events(make_advisory_event(0, 1), make_event(0, 1, track_prefix="drone"))
    assert [cue.id for cue in list_cues(site)] == ["drone:0", "run:0"]
    site.post_json("suppressions/shelves", camera_id=1, reason="Maintenance", minutes=15)
    site.replay_events(make_advisory_event(5, 6), make_event(5, 6, track_prefix="later"))
    assert list_cues(site) == []


def test_commands_are_validated_authorised_and_audited(site, monkeypatch):
    requests = []
    monkeypatch.setattr(
        site.app_state.ingest.node_requests,
        "call_action",
        lambda node_name, action, request: requests.append(request) or PtzStatus(mode="manual"),
    )
    operator, integrator = (site.create_key_client(role, name=role) for role in ("operator", "integrator"))
    url = "/api/v1/cameras/2/ptz"
    assert integrator.post(url, json={"action": "left"}).status_code == 403
    assert operator.put(f"{url}/settings", json=MOUNT).status_code == 403
    assert operator.post(url, json={"action": "goto_preset"}).status_code == 422
    assert operator.post("/api/v1/cameras/1/ptz", json={"action": "left"}).status_code == 409
    assert site.api.put("/api/v1/cameras/2/placement", json=POSE).status_code == 409
    assert site.api.put(f"{url}/settings", json=MOUNT | {"pan_range": 0}).status_code == 422
    assert assert_success(operator.post(url, json={"action": "left"}))["mode"] == "manual"
    assert [(request.camera_uid, request.command.action) for request in requests] == [("zoom", "left")]
    assert "Zoom: left" in [entry["detail"] for entry in site.list_items("audit")]
    client = site.create_logged_in_client()
    assert "unidentified objects of Gate" in client.get("/ptz").text
    assert "Save mount" in client.get("/cameras/2").text


def test_fixed_pose_ends_when_its_camera_becomes_steerable(site):
    send_heartbeat(site, CameraStatus(name="Gate", uid="gate", area="Gate", state="online", ptz=True))
    assert assert_success(site.api.get("/api/v1/cameras/1/placement"))["turned_at"]
