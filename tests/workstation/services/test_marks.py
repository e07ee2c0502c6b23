"""An alarm's marks, and the effect of a possible drop on its alarm."""

import io
import json
from datetime import datetime, timedelta
from zipfile import ZipFile

import numpy as np
import pytest

from tests.support.geolocation import (
    SITE_ORIGINS,
    MultiCameraFixture,
    SimulatedDrone,
    evaluate_position_on_route,
    make_camera_pair,
)
from tests.support.messages import START_TIME, add_drop, get_time_at, make_event
from tests.support.tracks import ScriptedTrack, make_track_events
from tests.support.workstation import on_both_databases
from workstation.services.alarms.drone_count import TimeSpan
from workstation.services.marks.hovering import TrackSample, find_hover_spans


def get_seconds(text):
    return round((datetime.fromisoformat(text) - START_TIME).total_seconds(), 1)


def list_mark_times(site, alarm_id=1):
    return [(mark["kind"], get_seconds(mark["time"])) for mark in site.list_items(f"alarms/{alarm_id}/marks")]


@on_both_databases
def test_marks_follow_one_drone_through_changes_of_track_id(site):
    site.replay_events(
        *make_track_events(
            ScriptedTrack(1, 0, 4, speed=0.05),
            ScriptedTrack(2, 4.1, 12, x=0.305, drop_times=(8,)),
            ScriptedTrack(3, 12.1, 16, x=0.305, speed=0.05),
        )
    )
    assert list_mark_times(site) == [("entered", 0), ("hovered", pytest.approx(4, abs=1)), ("drop", 8)]
    site.advance_clock_to(get_time_at(22))
    _, hover, drop, departure = site.list_items("alarms/1/marks")
    assert get_seconds(hover["end_time"]) == pytest.approx(12, abs=1)
    assert (departure["label"], get_seconds(departure["time"])) == ("Left", pytest.approx(16, abs=0.2))
    assert (drop["label"], drop["camera"], drop["box"]) == ("Possible drop", "Gate", [97.6, 60, 6, 4])
    assert [get_seconds(point["time"]) for point in drop["fall_path"]] == [8.3, 8.5]
    assert site.api.get(drop["snapshot_url"]).headers["content-type"] == "image/jpeg"
    assert drop["position"] is drop["bearing"] is drop["location"] is None


def test_drone_that_returns_enters_twice(site):
    site.replay_events(*make_track_events(ScriptedTrack(1, 0, 2), ScriptedTrack(2, 15, 17, x=0.8)))
    assert [kind for kind, _ in list_mark_times(site)] == ["entered", "left", "entered"]


def test_drone_that_another_camera_sees_moving_does_not_hover(site):
    site.replay_events(
        *make_track_events(ScriptedTrack(1, 0, 8), ScriptedTrack(1, 0, 8, speed=0.05, camera="Roof"))
    )
    assert list_mark_times(site) == [("entered", 0)]


@pytest.mark.parametrize(
    ("speed", "growth", "expected_count"), [(0, 1, 1), (1, 1, 1), (10, 1, 0), (0, 1.2, 0)]
)
def test_hover_excludes_crossing_and_approaching_drones(speed, growth, expected_count):
    samples = [
        TrackSample(
            TimeSpan(get_time_at(second), get_time_at(second + 0.8)), speed * second, 0, 10 * growth**second
        )
        for second in range(10)
    ]
    assert len(find_hover_spans(samples)) == expected_count


