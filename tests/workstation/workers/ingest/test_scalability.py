"""Ingest cost is independent of batch size and site size, and the load from one node is bounded."""

import json
import random
from contextlib import contextmanager

import pytest
from sqlalchemy import event as sqlalchemy_event
from sqlalchemy import select

from shared.topics import get_events_topic, get_heartbeats_topic
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import on_both_databases
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Detection, Track
from workstation.services.cameras import entity_resolver
from workstation.services.cameras.commands import build_pending_commands
from workstation.services.dashboard import MAX_DASHBOARD_CAMERAS, load_dashboard_state
from workstation.services.ingest.parsing import RawMessage, parse_message


@contextmanager
def record_sqlalchemy_events(target, event_name):
    calls = []

    def record_call(*_):
        calls.append(event_name)

    sqlalchemy_event.listen(target, event_name, record_call)
    yield calls
    sqlalchemy_event.remove(target, event_name, record_call)


def test_statement_count_is_independent_of_batch_size(site):
    site.ingest_messages(make_heartbeat(*"ABCDE"))
    statement_counts = []
    for camera_names in ("A", "ABCDE" * 10):
        with record_sqlalchemy_events(site.database.write_engine, "before_cursor_execute") as statements:
            site.ingest_messages(*(make_event(0, drone_count=0, camera=name) for name in camera_names))
        statement_counts.append(len(statements))
    assert statement_counts[0] == statement_counts[1] < 8


@on_both_databases
def test_stored_data_is_independent_of_batching_and_duplicates(site):
    rng = random.Random(0)
    events = [
        make_event(
            second,
            second + 0.25,
            drone_count=rng.choice([0, 0, 3, 70]),
            camera=rng.choice("AB"),
            snapshot=False,
        )
        for second in rng.sample(range(60), 20)
    ]
    deliveries = rng.sample(events * 2, 40)
    site.now = get_time_at(61)
    while batch := [deliveries.pop() for _ in range(min(len(deliveries), rng.randint(1, 15)))]:
        assert site.ingest_messages(*batch).committed == [event.id for event in batch]

    expected_detections = sorted(
        (event.camera, track.id, detection.time, detection.box, detection.score, detection.confirmed)
        for event in events
        for track in event.tracks
        for detection in track.detections
    )
    with site.database.open_read_session() as session:
        rows = session.execute(select(Detection, Track).join_from(Detection, Track)).all()
        assert expected_detections == sorted(
            (
                detection.camera.name,
                track.uid,
                detection.time,
                (detection.left, detection.top, detection.width, detection.height),
                detection.score,
                detection.confirmed,
            )
            for detection, track in rows
        )
        assert session.scalars(
            select(Detection.id).filter_by(time=expected_detections[0][2])
        ).all()  # The bulk insert uses the ORM's timestamp format.
    for track in {track for _, track in rows}:
        track_detections = [detection for detection, row_track in rows if row_track is track]
        assert (track.started_at, track.last_seen_at) == (
            min(detection.time for detection in track_detections),
            max(detection.time for detection in track_detections),
        )
        assert track.confirmed_at == min(
            (detection.time for detection in track_detections if detection.confirmed), default=None
        )


@on_both_databases
def test_timers_commands_and_dashboard_load_only_relevant_cameras(site):
    for node_index in range(3):
        site.ingest_messages(
            make_heartbeat(*(f"Camera {node_index} {index}" for index in range(50))), node=f"mast{node_index}"
        )
    site.ingest_messages(make_heartbeat("Y", state="offline"), make_event(0, camera="Z"), node="last")
    with (
        record_sqlalchemy_events(Camera, "load") as camera_loads,
        site.database.open_read_session() as session,
    ):
        site.advance_clock_to(get_time_at(1))
        assert build_pending_commands(session, requested_widths={}, now=site.now) == []
        assert len(camera_loads) < 5
        dashboard = load_dashboard_state(session, health_problems=[], now=site.now)
    assert (len(dashboard.cameras), dashboard.camera_count) == (MAX_DASHBOARD_CAMERAS, 151)
    assert "150 of 151 cameras watching" in dashboard.banner.detail
    assert dashboard.cameras[-1].name == "Y"
    assert "87 more cameras" in site.create_logged_in_client().get("/").text


def test_new_cameras_and_areas_are_limited_per_node_and_day(site, monkeypatch):
    monkeypatch.setattr(entity_resolver, "MAX_NEW_ENTITIES_PER_DAY", 4)
    events = [make_event(0, camera=name) for name in "ABCA"]
    receipt = site.ingest_messages(*events, make_heartbeat("A", "B", "D"))
    assert receipt.committed == [events[index].id for index in (0, 1, 3)]
    assert [(rejection.id, "new cameras and areas" in rejection.reason) for rejection in receipt.refused] == [
        (events[2].id, True)
    ]
    assert [camera["name"] for camera in site.list_items("cameras")] == ["A", "B"]
    assert site.ingest_messages(make_event(0, camera="C"), node="other").committed
    site.now = get_time_at(86_400)
    assert site.ingest_messages(events[2]).committed


def test_alarm_count_per_event_is_bounded(site):
    site.now = get_time_at(5000)
    site.ingest_messages(make_event(*range(100, 5001, 100)))
    assert [alarm["state"] for alarm in site.list_items("alarms")] == [
        "ongoing",
        "cleared",
        "cleared",
        "cleared",
    ]
    assert len(site.list_items("detections")) == 50


@pytest.mark.parametrize("message", [make_event(0), make_heartbeat("Gate")], ids=["event", "heartbeat"])
def test_unknown_fields_are_accepted_at_every_depth(site, message):
    extended_message = json.loads(message.encode(), object_hook=lambda fields: fields | {"unknown_field": 1})
    topic = get_events_topic("mast") if "id" in extended_message else get_heartbeats_topic("mast")
    site.message_writer.write_messages([RawMessage(topic, json.dumps(extended_message).encode(), site.now)])
    assert [camera["name"] for camera in site.list_items("cameras")] == ["Gate"]
    assert len(site.list_items("alarms")) == ("id" in extended_message)


def test_heartbeat_with_too_many_values_is_rejected_before_parsing():
    labels = dict.fromkeys(map(str, range(30_000)), "many")
    payload = json.dumps({"cameras": [{"in_view": labels}]}).encode()
    assert (
        "over 20,000 values"
        in parse_message(RawMessage(get_heartbeats_topic("mast"), payload, get_time_at(0))).reason
    )
