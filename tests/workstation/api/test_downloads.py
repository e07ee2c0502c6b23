"""Tests of CSV and JSON Lines exports, and of range requests for evidence files."""

import csv
import io
import json

import httpx2
import pytest

from tests.support.messages import make_event, make_jpeg
from tests.support.workstation import on_both_databases, serve_on_loopback
from workstation.api import downloads
from workstation.server.accounts import revoke_key
from workstation.services.detections.search import DetectionSearch

FORMULA = '=HYPERLINK("x"), é'


@pytest.fixture(autouse=True)
def reduce_page_size(monkeypatch):
    monkeypatch.setattr(downloads, "MAX_PAGE_SIZE", 2)


def parse_csv_response(response):
    """Assert that the body starts with a UTF-8 byte order mark, and return its rows as dicts."""
    assert response.content.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


@on_both_databases
def test_export_contains_items_of_all_pages(site):
    site.replay_events(
        make_event(0, 1, drone_count=3), make_event(2, camera="Roof"), make_event(3, camera="Yard")
    )
    site.post_json("alarms/acknowledge", ids=[1, 2, 3], note="Two\nlines\u2028")
    for collection in ("alarms", "tracks", "detections", "audit"):
        items = site.list_items(collection)
        lines = site.api.get(f"/api/v1/{collection}.jsonl").content.splitlines()
        assert len(items) > 2
        assert [json.loads(line) for line in lines] == items
        assert [int(row["id"]) for row in parse_csv_response(site.api.get(f"/api/v1/{collection}.csv"))] == [
            item["id"] for item in items
        ]
    assert len(parse_csv_response(site.api.get("/api/v1/detections.csv?camera=Gate"))) == 6
    assert parse_csv_response(site.api.get("/api/v1/detections.csv?camera=Nowhere")) == []
    assert site.api.get("/api/v1/detections.csv?alarm_id=9").status_code == 404


def test_csv_export_escapes_spreadsheet_formulas(site):
    site.replay_events(make_event(0, camera=FORMULA))
    site.post_json("alarms/1/notes", note="@SUM(A1)\n+1")
    [alarm], [detection] = (
        parse_csv_response(site.api.get(f"/api/v1/{collection}.csv"))
        for collection in ("alarms", "detections")
    )
    assert (alarm["area"], alarm["note"], alarm["outcome"]) == (f"'{FORMULA}", "'@SUM(A1)\n+1", "")
    assert json.loads(alarm["cameras"]) == [FORMULA]
    assert detection["camera"] == f"'{FORMULA}"
    assert (float(detection["left"]), float(detection["height"])) == (100, 8)


def test_audit_export_for_operator_omits_administrative_entries(site):
    assert site.create_key_client("operator").get("/api/v1/audit.jsonl").content == b""


def test_export_aborts_connection_when_key_is_revoked(site, monkeypatch):
    site.replay_events(make_event(0, 1, 2))
    original_fetch_page = DetectionSearch.fetch_page

    def revoke_key_and_fetch_page(*arguments):
        revoke_key(site.settings, name="Control room")
        return original_fetch_page(*arguments)

    monkeypatch.setattr(DetectionSearch, "fetch_page", revoke_key_and_fetch_page)
    with serve_on_loopback(site) as base_url, pytest.raises(httpx2.RemoteProtocolError):
        httpx2.get(f"{base_url}/api/v1/detections.csv", headers=site.api.headers, timeout=30, trust_env=False)


def test_invalid_range_header_returns_problem_details(site):
    site.replay_events(make_event(0))
    for range_header, expected_status in (("bytes=99999-", 416), ("nonsense", 400)):
        response = site.api.get("/api/v1/snapshots/1.jpg", headers={"Range": range_header})
        assert (response.status_code, response.json()["status"]) == (expected_status, expected_status)
        assert response.headers["content-range"] == f"bytes */{len(make_jpeg(0))}"
