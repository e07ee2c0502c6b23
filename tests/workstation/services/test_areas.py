"""Renaming and merging areas, and the flights that refer to them."""

import pytest

from shared.messages import CameraStatus, Heartbeat
from tests.support.messages import START_TIME, get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success, on_both_databases
from workstation.services.cameras.commands import build_pending_commands


def rename_area(site, area_id, name):
    assert_success(site.api.put(f"/api/v1/areas/{area_id}", json={"name": name}))


def get_camera_areas(site):
    return {camera["name"]: (camera["area_id"], camera["area"]) for camera in site.list_items("cameras")}


def report_areas(site, node="mast", **areas_by_camera):
    cameras = [CameraStatus(name=name, area=area, state="online") for name, area in areas_by_camera.items()]
    site.ingest_messages(Heartbeat(sent_at=START_TIME, cameras=cameras), node=node)


@on_both_databases
@pytest.mark.parametrize("new_name", ["North", "Roof"])
def test_flight_follows_renamed_or_merged_area(site, new_name):
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    site.post_json("suppressions/flights", area="Gate", reason="Survey", minutes=10)
    rename_area(site, 1, new_name)
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    site.replay_events(make_event(1), make_event(2, area=new_name))
    assert site.list_items("alarms") == []
    assert (site.get_alarm()["area"], site.get_alarm()["suppressed_by"]) == (new_name, "authorised")
    assert site.list_items("suppressions")[0]["area"] == new_name


@pytest.mark.parametrize("settings_version", [None, "only-on-the-node"])
def test_rename_sends_no_settings_that_would_replace_those_of_the_node(site, settings_version):
    site.ingest_messages(make_heartbeat("Gate", settings_version=settings_version))
    rename_area(site, 1, "North")
    with site.database.open_read_session() as session:
        pending_commands = build_pending_commands(session, requested_widths={}, now=site.now)
    assert [commands.settings for _, commands in pending_commands if commands.settings] == []
    assert get_camera_areas(site) == {"Gate": (1, "North")}


def test_rename_keeps_ongoing_alarm_and_new_camera_with_old_name_joins(site):
    site.replay_events(make_event(0))
    rename_area(site, 1, "North")
    rename_area(site, 1, "North yard")
    report_areas(site, node="tower", Tower="Gate")
    site.replay_events(make_event(1))
    assert get_camera_areas(site) == {"Gate": (1, "North yard"), "Tower": (1, "North yard")}
    assert [(alarm["id"], alarm["area"]) for alarm in site.list_items("alarms")] == [(1, "North yard")]


def test_swapped_names_move_no_camera_and_no_output_filter(site):
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    target = {"kind": "webhook", "url": "https://receiver.invalid/"}
    site.post_json("outputs", name="Siren", target=target, filter={"areas": ["Gate"]})
    for area_id, name in [(1, "Temporary"), (2, "Gate"), (1, "Roof")]:
        rename_area(site, area_id, name)
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    assert get_camera_areas(site) == {"Gate": (1, "Roof"), "Roof": (2, "Gate")}
    assert {"Gate", "Roof"} & set(site.list_items("outputs")[0]["filter"]["areas"]) == {"Roof"}


def test_camera_can_be_moved_to_new_area_with_former_name(site):
    report_areas(site, East="Yard", West="Yard")
    rename_area(site, 1, "North")
    settings = {"version": "unset", "area": "Yard", "sensitivity": "normal", "zones": []}
    assert_success(site.api.put("/api/v1/cameras/1/settings", json=settings))
    report_areas(site, East="Yard", West="Yard")
    assert get_camera_areas(site) == {"East": (2, "Yard"), "West": (1, "North")}


def test_flight_names_its_area_by_id_or_former_name(site):
    report_areas(site, East="Yard")
    rename_area(site, 1, "North")
    for reference in ({"area_id": 1}, {"area": "Yard"}):
        assert (
            site.post_json("suppressions/flights", reason="Survey", minutes=5, **reference)["area"] == "North"
        )
    assert (
        site.api.post("/api/v1/suppressions/flights", json={"reason": "Survey", "minutes": 5}).status_code
        == 400
    )
    report_areas(site, East="South")
    assert "No effect" in site.create_logged_in_client().get("/suppressions").text


def test_cancelled_flight_keeps_its_times_and_suppresses_nothing(site):
    site.ingest_messages(make_heartbeat("Gate"))
    flight = site.post_json(
        "suppressions/flights", area="Gate", reason="Survey", minutes=10, starts_at=get_time_at(5).isoformat()
    )
    assert [site.api.delete("/api/v1/suppressions/1").status_code for _ in range(2)] == [204, 404]
    assert site.list_items("suppressions") == [flight | {"cancelled_at": "2027-01-02T03:00:00Z"}]
    site.replay_events(make_event(6))
    assert site.get_alarm()["suppressed_by"] is None
    assert "Cancelled" in site.create_logged_in_client().get("/suppressions").text
