"""Measure how many simulated aircraft are named, and whether any simulated drone is silenced by one.

Tracks and ADS-B documents pass through ingest and SQLite on a simulated clock. Nothing is rendered or timed.
"""

import argparse
import math
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import select

from tests.support.air_traffic import (
    AirTrafficFixture,
    SimulatedTrack,
    make_crossing_drone,
    make_random_aircraft,
    make_random_camera,
    switch_objects,
)
from tests.support.geolocation import compute_unit_vector
from tests.support.workstation import WorkstationFixture
from workstation.db.models.airspace import AircraftMatch
from workstation.settings import Settings

POINTING_ERROR_DEGREES = 1.0
FEED_LATENCY_SECONDS = 2.0
SCENE_SECONDS = 8
DRONE_SCENARIOS = (
    "crosses a tracked aircraft",
    "crosses an untracked aircraft",
    "hovers on the line of sight",
    "takes over a named track",
    "follows the line of sight for under 3 s",
)


def set_up_flight(fixture, seed):
    """Place a random camera with a pointing error. Return three aircraft in its view, and the latency.

    The feed's timestamps include the latency for even seeds, and conceal it for odd ones.
    """
    fixture.rng = rng = np.random.default_rng(seed)
    camera = make_random_camera(rng)
    fixture.place_camera(camera, *rng.normal(0, POINTING_ERROR_DEGREES, 2))
    aircraft = [
        make_random_aircraft(camera, rng, duration_seconds=SCENE_SECONDS, address=3 * seed + index)
        for index in range(3)
    ]
    return aircraft, {"hidden_latency" if seed % 2 else "declared_latency": FEED_LATENCY_SECONDS}


def run_aircraft_flight(fixture, seed):
    """Return whether an aircraft that its node takes for a drone was named, and whether it stayed silent."""
    aircraft, latency = set_up_flight(fixture, seed)
    track = SimulatedTrack.from_aircraft(
        aircraft[0], end=SCENE_SECONDS, confirmed_at=fixture.rng.uniform(0, 4)
    )
    fixture.run_scene(aircraft, [track], **latency)
    with fixture.site.database.open_read_session() as session:
        query = select(AircraftMatch.id).filter_by(address=aircraft[0].address.upper(), is_named=True)
        is_named = session.scalar(query) is not None
    return is_named, not fixture.list_alarms()


def run_drone_flight(fixture, seed, scenario):
    """Return the seconds from when a drone that imitates an aircraft is confirmed to its alarm, or infinity.

    The drone has the aircraft's apparent size, and is exactly on its line of sight at some time.
    """
    aircraft, latency = set_up_flight(fixture, seed)
    rng, target = fixture.rng, SimulatedTrack.from_aircraft(aircraft[0], confirmed_at=math.inf)
    crossing_time = round(rng.uniform(3.6, 5) * 5) / 5
    velocity = rng.uniform(1, 15) * compute_unit_vector(rng.uniform(0, 360), rng.uniform(-20, 20))
    options = {"crossing_time": crossing_time, "width_metres": rng.uniform(0.3, 1), "camera": fixture.camera}
    is_hovering = scenario == DRONE_SCENARIOS[2]
    get_state_at = make_crossing_drone(aircraft[0], velocity=velocity * (not is_hovering), **options)
    start = round(rng.uniform(crossing_time - 2.8, crossing_time) * 5) / 5
    confirmed_at = round(rng.uniform(start, crossing_time) * 5) / 5
    if scenario == DRONE_SCENARIOS[3]:
        get_state_at = switch_objects(target.get_state_at, get_state_at, crossing_time)
        start, confirmed_at = 0, crossing_time
    elif scenario == DRONE_SCENARIOS[4]:
        get_state_at = switch_objects(target.get_state_at, get_state_at, crossing_time)
    tracks = [SimulatedTrack(get_state_at, start, SCENE_SECONDS + 2, confirmed_at)]
    fixture.run_scene(
        aircraft, [*tracks, target] if scenario == DRONE_SCENARIOS[0] else tracks, until_alarm=True, **latency
    )
    events = fixture.make_events(tracks)
    first_alert_at = next(event.sent_at for event in events if event.drone_count)
    return fixture.get_alarm_time() - (first_alert_at - fixture.start_time).total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aircraft", type=int, default=1000, help="flights of aircraft")
    parser.add_argument("--drones", type=int, default=1000, help="flights of drones")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        site = WorkstationFixture(Settings(data_dir=Path(directory), database_url=None))
        fixture, first_seed = AirTrafficFixture(site), arguments.first_seed
        results = [run_aircraft_flight(fixture, first_seed + index) for index in range(arguments.aircraft)]
        named_count, silent_count = sum(named for named, _ in results), sum(map(all, results))
        print(f"Of {len(results)} aircraft, {named_count} were named, and {silent_count} also never sounded")
        delays = defaultdict(list)
        for index in range(arguments.drones):
            scenario, seed = (
                DRONE_SCENARIOS[index % len(DRONE_SCENARIOS)],
                first_seed + arguments.aircraft + index,
            )
            delays[scenario].append(delay := run_drone_flight(fixture, seed, scenario))
            if math.isinf(delay):
                print(f"Silenced: seed {seed}, a drone that {scenario}")
            if (index + 1) % 100 == 0:
                print(f"{index + 1} drones flown", file=sys.stderr)
        site.database.close()
    for scenario, seconds in delays.items():
        finite_seconds = [delay for delay in seconds if math.isfinite(delay)]
        print(
            f"A drone that {scenario}: {len(seconds) - len(finite_seconds)} of {len(seconds)} silenced; "
            f"delay {np.median(finite_seconds):.1f} s in the median and {max(finite_seconds):.1f} s at most"
        )


if __name__ == "__main__":
    main()
