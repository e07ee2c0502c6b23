"""Tests of email delivery to aiosmtpd, with STARTTLS or TLS and a login."""

import email
import email.policy
from contextlib import ExitStack

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.messages import make_event, make_jpeg
from tests.support.network import find_free_port
from tests.support.outputs import SECRET_TOKEN, SelfSignedCertificate
from tests.support.workstation import assert_success
from workstation.services.outputs import management
from workstation.services.outputs.channels import base

PASSWORDS = (SECRET_TOKEN, f"{SECRET_TOKEN}ü")


class MailServer:
    """An SMTP server that requires `security` and, if that is not "none", a login."""

    def __init__(self, security, certificate):
        self.messages, context = [], certificate.create_server_context()
        options = {
            "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "tls": {"ssl_context": context, "auth_require_tls": False},
            "none": {},
        }[security]
        self.controller = Controller(
            self, "127.0.0.1", find_free_port(), ready_timeout=60, authenticator=self.authenticate, **options
        )
        self.target = {
            "kind": "email",
            "host": "localhost",
            "port": self.controller.port,
            "security": security,
            "username": "sky",
            "password": SECRET_TOKEN,
            "sender": "sky@site.example",
            "recipients": ["guard@site.example"],
            "ca": None if security == "none" else certificate.certificate_pem,
        }

    def authenticate(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() in PASSWORDS, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture(autouse=True)
def skip_apprise_url_validation(monkeypatch):
    """It starts a subprocess for each URL, and test_apprise.py covers it."""
    monkeypatch.setattr(management, "get_apprise_url_error", lambda url: None)


@pytest.fixture
def start_mail_server(tmp_path):
    certificate = SelfSignedCertificate("localhost", tmp_path)
    with ExitStack() as stack:

        def start_server(security="starttls"):
            server = MailServer(security, certificate)
            server.controller.start()
            stack.callback(server.controller.stop)
            return server

        yield start_server


@pytest.mark.parametrize(("security", "password"), [("starttls", PASSWORDS[0]), ("tls", PASSWORDS[1])])
def test_alarm_is_sent_with_snapshot(site, start_mail_server, make_output, security, password):
    server = start_mail_server(security)
    output = make_output(server.target | {"password": password})
    site.replay_events(make_event(0, camera="Süd =?utf-8?q?=0ABcc:_x?="))
    output.flush_queue()
    [message] = server.messages
    assert message["Subject"].replace("\u200b", "") == "Drone at Süd =?utf-8?q?=0ABcc:_x?="
    assert "/alarms/1" in message.get_body().get_content()
    assert [part.get_content() for part in message.iter_attachments()] == [make_jpeg(0)]


def test_failure_names_its_cause(start_mail_server, make_output):
    targets = {security: start_mail_server(security).target for security in ("starttls", "none")}
    output = make_output(targets["starttls"])
    for security, changes, expected_detail in (
        ("starttls", {"password": "incorrect"}, "Login failed: the server replied 535"),
        ("starttls", {"ca": None}, "TLS failed: the server's certificate is not trusted"),
        ("starttls", {"security": "tls"}, "TLS failed: the port does not start with TLS"),
        ("starttls", {"username": None, "password": None}, "The mail server replied 530: it requires"),
        ("starttls", {"recipients": ["unknown@site.example"]}, "The mail server replied 550 to a recipient"),
        (
            "starttls",
            {"recipients": ["a@site.example", "unknown@site.example"]},
            "The mail server refused unknown@",
        ),
        ("none", {"security": "starttls"}, "TLS failed: the server does not offer STARTTLS"),
        ("none", {}, "Login failed: the server offers no"),
    ):
        assert_success(output.update_output(target=targets[security] | changes))
        state, detail = output.send_test_notification()
        assert (state, detail[: len(expected_detail)]) == ("failed", expected_detail)


def test_closed_port_differs_from_port_that_expects_tls(
    start_mail_server, make_output, tmp_path, monkeypatch
):
    closed_server = MailServer("none", SelfSignedCertificate("localhost", tmp_path))
    closed_server.controller.start()
    closed_server.controller.stop()
    assert "the port is closed" in make_output(closed_server.target, "A").send_test_notification()[1]
    url = f"mailto://127.0.0.1:{closed_server.controller.port}?from=a@site.example&to=b@site.example"
    assert "the port is closed" in make_output({"kind": "message", "url": url}).send_test_notification()[1]
    monkeypatch.setattr(base, "RESPONSE_TIMEOUT_SECONDS", 0.5)
    output = make_output(start_mail_server("tls").target | {"security": "starttls"}, "B")
    assert "Port 465 needs TLS" in output.send_test_notification()[1]


def test_apprise_url_reports_tls_and_login_failures(start_mail_server, make_output):
    query = f"localhost:{start_mail_server().controller.port}?from=a@site.example&to=b@site.example"
    output = make_output({"kind": "message", "url": f"mailtos://sky:incorrect@{query}"})
    assert output.send_test_notification()[1].startswith("TLS failed")
    output.update_output(target={"kind": "message", "url": f"mailtos://sky:incorrect@{query}&verify=no"})
    assert output.send_test_notification()[1].startswith("Login failed")


def test_login_without_encryption_is_rejected(site):
    target = {"kind": "email", "host": "mail.invalid", "security": "none", "username": "sky"}
    target |= {"sender": "a@site.example", "recipients": ["b@site.example"]}
    assert "needs STARTTLS" in site.api.post("/api/v1/outputs", json={"name": "A", "target": target}).text
