"""An alarm has one status, which is the same on every page."""

import re

from tests.support.messages import get_time_at, make_event, make_heartbeat


def read_statuses(browser, alarm_id=1):
    """Return the statuses on the alarm's page, in History and on the dashboard, which has no other alarm."""
    pages = [browser.get(path).text for path in (f"/alarms/{alarm_id}", "/history", "/")]
    return [status for page in pages for status in re.findall(r"alarm-status[^>]*>([^<]*)<", page)]


def test_drone_alarm_has_one_status_at_each_step(site):
    browser = site.create_logged_in_client()
    site.replay_events(make_event(0))
    assert read_statuses(browser) == ["Unacknowledged"] * 3
    site.advance_clock_to(get_time_at(60))
    assert read_statuses(browser) == ["Unacknowledged"] * 3
    site.advance_clock_to(get_time_at(200))
    assert read_statuses(browser) == ["Escalated"] * 3
    site.post_json("alarms/1/acknowledge")
    assert read_statuses(browser) == ["Acknowledged"] * 3
    site.post_json("alarms/1/close", outcome="bird")
    assert read_statuses(browser) == ["Closed: bird"] * 3
    assert site.get_alarm()["state"] == "cleared"
    assert not re.search("Cleared|ended", browser.get("/alarms/1").text)


def test_fault_closes_when_it_is_acknowledged_and_has_ended(site):
    def report_camera_state(state, *offsets_seconds):
        for seconds in offsets_seconds:
            site.now = get_time_at(seconds)
            site.ingest_messages(make_heartbeat("Gate", "Roof", state=state if seconds else "online"))
            site.advance_clock_to(site.now)

    browser = site.create_logged_in_client()
    report_camera_state("covered", *range(0, 25, 5))
    alarm_id = site.list_items("alarms", kind="camera_fault")[0]["id"]
    site.post_json("alarms/acknowledge", ids=[alarm["id"] for alarm in site.list_items("alarms")])
    assert set(read_statuses(browser, alarm_id)) == {"Acknowledged"}
    assert "so far" in browser.get("/history").text
    report_camera_state("online", *range(25, 100, 5))
    assert set(read_statuses(browser, alarm_id)) == {"Closed"}


def test_suppressed_alarm_names_its_reason(site):
    site.replay_events(make_event(0, suppressed=True))
    assert set(read_statuses(site.create_logged_in_client())) == {"Suppressed: zone"}
