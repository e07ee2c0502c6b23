"""The health of one camera, from periodic frame samples and from the frames that the pipeline processes."""

import math
from collections import deque
from typing import Literal

from edge_node.capture.frame import Frame
from edge_node.health.frame_statistics import DARK_LUMA_THRESHOLD, MIN_EDGE_STRENGTH, FrameStatistics
from edge_node.health.freeze import FreezeDetector
from edge_node.health.overload import OverloadDetector
from edge_node.health.view_change import ViewChangeDetector

HealthFault = Literal["frozen", "covered", "blinded", "turned", "overloaded"]

FAULT_REASONS: dict[HealthFault, str] = {
    "frozen": "The image has stopped changing",
    "covered": "The image is black or has lost its detail",
    "blinded": "The image is washed out by glare",
    "turned": "The view has changed, so its zones may be wrong",
    "overloaded": "The node cannot process the frames in time, so drones may be missed",
}
FREEZE_TIMEOUT_SECONDS = 20.0  # longer than any key frame interval; key frames change a static scene
BASELINE_SAMPLE_COUNT = 4  # Nightfall and weather change the image over more samples than this.
MIN_OBSTRUCTION_SECONDS = 5.0  # A headlight, a bird on the housing or an exposure change is shorter.
BASELINE_EXPIRY_SECONDS = 120.0  # After a longer gap between samples, daylight may have changed.
MAX_COVERED_EDGE_RATIO, MAX_COVERED_BRIGHTNESS_RATIO, MIN_BLINDED_SATURATION_INCREASE = 0.2, 0.5, 0.4


class HealthMonitor:
    """Detects the faults of one camera. Times are monotonic seconds.

    `view_change_detector` is None for a camera that is not fixed. Such a camera may pan to a clear sky, so it
    is never "turned", and a loss of texture alone does not make it "covered".
    """

    def __init__(self, view_change_detector: ViewChangeDetector | None) -> None:
        self.fault: HealthFault | None = None
        self.has_obstruction_fault = False  # "covered" or "blinded", also while "overloaded" is reported.
        self.view_change_detector = view_change_detector
        self.overload_detector = OverloadDetector()
        self._freeze_detector = FreezeDetector()
        self._baseline_samples: deque[FrameStatistics] = deque(maxlen=BASELINE_SAMPLE_COUNT)
        self._sampled_at = -math.inf
        self._is_obstructed = False

    @property
    def view_change_id(self) -> str | None:
        """Identifies the unconfirmed view change, also while another fault takes precedence."""
        return self.view_change_detector.change_id if self.view_change_detector else None

    def confirm_view_change(self, change_id: str | None) -> None:
        """End the view change, if `change_id` identifies it."""
        if self.view_change_detector and change_id and change_id == self.view_change_id:
            self.view_change_detector.confirm_change()

    def is_usable_since(self, time: float) -> bool:
        """Return True if the image has been live at or after `time`, and shows no sign of a fault.

        Unlike `fault`, this is not debounced, and a view change does not count.
        """
        return (
            self._freeze_detector.last_live_at >= time
            and not self._is_obstructed
            and self.fault in (None, "turned")
        )

    def detect_fault(self, frame: Frame, now: float) -> HealthFault | None:
        """Sample `frame`, about once per second, and update and return `fault`."""
        if now - self._sampled_at > BASELINE_EXPIRY_SECONDS:
            self._baseline_samples.clear()
        statistics, self._sampled_at = FrameStatistics.from_frame(frame, now), now
        self._freeze_detector.add_sample(statistics)
        obstruction = self._detect_obstruction(statistics)
        self._is_obstructed = obstruction is not None
        if not obstruction:
            self._baseline_samples.append(statistics)
            if self.view_change_detector:
                self.view_change_detector.add_sample(statistics)

        last_clear_at = self._baseline_samples[-1].time if self._baseline_samples else -math.inf
        self.has_obstruction_fault = self._is_obstructed and now - last_clear_at > MIN_OBSTRUCTION_SECONDS
        if self.overload_detector.is_overloaded:
            self.fault = "overloaded"
        elif self.has_obstruction_fault:
            self.fault = obstruction
        elif now - self._freeze_detector.last_live_at >= FREEZE_TIMEOUT_SECONDS:
            self.fault = "frozen"
        else:
            self.fault = "turned" if self.view_change_id else None
        return self.fault

    def _detect_obstruction(self, current: FrameStatistics) -> HealthFault | None:
        if current.is_blank:
            return "covered"
        if not self._baseline_samples:
            return None
        baseline = self._baseline_samples[0]
        if current.saturated_fraction > baseline.saturated_fraction + MIN_BLINDED_SATURATION_INCREASE:
            return "blinded"
        if not current.is_textureless or (current.has_details and current.brightness < DARK_LUMA_THRESHOLD):
            return None  # Stars or lights remain when floodlights go out.
        has_darkened = (
            baseline.brightness * MAX_COVERED_BRIGHTNESS_RATIO > current.brightness < DARK_LUMA_THRESHOLD
        )
        has_lost_texture = (
            baseline.edge_strength > 2 * MIN_EDGE_STRENGTH
            and current.edge_strength < MAX_COVERED_EDGE_RATIO * baseline.edge_strength
        )
        return "covered" if has_darkened or (has_lost_texture and self.view_change_detector) else None
