"""Tests of the REST routes: response fields, pagination, filters and error responses."""

import pytest
from fastapi.testclient import TestClient

from tests.support.messages import get_time_at, make_event, make_heartbeat, make_jpeg
from tests.support.workstation import assert_success


def test_alarm_response_contains_documented_fields(site):
    site.replay_events(make_event(0, snapshot=False))
    alarm = site.api.get("/api/v1/alarms/1").json()
    expected = {"id": 1, "kind": "drone", "acknowledged_by": None, "snapshot_url": None, "clip_url": None}
    assert alarm.items() >= expected.items()
    assert site.api.get("/api/v1/alarms").json() == {"items": [alarm], "next_cursor": None}


def test_pagination_returns_each_row_once_during_inserts(site):
    # Three detections per timestamp, so that page boundaries fall between equal timestamps.
    site.replay_events(make_event(0, 1, 2, drone_count=3))
    expected_ids = [detection["id"] for detection in site.list_items("detections")]
    actual_ids, cursor_parameters = [], {}
    while cursor_parameters is not None:
        page = site.api.get("/api/v1/detections", params={"limit": 2, **cursor_parameters}).json()
        actual_ids += [detection["id"] for detection in page["items"]]
        cursor_parameters = page["next_cursor"] and {"cursor": page["next_cursor"]}
        site.replay_events(make_event(10 + len(actual_ids)))
    assert actual_ids == expected_ids
    assert len(expected_ids) == 9


def test_filters_select_matching_alarms_and_detections(site):
    camera_name = "Toit d'été & <b>"
    site.replay_events(
        make_event(0),
        make_event(5, drone_count=0, camera=camera_name),
        make_event(100, camera=camera_name, area="North"),
    )

    def list_ids(collection, **filters):
        return [item["id"] for item in site.list_items(collection, **filters)]

    assert list_ids("alarms") == list_ids("alarms", kind="drone") == [2, 1]
    assert (
        list_ids("alarms", camera=camera_name)
        == list_ids("alarms", area="North")
        == list_ids("alarms", state="ongoing")
        == [2]
    )
    assert list_ids("alarms", state="cleared") == list_ids("alarms", until=get_time_at(50).isoformat()) == [1]
    assert list_ids("alarms", since=get_time_at(50).isoformat()) == [2]
    assert list_ids("alarms", acknowledged=True) == list_ids("alarms", kind="drill") == []
    assert list_ids("detections", camera=camera_name) == list_ids("detections", track=2) == [3, 2]
    assert list_ids("detections", label="bird") == list_ids("detections", confirmed=False) == [2]
    assert list_ids("detections", since=get_time_at(5).isoformat(), until=get_time_at(100).isoformat()) == [2]
    assert list_ids("detections", alarm_id=2) == [3]


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [
        ("alarms/7", 404),
        ("snapshots/7.jpg", 404),
        ("detections?alarm_id=7", 404),
        ("alarms/" + "9" * 30, 422),
        ("alarms?limit=1001", 422),
        ("alarms?cursor=nonsense", 422),
        ("alarms?cursor=99999999999999999-1", 200),
        ("alarms?camera=%00", 422),
        ("audit?since=2027-01-02T03:00:00", 422),
        ("detections?until=0001-01-01T00:00:00%2B10:00", 200),
        ("tracks?since=9999-12-31T23:59:59-10:00", 200),
        ("alarms?since=2027", 422),
    ],
)
def test_edge_case_requests_return_expected_status(site, path, expected_status):
    # Java's HTTP client lists text/html in its default Accept header.
    response = site.api.get(f"/api/v1/{path}", headers={"Accept": "text/html, */*"})
    assert response.status_code == expected_status
    if expected_status != 200:
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == expected_status
        assert isinstance(response.json()["detail"], str)


@pytest.mark.parametrize(
    ("body", "expected_status"),
    [
        (b'{"note": "%s"}' % (b"x" * 1001), 422),
        (b'{"notes": "misspelt"}', 422),
        (b'{"note": "\\ud800"}', 422),
        (b'{"note": NaN}', 422),
        (b"{", 422),
        (b" " * 70_000, 413),
    ],
    ids=["long note", "unknown key", "lone surrogate", "NaN", "invalid JSON", "too large"],
)
def test_invalid_body_does_not_acknowledge_alarm(site, body, expected_status):
    site.replay_events(make_event(0))
    headers = {"Content-Type": "application/json"}
    assert (
        site.api.post("/api/v1/alarms/1/acknowledge", content=body, headers=headers).status_code
        == expected_status
    )
    assert site.list_items("alarms", acknowledged=True) == []


def test_camera_list_omits_camera_absent_from_latest_heartbeat(site):
    site.ingest_messages(make_heartbeat("Gate", "Roof"), make_heartbeat("Roof"))
    assert [camera["name"] for camera in site.list_items("cameras")] == ["Roof"]


def test_health_check_fails_without_broker(site):
    response = site.create_browser_client().get("/healthz")
    assert response.status_code == 503
    assert "broker" in response.json()["problems"][0]


def test_unsupported_content_type_error_names_expected_type(site):
    site.replay_events(make_event(0))
    form_headers = {"Content-Type": "application/x-www-form-urlencoded"}  # The default of `curl -d`.
    response = site.api.post("/api/v1/alarms/1/acknowledge", content='{"note": "Seen"}', headers=form_headers)
    assert (response.status_code, "application/json" in response.json()["detail"]) == (415, True)


def test_validation_error_names_field_in_detail_and_errors(site):
    problem = site.api.patch("/api/v1/site", json={"alarm_days": 0}).json()
    assert problem["detail"].startswith("alarm_days: ")
    assert [error["loc"] for error in problem["errors"]] == [["body", "alarm_days"]]
    assert "alarm_days" in site.api.patch("/api/v1/site", json={"alarm_days": True}).json()["detail"]
    assert assert_success(site.api.get("/api/v1/site"))["alarm_days"] is None


def test_unhandled_exception_returns_problem_details_without_exception_text(site, monkeypatch):
    monkeypatch.setattr("workstation.api.alarms.get_alarm_or_raise", lambda *_: {}["a secret"])
    client = TestClient(site.app, headers=site.api.headers, raise_server_exceptions=False)
    response = client.get("/api/v1/alarms/1")
    assert (response.json()["status"], "secret" in response.text) == (500, False)


def test_camera_area_node_and_drill_routes_return_current_state(site):
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    site.ingest_messages(make_heartbeat("Yard", state="covered", reason="dark"), node="pole")
    assert [
        camera["name"] for camera in site.list_items("cameras", state="online", node="mast", area="Roof")
    ] == ["Roof"]
    assert assert_success(site.api.get("/api/v1/cameras/3")) == site.list_items("cameras", state="covered")[0]
    assert site.list_items("areas")[0] == {"id": 1, "name": "Gate", "cameras": ["Gate"]}
    assert site.api.get("/api/v1/cameras/1/drill").status_code == 404
    site.post_json("cameras/1/drill")
    assert assert_success(site.api.get("/api/v1/cameras/1/drill"))["state"] == "waiting"
    assert_success(site.api.delete("/api/v1/nodes/2"))
    assert [(node["name"], node["heard"]) for node in site.list_items("nodes")] == [("mast", True)]
    assert site.api.get("/api/v1/cameras/3").status_code == 404


def test_evidence_route_lists_alarm_snapshots(site):
    site.replay_events(make_event(0), make_event(1, drone_count=2))
    file_contents = [
        site.api.get(evidence["url"]).content for evidence in site.list_items("alarms/1/evidence")
    ]
    assert file_contents == [make_jpeg(0), make_jpeg(1)]
