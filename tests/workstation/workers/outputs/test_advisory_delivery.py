"""Advisories reach only the outputs that ask for them, and never delay an alarm."""

from tests.support.advisories import make_advisory_event
from tests.support.messages import get_time_at, make_event
from tests.support.polling import wait_until
from workstation.workers.outputs import delivery


def test_only_an_output_that_asks_gets_advisories_of_its_areas(site, http_receiver, make_webhook_output):
    default_output = make_webhook_output("Siren")
    make_webhook_output("Roof", advisories=True, areas=["Roof"])
    output = make_webhook_output("Camera control", advisories=True)
    with site.app_state.outputs:
        output.site.post_json(f"outputs/{output.id}/test")
        wait_until(lambda: http_receiver.requests)  # The workers are running, and now idle.
        site.replay_events(make_advisory_event(0), make_advisory_event(1))
        wait_until(lambda: [entry["state"] for entry in output.deliveries] == ["delivered"] * 2)
    assert http_receiver.notification_types == ["test", "advisory.raised"]
    data = http_receiver.requests[1].json["data"]
    assert (data["alarm"], data["advisory"]["id"]) == (None, 1)
    assert data["title"] == "Advisory: unidentified object at Gate"
    assert default_output.deliveries == []


def test_backoff_of_a_failing_advisory_does_not_delay_an_alarm(
    site, http_receiver, make_webhook_output, monkeypatch
):
    monkeypatch.setattr(delivery, "RETRY_BACKOFF_SECONDS", (3600,))
    output, http_receiver.queued_responses = make_webhook_output(advisories=True), [500]
    site.replay_events(make_advisory_event(0))
    output.run_worker(2)
    site.replay_events(make_event(1))
    output.run_worker(2)
    assert http_receiver.notification_types == ["advisory.raised", "raised", "advisory.raised"]
    assert http_receiver.requests[2].json["data"]["advisory"]["state"] == "confirmed"


def test_stale_advisory_expires_unsent(site, http_receiver, make_webhook_output):
    output = make_webhook_output(advisories=True)
    site.replay_events(make_advisory_event(0))
    site.now = get_time_at(601)
    output.run_worker()
    assert (http_receiver.requests, output.deliveries[0]["state"], output.details["undelivered"]) == (
        [],
        "failed",
        0,
    )
