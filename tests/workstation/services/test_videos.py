"""Clips that name their camera and time: their alarms, their retention, and requests for recordings."""

import json
from datetime import datetime
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from shared.errors import UserError
from shared.requests import RecordingResult
from tests.support.messages import START_TIME, get_time_at, make_event
from tests.support.messages import make_heartbeat as make_unversioned_heartbeat
from tests.support.videos import make_video_chunks
from tests.support.workstation import assert_success, on_both_databases
from tests.workstation.services.test_evidence import read_archive_members
from workstation.db.models.alarms import Alarm
from workstation.db.models.evidence import Clip
from workstation.services.evidence.file_store import DiskUsage, EvidenceStore
from workstation.services.retention.sweep import RetentionEnforcer
from workstation.workers.node_requests import ReplyTimeoutError
from workstation.workers.recordings import RecordingCompletionWorker

DAY_SECONDS = 86_400


def make_heartbeat(camera="Gate"):
    return make_unversioned_heartbeat(camera, uid=camera.lower()).model_copy(update={"version": "0.2.0"})


def make_gate_event(*offsets_seconds, camera="Gate", **fields):
    return make_event(*offsets_seconds, camera=camera, camera_uid=camera.lower(), **fields)


def ingest_video(site, start_seconds, seconds=15, node="mast", **fields):
    """Ingest a clip whose content is its start time."""
    chunks = make_video_chunks(
        b"%d" % start_seconds, start=get_time_at(start_seconds), seconds=seconds, **fields
    )
    assert site.ingest_messages(*chunks, node=node).committed == [chunk.id for chunk in chunks]


def get_offset(text):
    return (datetime.fromisoformat(text) - START_TIME).total_seconds()


def list_video_spans(site, alarm_id=1):
    videos = [item["video"] for item in site.list_items(f"alarms/{alarm_id}/evidence") if item["video"]]
    return [
        (video["camera"], get_offset(video["started_at"]), get_offset(video["ended_at"])) for video in videos
    ]


def read_alarm_clip(site, alarm_id=1):
    return site.api.get(site.get_alarm(alarm_id)["clip_url"]).content


def run_retention(site, seconds):
    site.advance_clock_to(get_time_at(seconds))
    list(RetentionEnforcer(site.database, site.app_state.evidence_store).run_pass(site.now))
    with site.database.open_read_session() as session:
        return session.scalar(select(func.count(Clip.id)))


@pytest.fixture
def node(site, monkeypatch):
    """Replace the MQTT call with a node that lists its requests, and has all video unless `result` is set."""
    node = SimpleNamespace(requests=[], result=None)

    def call_action(node_name, action, parameters):
        node.requests.append(parameters)
        if isinstance(node.result, Exception):
            raise node.result
        return node.result or RecordingResult(start=parameters.start, end=parameters.end)

    monkeypatch.setattr(site.app_state.ingest.node_requests, "call_action", call_action)
    site.set_policy(disk_percent=None)
    site.ingest_messages(make_heartbeat())
    return node


@on_both_databases
def test_evidence_and_export_list_each_video_of_each_camera(site):
    gate_alert, yard_alert = make_gate_event(0), make_gate_event(20, camera="Yard", area="Gate")
    site.replay_events(gate_alert, yard_alert, make_gate_event(25), make_gate_event(48))
    for start in (35, 5, -10, 50, 20, 70):
        ingest_video(site, start, alert=gate_alert)
    ingest_video(site, 10, 20, alert=yard_alert)
    expected_spans = [
        ("Gate", -10, 5),
        ("Gate", 5, 20),
        ("Yard", 10, 30),
        ("Gate", 20, 35),
        ("Gate", 35, 50),
        ("Gate", 50, 65),
    ]
    assert list_video_spans(site) == expected_spans
    assert (site.get_alarm()["snapshot"]["camera"], read_alarm_clip(site)) == ("Yard", b"10")
    members = read_archive_members(site.api.get("/api/v1/alarms/1/export.zip"))
    clips = [file for file in json.loads(members["manifest.json"])["files"] if file["kind"] == "clip"]
    assert [
        (clip["camera"], get_offset(clip["started_at"]), get_offset(clip["ended_at"])) for clip in clips
    ] == expected_spans
    assert not any(clip["is_time_estimated"] for clip in clips)


def test_video_takes_the_clock_correction_of_its_alert(site):
    alert = make_gate_event(0, start=get_time_at(-3600))
    site.ingest_messages(alert, clock_offset_seconds=-3600)
    site.now = get_time_at(500)  # By now the node's clock has been set.
    ingest_video(site, -3610, alert=alert)
    assert list_video_spans(site) == [("Gate", -10, 5)]


