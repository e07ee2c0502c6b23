"""The delivery loop of one output. Each runs in its own thread, so a slow receiver delays no other."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from workstation.db.models.outputs import Delivery, Output
from workstation.schemas.outputs.filters import OutputFilter
from workstation.schemas.outputs.targets import parse_output_target
from workstation.services.outputs import delivery_queue
from workstation.services.outputs.advisories import get_next_advisory_delivery, load_advisory_notification
from workstation.services.outputs.channels.apprise_channel import AppriseChannel
from workstation.services.outputs.channels.base import (
    Channel,
    OutputConfig,
    OutputContext,
    classify_connection_error,
)
from workstation.services.outputs.channels.http_request import HttpRelayChannel, HttpRequestChannel
from workstation.services.outputs.channels.modbus import ModbusChannel
from workstation.services.outputs.channels.mqtt import MqttChannel
from workstation.services.outputs.channels.ping import PingChannel
from workstation.services.outputs.channels.sapient import SapientChannel
from workstation.services.outputs.channels.smtp import EmailChannel
from workstation.services.outputs.channels.tak import TakChannel
from workstation.services.outputs.channels.webhook import WebhookChannel
from workstation.services.outputs.delivery_queue import (
    DeliveryResult,
    get_next_change_delivery,
    get_overtaking_delivery,
    get_pending_test_delivery,
    is_rejection,
    prune_deliveries,
    record_refresh_result,
)
from workstation.services.outputs.notifications import Notification

log = logging.getLogger(__name__)

# The maximum is short, so that delivery resumes soon after the receiver recovers.
RETRY_BACKOFF_SECONDS = (1, 2, 4, 8, 15, 30)
PRUNE_INTERVAL_SECONDS = 60
# The minimum delay after a refresh, as a multiple of its CPU time. Refreshes are expensive on a large site.
REFRESH_COOLDOWN_FACTOR = 9
_CHANNEL_CLASSES: dict[str, Any] = {
    "webhook": WebhookChannel,
    "message": AppriseChannel,
    "mqtt": MqttChannel,
    "tak": TakChannel,
    "sapient": SapientChannel,
    "ping": PingChannel,
    "email": EmailChannel,
    "http": HttpRequestChannel,
    "http_relay": HttpRelayChannel,
    "modbus": ModbusChannel,
}


def build_output_config(output: Output) -> OutputConfig:
    return OutputConfig(output.uid, output.signing_secret, OutputFilter.model_construct(**output.filter))


def open_channel(target: dict[str, Any], config: OutputConfig, context: OutputContext) -> Channel:
    """Return a new channel to the stored `target`."""
    channel: Channel = _CHANNEL_CLASSES[target["kind"]](parse_output_target(target), config, context)
    return channel


@dataclass(frozen=True)
class _DeliveryAttempt:
    delivery_id: int | None  # None for a periodic refresh.
    target: dict[str, Any]
    result: DeliveryResult


class DeliveryWorker:
    """Send one output's pending deliveries, with retries, and run its channel's periodic refresh."""

    def __init__(self, output_id: int, context: OutputContext) -> None:
        self._output_id, self._context = output_id, context
        self._channel_config: tuple[dict[str, Any], OutputConfig] | None = None
        self._channel: Channel | None = None
        self._unrecorded_attempt: _DeliveryAttempt | None = None
        self._consecutive_failure_count = self._revision = 0
        self._is_receiver_available = False  # True after a rejection: new changes then bypass the backoff.
        self._next_retry_at = self._next_refresh_at = self._cooldown_ends_at = self._next_prune_at = 0.0
        self._wake_event = threading.Event()

    def run(self, can_send: Callable[[], bool]) -> None:
        """Deliver until the output is disabled or deleted, or `can_send` returns False."""
        delay_seconds: float | None = 0
        while delay_seconds is not None and can_send():
            self._wake_event.clear()
            try:
                delay_seconds = self.run_once()
            except Exception as error:
                log.error(
                    "The delivery worker of output %d failed: %s", self._output_id, type(error).__name__
                )
                self.close()  # The channel's published state can no longer be kept current.
                delay_seconds = 1
            if can_send():
                self._wake_event.wait(delay_seconds or 0)
        self.close()

    def wake_up(self) -> None:
        """Interrupt the wait in `run` and make a refresh due. May be called from any thread."""
        self._next_refresh_at = 0.0
        self._wake_event.set()

    def run_once(self) -> float | None:
        """Attempt the next delivery, and refresh the channel if that is due.

        Return the seconds until the next call is due, or None if the output is disabled or deleted.
        """
        self._persist_attempt()  # Retry after a database failure, so that nothing is sent twice.
        if time.monotonic() >= self._next_prune_at:
            with self._context.database.begin_write_transaction() as session:
                prune_deliveries(session, self._output_id, self._context.clock())
            self._next_prune_at = time.monotonic() + PRUNE_INTERVAL_SECONDS
        with self._context.database.open_read_session() as session:
            output = session.get(Output, self._output_id)
            if output is None or not output.enabled:
                return None
            self._apply_output_config(output)
            is_retry_due = time.monotonic() >= self._next_retry_at
            # A test bypasses the backoff, because a user is waiting for its result.
            delivery = get_pending_test_delivery(session, self._output_id)
            if delivery is None and (is_retry_due or self._is_receiver_available):
                delivery = get_next_change_delivery(session, self._output_id, untried_only=not is_retry_due)
            if delivery is None and is_retry_due:
                delivery = get_next_advisory_delivery(session, self._output_id, self._context.clock())

        if delivery:
            self._send_delivery(delivery)
        if delivery and self._is_receiver_available:
            with self._context.database.open_read_session() as session:
                overtaking_delivery = get_overtaking_delivery(session, delivery.id)
            if overtaking_delivery:
                self._send_delivery(overtaking_delivery)
        if self._get_next_refresh_time() <= time.monotonic():
            start_cpu_time = time.thread_time()
            self._next_refresh_at = (
                time.monotonic() + _CHANNEL_CLASSES[output.target["kind"]].refresh_interval_seconds
            )
            self._attempt_delivery(None, lambda channel: channel.refresh_state())
            self._cooldown_ends_at = time.monotonic() + REFRESH_COOLDOWN_FACTOR * (
                time.thread_time() - start_cpu_time
            )
        next_run_at = (
            self._get_next_refresh_time()
            if is_retry_due and self._next_retry_at <= time.monotonic()
            else self._next_retry_at
        )
        return 0 if delivery else max(0, next_run_at - time.monotonic())

    def close(self) -> None:
        """Close the channel. The next attempt opens a new one."""
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _send_delivery(self, delivery: Delivery) -> None:
        def send_notification(channel: Channel) -> DeliveryResult:
            if delivery.advisory_id and not channel.supports_advisories:
                return DeliveryResult("skipped", "This kind of output has no advisories")
            return channel.send_notification(self._load_notification(delivery))

        self._attempt_delivery(delivery, send_notification)

    def _get_next_refresh_time(self) -> float:
        return max(self._next_refresh_at, self._cooldown_ends_at, self._next_retry_at)

    def _apply_output_config(self, output: Output) -> None:
        """Close the channel if the configuration of `output` has changed.

        Any action by an administrator, such as a resend, resets the backoff.
        """
        config = build_output_config(output)
        if self._channel_config != (output.target, config):
            self.close()
            self._channel_config = output.target, config
        if self._revision != output.revision:
            self._revision, self._consecutive_failure_count = output.revision, 0
            self._next_retry_at = self._next_refresh_at = 0.0

    def _load_notification(self, delivery: Delivery) -> Notification:
        with self._context.database.open_read_session() as session:
            if delivery.advisory_id:
                return load_advisory_notification(session, delivery, self._context.clock())
            return Notification.from_delivery(session, delivery, self._context.clock())

    def _attempt_delivery(
        self, delivery: Delivery | None, operation: Callable[[Channel], DeliveryResult | None]
    ) -> None:
        """Run `operation` on the channel, opening it if needed; update the backoff and store the result."""
        assert self._channel_config
        target, config = self._channel_config
        try:
            if self._channel is None:
                self._channel = open_channel(target, config, self._context)
            result = operation(self._channel)
        except OSError as error:
            result = classify_connection_error(error)
        except SQLAlchemyError:
            raise
        except Exception as error:  # A bug must be reported, and must not block the queue.
            result = DeliveryResult(
                "rejected", f"Skypicket could not build the message ({type(error).__name__})"
            )
        if result is None:
            return
        # The backoff of a failing advisory must not delay an alarm either.
        self._is_receiver_available = delivery is not None and (
            is_rejection(delivery, result) or delivery.advisory_id is not None
        )
        if not result.is_failure:
            self._consecutive_failure_count, self._next_retry_at = 0, 0.0
        else:
            self.close()
            self._next_retry_at = (
                time.monotonic()
                + RETRY_BACKOFF_SECONDS[min(self._consecutive_failure_count, len(RETRY_BACKOFF_SECONDS) - 1)]
            )
            self._consecutive_failure_count += 1
        self._unrecorded_attempt = _DeliveryAttempt(delivery.id if delivery else None, target, result)
        self._persist_attempt()

    def _persist_attempt(self) -> None:
        if self._unrecorded_attempt is None:
            return
        delivery_id, result = self._unrecorded_attempt.delivery_id, self._unrecorded_attempt.result
        now = self._context.clock()
        with self._context.database.begin_write_transaction() as session:
            output = session.get(Output, self._output_id)
            # A result from a replaced target says nothing about the new one, which still gets the delivery.
            if output and output.target == self._unrecorded_attempt.target:
                if result.is_failure and result.detail != output.problem:
                    log.warning("Delivery to output %s failed: %s", output.name, result.detail)
                if delivery_id is None:
                    record_refresh_result(session, output, result, now)
                elif delivery := session.get(Delivery, delivery_id):
                    delivery_queue.record_delivery_attempt(session, output, delivery, result, now)
        self._unrecorded_attempt = None
