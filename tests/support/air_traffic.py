"""Simulated aircraft and drones at the level of tracks, for tests and for benchmarks/air_traffic.py."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pymap3d
from sqlalchemy import select

from shared.messages import (
    CameraStatus,
    Detection,
    Event,
    Heartbeat,
    Snapshot,
    SnapshotObject,
    Track,
    generate_id,
)
from skypicket.lab.simulation.camera import SimulatedCamera, compute_geodetic_pose
from tests.support.geolocation import SITE_ORIGINS, compute_unit_vector
from tests.support.messages import get_time_at, make_jpeg
from tests.support.workstation import assert_success
from workstation.db.models.airspace import Receiver
from workstation.db.models.alarms import Alarm
from workstation.services.ingest.aircraft_tracks import plan_held_track_actions
from workstation.services.receivers.adsb import (
    METRES_PER_FOOT,
    METRES_PER_SECOND_PER_KNOT,
    AircraftJsonDecoder,
)
from workstation.services.receivers.health import record_poll_result

ORIGIN, GROUND_ALTITUDE = SITE_ORIGINS[0], 60.0
CAMERA = SimulatedCamera(1920, 1080, position=(0, 0, 6), tilt=math.radians(18))
SAMPLES_PER_SECOND = 5
MIN_VISIBLE_PIXELS = 4
UNPOLLED_URL = "http://receiver.invalid/aircraft.json"  # For a site whose workers do not run.


@dataclass(frozen=True)
class SimulatedAircraft:
    """An aircraft that is at `position` at time 0, and turns and climbs at constant rates."""

    position: np.ndarray
    course: float = 90
    speed: float = 80
    turn_rate: float = 0
    climb_rate: float = 0
    size_metres: float = 36
    category: str | None = "A3"
    address: str = "400abc"
    flight: str = "SIM123"

    def get_position_at(self, time):
        half_turn = self.turn_rate * time / 2
        chord = self.speed * time * np.sinc(half_turn / 180)
        return (
            self.position
            + chord * compute_unit_vector(self.course + half_turn, 0)
            + (0, 0, self.climb_rate * time)
        )

    def build_feed_entry(self, time, age_seconds=0.0, position_error=(0, 0, 0)):
        """Return the aircraft's object in an `aircraft.json`, for its state `age_seconds` before `time`."""
        position = self.get_position_at(time - age_seconds) + position_error
        latitude, longitude, altitude = pymap3d.enu2geodetic(*position, *ORIGIN, GROUND_ALTITUDE)
        return {
            "hex": self.address,
            "flight": self.flight.ljust(8),
            "category": self.category,
            "lat": round(float(latitude), 6),
            "lon": round(float(longitude), 6),
            "alt_geom": round(float(altitude) / METRES_PER_FOOT / 25) * 25,
            "gs": round(self.speed / METRES_PER_SECOND_PER_KNOT, 1),
            "track": round((self.course + self.turn_rate * (time - age_seconds)) % 360, 1),
            "geom_rate": round(self.climb_rate * 60 / METRES_PER_FOOT / 64) * 64,
            "seen_pos": round(age_seconds, 1),
        }


AIRLINER = SimulatedAircraft(np.array([-500.0, 3000, 900]))


@dataclass(frozen=True)
class SimulatedTrack:
    """A track from `start` to `end`, which its node confirms as a drone from `confirmed_at`.

    `get_state_at` returns the position and the width, in metres, of the object that it follows.
    """

    get_state_at: Callable[[float], tuple[np.ndarray, float]]
    start: float = 0
    end: float = 8
    confirmed_at: float = 0
    unidentified_at: float = math.inf  # From then it is an advisory.

    @classmethod
    def from_aircraft(cls, aircraft, **fields):
        return cls(lambda time: (aircraft.get_position_at(time), aircraft.size_metres), **fields)


def make_crossing_drone(aircraft, *, crossing_time, velocity, width_metres=0.5, camera=CAMERA):
    """Return the `get_state_at` of a drone that hides `aircraft`, at its apparent size, at `crossing_time`.

    `velocity` is in metres per second. If it is None, the drone stays on the line of sight.
    """

    def get_line_of_sight_position(time):
        offset = aircraft.get_position_at(time) - camera.position
        return camera.position + offset * width_metres / aircraft.size_metres

    if velocity is None:
        return lambda time: (get_line_of_sight_position(time), width_metres)
    crossing_point = get_line_of_sight_position(crossing_time)
    return lambda time: (crossing_point + np.multiply(velocity, time - crossing_time), width_metres)


