"""The status banner, alarm cards, camera summaries and snapshot crops of the dashboard."""

import re

import pytest

from shared.messages import SnapshotObject
from tests.support.messages import START_TIME, get_time_at, make_event, make_heartbeat
from workstation.schemas.evidence import SnapshotResponse
from workstation.services import dashboard
from workstation.services.dashboard import load_dashboard_state
from workstation.ui.snapshot_geometry import compute_crop_box, is_stored_crop_sufficient


def get_banner_text(site, problems=()):
    with site.database.open_read_session() as session:
        return load_dashboard_state(session, health_problems=list(problems), now=site.now).banner.text


def test_banner_is_clear_only_while_all_cameras_are_online(site):
    assert get_banner_text(site) == "No cameras connected"
    site.ingest_messages(make_heartbeat("Gate"))
    assert get_banner_text(site) == "No drones detected"
    assert get_banner_text(site, problems=["No broker"]) == "System degraded: alarms may be missed"
    for state, expected_text in [
        ("starting", "Not all cameras are watching"),
        ("ended", "Not all cameras are watching"),
        ("offline", "Fault on 1 camera"),
        ("covered", "Fault on 1 camera"),
        ("online", "No drones detected"),
    ]:
        site.ingest_messages(make_heartbeat("Roof", state=state), node="other")
        assert get_banner_text(site) == expected_text
    for seconds in (11, -3600):
        site.now = get_time_at(seconds)
        assert get_banner_text(site) == "Fault on 2 cameras"


def test_track_counts_are_hidden_after_heartbeat_timeout(site):
    browser = site.create_logged_in_client()
    site.ingest_messages(make_heartbeat("Gate", in_view={"bird": 1, "aircraft": 2}))
    assert "2 aircraft, 1 bird in view" in browser.get("/").text
    site.now = get_time_at(90)
    page = browser.get("/").text
    assert "Last heartbeat 1 min ago" in page
    assert "in view" not in page


def test_only_confirmed_tracks_are_counted_as_drones(site):
    browser = site.create_logged_in_client()
    site.ingest_messages(make_heartbeat("Gate", in_view={"drone": 2, "unknown": 1}))
    assert "3 unknown in view" in browser.get("/").text
    site.ingest_messages(make_event(0))
    assert "1 drone, 2 unknown in view" in browser.get("/").text
    site.ingest_messages(make_heartbeat("Gate"))
    assert "Nothing in view" not in browser.get("/").text


def test_drills_do_not_displace_cleared_drone_alarm(site, monkeypatch):
    monkeypatch.setattr(dashboard, "MAX_ALARM_CARDS", 2)
    site.replay_events(make_event(0), *(make_event(40 + index, drill=f"d{index}") for index in range(3)))
    assert re.findall(r'id="alarm-(\d+)"', site.create_logged_in_client().get("/").text) == ["1", "4"]
    assert get_banner_text(site) == "1 drone alarm, no drone in view"


def test_unacknowledged_alarms_are_listed_first_and_overflow_is_counted(site, monkeypatch):
    monkeypatch.setattr(dashboard, "MAX_ALARM_CARDS", 2)
    site.replay_events(
        make_event(0), make_event(40), make_event(80), make_event(81, camera="Roof", drone_count=3)
    )
    site.api.post("/api/v1/alarms/4/acknowledge")
    page = site.create_logged_in_client("operator").get("/").text
    assert re.findall(r'id="alarm-(\d+)"', page) == ["3", "2", "4"]
    assert "1 more alarm to acknowledge" in page
    assert "Drone at Gate and 1 more area" in page
    assert ">Acknowledge</button>" not in page


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ((300, 100, 8, 8), (276, 76, 56, 56)),
        ((636, -2, 8, 8), (584, 0, 56, 56)),
        ((0, 0, 640, 360), (140, 0, 360, 360)),
    ],
)
def test_crop_is_centred_on_drone_and_clamped_to_image(box, expected):
    drone = SnapshotObject(track="1", box=box, label="drone", score=0.6, confirmed=True)
    bird = SnapshotObject(track="2", box=(5, 5, 9, 9), label="bird", score=0.99, confirmed=False)
    assert (
        compute_crop_box(
            SnapshotResponse(time=START_TIME, camera="Gate", width=640, height=360, objects=[bird, drone])
        )
        == expected
    )


@pytest.mark.parametrize(
    ("crop_box", "expected"), [(None, False), ((240, 40, 128, 128), True), ((290, 40, 128, 128), False)]
)
def test_stored_crop_is_sufficient_only_if_it_contains_displayed_crop(crop_box, expected):
    drone = SnapshotObject(track="1", box=(300, 100, 8, 8), label="drone", score=0.6, confirmed=True)
    snapshot = SnapshotResponse(
        time=START_TIME, camera="Gate", width=640, height=360, objects=[drone], crop_box=crop_box
    )
    assert is_stored_crop_sufficient(snapshot) == expected
