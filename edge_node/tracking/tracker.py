"""The life cycle of tracks: creation, occlusion, re-acquisition and deletion."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from edge_node.tracking.association import (
    AssociationConfig,
    Measurement,
    PointIndex,
    are_nested,
    match_detections,
    match_successors,
)
from edge_node.tracking.common_motion import CommonMotionConfig, correct_common_motion
from edge_node.tracking.kalman import KalmanConfig, KalmanState
from edge_node.tracking.track import Track, TrackConfig
from shared.geometry import FloatArray


@dataclass(frozen=True, kw_only=True)
class TrackerConfig:
    """Track creation, occlusion and duplicate removal."""

    track: TrackConfig = field(default_factory=TrackConfig)
    kalman: KalmanConfig = field(default_factory=KalmanConfig)
    association: AssociationConfig = field(default_factory=AssociationConfig)
    common_motion: CommonMotionConfig = field(default_factory=CommonMotionConfig)

    track_activation_threshold: float = 0.4
    """Detector score (0 to 1) that starts a track. A lower score can only continue one."""
    max_active_tracks: int = 400
    """Bounds the processing time. At the limit, a new track evicts a stationary one or is not created."""
    occlusion_distance_ratio: float = 1.2
    """Tracks closer than this many mean box sizes are occluded: they may merge into one detection."""
    deleted_track_memory_seconds: float = 10
    """Time for which a deleted track shows that an object at its position is not new."""
    max_deleted_tracks: int = 64
    """Bounds that memory."""
    duplicate_score_margin: float = 0.2
    """A box that exceeds a track's score by this is never its duplicate: it may be a drone before a tree."""


