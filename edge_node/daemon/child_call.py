"""A call of a function in a child process, for work that may hang or crash in native code."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import cast

from edge_node.daemon.camera_process import CameraProcess, ParentConnection
from edge_node.daemon.commands import CameraRuntimeConfig
from shared.errors import UserError

POLL_INTERVAL_SECONDS = 0.25


def call_in_child_process[Result](
    function: Callable[[], Result],
    subject: str,
    timeout_seconds: float,
    stop_event: threading.Event | None = None,
) -> Result:
    """Return the result of the picklable `function`, or raise the `UserError` that it raises.

    A crash, a timeout or `stop_event` raises a `UserError` that starts with `subject`.
    """
    process = CameraProcess(partial(_send_outcome, function), CameraRuntimeConfig())
    deadline, outcome = time.monotonic() + timeout_seconds, None
    try:
        while outcome is None:
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                raise UserError(f"{subject} did not finish within {timeout_seconds:g} s")
            if stop_event and stop_event.is_set():
                raise UserError(f"{subject} was stopped")
            outcome = process.receive_message(min(remaining_seconds, POLL_INTERVAL_SECONDS))
    except EOFError:
        raise UserError(f"{subject} crashed: see the node's log") from None
    finally:
        process.kill()
    if isinstance(outcome, UserError):
        raise outcome
    return cast(tuple[Result], outcome)[0]


def _send_outcome(function: Callable[[], object], parent: ParentConnection) -> None:
    try:
        parent.send_message((function(),))  # In a tuple, because None means that no message has arrived.
    except UserError as error:
        parent.send_message(error)
