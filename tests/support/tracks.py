"""Scripted tracks, turned into events by the node's own batcher."""

from dataclasses import dataclass, replace

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.detection.results import PossibleDrop, TrackedObject
from edge_node.uplink.event_batcher import CameraIdentity, EventBatcher
from tests.support.messages import get_time_at

FRAME_WIDTH, FRAME_HEIGHT = 320, 180
FRAMES_PER_SECOND = 10
_IMAGE = np.full((FRAME_HEIGHT, FRAME_WIDTH, 3), (235, 200, 160), np.uint8)


@dataclass(frozen=True)
class ScriptedTrack:
    """A confirmed track from `start` to `end` seconds. Positions and the speed are in frame widths."""

    track_id: int
    start: float
    end: float
    x: float = 0.1  # At `start`.
    speed: float = 0.0
    camera: str = "Gate"
    drop_times: tuple[float, ...] = ()  # Each drop is reported 0.5 s after its release.

    def get_tracked_object(self, time):
        left = (self.x + self.speed * (time - self.start)) * FRAME_WIDTH
        box, drop = (left, 60, 6, 4), None
        if any(abs(time - 0.5 - drop_time) < 1e-6 for drop_time in self.drop_times):
            drop = PossibleDrop(0.5, box, ((0.3, (left, 70, 3, 3)), (0.5, (left, 85, 3, 3))))
        return TrackedObject(self.track_id, "drone", 0.9, box, True, f"track {self.track_id}", drop=drop)


def make_track_events(*tracks, area="Yard"):
    """Return the events that nodes would send for `tracks`, in the order of their `sent_at`."""
    frame, events = Frame.from_bgr(_IMAGE), []
    for camera in sorted({track.camera for track in tracks}):
        batcher = EventBatcher(CameraIdentity(camera, area))
        camera_tracks = [track for track in tracks if track.camera == camera]
        first_index = round(FRAMES_PER_SECOND * min(track.start for track in camera_tracks))
        last_index = round(FRAMES_PER_SECOND * (max(track.end for track in camera_tracks) + 1.1))
        for index in range(first_index, last_index + 1):
            time = index / FRAMES_PER_SECOND
            tracked_objects = [
                track.get_tracked_object(time)
                for track in camera_tracks
                if track.start - 1e-6 <= time <= track.end + 1e-6
            ]
            events += batcher.add_frame(
                replace(frame, index=index, time=time), tracked_objects, get_time_at(time)
            )
    return sorted(events, key=lambda event: event.sent_at)


def list_snapshot_track_ids(alarm):
    """Return the `track_id` of each scripted track in the snapshot of `alarm`, an API response."""
    return sorted(int(item["track"].rpartition("-")[2]) for item in alarm["snapshot"]["objects"])
