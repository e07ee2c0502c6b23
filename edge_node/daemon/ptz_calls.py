"""Passes the workstation's pan-tilt-zoom requests to a camera process, one at a time."""

import threading
import time

from edge_node.daemon.camera_process import PtzReply
from edge_node.daemon.commands import PtzCall
from shared.errors import UserError
from shared.messages import generate_id
from shared.ptz import PtzCommand, PtzStatus
from shared.requests import CONTROL_PTZ


class PtzCallChannel:
    """The supervisor sends `call` to the process, and passes its answer to `deliver_reply`. Thread-safe."""

    def __init__(self) -> None:
        self.call: PtzCall | None = None
        self._reply: PtzReply | None = None
        self._condition = threading.Condition()

    def execute_command(self, command: PtzCommand | None) -> PtzStatus:
        """Return the status after `command`. Raises UserError if it fails or the process does not answer."""
        call = PtzCall(generate_id(), command, time.monotonic() + CONTROL_PTZ.timeout_seconds)
        with self._condition:
            if self._condition.wait_for(lambda: self.call is None, call.deadline - time.monotonic()):
                self.call, self._reply = call, None
                self._condition.wait_for(lambda: self._reply, call.deadline - time.monotonic())
                self.call = None
                self._condition.notify_all()
            reply = self._reply
        if reply is None or reply.call_id != call.id:
            raise UserError(f"The camera did not answer within {CONTROL_PTZ.timeout_seconds:g} s")
        if command and reply.error:
            raise UserError(reply.error)
        return reply.status

    def deliver_reply(self, reply: PtzReply) -> None:
        with self._condition:
            if self.call and self.call.id == reply.call_id:
                self._reply = reply
                self._condition.notify_all()
