"""The main loop of a camera process: open the source, process its frames, and reconnect on failure."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import cv2

from edge_node.capture.buffering import FramePrefetcher, pace_frames
from edge_node.capture.errors import CameraLoginError
from edge_node.capture.frame import Frame
from edge_node.daemon.camera_process import CameraStatusReport, ModelLoaded, ParentConnection
from edge_node.daemon.login_backoff import LoginBackoff
from edge_node.daemon.ptz_driver import PtzConnection, PtzDriver
from edge_node.daemon.stream_processor import FrameProcessor, StreamProcessor
from edge_node.daemon.zones import ActiveZones
from edge_node.detection.inference import CPU_PROVIDER
from edge_node.health.monitor import HealthMonitor
from edge_node.health.view_change import ViewChangeDetector
from edge_node.recording.recorder import Recorder, RecordingTarget
from edge_node.uplink.event_batcher import CameraIdentity
from shared.constants import Sensitivity
from shared.errors import UserError

CAMERA_RETRY_DELAY_SECONDS = 0.5
PREFETCH_DEPTH = 2  # Decoded frames are large, so a live stream's bursts are buffered before decoding.


class PipelineFactory(Protocol):
    """A loaded model, which creates a new pipeline for each stream. `provider` is its current back end."""

    @property
    def provider(self) -> str: ...

    @property
    def model_hash(self) -> str: ...

    def create_pipeline(self) -> FrameProcessor: ...


class _ProviderReporter:
    """Tells `parent` the provider of `pipeline_factory`, which changes if the inference process fails."""

    def __init__(self, pipeline_factory: PipelineFactory, parent: ParentConnection) -> None:
        self._pipeline_factory, self._parent = pipeline_factory, parent
        self._reported_provider: str | None = None

    def report_change(self) -> None:
        if (provider := self._pipeline_factory.provider) != self._reported_provider:
            self._reported_provider = provider
            self._parent.send_message(ModelLoaded(provider, self._pipeline_factory.model_hash))


@dataclass(frozen=True)
class CameraTask:
    """The picklable task that a camera process runs.

    If `is_live`, the source is reopened indefinitely and frames are dropped under overload. Otherwise it is
    processed once, without dropping frames. `is_fixed` enables view-change detection.
    """

    identity: CameraIdentity
    open_frames: Callable[[], Iterable[Frame]]
    load_pipeline_factory: Callable[..., PipelineFactory]  # Keywords: `model`, `inference_address`
    is_live: bool
    is_fixed: bool = True
    default_sensitivity: Sensitivity = "normal"  # The one that `load_pipeline_factory` was given.
    ptz: PtzConnection | None = None  # Set for a camera that the node steers.
    recording_target: RecordingTarget | None = None  # Set by the supervisor.

    def __call__(self, parent: ParentConnection) -> None:
        cv2.setNumThreads(1)  # OpenCV processes only small ROIs, and the decoder needs the other cores.
        try:
            pipeline_factory = self.load_pipeline_factory()
        except UserError as error:
            parent.send_message(CameraStatusReport("offline", str(error)))
            return
        provider_reporter = _ProviderReporter(pipeline_factory, parent)
        provider_reporter.report_change()
        # Shared across reconnections, since the camera may be moved during an outage.
        health_monitor = HealthMonitor(
            ViewChangeDetector(
                parent.runtime_config.view_path, time.monotonic(), lambda: bool(parent.runtime_config.zones)
            )
            if self.is_fixed
            else None
        )
        zones = ActiveZones(lambda: parent.runtime_config.zones, health_monitor, has_ptz=bool(self.ptz))
        if ptz_driver := PtzDriver(self.ptz, parent) if self.ptz else None:
            ptz_driver.start()
        login_backoff = LoginBackoff(parent)
        while not parent.stop_event.is_set():
            with closing(
                StreamProcessor(
                    self.identity,
                    pipeline_factory.create_pipeline,
                    health_monitor,
                    zones,
                    Recorder(self.recording_target, parent.send_message) if self.recording_target else None,
                    parent,
                    ptz_driver,
                    lambda: pipeline_factory.provider != CPU_PROVIDER[0],
                )
            ) as processor:
                try:
                    final_report = self._process_stream(processor, provider_reporter, parent)
                except CameraLoginError as error:
                    login_backoff.wait_for_retry(error)
                    continue
            login_backoff.reset_delay()
            if not parent.stop_event.is_set():
                parent.send_message(final_report)
            if not self.is_live:
                break
            parent.stop_event.wait(CAMERA_RETRY_DELAY_SECONDS)

    def _process_stream(
        self, processor: StreamProcessor, provider_reporter: _ProviderReporter, parent: ParentConnection
    ) -> CameraStatusReport:
        """Process frames until the stream ends or fails, or a stop is requested. Return the final status.

        Raises CameraLoginError, which must not be retried at once.
        """
        try:
            frames = FramePrefetcher(self.open_frames(), depth=PREFETCH_DEPTH)
            for frame in frames if self.is_live else pace_frames(frames):
                processor.process_frame(frame)
                provider_reporter.report_change()
                if parent.stop_event.is_set():
                    break
        except CameraLoginError:
            raise
        except UserError as error:
            return CameraStatusReport("offline", str(error))
        return (
            CameraStatusReport("offline", "The stream ended") if self.is_live else CameraStatusReport("ended")
        )
