"""Advisories from ingest to the API and the status banner."""

import json
from itertools import permutations

import httpx2
import pytest

from tests.support.advisories import make_advisory_event
from tests.support.messages import get_time_at, make_event, make_heartbeat, make_jpeg
from tests.support.workstation import WorkstationFixture, assert_success, on_both_databases, serve_on_loopback
from workstation.services.dashboard import load_dashboard_state
from workstation.services.retention.sweep import RetentionEnforcer


def load_dashboard(site, camera_state="online"):
    site.ingest_messages(make_heartbeat("Gate", state=camera_state))
    with site.database.open_read_session() as session:
        return load_dashboard_state(session, health_problems=[], now=site.now)


def list_notified_ids(site):
    return sorted(item["id"] for item in site.list_items("advisories") if item["notified_at"])


@on_both_databases
def test_advisory_is_shown_without_an_alarm_and_ends_by_itself(site):
    site.replay_events(make_advisory_event(0), make_advisory_event(1, 2, snapshot=False))
    (advisory,) = site.list_items("advisories", active=True, camera="Gate", area="Gate")
    assert (advisory["state"], advisory["where_to_look"]) == ("active", "Upper left of the view from Gate")
    assert site.api.get(advisory["snapshot"]["crop_url"]).content == make_jpeg(120)
    assert site.list_items("alarms") == site.list_items("feed") == []
    assert site.list_items("tracks", confirmed=True) == site.list_items("detections", label="drone") == []
    dashboard = load_dashboard(site)
    assert (dashboard.banner.level, dashboard.banner.text) == ("advisory", "Unidentified object at Gate")
    assert (dashboard.sound, dashboard.unacknowledged_count) == (None, 0)

    site.now = get_time_at(17)
    assert assert_success(site.api.get("/api/v1/advisories/1"))["state"] == "ended"
    assert site.list_items("advisories", active=True) == []
    assert load_dashboard(site).banner.level == "clear"
    assert site.api.get("/api/v1/advisories/2").status_code == 404


def test_fault_stays_in_the_banner_of_an_advisory(site):
    site.replay_events(make_advisory_event(0, object_count=5))
    dashboard = load_dashboard(site, "covered")
    assert dashboard.banner.text == "Unidentified object at Gate and 4 more"
    assert dashboard.banner.detail.startswith("Fault on 1 camera")
    assert len(dashboard.advisories) == 3


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_confirmed_advisory_becomes_an_alarm_in_any_order(site, order):
    events = [make_advisory_event(0), make_advisory_event(1, 2, snapshot=False), make_event(3, 4)]
    site.now = get_time_at(4)
    for index in order * 2:
        site.ingest_messages(events[index])
    (advisory,) = site.list_items("advisories")
    assert (advisory["state"], advisory["alarm_id"]) == ("confirmed", 1)
    assert (advisory["started_at"], advisory["last_seen_at"]) == (
        "2027-01-02T03:00:00Z",
        "2027-01-02T03:00:02Z",
    )
    assert site.list_items("alarms/1/timeline")[0]["what"].startswith("Began as an advisory")
    dashboard = load_dashboard(site)
    assert (dashboard.banner.text, dashboard.advisories) == ("Drone at Gate", [])


def test_drone_that_becomes_unidentified_is_active_again(site):
    site.replay_events(make_advisory_event(0), make_event(1), make_advisory_event(2))
    assert [item["state"] for item in site.list_items("advisories")] == ["active"]
    assert load_dashboard(site).banner.detail.endswith("1 unidentified object")


def test_bearing_comes_from_the_cameras_placement(site):
    site.ingest_messages(make_heartbeat("Gate"))
    pose = {
        "position": {"latitude": 51, "longitude": 0},
        "height": 5,
        "heading": 90,
        "tilt": 0,
        "field_of_view": 90,
    }
    assert_success(site.api.put("/api/v1/cameras/1/placement", json=pose))
    site.replay_events(make_advisory_event(1))
    (advisory,) = site.list_items("advisories")
    assert (advisory["bearing"], advisory["elevation"]) == pytest.approx((56.2, 14.0), abs=0.1)
    assert advisory["where_to_look"].endswith("of Gate: bearing 56°, 14° above the horizon")


def test_notifications_are_limited_per_area_across_a_restart(site):
    site.replay_events(make_advisory_event(0), make_advisory_event(5, track_prefix="second"))
    restarted_site = WorkstationFixture(site.settings.model_copy())
    restarted_site.replay_events(make_advisory_event(119, track_prefix="second"), make_advisory_event(119))
    assert list_notified_ids(restarted_site) == [1]
    restarted_site.replay_events(make_advisory_event(121), make_advisory_event(121, track_prefix="second"))
    assert list_notified_ids(restarted_site) == [1, 2]
    restarted_site.database.close()


def test_notifications_are_limited_per_site_and_skip_a_backlog(site):
    site.now = get_time_at(60)
    site.ingest_messages(make_advisory_event(0, camera="Late"))
    site.replay_events(*(make_advisory_event(60, camera=f"Camera {index}") for index in range(12)))
    assert list_notified_ids(site) == list(range(2, 12))


def test_authorised_flight_silences_only_as_many_objects_as_it_has_drones(site):
    site.ingest_messages(make_heartbeat("Gate"))
    site.post_json("suppressions/flights", area="Gate", minutes=10, drone_count=1, reason="Survey")
    site.replay_events(make_advisory_event(1))
    assert (list_notified_ids(site), load_dashboard(site).banner.level) == ([], "idle")
    site.replay_events(make_event(2, track_prefix="surveyor"), make_advisory_event(3))
    assert (list_notified_ids(site), load_dashboard(site).banner.level) == ([1], "advisory")


@on_both_databases
def test_retention_deletes_an_advisory_unless_an_alarm_holds_its_track(site):
    site.replay_events(make_advisory_event(0), make_advisory_event(0, track_prefix="gull"), make_event(1))
    site.advance_clock_to(get_time_at(400 * 86400))
    list(RetentionEnforcer(site.database, site.app_state.evidence_store).run_pass(site.now))
    assert [(item["id"], item["snapshot"]) for item in site.list_items("advisories")] == [(1, None)]


def test_stream_sends_the_active_advisories_when_they_change(site):
    site.replay_events(make_advisory_event(0))
    headers = {"Authorization": site.api.headers["authorization"]}
    with (
        serve_on_loopback(site) as base_url,
        httpx2.stream(
            "GET", f"{base_url}/api/v1/advisories/stream", headers=headers, timeout=30, trust_env=False
        ) as response,
    ):
        pages = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        assert [item["id"] for item in next(pages)["items"]] == [1]
        site.now = get_time_at(20)
        assert next(pages)["items"] == []
