"""Fault alarms, coverage gaps and commands to nodes."""

import pytest

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success
from workstation.services.cameras.commands import build_pending_commands
from workstation.services.faults import BrokerConnectionState

ZONE = {"kind": "private", "name": "Houses", "points": [[0, 0], [0.5, 0], [0.5, 0.5]]}


def send_heartbeats(site, start_second, end_second, *cameras, **status_fields):
    """Ingest a heartbeat and run the timers every 2 s from `start_second` to `end_second` inclusive."""
    for second in range(start_second, end_second + 1, 2):
        site.now = get_time_at(second)
        site.ingest_messages(make_heartbeat(*cameras or ["Gate"], **status_fields))
        site.advance_clock_to(site.now)


def list_alarm_states(site):
    return [(alarm["kind"], alarm["state"]) for alarm in site.list_items("alarms")]


def list_pending_commands(site, requested_widths=()):
    with site.database.open_read_session() as session:
        return [
            commands
            for _, commands in build_pending_commands(
                session, requested_widths=dict(requested_widths), now=site.now
            )
        ]


@pytest.mark.parametrize("state", ["offline", "frozen", "covered", "blinded", "turned"])
def test_camera_fault_alarm_raises_and_clears_after_debounce(site, state):
    send_heartbeats(site, 0, 8, state=state, reason="Test fault")
    assert list_alarm_states(site) == []
    send_heartbeats(site, 10, 10, state=state, reason="Test fault")
    send_heartbeats(site, 12, 18)
    assert list_alarm_states(site) == [("camera_fault", "ongoing")]
    assert site.get_alarm()["reason"] == f"{state.capitalize()}: Test fault"
    send_heartbeats(site, 20, 20)
    assert list_alarm_states(site) == [("camera_fault", "cleared")]
    assert site.get_alarm()["acknowledged_by"] is None


def test_transient_fault_raises_no_alarm_and_flapping_raises_one(site):
    send_heartbeats(site, 0, 4, state="offline")
    send_heartbeats(site, 6, 20)
    assert list_alarm_states(site) == []
    for start in range(22, 70, 8):
        send_heartbeats(site, start, start + 2, state="offline")
        send_heartbeats(site, start + 4, start + 6)
    assert list_alarm_states(site) == [("camera_fault", "ongoing")]


def test_camera_startup_timeout_raises_fault_alarm(site):
    send_heartbeats(site, 0, 118, state="starting")
    assert list_alarm_states(site) == [("no_coverage", "ongoing")]
    send_heartbeats(site, 120, 120, state="starting")
    assert list_alarm_states(site) == [("camera_fault", "ongoing"), ("no_coverage", "ongoing")]


def test_silent_node_raises_one_alarm_and_one_gap_per_camera(site):
    send_heartbeats(site, 0, 0, "A", "B", "C")
    site.advance_clock_to(get_time_at(19))
    assert list_alarm_states(site) == []
    site.advance_clock_to(get_time_at(20))
    assert (list_alarm_states(site), site.get_alarm()["cameras"]) == (
        [("node_silent", "ongoing")],
        ["A", "B", "C"],
    )
    assert [
        gap["ended_at"] for gap in assert_success(site.api.get("/api/v1/statistics"))["coverage"]["gaps"]
    ] == [None] * 3
    send_heartbeats(site, 100, 110, "A", "B", "C")
    assert list_alarm_states(site) == [("node_silent", "cleared")]
    coverage = assert_success(site.api.get("/api/v1/statistics"))["coverage"]
    assert [(gap["seconds"], gap["cause"]) for gap in coverage["gaps"]] == [(100, "silent")] * 3


def test_gap_total_is_clipped_to_statistics_period(site):
    midnight = 21 * 3600
    site.set_policy(time_zone="UTC")
    for second in (0, 50, midnight + 100, midnight + 130):
        send_heartbeats(site, second, second)
    coverage = assert_success(site.api.get("/api/v1/statistics?days=1"))["coverage"]
    assert coverage["blind_seconds"] == [["Gate", 130]]
    assert [gap["seconds"] for gap in coverage["gaps"]] == [30, midnight + 50]