@on_both_databases
def test_drop_reopens_closed_alarm_once_for_two_cameras_and_duplicates(site):
    events = make_track_events(
        ScriptedTrack(1, 0, 9, drop_times=(4,)), ScriptedTrack(1, 0, 9, camera="Roof", drop_times=(4.8,))
    )
    site.replay_events(*(event for event in events if event.sent_at < get_time_at(4)))
    site.post_json("alarms/1/close", outcome="drone")
    site.replay_events(*(event for event in events if get_time_at(4) <= event.sent_at < get_time_at(5)))
    alarm = site.get_alarm()
    assert (alarm["drop_count"], get_seconds(alarm["last_drop_at"])) == (1, 4)
    assert (alarm["acknowledged_at"], alarm["reopened_by"]) == (None, "drop")
    site.post_json("alarms/1/acknowledge")
    site.replay_events(*(event for event in events if event.sent_at >= get_time_at(5)))
    site.ingest_messages(*events)
    assert site.get_alarm()["drop_count"] == 1
    assert site.get_alarm()["acknowledged_at"]
    labels = [entry["what"] for entry in site.list_items("alarms/1/timeline")]
    assert (labels.count("Possible drop"), labels.count("Reopened: possible drop")) == (2, 1)


def test_acknowledgement_of_revision_before_drop_reopens(site):
    site.replay_events(make_event(0))
    revision = site.get_alarm()["revision"]
    site.replay_events(add_drop(make_event(1)))
    assert site.list_items("feed", cursor=0)[-1]["alarm"]["drop_count"] == 1
    alarm = site.post_json("alarms/1/acknowledge", revision=revision)
    assert (alarm["acknowledged_at"], alarm["reopened_by"]) == (None, "drop")


def test_drop_survives_merge_and_wrong_node_clock(site):
    site.replay_events(make_event(0))
    site.advance_clock_to(get_time_at(50))
    site.ingest_messages(add_drop(make_event(3650)), clock_offset_seconds=3600)
    site.ingest_messages(make_event(25))
    assert (site.get_alarm(2)["merged_into"], site.get_alarm(1)["drop_count"]) == (1, 1)
    assert ("drop", 49.5) in list_mark_times(site)


def test_drop_of_suppressed_drone_is_recorded_without_sounding(site):
    site.replay_events(add_drop(make_event(0, suppressed=True)))
    alarm = site.get_alarm()
    assert (alarm["suppressed_by"], alarm["drop_count"], alarm["reopened_at"]) == ("zone", 1, None)
    assert ("drop", -0.5) in list_mark_times(site)


@pytest.mark.parametrize("clock_offsets", [(0, 0), (-1.5, 0)])
def test_drop_has_position_of_drone_at_release(site, monkeypatch, clock_offsets):
    rng, fixture = np.random.default_rng(3), MultiCameraFixture(site)
    cameras, point = make_camera_pair(rng, bearing=0)
    drone = SimulatedDrone.from_midpoint(point, rng, speed=8)
    fixture.set_noisy_poses(cameras, SITE_ORIGINS[0], rng)
    ingest_messages, event_counts = site.ingest_messages, {"West": 0, "East": 0}

    def ingest_with_drop(event, **options):
        event_counts[event.camera] += 1
        has_drop = (event.camera, event_counts[event.camera]) == ("West", 3)
        return ingest_messages(add_drop(event) if has_drop else event, **options)

    monkeypatch.setattr(site, "ingest_messages", ingest_with_drop)
    alarm_id, start_time = fixture.simulate_flights(cameras, [drone], rng, clock_offsets)
    (drop,) = (mark for mark in site.list_items(f"alarms/{alarm_id}/marks") if mark["kind"] == "drop")
    error_metres, _ = evaluate_position_on_route(drop["position"], drone.route, start_time, SITE_ORIGINS[0])
    assert error_metres < 4
    node_time = datetime.fromisoformat(drop["time"]) - timedelta(seconds=clock_offsets[0])
    assert abs(datetime.fromisoformat(drop["position"]["time"]) - node_time) < timedelta(seconds=0.1)
    assert " m up" in drop["location"]


def test_incident_export_has_marks(site):
    site.replay_events(make_event(0), add_drop(make_event(1)))
    with ZipFile(io.BytesIO(site.api.get("/api/v1/alarms/1/export.zip").content)) as archive:
        assert json.loads(archive.read("incident-1/marks.json")) == site.list_items("alarms/1/marks")
        assert "<td>Possible drop</td><td>Gate</td>" in archive.read("incident-1/report.html").decode()
