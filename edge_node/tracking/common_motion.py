"""Motion that all tracks share, estimated from the detections: on a plain sky, optical flow has no input."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from edge_node.tracking.association import PointIndex
from edge_node.tracking.track import Track


@dataclass(frozen=True, kw_only=True)
class CommonMotionConfig:
    """Correction of all tracks for a sudden pan, and for the drift of a formation."""

    tolerance_lengths: float = 0.4
    """A detection this close to a track's predicted position agrees with it."""
    min_tracks_for_jump: int = 3
    """Tracks that must agree on a jump. They must also be most of those that were searched for."""
    max_jump_lengths: float = 8
    """The largest jump between two detection passes."""
    max_voting_tracks: int = 16
    """Bounds the time of the search for a jump."""
    min_tracks_for_drift: int = 5
    """Unoccluded tracks from which the median prediction error is taken as drift."""
    drift_position_gain: float = 0.5
    """Fraction of the drift that is added to each steady filter's position."""
    drift_velocity_gain: float = 0.5
    """Change of each steady filter's velocity per pixel of drift, in pixels per second."""


def correct_common_motion(
    config: CommonMotionConfig,
    time: float,
    tracks: Sequence[Track],
    searched_tracks: Sequence[Track],
    centre_index: PointIndex,
) -> None:
    """Move all `tracks` by the offset that `searched_tracks` share from the detections in `centre_index`."""
    references = [
        track
        for track in searched_tracks
        if track.is_established and not (track.is_stationary or track.is_hidden or track.miss_count > 1)
    ]
    if len(references) < config.min_tracks_for_jump:
        return
    references = references[:: -(-len(references) // config.max_voting_tracks)]
    agreeing_count, errors = 0, []
    for track in references:
        position = track.kalman_state.predict_position(time)
        indices = centre_index.find_indices(position, config.tolerance_lengths * track.motion_length)
        agreeing_count += bool(indices)
        if indices and track.is_mature and not track.is_occluded:
            errors.append(centre_index.points[indices[0]] - track.steady_state.predict_position(time))
    if 2 * agreeing_count < len(references):
        jump, vote_count = _vote_for_jump(config, time, references, centre_index)
        if vote_count >= max(config.min_tracks_for_jump, len(references) / 2, 1.5 * agreeing_count):
            for track in tracks:
                track.compensate_camera_motion(jump)
    elif len(errors) >= config.min_tracks_for_drift:
        drift = complex(median(error.real for error in errors), median(error.imag for error in errors))
        velocity_change = config.drift_velocity_gain * drift
        for track in tracks:
            if not track.is_stationary:
                state = track.steady_state
                state.position += config.drift_position_gain * drift - velocity_change * (time - state.time)
                state.velocity += velocity_change


def _vote_for_jump(
    config: CommonMotionConfig, time: float, tracks: Sequence[Track], centre_index: PointIndex
) -> tuple[complex, int]:
    """Return the offset that moves the most `tracks` onto a detection, and the number of those tracks."""
    votes: list[tuple[int, complex, float]] = []
    for track in tracks:
        position, length = track.kalman_state.predict_position(time), track.motion_length
        votes += [
            (track.id, centre_index.points[index] - position, config.tolerance_lengths * length)
            for index in centre_index.find_indices(position, config.max_jump_lengths * length)
        ]
    if not votes:
        return 0j, 0
    track_ids, offsets, tolerances = map(np.array, zip(*votes, strict=True))
    is_agreeing = np.abs(offsets[:, None] - offsets) < tolerances
    inlier_mask = is_agreeing[is_agreeing.sum(axis=1).argmax()]
    return complex(offsets[inlier_mask].mean()), len(set(track_ids[inlier_mask].tolist()))
