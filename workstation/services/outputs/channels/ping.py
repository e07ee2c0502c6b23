"""The dead man's switch channel: its receiver raises an alert when the pings stop."""

import time

from sqlalchemy import select

from workstation.db.models.cameras import Camera, Node
from workstation.schemas.cameras import has_recent_heartbeat
from workstation.schemas.outputs.targets import PingTarget
from workstation.services.outputs.channels.base import (
    Channel,
    OutputConfig,
    OutputContext,
    classify_http_status,
)
from workstation.services.outputs.channels.webhook import send_http_request
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.health import list_failing_outputs
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.tls import create_client_tls_context


class PingChannel(Channel):
    """Request the target URL periodically, but only while the site can report a drone."""

    refresh_interval_seconds = 1.0

    def __init__(self, target: PingTarget, _: OutputConfig, context: OutputContext) -> None:
        self._target, self._tls_context, self._context = target, create_client_tls_context(target), context
        self._next_ping_at = 0.0
        self._skip_reason: str | None = None

    def send_notification(self, notification: Notification) -> DeliveryResult:
        """Send a test ping, unless the site has a fault: the receiver treats any request as healthy."""
        fault = self._find_site_fault()
        return _build_skipped_result(fault) if fault else self._send_ping()

    def refresh_state(self) -> DeliveryResult | None:
        if time.monotonic() < self._next_ping_at:
            return None
        previous_reason, self._skip_reason = self._skip_reason, self._find_site_fault()
        if self._skip_reason:
            return _build_skipped_result(self._skip_reason) if self._skip_reason != previous_reason else None
        return self._send_ping()

    def _send_ping(self) -> DeliveryResult:
        started_at = time.monotonic()
        result = classify_http_status(send_http_request("GET", self._target.url, self._tls_context, {}))
        if not result.is_failure:
            self._next_ping_at = started_at + self._target.every_seconds
        return result

    def _find_site_fault(self) -> str | None:
        """Return the reason why a drone might go unreported, or None.

        Database writes need no check: this runs only while the lease is being renewed.
        """
        if problems := self._context.get_problems():
            return problems[0]
        now = self._context.clock()
        with self._context.database.open_read_session() as session:
            # A recent heartbeat proves the entire path: node, broker, ingest and database.
            heartbeat_query = (
                select(Node.last_heartbeat_at).join(Camera).where(Camera.state == "online", ~Camera.retired)
            )
            if not any(
                has_recent_heartbeat(time, now) for time in session.scalars(heartbeat_query.distinct())
            ):
                return "No camera is watching."
            if any(output.delivers_alarms for output in list_failing_outputs(session, now)):
                return "An output that carries alarms is failing."
        return None


def _build_skipped_result(reason: str) -> DeliveryResult:
    return DeliveryResult("skipped", f"Withheld. {reason}")
