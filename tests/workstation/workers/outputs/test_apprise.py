"""Tests of email and chat delivery through Apprise."""

import email
import email.policy

import pytest
from aiosmtpd.controller import Controller

from tests.support.messages import get_time_at, make_event, make_jpeg
from tests.support.network import find_free_port
from tests.support.outputs import SECRET_TOKEN
from workstation.services.outputs.channels import apprise_process
from workstation.services.outputs.channels.apprise_process import get_apprise_url_error, run_apprise


class FakeMailbox:
    """An aiosmtpd handler that stores messages, after sending each of `queued_replies` once."""

    def __init__(self):
        self.port, self.messages, self.queued_replies = find_free_port(), [], []
        self.url = f"mailto://127.0.0.1:{self.port}?from=sky@site.example&to=guard@site.example&+X-Key={SECRET_TOKEN}"

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return "452 Mailbox full" if address.startswith("full@") else "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.queued_replies:
            return self.queued_replies.pop(0)
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox():
    mailbox = FakeMailbox()
    server = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, ready_timeout=60)
    server.start()
    yield mailbox
    server.stop()


def test_email_has_snapshot_and_escalation_sends_second_email(site, mailbox, make_output):
    output = make_output(
        {"kind": "message", "url": f"{mailbox.url}&format=html", "dashboard_url": "https://127.0.0.1:8080/"}
    )
    site.replay_events(make_event(0, camera="<b>Süd</b> @everyone"))
    output.flush_queue()
    site.advance_clock_to(get_time_at(120))
    mailbox.queued_replies = ["451 Later"]
    output.run_worker()
    assert output.details["problem"] == "The mail server replied 451"
    output.flush_queue()
    first, second = mailbox.messages
    assert first["Subject"] == "Drone at <b>Süd</b> @\u200beveryone"
    assert second["Subject"].startswith("Escalated: Drone at")
    assert [(part.get_filename(), part.get_content()) for part in first.iter_attachments()] == [
        ("snapshot.jpg", make_jpeg(0))
    ]
    html = first.get_body(["html"]).get_content()
    assert "&lt;b&gt;Süd" in html
    assert "https://127.0.0.1:8080/alarms/1" in html


def test_email_is_retried_until_server_stops_replying_554(site, mailbox, make_output):
    output, mailbox.queued_replies = make_output({"kind": "message", "url": mailbox.url}), ["554 No"] * 3
    site.replay_events(make_event(0))
    output.flush_queue()
    assert [len(list(message.iter_attachments())) for message in mailbox.messages] == [1]


def test_partial_delivery_has_limited_retries(site, mailbox, make_output):
    output = make_output({"kind": "message", "url": mailbox.url.replace("to=", "to=full@site.example,")})
    site.replay_events(make_event(0))
    output.run_worker(4)
    assert [len(list(message.iter_attachments())) for message in mailbox.messages] == [1, 1, 0]
    assert output.deliveries[0]["state"] == "failed"


def test_redirect_is_not_followed_even_if_url_enables_it(http_receiver):
    http_receiver.queued_responses = [307]
    response = run_apprise(f"json://{http_receiver.address}/?redirect=yes", title="A", body="B", level="info")
    assert (response["sent"], response["http_status"], len(http_receiver.requests)) == (False, 307, 1)


def test_slow_response_times_out(http_receiver, monkeypatch):
    message = {"title": "A", "body": "B", "level": "info"}
    monkeypatch.setattr(apprise_process, "APPRISE_TIMEOUT_SECONDS", 1)
    http_receiver.default_response = "trickle"
    assert run_apprise(f"json://{http_receiver.address}/", **message) == {"error": "No response within 1 s"}


def test_url_that_references_local_file_is_rejected(http_receiver, tmp_path):
    (template := tmp_path / "private.json").write_text('{"private": true}')
    url = f"workflow://{http_receiver.address}/abc/def"
    assert get_apprise_url_error(url) is None
    assert "cannot use that URL" in get_apprise_url_error(f"{url}?template={template}")


def test_local_url_scheme_is_rejected(site):
    target = {"kind": "message", "url": f"SysLog://{SECRET_TOKEN}"}
    response = site.api.post("/api/v1/outputs", json={"name": "A", "target": target})
    assert (response.status_code, SECRET_TOKEN in response.text) == (400, False)
    assert "the workstation itself" in response.text
