"""An acknowledgement or an outcome covers only the objects that the user saw."""

import io
import json
import zipfile
from collections import deque

import numpy as np
import pytest

from shared import messages
from shared.media import chunks_of
from tests.support.geolocation import (
    SITE_ORIGINS,
    MultiCameraFixture,
    SimulatedDrone,
    make_camera_pair,
    simulate_detection_boxes,
)
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.tracks import ScriptedTrack as Track
from tests.support.tracks import list_snapshot_track_ids, make_track_events
from tests.support.workstation import on_both_databases
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.dashboard import load_dashboard_state
from workstation.services.outputs.channels.mqtt_state import read_site_state

FIRST_TRACK = Track(1, 0, 4)
SWARM_POSITIONS = [0.1, 0.3, 0.5, 0.7]


class Playback:
    """Delivers the events of scripted tracks to `site` in order."""

    def __init__(self, site, *tracks):
        self.site, self.events = site, make_track_events(*tracks)
        self._pending_events = deque(self.events)

    def play_until(self, seconds=None):
        """Deliver the events that are sent by `seconds`, or all, and return alarm 1 if it exists."""
        while self._pending_events and (
            seconds is None or self._pending_events[0].sent_at <= get_time_at(seconds)
        ):
            self.site.replay_events(self._pending_events.popleft())
        return self.site.api.get("/api/v1/alarms/1").json()

    def send_clips(self):
        """Send a clip for each alert, whose content is the alert's time in seconds."""
        for event in self.events:
            if event.snapshot:
                content = str((event.snapshot.time - get_time_at(0)).total_seconds()).encode()
                self.site.ingest_messages(*chunks_of(content, event=event.id, now=event.sent_at))


def list_change_types(site):
    return [item["what"] for item in site.list_items("feed", cursor="0", limit=1000)]


