"""Alarm state transitions: reopening, escalation, closing, suppression and drills."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success


def list_timeline_labels(site, alarm_id=1):
    return [entry["what"] for entry in site.list_items(f"alarms/{alarm_id}/timeline")]


def test_sustained_count_increase_reopens_alarm_and_transient_does_not(site):
    site.replay_events(make_event(0, reason="it hovered"))
    assert (site.get_alarm()["severity"], site.get_alarm()["reason"]) == ("high", "it hovered")
    site.post_json("alarms/1/acknowledge")
    site.replay_events(make_event(1, drone_count=2), make_event(2, drone_count=2), make_event(3))
    assert (site.get_alarm()["acknowledged_by"], site.get_alarm()["drone_count"]) == ("Control room", 1)
    site.replay_events(*(make_event(second, drone_count=2) for second in (7, 8, 9)))
    alarm = site.get_alarm()
    assert (alarm["acknowledged_by"], alarm["drone_count"]) == (None, 2)
    assert list_timeline_labels(site)[2:] == ["Acknowledged", "Reopened: new drone detected"]


def test_count_without_tracks_reopens_alarm(site):
    site.replay_events(make_event(0))
    site.post_json("alarms/1/acknowledge")
    site.replay_events(make_event(1).model_copy(update={"drone_count": 2}))
    assert (site.get_alarm()["acknowledged_by"], site.get_alarm()["drone_count"]) == (None, 2)


@pytest.mark.parametrize("order", [(4, 1, 2, 3), (1, 4, 3, 2), (4, 20, 1, 40, 3, 2)])
def test_count_increase_reopens_alarm_in_any_event_order(site, order):
    site.replay_events(make_event(0))
    site.post_json("alarms/1/acknowledge")
    site.now = get_time_at(40)
    for second in order:
        site.ingest_messages(make_event(second, drone_count=2))
    assert site.get_alarm()["acknowledged_by"] is None


@pytest.mark.parametrize(("absence_seconds", "acknowledged_by"), [(20, "Control room"), (40, None)])
def test_acknowledged_count_excludes_departed_drones(site, absence_seconds, acknowledged_by):
    site.replay_events(make_event(0), make_event(3, drone_count=9))
    site.post_json("alarms/1/acknowledge")
    site.replay_events(*(make_event(second, drone_count=9) for second in range(4, 10)))
    site.replay_events(*(make_event(second) for second in range(10, 10 + absence_seconds, 2)))
    assert site.get_alarm()["acknowledged_by"] == "Control room"
    site.replay_events(*(make_event(10 + absence_seconds + second, drone_count=4) for second in range(4)))
    assert site.get_alarm()["acknowledged_by"] == acknowledged_by
    site.post_json("alarms/1/acknowledge")
    site.replay_events(*(make_event(10 + absence_seconds + second, drone_count=4) for second in range(4, 14)))
    site.ingest_messages(make_event(5.5, drone_count=9))  # Late, from the swarm that was acknowledged.
    assert site.get_alarm()["acknowledged_by"] == "Control room"


def test_real_drone_reopens_acknowledged_simulated_alarm(site):
    site.replay_events(make_event(0, simulated=True))
    site.post_json("alarms/1/acknowledge")
    site.replay_events(make_event(1, simulated=True))
    assert site.get_alarm()["acknowledged_by"] == "Control room"
    site.replay_events(make_event(2, track_prefix="real"))
    assert site.get_alarm()["acknowledged_by"] is None


def test_merge_of_acknowledged_alarms_remains_acknowledged(site):
    site.replay_events(make_event(0), make_event(50, drone_count=3))
    site.post_json("alarms/acknowledge", ids=[1, 2])
    site.ingest_messages(make_event(25))
    site.replay_events(*(make_event(second, drone_count=3) for second in range(51, 57)))
    assert [alarm["acknowledged_by"] for alarm in site.list_items("alarms")] == ["Control room"]


def test_timeline_coalesces_consecutive_count_increases(site):
    site.replay_events(*(make_event(index / 2, drone_count=min(index, 8)) for index in range(1, 12)))
    assert list_timeline_labels(site) == ["First seen", "Raised", "Count increased to 8"]


def test_alarm_escalates_once_unless_acknowledged_before_timeout(site):
    site.set_policy(escalate_after_seconds=60)
    site.replay_events(make_event(0), make_event(0, camera="Roof"))
    site.advance_clock_to(get_time_at(59))
    assert site.get_alarm()["escalated_at"] is None
    site.post_json("alarms/2/acknowledge")
    for seconds in (60, 500):
        site.advance_clock_to(get_time_at(seconds))
    assert [alarm["escalated_at"] for alarm in site.list_items("alarms")] == [None, "2027-01-02T03:01:00Z"]


def test_bulk_acknowledgement_reports_reason_for_each_rejection(site):
    site.replay_events(make_event(0), make_event(0, camera="Roof"), make_event(0, camera="Yard"))
    site.create_key_client("administrator", "Bo").post("/api/v1/alarms/2/acknowledge")
    assert site.post_json("alarms/acknowledge", ids=[1, 2, 1, 9]) == {
        "acknowledged": [1],
        "refused": {"2": "Bo has already acknowledged this alarm", "9": "There is no such alarm"},
    }
    assert [alarm["id"] for alarm in site.list_items("alarms", acknowledged=False)] == [3]


def test_concurrent_closes_accept_one_and_outcome_can_be_corrected(site):
    site.replay_events(make_event(0))
    clients = {
        outcome: site.create_key_client("administrator", f"Key {outcome}") for outcome in ("bird", "drone")
    }
    with ThreadPoolExecutor(2) as pool:
        responses = list(
            pool.map(
                lambda outcome: clients[outcome].post("/api/v1/alarms/1/close", json={"outcome": outcome}),
                clients,
            )
        )
    alarm = site.get_alarm()
    assert sorted(response.status_code for response in responses) == [200, 409]
    assert all(alarm["closed_by"] in response.text for response in responses)
    assert alarm["acknowledged_by"] == alarm["closed_by"] == f"Key {alarm['outcome']}"
    assert site.post_json("alarms/1/close", outcome="other", replaces=alarm["outcome"])["outcome"] == "other"


def test_new_track_reopens_alarm_closed_as_bird(site):
    site.replay_events(make_event(0))
    site.post_json("alarms/1/close", outcome="bird")
    site.replay_events(make_event(5))
    assert site.get_alarm()["outcome"] == "bird"
    site.replay_events(make_event(10, track_prefix="another"))
    assert (site.get_alarm()["outcome"], site.get_alarm()["acknowledged_by"]) == (None, None)


def test_continued_track_does_not_reopen_alarm_closed_as_drone(site):
    site.replay_events(make_event(0))
    site.post_json("alarms/1/close", outcome="drone")
    site.replay_events(make_event(2, track_prefix="reacquired"), make_event(3, track_prefix="again"))
    assert (site.get_alarm()["outcome"], site.get_alarm()["acknowledged_by"]) == ("drone", "Control room")


def test_suppressed_track_reopens_closed_alarm_only_outside_zone(site):
    site.replay_events(make_event(0), make_event(0, track_prefix="early", suppressed=True))
    site.post_json("alarms/1/close", outcome="bird")
    site.replay_events(
        make_event(
            2, tracks=make_event(2).tracks + make_event(2, track_prefix="late", suppressed=True).tracks
        )
    )
    assert site.get_alarm()["outcome"] == "bird"
    site.replay_events(make_event(3, 4.5, track_prefix="early"))
    assert site.get_alarm()["acknowledged_by"] is None


def test_zone_suppressed_drone_is_recorded_and_masks_no_other_drone(site):
    site.replay_events(make_event(0, suppressed=True))
    assert site.list_items("alarms") == []
    [suppressed_alarm] = site.list_items("alarms", suppressed=True)
    assert (suppressed_alarm["kind"], suppressed_alarm["suppressed_by"], suppressed_alarm["drone_count"]) == (
        "drone",
        "zone",
        1,
    )
    assert suppressed_alarm["snapshot_url"]
    site.replay_events(make_event(1))
    site.advance_clock_to(get_time_at(500))
    assert [alarm["id"] for alarm in site.list_items("alarms", acknowledged=False)] == [2]
    assert site.get_alarm()["escalated_at"] is None


def test_authorised_flight_is_limited_to_area_interval_and_drone_count(site):
    site.ingest_messages(make_heartbeat("Gate", state="ended"))
    site.post_json("suppressions/flights", area="Gate", reason="Survey", minutes=2)
    site.replay_events(
        make_event(1),
        make_event(2, camera="Roof"),
        make_event(3, 4.5, drone_count=2),
        make_event(119),
        make_event(120),
    )
    site.ingest_messages(make_event(60))  # Late, but from within the window.
    alarms = [
        (alarm["area"], alarm["started_at"][14:19]) for alarm in site.list_items("alarms", kind="drone")
    ]
    assert alarms == [("Gate", "02:00"), ("Gate", "00:03"), ("Roof", "00:02")]
    suppressed_alarms = site.list_items("alarms", suppressed=True)
    assert [alarm["suppressed_by"] for alarm in suppressed_alarms] == ["authorised"] * 3


def test_shelving_requires_bounded_duration_and_can_end_early(site):
    site.ingest_messages(make_heartbeat("Gate"))
    request_body = {"camera_id": 1, "reason": "Spider"}
    for minutes in (None, 0, 1441):
        assert (
            site.api.post(
                "/api/v1/suppressions/shelves", json=request_body | {"minutes": minutes}
            ).status_code
            == 422
        )
    window = site.post_json("suppressions/shelves", **request_body, minutes=60)
    site.replay_events(make_event(1, drone_count=5))
    assert site.list_items("alarms") == []
    site.now = get_time_at(2)
    assert_success(site.api.delete(f"/api/v1/suppressions/{window['id']}"))
    site.replay_events(make_event(3))
    assert len(site.list_items("alarms", acknowledged=False)) == 1


def test_drill_is_flagged_in_api_and_masks_no_drone(site):
    site.replay_events(make_event(0, drill="one"))
    site.post_json("alarms/1/acknowledge")
    assert [detection["drill"] for detection in site.list_items("detections")] == [True]
    assert site.api.post("/api/v1/alarms/1/close", json={"outcome": "drone"}).status_code == 400
    assert assert_success(site.api.get("/api/v1/statistics"))["alarms"] == 0
    assert "drill-1.zip" in site.api.get("/api/v1/alarms/1/export.zip").headers["content-disposition"]
    site.replay_events(make_event(1, drill="two"), make_event(2))
    assert [alarm["kind"] for alarm in site.list_items("alarms", acknowledged=False)] == ["drone", "drill"]


@pytest.mark.parametrize("seed", range(4))
def test_alarm_remains_unacknowledged_without_user_action(site, seed):
    rng, second, unacknowledged_ids = random.Random(seed), 0, set()
    for _ in range(40):
        second += rng.choice([1, 1, 1, 2, 40])
        site.advance_clock_to(get_time_at(second))
        if unacknowledged_ids and rng.random() < 0.25:
            alarm_id = rng.choice(sorted(unacknowledged_ids))
            unacknowledged_ids.remove(alarm_id)
            action, body = rng.choice([("acknowledge", {}), ("close", {"outcome": "bird"})])
            site.post_json(f"alarms/{alarm_id}/{action}", **body)
        else:
            site.ingest_messages(
                make_event(second, drone_count=rng.choice([0, 1, 2, 4]), suppressed=rng.random() < 0.2)
            )
        alarms = site.list_items("alarms")
        current_unacknowledged_ids = {alarm["id"] for alarm in alarms if not alarm["acknowledged_by"]}
        assert unacknowledged_ids <= current_unacknowledged_ids
        assert sum(alarm["state"] == "ongoing" for alarm in alarms) <= 1
        assert all(alarm["acknowledged_by"] for alarm in alarms if alarm["outcome"])
        unacknowledged_ids = current_unacknowledged_ids
    assert {alarm["id"] for alarm in site.list_items("alarms", acknowledged=False)} == unacknowledged_ids
