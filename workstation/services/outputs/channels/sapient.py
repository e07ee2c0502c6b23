"""The channel that reports to a SAPIENT fusion node or middleware as one sensor node."""

import base64
import socket
import ssl
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError
from sapient_msg.bsi_flex_335_v2_0.sapient_message_pb2 import SapientMessage
from sapient_msg_pydantic.bsi_flex_335_v2_0.sapient_message import SapientMessage as ValidatedMessage
from ulid import ULID

from workstation.clock import get_utc_now
from workstation.db.models.alarms import DRONE_KIND
from workstation.schemas.geolocation.poses import CameraPose
from workstation.schemas.outputs.targets import SapientTarget
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import Channel, OutputConfig, OutputContext
from workstation.services.outputs.channels.sapient_messages import (
    STATUS_INTERVAL_SECONDS,
    SUPPORTED_REQUESTS,
    Content,
    DetectedObject,
    build_detection_report,
    build_goodbye,
    build_registration,
    build_status,
    build_status_report,
    get_node_pose,
)
from workstation.services.outputs.channels.sapient_state import iter_detected_objects, list_camera_views
from workstation.services.outputs.channels.tcp import open_tcp_connection
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification
from workstation.services.site import get_site_policy

DETECTION_GAP_SECONDS = 0.1  # Dstl's Apex middleware drops detections that are under 0.08 s apart.
MAX_DETECTIONS_PER_REFRESH = 10
REJECTION_WAIT_SECONDS = 0.3
GOODBYE_TIMEOUT_SECONDS = 0.5
MAX_MESSAGE_BYTES = 1_000_000
MAX_MESSAGES_PER_READ = 100
MAX_REASON_LENGTH = 300
_LENGTH_PREFIX_BYTES = 4


class _PeerError(Exception):
    """The peer has rejected a message or violated the protocol. The message is shown to users."""


