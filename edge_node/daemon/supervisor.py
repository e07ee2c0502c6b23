"""Supervision of one camera process: restarts, timeouts, and status even if the process is unresponsive."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from edge_node.daemon.camera import CAMERA_RETRY_DELAY_SECONDS, CameraTask
from edge_node.daemon.camera_process import (
    EXIT_TIMEOUT_SECONDS,
    CameraProcess,
    CameraStatusReport,
    ModelLoaded,
    PtzReply,
)
from edge_node.daemon.commands import CommandHandler
from edge_node.daemon.ptz_calls import PtzCallChannel
from edge_node.daemon.recordings import RecordingService
from edge_node.recording.recorder import RecordingFault
from edge_node.uplink.publisher import OutboxPublisher
from shared.errors import UserError
from shared.media import Preview
from shared.messages import CameraStatus, Event
from shared.privacy import PRIVACY_HOLD_ZONE
from shared.video import VideoFrame

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.1
FRAME_TIMEOUT_SECONDS = 5.0  # A camera with no frame for this long is reported offline.
WATCHDOG_TIMEOUT_SECONDS = 20.0  # A process that sends no message for this long is killed.
EXTENDED_WATCHDOG_TIMEOUT_SECONDS = 90.0  # Applies while loading the model.


class CameraSupervisor:
    """Runs `camera` in a child process, and forwards its messages to `publisher` from a thread.

    The process of a live camera is restarted whenever it exits or hangs.
    `get_effort_limit` returns the lowest `shared_effort` of the node's supervisors.
    """

    def __init__(
        self,
        camera: CameraTask,
        command_handler: CommandHandler,
        publisher: OutboxPublisher,
        recordings: RecordingService,
        get_effort_limit: Callable[[], float] = lambda: math.inf,
    ) -> None:
        self.provider: str | None = None
        self.ptz_calls = PtzCallChannel()
        self._model_hash: str | None = None
        self._startup_event = threading.Event()  # Set once the model has loaded, or cannot load.
        self._camera = replace(camera, recording_target=recordings.get_target(command_handler.camera_uid))
        self._command_handler, self._get_effort_limit = command_handler, get_effort_limit
        self._publisher, self._recordings = publisher, recordings
        self._process: CameraProcess | None = None
        self._last_report = CameraStatusReport("starting")
        self._reported_at = time.monotonic()
        self._last_iteration_at = time.monotonic()
        self._report_lock = threading.RLock()
        self._dropped_frame_count = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=camera.identity.name, daemon=True)

    @property
    def shared_effort(self) -> float:
        """The limit on every camera's search effort that this camera requests while it runs, or infinity."""
        return math.inf if self._stop_event.is_set() else self._last_report.shared_effort

    def start(self) -> None:
        self._thread.start()

    def request_stop(self) -> None:
        self._stop_event.set()
        self._startup_event.set()

    def wait_for_model(self) -> None:
        """Wait until the first process has loaded its model, or raise UserError with the cause."""
        self._startup_event.wait()
        if self._model_hash is None:
            raise UserError(self._last_report.reason or "The camera was stopped")

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def join(self) -> None:
        self._thread.join()

    def is_alive(self) -> bool:
        """Return True if the supervisor's thread is making progress, or has finished a non-live source."""
        if self._thread.is_alive():
            return time.monotonic() - self._last_iteration_at < EXTENDED_WATCHDOG_TIMEOUT_SECONDS
        return not self._camera.is_live

    def get_status(self) -> CameraStatus:
        """Return the camera's status for a heartbeat: offline after FRAME_TIMEOUT_SECONDS without frames."""
        # The timeout is checked here, since the supervisor's thread may be blocked on a failing disk.
        with self._report_lock:
            if (
                self._last_report.is_streaming
                and time.monotonic() - self._reported_at > FRAME_TIMEOUT_SECONDS
            ):
                self._record_report(
                    CameraStatusReport("offline", f"No frames received for {FRAME_TIMEOUT_SECONDS:g} s")
                )
        identity, report = self._camera.identity, self._last_report
        settings = self._command_handler.pop_requested_settings()
        return CameraStatus(
            name=self._name,
            uid=identity.uid,
            area=self._area,
            simulated=identity.simulated,
            state="offline" if report.state == "overloaded" else report.state,
            overloaded=report.state == "overloaded",
            view_change=report.view_change_id,
            reason=report.reason,
            fps=round(report.fps, 1),
            image_size=report.image_size,
            effort=report.effort and round(report.effort, 2),
            dropped_frames=self._dropped_frame_count,
            in_view=report.track_counts,
            default_sensitivity=self._camera.default_sensitivity,
            settings_version=(self._process or self._command_handler).runtime_config.settings_version,
            settings=settings.model_dump(mode="json") if settings else None,
            ptz=self._camera.ptz is not None,
            ptz_fault=report.ptz_fault,
            privacy_hold=PRIVACY_HOLD_ZONE in self._command_handler.runtime_config.zones,
        )

    @property
    def _name(self) -> str:
        return self._command_handler.camera_name  # A rename does not restart the process.

    @property
    def _area(self) -> str:
        return self._command_handler.runtime_config.area or self._camera.identity.area

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            self._last_iteration_at = time.monotonic()
            try:
                self._run_one_process()
            except Exception as error:
                log.exception("Supervising camera %s failed", self._name)
                self._record_report(CameraStatusReport("offline", f"Camera process failed: {error}"))
            if not self._camera.is_live:
                return
            self._stop_event.wait(CAMERA_RETRY_DELAY_SECONDS)

    def _run_one_process(self) -> None:
        self._process = process = CameraProcess(self._camera, self._command_handler.runtime_config)
        try:
            self._monitor_process(process)
            if self._stop_event.is_set():
                self._drain_messages(process)
        except EOFError:
            if self._last_report.state not in ("offline", "ended") and not self._stop_event.is_set():
                self._record_report(CameraStatusReport("offline", "Camera process exited unexpectedly"))
        finally:
            process.kill()
            self._process = None

    def _monitor_process(self, process: CameraProcess) -> None:
        """Handle messages until a stop request or a watchdog timeout. Raises EOFError if `process` exits."""
        last_message_at, timeout_seconds = time.monotonic(), EXTENDED_WATCHDOG_TIMEOUT_SECONDS
        while not self._stop_event.is_set():
            self._last_iteration_at = time.monotonic()
            process.update_config(
                replace(
                    self._command_handler.runtime_config,
                    ptz_call=self.ptz_calls.call,
                    effort_limit=self._get_effort_limit(),
                    video_request=self._publisher.video_sender.get_request(self._name),
                )
            )
            message = process.receive_message(POLL_INTERVAL_SECONDS)
            if isinstance(message, PtzReply):  # It does not prove that frames are being processed.
                self.ptz_calls.deliver_reply(message)
            elif message is not None:
                self._handle_message(message)
                last_message_at = time.monotonic()
                timeout_seconds = WATCHDOG_TIMEOUT_SECONDS
            elif time.monotonic() - last_message_at > timeout_seconds:
                reason = f"Camera process sent no status for {timeout_seconds:g} s and was killed"
                self._record_report(CameraStatusReport("offline", reason))
                return

    def _drain_messages(self, process: CameraProcess) -> None:
        """Stop `process` and handle its remaining messages. Raises EOFError once it has exited."""
        process.request_stop()
        deadline = time.monotonic() + 2 * EXIT_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self._handle_message(process.receive_message(POLL_INTERVAL_SECONDS))

    def _handle_message(self, message: object) -> None:
        if isinstance(message, Event):
            if not message.drill or self._command_handler.claim_drill(message.drill):
                fields = {"camera": self._name, "area": self._area, "model_hash": self._model_hash}
                self._publisher.enqueue_message(message.model_copy(update=fields))
                self._recordings.add_event(self._command_handler.camera_uid, message)
        elif isinstance(message, RecordingFault):
            self._recordings.report_fault(message)
        elif isinstance(message, Preview):
            self._publisher.publish_preview(message.model_copy(update={"camera": self._name}))
        elif isinstance(message, VideoFrame):
            self._publisher.video_sender.enqueue_frame(message.model_copy(update={"camera": self._name}))
        elif isinstance(message, CameraStatusReport):
            self._record_report(message)
        elif isinstance(message, ModelLoaded):
            log.info("Camera %s: the model runs on %s", self._name, message.provider)
            self.provider, self._model_hash = message.provider, message.model_hash
            self._startup_event.set()

    def _record_report(self, report: CameraStatusReport) -> None:
        with self._report_lock:
            previous_report = self._last_report
            self._last_report = report
            self._reported_at = time.monotonic()
            self._dropped_frame_count += report.dropped_frame_count
        self._startup_event.set()
        if (report.state, report.reason) != (previous_report.state, previous_report.reason):
            if report.reason:
                log.warning("Camera %s is %s: %s", self._name, report.state, report.reason)
            else:
                log.info("Camera %s: %s", self._name, report.state)
