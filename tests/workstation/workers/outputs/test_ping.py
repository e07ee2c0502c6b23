"""Tests of the dead man's switch ping."""

from tests.support.messages import get_time_at, make_event, make_heartbeat


def test_ping_is_sent_only_while_site_is_healthy(site, http_receiver, make_output):
    output = make_output({"kind": "ping", "url": http_receiver.url})

    def attempt_ping():
        output.recreate_worker()  # So that a ping is due.
        request_count = len(http_receiver.requests)
        output.run_worker()
        return "ping" if len(http_receiver.requests) > request_count else output.deliveries[-1]["detail"]

    assert attempt_ping() == "Withheld. No camera is watching."
    assert output.send_test_notification() == ("skipped", "Withheld. No camera is watching.")
    site.ingest_messages(make_heartbeat("Gate"))
    assert attempt_ping() == "ping"
    output.run_worker(3)
    assert [(request.method, request.body) for request in http_receiver.requests] == [("GET", b"")]

    output.problems = ["The broker is unreachable."]
    assert attempt_ping() == "Withheld. The broker is unreachable."
    output.problems, site.now = [], get_time_at(11)
    assert attempt_ping() == "Withheld. No camera is watching."
    site.ingest_messages(make_heartbeat("Gate", state="covered"))
    assert attempt_ping() == "Withheld. No camera is watching."

    webhook_output = make_output({"kind": "webhook", "url": http_receiver.url})
    http_receiver.queued_responses = [500]
    site.ingest_messages(make_event(11))
    webhook_output.run_worker()
    site.now = get_time_at(80)
    site.ingest_messages(make_heartbeat("Gate"))
    assert attempt_ping() == "Withheld. An output that carries alarms is failing."
    webhook_output.flush_queue()
    assert attempt_ping() == "ping"


def test_failed_ping_is_reported_and_retried(site, http_receiver, make_output):
    output = make_output({"kind": "ping", "url": http_receiver.url})
    http_receiver.queued_responses = [302, 302]
    site.ingest_messages(make_heartbeat("Gate"))
    output.run_worker(2)
    assert output.details["problem"] == "HTTP 302: redirects are not followed"
    output.run_worker()
    assert [(delivery["state"], delivery["attempts"]) for delivery in output.deliveries] == [
        ("failed", 2),
        ("delivered", 1),
    ]
    assert output.details["problem"] is None
