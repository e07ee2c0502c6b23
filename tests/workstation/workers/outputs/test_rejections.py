"""Messages that a receiver rejects: retries, order, visibility, resending and dismissal."""

import pytest

from tests.support.messages import get_time_at, make_event
from tests.support.workstation import assert_success, on_both_databases
from workstation.services.outputs.delivery_queue import STUCK_ATTEMPT_THRESHOLD
from workstation.workers.outputs import delivery


def list_states(output):
    return [(entry["what"], entry["state"]) for entry in output.deliveries]


def get_status(output):
    return output.details["problem"], output.details["undelivered"]


@on_both_databases
@pytest.mark.parametrize("status_code", [400, 500])
def test_changes_survive_long_rejection_and_restart_and_arrive_in_order(
    site, http_receiver, make_webhook_output, status_code
):
    output = make_webhook_output(changes=["raised", "acknowledged", "cleared"])
    http_receiver.default_response = status_code
    site.ingest_messages(make_event(0))
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(59))
    output.run_worker(12)
    assert output.details["problem"] == f"HTTP {status_code}"

    output.recreate_worker()
    http_receiver.requests.clear()
    http_receiver.default_response = 204
    output.flush_queue()
    assert http_receiver.notification_types == ["raised", "acknowledged", "cleared"]
    assert get_status(output) == (None, 0)


@pytest.mark.parametrize("responses", [[422], [500] * (STUCK_ATTEMPT_THRESHOLD + 1)])
def test_new_alarm_bypasses_rejected_message_which_stays_visible_until_dismissed(
    site, http_receiver, make_webhook_output, monkeypatch, responses
):
    monkeypatch.setattr(delivery, "RETRY_BACKOFF_SECONDS", (*[0] * (len(responses) - 1), 500))
    output, http_receiver.queued_responses = make_webhook_output(), list(responses)
    site.ingest_messages(make_event(0))
    output.run_worker(len(responses) + 2)
    site.ingest_messages(make_event(0, camera="Roof"))
    output.run_worker()
    assert list_states(output) == [("raised", "waiting"), ("raised", "delivered")]
    assert get_status(output) == (f"HTTP {responses[0]}", 1)

    site.post_json(f"outputs/{output.id}/dismiss")
    assert get_status(output) == (None, 0)
    assert output.deliveries[0]["detail"] == f"Dismissed by Control room. HTTP {responses[0]}"


@on_both_databases
def test_message_that_alone_is_rejected_is_overtaken_and_can_be_resent(
    site, http_receiver, make_webhook_output
):
    output = make_webhook_output(changes=["raised", "acknowledged"])
    http_receiver.queued_responses = [400, 400, 400, 204, 400]
    site.ingest_messages(make_event(0))
    site.post_json("alarms/1/acknowledge")
    output.flush_queue()
    assert list_states(output) == [("raised", "failed"), ("acknowledged", "delivered")]
    assert output.send_test_notification() == ("delivered", "HTTP 204")
    page_text = site.create_logged_in_client().get("/outputs").text
    assert "1 message not delivered" in page_text
    assert "Operational" not in page_text

    failed_id, delivered_id, test_id = (entry["id"] for entry in output.deliveries)
    status_codes = [
        site.api.post(f"{output.path}/deliveries/{delivery_id}/resend").status_code
        for delivery_id in (delivered_id, test_id, 999, failed_id, failed_id)
    ]
    assert status_codes == [409, 409, 404, 202, 202]
    output.flush_queue()
    assert http_receiver.notification_types[-2:] == ["test", "raised"]
    assert get_status(output) == (None, 0)
    assert site.list_items("audit", action="output.resent")[0]["detail"] == "webhook; 1 message"


def test_expired_messages_are_resent_in_order(site, http_receiver, make_webhook_output, monkeypatch):
    monkeypatch.setattr(delivery, "PRUNE_INTERVAL_SECONDS", 0)
    output = make_webhook_output(changes=["raised", "acknowledged"])
    site.ingest_messages(make_event(0))
    site.post_json("alarms/1/acknowledge")
    output.run_worker(0)
    site.now = get_time_at(25 * 3600)
    output.run_worker()
    assert get_status(output) == (None, 2)

    assert_success(output.update_output(enabled=False))
    assert site.api.post(f"{output.path}/resend").status_code == 409
    assert_success(output.update_output(enabled=True))
    assert site.post_json(f"outputs/{output.id}/resend")["waiting"] == 2
    output.flush_queue()
    assert http_receiver.notification_types == ["raised", "acknowledged"]
