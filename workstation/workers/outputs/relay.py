"""The control loop of one relay output.

It is level-triggered: each iteration sets the state that the alarms demand. That corrects a lost write, and a
restart of the device or of the workstation.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from workstation.db.models.outputs import Delivery, Output
from workstation.services.changes import get_last_notifiable_change_number
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import (
    OutputConfig,
    OutputContext,
    RelayChannel,
    classify_connection_error,
)
from workstation.services.outputs.delivery_queue import (
    DeliveryResult,
    get_pending_test_delivery,
    prune_deliveries,
    record_delivery_attempt,
    record_refresh_result,
)
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.relays import build_relay_notification, find_unacknowledged_alarm
from workstation.services.outputs.unstored_alarms import build_unstored_alarm_response
from workstation.workers.outputs.delivery import build_output_config, open_channel

log = logging.getLogger(__name__)

RELAY_RETRY_SECONDS = 1.0
TEST_PULSE_SECONDS = 2.0
STATUS_LOG_INTERVAL_SECONDS = 60
RELEASE_TIMEOUT_SECONDS = 600
ALARM_CACHE_SECONDS = 5  # Renaming an area alters what a filter matches, without an alarm change.


class _Relay:
    """One configured device, with the last state that it confirmed: None if that is unknown."""

    def __init__(self, target: dict[str, Any], config: OutputConfig, context: OutputContext) -> None:
        channel = open_channel(target, config, context)
        assert isinstance(channel, RelayChannel)
        self.target, self.channel = target, channel
        self.confirmed_state: bool | None = None

    def set_state(self, is_on: bool, notification: Notification) -> DeliveryResult:
        """Switch the device. A failure after a success is retried at once, on a new connection."""
        was_reachable, self.confirmed_state = self.confirmed_state is not None, None
        try:
            result = self.channel.set_state(is_on, notification)
        except OSError as error:
            result = classify_connection_error(error, timeout_seconds=base.RELAY_TIMEOUT_SECONDS)
        except Exception as error:  # A bug must raise the output's fault.
            result = DeliveryResult(
                "failed", f"Skypicket could not send the request ({type(error).__name__})"
            )
        if not result.is_failure:
            self.confirmed_state = is_on
            return result
        self.channel.close()
        return self.set_state(is_on, notification) if was_reachable else result

    def release(self, output_id: int, notification: Notification) -> None:
        """Switch off a device that is no longer controlled, retrying in the background after a failure."""

        def retry_until_off() -> None:
            deadline = time.monotonic() + RELEASE_TIMEOUT_SECONDS
            with closing(self.channel):
                while self.confirmed_state is None and time.monotonic() < deadline:
                    time.sleep(RELAY_RETRY_SECONDS)
                    self.set_state(False, notification)
            if self.confirmed_state is None:
                log.error("The previous relay of output %d is unreachable, and may still be on", output_id)

        if self.confirmed_state is not False:
            self.set_state(False, notification)
        threading.Thread(target=retry_until_off, name=f"relay release {output_id}", daemon=True).start()


class RelayWorker:
    """Keep a relay on while an alarm that passes its output's filter is unacknowledged, and off otherwise."""

    def __init__(self, output_id: int, context: OutputContext) -> None:
        self._output_id, self._context = output_id, context
        self._relay: _Relay | None = None
        self._notification_key: object = None
        self._notification: Notification | None = None
        self._logged_status: tuple[int, str] | None = None
        self._test_notification: Notification | None = None
        self._test_ends_at = self._next_log_at = self._cache_expires_at = 0.0
        self._wake_event = threading.Event()

    def run(self, can_send: Callable[[], bool]) -> None:
        """Control the relay until the output is disabled or deleted, or `can_send` returns False.

        In the last case the relay keeps its state, so that a restart does not silence an alarm.
        """
        delay_seconds: float | None = 0
        while delay_seconds is not None and can_send():
            self._wake_event.clear()
            try:
                delay_seconds = self.run_once()
            except Exception as error:
                log.error("The relay worker of output %d failed: %s", self._output_id, type(error).__name__)
                delay_seconds = RELAY_RETRY_SECONDS
            if can_send():
                self._wake_event.wait(delay_seconds or 0)
        self.close()

    def wake_up(self) -> None:
        """Interrupt the wait in `run`. May be called from any thread."""
        self._wake_event.set()

    def run_once(self) -> float | None:
        """Set the relay. Return the seconds until the next call, or None if it is deleted or disabled."""
        # Listed first: an alarm that is stored in between is then found twice, instead of not at all.
        unstored_alarms = self._context.list_unstored_alarms()
        now = self._context.clock()
        with self._context.database.open_read_session() as session:
            output = session.get(Output, self._output_id)
            is_active = output is not None and output.enabled
            off_notification = build_relay_notification(session, None, now)
            if output and is_active:
                config, test = build_output_config(output), get_pending_test_delivery(session, output.id)
                notification = self._load_notification(session, config)
                for alarm in (build_unstored_alarm_response(alarm, now) for alarm in unstored_alarms):
                    if config.filter.matches_alarm(alarm):
                        notification = build_relay_notification(session, alarm, now)
                if test and not (self._test_notification and self._test_notification.uid == test.uid):
                    self._test_notification = Notification.from_delivery(session, test, now)
                    self._test_ends_at = math.inf  # The pulse is timed from the device's reply.

        if self._relay and not (output and is_active and output.target == self._relay.target):
            relay, self._relay = self._relay, None
            relay.release(self._output_id, off_notification)
        if not (output and is_active):
            return None
        self._relay = self._relay or _Relay(output.target, config, self._context)
        is_testing = notification.alarm is None and time.monotonic() < self._test_ends_at
        if is_testing and self._test_notification:
            notification = self._test_notification
        is_on = is_testing or notification.alarm is not None
        result = self._relay.set_state(is_on, notification)
        if result.is_failure:
            self._test_ends_at = 0.0
        else:
            self._test_ends_at = min(self._test_ends_at, time.monotonic() + TEST_PULSE_SECONDS)
            reason = "a test" if is_testing else "an unacknowledged alarm"
            result = replace(result, detail=f"{f'On for {reason}' if is_on else 'Off'}. {result.detail}")
        with suppress(SQLAlchemyError):  # The next iteration records it.
            self._record_result(output.revision, test, result)
        if result.is_failure:
            return RELAY_RETRY_SECONDS
        interval_seconds = self._relay.channel.refresh_interval_seconds
        return max(0, self._test_ends_at - time.monotonic()) if is_testing else interval_seconds

    def close(self) -> None:
        """Close the connection, and leave the relay as it is."""
        relay, self._relay = self._relay, None
        if relay:
            relay.channel.close()

    def _load_notification(self, session: Session, config: OutputConfig) -> Notification:
        """Return the notification for the stored alarms. It is cached until an alarm changes."""
        key = get_last_notifiable_change_number(session), config.filter
        if (
            self._notification is None
            or key != self._notification_key
            or time.monotonic() >= self._cache_expires_at
        ):
            alarm = find_unacknowledged_alarm(session, self._output_id, config.filter)
            self._notification = build_relay_notification(session, alarm, self._context.clock())
            self._notification_key, self._cache_expires_at = key, time.monotonic() + ALARM_CACHE_SECONDS
        return self._notification

    def _record_result(self, revision: int, test: Delivery | None, result: DeliveryResult) -> None:
        """Log `result` if it is a test's, is new, or `STATUS_LOG_INTERVAL_SECONDS` have passed."""
        status, now = (revision, result.detail), self._context.clock()
        if not test and status == self._logged_status and time.monotonic() < self._next_log_at:
            return
        with self._context.database.begin_write_transaction() as session:
            output = session.get(Output, self._output_id)
            if output is None or output.revision != revision:  # The result may be a replaced target's.
                return
            if result.is_failure and result.detail != output.problem:
                log.warning("Relay output %s failed: %s", output.name, result.detail)
            if test and (delivery := session.get(Delivery, test.id)):
                record_delivery_attempt(session, output, delivery, result, now)
            else:
                record_refresh_result(session, output, result, now)
            prune_deliveries(session, output.id, now)
        self._logged_status = None if test and result.is_failure else status
        self._next_log_at = time.monotonic() + STATUS_LOG_INTERVAL_SECONDS
