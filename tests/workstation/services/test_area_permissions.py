"""Tests that a node is limited to its own areas, and still raises an alarm if it names another."""

import pytest

from shared.messages import CameraStatus, Heartbeat
from tests.support.messages import make_event
from tests.support.workstation import assert_success, on_both_databases

UNAPPROVED_AREA = "North (not approved for south-mast)"


def report_area(site, node, area):
    status = CameraStatus(name=f"{node} camera", area=area, state="online")
    site.ingest_messages(Heartbeat(sent_at=site.now, cameras=[status]), node=node)


def report_drone(site, node, area):
    event = make_event(0, camera=f"{node} camera", area=area, start=site.now)
    assert site.ingest_messages(event, node=node).committed == [event.id]


def assign_area(site, node, area):
    (camera,) = site.list_items("cameras", node=node)
    path = f"/api/v1/cameras/{camera['id']}/settings"
    settings = {"version": site.api.get(path).json()["version"], "sensitivity": "normal", "zones": []}
    assert_success(site.api.put(path, json=settings | {"area": area}))


def list_alarm_areas(site):
    return sorted(alarm["area"] for alarm in site.list_items("alarms", kind="drone"))


@pytest.fixture
def site(site):
    report_area(site, "north-mast", "North")
    report_area(site, "south-mast", "South")
    return site


@on_both_databases
def test_drone_in_area_of_another_node_raises_separate_alarm(site):
    report_drone(site, "north-mast", "North")
    site.post_json("alarms/1/acknowledge")
    for _ in range(2):
        report_area(site, "south-mast", "North")
        report_drone(site, "south-mast", "North")
    assert [alarm["area"] for alarm in site.list_items("alarms", acknowledged=False)] == [UNAPPROVED_AREA]
    assert site.get_alarm(1)["cameras"] == ["north-mast camera"]
    assert site.list_items("cameras", node="south-mast")[0]["area"] == UNAPPROVED_AREA


def test_authorised_flight_does_not_cover_node_of_another_area(site):
    body = {"area": "North", "reason": "Survey", "drone_count": 5, "minutes": 10}
    site.post_json("suppressions/flights", **body)
    report_drone(site, "north-mast", "North")
    report_drone(site, "south-mast", "North")
    assert list_alarm_areas(site) == [UNAPPROVED_AREA]


def test_node_shares_area_that_it_names_at_first_contact(site):
    report_drone(site, "new-mast", "East")
    report_area(site, "new-mast", "North")
    for node in ("north-mast", "new-mast"):
        report_drone(site, node, "North")
    assert list_alarm_areas(site) == ["East", "North"]


def test_heartbeat_without_cameras_does_not_repeat_first_contact(site):
    site.ingest_messages(Heartbeat(sent_at=site.now, cameras=[]), node="south-mast")
    report_drone(site, "south-mast", "North")
    assert list_alarm_areas(site) == [UNAPPROVED_AREA]


def test_assigned_area_is_shared_and_stays_permitted_for_queued_events(site):
    for area in ("North", "West"):
        assign_area(site, "south-mast", area)
        report_area(site, "south-mast", area)
    for node in ("north-mast", "south-mast"):
        report_drone(site, node, "North")
    assert list_alarm_areas(site) == ["North"]


def test_node_may_move_to_unused_area(site):
    report_area(site, "south-mast", "West")
    report_drone(site, "south-mast", "West")
    assert list_alarm_areas(site) == ["West"]
