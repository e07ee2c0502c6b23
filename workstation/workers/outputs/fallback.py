"""Notifies outputs of drones directly from memory while the database cannot store their alarms.

It needs neither the delivery queue nor the lease, since both are database writes.
"""

import hashlib
import logging
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from workstation.db.models.outputs import Output
from workstation.schemas.changes import ChangeType
from workstation.schemas.monitoring import UnstoredAlarm
from workstation.schemas.outputs.targets import RELAY_KINDS
from workstation.schemas.site import SitePolicy
from workstation.services.outputs.channels.base import OutputContext
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.unstored_alarms import (
    build_unstored_alarm_notification,
    build_unstored_alarm_response,
)
from workstation.services.site import get_site_policy
from workstation.workers.outputs.delivery import build_output_config, open_channel
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

FALLBACK_INTERVAL_SECONDS = 0.5
FALLBACK_DELAY = timedelta(seconds=2)  # After a shorter outage, the stored alarm is notified as usual.
FALLBACK_RETRY_SECONDS = 5
CONFIG_REFRESH_SECONDS = 2
# TAK needs a position, which needs stored tracks.
_FALLBACK_OUTPUT_KINDS = ("webhook", "message", "mqtt", "email", "http", *RELAY_KINDS)


@dataclass(frozen=True)
class _CachedConfig:
    outputs: list[Output]
    policy: SitePolicy


class FallbackNotifier(PeriodicThread):
    """Sends each unstored alarm once to every matching output, and again if it becomes a swarm.

    A relay is switched on in every iteration. Its worker switches it off after the database has recovered.
    """

    def __init__(self, context: OutputContext) -> None:
        super().__init__(
            "output-fallback",
            self.run_once,
            interval_seconds=FALLBACK_INTERVAL_SECONDS,
            on_error=lambda error: log.error("Cannot notify of unstored alarms: %s", type(error).__name__),
        )
        self._context = context
        self._config: _CachedConfig | None = None
        self._next_refresh_at = 0.0
        self._sent_uids: set[str] = set()
        self._senders: dict[int, threading.Thread] = {}

    def run_once(self) -> None:
        """Start a sender thread for each output that has unsent notifications and no running sender."""
        if not (alarms := self._context.list_unstored_alarms()):
            self._sent_uids.clear()
        for output in self._config.outputs if self._config else ():
            if output.id in self._senders and self._senders[output.id].is_alive():
                continue
            if notifications := self._build_unsent_notifications(output, alarms):
                self._senders[output.id] = threading.Thread(
                    target=self._send_notifications, args=(output, notifications), daemon=True
                )
                self._senders[output.id].start()
        if time.monotonic() >= self._next_refresh_at:
            self._refresh_config()
            self._next_refresh_at = time.monotonic() + CONFIG_REFRESH_SECONDS

    def _refresh_config(self) -> None:
        """Read the outputs. If the database is unreachable, the previous configuration stays in use."""
        with suppress(SQLAlchemyError), self._context.database.open_read_session() as session:
            outputs = session.scalars(select(Output).filter_by(enabled=True))
            self._config = _CachedConfig(
                [output for output in outputs if output.target["kind"] in _FALLBACK_OUTPUT_KINDS],
                get_site_policy(session),
            )

    def _build_unsent_notifications(self, output: Output, alarms: list[UnstoredAlarm]) -> list[Notification]:
        assert self._config
        now, output_filter, notifications = self._context.clock(), build_output_config(output).filter, []
        for alarm in alarms:
            response = build_unstored_alarm_response(alarm, now)
            uid = hashlib.sha256(f"{output.uid} {alarm.uid} {response.swarm}".encode()).hexdigest()[:32]
            if output.target["kind"] in RELAY_KINDS:
                notification_type = "on" if output_filter.matches_alarm(response) else None
                self._sent_uids.discard(uid)
            else:
                notification_type = output_filter.select_notification_type(
                    ChangeType.RAISED, response, previous_alarm=None
                )
            if notification_type and uid not in self._sent_uids and now - alarm.raised_at >= FALLBACK_DELAY:
                notifications.append(
                    build_unstored_alarm_notification(
                        response,
                        uid=uid,
                        notification_type=notification_type,
                        policy=self._config.policy,
                        now=now,
                    )
                )
        return notifications

    def _send_notifications(self, output: Output, notifications: list[Notification]) -> None:
        """Attempt each notification once. After a failure, block this output's next sender for a while."""
        with (
            suppress(OSError),
            closing(open_channel(output.target, build_output_config(output), self._context)) as channel,
        ):
            for notification in notifications:
                if not channel.send_notification(notification).is_failure:
                    self._sent_uids.add(notification.uid)
        if not self._sent_uids.issuperset(notification.uid for notification in notifications):
            log.warning("Output %s did not accept the notification of an unstored alarm", output.name)
            time.sleep(FALLBACK_RETRY_SECONDS)
