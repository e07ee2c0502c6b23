"""Overload, a site without a watching camera, view confirmations and the results of drills."""

import pytest

from shared.messages import Heartbeat
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success
from tests.workstation.services.test_cameras import list_alarm_states, list_pending_commands, send_heartbeats
from workstation.schemas.monitoring import CAMERA_OVERLOADED_PROBLEM


def list_audit_details(site, action):
    return [entry["detail"] for entry in site.list_items("audit", action=action)]


def list_health_problems(site):
    site.app_state.health_monitor.refresh_camera_state()
    return site.api.get("/healthz").json()["problems"]


def test_overload_raises_alarm_is_coverage_gap_and_fails_health_check(site):
    send_heartbeats(site, 0, 0)
    send_heartbeats(site, 2, 12, state="offline", overloaded=True)
    assert site.list_items("cameras")[0]["state"] == site.get_alarm()["reason"].lower() == "overloaded"
    assert CAMERA_OVERLOADED_PROBLEM in list_health_problems(site)
    send_heartbeats(site, 14, 24)
    assert list_alarm_states(site) == [("camera_fault", "cleared")]
    assert CAMERA_OVERLOADED_PROBLEM not in list_health_problems(site)
    (gap,) = assert_success(site.api.get("/api/v1/statistics"))["coverage"]["gaps"]
    assert (gap["cause"], gap["seconds"]) == ("overloaded", 14)


@pytest.mark.parametrize("cause", ["ended", "starting", "node removed", "camera removed", "shelved fault"])
def test_loss_of_last_camera_raises_alarm_until_one_watches(site, cause):
    send_heartbeats(site, 0, 0)
    if cause == "node removed":
        assert_success(site.create_logged_in_client().delete("/api/v1/nodes/1"))
    elif cause == "camera removed":
        site.ingest_messages(Heartbeat(sent_at=site.now, cameras=[]))
    elif cause == "shelved fault":
        site.post_json("suppressions/shelves", camera_id=1, reason="Cleaning", minutes=10)
        send_heartbeats(site, 2, 28, state="covered")
    else:
        send_heartbeats(site, 2, 28, state=cause)
    site.advance_clock_to(get_time_at(29))
    assert list_alarm_states(site) == []
    site.advance_clock_to(get_time_at(30))
    assert list_alarm_states(site) == [("no_coverage", "ongoing")]
    site.now = get_time_at(32)
    site.ingest_messages(make_heartbeat("Roof"), node="other")
    site.advance_clock_to(site.now)
    assert list_alarm_states(site) == [("no_coverage", "cleared")]


def test_loss_of_last_camera_raises_alarm_despite_earlier_fault(site):
    for second in range(0, 62, 2):
        send_heartbeats(site, second, second, state="covered")
        site.ingest_messages(make_heartbeat("Roof", state="online" if second < 20 else "ended"), node="other")
    assert list_alarm_states(site) == [("no_coverage", "ongoing"), ("camera_fault", "ongoing")]


def test_view_confirmation_is_audited_once_and_covers_only_reported_change(site):
    def list_confirmed_changes():
        return [
            item.view_change
            for commands in list_pending_commands(site)
            for item in commands.view_confirmations
        ]

    url, browser = "/api/v1/cameras/1/confirm-view", site.create_logged_in_client()
    send_heartbeats(site, 0, 0)
    assert browser.post(url).status_code == 409
    send_heartbeats(site, 2, 2, state="turned", view_change="first")
    operator = site.create_logged_in_client("operator", "Bo")
    assert operator.post(url).status_code == 403
    assert "Confirm the new view" not in operator.get("/cameras/1").text
    assert "Confirm the new view" in browser.get("/cameras/1").text
    assert [browser.post(url).status_code for _ in range(2)] == [202, 202]
    assert (list_confirmed_changes(), site.list_items("cameras")[0]["view_change"]) == (
        ["first"],
        "confirming",
    )
    assert list_audit_details(site, "camera.view_confirmed") == ["Gate"]
    send_heartbeats(site, 4, 4, state="turned", view_change="second")
    assert (list_confirmed_changes(), site.list_items("cameras")[0]["view_change"]) == ([], "unconfirmed")


def test_view_confirmation_is_rejected_until_new_zones_are_applied(site):
    send_heartbeats(site, 0, 0, state="turned", view_change="first")
    body = {"version": "unset", "sensitivity": "normal", "zones": []}
    version = assert_success(site.api.put("/api/v1/cameras/1/settings", json=body))["version"]
    assert site.api.post("/api/v1/cameras/1/confirm-view").status_code == 409
    send_heartbeats(site, 2, 2, state="turned", view_change="first", settings_version=version)
    site.post_json("cameras/1/confirm-view")


@pytest.mark.parametrize(
    ("state", "alert_second", "result", "detail"),
    [
        ("online", 4, "passed", "4.0 s"),
        ("online", None, "failed", "No alarm arrived within 30 s"),
        ("online", 34, "failed", "No alarm arrived within 30 s"),
        ("covered", None, "failed", "The camera's state is covered"),
        ("frozen", 4, "failed", "The camera's state is frozen"),
    ],
)
def test_drill_result_is_audited_once(site, state, alert_second, result, detail):
    send_heartbeats(site, 0, 0, state=state)
    site.post_json("cameras/1/drill")
    drill_id = list_pending_commands(site)[0].drills[0].id
    for second in (4, 30, 34, 36):
        send_heartbeats(site, second, second, state=state)
        if alert_second and second >= alert_second:
            site.replay_events(make_event(second, drill=drill_id))
    assert assert_success(site.api.get("/api/v1/cameras/1/drill"))["state"] == result
    entries = [
        entry for entry in site.list_items("audit") if entry["action"] in ("drill.passed", "drill.failed")
    ]
    assert [(entry["action"], entry["detail"].split(": ")[1]) for entry in entries] == [
        (f"drill.{result}", detail)
    ]
