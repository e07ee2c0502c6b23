"""The channel for email, chat and push notifications, through Apprise."""

from typing import Any

from workstation.schemas.outputs.targets import AppriseTarget
from workstation.services.outputs.channels.apprise_process import run_apprise
from workstation.services.outputs.channels.base import (
    Channel,
    OutputConfig,
    OutputContext,
    classify_http_status,
)
from workstation.services.outputs.channels.smtp_errors import MIN_SMTP_REJECTION_CODE
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification

_URGENT_NOTIFICATION_TYPES = ("raised", "swarm", "reopened", "escalated", "drop", "grew")


class AppriseChannel(Channel):
    """Send each notification as text, with the snapshot and a dashboard link if configured."""

    supports_advisories = True

    def __init__(self, target: AppriseTarget, _: OutputConfig, context: OutputContext) -> None:
        self._target, self._evidence = target, context.evidence

    def send_notification(self, notification: Notification) -> DeliveryResult:
        body = _escape_mentions(notification.format_message_text())
        if self._target.dashboard_url:
            body += f"\n{notification.build_page_url(self._target.dashboard_url)}"
        response = run_apprise(
            self._target.url,
            title=_escape_mentions(notification.title),
            body=body,
            level=_get_apprise_notify_type(notification),
            snapshot=notification.read_snapshot(self._evidence) if self._target.snapshot else None,
        )
        return _classify_apprise_response(response)


def _classify_apprise_response(response: dict[str, Any]) -> DeliveryResult:
    if "error" in response:
        return DeliveryResult("failed", response["error"])
    if response["sent"]:
        return DeliveryResult("delivered", "Sent")
    if response["partially_sent"]:  # Unlimited retries would flood the recipients that accept it.
        return DeliveryResult("partial", "Only some recipients, or only part of the message, were accepted")
    if session_error := response["smtp_session_error"]:
        return DeliveryResult("failed", session_error)
    if smtp_code := response["smtp_code"]:
        return DeliveryResult(
            "rejected" if smtp_code >= MIN_SMTP_REJECTION_CODE else "failed",
            f"The mail server replied {smtp_code}",
        )
    http_status = response["http_status"] or 0
    if http_status >= 300:
        return classify_http_status(http_status)
    return DeliveryResult("failed", "The service is unreachable or did not accept the message")


def _get_apprise_notify_type(notification: Notification) -> str:
    """Return Apprise's notify type, from which services derive a message's colour or priority."""
    alarm = notification.alarm
    if (
        alarm is None
        or alarm.simulated
        or alarm.kind == "drill"
        or notification.notification_type not in _URGENT_NOTIFICATION_TYPES
    ):
        return "info"
    return "warning" if alarm.is_fault else "failure"


def _escape_mentions(text: str) -> str:
    """Insert a zero-width space after each @, so that a camera named @everyone mentions no chat user."""
    return text.replace("@", "@\N{ZERO WIDTH SPACE}")
