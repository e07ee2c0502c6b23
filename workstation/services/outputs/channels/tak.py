"""The channel that sends drone locations to a TAK server over a persistent TCP connection."""

import socket
import ssl
import time
from contextlib import suppress

from sqlalchemy import select

from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.outputs.targets import TakTarget
from workstation.services.geolocation.estimates import estimate_alarm_location
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import Channel, OutputConfig, OutputContext
from workstation.services.outputs.channels.cot import (
    COT_STALE_AFTER,
    encode_drone_events,
    encode_keepalive_event,
    encode_test_marker,
)
from workstation.services.outputs.channels.tcp import open_tcp_connection
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification

TAK_KEEPALIVE_SECONDS = 15
REJECTION_WAIT_SECONDS = 0.5
MAX_READS_PER_DRAIN = 100


class TakChannel(Channel):
    """Send drone positions and bearings as Cursor-on-Target events."""

    refresh_interval_seconds = 1.0

    def __init__(self, target: TakTarget, config: OutputConfig, context: OutputContext) -> None:
        self._target, self._filter, self._context = target, config.filter, context
        self._source_uid = f"skypicket-{config.uid[:12]}"
        self._connection: socket.socket | None = None
        self._last_sent_at = time.monotonic()
        self._is_connection_logged = False

    def send_notification(self, notification: Notification) -> DeliveryResult:
        if notification.alarm is None:
            return self._send_test_marker()
        if notification.alarm.kind != DRONE_KIND:
            return DeliveryResult("skipped", "Only drone alarms are sent to TAK")
        if notification.location is None:
            return DeliveryResult("skipped", "None of the alarm's cameras has a position on the map")
        events = list(
            encode_drone_events(
                self._source_uid, notification.alarm, notification.location, self._context.clock()
            )
        )
        if not events:
            return DeliveryResult("skipped", "The drone's last position is stale")
        self._write_events(events)
        return DeliveryResult("delivered", "Sent")

    def refresh_state(self) -> DeliveryResult | None:
        """Send the current location of every ongoing drone alarm, or a keepalive if one is due."""
        now, events = self._context.clock(), list[bytes]()
        ongoing_query = select(Alarm).where(Alarm.ongoing, Alarm.last_seen_at > now - COT_STALE_AFTER)
        with self._context.database.open_read_session() as session:
            for alarm in session.scalars(ongoing_query).all():
                if alarm.kind == DRONE_KIND and self._filter.matches_alarm(
                    alarm_response := AlarmResponse.from_row(alarm)
                ):
                    events += encode_drone_events(
                        self._source_uid, alarm_response, estimate_alarm_location(session, alarm), now
                    )
        if not events and time.monotonic() - self._last_sent_at >= TAK_KEEPALIVE_SECONDS:
            events.append(encode_keepalive_event(self._source_uid, now))
        self._write_events(events)
        was_logged, self._is_connection_logged = self._is_connection_logged, True
        return None if was_logged else DeliveryResult("delivered", "Connected")

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _send_test_marker(self) -> DeliveryResult:
        now = self._context.clock()
        with self._context.database.open_read_session() as session:
            pose = session.scalar(select(CameraPoseRecord).filter_by(until=None).limit(1))
        if pose is None:
            self._write_events([encode_keepalive_event(self._source_uid, now)])
            return DeliveryResult(
                "delivered", "Connected, but no camera has a position on the map, so no drone can be shown"
            )
        self._write_events([encode_test_marker(self._source_uid, pose.latitude, pose.longitude, now)])
        return DeliveryResult("delivered", "Sent a marker at a camera")

    def _write_events(self, events: list[bytes]) -> None:
        connection = self._connection or self._open_connection()
        _drain_socket(connection, 0)
        if events:
            connection.settimeout(base.RESPONSE_TIMEOUT_SECONDS)
            connection.sendall(b"".join(events))
            self._last_sent_at = time.monotonic()

    def _open_connection(self) -> socket.socket:
        self._connection = open_tcp_connection(self._target)
        # A server that requires TLS or another certificate may disconnect only after it receives data.
        self._connection.sendall(encode_keepalive_event(self._source_uid, self._context.clock()))
        _drain_socket(self._connection, REJECTION_WAIT_SECONDS)
        return self._connection


def _drain_socket(connection: socket.socket, timeout_seconds: float) -> None:
    """Discard the events that the server relays from other clients; raise ConnectionError at EOF."""
    deadline = time.monotonic() + timeout_seconds
    with suppress(TimeoutError, BlockingIOError, ssl.SSLWantReadError):
        for _ in range(MAX_READS_PER_DRAIN):
            connection.settimeout(max(0, deadline - time.monotonic()))
            if not connection.recv(65536):
                raise ConnectionError
