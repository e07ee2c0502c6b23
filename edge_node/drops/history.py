"""The recent frames of a stream, with the camera's motion between them."""

from collections import deque
from typing import NamedTuple

from edge_node.capture.frame import Frame, Image
from edge_node.drops.blobs import Reference

REFERENCE_AGES_SECONDS = (0.09, 0.19)  # The least ages of the two frames that a frame is compared with.
MAX_FRAME_GAP_SECONDS = 0.5
MAX_EXTRAPOLATION_SECONDS = 0.2


class _PastFrame(NamedTuple):
    time: float
    luma: Image
    camera_offset: complex


class FrameHistory:
    """Keeps the frames that the search compares. Shifts and offsets are in source pixels."""

    def __init__(self) -> None:
        self._frames: deque[_PastFrame] = deque(maxlen=8)
        self._shift_time, self._camera_offset, self._camera_velocity = 0.0, 0j, 0j

    def add_camera_shift(self, time: float, shift: complex) -> None:
        """Record the `shift` of the scene from the previous call until `time`."""
        self._camera_velocity = shift / max(time - self._shift_time, 1e-3)
        self._shift_time, self._camera_offset = time, self._camera_offset + shift

    def predict_camera_offset(self, time: float) -> complex:
        """Return the accumulated shift of the scene at `time`."""
        seconds = min(time - self._shift_time, MAX_EXTRAPOLATION_SECONDS)
        return self._camera_offset + self._camera_velocity * seconds

    def is_interrupted(self, frame: Frame) -> bool:
        """Return True if `frame` follows a gap or a change of resolution."""
        return any(
            last.luma.shape != frame.luma.shape or frame.time - last.time > MAX_FRAME_GAP_SECONDS
            for last in list(self._frames)[-1:]
        )

    def clear_frames(self) -> None:
        self._frames.clear()

    def add_frame(self, frame: Frame) -> list[Reference]:
        """Store `frame`, and return its references, or none if the history is too short."""
        camera_offset, references = self.predict_camera_offset(frame.time), []
        self._frames.append(_PastFrame(frame.time, frame.luma, camera_offset))
        for min_age in REFERENCE_AGES_SECONDS:
            past = next((past for past in reversed(self._frames) if frame.time - past.time >= min_age), None)
            if past is None:
                return []
            references.append(Reference(past.luma, camera_offset - past.camera_offset))
        return references
