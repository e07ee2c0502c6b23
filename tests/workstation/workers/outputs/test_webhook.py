"""Tests of the webhook output, and of output validation and auditing."""

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.messages import get_time_at, make_event
from tests.support.network import find_free_port
from tests.support.outputs import SECRET_TOKEN, HttpReceiver, SelfSignedCertificate
from workstation.services.outputs.channels import base


def test_signature_verifies_with_reference_library_until_secret_is_rotated(site, http_receiver, make_output):
    output = make_output({"kind": "webhook", "url": http_receiver.url})
    site.replay_events(make_event(0, camera='Tor "Süd" <1>'))
    output.flush_queue()
    message = Webhook(output.secret).verify(http_receiver.requests[0].body, http_receiver.requests[0].headers)
    assert (message["type"], message["timestamp"]) == ("alarm.raised", "2027-01-02T03:00:00Z")
    assert message["data"]["alarm"] == site.get_alarm()

    new_secret = site.post_json(f"outputs/{output.id}/secret")["secret"]
    output.send_test_notification()
    assert (
        Webhook(new_secret).verify(http_receiver.requests[1].body, http_receiver.requests[1].headers)["type"]
        == "test"
    )
    with pytest.raises(WebhookVerificationError):
        Webhook(output.secret).verify(http_receiver.requests[1].body, http_receiver.requests[1].headers)


def test_http_410_disables_output_and_raises_fault_alarm(site, http_receiver, make_webhook_output):
    output, http_receiver.default_response = make_webhook_output(), 410
    site.replay_events(make_event(0), make_event(0, camera="Yard"))
    output.run_worker(3)
    assert (len(http_receiver.requests), output.details["enabled"]) == (1, False)
    assert [delivery["state"] for delivery in output.deliveries] == ["failed", "skipped"]
    site.advance_clock_to(get_time_at(60))
    assert "HTTP 410" in site.list_items("alarms", kind="output_failing")[0]["reason"]


def test_delivery_detail_names_cause_of_failure(http_receiver, make_output, monkeypatch):
    output = make_output({"kind": "webhook", "url": http_receiver.url})
    http_receiver.queued_responses = [307, "trickle"]
    assert output.send_test_notification() == ("failed", "HTTP 307: redirects are not followed")
    assert len(http_receiver.requests) == 1
    closed_port_output = make_output(
        {
            "kind": "webhook",
            "url": f"http://me:{SECRET_TOKEN}@127.0.0.1:{find_free_port()}/?k={SECRET_TOKEN}",
        },
        "Closed port",
    )
    assert closed_port_output.send_test_notification()[1].startswith("Connection refused")
    monkeypatch.setattr(base, "RESPONSE_TIMEOUT_SECONDS", 0.3)
    assert output.send_test_notification() == ("failed", "No response within 0.3 s")


def test_server_certificate_is_verified(make_output, tmp_path):
    certificate = SelfSignedCertificate("localhost", tmp_path)
    with HttpReceiver(certificate.create_server_context()) as receiver:
        target = {"kind": "webhook", "url": receiver.url.replace("127.0.0.1", "localhost")}
        output = make_output(target)
        assert output.send_test_notification()[1].startswith("The server's certificate is not trusted")
        output.update_output(
            target=target | {"ca": "\ufeff" + certificate.certificate_pem.replace("\n", "\r\n")}
        )
        assert output.send_test_notification() == ("delivered", "HTTP 204")


def test_invalid_target_is_rejected_without_echoing_secrets(site, http_receiver, make_webhook_output):
    make_webhook_output("Taken")
    mqtt_target = {"kind": "mqtt", "host": "127.0.0.1", "port": 1}
    for name, target, expected_message in [
        ("Taken", {"kind": "webhook", "url": http_receiver.url}, "named Taken already exists"),
        ("A", {"kind": "webhook", "url": f"ftp://127.0.0.1/{SECRET_TOKEN}"}, "pattern"),
        ("A", {"kind": "webhook", "url": f"http://127.0.0.1:{SECRET_TOKEN}/"}, "invalid host or port"),
        ("A", {"kind": "ping", "url": f"http:///{SECRET_TOKEN}"}, "host"),
        ("A", {"kind": "ping", "url": http_receiver.url, "ca": SECRET_TOKEN}, "without TLS"),
        ("A", mqtt_target | {"certificate": SECRET_TOKEN}, "client certificate with its key cannot be used"),
        ("A", mqtt_target | {"password": SECRET_TOKEN}, "requires a user name"),
        ("A", mqtt_target | {"prefix": "a/#"}, "pattern"),
    ]:
        response = site.api.post("/api/v1/outputs", json={"name": name, "target": target})
        assert response.is_client_error
        assert expected_message in response.text
        assert SECRET_TOKEN not in response.text
    assert len(site.list_items("outputs")) == 1


def test_output_management_actions_are_audited(site, http_receiver, make_webhook_output):
    output = make_webhook_output("Video")
    output.send_test_notification()
    output.update_output(name="VMS", enabled=False)
    site.api.delete(output.path)
    entries = [(entry["action"], entry["detail"]) for entry in site.list_items("audit")[3::-1]]
    assert entries[0][1].startswith(f"Video; webhook to http://{http_receiver.address}/…; filter")
    assert entries[1:] == [
        ("output.tested", "Video"),
        ("output.changed", "VMS; renamed from Video; turned off"),
        ("output.removed", "VMS"),
    ]
