"""Tests of delivery order, retries, queue limits, failures and the delivery lease."""

import json
import random
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import delete
from sqlalchemy.exc import OperationalError

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.outputs import HttpReceiver
from tests.support.polling import wait_until
from tests.support.workstation import WorkstationFixture, on_both_databases, on_postgresql
from workstation.db.models.alarms import Alarm
from workstation.services.outputs import delivery_queue, notifications
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.webhook import WebhookChannel
from workstation.workers import leader_election
from workstation.workers.leader_election import LeaderLease, SingletonJob
from workstation.workers.outputs import delivery

SENDER_SCRIPT = """
import sys, threading
from workstation.server.app import create_app
from workstation.settings import Settings
with create_app(Settings(data_dir=sys.argv[1], database_url=sys.argv[2] or None)).state.app_state.outputs:
    threading.Event().wait()
"""


def raise_alarms(site, alarm_count, first_index=0):
    site.ingest_messages(
        *(
            make_event(0, camera=f"Camera {index}", snapshot=False)
            for index in range(first_index, first_index + alarm_count)
        )
    )


def get_received_alarm_ids(receiver):
    return [request.json["data"]["alarm"]["id"] for request in receiver.requests]


@on_postgresql
def test_changes_arrive_in_order_despite_failures_and_restarts(
    site, http_receiver, make_webhook_output, monkeypatch
):
    monkeypatch.setattr(delivery_queue, "ENQUEUE_BATCH_SIZE", 2)
    rng, output = random.Random(4), make_webhook_output()
    http_receiver.queued_responses = responses = rng.choices([204, 204, 500, 503, 401, 429, 302], k=30)
    statuses = [*responses, *[204] * 20]
    for index in range(5):
        raise_alarms(site, 3, 3 * index)
        output.run_worker(rng.randrange(6))
        output.recreate_worker()
    output.flush_queue()
    assert [
        alarm_id
        for alarm_id, status in zip(get_received_alarm_ids(http_receiver), statuses, strict=False)
        if status == 204
    ] == [*range(1, 16)]
    assert len({request.headers["webhook-id"] for request in http_receiver.requests}) == 15
    assert sum(entry["attempts"] for entry in output.deliveries) == len(http_receiver.requests) > 20


def test_retries_back_off_and_successful_test_delivery_resets_backoff(
    site, http_receiver, make_webhook_output, monkeypatch
):
    monkeypatch.setattr(delivery, "RETRY_BACKOFF_SECONDS", (0, 500))
    output, http_receiver.queued_responses = make_webhook_output(), [500, 500]
    raise_alarms(site, 1)
    output.run_worker(5)
    assert len(http_receiver.requests) == 2
    assert 400 < output.worker.run_once() <= 500
    assert output.send_test_notification() == ("delivered", "HTTP 204")
    output.run_worker()
    assert http_receiver.notification_types == ["raised", "raised", "test", "raised"]


def test_drone_alarm_is_delivered_before_queued_faults(site, http_receiver, make_webhook_output):
    output = make_webhook_output()
    for node in ("east", "west"):
        site.ingest_messages(make_heartbeat(node), node=node)
    site.replay_events(make_event(60))
    output.flush_queue()
    kinds = [request.json["data"]["alarm"]["kind"] for request in http_receiver.requests]
    assert kinds == ["drone", "node_silent", "node_silent"]


def test_drone_alarm_is_delivered_if_location_estimation_fails(
    site, http_receiver, make_webhook_output, monkeypatch
):
    monkeypatch.setattr(notifications, "estimate_alarm_location", lambda *_: 1 / 0)
    output = make_webhook_output()
    raise_alarms(site, 1)
    output.flush_queue()
    assert http_receiver.notification_types == ["raised"]


def test_database_error_after_sending_causes_no_duplicate(
    site, http_receiver, make_webhook_output, monkeypatch
):
    def raise_database_error(*_):
        raise OperationalError("", None, Exception())

    output = make_webhook_output()
    raise_alarms(site, 1)
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(delivery_queue, "record_delivery_attempt", raise_database_error)
        output.run_worker()
    output.flush_queue()
    assert get_received_alarm_ids(http_receiver) == [1]