def switch_objects(first, second, switch_time):
    """Return the `get_state_at` of a track that follows `first`, and `second` from `switch_time`."""
    return lambda time: (first if time < switch_time else second)(time)


class AirTrafficFixture:
    """One placed camera and an ADS-B receiver, whose events and documents pass through the workstation."""

    def __init__(self, site, seed=0):
        self.site, self.rng = site, np.random.default_rng(seed)
        self.start_time, self.camera = site.now, CAMERA
        status = CameraStatus(name="Gate", area="Yard", state="online")
        site.ingest_messages(Heartbeat(sent_at=site.now, cameras=[status]))
        source = {"kind": "adsb", "url": UNPOLLED_URL}
        self.receiver_id = site.post_json("receivers", name="Roof", source=source)["id"]
        self.place_camera(CAMERA)

    def place_camera(self, camera, heading_error=0.0, tilt_error=0.0, **overrides):
        """Use `camera`, with a placement whose angles are wrong by the given degrees."""
        self.camera, pose = camera, compute_geodetic_pose(camera, ORIGIN)
        pose["position"] = {axis: pose.pop(axis) for axis in ("latitude", "longitude")}
        pose["heading"] = (pose["heading"] + heading_error) % 360
        pose["tilt"] += tilt_error
        pose |= {"pointing_error": 1, "ground_altitude": GROUND_ALTITUDE} | overrides
        assert_success(self.site.api.put("/api/v1/cameras/1/placement", json=pose))

    def run_scene(
        self,
        aircraft,
        tracks,
        *,
        feed_end=math.inf,
        hidden_latency=0.0,
        declared_latency=0.0,
        until_alarm=False,
    ):
        """Feed `aircraft` and ingest `tracks`, a minute after the last scene, until every timer has run.

        A document describes the time `hidden_latency` before its `now`, and is read `declared_latency` after.
        """
        self.start_time = get_time_at(60, self.site.now)
        self.site.advance_clock_to(get_time_at(-1, self.start_time))
        decoder, events = AircraftJsonDecoder(), self.make_events(tracks)
        end = max(track.end for track in tracks)
        for half_second in range(-2, math.ceil(2 * end) + 12):
            time = half_second / 2
            while events and events[0].sent_at <= get_time_at(time, self.start_time):
                self.site.now = events[0].sent_at
                self.site.ingest_messages(events.pop(0))
            self.site.now = get_time_at(time, self.start_time)
            if self._has_held_track():
                self.site.advance_clock_to(self.site.now)
            if until_alarm and self._has_ongoing_alarm():
                return
            if half_second % 2 == 0 and time <= min(end, feed_end):
                self._feed_document(decoder, aircraft, time - declared_latency, hidden_latency)

    def make_events(self, tracks):
        """Return an event per second, and one with a snapshot when a track is confirmed, as a node does."""
        events, batch, prefix, batch_start, announced_indices = [], {}, generate_id(), 0, set()
        last_step = round(max(track.end for track in tracks) * SAMPLES_PER_SECOND) + SAMPLES_PER_SECOND
        for step in range(last_step + 1):
            time, snapshot, detections = step / SAMPLES_PER_SECOND, None, {}
            batch_start = batch_start if batch else step
            for index, track in enumerate(tracks):
                if track.start - 1e-6 <= time <= track.end + 1e-6 and (
                    detection := self._detect_object(track, time)
                ):
                    detections[index] = detection
                    batch.setdefault(index, []).append(detection)
            if (
                new_indices := {index for index in detections if detections[index].confirmed}
                - announced_indices
            ):
                announced_indices |= new_indices
                objects = [
                    SnapshotObject(track=f"{prefix}-{index}", **detection.model_dump(exclude={"time"}))
                    for index, detection in detections.items()
                ]
                snapshot = Snapshot(
                    time=get_time_at(time, self.start_time), jpeg=make_jpeg(step % 200), objects=objects
                )
            if batch and (snapshot or step - batch_start >= SAMPLES_PER_SECOND):
                events.append(self._make_event(batch, prefix, time, snapshot))
                batch = {}
        return events

    def list_alarms(self, **filters):
        """Return the drone alarms of the last scene that sounded, or with `suppressed=True` the others."""
        return self.site.list_items("alarms", kind="drone", since=self.start_time.isoformat(), **filters)

    def get_alarm_time(self):
        """Return the seconds from the start of the last scene to its first alarm, or infinity."""
        times = [datetime.fromisoformat(alarm["raised_at"]) for alarm in self.list_alarms()]
        return (min(times) - self.start_time).total_seconds() if times else math.inf

    def _has_ongoing_alarm(self):
        with self.site.database.open_read_session() as session:
            return session.scalar(select(Alarm.id).filter_by(ongoing=True, kind="drone", suppressed_by=None))

    def _has_held_track(self):
        """Return True if the timers may have work. Running them always would dominate the CPU time."""
        with self.site.database.open_read_session() as session:
            return any(plan_held_track_actions(session, self.site.now))

    def _make_event(self, batch, prefix, time, snapshot):
        return Event(
            id=generate_id(),
            sent_at=get_time_at(time, self.start_time),
            camera="Gate",
            area="Yard",
            width=self.camera.width,
            height=self.camera.height,
            drone_count=sum(detections[-1].confirmed for detections in batch.values()),
            tracks=[Track(id=f"{prefix}-{index}", detections=items) for index, items in batch.items()],
            snapshot=snapshot,
        )

    def _detect_object(self, track, time):
        """Return a detection with 0.5 px of noise in its centre and 10% in its size, or None out of view."""
        position, width_metres = track.get_state_at(time)
        column, row, scale = self.camera.project_point(position)
        if not self.camera.is_in_view(position):
            return None
        width = width_metres * scale * self.rng.uniform(0.9, 1.1)
        x, y = self.rng.normal((column, row), 0.5)
        left, right = max(x - width / 2, 0), min(x + width / 2, self.camera.width)
        is_confirmed = time >= track.confirmed_at - 1e-6
        return Detection(
            time=get_time_at(time, self.start_time),
            box=(left, y - width / 6, max(right - left, 1), width / 3),
            label="drone" if is_confirmed else "airplane",
            score=0.9,
            confirmed=is_confirmed,
            advisory=time >= track.unidentified_at,
        )

    def _feed_document(self, decoder, aircraft, time, hidden_latency):
        entries = [
            item.build_feed_entry(time - hidden_latency, self.rng.uniform(0, 0.6), self.rng.normal(0, 8, 3))
            for item in aircraft
        ]
        document = {"now": get_time_at(time, self.start_time).timestamp(), "aircraft": entries}
        self.store_poll_result(decoder.decode_document(json.dumps(document).encode(), self.site.now))

    def store_poll_result(self, result):
        with self.site.database.begin_write_transaction() as session:
            record_poll_result(session, session.get(Receiver, self.receiver_id), result, self.site.now)


