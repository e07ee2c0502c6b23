"""Seeded property test: every new unsuppressed drone sounds, and a drone that a user has seen does not."""

import random
from dataclasses import dataclass
from datetime import datetime
from itertools import count

import pytest

from shared.messages import CameraStatus, Heartbeat
from tests.support.fuzzing import FUZZ_MULTIPLIER
from tests.support.messages import START_TIME, get_time_at
from tests.support.tracks import ScriptedTrack, make_track_events
from tests.support.workstation import WorkstationFixture, assert_success

SCENE_KINDS = ("single", "broken", "transient box", "swarm", "handover", "pair")
SCENE_SECONDS = 7
CAMERA_NAMES = ("Gate", "Roof")
MAX_SOUND_DELAY_SECONDS = 2.5  # The debounce, plus the interval between events.


@dataclass(frozen=True)
class Drone:
    """The ground truth: one physical object, which is in view from `start` to `end` seconds."""

    start: float
    end: float


def generate_scene(kind, start, rng, track_ids):
    """Return the tracks of a scene, and its drones. A swarm, which arrives at once, counts as one drone."""
    camera, other_camera = rng.sample(CAMERA_NAMES, 2)
    x, speed, middle, end = rng.uniform(0.1, 0.2), rng.uniform(0, 0.03), start + 3, start + SCENE_SECONDS

    def make_track(track_start, track_end, offset=0.0, camera=camera, track_id=None):
        position = x + offset + speed * (track_start - start)
        return ScriptedTrack(track_id or next(track_ids), track_start, track_end, position, speed, camera)

    drones = [Drone(start, end)]
    match kind:
        case "single":
            tracks = [make_track(start, end)]
        case "broken":
            tracks = [make_track(start, middle), make_track(middle + rng.uniform(-0.4, 2), end)]
        case "transient box":
            tracks = [make_track(start, end), make_track(middle, middle + 0.3, rng.uniform(0, 0.5))]
        case "handover":
            tracks = [make_track(start, middle + 1), make_track(middle, end, camera=other_camera)]
        case "pair":
            tracks = [make_track(start, end), make_track(middle, end, rng.uniform(0.03, 0.5))]
            drones.append(Drone(middle, end))
        case "swarm":
            offsets = [0.1 * index for index in range(rng.randint(3, 5))]
            tracks = [make_track(start, middle, offset) for offset in offsets]
            later_ids = [rng.choice([track.track_id, next(track_ids)]) for track in tracks]
            rng.shuffle(later_ids)
            tracks += [
                make_track(middle + 0.1, end, offset, track_id=track_id)
                for offset, track_id in zip(offsets, later_ids, strict=True)
            ]
    return tracks, drones


def parse_offset_seconds(text):
    return (datetime.fromisoformat(text) - START_TIME).total_seconds()


