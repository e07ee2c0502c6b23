"""Tests of naming aircraft from ADS-B, from a node's events to the alarms."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy.exc import SQLAlchemyError

from tests.support.air_traffic import (
    AIRLINER,
    CAMERA,
    AirTrafficFixture,
    SimulatedTrack,
    make_crossing_drone,
    switch_objects,
)
from tests.support.messages import get_time_at
from tests.support.workstation import (
    WorkstationFixture,
    assert_success,
    make_database_read_only,
    on_both_databases,
)
from workstation.settings import Settings

AIRLINER_TRACK = SimulatedTrack.from_aircraft(AIRLINER, end=6)
HOVERING_TRACK = SimulatedTrack(lambda _: (np.array([45, 110, 30]), 0.5))
CROSSING_VELOCITY = (-3, 0, 0)


@pytest.fixture
def traffic(site):
    return AirTrafficFixture(site)


@pytest.fixture(scope="module")
def module_traffic(tmp_path_factory, migrated_sqlite_file):
    shutil.copy(migrated_sqlite_file, data_directory := tmp_path_factory.mktemp("traffic"))
    site = WorkstationFixture(Settings(data_dir=data_directory, database_url=None))
    yield AirTrafficFixture(site)
    site.database.close()


@pytest.fixture
def shared_traffic(module_traffic):
    """For tests that only run scenes, which are independent."""
    module_traffic.rng = np.random.default_rng(0)
    return module_traffic


@on_both_databases
def test_airliner_is_named_recorded_and_silent(site, traffic):
    traffic.place_camera(CAMERA, heading_error=1.5, tilt_error=-1)
    traffic.run_scene([AIRLINER], [AIRLINER_TRACK], hidden_latency=2)
    assert traffic.list_alarms() == []
    (alarm,) = traffic.list_alarms(suppressed=True)
    assert (alarm["suppressed_by"], alarm["reason"]) == (
        "aircraft",
        "Agrees with the ADS-B reports of SIM123 (ICAO 400ABC)",
    )
    assert alarm["snapshot_url"] and not any(item["confirmed"] for item in site.list_items("detections"))
    (aircraft,) = assert_success(site.api.get("/api/v1/airspace"))["aircraft"]
    assert (aircraft["flight"], aircraft["seen_by"]) == ("SIM123", ["Gate"])
    browser = site.create_logged_in_client()
    assert "named-aircraft" in browser.get("/map").text
    assert all("Known aircraft" in browser.get(path).text for path in ("/", f"/alarms/{alarm['id']}"))


def test_disabled_receiver_silences_no_track(site, traffic):
    assert_success(site.api.patch(f"/api/v1/receivers/{traffic.receiver_id}", json={"enabled": False}))
    traffic.run_scene([AIRLINER], [AIRLINER_TRACK])
    assert (len(traffic.list_alarms()), traffic.list_alarms(suppressed=True)) == (1, [])


def test_track_that_differs_in_one_property_sounds_at_once(shared_traffic):
    changes_by_property = {
        "bearing": {"position": AIRLINER.position + np.array([900, 0, 0])},
        "elevation": {"position": AIRLINER.position + np.array([0, 0, 400])},
        "speed": {"speed": 120},
        "direction": {"course": 270},
        "size": {"category": "A1"},
        "drone with a transponder": {"category": "B6"},
    }
    track = replace(AIRLINER_TRACK, confirmed_at=3.2, end=4)
    for name, changes in changes_by_property.items():
        shared_traffic.run_scene([replace(AIRLINER, **changes)], [track])
        assert shared_traffic.get_alarm_time() == pytest.approx(3.2), name


def test_drone_that_crosses_a_named_aircraft_sounds_alone(shared_traffic):
    drone = make_crossing_drone(AIRLINER, crossing_time=4, velocity=CROSSING_VELOCITY)
    shared_traffic.run_scene(
        [AIRLINER], [AIRLINER_TRACK, SimulatedTrack(drone, start=3, end=6, confirmed_at=4)]
    )
    (alarm,) = shared_traffic.list_alarms()
    assert (shared_traffic.get_alarm_time(), alarm["drone_count"]) == (4, 1)
    assert (
        len(shared_traffic.site.api.get(f"/api/v1/alarms/{alarm['id']}/whereabouts").json()["bearings"]) == 1
    )


def test_named_track_sounds_when_it_stops_agreeing_and_is_never_silenced_again(shared_traffic):
    drone = make_crossing_drone(AIRLINER, crossing_time=4, velocity=CROSSING_VELOCITY)
    path = switch_objects(
        switch_objects(AIRLINER_TRACK.get_state_at, drone, 4), AIRLINER_TRACK.get_state_at, 5
    )
    shared_traffic.run_scene([AIRLINER], [SimulatedTrack(path, end=13)])
    (alarm,) = shared_traffic.list_alarms()
    assert 4 < shared_traffic.get_alarm_time() <= 5.2 and "SIM123" in alarm["reason"]
    assert shared_traffic.site.list_items("detections", limit=1)[0]["confirmed"]


def test_named_track_that_ends_at_its_confirmation_sounds(shared_traffic):
    shared_traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, confirmed_at=4, end=4)])
    assert shared_traffic.get_alarm_time() == 8.5


def test_named_track_gives_no_advisory(shared_traffic):
    track = replace(AIRLINER_TRACK, end=5, confirmed_at=math.inf, unidentified_at=4)
    shared_traffic.run_scene([AIRLINER], [track])
    assert shared_traffic.site.list_items("advisories") == []
    shared_traffic.run_scene([], [track])
    assert len(shared_traffic.site.list_items("advisories")) == 1


def test_named_track_sounds_when_the_feed_is_stale(shared_traffic):
    shared_traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=12)], feed_end=4)
    assert 8 < shared_traffic.get_alarm_time() <= 11


def test_two_tracks_that_agree_with_one_aircraft_both_sound(shared_traffic):
    drone = make_crossing_drone(AIRLINER, crossing_time=0, velocity=None)
    shared_traffic.run_scene([AIRLINER], [AIRLINER_TRACK, SimulatedTrack(drone, end=6)])
    assert shared_traffic.get_alarm_time() < 5 and shared_traffic.list_alarms()[0]["drone_count"] == 2


def test_track_that_drifts_slowly_from_the_aircraft_sounds(shared_traffic):
    for changes in ({"climb_rate": 10}, {"speed": 93}):
        track = SimulatedTrack.from_aircraft(replace(AIRLINER, **changes), end=6)
        shared_traffic.run_scene([AIRLINER], [track], until_alarm=True)
        assert shared_traffic.get_alarm_time() < 7, changes


def test_hovering_drone_sounds_in_front_of_an_approaching_aircraft(shared_traffic):
    approaching = replace(AIRLINER, position=np.array([0.0, 4000, 406]), course=180, climb_rate=-8)
    drone = make_crossing_drone(approaching, crossing_time=0, velocity=(0, 0, 0))
    shared_traffic.run_scene([approaching], [SimulatedTrack(drone, end=6)])
    assert shared_traffic.get_alarm_time() < 5


@on_both_databases
def test_held_track_that_ends_sounds_after_a_restart(site, traffic, monkeypatch):
    monkeypatch.setattr(traffic, "_has_held_track", lambda: False)
    traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=1)])
    assert traffic.list_alarms() == []
    site.database.close()
    monkeypatch.setattr(WorkstationFixture, "create_key_client", lambda *_, **__: site.api)
    restarted_site = WorkstationFixture(site.settings)
    restarted_site.advance_clock_to(get_time_at(4.5, traffic.start_time))
    restarted_site.database.close()
    (alarm,) = traffic.list_alarms()
    assert alarm["snapshot_url"] and traffic.get_alarm_time() == 4.5


@on_both_databases
def test_held_track_that_ends_sounds_while_the_database_refuses_writes(site, traffic, monkeypatch):
    monkeypatch.setattr(traffic, "_has_held_track", lambda: False)
    traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=1)])
    writer = site.message_writer
    with make_database_read_only(site):
        with pytest.raises(SQLAlchemyError) as failure:
            site.advance_clock_to(site.now)
        writer.record_failure(failure.value)
        writer.retry_unstored_alarms()
    (alarm,) = site.app_state.health_monitor.get_problems()[0].alarms
    assert (alarm.area, alarm.cameras, alarm.drone_count) == ("Yard", ["Gate"], 1)
    site.advance_clock_to(site.now)
    writer.retry_unstored_alarms()
    assert writer.unstored_alarms.list_alarms() == [] and len(traffic.list_alarms()) == 1


def test_released_track_counts_with_the_drones_of_an_authorised_flight(site, traffic):
    site.post_json("suppressions/flights", area="Yard", reason="Survey", minutes=10)
    traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=2), replace(HOVERING_TRACK, end=2)])
    assert [alarm["drone_count"] for alarm in traffic.list_alarms()] == [2]


@pytest.mark.parametrize("takeover_time", [math.inf, 3.4])
def test_events_in_reverse_order_name_only_the_aircraft(shared_traffic, takeover_time):
    drone = make_crossing_drone(AIRLINER, crossing_time=3.4, velocity=CROSSING_VELOCITY)
    path = switch_objects(AIRLINER_TRACK.get_state_at, drone, takeover_time)
    shared_traffic.run_scene([AIRLINER], [SimulatedTrack(path, end=4, confirmed_at=math.inf)])
    shared_traffic.site.ingest_messages(*reversed(shared_traffic.make_events([SimulatedTrack(path, end=6)])))
    shared_traffic.site.advance_clock_to(get_time_at(5, shared_traffic.site.now))
    assert len(shared_traffic.list_alarms()) == math.isfinite(takeover_time)


def test_released_track_stays_silent_in_an_authorised_flight(site, traffic):
    site.post_json("suppressions/flights", area="Yard", reason="Survey", minutes=10)
    traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=1)])
    assert [alarm["suppressed_by"] for alarm in traffic.list_alarms(suppressed=True)] == ["authorised"]
    assert traffic.list_alarms() == []


def test_disabled_receiver_and_unplaced_camera_silence_nothing(site, traffic):
    assert_success(site.api.delete("/api/v1/cameras/1/placement"))
    traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=1)])
    assert traffic.get_alarm_time() == 0
    traffic.place_camera(CAMERA)
    assert_success(site.api.patch("/api/v1/receivers/1", json={"enabled": False}))
    traffic.run_scene([AIRLINER], [replace(AIRLINER_TRACK, end=1)])
    assert traffic.get_alarm_time() == 0


@pytest.mark.parametrize(("heading_error", "expected_state"), [(0.5, "consistent"), (7, "misaligned")])
def test_orientation_check_measures_the_placement_error(site, traffic, heading_error, expected_state):
    traffic.place_camera(CAMERA, heading_error=heading_error, tilt_error=-1)
    assert site.list_items("orientation-checks")[0]["state"] == "unknown"
    aircraft = [
        replace(AIRLINER, address=f"40000{index}", position=np.array(position), course=course)
        for index, (position, course) in enumerate(
            [((-900, 3000, 500), 90), ((0, 3000, 1500), 270), ((900, 3000, 900), 45)]
        )
    ]
    tracks = [SimulatedTrack.from_aircraft(item, end=4, confirmed_at=math.inf) for item in aircraft]
    traffic.run_scene(aircraft, tracks, hidden_latency=2)
    (check,) = site.list_items("orientation-checks")
    assert (check["state"], check["aircraft_count"]) == (expected_state, 3)
    assert (check["heading_correction"], check["tilt_correction"]) == pytest.approx(
        (-heading_error, 1), abs=0.5
    )
    assert expected_state.capitalize() in site.create_logged_in_client().get("/receivers").text