class Tracker:
    """Multi-object tracker for one camera. It is the only writer of `tracks` and of their state."""

    def __init__(self, config: TrackerConfig | None = None) -> None:
        self.tracks: list[Track] = []
        self._config = config or TrackerConfig()
        self._id_counter = itertools.count(1)
        self._deleted_tracks: deque[Track] = deque(maxlen=self._config.max_deleted_tracks)

    def compensate_camera_motion(self, shift: complex | None) -> None:
        """Move all tracks by the image's `shift` in pixels. None means that the shift is unknown."""
        for track in (*self.tracks, *self._deleted_tracks):
            track.compensate_camera_motion(shift)

    def rescale_tracks(self, x_scale: float, y_scale: float) -> None:
        """Convert all tracks to a frame whose width and height have changed by these factors."""
        for track in (*self.tracks, *self._deleted_tracks):
            track.rescale_geometry(x_scale, y_scale)

    def set_stationary(self, track: Track, is_stationary: bool) -> None:
        """Set whether `track` is expected not to move. The tracker clears the flag when it does move."""
        track.is_stationary = is_stationary

    def update_tracks(
        self, time: float, boxes: FloatArray, scores: FloatArray, was_searched: Callable[[Track], bool]
    ) -> dict[Track, int]:
        """Match detections to tracks, delete lost tracks and start new ones.

        Args:
            time: Stream time in seconds.
            boxes: Shape (N, 4): left, top, right, bottom in pixels.
            scores: Shape (N,): detector scores.
            was_searched: Whether the detector's ROIs covered a track. If not, it gets no miss.

        Returns:
            The index in `boxes` of each track that was detected.
        """
        measurements = [
            Measurement(complex(left + right, top + bottom) / 2, complex(right - left, bottom - top), score)
            for (left, top, right, bottom), score in zip(boxes.tolist(), scores.tolist(), strict=True)
        ]
        config, centre_index = self._config, PointIndex([measurement.centre for measurement in measurements])
        searched_tracks = list(filter(was_searched, self.tracks))
        correct_common_motion(config.common_motion, time, self.tracks, searched_tracks, centre_index)
        occluders = self._mark_occlusions(time)
        matches = match_detections(
            config.association,
            time,
            self.tracks,
            set(searched_tracks),
            measurements,
            centre_index,
            config.track_activation_threshold,
        )
        for track, index in matches.items():
            track.apply_detection(time, *measurements[index])
        for track in searched_tracks:
            if track not in matches:
                track.apply_miss(time, is_hidden=any(other in matches for other in occluders.get(track, ())))
        self._delete_lost_tracks(time, matches)
        self._reacquire_tracks(time, matches)
        self._start_tracks(time, measurements, matches)
        return {track: matches[track] for track in self.tracks if track in matches}

    def _mark_occlusions(self, time: float) -> dict[Track, list[Track]]:
        """Set `is_occluded` of every track. Return the tracks that each occluded one overlaps."""
        candidates = [track for track in self.tracks if track.is_mature and not track.is_coasting]
        positions = [track.steady_state.predict_position(time) for track in candidates]
        position_index, ratio = PointIndex(positions), self._config.occlusion_distance_ratio
        occluders = defaultdict(list)
        for index, (track, position) in enumerate(zip(candidates, positions, strict=True)):
            # The query of the larger track finds the pair, and perhaps that of the other too.
            for other_index in position_index.find_indices(position, ratio * abs(track.size)):
                if other_index != index:
                    other, offset = candidates[other_index], positions[other_index] - position
                    limit = (track.size + other.size) * ratio / 2
                    if abs(offset.real) < limit.real and abs(offset.imag) < limit.imag:
                        occluders[track].append(other)
                        occluders[other].append(track)
        for track in self.tracks:
            track.is_occluded = track in occluders
        return occluders

    def _delete_lost_tracks(self, time: float, matches: dict[Track, int]) -> None:
        for track in [track for track in self.tracks if track not in matches and track.is_lost(time)]:
            self.tracks.remove(track)
            self._deleted_tracks.append(track)
        min_time = time - self._config.deleted_track_memory_seconds
        while self._deleted_tracks and self._deleted_tracks[0].last_hit_time < min_time:
            self._deleted_tracks.popleft()

    def _reacquire_tracks(self, time: float, matches: dict[Track, int]) -> None:
        """Let missed tracks continue the tracks that this pass establishes, before they are reported."""
        min_hits = self._config.track.min_hits_to_establish
        if new_tracks := [track for track in matches if track.hit_count == min_hits]:
            for track, successor in match_successors(
                self._config.association, time, self.tracks, new_tracks, self._deleted_tracks
            ):
                track.continue_from(successor)
                matches[track] = matches.pop(successor)
                self.tracks.remove(successor)

    def _start_tracks(self, time: float, measurements: list[Measurement], matches: dict[Track, int]) -> None:
        """Start a track for each unmatched detection, and delete the duplicates among the immature tracks."""
        config, matched_indices = self._config, set(matches.values())
        new_tracks = {}
        for index, (centre, size, score) in enumerate(measurements):
            if score >= config.track_activation_threshold and index not in matched_indices:
                state = KalmanState.from_measurement(config.kalman, time, centre, max(size.real, size.imag))
                new_tracks[Track(config.track, 0, state, size, centre, score)] = index
        duplicates = self._find_duplicates(time, [*self.tracks, *new_tracks])
        self.tracks = [track for track in self.tracks if track not in duplicates]
        for track, index in new_tracks.items():
            if track not in duplicates and self._ensure_capacity():
                track.id, matches[track] = next(self._id_counter), index
                self.tracks.append(track)

    def _find_duplicates(self, time: float, tracks: list[Track]) -> set[Track]:
        """Return the immature `tracks` that are nested with an earlier one. Mature tracks may be crossing."""
        tracks = [track for track in tracks if not (track.miss_count or track.is_stationary)]
        immature_indices = [index for index, track in enumerate(tracks) if not track.is_mature]
        if not immature_indices:
            return set()
        positions = [track.kalman_state.predict_position(time) for track in tracks]
        position_index, radius = PointIndex(positions), max(track.motion_length for track in tracks)
        return {
            tracks[index]
            for index in immature_indices
            for other in position_index.find_indices(positions[index], radius)
            if other < index
            and are_nested(positions[index] - positions[other], tracks[index].size, tracks[other].size)
            and tracks[index].score < tracks[other].score + self._config.duplicate_score_margin
        }

    def _ensure_capacity(self) -> bool:
        """Return True if a track can be added. Evict a stationary one, so clutter cannot block a drone."""
        if len(self.tracks) >= self._config.max_active_tracks and (
            stationary_track := next((track for track in self.tracks if track.is_stationary), None)
        ):
            self.tracks.remove(stationary_track)
        return len(self.tracks) < self._config.max_active_tracks
