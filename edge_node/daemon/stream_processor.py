"""Per-frame processing of one uninterrupted stream: detection, zones, drills, events, previews and status."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Protocol

from edge_node.capture.buffering import should_drop_frame
from edge_node.capture.frame import Frame
from edge_node.daemon.camera_process import CameraStatusReport, ParentConnection
from edge_node.daemon.commands import CameraRuntimeConfig
from edge_node.daemon.effort import EffortController
from edge_node.daemon.ptz_driver import PtzDriver
from edge_node.daemon.zones import ActiveZones, is_position_suppressed, suppress_by_zone
from edge_node.detection.results import SuppressedObject, TrackedObject
from edge_node.drill.run import DrillRun, ProcessFrame
from edge_node.health.monitor import FAULT_REASONS, HealthMonitor
from edge_node.live.stream import LiveVideoStream
from edge_node.recording.capture_clock import CaptureClock
from edge_node.recording.recorder import Recorder
from edge_node.tracking.evidence import UNKNOWN_LABEL
from edge_node.uplink import clocks
from edge_node.uplink.clocks import get_clock_step
from edge_node.uplink.event_batcher import CameraIdentity, EventBatcher
from shared.constants import Sensitivity
from shared.messages import Event

REPORT_INTERVAL_SECONDS = 1.0


class FrameProcessor(Protocol):
    """The interface of the detection pipeline that a camera process uses."""

    sensitivity: Sensitivity
    effort: float

    def process_frame(self, frame: Frame) -> Sequence[TrackedObject]: ...


class StreamProcessor:
    """Runs a pipeline from `create_pipeline` on one stream, and sends the resulting messages to `parent`.

    `is_accelerated` returns True while the pipeline runs on a GPU, whose spare capacity it may then use.
    """

    def __init__(
        self,
        identity: CameraIdentity,
        create_pipeline: Callable[[], FrameProcessor],
        health_monitor: HealthMonitor,
        zones: ActiveZones,
        recorder: Recorder | None,
        parent: ParentConnection,
        ptz_driver: PtzDriver | None = None,
        is_accelerated: Callable[[], bool] = lambda: False,
    ) -> None:
        self._create_pipeline = create_pipeline
        self._pipeline = create_pipeline()
        self._effort_controller, self._is_accelerated = EffortController(), is_accelerated
        self._health_monitor = health_monitor
        self._zones = zones
        self._recorder = recorder
        self._parent, self._ptz_driver = parent, ptz_driver
        self._event_batcher, self._capture_clock = EventBatcher(identity), CaptureClock()
        self._live_video = LiveVideoStream(
            identity.name,
            lambda objects: self._event_batcher.make_snapshot_objects(objects, datetime.now(UTC)),
            parent.send_message,
        )
        self._tracked_objects: Sequence[TrackedObject] = ()  # In the last frame that was not dropped.
        self._drills: dict[str, tuple[float, DrillRun]] = {}  # (time of the request, run) by drill id
        self._completed_drill_ids: set[str] = set()
        self._last_processed_at = self._reported_at = self._next_preview_at = -math.inf
        self._processed_frame_count, self._reported_frame_index = 0, -1
        self._boot_epoch = clocks.read_current_boot().boot_epoch

    def process_frame(self, frame: Frame) -> None:
        """Run the pipeline on `frame`, unless it must be dropped to keep up, and record it."""
        wall_time, now = self._read_wall_clock(), time.monotonic()
        capture_time = self._capture_clock.estimate_capture_time(frame.time, now - frame.get_age_seconds(now))
        captured_at = wall_time - timedelta(seconds=now - capture_time)
        if not should_drop_frame(frame, now, self._last_processed_at):
            self._run_pipeline(frame, captured_at)
            self._last_processed_at = time.monotonic()
            self._effort_controller.add_busy_time(self._last_processed_at - now)
        video_request = self._parent.runtime_config.video_request
        self._live_video.add_frame(
            frame, self._tracked_objects, self._zones.get_frame_mask_zones(), video_request
        )
        if self._recorder:
            self._recorder.add_frame(frame, captured_at.timestamp(), self._zones.get_recording_mask_state())

    def close(self) -> None:
        """Send the buffered detections and write the last segment."""
        self._live_video.close()
        try:
            for event in self._event_batcher.flush_batch(self._read_wall_clock()):
                self._parent.send_message(event)
        finally:  # Sending fails if the parent was killed.
            if self._recorder:
                self._recorder.close()

    def _run_pipeline(self, frame: Frame, captured_at: datetime) -> None:
        now = time.monotonic()
        runtime_config = self._parent.runtime_config
        self._pipeline.sensitivity = runtime_config.sensitivity or self._pipeline.sensitivity
        self._pipeline.effort = self._effort_controller.update_effort(
            frame, now, node_limit=runtime_config.effort_limit, is_accelerated=self._is_accelerated()
        )
        is_report_due = now - self._reported_at >= REPORT_INTERVAL_SECONDS
        self._health_monitor.overload_detector.add_processed_frame(frame, now, self._pipeline.effort)
        if is_report_due:  # First, so that a frame of a changed view is masked accordingly.
            self._health_monitor.confirm_view_change(runtime_config.confirmed_view_change_id)
            self._health_monitor.detect_fault(frame, now)
        self._event_batcher.zones = self._zones.get_frame_mask_zones()
        tracked_objects = suppress_by_zone(
            self._pipeline.process_frame(frame), frame, self._zones.get_filter_zones()
        )
        if self._ptz_driver:
            tracked_objects = self._ptz_driver.observe_objects(frame, tracked_objects)
        self._tracked_objects = tracked_objects

        events = self._event_batcher.add_frame(frame, tracked_objects, captured_at)
        for event in events + self._run_drills(runtime_config, frame, captured_at, now):
            self._parent.send_message(event)
        if runtime_config.preview_lease and self._next_preview_at <= now < runtime_config.lease_expires_at:
            self._next_preview_at = now + 1 / runtime_config.preview_lease.fps
            self._parent.send_message(
                self._event_batcher.make_preview(
                    frame, tracked_objects, captured_at, runtime_config.preview_lease.width
                )
            )
        self._processed_frame_count += 1
        if is_report_due:
            self._send_status_report(frame, tracked_objects, now)

    def _read_wall_clock(self) -> datetime:
        """Return the current time. If the clock was stepped, first correct the buffered detections."""
        previous_epoch, self._boot_epoch = self._boot_epoch, clocks.read_current_boot().boot_epoch
        if step_seconds := get_clock_step(previous_epoch, self._boot_epoch):
            self._event_batcher.apply_clock_step(timedelta(seconds=step_seconds))
        return datetime.now(UTC)

    def _run_drills(
        self, runtime_config: CameraRuntimeConfig, frame: Frame, captured_at: datetime, now: float
    ) -> list[Event]:
        """Advance the pending drills by `frame`, and return an event for each whose drone is confirmed."""
        self._drills = {
            drill_id: self._drills.get(drill_id) or (now, self._create_drill_run())
            for drill_id, deadline in runtime_config.drill_deadlines.items()
            if now < deadline and drill_id not in self._completed_drill_ids
        }
        events = []
        for drill_id, (requested_at, drill_run) in self._drills.items():
            # A drone is detectable on a black or frozen image too. Only the second sample after the request
            # shows that the image has changed since then.
            is_usable = self._health_monitor.is_usable_since(requested_at + REPORT_INTERVAL_SECONDS)
            if is_usable and (confirmation := drill_run.process_frame(frame)):
                self._completed_drill_ids.add(drill_id)
                events.append(self._event_batcher.make_drill_event(drill_id, *confirmation, captured_at))
        return events

    def _create_drill_run(self) -> DrillRun:
        def create_pipeline() -> ProcessFrame:
            pipeline = self._create_pipeline()
            pipeline.sensitivity = self._pipeline.sensitivity
            return pipeline.process_frame

        return DrillRun(
            create_pipeline,
            lambda frame, position: (
                not is_position_suppressed(frame, position, self._zones.get_filter_zones())
            ),
        )

    def _send_status_report(self, frame: Frame, tracked_objects: Sequence[TrackedObject], now: float) -> None:
        fault = self._health_monitor.fault
        self._parent.send_message(
            CameraStatusReport(
                fault or "online",
                FAULT_REASONS[fault] if fault else None,
                fps=self._processed_frame_count / (now - self._reported_at),
                dropped_frame_count=frame.index - self._reported_frame_index - self._processed_frame_count,
                track_counts=dict(Counter(map(_get_status_label, tracked_objects))),
                view_change_id=self._health_monitor.view_change_id,
                image_size=(frame.width, frame.height),
                ptz_fault=self._ptz_driver.fault if self._ptz_driver else None,
                effort=self._pipeline.effort,
                shared_effort=self._effort_controller.shared_effort,
            )
        )
        self._reported_at, self._reported_frame_index, self._processed_frame_count = now, frame.index, 0


def _get_status_label(tracked_object: TrackedObject) -> str:
    """Return the label for `track_counts`. Only a confirmed drone is "drone", since that implies an alarm."""
    if isinstance(tracked_object, SuppressedObject):
        return "suppressed drone"
    return (
        UNKNOWN_LABEL
        if tracked_object.label == "drone" and not tracked_object.confirmed
        else tracked_object.label
    )
