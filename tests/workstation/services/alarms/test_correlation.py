"""Correlation of events into alarms: gaps, merges, concurrency and independence of order."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from tests.support.messages import START_TIME, get_time_at, make_event, make_jpeg
from workstation.db.models.alarms import Alarm
from workstation.db.models.changes import AlarmChange


def parse_offset_seconds(text):
    return (datetime.fromisoformat(text) - START_TIME).total_seconds()


def list_alarm_intervals(site):
    return sorted(
        (
            parse_offset_seconds(alarm["started_at"]),
            parse_offset_seconds(alarm["last_seen_at"]),
            alarm["state"],
        )
        for alarm in site.list_items("alarms")
    )


def list_changes(site):
    with site.database.open_read_session() as session:
        return session.scalars(select(AlarmChange).order_by(AlarmChange.number)).all()


def post_acknowledgement(client, alarm_id, **body):
    return client.post(f"/api/v1/alarms/{alarm_id}/acknowledge", json=body or None)


def test_bird_is_stored_without_alarm(site):
    site.replay_events(make_event(0, 1, drone_count=0))
    assert [detection["label"] for detection in site.list_items("detections")] == ["bird", "bird"]
    assert site.list_items("alarms") == []


@pytest.mark.parametrize(
    ("gap", "expected"), [(30, [(0, 30, "ongoing")]), (30.5, [(0, 0, "cleared"), (30.5, 30.5, "ongoing")])]
)
def test_gap_of_at_most_30_seconds_extends_alarm(site, gap, expected):
    site.replay_events(make_event(0), make_event(gap))
    assert list_alarm_intervals(site) == expected


def test_drone_count_without_confirmed_detection_raises_alarm(site):
    site.replay_events(make_event(0, drone_count=0).model_copy(update={"drone_count": 2}))
    assert [alarm["drone_count"] for alarm in site.list_items("alarms")] == [2]


def test_swarm_raises_one_alarm_with_highest_count_snapshot(site):
    site.replay_events(make_event(0, drone_count=2))
    assert not site.list_items("alarms")[0]["swarm"]
    site.replay_events(make_event(2, drone_count=40), make_event(3, drone_count=5))
    [alarm] = site.list_items("alarms")
    assert (alarm["kind"], alarm["drone_count"], alarm["swarm"]) == ("drone", 40, True)
    assert len(alarm["snapshot"]["objects"]) == 40
    assert site.api.get(alarm["snapshot_url"]).content == make_jpeg(2)


def test_cleared_alarm_is_listed_until_acknowledged(site):
    site.replay_events(make_event(0))
    site.advance_clock_to(get_time_at(86400))
    [alarm] = site.list_items("alarms", acknowledged=False)
    assert alarm["state"] == "cleared"
    assert (
        post_acknowledgement(site.api, alarm["id"], note="Drone left").json()["acknowledged_by"]
        == "Control room"
    )
    assert site.list_items("alarms", acknowledged=False) == []
    assert [change.change_type for change in list_changes(site)] == [
        "raised",
        "cleared",
        "escalated",
        "acknowledged",
    ]
    [entry] = site.list_items("audit", alarm_id=alarm["id"])
    assert (entry["actor"], entry["action"], entry["detail"]) == (
        "Control room",
        "alarm.acknowledged",
        "Drone left",
    )


def test_earlier_acknowledgement_does_not_apply_to_new_incursion(site):
    site.replay_events(make_event(0))
    post_acknowledgement(site.api, 1)
    site.replay_events(make_event(31))
    assert [alarm["id"] for alarm in site.list_items("alarms", acknowledged=False)] == [2]


@pytest.mark.parametrize(("acknowledged_id", "unacknowledged_id"), [(1, 2), (2, 1)])
def test_merge_preserves_unacknowledged_alarm_and_acknowledgement(site, acknowledged_id, unacknowledged_id):
    site.replay_events(make_event(0), make_event(50))
    post_acknowledgement(site.api, acknowledged_id)
    site.ingest_messages(make_event(25))
    assert list_alarm_intervals(site) == [(0, 50, "ongoing")]
    assert [alarm["id"] for alarm in site.list_items("alarms", acknowledged=False)] == [unacknowledged_id]
    [merged_alarm] = site.list_items("alarms", state="merged")
    assert (merged_alarm["merged_into"], merged_alarm["acknowledged_by"]) == (
        unacknowledged_id,
        "Control room",
    )


def test_acknowledging_merged_alarm_returns_conflict_with_target_id(site):
    site.replay_events(make_event(0), make_event(50))
    site.ingest_messages(make_event(25))
    response = post_acknowledgement(site.api, 2)
    assert (response.status_code, response.json()["detail"]) == (409, "This alarm is now part of alarm 1")


def test_concurrent_acknowledgements_accept_one_and_name_its_actor(site):
    site.replay_events(make_event(0))
    clients = {name: site.create_key_client("administrator", name) for name in ("Ana", "Bo", "Cy", "Di")}
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda client: post_acknowledgement(client, 1), clients.values()))
    acknowledged_by = site.list_items("alarms")[0]["acknowledged_by"]
    assert sorted(response.status_code for response in responses) == [200, 409, 409, 409]
    assert all(acknowledged_by in response.text for response in responses)
    # A retry after a lost response.
    assert post_acknowledgement(clients[acknowledged_by], 1).status_code == 200
    assert len(site.list_items("audit", action="alarm.acknowledged")) == 1


def test_unique_index_rejects_second_ongoing_alarm_in_area(site):
    site.replay_events(make_event(0), make_event(100))
    with pytest.raises(IntegrityError), site.database.begin_write_transaction() as session:
        session.execute(update(Alarm).values(ongoing=True))


def test_alarm_is_raised_after_server_clock_is_set_back(site):
    site.replay_events(make_event(3600), make_event(0))
    assert list_alarm_intervals(site) == [(0, 0, "ongoing"), (3600, 3600, "cleared")]


def iter_expected_alarms(events, now):
    """Yield a summary of each expected alarm, computed from all `events` in one pass."""
    incursions = []
    samples = [
        (event.area, detection.time, event)
        for event in events
        for detection in event.tracks[0].detections
        if detection.confirmed
    ]
    for area, time, event in sorted(samples, key=lambda sample: sample[:2]):
        if not incursions or incursions[-1][0] != area or (time - incursions[-1][1][-1]).total_seconds() > 30:
            incursions.append((area, [], []))
        incursions[-1][1].append(time)
        incursions[-1][2].append(event)
    for area, times, incursion_events in incursions:
        snapshot_keys = [
            (-event.drone_count, (event.snapshot.time - START_TIME).total_seconds())
            for event in incursion_events
            if event.snapshot
        ]
        yield (
            area,
            (times[0] - START_TIME).total_seconds(),
            (times[-1] - START_TIME).total_seconds(),
            "ongoing" if (now - times[-1]).total_seconds() <= 30 else "cleared",
            max(event.drone_count for event in incursion_events),
            sorted({event.camera for event in incursion_events}),
            min(snapshot_keys)[1] if snapshot_keys and area == "Roof" else None,
        )


@pytest.mark.parametrize("seed", range(12))
def test_alarms_are_independent_of_event_order_duplicates_and_delays(site, seed):
    rng = random.Random(seed)
    events = []
    for time in rng.sample(range(300), 20):
        camera, area = rng.choice([("A", "Yard"), ("B", "Yard"), ("C", "Roof")])
        drone_count, has_snapshot = rng.choice([0, 1, 1, 2, 4]), rng.random() < 0.5
        events.append(
            make_event(
                time, time + 2, drone_count=drone_count, camera=camera, area=area, snapshot=has_snapshot
            )
        )
    deliveries = events + rng.choices(events, k=8)
    for event in sorted(
        deliveries, key=lambda event: get_time_at(rng.choice([0, 20, 150, 400]), event.sent_at)
    ):
        site.advance_clock_to(max(site.now, event.sent_at))
        assert site.ingest_messages(event).committed == [event.id]

    alarms = site.list_items("alarms")
    assert sorted(
        (
            *(
                alarm["area"],
                parse_offset_seconds(alarm["started_at"]),
                parse_offset_seconds(alarm["last_seen_at"]),
                alarm["state"],
            ),
            *(
                alarm["drone_count"],
                alarm["cameras"],
                # With several cameras it shows the latest object, which test_reopening.py covers.
                parse_offset_seconds(alarm["snapshot"]["time"])
                if alarm["snapshot"] and alarm["area"] == "Roof"
                else None,
            ),
        )
        for alarm in alarms
    ) == list(iter_expected_alarms(events, site.now))
    assert len(site.list_items("detections", limit=1000)) == sum(2 * len(event.tracks) for event in events)

    # Replaying the change log yields the same alarms as the API.
    assert [change.number for change in list_changes(site)] == list(range(1, len(list_changes(site)) + 1))
    replayed_alarms = {change.alarm_id: change.alarm for change in list_changes(site)}
    assert replayed_alarms == {
        alarm["id"]: alarm for alarm in alarms + site.list_items("alarms", state="merged")
    }