@on_both_databases
def test_queue_and_log_are_bounded_and_do_not_block_alarm_deletion(
    site, http_receiver, make_webhook_output, monkeypatch
):
    monkeypatch.setattr(delivery_queue, "MAX_PENDING_DELIVERIES", 3)
    monkeypatch.setattr(delivery_queue, "MAX_DELIVERY_LOG_LENGTH", 4)
    monkeypatch.setattr(delivery, "PRUNE_INTERVAL_SECONDS", 0)
    output, http_receiver.default_response = make_webhook_output(), 500
    raise_alarms(site, 9)
    output.run_worker()
    states = [(entry["alarm_id"], entry["state"]) for entry in output.deliveries]
    assert states == [(index, "failed" if index < 7 else "waiting") for index in range(3, 10)]
    site.now = get_time_at(25 * 3600)
    output.run_worker()
    assert [entry["detail"] for entry in output.deliveries][-3:] == ["Expired after 24 h in the queue"] * 3
    with site.database.begin_write_transaction() as session:
        session.execute(delete(Alarm))
    assert output.deliveries == []


def test_failing_output_raises_alarm_that_other_outputs_deliver(
    site, http_receiver, make_webhook_output, make_output
):
    with HttpReceiver() as other_receiver:
        failing_output, http_receiver.default_response = make_webhook_output("Pager"), 500
        healthy_output = make_output({"kind": "webhook", "url": other_receiver.url})
        site.replay_events(make_event(0))
        failing_output.run_worker()
        site.advance_clock_to(get_time_at(59))
        assert site.list_items("alarms", kind="output_failing") == []
        site.advance_clock_to(get_time_at(60))
        healthy_output.flush_queue()
        message = other_receiver.requests[1].json["data"]
        assert (message["title"], message["alarm"]["component"]) == ("Output failing: Pager", "Pager")
        assert "Why: Pager: HTTP 500" in message["text"]
    assert {delivery["alarm_id"] for delivery in failing_output.deliveries} == {1}
    http_receiver.default_response = 204
    failing_output.send_test_notification()
    site.advance_clock_to(get_time_at(61))
    assert (site.get_alarm(2)["kind"], site.get_alarm(2)["state"]) == ("output_failing", "cleared")


def test_failed_test_shows_its_cause_and_raises_no_alarm(site, http_receiver, make_webhook_output):
    output, http_receiver.default_response = make_webhook_output("Pager"), 500
    assert output.send_test_notification() == ("failed", "HTTP 500")
    site.advance_clock_to(get_time_at(3600))
    assert site.list_items("alarms") == []
    assert (output.details["problem"], output.details["failing_since"]) == ("HTTP 500", None)
    assert "Test failed" in site.create_logged_in_client().get("/outputs").text


def test_pending_deliveries_follow_new_target_and_are_skipped_on_disable(
    site, http_receiver, make_webhook_output
):
    output, http_receiver.default_response = make_webhook_output(), 404
    raise_alarms(site, 1)
    output.run_worker()
    with HttpReceiver() as new_receiver:
        assert (
            output.update_output(target={"kind": "webhook", "url": new_receiver.url}).json()["problem"]
            is None
        )
        output.flush_queue()
        raise_alarms(site, 1, 1)
        output.run_worker(0)
        output.update_output(enabled=False)
        raise_alarms(site, 1, 2)
        output.update_output(enabled=True)
        raise_alarms(site, 1, 3)
        output.flush_queue()
        assert get_received_alarm_ids(new_receiver) == [1, 4]


@pytest.mark.parametrize("old_response", [204, 410])
def test_result_from_a_target_that_is_replaced_in_flight_is_discarded(
    site, http_receiver, make_webhook_output, monkeypatch, old_response
):
    output, http_receiver.default_response = make_webhook_output(), old_response
    send_notification = WebhookChannel.send_notification

    def send_and_replace_target(channel, notification):
        result = send_notification(channel, notification)
        output.update_output(target={"kind": "webhook", "url": new_receiver.url})
        return result

    raise_alarms(site, 1)
    with HttpReceiver() as new_receiver:
        with monkeypatch.context() as patch:
            patch.setattr(WebhookChannel, "send_notification", send_and_replace_target)
            output.run_worker(1)
        assert (output.details["delivered_at"], output.details["problem"]) == (None, None)
        output.flush_queue()
        assert get_received_alarm_ids(new_receiver) == [1]


