"""A child process that can be killed if it hangs and exits with its parent, and its two pipes."""

import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Literal

from edge_node.daemon.commands import CameraRuntimeConfig
from shared.messages import CameraState
from shared.ptz import PtzStatus

EXIT_TIMEOUT_SECONDS = 2.0


@dataclass(frozen=True)
class ModelLoaded:
    """Sent by the child once its model is loaded, and whenever `provider`, the back end, changes."""

    provider: str
    model_hash: str


@dataclass(frozen=True)
class PtzReply:
    """The answer to the `PtzCall` with the id `call_id`. `error` is why its command failed."""

    call_id: str
    status: PtzStatus
    error: str | None = None


@dataclass(frozen=True)
class CameraStatusReport:
    """A camera's status, which also resets the supervisor's frame timeout.

    `dropped_frame_count` counts from the previous report; `track_counts` is keyed by label.
    """

    state: CameraState | Literal["overloaded"]
    reason: str | None = None
    fps: float = 0.0
    dropped_frame_count: int = 0
    track_counts: dict[str, int] = field(default_factory=dict)
    view_change_id: str | None = None
    image_size: tuple[int, int] | None = None
    ptz_fault: str | None = None
    effort: float | None = None
    shared_effort: float = math.inf  # See `EffortController`.

    @property
    def is_streaming(self) -> bool:
        return self.state not in ("starting", "offline", "ended")


# A plain fork would copy locks that other threads hold. A fork server has no threads, and all camera
# processes share the memory of its preloaded libraries.
if sys.platform == "win32":
    _PROCESS_CONTEXT = multiprocessing.get_context("spawn")
else:
    _PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
    _PROCESS_CONTEXT.set_forkserver_preload(["edge_node.daemon.preload"])


class ParentConnection:
    """The child's end of the pipes. `runtime_config` is the latest received; `stop_event` requests exit."""

    def __init__(
        self, config_pipe: Connection, message_pipe: Connection, runtime_config: CameraRuntimeConfig
    ) -> None:
        self.runtime_config = runtime_config
        self.stop_event = threading.Event()
        self._config_pipe = config_pipe
        self._message_pipe = message_pipe
        self._send_lock = threading.Lock()

    def send_message(self, message: object) -> None:
        """Send the picklable `message` to the parent. Thread-safe."""
        with self._send_lock:
            self._message_pipe.send(message)

    def receive_config_updates(self) -> None:
        """Receive and echo configurations until the pipe closes, then set `stop_event`.

        The pipe closes when the parent requests a stop or is killed. The process is terminated
        EXIT_TIMEOUT_SECONDS later.
        """
        with suppress(EOFError, OSError):
            while True:
                self.send_message(self.runtime_config)
                self.runtime_config = self._config_pipe.recv()
        self.stop_event.set()
        time.sleep(EXIT_TIMEOUT_SECONDS)
        os._exit(0)


class CameraProcess:
    """The parent's handle on a child process that runs `task`, which must be picklable.

    `runtime_config` is the last configuration that the child has acknowledged.
    """

    def __init__(self, task: Callable[[ParentConnection], None], runtime_config: CameraRuntimeConfig) -> None:
        self.runtime_config = runtime_config
        self._is_ready_for_config = False
        self._message_pipe, child_message_pipe = _PROCESS_CONTEXT.Pipe(duplex=False)
        child_config_pipe, self._config_pipe = _PROCESS_CONTEXT.Pipe(duplex=False)
        self._process = _PROCESS_CONTEXT.Process(
            target=_run_child_process, args=(child_config_pipe, child_message_pipe), daemon=True
        )
        self._process.start()
        child_message_pipe.close()
        child_config_pipe.close()
        self._send_to_child((task, runtime_config))

    def update_config(self, runtime_config: CameraRuntimeConfig) -> None:
        """Send `runtime_config` if it has changed and the previous one was acknowledged. Call repeatedly.

        Only one is in flight at a time, so that a hung child cannot block the parent on a full pipe.
        """
        if self._is_ready_for_config and runtime_config != self.runtime_config:
            self._is_ready_for_config = False
            self._send_to_child(runtime_config)

    def receive_message(self, timeout: float) -> object | None:
        """Return the next message, or None after `timeout` seconds. Raises EOFError if the child exited."""
        try:
            message: object = self._message_pipe.recv() if self._message_pipe.poll(timeout) else None
        except OSError:  # The child exited partway through a message.
            raise EOFError from None
        if isinstance(message, CameraRuntimeConfig):  # An echo, which does not prove that the task is alive.
            self.runtime_config, self._is_ready_for_config = message, True
            return None
        return message

    def request_stop(self) -> None:
        """Ask the child to exit, by closing its configuration pipe."""
        self._config_pipe.close()

    def kill(self) -> None:
        """Kill the child and close the pipes."""
        self._process.kill()
        self._process.join(EXIT_TIMEOUT_SECONDS)
        self._config_pipe.close()
        self._message_pipe.close()

    def _send_to_child(self, message: object) -> None:
        with suppress(BrokenPipeError):  # `receive_message` reports the child's exit.
            self._config_pipe.send(message)


def _run_child_process(config_pipe: Connection, message_pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C and stops its children.
    with suppress(EOFError, BrokenPipeError):
        task, runtime_config = config_pipe.recv()
        parent = ParentConnection(config_pipe, message_pipe, runtime_config)
        threading.Thread(target=parent.receive_config_updates, daemon=True).start()
        task(parent)
    os._exit(0)  # Skip joining threads: the decoder's may be blocked in a read.
