"""The channel that sends email through an SMTP server."""

import base64
import smtplib
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.utils import format_datetime

from workstation.schemas.outputs.targets import EmailTarget
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import Channel, OutputConfig, OutputContext
from workstation.services.outputs.channels.smtp_errors import (
    MIN_SMTP_REJECTION_CODE,
    describe_smtp_error,
    get_smtp_reply_code,
)
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.tls import create_client_tls_context

SMTP_SESSION_TIMEOUT_SECONDS = 45


class EmailChannel(Channel):
    """Send each notification as plain text, with the snapshot and a dashboard link."""

    supports_advisories = True

    def __init__(self, target: EmailTarget, _: OutputConfig, context: OutputContext) -> None:
        self._target, self._context, self._tls_context = target, context, create_client_tls_context(target)

    def send_notification(self, notification: Notification) -> DeliveryResult:
        target, message, method_name = self._target, self._build_message(notification), "connect"
        try:
            with closing(self._create_client()) as client, _limit_session_duration(client):
                if target.security == "starttls":
                    method_name = "starttls"
                    client.starttls(context=self._tls_context)
                if target.username:
                    method_name = "login"
                    _log_in(client, target.username, target.password or "")
                method_name = "send_message"
                refused_recipients = client.send_message(message, target.sender, target.recipients)
                with suppress(OSError):  # The server has accepted the message, so it must not be repeated.
                    client.quit()
        except OSError as error:
            code = get_smtp_reply_code(error) if method_name == "send_message" else None
            return DeliveryResult(
                "rejected" if code and code >= MIN_SMTP_REJECTION_CODE else "failed",
                describe_smtp_error(method_name, error),
            )
        if refused_recipients:
            return DeliveryResult("partial", f"The mail server refused {', '.join(refused_recipients)}")
        return DeliveryResult("delivered", "Sent")

    def _create_client(self) -> smtplib.SMTP:
        host, port, timeout = self._target.host, self._target.port, base.RESPONSE_TIMEOUT_SECONDS
        if self._target.security == "tls":
            return smtplib.SMTP_SSL(host, port, timeout=timeout, context=self._tls_context)
        return smtplib.SMTP(host, port, timeout=timeout)

    def _build_message(self, notification: Notification) -> EmailMessage:
        target, message = self._target, EmailMessage()
        # The header parser would decode an encoded word, line breaks included, in a camera's name.
        message["Subject"] = " ".join(notification.title.split()).replace("=?", "=\N{ZERO WIDTH SPACE}?")
        message["From"], message["To"] = target.sender, ", ".join(target.recipients)
        message["Date"] = format_datetime(self._context.clock())
        message["Message-ID"] = f"<{notification.uid}@{target.sender.rpartition('@')[2]}>"  # Same on a retry.
        message["Auto-Submitted"] = "auto-generated"
        page_url = notification.build_page_url(target.dashboard_url or self._context.dashboard_url)
        message.set_content(f"{notification.format_message_text()}\n{page_url}", cte="quoted-printable")
        if target.snapshot and (snapshot := notification.read_snapshot(self._context.evidence)):
            message.add_attachment(snapshot, maintype="image", subtype="jpeg", filename="snapshot.jpg")
        return message


def _log_in(client: smtplib.SMTP, username: str, password: str) -> None:
    """Log in, or raise SMTPException. `SMTP.login` accepts only ASCII, whereas PLAIN allows UTF-8."""
    if (username + password).isascii():
        client.login(username, password)
        return
    client.ehlo_or_helo_if_needed()
    credentials = base64.b64encode(f"\0{username}\0{password}".encode()).decode()
    code, reply = client.docmd("AUTH", f"PLAIN {credentials}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)


@contextmanager
def _limit_session_duration(client: smtplib.SMTP) -> Iterator[None]:
    """Shut the connection down after `SMTP_SESSION_TIMEOUT_SECONDS`: its timeout restarts with each byte."""

    def shut_down_socket() -> None:
        if connection := client.sock:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(SMTP_SESSION_TIMEOUT_SECONDS, shut_down_socket)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
