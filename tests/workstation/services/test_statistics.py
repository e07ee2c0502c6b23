"""The report of a period: the API, its CSV and the charts page, which must agree with the history page."""

import csv
import io
import re
from datetime import UTC, datetime
from html import unescape

from tests.support.messages import make_event, make_heartbeat
from tests.support.workstation import assert_success, on_both_databases


def get_statistics(site, query):
    return assert_success(site.api.get(f"/api/v1/statistics?{query}"))


@on_both_databases
def test_month_counts_outcomes_in_site_time_and_agrees_with_history(site):
    site.set_policy(time_zone="Australia/Sydney")  # UTC+11, so a day starts at 13:00 UTC.
    incursions = [
        ((1, 31, 12, 59, 55), "Gate", "drone"),  # It starts in January and ends in February.
        ((1, 31, 13, 0, 0), "=Yard & <b>", "bird"),
        ((2, 10, 16, 0, 0), "Gate", "drone"),
        ((2, 11, 16, 0, 0), "Gate", "bird"),
        ((2, 12, 16, 0, 0), "Gate", "authorised"),
        ((2, 28, 12, 59, 59), "Gate", None),
        ((2, 28, 13, 0, 0), "Roof", "drone"),
    ]
    for alarm_id, (time_fields, camera, outcome) in enumerate(incursions, 1):
        start = datetime(2027, *time_fields, tzinfo=UTC)
        site.replay_events(make_event(0, 10, camera=camera, start=start, track_prefix=alarm_id))
        if outcome:
            site.post_json(f"alarms/{alarm_id}/close", outcome=outcome)
    site.ingest_messages(make_event(0, suppressed=True, start=datetime(2027, 2, 20, tzinfo=UTC)))

    statistics = get_statistics(site, "month=2027-02")
    assert statistics == get_statistics(site, "first_day=2027-02-01&last_day=2027-02-28")
    expected_counts = {"drone": 1, "no_outcome": 1, "authorised": 1, "bird": 2, "aircraft": 0, "other": 0}
    assert statistics["outcomes"] == {"alarms": 5, "drones": 2, **expected_counts}
    assert (statistics["alarms"], statistics["suppressed"], len(statistics["by_day"])) == (5, 1, 28)
    assert [(name, counts["drones"], counts["bird"]) for name, counts in statistics["outcomes_by_area"]] == [
        ("Gate", 2, 1),
        ("=Yard & <b>", 0, 1),
        ("Roof", 0, 0),
    ]
    assert [hour for hour, counts in enumerate(statistics["outcomes_by_hour"]) if counts["drones"]] == [3, 23]
    assert sum(map(sum, statistics["drones_by_hour_of_week"])) == 2

    csv_text = site.api.get("/api/v1/statistics.csv?month=2027-02").content.decode("utf-8-sig")
    values = {tuple(row[:3]): row[3] for row in csv.reader(io.StringIO(csv_text))}
    expected_values = {
        ("period", "", "time_zone"): "Australia/Sydney",
        ("total", "", "drones"): "2",
        ("area", "'=Yard & <b>", "bird"): "1",
        ("hour", "03:00", "alarms"): "3",
        ("day", "2027-02-28", "no_outcome"): "1",
        ("time_to_acknowledge", "", "never_acknowledged"): "1",
    }
    assert values.items() >= expected_values.items()

    browser = site.create_logged_in_client()
    page = browser.get("/charts?month=2027-02").text
    assert ("February 2027" in page, ">2 drone alarms<" in page, "<b>" in page) == (True, True, False)
    links = re.findall(r'href="(/history\?[^"]+)">(\d+)<', page)
    assert len(links) == 13
    for url, count in links:
        assert browser.get(unescape(url)).text.count('id="row-') == int(count), url

    site.post_json("alarms/4/close", outcome="drone", replaces="bird")
    assert get_statistics(site, "month=2027-02")["outcomes"]["drones"] == 3


def test_time_not_watching_is_split_between_periods(site):
    site.set_policy(time_zone="UTC")
    for time_fields in [(1, 31, 23, 50), (2, 1, 0, 20)]:
        site.now = datetime(2027, *time_fields, tzinfo=UTC)
        site.ingest_messages(make_heartbeat("Gate"))
    site.now = datetime(2027, 3, 1, 1, tzinfo=UTC)  # The camera has been silent since its second heartbeat.
    assert [
        get_statistics(site, f"month={month}")["coverage"]["blind_seconds"]
        for month in ("2026-12", "2027-01", "2027-02", "2027-03", "2027-04")
    ] == [[], [["Gate", 600]], [["Gate", 28 * 86400]], [["Gate", 3600]], []]


def test_invalid_period_error_names_cause(site):
    for query, expected_text in [
        ("month=2027-13", "month"),
        ("month=2027-01&days=7", "only one period"),
        ("first_day=2027-01-02&last_day=2027-01-01", "is after the last day"),
        ("first_day=2001-01-01", "at most 3,660 days"),
        ("last_day=2027-01-01", "needs first_day"),
    ]:
        response = site.api.get(f"/api/v1/statistics.csv?{query}")
        assert response.is_client_error and expected_text in response.json()["detail"], query