def test_stalled_receiver_does_not_block_other_outputs(
    site, http_receiver, make_webhook_output, make_output, monkeypatch
):
    monkeypatch.setattr(base, "RESPONSE_TIMEOUT_SECONDS", 600)
    with HttpReceiver() as slow_receiver:
        slow_receiver.default_response = "trickle"
        stalled_output = make_output({"kind": "webhook", "url": slow_receiver.url}, "Slow")
        make_webhook_output()
        with site.app_state.outputs:
            raise_alarms(site, 1)
            wait_until(lambda: slow_receiver.requests)
            raise_alarms(site, 4, 1)
            wait_until(lambda: len(http_receiver.requests) == 5)
            assert (len(slow_receiver.requests), stalled_output.details["waiting"]) == (1, 5)
            stalled_output.update_output(enabled=False)
            slow_receiver.stop_event.set()


@on_postgresql
def test_multiple_workstations_send_each_change_once_across_failover(
    site, http_receiver, make_webhook_output
):
    output = make_webhook_output()
    second_site = WorkstationFixture(site.settings)
    with closing(second_site.database), second_site.app_state.outputs:
        raise_alarms(site, 2)
        wait_until(lambda: len(http_receiver.requests) == 2)
        third_site = WorkstationFixture(site.settings)
        third_site.app_state.outputs.__enter__()
        for index in range(2, 8):
            raise_alarms((site, second_site, third_site)[index % 3], 1, index)
        wait_until(lambda: len(http_receiver.requests) >= 8)
    raise_alarms(site, 2, 8)
    wait_until(lambda: len(http_receiver.requests) >= 10 and not output.details["waiting"])
    third_site.app_state.outputs.__exit__()
    third_site.database.close()
    assert get_received_alarm_ids(http_receiver) == [*range(1, 11)]


def test_delivery_is_resent_after_sender_is_killed(site, http_receiver, make_webhook_output, monkeypatch):
    output, http_receiver.queued_responses = make_webhook_output(), [204, "trickle"]
    raise_alarms(site, 3)
    url = site.settings.database_url
    command = [
        sys.executable,
        "-c",
        SENDER_SCRIPT,
        site.settings.data_dir,
        url.get_secret_value() if url else "",
    ]
    with subprocess.Popen(command) as sender:
        try:
            wait_until(lambda: len(http_receiver.requests) == 2)
        finally:
            sender.kill()
    monkeypatch.setattr(leader_election, "LEASE_TAKEOVER_SECONDS", 0.1)
    with site.app_state.outputs:
        wait_until(lambda: not output.details["waiting"])
    assert get_received_alarm_ids(http_receiver) == [1, 2, 2, 3]
    assert len({json.loads(request.body)["data"]["id"] for request in http_receiver.requests}) == 3


def test_lease_is_exclusive_and_passes_from_inactive_holder(site):
    rng, now = random.Random(1), 0.0
    leases = [
        LeaderLease(site.database, SingletonJob.OUTPUT_DELIVERY, lambda skew=skew: now + skew)
        for skew in (0, 5000, -70)
    ]
    holders = set()
    for _ in range(25):
        active_leases = rng.sample(leases, rng.randint(1, 3))
        for _ in range(8):
            now += rng.uniform(20, 30)
            for lease in active_leases:
                lease.acquire_or_renew()
                assert sum(other_lease.is_held for other_lease in leases) <= 1
        holders.add(next(lease for lease in active_leases if lease.is_held))
    assert len(holders) == 3


def test_each_job_has_separate_lease(site):
    first_leases, second_leases = (
        [LeaderLease(site.database, job) for job in SingletonJob] for _ in range(2)
    )
    assert [
        lease.acquire_or_renew()
        for lease in (first_leases[0], second_leases[1], second_leases[0], first_leases[1])
    ] == [
        True,
        True,
        False,
        False,
    ]
    second_leases[1].release()
    assert [lease.acquire_or_renew() for lease in (second_leases[0], first_leases[1])] == [False, True]
