"""One camera's frames to tracked objects: ROI scheduler, detector, tracker, track classifier. No I/O."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.results import Detections, TrackedObject
from edge_node.detection.roi import Roi, RoiGrid
from edge_node.detection.roi_scheduler import RoiScheduler, RoiTarget
from edge_node.detection.worker_pool import WorkerPool
from edge_node.drops.detector import DropDetector
from edge_node.tracking.camera_motion import CameraMotionConfig, CameraMotionEstimator
from edge_node.tracking.evidence import Classification
from edge_node.tracking.schedule import get_next_slot_time
from edge_node.tracking.track import Track
from edge_node.tracking.track_classifier import TrackClassifier, TrackClassifierConfig
from edge_node.tracking.tracker import Tracker, TrackerConfig
from shared.constants import Sensitivity
from shared.geometry import FloatArray

DETECTION_SCORE_THRESHOLD = 0.1
MAX_FULL_PASS_SLOWDOWN = 2  # At a low effort, tracks still need five detections a second.


@dataclass(frozen=True, kw_only=True)
class PipelineConfig:
    """The configuration of each tracking stage, and the schedule of detection passes."""

    tracker: TrackerConfig = field(default_factory=TrackerConfig)
    track_classifier: TrackClassifierConfig = field(default_factory=TrackClassifierConfig)
    camera_motion: CameraMotionConfig = field(default_factory=CameraMotionConfig)

    full_pass_interval_seconds: float = 0.095
    """Minimum time between full passes, which look for new objects, search all tracks and classify them."""
    follow_up_interval_seconds: float = 1 / 33
    """Minimum time from any pass to a follow-up pass, which searches only the unpredictable tracks."""
    moving_camera_speed_pixels: float = 20
    """From this image shift per second, the camera's motion is measured in follow-up passes too."""
    moving_camera_timeout_seconds: float = 1.0
    """Time for which that continues after the camera has stopped."""
    predictable_gate_fraction: float = 0.5
    """Fraction of a predictable track's gate radius that its ROI covers. A miss restores the whole radius."""
    stationary_detection_interval_seconds: float = 0.8
    """Time between ROIs for a stationary track. Higher values save budget in cluttered views."""
    miss_backoff_seconds: float = 0.015
    """Delay of a track's next ROI, multiplied by its squared miss count: its ROI grows with each miss."""
    confirmed_priority_factor: float = 2
    """Multiplies the priority of confirmed drones, which matters when the ROI budget is exhausted."""
    min_downscaled_side_pixels: float = 12
    """A downscaled ROI in which a track is smaller than this does not count as a search for it."""
    max_coasting_seconds: float = 0.25
    """Time after its last detection for which a missed track is still reported."""


class TrackerProtocol(Protocol):
    """What the pipeline requires of a tracker. `Tracker` documents the methods."""

    @property
    def tracks(self) -> Sequence[Track]: ...

    def compensate_camera_motion(self, shift: complex | None) -> None: ...

    def rescale_tracks(self, x_scale: float, y_scale: float) -> None: ...

    def set_stationary(self, track: Track, is_stationary: bool) -> None: ...

    def update_tracks(
        self, time: float, boxes: FloatArray, scores: FloatArray, was_searched: Callable[[Track], bool]
    ) -> Mapping[Track, int]: ...


class TrackClassifierProtocol(Protocol):
    """What the pipeline requires of a track classifier. `TrackClassifier` documents the methods."""

    def get_classification(self, track: Track) -> Classification: ...

    def classify_tracks(
        self,
        frame: Frame,
        tracks: Sequence[Track],
        detections: Detections,
        detection_indices: Mapping[Track, int],
        sensitivity: Sensitivity,
    ) -> Sequence[Track]: ...