def test_video_that_precedes_its_alert_is_attached(site):
    site.ingest_messages(make_heartbeat())
    alert = make_gate_event(0)
    ingest_video(site, -10, alert=alert)
    site.ingest_messages(alert)
    assert read_alarm_clip(site) == b"-10"


def test_reopened_alarm_shows_the_video_of_its_new_drone(site):
    site.replay_events(alert := make_gate_event(0))
    ingest_video(site, -10, alert=alert)
    site.post_json("alarms/1/close", outcome="bird")
    site.replay_events(*(make_gate_event(second, track_prefix="new") for second in (19, 20, 21, 22)))
    assert site.get_alarm()["clip_url"] is None
    for start in (5, 20):
        ingest_video(site, start, alert=alert)
    assert read_alarm_clip(site) == b"20"


@on_both_databases
def test_shared_video_is_deleted_with_its_last_alarm(site):
    site.set_policy(alarm_days=30, detection_days=7)
    site.replay_events(alert := make_gate_event(0), make_gate_event(1, suppressed=True, track_prefix="other"))
    for start in (-10, 5, 500):
        ingest_video(site, start, alert=alert)
    assert list_video_spans(site, 1) == list_video_spans(site, 2) == [("Gate", -10, 5), ("Gate", 5, 20)]
    site.post_json("alarms/1/close", outcome="drone")
    assert_success(site.api.put("/api/v1/alarms/1/keep", json={"keep": True}))
    site.advance_clock_to(get_time_at(60))
    assert run_retention(site, 40 * DAY_SECONDS) == 2
    assert site.api.get("/api/v1/alarms/2").status_code == 404
    assert_success(site.api.put("/api/v1/alarms/1/keep", json={"keep": False}))
    assert run_retention(site, 42 * DAY_SECONDS) == 0


def test_video_of_alarm_that_lasts_hours_keeps_its_ends_and_samples(site):
    alert = make_gate_event(0)
    site.replay_events(alert)
    starts = [-10, 3000, *range(3990, 4200, 30), 9000]
    for start in starts:
        ingest_video(site, start, 30, alert=alert)
    with site.database.begin_write_transaction() as session:
        session.get_one(Alarm, 1).last_seen_at = get_time_at(10_000)
    run_retention(site, 10_100)
    assert [start for _, start, _ in list_video_spans(site)] == [-10, 3000, 4080, 9000]
    assert len(site.list_items("audit", action="alarm.thinned")) == 1


def request_recording(client, **body):
    return client.post("/api/v1/cameras/1/recordings", json=body)


def test_requested_recording_is_audited_transferred_and_expires(site, node):
    site.set_policy(detection_days=7)
    recording = assert_success(request_recording(site.create_key_client("operator", "Ana")))
    assert (get_offset(recording["start"]), get_offset(recording["end"])) == (-600, 0)
    (entry,) = site.list_items("audit", action="recording.requested")
    assert entry["actor"] == "Ana" and entry["detail"].startswith("Gate, ")

    def get_state():
        return assert_success(site.api.get("/api/v1/recordings/1"))["state"]

    ingest_video(site, -601, request=node.requests[0].id)
    assert get_state() == "transferring"
    site.now = get_time_at(700)
    assert get_state() == "stalled"
    ingest_video(site, -14, request=node.requests[0].id)
    ingest_video(site, -14, request="unknown")
    ingest_video(site, -14, request=node.requests[0].id, node="other")
    assert get_state() == "complete"
    assert [len(item["videos"]) for item in site.list_items("cameras/1/recordings")] == [2]
    assert (run_retention(site, 6 * DAY_SECONDS), run_retention(site, 8 * DAY_SECONDS)) == (2, 0)


def test_recording_requested_for_alarm_is_its_evidence(site, node):
    site.set_policy(detection_days=7)
    site.replay_events(make_gate_event(0))
    assert_success(request_recording(site.api, alarm_id=1))
    assert_success(request_recording(site.api, minutes=1))
    ingest_video(site, -600, request=node.requests[0].id)
    ingest_video(site, -10, request=node.requests[1].id)
    assert list_video_spans(site) == [("Gate", -600, -585)]
    assert run_retention(site, 8 * DAY_SECONDS) == 1


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ({"start": "2027-01-02T03:00:01Z"}, "future"),
        ({"start": "2027-01-02T01:00:00Z", "end": "2027-01-02T02:00:01Z"}, "60 minutes"),
        ({"start": "2027-01-02T02:00:00Z", "end": "2027-01-02T01:00:00Z"}, "must follow"),
        ({"end": "0001-01-01T00:00:00+10:00"}, "year 1"),
        ({"alarm_id": 9}, "no such alarm"),
    ],
)
def test_invalid_range_is_rejected(site, node, body, expected_text):
    response = request_recording(site.api, **body)
    assert response.is_client_error and expected_text in response.text
    assert not node.requests


