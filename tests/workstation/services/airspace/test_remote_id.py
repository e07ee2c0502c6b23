"""Tests of Remote ID on alarms and in authorised flights."""

from dataclasses import replace

import numpy as np
import pymap3d
import pytest

from tests.support.air_traffic import ORIGIN, AirTrafficFixture, SimulatedTrack
from tests.support.messages import get_time_at
from tests.support.workstation import assert_success, on_both_databases
from workstation.db.models.airspace import AirspaceReport, Receiver
from workstation.services.airspace import reports
from workstation.services.receivers.feed import PollResult
from workstation.services.receivers.health import record_poll_result
from workstation.workers.receivers import update_alarm_remote_ids

SERIAL_NUMBER = "1581F5FJD239C00A1B2C"
POSITION, ELSEWHERE = (-20, 100, 30), (45, 110, 30)
DRONE = SimulatedTrack(lambda _: (np.array(POSITION), 0.5), end=6)
OTHER_DRONE = SimulatedTrack(lambda _: (np.array(ELSEWHERE), 0.5), end=6)


@pytest.fixture
def run_flight(site):
    """Return a function that flies `tracks` while `positions` are broadcast, and returns the alarms."""
    traffic = AirTrafficFixture(site)
    source = {"kind": "remote_id", "host": "broker.invalid", "port": 8883}
    receiver_id = site.post_json("receivers", name="Mast", source=source)["id"]

    def make_report(serial_number, position):
        latitude, longitude, _ = map(float, pymap3d.enu2geodetic(*position, *ORIGIN, 0))
        fields = {"height": position[2], "speed": 0, "pilot_latitude": 51.499, "pilot_longitude": -0.121}
        return AirspaceReport(
            kind="remote_id",
            time=site.now,
            identifier=serial_number,
            latitude=latitude,
            longitude=longitude,
            **fields,
        )

    def fly_tracks(tracks, positions, is_receiver_working=True):
        traffic.start_time = get_time_at(60, site.now)
        site.advance_clock_to(traffic.start_time)
        for event in traffic.make_events(tracks):
            site.now = event.sent_at
            result = PollResult(is_receiver_working, "", [make_report(*item) for item in positions.items()])
            with site.database.begin_write_transaction() as session:
                record_poll_result(session, session.get(Receiver, receiver_id), result, site.now)
            site.ingest_messages(event)
            update_alarm_remote_ids(site.database, lambda: site.now)
        return traffic.list_alarms()

    return fly_tracks


@on_both_databases
def test_broadcast_is_shown_and_silences_nothing(site, run_flight):
    (alarm,) = run_flight([DRONE], {"<B>OTHER": ELSEWHERE, SERIAL_NUMBER: POSITION})
    matched, unmatched = alarm["remote_id"]["broadcasts"]
    assert (alarm["remote_id"]["state"], matched["serial_number"]) == ("identified", SERIAL_NUMBER)
    assert (matched["tracks"], matched["pilot_latitude"], unmatched["tracks"]) == ([1], 51.499, [])
    browser = site.create_logged_in_client()
    for path in ("/map", f"/alarms/{alarm['id']}"):
        page = browser.get(path).text
        assert f"Pilot of {SERIAL_NUMBER}" in page and "51.499000, -0.121000" in page and "<B>" not in page
    changes = site.api.get("/api/v1/feed", params={"cursor": "0"}).json()["items"]
    (update,) = [change for change in changes if change["what"] == "updated"]
    assert update["alarm"]["remote_id"]["state"] == "identified"


def test_drone_without_a_broadcast_is_flagged(site, run_flight):
    browser = site.create_logged_in_client()
    for tracks, positions, is_receiver_working, expected_state in (
        ([replace(DRONE, end=3)], {}, True, "unknown"),
        ([DRONE], {}, False, "unknown"),
        ([DRONE], {}, True, "not_broadcasting"),
        ([DRONE], {SERIAL_NUMBER: ELSEWHERE}, True, "not_broadcasting"),
        ([DRONE], {SERIAL_NUMBER: (-400, 2000, 486)}, True, "not_broadcasting"),
        ([DRONE, OTHER_DRONE], {SERIAL_NUMBER: POSITION}, True, "not_broadcasting"),
    ):
        (alarm,) = run_flight(tracks, positions, is_receiver_working)
        assert alarm["remote_id"]["state"] == expected_state, positions
        assert ("No Remote ID" in browser.get("/").text) == (expected_state != "unknown")


@pytest.mark.parametrize("is_placed", [True, False])
def test_flight_with_a_serial_number_covers_only_that_drone(site, run_flight, is_placed):
    if not is_placed:
        assert_success(site.api.delete("/api/v1/cameras/1/placement"))
    flight = {"area": "Yard", "reason": "Survey", "minutes": 15, "drone_count": 2}
    window = site.post_json("suppressions/flights", **flight, serial_numbers=[SERIAL_NUMBER.lower()])
    assert window["serial_numbers"] == [SERIAL_NUMBER]
    drone, other_drone = replace(DRONE, end=1), replace(OTHER_DRONE, end=1)
    assert run_flight([drone], {SERIAL_NUMBER: POSITION}) == []
    assert run_flight([drone], {})
    (alarm,) = run_flight([drone], {"OTHER": POSITION})
    assert alarm["remote_id"]["state"] == ("identified" if is_placed else "unverified")
    assert run_flight([drone, other_drone], {SERIAL_NUMBER: POSITION})
    assert bool(run_flight([other_drone], {SERIAL_NUMBER: POSITION})) == is_placed
    site.now = get_time_at(900, site.now)
    assert run_flight([drone], {SERIAL_NUMBER: POSITION})


def test_flood_of_broadcasts_is_limited_and_spares_the_authorised_drone(site, run_flight, monkeypatch):
    monkeypatch.setattr(reports, "MAX_LISTED_REPORTS", 2)
    flight = {"area": "Yard", "reason": "Survey", "minutes": 15, "serial_numbers": [SERIAL_NUMBER]}
    site.post_json("suppressions/flights", **flight)
    positions = dict.fromkeys("012", ELSEWHERE) | {SERIAL_NUMBER: POSITION}
    assert run_flight([replace(DRONE, end=0)], positions) == []
    assert len(assert_success(site.api.get("/api/v1/airspace"))["drones"]) == 2


def test_serial_numbers_are_refused_without_a_receiver(site):
    AirTrafficFixture(site)
    flight = {"area": "Yard", "reason": "Survey", "minutes": 15, "serial_numbers": [SERIAL_NUMBER]}
    assert "Remote ID receiver" in site.api.post("/api/v1/suppressions/flights", json=flight).json()["detail"]
