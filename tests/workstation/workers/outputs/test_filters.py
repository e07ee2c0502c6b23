"""Tests of which alarm changes an output's filter selects."""

import pytest

from tests.support.messages import add_drop, get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success


def test_default_filter_sends_raised_swarm_and_escalated_once_each(site, http_receiver, make_webhook_output):
    output = make_webhook_output()
    site.replay_events(
        make_event(0),
        make_event(1),
        make_event(2, drone_count=2),
        make_event(3, drone_count=3),
        make_event(4, drone_count=7),
    )
    site.advance_clock_to(get_time_at(200))
    site.post_json("alarms/1/acknowledge", note="Seen")
    output.flush_queue()
    assert http_receiver.notification_types == ["raised", "swarm", "escalated"]
    assert [delivery["summary"] for delivery in output.deliveries] == [
        "Drone at Gate",
        "Swarm of 3 at Gate",
        "Escalated: Swarm of 7 at Gate",
    ]


def test_critical_filter_matches_alarm_that_grows_into_swarm(site, http_receiver, make_webhook_output):
    output = make_webhook_output(severity="critical", changes=["raised"])
    site.replay_events(
        make_event(0),
        make_event(1, drone_count=4),
        make_event(2, drone_count=5),
        make_event(3, drone_count=3, camera="Yard"),
    )
    output.flush_queue()
    assert http_receiver.notification_types == ["swarm", "raised"]


@pytest.mark.parametrize(
    ("changes", "expected_types"),
    [
        (["raised", "reopened"], ["raised", "drop", "reopened"]),
        (["drop"], ["drop", "drop"]),
        (["raised"], ["raised"]),
    ],
    ids=str,
)
def test_drop_is_sent_once_before_and_after_acknowledgement(
    site, http_receiver, make_webhook_output, changes, expected_types
):
    output = make_webhook_output(changes=changes)
    site.replay_events(make_event(0), add_drop(make_event(1)), make_event(2))
    site.post_json("alarms/1/acknowledge")
    site.replay_events(add_drop(make_event(5)), make_event(6))
    output.flush_queue()
    assert http_receiver.notification_types == expected_types


def test_suppressed_and_preexisting_alarms_are_not_sent(site, http_receiver, make_webhook_output):
    site.replay_events(make_event(0, camera="Yard"))
    output = make_webhook_output(changes=["raised", "swarm", "grew", "cleared"], areas=["Gate"])
    site.replay_events(make_event(1, suppressed=True), make_event(2, drone_count=5, suppressed=True))
    site.advance_clock_to(get_time_at(60))
    output.flush_queue()
    assert len(site.list_items("alarms", suppressed=True)) == 1
    assert http_receiver.requests == output.deliveries == []


def test_simulated_drill_and_late_alarms_have_title_prefix(site, http_receiver, make_webhook_output):
    unfiltered_output = make_webhook_output("All", simulated=True, kinds=["drone", "drill"])
    real_only_output = make_webhook_output("Default")
    site.replay_events(make_event(0, simulated=True), make_event(1, camera="Yard", drill="d1"))
    site.now = get_time_at(600)
    site.ingest_messages(make_event(5, camera="Roof"))
    unfiltered_output.flush_queue()
    assert [delivery["summary"] for delivery in unfiltered_output.deliveries] == [
        "[SIMULATED] Drone at Gate",
        "[DRILL] Drill at Yard",
        "[LATE] Drone at Roof",
    ]
    assert [delivery["summary"] for delivery in real_only_output.deliveries] == ["[LATE] Drone at Roof"]
    assert "held up for 10 min" in http_receiver.requests[0].json["data"]["text"]
    assert "old news. It came 9 min afterwards" in http_receiver.requests[1].json["data"]["text"]


def test_area_filter_follows_rename_and_matches_node_faults(site, make_webhook_output):
    site.ingest_messages(make_heartbeat("Gate", "Yard"))
    output = make_webhook_output(areas=["Gate"])
    assert_success(
        site.api.put(f"/api/v1/areas/{site.list_items('cameras')[0]['area_id']}", json={"name": "North"})
    )
    site.replay_events(make_event(1, area="North"), make_event(2, camera="Yard"))
    site.advance_clock_to(get_time_at(25))
    assert output.details["filter"]["areas"] == ["Gate", "North"]
    output.flush_queue()
    assert [delivery["summary"] for delivery in output.deliveries] == ["Drone at North", "Node silent: mast"]


def test_real_drone_joining_simulated_alarm_notifies_all_outputs(site, make_webhook_output):
    unfiltered_output = make_webhook_output("All", simulated=True)
    real_only_output = make_webhook_output("Default")
    site.replay_events(
        make_event(0, simulated=True), *(make_event(second, camera="Roof", area="Gate") for second in (1, 2))
    )
    real_only_output.run_worker(0)
    assert [delivery["summary"] for delivery in unfiltered_output.deliveries] == [
        "[SIMULATED] Drone at Gate",
        "Drone at Gate",
    ]
    assert [delivery["summary"] for delivery in real_only_output.deliveries] == ["Drone at Gate"]


def test_escalated_alarm_is_sent_when_it_first_matches_severity(site, make_webhook_output):
    site.set_policy(escalate_after_seconds=20)
    output = make_webhook_output(severity="critical", changes=["escalated"])
    site.replay_events(
        make_event(0), make_event(25), make_event(26, drone_count=3), make_event(27, drone_count=4)
    )
    output.run_worker(0)
    assert [delivery["summary"] for delivery in output.deliveries] == ["Escalated: Swarm of 3 at Gate"]