def list_dataset_classes(site):
    """Return the class and the left edge, in frame widths, of each box in the exported dataset."""
    response = site.api.get("/api/v1/data-set.zip")
    if response.status_code == 404:
        assert "closed with an outcome" in response.text
        return set()
    coco = json.loads(zipfile.ZipFile(io.BytesIO(response.content)).read("skypicket-data-set/coco.json"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    return {(names[box["category_id"]], round(box["bbox"][0] / 320, 1)) for box in coco["annotations"]}


@pytest.mark.parametrize("outcome", [None, "bird", "drone"])
@pytest.mark.parametrize(
    "new_track",
    [
        Track(2, 11, 14, camera="Roof"),
        Track(2, 5, 8, camera="Roof"),
        Track(2, 8, 8.4),
        Track(2, 5, 8, x=0.9),
        Track(2, 2.5, 8, x=0.12),
    ],
    ids=["other camera", "other camera at once", "same position later", "far position", "alongside"],
)
def test_unlinked_track_reopens_alarm_with_its_own_evidence(site, new_track, outcome):
    playback = Playback(site, FIRST_TRACK, new_track)
    playback.play_until(2)
    action, fields = ("close", {"outcome": outcome}) if outcome else ("acknowledge", {})
    site.post_json(f"alarms/1/{action}", note="Only a bird", **fields)
    alarm = playback.play_until()
    assert (alarm["acknowledged_by"], alarm["outcome"], alarm["note"]) == (None, None, None)
    assert alarm["reopened_at"] == alarm["announced_at"]
    assert alarm["reason"] == "track 2"
    assert 2 in list_snapshot_track_ids(alarm)
    assert list_change_types(site).count("reopened") == 1


@pytest.mark.parametrize("outcome", ["drone", "bird"])
@pytest.mark.parametrize(
    "tracks",
    [
        [Track(1, 0, 4, speed=0.1), Track(2, 6, 8, x=0.7, speed=0.1)],
        [FIRST_TRACK, Track(2, 3.6, 8, x=0.11)],
        [FIRST_TRACK, *(Track(second, second, second + 0.6) for second in range(5, 9))],
        [Track(1, 0, 6), Track(2, 3, 3.3, x=0.9)],
        [
            *(Track(index, 0, 4, x=x) for index, x in enumerate(SWARM_POSITIONS)),
            *(Track(5 - index, 4.1 + index / 10, 8, x=x) for index, x in enumerate(SWARM_POSITIONS)),
        ],
    ],
    ids=["break", "overlapping ids", "repeated breaks", "transient box", "swarm with swapped and new ids"],
)
def test_broken_track_or_transient_box_does_not_reopen_alarm(site, tracks, outcome):
    playback = Playback(site, *tracks)
    drone_count = playback.play_until(2)["drone_count"]
    site.post_json("alarms/1/close", outcome=outcome)
    alarm = playback.play_until()
    assert (alarm["outcome"], alarm["drone_count"]) == (outcome, drone_count)


def test_one_object_accounts_for_one_track_of_another_camera(site):
    playback = Playback(
        site, Track(1, 0, 12), Track(2, 3, 12, camera="Roof"), Track(3, 8, 12, x=0.9, camera="Roof")
    )
    playback.play_until(2)
    site.post_json("alarms/1/acknowledge")
    assert playback.play_until(7)["acknowledged_by"]
    assert playback.play_until()["acknowledged_by"] is None


def test_card_follows_acknowledged_drone_to_another_camera(site):
    playback = Playback(site, FIRST_TRACK, Track(2, 3, 10, camera="Roof"))
    playback.play_until(2)
    site.post_json("alarms/1/acknowledge")
    alarm = playback.play_until()
    assert (alarm["acknowledged_by"], alarm["snapshot"]["camera"]) == ("Control room", "Roof")


@pytest.mark.parametrize("closed_at", [2, 5], ids=["closed before", "closed after"])
def test_bird_outcome_does_not_cover_simultaneous_track_of_another_camera(site, closed_at):
    playback = Playback(site, Track(1, 0, 10), Track(2, 3, 10, x=0.9, camera="Roof"))
    playback.play_until(closed_at)
    site.post_json("alarms/1/close", outcome="bird")
    alarm = playback.play_until(8)
    assert (alarm["acknowledged_by"], list_snapshot_track_ids(alarm)) == (None, [2])
    site.post_json("alarms/1/close", outcome="bird")
    assert playback.play_until()["outcome"] == "bird"


def test_bird_outcome_does_not_cover_brief_track_of_another_camera(site):
    playback = Playback(site, Track(1, 0, 10), Track(2, 4, 4.9, x=0.9, camera="Roof"))
    playback.play_until(2)
    site.post_json("alarms/1/close", outcome="bird")
    alarm = playback.play_until()
    assert (alarm["acknowledged_by"], list_snapshot_track_ids(alarm)) == (None, [2])


@pytest.mark.parametrize("outcome", [None, "drone"])
@pytest.mark.parametrize(("start", "end"), [(4.4, 4.4), (4.5, 5.3), (5.2, 6)])
def test_brief_track_of_another_camera_after_acknowledged_track_reopens_alarm(site, start, end, outcome):
    playback = Playback(site, FIRST_TRACK, Track(2, start, end, camera="Roof"))
    playback.play_until(2)
    action, fields = ("close", {"outcome": outcome}) if outcome else ("acknowledge", {})
    site.post_json(f"alarms/1/{action}", **fields)
    playback.play_until()
    site.advance_clock_to(get_time_at(end + 2.5))
    alarm = site.get_alarm()
    assert (alarm["acknowledged_by"], list_snapshot_track_ids(alarm)) == (None, [2])
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(20))
    assert list_change_types(site).count("reopened") == 1


@pytest.mark.parametrize("camera", ["Gate", "Roof"])
def test_brief_track_during_acknowledged_track_does_not_reopen_alarm(site, camera):
    playback = Playback(
        site, Track(1, 0, 8), Track(2, 0, 1, camera="Roof"), Track(3, 5.7, 5.7, x=0.9, camera=camera)
    )
    playback.play_until(3)
    site.post_json("alarms/1/acknowledge")
    playback.play_until()
    site.advance_clock_to(get_time_at(12))
    assert "reopened" not in list_change_types(site)


def test_closing_a_bird_does_not_dismiss_the_drone_beside_it(site):
    playback = Playback(site, Track(1, 0, 9), Track(2, 3, 5, x=0.9))
    for seconds, outcome in [(2, "drone"), (6, "bird")]:
        playback.play_until(seconds)
        site.post_json("alarms/1/close", outcome=outcome)
    alarm = playback.play_until()
    assert (alarm["outcome"], alarm["reason"]) == (None, "track 1")


@pytest.mark.parametrize("is_same_drone", [True, False])
def test_bearings_decide_whether_simultaneous_tracks_are_one_drone(site, is_same_drone):
    fixture, rng = MultiCameraFixture(site), np.random.default_rng(0)
    cameras, point = make_camera_pair(rng, bearing=0)
    fixture.set_noisy_poses(cameras, SITE_ORIGINS[0], rng)
    first_drone = SimulatedDrone.from_midpoint(point, rng, speed=2)
    second_drone = (
        first_drone
        if is_same_drone
        else SimulatedDrone.from_midpoint(point + np.array([0, 0, 15]), rng, speed=2)
    )
    site.now = get_time_at(4)
    for name, camera, drone in zip(fixture.camera_names, cameras, (first_drone, second_drone), strict=True):
        detections = [
            messages.Detection(time=get_time_at(time), box=box, label="drone", score=1, confirmed=True)
            for time, box in simulate_detection_boxes(camera, drone, rng)
        ]
        tracks = [messages.Track(id="1", detections=detections)]
        event = make_event(
            4, camera=name, area="Yard", snapshot=False, width=1920, height=1080, tracks=tracks
        )
        site.ingest_messages(event, node=name)
        site.post_json("alarms/1/acknowledge")
    assert ("reopened" in list_change_types(site)) != is_same_drone


def test_unacknowledged_alarm_shows_the_later_object(site):
    alarm = Playback(site, FIRST_TRACK, Track(2, 11, 12, camera="Roof")).play_until()
    assert (list_snapshot_track_ids(alarm), alarm["reason"], alarm["reopened_at"]) == ([2], "track 2", None)


def test_reopened_alarm_shows_no_earlier_evidence_until_its_own_arrives(site):
    playback = Playback(site, Track(1, 0, 4), Track(2, 0, 4, x=0.3))
    playback.play_until()
    playback.send_clips()
    assert site.post_json("alarms/1/close", outcome="bird")["clip_url"]
    site.replay_events(make_event(11, area="Yard", snapshot=False))
    alarm = site.get_alarm()
    assert (alarm["snapshot"], alarm["clip_url"], alarm["drone_count"]) == (None, None, 1)
    site.replay_events(alert := make_event(12, area="Yard"))
    site.ingest_messages(*chunks_of(b"new clip", event=alert.id, now=alert.sent_at))
    alarm = site.get_alarm()
    assert alarm["snapshot"]["objects"][0]["track"] == "run:0"
    assert site.api.get(alarm["clip_url"]).content == b"new clip"


@on_both_databases
def test_action_on_outdated_revision_is_recorded_and_reopens_alarm(site):
    playback = Playback(site, FIRST_TRACK, Track(2, 11, 12, x=0.9))
    seen_revision = playback.play_until(6)["revision"]
    playback.play_until()
    response = site.post_json("alarms/acknowledge", ids=[1], revisions={"1": seen_revision})
    assert (response["acknowledged"], list(response["refused"])) == ([], ["1"])
    assert site.post_json("alarms/1/acknowledge", revision=seen_revision)["acknowledged_by"] is None
    alarm = site.post_json("alarms/1/close", outcome="bird", note="A gull", revision=seen_revision)
    assert (alarm["outcome"], list_snapshot_track_ids(alarm)) == (None, [2])
    assert "bird: A gull" in [entry["detail"] for entry in site.list_items("alarms/1/timeline")]
    assert list_dataset_classes(site) == {("bird", 0.1)}
    assert site.post_json("alarms/1/acknowledge", revision=alarm["revision"])["acknowledged_by"]


@pytest.mark.parametrize(
    ("first_outcome", "second_outcome", "expected_classes"),
    [
        ("bird", None, {("bird", 0.1)}),
        ("bird", "drone", {("bird", 0.1), ("drone", 0.9)}),
        ("drone", "bird", {("drone", 0.1), ("bird", 0.9)}),
        (None, "drone", {("drone", 0.9)}),
        (None, "bird", set()),  # The user may have meant either track.
    ],
)
def test_dataset_labels_each_track_with_its_own_outcome(
    site, first_outcome, second_outcome, expected_classes
):
    playback = Playback(site, FIRST_TRACK, Track(2, 11, 12, x=0.9, camera="Roof"))
    playback.play_until(2)
    site.post_json("alarms/1/acknowledge")
    for outcome in (first_outcome, second_outcome):
        if outcome:
            site.post_json("alarms/1/close", outcome=outcome)
        playback.play_until()
    assert list_dataset_classes(site) == expected_classes


def test_merged_alarms_keep_their_tracks_outcomes(site):
    playback = Playback(site, Track(1, 0, 1), Track(2, 50, 51, x=0.9))
    playback.play_until()
    site.post_json("alarms/1/close", outcome="bird")
    site.post_json("alarms/2/close", outcome="drone")
    site.ingest_messages(*make_track_events(Track(3, 25, 26, x=0.5, camera="Roof")))
    [alarm] = site.list_items("alarms", acknowledged=False)
    assert list_snapshot_track_ids(alarm) == [3]
    assert list_dataset_classes(site) == {("bird", 0.1), ("drone", 0.9)}


@pytest.mark.parametrize(
    ("outcome", "expected_banner"),
    [("bird", ("idle", "Alarm closed as bird at Yard")), ("drone", ("alarm", "Drone at Yard"))],
)
def test_banner_is_red_unless_alarm_is_dismissed(site, outcome, expected_banner):
    def read_banner():
        with site.database.open_read_session() as session:
            banner = load_dashboard_state(session, health_problems=[], now=site.now).banner
            areas = read_site_state(session, OutputFilter(), problems=[], now=site.now).areas
        assert any(area["state"] == "drone" for area in areas.values()) == (banner.level == "alarm")
        return banner.level, banner.text

    playback = Playback(site, Track(1, 0, 1), Track(2, 6, 7))
    playback.play_until(3)
    site.ingest_messages(make_heartbeat("Gate"))
    site.post_json("alarms/1/close", outcome=outcome)
    assert read_banner() == expected_banner
    playback.play_until()
    assert read_banner() == ("alarm", "Drone at Yard")


def authorise_one_drone(site):
    site.ingest_messages(make_heartbeat("Yard", state="ended"))
    site.post_json("suppressions/flights", area="Yard", reason="Survey", minutes=10)


def test_transient_box_does_not_exceed_flight(site):
    authorise_one_drone(site)
    alarm = Playback(site, Track(1, 0, 10), Track(2, 4, 4.3, x=0.5), Track(3, 8.8, 9.1, x=0.5)).play_until()
    assert (alarm["suppressed_by"], alarm["drone_count"]) == ("authorised", 1)
    assert site.list_items("alarms") == []


@pytest.mark.parametrize("is_clip_first", [False, True])
def test_alarm_that_exceeds_flight_says_so_and_has_its_snapshot_and_clip(site, is_clip_first):
    authorise_one_drone(site)
    playback = Playback(site, Track(1, 0, 9), Track(2, 6, 9, x=0.5))
    for step in (playback.send_clips, playback.play_until)[:: 1 if is_clip_first else -1]:
        step()
    [alarm] = site.list_items("alarms", acknowledged=False)
    assert alarm["reason"] == "Exceeds the authorised flight's limit of 1 drone; track 2"
    assert (alarm["drone_count"], list_snapshot_track_ids(alarm)) == (2, [1, 2])
    assert site.api.get(alarm["clip_url"]).content == b"6.0"


def test_second_intruder_during_flight_reopens_alarm(site):
    authorise_one_drone(site)
    playback = Playback(site, Track(1, 0, 17), Track(2, 3, 6, x=0.5), Track(3, 13, 17, x=0.5))
    playback.play_until(8)
    site.post_json("alarms/2/acknowledge")
    playback.play_until()
    alarm = site.get_alarm(2)
    assert (alarm["acknowledged_by"], list_snapshot_track_ids(alarm)) == (None, [1, 3])
