"""Steers a camera from a thread of its process: polls its position, and sends the controller's moves."""

import asyncio
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from edge_node.capture.errors import CameraLoginError
from edge_node.capture.frame import Frame
from edge_node.daemon.camera_process import ParentConnection, PtzReply
from edge_node.daemon.commands import PtzCall
from edge_node.detection.results import TrackedObject
from edge_node.ptz.controller import PtzController
from edge_node.ptz.service import PtzService
from shared.errors import UserError
from shared.ptz import PtzGeometry, PtzStatus
from shared.requests import OnvifLogin

CONTROL_INTERVAL_SECONDS = 0.1
CONNECT_TIMEOUT_SECONDS = 60.0  # Includes parsing the WSDL files on a slow node.
ITERATION_TIMEOUT_SECONDS = 4.0
RETRY_DELAY_SECONDS = 5.0
LOGIN_RETRY_DELAY_SECONDS = 1800.0  # Cameras lock an account after a few rejected logins.
_CONNECTING_STATUS = PtzStatus(error="Connecting to the camera's ONVIF service")


@dataclass(frozen=True)
class PtzConnection:
    login: OnvifLogin
    profile_token: str | None = None


class PtzDriver:
    """Runs a `PtzController` with the assignments and the calls in the runtime configuration of `parent`."""

    def __init__(self, connection: PtzConnection, parent: ParentConnection) -> None:
        self._connection, self._parent = connection, parent
        self._controller = PtzController()
        self._lock = threading.Lock()  # Guards `_controller`.
        self._status = _CONNECTING_STATUS
        self._answered_call_id: str | None = None

    @property
    def fault(self) -> str | None:
        """Why the last attempt to control the camera failed. None before the first one has ended."""
        return None if (status := self._status) is _CONNECTING_STATUS else status.error

    def start(self) -> None:
        threading.Thread(target=self._run_loop, name="ptz", daemon=True).start()

    def observe_objects(self, frame: Frame, objects: Sequence[TrackedObject]) -> list[TrackedObject]:
        """Pass the `objects` of `frame` to the controller, and return them with their directions."""
        with self._lock:
            return self._controller.observe_objects(
                objects, (frame.width, frame.height), frame.received_at or time.monotonic()
            )

    def _run_loop(self) -> None:
        retry_at = 0.0
        while not self._parent.stop_event.wait(CONTROL_INTERVAL_SECONDS):
            if call := self._find_pending_call():
                self._send_reply(PtzReply(call.id, self._status, self._status.error))
            if time.monotonic() < retry_at:
                continue
            try:
                asyncio.run(self._control_camera())
            except UserError as error:
                self._status = PtzStatus(error=str(error))
                is_rejected = isinstance(error, CameraLoginError)
                retry_at = time.monotonic() + (
                    LOGIN_RETRY_DELAY_SECONDS if is_rejected else RETRY_DELAY_SECONDS
                )

    async def _control_camera(self) -> None:
        """Control the camera until a stop is requested. Raises UserError."""
        from edge_node.ptz.client import connect_to_device

        async with connect_to_device(self._connection.login, timeout_seconds=None) as camera:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                service = await PtzService.from_camera(camera, self._connection.profile_token)
            while not self._parent.stop_event.is_set():
                next_iteration_at = time.monotonic() + CONTROL_INTERVAL_SECONDS
                async with asyncio.timeout(ITERATION_TIMEOUT_SECONDS):
                    await self._run_iteration(service)
                await asyncio.sleep(next_iteration_at - time.monotonic())

    async def _run_iteration(self, service: PtzService) -> None:
        requested_at = time.monotonic()
        position = await service.fetch_position()
        now, config, call = time.monotonic(), self._parent.runtime_config, self._find_pending_call()
        request_seconds, controller = (now - requested_at) / 2, self._controller
        with self._lock:
            controller.apply_assignment(config.ptz_assignment, config.ptz_assigned_at)
            controller.add_position(position, now - request_seconds)
            was_steering = controller.inspection is not None
            if call and call.command and call.command.action == "resume":
                controller.release_manual_control(now)
            elif call and call.command:
                controller.take_manual_control(now)
            move = controller.plan_move(now, request_seconds)
            self._status = PtzStatus(
                mode=controller.get_mode(now),
                position=position,
                latency_seconds=controller.latency.measured_seconds,
            )
        if move := move or ("stop" if was_steering else None):
            await service.send_move(move)
        if call:
            self._send_reply(await self._answer_call(service, call))

    async def _answer_call(self, service: PtzService, call: PtzCall) -> PtzReply:
        from zeep.exceptions import Error, Fault

        presets = []
        try:
            if call.command:
                await service.execute_command(call.command, self._controller.geometry or PtzGeometry())
        except Error as error:
            reason = error.message if isinstance(error, Fault) else "it may not support it"
            return PtzReply(call.id, self._status, f"The camera refuses the command: {reason}")
        with suppress(Error, ValueError):  # Presets are optional, so a bad list must not stop the control.
            presets = await service.fetch_presets()
        return PtzReply(call.id, self._status.model_copy(update={"presets": presets}))

    def _find_pending_call(self) -> PtzCall | None:
        """Return the unanswered call, unless its caller has stopped waiting."""
        call = self._parent.runtime_config.ptz_call
        return (
            call if call and call.id != self._answered_call_id and time.monotonic() < call.deadline else None
        )

    def _send_reply(self, reply: PtzReply) -> None:
        self._answered_call_id = reply.call_id
        self._parent.send_message(reply)
