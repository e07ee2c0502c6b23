"""The history page and the statistics, in the site's time zone."""

import re
from datetime import UTC, datetime
from html import unescape

import pytest

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success
from workstation.services.alarms import search
from workstation.ui import rendering


def make_utc_time(*fields):
    return datetime(*fields, tzinfo=UTC)


def parse_alarm_ids(page):
    return [int(alarm_id) for alarm_id in re.findall(r'id="row-(\d+)"', page)]


def test_day_at_end_of_daylight_saving_has_25_hours(site):
    site.set_policy(time_zone="Europe/London")
    timestamps = [(30, 22, 59), (30, 23, 0), (31, 0, 30), (31, 1, 30), (31, 23, 59)]
    site.replay_events(
        *(make_event(0, start=make_utc_time(2027, 10, *timestamp_fields)) for timestamp_fields in timestamps)
    )
    site.replay_events(make_event(0, start=make_utc_time(2027, 11, 1)))
    statistics = assert_success(site.api.get("/api/v1/statistics?days=3"))
    assert statistics["by_day"] == {"2027-10-30": 1, "2027-10-31": 4, "2027-11-01": 1}
    assert statistics["by_hour_of_week"][6][:3] == [1, 2, 0]

    browser = site.create_logged_in_client()
    page = browser.get("/history?first_day=2027-10-31&last_day=2027-10-31&kind=").text
    assert parse_alarm_ids(page) == [5, 4, 3, 2]
    assert "31 Oct 2027, 01:30:00 BST" in page
    assert "31 Oct 2027, 01:30:00 GMT" in page


def test_hourly_statistics_follow_fractional_utc_offset(site):
    site.set_policy(time_zone="Asia/Kathmandu")
    site.replay_events(make_event(14 * 60), make_event(15 * 60))  # 08:59 and 09:00 on a Saturday.
    assert assert_success(site.api.get("/api/v1/statistics"))["by_hour_of_week"][5][8:10] == [1, 1]


def test_flight_start_uses_site_time_and_rejects_invalid_times(site):
    site.set_policy(time_zone="Europe/London")
    site.ingest_messages(make_heartbeat("Gate"))
    flight = {"area": "Gate", "reason": "Survey", "minutes": 60}
    assert (
        site.post_json("suppressions/flights", **flight, starts_at="2027-03-28T02:30")["starts_at"]
        == "2027-03-28T01:30:00Z"
    )
    for start, expected_text in [
        ("2027-03-28T01:30", "go forward"),
        ("2027-01-01T00:00", "in the past"),
        ("9999-12-31T23:59", "year"),
    ]:
        assert (
            expected_text
            in site.api.post("/api/v1/suppressions/flights", json=flight | {"starts_at": start}).text
        )


@pytest.mark.parametrize("policy", [{"time_zone": "../../etc"}, {"alarm_days": 0}, {"colour": "red"}])
def test_invalid_policy_update_is_not_applied(site, policy):
    assert site.api.patch("/api/v1/site", json=policy | {"name": "Changed"}).status_code == 422
    assert assert_success(site.api.get("/api/v1/site"))["name"] is None


def test_statistics_report_acknowledgement_times_and_camera_counts(site):
    site.replay_events(make_event(0), make_event(0, camera="Roof"), make_event(100, camera="Roof"))
    site.post_json("alarms/acknowledge", ids=[1, 3])
    statistics = assert_success(site.api.get("/api/v1/statistics"))
    assert statistics["by_camera"] == [["Roof", 2], ["Gate", 1]]
    within = {"10": 1, "30": 1, "60": 1, "120": 2, "300": 2}
    assert statistics["responses"] == {
        "count": 2,
        "mean_seconds": 50,
        "slowest_seconds": 100,
        "within": within,
    }


@pytest.mark.parametrize(("small_row_count", "large_row_count"), [(1, 2), (1, 9), (9, 9)])
def test_pagination_preserves_filters_with_each_query_strategy(
    site, monkeypatch, small_row_count, large_row_count
):
    monkeypatch.setattr(rendering, "ROWS_PER_PAGE", 2)
    monkeypatch.setattr(search, "SMALL_RESULT_ROW_COUNT", small_row_count)
    monkeypatch.setattr(search, "LARGE_RESULT_ROW_COUNT", large_row_count)
    site.replay_events(
        *(make_event(40 * index, 40 * index + 5, camera="A & B" if index % 2 else "C") for index in range(6))
    )
    browser = site.create_logged_in_client()
    first_page = browser.get("/history", params={"camera": "A & B"}).text
    second_page = browser.get("/history" + unescape(re.search(r'href="([^"]+)">Older', first_page)[1])).text
    assert (parse_alarm_ids(first_page), parse_alarm_ids(second_page), "Older" in second_page) == (
        [6, 4],
        [2],
        False,
    )
    assert [alarm["id"] for alarm in site.list_items("alarms", since=get_time_at(163).isoformat())] == [6, 5]


def test_browser_receives_error_as_html_page(site):
    browser = site.create_logged_in_client()
    for path, status, expected_text in [
        ("/alarms/7", 404, "no such alarm"),
        ("/history?last_day=soon", 422, "“To” must be a date"),
    ]:
        response = browser.get(path, headers={"Accept": "text/html"})
        assert (response.status_code, expected_text in response.text, "<h1>" in response.text) == (
            status,
            True,
            True,
        )