class Pipeline:
    """Detects, tracks and classifies the objects in one stream.

    Args:
        models: The networks. Several pipelines can share them.
        exhaustive: Search all of every frame instead of scheduled ROIs.
        sensitivity: Selects the decision model's threshold. The attribute can be changed between frames.
        threads: Threads that share each pass's batches. More than 1 pays only with idle cores.
        config: Thresholds of the pipeline and of the stages that it creates.
        tracker: Replaces the built-in tracker.
        track_classifier: Replaces the built-in track classifier.

    Attributes:
        effort: 1 by default, and can be changed between frames. Below 1 it multiplies the ROI budgets and
            divides the intervals between passes. Above 1, `effort - 1` passes a second are exhaustive.
    """

    def __init__(
        self,
        models: ModelBundle,
        *,
        exhaustive: bool = False,
        sensitivity: Sensitivity = "normal",
        threads: int = 1,
        config: PipelineConfig | None = None,
        tracker: TrackerProtocol | None = None,
        track_classifier: TrackClassifierProtocol | None = None,
    ) -> None:
        self.sensitivity, self.effort = sensitivity, 1.0
        self._models = models
        self._is_exhaustive = exhaustive
        self._config = config or PipelineConfig()
        self._pool = WorkerPool(threads)
        self._tracker: TrackerProtocol = tracker or Tracker(self._config.tracker)
        self._track_classifier: TrackClassifierProtocol = track_classifier or TrackClassifier(
            self._config.track_classifier,
            models.spec.classes,
            models.crop_classifier,
            models.decision_model,
            pool=self._pool,
        )
        self._camera_motion = CameraMotionEstimator(self._config.camera_motion)
        self._drop_detector = DropDetector()
        self._roi_schedulers: dict[RoiGrid, RoiScheduler] = {}
        self._pan_velocity = 0j  # pixels per second
        self._last_pass_time = self._last_full_pass_time = -math.inf
        self._last_shift_time, self._last_camera_movement_time = 0.0, -math.inf
        self._previous_index_and_time: tuple[int, float] | None = None
        self._budget_seconds = self._last_exhaustive_time = 0.0
        self._frame_size: tuple[int, int] | None = None

    def process_frame(self, frame: Frame) -> list[TrackedObject]:
        """Return the objects in `frame`, without background tracks. Frames must be in time order."""
        self._follow_frame_size(frame)
        # Dropped frames add no budget, so dropping them relieves an overloaded node.
        previous_index, previous_time = self._previous_index_and_time or (frame.index, frame.time)
        self._budget_seconds += (frame.time - previous_time) / max(frame.index - previous_index, 1)
        self._previous_index_and_time = frame.index, frame.time
        if not frame.is_stale:
            self._run_due_pass(frame)
        pan_offset = self._pan_velocity * (frame.time - self._last_shift_time)
        tracked_objects = [
            tracked_object
            for track in self._tracker.tracks
            if (tracked_object := self._make_tracked_object(track, frame, pan_offset))
        ]
        return self._drop_detector.add_drops(frame, tracked_objects)

    def _follow_frame_size(self, frame: Frame) -> None:
        """Rescale the tracks if the resolution has changed, as it does when a camera enters night mode."""
        previous_size, self._frame_size = self._frame_size, (frame.width, frame.height)
        if previous_size and previous_size != self._frame_size:
            self._tracker.rescale_tracks(frame.width / previous_size[0], frame.height / previous_size[1])
            self._camera_motion.reset_state()
            self._pan_velocity = 0j

    def _run_due_pass(self, frame: Frame) -> None:
        config, time, slowdown = self._config, frame.time, 1 / min(self.effort, 1)
        is_exhaustive = self._is_exhaustive or (time - self._last_exhaustive_time) * (self.effort - 1) >= 1
        full_pass_interval_seconds = config.full_pass_interval_seconds * min(slowdown, MAX_FULL_PASS_SLOWDOWN)
        if is_exhaustive or time - self._last_full_pass_time >= full_pass_interval_seconds:
            self._last_pass_time = self._last_full_pass_time = time
            self._compensate_camera_motion(frame)
            self._run_full_pass(frame, is_exhaustive=is_exhaustive)
        elif time - self._last_pass_time >= config.follow_up_interval_seconds * slowdown:
            self._last_pass_time = time
            if time - self._last_camera_movement_time < config.moving_camera_timeout_seconds:
                self._compensate_camera_motion(frame)
            targets = self._select_targets(filter(self._needs_follow_up, self._tracker.tracks), time)
            if rois := targets and self._get_roi_scheduler(frame).schedule_target_rois(targets):
                self._update_tracks(frame, rois)

    def _compensate_camera_motion(self, frame: Frame) -> None:
        previous_time, self._last_shift_time = self._last_shift_time, frame.time
        if not self._tracker.tracks:
            self._camera_motion.reset_state()
            self._pan_velocity = 0j
            return
        objects = [
            (track.kalman_state.predict_position(previous_time), track.longest_side)
            for track in self._tracker.tracks
            if track.is_established and not self._track_classifier.get_classification(track).is_background
        ]
        shift, is_of_scene = self._camera_motion.estimate_shift(frame, objects)
        self._drop_detector.add_camera_shift(frame.time, shift if is_of_scene else None)
        self._pan_velocity = (shift or 0j) / max(frame.time - previous_time, 1e-3)
        if abs(self._pan_velocity) >= self._config.moving_camera_speed_pixels:
            self._last_camera_movement_time = frame.time
        self._tracker.compensate_camera_motion(shift)
        if shift is not None and not is_of_scene:
            # The common motion of a swarm helps the tracker, but it is not the camera's.
            self._tracker.compensate_camera_motion(None)

    def _run_full_pass(self, frame: Frame, *, is_exhaustive: bool) -> None:
        tracker, classifier = self._tracker, self._track_classifier
        if is_exhaustive:
            self._last_exhaustive_time = frame.time
            rois = self._models.make_roi_grid(frame).make_exhaustive_tiles()
            detections, indices = self._update_tracks(frame, rois)
        else:
            scheduler = self._get_roi_scheduler(frame)
            targets = self._select_targets(tracker.tracks, frame.time)
            rois = scheduler.schedule_rois(frame, targets, self._budget_seconds * min(self.effort, 1))
            detections, indices = self._update_tracks(frame, rois)
            scheduler.record_detections(detections.boxes)
        self._budget_seconds = 0.0
        for track in classifier.classify_tracks(frame, tracker.tracks, detections, indices, self.sensitivity):
            tracker.set_stationary(track, classifier.get_classification(track).is_stationary)

    def _update_tracks(self, frame: Frame, rois: list[Roi]) -> tuple[Detections, Mapping[Track, int]]:
        """Search `rois`. Return the detections, and the index among them of each track that was detected."""
        detections = self._models.detector.detect_objects(frame, rois, DETECTION_SCORE_THRESHOLD, self._pool)
        was_searched = self._find_searched_tracks(frame, rois).__contains__
        indices = self._tracker.update_tracks(frame.time, detections.boxes, detections.scores, was_searched)
        return detections, indices

    def _find_searched_tracks(self, frame: Frame, rois: list[Roi]) -> set[Track]:
        """Return the tracks that one of `rois` covers, at a scale at which the detector can see them."""
        tracks = self._tracker.tracks
        centres = np.array([track.kalman_state.predict_position(frame.time) for track in tracks], complex)
        sides = np.array([track.longest_side for track in tracks])
        factors = self._models.make_roi_grid(frame).find_finest_scales(rois, centres, sides / 2)
        is_searched = factors <= np.maximum(1, sides / self._config.min_downscaled_side_pixels)
        return set(itertools.compress(tracks, is_searched.tolist()))

    def _get_roi_scheduler(self, frame: Frame) -> RoiScheduler:
        grid = self._models.make_roi_grid(frame)
        if grid not in self._roi_schedulers:  # the first frame, or a change of resolution
            self._roi_schedulers = {grid: RoiScheduler(grid, frame)}
        return self._roi_schedulers[grid]

    def _needs_follow_up(self, track: Track) -> bool:
        """Return True if `track` could be lost, or misreported, before the next full pass."""
        return not (
            track.is_predictable
            or track.is_coasting
            or self._track_classifier.get_classification(track).is_background
        )

    def _select_targets(self, tracks: Iterable[Track], time: float) -> list[RoiTarget]:
        """Return a target for each of `tracks` that is due at `time`, in descending priority."""
        priorities = {track: self._get_detection_priority(track, time) for track in tracks}
        due_tracks = [track for track, priority in priorities.items() if priority > 0]
        return [
            RoiTarget(
                track.kalman_state.predict_position(time),
                track.longest_side,
                track.get_gate_radius(time)
                * (self._config.predictable_gate_fraction if track.is_predictable else 1),
            )
            for track in sorted(due_tracks, key=lambda track: -priorities[track])
        ]

    def _get_detection_priority(self, track: Track, time: float) -> float:
        """Return the weighted seconds by which an ROI for `track` is overdue. It is due above zero."""
        config, undetected_seconds = self._config, time - track.kalman_state.time
        if track.is_stationary:
            return time - get_next_slot_time(
                track.last_hit_time, config.stationary_detection_interval_seconds
            )
        is_confirmed = self._track_classifier.get_classification(track).is_confirmed
        return (undetected_seconds - config.miss_backoff_seconds * track.miss_count**2) * (
            config.confirmed_priority_factor if is_confirmed else 1
        )

    def _make_tracked_object(self, track: Track, frame: Frame, pan_offset: complex) -> TrackedObject | None:
        """Return None for a track that is unclassified, background, missed for too long or out of frame."""
        classification, state = self._track_classifier.get_classification(track), track.kalman_state
        if (
            not classification.score
            or classification.is_background
            or (track.miss_count and frame.time - state.time > self._config.max_coasting_seconds)
        ):
            return None
        corner = state.predict_position(frame.time) + pan_offset - track.size / 2
        left, top = max(corner.real, 0.0), max(corner.imag, 0.0)
        width = min(corner.real + track.size.real, frame.width) - left
        height = min(corner.imag + track.size.imag, frame.height) - top
        if min(width, height) < 1:
            return None
        return TrackedObject(
            track.id,
            classification.label,
            classification.score,
            (left, top, width, height),
            classification.is_confirmed,
            classification.reason,
            classification.is_advisory,
        )