class SiteSimulation:
    """Drives a workstation with random scenes and user actions, and checks the invariants after each."""

    def __init__(self, site, seed):
        self.site, self.rng, self.track_ids = site, random.Random(seed), count(1)
        self.area, self.time = "Yard", 0
        self.delivered_drones, self.seen_drones = set(), set()
        self.pending_view = None  # The alarms and drones that the user has looked at, but not yet acted on.
        self.has_dismissed_alarm = False
        self.backlogs = []
        self._send_heartbeat()

    def run_scene(self, kind):
        rng, start = self.rng, self.time
        tracks, drones = generate_scene(kind, start, rng, self.track_ids)
        self.site.advance_clock_to(get_time_at(start))
        flight = rng.random() < 0.25 and self.site.post_json(
            "suppressions/flights", area=self.area, reason="Survey", minutes=1
        )
        if flight and kind != "swarm":
            drones = drones[1:]
        events = make_track_events(*tracks, area=self.area)
        if rng.random() < 0.25:
            self.backlogs.append((events, drones))
        else:
            self._deliver_in_order(events, drones, can_contain_two_sightings=kind in ("pair", "handover"))
        self.site.advance_clock_to(get_time_at(start + SCENE_SECONDS + 2))
        if flight:
            assert_success(self.site.api.delete(f"/api/v1/suppressions/{flight['id']}"))
        if rng.random() < 0.5:
            self.deliver_backlogs()
        self.time = start + SCENE_SECONDS + rng.choice([4, 7, 15, 40])

    def deliver_backlogs(self):
        while self.backlogs:
            events, drones = self.backlogs.pop(self.rng.randrange(len(self.backlogs)))
            events = events + self.rng.choices(events, k=2)
            for event in self.rng.sample(events, len(events)):
                self._deliver_event(event, drones)
            self._assert_unseen_drones_sound(drones)

    def rename_area(self):
        [area_id] = {
            alarm_area["id"]
            for alarm_area in self.site.list_items("areas")
            if alarm_area["name"] == self.area
        }
        self.area += " renamed"
        assert_success(self.site.api.put(f"/api/v1/areas/{area_id}", json={"name": self.area}))
        self._send_heartbeat()

    def restart_workstation(self):
        self.site.database.close()
        now, self.site = self.site.now, WorkstationFixture(self.site.settings)
        self.site.now = now

    def _send_heartbeat(self):
        cameras = [CameraStatus(name=name, area=self.area, state="ended") for name in CAMERA_NAMES]
        self.site.ingest_messages(Heartbeat(sent_at=self.site.now, cameras=cameras))

    def _deliver_in_order(self, events, drones, *, can_contain_two_sightings):
        self.has_dismissed_alarm = False
        for event in events:
            self.site.advance_clock_to(event.sent_at)
            change_types = self._deliver_event(event, drones)
            time = (event.sent_at - START_TIME).total_seconds()
            has_new_drone = any(0 <= time - drone.start <= MAX_SOUND_DELAY_SECONDS for drone in drones)
            # A benign outcome dismisses one sighting, so that the other sounds again.
            if not has_new_drone and not (can_contain_two_sightings and self.has_dismissed_alarm):
                assert not change_types & {"raised", "reopened"}, f"One of {drones} sounded again at {time} s"
            self._assert_unseen_drones_sound(
                [drone for drone in drones if time - drone.start > MAX_SOUND_DELAY_SECONDS]
            )

    def _deliver_event(self, event, drones):
        """Ingest `event`, let the user act, and return the types of the event's unsuppressed changes."""
        cursor = assert_success(self.site.api.get("/api/v1/feed", params={"cursor": "now"}))["next_cursor"]
        assert self.site.ingest_messages(event).committed == [event.id]
        changes = self.site.list_items("feed", cursor=cursor)
        last_time = max(detection.time for track in event.tracks for detection in track.detections)
        self.delivered_drones |= {drone for drone in drones if get_time_at(drone.start) <= last_time}
        if self.rng.random() < 0.5:
            self._act_as_user()
        return {change["what"] for change in changes if not change["alarm"]["suppressed_by"]}

    def _act_as_user(self):
        """Look at the alarms, or act on those that were looked at. Events may arrive in between."""
        if self.pending_view is None:
            self.pending_view = (
                self.site.list_items("alarms", kind="drone", acknowledged=False),
                set(self.delivered_drones),
            )
            if self.rng.random() < 0.5:
                return
        (alarms, drones), self.pending_view = self.pending_view, None
        self.seen_drones |= drones
        for alarm in alarms:
            outcome = self.rng.choice([None, None, "drone", "bird"])
            action, fields = ("close", {"outcome": outcome}) if outcome else ("acknowledge", {})
            response = self.site.api.post(
                f"/api/v1/alarms/{alarm['id']}/{action}", json={"revision": alarm["revision"], **fields}
            )
            assert response.is_success or "now part of" in response.text, response.text
            self.has_dismissed_alarm |= outcome == "bird"

    def _assert_unseen_drones_sound(self, drones):
        for drone in set(drones) - self.seen_drones:
            assert any(
                parse_offset_seconds(alarm["started_at"]) <= drone.end
                and parse_offset_seconds(alarm["last_seen_at"]) >= drone.start
                for alarm in self.site.list_items("alarms", kind="drone", acknowledged=False)
            ), f"{drone} did not sound"


@pytest.mark.parametrize("seed", range(2 * FUZZ_MULTIPLIER))
def test_only_new_drones_sound(site, seed):
    simulation = SiteSimulation(site, seed)
    steps = [*SCENE_KINDS, *simulation.rng.choices(SCENE_KINDS, k=4), "rename", "restart"]
    for step in simulation.rng.sample(steps, len(steps)):
        match step:
            case "rename":
                simulation.rename_area()
            case "restart":
                simulation.restart_workstation()
            case _:
                simulation.run_scene(step)
    simulation.deliver_backlogs()
    simulation.site.database.close()