class SapientChannel(Channel):
    """Register on each connection, then send status and detection reports and answer tasks."""

    refresh_interval_seconds = 1.0

    def __init__(self, target: SapientTarget, config: OutputConfig, context: OutputContext) -> None:
        self._target, self._config, self._context = target, config, context
        self._node_id = target.node_id or str(uuid.UUID(config.uid, version=4))
        self._connection: socket.socket | None = None
        self._received_bytes = bytearray()
        self._is_registered = self._is_connection_logged = False
        self._last_status: Content | None = None
        self._next_status_at = self._next_detection_at = 0.0
        self._node_pose: CameraPose | None = None
        self._reported_objects: dict[str, DetectedObject] = {}  # Least recently reported first.

    def send_notification(self, notification: Notification) -> DeliveryResult:
        alarm = notification.alarm
        if alarm and alarm.kind != DRONE_KIND:
            return DeliveryResult("skipped", "Only drone alarms are sent as SAPIENT detections")
        if alarm and notification.location is None:
            return DeliveryResult("skipped", "None of the alarm's cameras has a position on the map")
        if alarm is None:
            self._next_status_at = 0.0
        if failure := self._exchange_messages(REJECTION_WAIT_SECONDS):
            return failure
        if alarm is None:
            return DeliveryResult("delivered", self._describe_registration())
        if any(drone.alarm_id == alarm.id for drone in self._reported_objects.values()):
            return DeliveryResult("delivered", "Sent")
        return DeliveryResult("skipped", "The drone is no longer detected")

    def refresh_state(self) -> DeliveryResult | None:
        """Send the reports that are due, and answer the peer's messages."""
        was_logged, self._is_connection_logged = self._is_connection_logged, True
        failure = self._exchange_messages(0 if was_logged else REJECTION_WAIT_SECONDS)
        return failure or (None if was_logged else DeliveryResult("delivered", self._describe_registration()))

    def close(self) -> None:
        if self._connection:
            if self._is_registered:
                with suppress(OSError):
                    self._send_message(build_goodbye(), GOODBYE_TIMEOUT_SECONDS)
            self._connection.close()

    def _describe_registration(self) -> str:
        warning = "" if self._node_pose else ", but no camera is placed, so no drone can be reported"
        return f"Registered as node {self._node_id}{warning}"

    def _exchange_messages(self, rejection_wait_seconds: float) -> DeliveryResult | None:
        """Return a failed result if the peer rejects anything within `rejection_wait_seconds`, else None."""
        try:
            if not self._is_registered:
                self._register_node()
            self._receive_messages(0)
            self._send_status_if_due()
            self._send_detections()
            self._receive_messages(rejection_wait_seconds)
        except _PeerError as error:
            return DeliveryResult("failed", " ".join(str(error).split())[:MAX_REASON_LENGTH])
        return None

    def _register_node(self) -> None:
        self._connection = open_tcp_connection(self._target)
        self._send_registration()
        self._receive_messages(base.RESPONSE_TIMEOUT_SECONDS, until=lambda: self._is_registered)
        if not self._is_registered:
            raise _PeerError(
                f"Connected, but no RegistrationAck within {base.RESPONSE_TIMEOUT_SECONDS} s: "
                "check that the port is for BSI Flex 335 v2.0 sensor nodes"
            )

    def _send_registration(self) -> None:
        with self._context.database.open_read_session() as session:
            site_name = get_site_policy(session).name
        self._send_message(build_registration(site_name))
        self._last_status = None

    def _send_status_if_due(self) -> None:
        with self._context.database.open_read_session() as session:
            cameras = list_camera_views(session, self._config, self._context.clock())
        status, self._node_pose = build_status(cameras, self._context.get_problems()), get_node_pose(cameras)
        # Early by up to one refresh, so that the declared interval is never exceeded.
        if status != self._last_status or time.monotonic() >= self._next_status_at:
            self._send_message(build_status_report(status, is_new=status != self._last_status))
            self._last_status = status
            self._next_status_at = time.monotonic() + STATUS_INTERVAL_SECONDS - self.refresh_interval_seconds

    def _send_detections(self) -> None:
        """Report the objects that are new, have moved or are lost. In a swarm they take turns."""
        with self._context.database.open_read_session() as session:
            objects = iter_detected_objects(session, self._config, self._context.clock())
            current_objects = {drone.object_id: drone for drone in objects}
        reported_objects = self._reported_objects
        due_ids = [object_id for object_id in current_objects if object_id not in reported_objects]
        due_ids += [key for key, drone in reported_objects.items() if current_objects.get(key) != drone]
        for object_id in due_ids[:MAX_DETECTIONS_PER_REFRESH]:
            time.sleep(max(self._next_detection_at - time.monotonic(), 0))
            previous, current = reported_objects.pop(object_id, None), current_objects.get(object_id)
            if drone := current or previous:
                self._send_message(build_detection_report(drone, self._node_pose, is_lost=current is None))
            self._next_detection_at = time.monotonic() + DETECTION_GAP_SECONDS
            if current:
                reported_objects[object_id] = current

    def _send_message(self, content: Content, timeout_seconds: float | None = None) -> None:
        """Validate and send a message with `content`. Raise ValueError if it violates the standard."""
        assert self._connection
        message = ParseDict({"node_id": self._node_id, **content}, SapientMessage())
        message.timestamp.FromDatetime(get_utc_now())
        ValidatedMessage.from_pb2(message)
        payload = message.SerializeToString()
        self._connection.settimeout(timeout_seconds or base.RESPONSE_TIMEOUT_SECONDS)
        self._connection.sendall(len(payload).to_bytes(_LENGTH_PREFIX_BYTES, "little") + payload)

    def _receive_messages(self, timeout_seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """Handle the messages that arrive within `timeout_seconds`, or before `until` returns True."""
        deadline = time.monotonic() + timeout_seconds
        for _ in range(MAX_MESSAGES_PER_READ):
            if until() or (payload := self._read_payload(deadline)) is None:
                return
            try:
                message = SapientMessage.FromString(payload)
            except DecodeError:
                raise _PeerError("The server's reply is not a SAPIENT message") from None
            if message.destination_id.lower() in ("", self._node_id):
                self._handle_message(message, payload)

    def _read_payload(self, deadline: float) -> bytes | None:
        """Return the next message's bytes, or None at `deadline`. Raise ConnectionError at EOF."""
        assert self._connection
        buffer = self._received_bytes
        while True:
            if len(buffer) >= _LENGTH_PREFIX_BYTES:
                end = _LENGTH_PREFIX_BYTES + int.from_bytes(buffer[:_LENGTH_PREFIX_BYTES], "little")
                if end > MAX_MESSAGE_BYTES:
                    raise _PeerError("The server's reply is not a SAPIENT message: check the port and TLS")
                if len(buffer) >= end:
                    payload = bytes(buffer[_LENGTH_PREFIX_BYTES:end])
                    del buffer[:end]
                    return payload
            self._connection.settimeout(max(deadline - time.monotonic(), 0))
            try:
                data = self._connection.recv(65536)
            except TimeoutError, BlockingIOError, ssl.SSLWantReadError:
                return None
            if not data:
                raise ConnectionError
            buffer += data

    def _handle_message(self, message: SapientMessage, payload: bytes) -> None:
        match message.WhichOneof("content"):
            case "registration_ack":
                self._is_registered = message.registration_ack.acceptance
                if not self._is_registered:
                    reasons = "; ".join(message.registration_ack.ack_response_reason) or "no reason given"
                    raise _PeerError(f"The server rejected the registration: {reasons}")
            case "error":
                raise _PeerError(f"The server rejected a message: {'; '.join(message.error.error_message)}")
            case "task":
                self._answer_task(message, payload)

    def _answer_task(self, message: SapientMessage, payload: bytes) -> None:
        """Accept a request for the registration or the status, and reject every other task."""
        task, request = message.task, message.task.command.request.capitalize()
        try:
            task_id, destination_id = str(ULID.from_str(task.task_id)), str(uuid.UUID(message.node_id))
        except ValueError:
            error = {
                "packet": base64.b64encode(payload).decode(),
                "error_message": ["task_id must be a ULID, and node_id a UUID"],
            }
            self._send_message({"error": error})
            return
        reasons = []
        if request not in SUPPORTED_REQUESTS:
            reasons.append(f"Unsupported command. The supported requests are {', '.join(SUPPORTED_REQUESTS)}")
        if task.region:
            reasons.append("Regions are not supported")
        if task.control != task.CONTROL_START:
            reasons.append("Only CONTROL_START is supported")
        task_status = "TASK_STATUS_REJECTED" if reasons else "TASK_STATUS_ACCEPTED"
        acknowledgement = {"task_id": task_id, "task_status": task_status, "reason": reasons}
        self._send_message({"destination_id": destination_id, "task_ack": acknowledgement})
        if not reasons:
            if request == "Registration":
                self._send_registration()
            self._last_status = None
            self._send_status_if_due()
