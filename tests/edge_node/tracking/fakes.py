"""Minimal replacements for the tracker and the track classifier."""

from edge_node.tracking.kalman import KalmanConfig, KalmanState
from edge_node.tracking.track import Track, TrackConfig

FAKE_TRACK_ID = 77


def make_track(centre, side, time=0):
    """Return an established track with a square box."""
    state = KalmanState.from_measurement(KalmanConfig(), time, centre, side)
    return Track(TrackConfig(), FAKE_TRACK_ID, state, complex(side, side), centre, score=1, hit_count=3)


class FakeTracker:
    """Keeps one track, on the detection with the highest score."""

    def __init__(self):
        self.tracks = []

    def compensate_camera_motion(self, shift):
        pass

    def set_stationary(self, track, is_stationary):
        pass

    def update_tracks(self, time, boxes, scores, was_searched):
        if not len(scores):
            return {}
        index = int(scores.argmax())
        left, top, right, bottom = boxes[index].tolist()
        track = make_track(complex(left + right, top + bottom) / 2, max(right - left, bottom - top), time)
        self.tracks = self.tracks or [track]
        vars(self.tracks[0]).update(vars(track))
        return {self.tracks[0]: index}


class FakeTrackClassifier:
    """Returns the same classification for every track."""

    def __init__(self, classification):
        self._classification = classification

    def get_classification(self, track):
        return self._classification

    def classify_tracks(self, frame, tracks, detections, detection_indices, sensitivity):
        return list(detection_indices)
