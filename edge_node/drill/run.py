"""One drill: flights of a simulated drone through a pipeline of their own. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from edge_node.capture.frame import Frame
from edge_node.detection.results import TrackedObject
from edge_node.drill.compositing import FLIGHT_SECONDS, DrillFlight, plan_drill_flight

MAX_FLIGHT_COUNT = 3
DRILL_REASON = "A drill: this drone is simulated"

type ProcessFrame = Callable[[Frame], Sequence[TrackedObject]]


class DrillRun:
    """Flies a drone through copies of a camera's frames, until it is confirmed or every flight has ended.

    Each flight has a new pipeline from `create_pipeline`, so the camera's own pipeline never sees the drone.
    `is_permitted` says whether the drone may fly at a position of a frame.
    """

    def __init__(
        self, create_pipeline: Callable[[], ProcessFrame], is_permitted: Callable[[Frame, complex], bool]
    ) -> None:
        self._create_pipeline = create_pipeline
        self._is_permitted = is_permitted
        self._flight_count = 0
        self._flight: tuple[DrillFlight, ProcessFrame, tuple[int, ...]] | None = None

    def process_frame(self, frame: Frame) -> tuple[Frame, TrackedObject] | None:
        """Return the composited copy of `frame` and the drone in it, if the pipeline has confirmed it."""
        if self._flight:
            flight, _, frame_shape = self._flight
            if frame.time - flight.start_time > FLIGHT_SECONDS or frame.luma.shape != frame_shape:
                self._flight = None
        self._flight = self._flight or self._start_flight(frame)
        if not self._flight:
            return None
        flight, process_frame, _ = self._flight
        drill_frame = flight.composite_drone(frame)
        for tracked_object in process_frame(drill_frame):
            # This pipeline confirms real drones too, and those do not pass a drill.
            distance = abs(complex(*tracked_object.centre) - flight.get_position(frame.time))
            if tracked_object.confirmed and distance < flight.side / 2:
                return drill_frame, replace(tracked_object, reason=DRILL_REASON)
        return None

    def _start_flight(self, frame: Frame) -> tuple[DrillFlight, ProcessFrame, tuple[int, ...]] | None:
        if self._flight_count >= MAX_FLIGHT_COUNT:
            return None
        flight = plan_drill_flight(frame, self._flight_count, lambda point: self._is_permitted(frame, point))
        self._flight_count += 1
        return (flight, self._create_pipeline(), frame.luma.shape) if flight else None