def test_request_fails_with_its_cause(site, node):
    assert request_recording(site.create_key_client("integrator")).status_code == 403
    node.result = UserError("The node is busy")
    assert "busy" in request_recording(site.api).text
    assert site.list_items("cameras/1/recordings") == []
    node.result = RecordingResult()
    assert "has no video of Gate" in request_recording(site.api).text
    site.now = get_time_at(60)
    assert "offline" in request_recording(site.api).text
    site.ingest_messages(make_unversioned_heartbeat("Gate"))
    assert "upgrade" in request_recording(site.api).text


def run_worker(site):
    node_requests, evidence_store = site.app_state.ingest.node_requests, site.app_state.evidence_store
    RecordingCompletionWorker(
        site.database, evidence_store, node_requests, lambda: site.now
    ).send_due_requests()


def clear_two_camera_alarm(site):
    site.replay_events(
        *(make_gate_event(second) for second in (0, 20)),
        make_gate_event(30, camera="Yard", area="Gate", track_prefix="yard"),
        make_gate_event(48),
    )
    site.advance_clock_to(get_time_at(90))


def test_each_camera_is_asked_once_for_the_time_that_only_others_saw(site, node):
    clear_two_camera_alarm(site)
    run_worker(site)
    assert not node.requests  # The node is offline.
    site.ingest_messages(make_heartbeat("Yard"))
    run_worker(site)
    run_worker(site)
    assert [(request.camera_uid, request.start, request.end) for request in node.requests] == [
        ("yard", get_time_at(-10), get_time_at(20)),
        ("yard", get_time_at(40), get_time_at(58)),
    ]
    ingest_video(site, -10, camera_uid="yard", request=node.requests[0].id)
    assert list_video_spans(site) == [("Yard", -10, 5)]


def test_automatic_request_waits_for_disk_space(site, node, monkeypatch):
    monkeypatch.setattr(EvidenceStore, "get_disk_usage", lambda _: DiskUsage(91, 9))
    clear_two_camera_alarm(site)
    site.ingest_messages(make_heartbeat("Yard"))
    for disk_percent, expected_count in ((90, 0), (95, 2)):
        site.set_policy(disk_percent=disk_percent)
        run_worker(site)
        assert len(node.requests) == expected_count


@on_both_databases
def test_unanswered_request_keeps_its_video_and_is_repeated_with_its_id(site, node):
    clear_two_camera_alarm(site)
    site.ingest_messages(make_heartbeat("Yard"))
    node.result = ReplyTimeoutError("Node mast did not reply")
    assert assert_success(request_recording(site.api))["state"] == "transferring"
    run_worker(site)
    run_worker(site)
    request_ids = sorted(request.id for request in node.requests)
    assert len(request_ids) == 3
    ingest_video(site, -10, camera_uid="yard", request=node.requests[1].id)
    assert list_video_spans(site) == [("Yard", -10, 5)]

    site.now, node.requests, node.result = get_time_at(110), [], RecordingResult()
    site.ingest_messages(make_heartbeat("Yard"))
    run_worker(site)
    run_worker(site)
    assert sorted(request.id for request in node.requests) == request_ids
    assert assert_success(site.api.get("/api/v1/recordings/1"))["state"] == "unavailable"


@pytest.mark.parametrize(("excess_bytes", "is_alarm_kept"), [(4, True), (5, False)])
def test_requested_video_causes_no_early_deletion_of_an_alarm(
    site, node, monkeypatch, excess_bytes, is_alarm_kept
):
    site.replay_events(make_gate_event(0))
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(60))
    site.now = get_time_at(3 * DAY_SECONDS)
    site.ingest_messages(make_heartbeat())
    assert_success(request_recording(site.api, end=START_TIME.isoformat()))
    ingest_video(site, -600, request=node.requests[0].id)  # 4 bytes
    site.set_policy(disk_percent=90, alarm_days_when_full=1)
    monkeypatch.setattr(
        EvidenceStore, "get_disk_usage", lambda _: DiskUsage(90 + excess_bytes, 10 - excess_bytes)
    )
    run_retention(site, 3 * DAY_SECONDS)
    assert site.api.get("/api/v1/alarms/1").is_success == is_alarm_kept


def test_recordings_page_prefills_the_time_before_an_alarm(site, node):
    site.set_policy(time_zone="Europe/Paris")
    site.replay_events(make_gate_event(0))
    assert_success(request_recording(site.api, end="2027-01-02T04:00:00", alarm_id=1))
    assert node.requests[0].end == START_TIME
    ingest_video(site, -600, request=node.requests[0].id)
    html = site.create_logged_in_client("operator").get("/cameras/1/recordings?alarm_id=1").text
    assert 'value="2027-01-02T04:00:00"' in html and "/api/v1/clips/1.mp4" in html