def test_broker_outage_raises_one_alarm_and_nodes_get_grace_period(site):
    send_heartbeats(site, 0, 0)
    site.broker_status = BrokerConnectionState(connected=False, changed_at=get_time_at(1))
    site.advance_clock_to(get_time_at(100))
    site.broker_status = BrokerConnectionState(connected=True, changed_at=get_time_at(100))
    site.advance_clock_to(get_time_at(129))
    assert [kind for kind, _ in list_alarm_states(site)] == ["broker_lost"]
    site.advance_clock_to(get_time_at(130))
    assert sorted(list_alarm_states(site)) == [("broker_lost", "cleared"), ("node_silent", "ongoing")]


def test_end_of_video_file_is_not_camera_or_node_fault(site):
    send_heartbeats(site, 0, 0)
    send_heartbeats(site, 2, 20, state="ended")
    site.advance_clock_to(get_time_at(1000))
    assert list_alarm_states(site) == [("no_coverage", "ongoing")]
    assert assert_success(site.api.get("/api/v1/statistics"))["coverage"]["gaps"] == []


def test_fault_on_shelved_camera_alarms_when_shelving_expires(site):
    send_heartbeats(site, 0, 0)
    site.post_json("suppressions/shelves", camera_id=1, reason="Cleaning", minutes=1)
    send_heartbeats(site, 2, 58, state="covered")
    assert list_alarm_states(site) == [("no_coverage", "ongoing")]
    send_heartbeats(site, 60, 60, state="covered")
    assert list_alarm_states(site) == [("camera_fault", "ongoing"), ("no_coverage", "ongoing")]


def test_removing_silent_node_clears_its_alarm(site):
    send_heartbeats(site, 0, 0)
    site.advance_clock_to(get_time_at(30))
    assert_success(site.create_logged_in_client().delete("/api/v1/nodes/1"))
    send_heartbeats(site, 32, 32)  # A heartbeat that was in flight during the removal.
    assert list_alarm_states(site) == [("no_coverage", "ongoing"), ("node_silent", "cleared")]
    assert site.list_items("cameras") == []


def test_settings_are_resent_until_node_reports_applied_version(site):
    send_heartbeats(site, 0, 0)
    assert list_pending_commands(site) == []
    desired_settings = {"version": "unset", "sensitivity": "high", "zones": [ZONE]}
    saved_settings = assert_success(site.api.put("/api/v1/cameras/1/settings", json=desired_settings))
    assert site.api.put("/api/v1/cameras/1/settings", json=desired_settings).status_code == 409
    for applied_version, expected_state in [
        (None, "pending"),
        (saved_settings["version"], "applied"),
        ("unknown", "foreign"),
        (None, "pending"),
    ]:
        site.ingest_messages(make_heartbeat("Gate", settings_version=applied_version))
        assert site.list_items("cameras")[0]["settings"] == expected_state
        sent_settings = [
            settings.model_dump(mode="json")
            for commands in list_pending_commands(site)
            for settings in commands.settings
        ]
        assert sent_settings == ([saved_settings] if expected_state == "pending" else [])


def test_renaming_area_preserves_camera_zones(site):
    send_heartbeats(site, 0, 0)
    assert_success(
        site.api.put(
            "/api/v1/cameras/1/settings",
            json={"version": "unset", "area": "Gate", "sensitivity": "low", "zones": [ZONE]},
        )
    )
    assert_success(site.api.put("/api/v1/areas/1", json={"name": "Yard"}))
    [settings] = list_pending_commands(site)[0].settings
    assert (settings.area, settings.sensitivity, len(settings.zones)) == ("Yard", "low", 1)


def test_preview_lease_contains_only_requested_cameras(site):
    send_heartbeats(site, 0, 0, "Gate", "Roof")
    assert [
        (commands.previews.cameras, commands.previews.width)
        for commands in list_pending_commands(site, {2: 640})
    ] == [(["Roof"], 640)]


def test_drill_command_is_pending_until_completion_or_timeout(site):
    browser = site.create_logged_in_client()
    send_heartbeats(site, 0, 0)
    site.post_json("cameras/1/drill")
    assert site.api.post("/api/v1/cameras/1/drill").status_code == 409
    site.replay_events(make_event(2, drill=list_pending_commands(site)[0].drills[0].id))
    assert list_pending_commands(site) == []
    assert "Passed</span> in 2.0 s" in browser.get("/cameras/1").text
    site.post_json("cameras/1/drill")
    site.now = get_time_at(32)
    assert list_pending_commands(site) == []
    assert "Failed" in browser.get("/cameras/1").text
