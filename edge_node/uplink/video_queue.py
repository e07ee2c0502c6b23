"""The video leases of a node, and the frames that wait for its link. It does no I/O."""

import itertools
import math
from dataclasses import dataclass, field

from edge_node.live.stream import VideoRequest
from shared.messages import MAX_CAMERAS
from shared.video import (
    MAX_BATCH_BYTES,
    MAX_BATCH_FRAMES,
    MAX_VIDEO_CAMERAS,
    VideoBatch,
    VideoFrame,
    VideoLease,
)

MAX_QUEUE_SECONDS = 0.6
MAX_QUEUE_BYTES = MAX_BATCH_BYTES // 2  # The remainder is for the frames' metadata.
# A second overflow within this time reduces the bit rate for this time.
CONGESTION_SECONDS = 30.0


@dataclass
class _CameraDemand:
    keyframe_number: int = 0
    leases: dict[str, tuple[VideoLease, float]] = field(default_factory=dict)  # With their deadlines, by id.


class VideoQueue:
    """Queues the frames of the cameras that have a lease. Not thread-safe. Times are monotonic seconds."""

    def __init__(self) -> None:
        self._demands: dict[str, _CameraDemand] = {}  # By camera name.
        self._frames: list[VideoFrame] = []
        self._first_queued_at = 0.0
        self._refused_ids: list[str] = []
        self._keyframe_numbers = itertools.count(1)
        self._overflowed_at = self._reduced_until = -math.inf

    @property
    def is_empty(self) -> bool:
        return not (self._frames or self._refused_ids)

    def apply_lease(self, lease: VideoLease, now: float) -> None:
        """Add, renew or release `lease`. One that would exceed MAX_VIDEO_CAMERAS is refused."""
        self._remove_expired_leases(now)
        if lease.camera not in self._demands and len(self._demands) >= MAX_VIDEO_CAMERAS:
            self._refused_ids = [lease.id, *self._refused_ids][:MAX_CAMERAS]
            return
        demand = self._demands.setdefault(lease.camera, _CameraDemand())
        previous_lease, _ = demand.leases.get(lease.id, (None, 0))
        if lease.seconds and not (previous_lease and previous_lease.keyframe_number == lease.keyframe_number):
            demand.keyframe_number = next(self._keyframe_numbers)
        demand.leases[lease.id] = lease, now + lease.seconds

    def get_request(self, camera_name: str, now: float) -> VideoRequest | None:
        """Return what the viewers of the camera need, or None if it has none."""
        self._remove_expired_leases(now)
        if not (demand := self._demands.get(camera_name)):
            return None
        codecs = frozenset[str].intersection(
            *(frozenset(lease.codecs) for lease, _ in demand.leases.values())
        )
        return VideoRequest(codecs, demand.keyframe_number, is_reduced=now < self._reduced_until)

    def add_frame(self, frame: VideoFrame, now: float) -> None:
        """Queue `frame`. On overflow, drop the queued frames and request key frames instead."""
        if frame.camera not in self._demands:
            return
        if not self._frames:
            self._first_queued_at = now
        self._frames.append(frame)
        if (
            now - self._first_queued_at > MAX_QUEUE_SECONDS
            or len(self._frames) > MAX_BATCH_FRAMES
            or sum(frame.size for frame in self._frames) > MAX_QUEUE_BYTES
        ):
            self._frames = []
            for demand in self._demands.values():
                demand.keyframe_number = next(self._keyframe_numbers)
            if now - self._overflowed_at < CONGESTION_SECONDS:
                self._reduced_until = now + CONGESTION_SECONDS
            self._overflowed_at = now

    def pop_batch(self) -> VideoBatch:
        batch = VideoBatch(frames=self._frames, refused=self._refused_ids)
        self._frames, self._refused_ids = [], []
        return batch

    def _remove_expired_leases(self, now: float) -> None:
        for camera_name, demand in list(self._demands.items()):
            demand.leases = {lease_id: entry for lease_id, entry in demand.leases.items() if now < entry[1]}
            if not demand.leases:
                del self._demands[camera_name]
