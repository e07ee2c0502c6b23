"""Alarms from delayed events, and from nodes with clock offsets."""

import pytest

from tests.support.messages import START_TIME, get_time_at, make_event, make_heartbeat

DAY_SECONDS = 86_400


def list_unacknowledged_states(site):
    """Return (state, late) for each unacknowledged alarm."""
    return [(alarm["state"], alarm["late"]) for alarm in site.list_items("alarms", acknowledged=False)]


@pytest.mark.parametrize(("delay_seconds", "is_late"), [(30, False), (31, True), (DAY_SECONDS, True)])
def test_alarm_is_late_if_delay_exceeds_incursion_gap(site, delay_seconds, is_late):
    site.now = get_time_at(delay_seconds)
    site.ingest_messages(make_event(0))
    site.advance_clock_to(get_time_at(2 * DAY_SECONDS))
    assert list_unacknowledged_states(site) == [("cleared", is_late)]
    assert ("Arrived late" in site.create_logged_in_client().get("/").text) == is_late


def test_earlier_events_do_not_mark_ongoing_alarm_late(site):
    site.replay_events(make_event(100))
    site.ingest_messages(*(make_event(second) for second in range(0, 100, 20)))
    assert list_unacknowledged_states(site) == [("ongoing", False)]
    assert site.get_alarm()["started_at"] == "2027-01-02T03:00:00Z"


@pytest.mark.parametrize("acknowledged_at", [0, 100], ids=["before outage", "during backlog"])
def test_backlog_that_reaches_present_reopens_acknowledged_alarm(site, acknowledged_at):
    site.advance_clock_to(get_time_at(acknowledged_at))
    site.ingest_messages(make_event(0))
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(100))
    site.ingest_messages(make_event(25), make_event(50))
    assert list_unacknowledged_states(site) == []
    site.ingest_messages(make_event(75), make_event(100))
    assert list_unacknowledged_states(site) == [("ongoing", False)]


def test_late_alarm_closed_as_bird_reopens_for_track_received_later(site):
    site.now = get_time_at(DAY_SECONDS)
    site.ingest_messages(make_event(0))
    site.post_json("alarms/1/close", outcome="bird")
    site.now = get_time_at(DAY_SECONDS + 1)
    site.ingest_messages(make_event(5))
    assert list_unacknowledged_states(site) == []
    site.ingest_messages(make_event(10, track_prefix="another"))
    assert list_unacknowledged_states(site) == [("cleared", True)]


def test_dashboard_lists_recent_alarm_before_many_late_alarms(site):
    site.replay_events(make_event(DAY_SECONDS, camera="Roof"))
    site.advance_clock_to(get_time_at(DAY_SECONDS + 200))
    site.ingest_messages(*(make_event(100 * index, snapshot=False) for index in range(25)))
    dashboard_html = site.create_logged_in_client().get("/").text
    assert (
        dashboard_html.index('id="alarm-1"')
        < dashboard_html.index('id="alarm-26"')
        < dashboard_html.index('id="alarm-25"')
    )


def test_clock_offsets_are_corrected_and_displayed(site):
    offsets_by_node = {"ahead": 3600, "correct": 0, "1970": -START_TIME.timestamp(), "small": 3}
    site.now = get_time_at(1000)
    for index, (node, offset_seconds) in reversed(list(enumerate(offsets_by_node.items()))):
        event = make_event(100 * index, 100 * index + 1, start=get_time_at(offset_seconds), camera=node)
        site.ingest_messages(event, make_heartbeat(node), node=node, clock_offset_seconds=offset_seconds)
    alarms = [
        (alarm["area"], alarm["started_at"][14:19], alarm["late"]) for alarm in site.list_items("alarms")
    ]
    assert alarms[::-1] == list(
        zip(offsets_by_node, ["00:00", "01:40", "03:20", "05:00"], [True] * 4, strict=True)
    )
    cameras_html = site.create_logged_in_client().get("/cameras").text
    assert "clock is 1 h ahead" in cameras_html
    assert "clock is 57 years behind" in cameras_html


@pytest.mark.parametrize("clock_step_seconds", [-START_TIME.timestamp(), 3600])
def test_detection_intervals_are_preserved_after_node_clock_step(site, clock_step_seconds):
    site.ingest_messages(make_event(0, 1, 2, start=get_time_at(clock_step_seconds)))
    assert [detection["time"][14:19] for detection in site.list_items("detections")] == [
        "00:00",
        "59:59",
        "59:58",
    ]
    assert list_unacknowledged_states(site) == [("ongoing", False)]


def test_backlog_timestamps_are_preserved_after_node_clock_reset(site):
    site.now = get_time_at(DAY_SECONDS)
    site.ingest_messages(
        make_event(0), make_event(500), clock_offset_seconds=-get_time_at(DAY_SECONDS).timestamp()
    )
    assert [alarm["started_at"] for alarm in site.list_items("alarms")] == [
        "2027-01-02T03:08:20Z",
        "2027-01-02T03:00:00Z",
    ]