# Emitter category, then the ranges of size, ground speed and distance.
_AIRCRAFT_CLASSES = [
    ("A1", (8, 14), (40, 80), (600, 4000)),
    ("A2", (16, 30), (60, 140), (1000, 8000)),
    ("A3", (30, 45), (70, 200), (1000, 12_000)),
    ("A5", (56, 75), (75, 250), (1500, 20_000)),
    ("A7", (10, 16), (30, 70), (600, 4000)),
]


def make_random_camera(rng):
    """Return a 1080p camera with a lens of 20° to 70°, whose view is above the horizon."""
    field_of_view = rng.uniform(20, 70)
    angles = {"field_of_view": field_of_view, "tilt": 0.3 * field_of_view + rng.uniform(0, 15)}
    angles["heading"] = rng.uniform(0, 360)
    return replace(CAMERA, **{name: math.radians(degrees) for name, degrees in angles.items()})


def make_random_aircraft(camera, rng, *, duration_seconds, address):
    """Return an aircraft on any course that is in view, and large enough to be tracked, throughout."""
    while True:
        category, sizes, speeds, distances = _AIRCRAFT_CLASSES[rng.integers(len(_AIRCRAFT_CLASSES))]
        column, row = rng.uniform(0, camera.width), rng.uniform(0, camera.height)
        aircraft = SimulatedAircraft(
            camera.unproject_pixel(column, row, camera.focal_length / rng.uniform(*distances)),
            course=rng.uniform(0, 360),
            speed=rng.uniform(*speeds),
            turn_rate=rng.uniform(-3, 3) * (rng.random() < 0.3),
            climb_rate=rng.uniform(-6, 10) * (rng.random() < 0.6),
            size_metres=rng.uniform(*sizes) * rng.uniform(0.7, 1),  # Foreshortened.
            category=category if rng.random() < 0.9 else None,
            address=f"{address:06x}",
        )
        positions = [aircraft.get_position_at(time) for time in (0, duration_seconds / 2, duration_seconds)]
        if all(
            camera.is_in_view(position)
            and 100 <= position[2] <= 12_000
            and aircraft.size_metres * camera.project_point(position)[2] >= MIN_VISIBLE_PIXELS
            for position in positions
        ):
            return aircraft
