"""Slew to cue: which object a PTZ camera inspects, and how it moves. No I/O; times are monotonic seconds."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from edge_node.detection.results import TrackedObject
from edge_node.ptz.inspection import Inspection, LocatedObject
from edge_node.ptz.views import LatencyEstimator, ViewHistory, measure_separation, subtract_directions
from shared.messages import Identification
from shared.ptz import PtzAssignment, PtzCue, PtzGeometry, PtzMode, PtzPosition

TARGET_PIXELS = 40
MIN_SEARCH_PIXELS = 7  # The view is never so wide that the cue's object is smaller.
SEARCH_ERRORS = 2.5  # Standard deviations of the cue, from the image's centre to its top edge.
CENTRING_MARGIN = 1.5  # The same distance, in units of the current pointing error.

MANUAL_HOLD_SECONDS = 60.0
CUE_TIMEOUT_SECONDS = 3.0
POSITION_TIMEOUT_SECONDS = 1.0
VISIT_SECONDS = 8.0  # The longest that an object is inspected while another is waiting.
REVISIT_SECONDS = 30.0
HOME_DELAY_SECONDS = 3.0  # A new cue soon after the last one then starts from nearby.

ACTUATION_SECONDS = 0.15  # From a command's arrival to its effect, including the motors' acceleration.
POINTING_GAIN, ZOOM_GAIN = 4.0, 3.0  # Per second.
BRAKING_DEGREES_PER_SECOND_SQUARED = 150.0
FULL_ZOOM_SECONDS = 3.0  # Assumed. The loop is closed on the reported zoom.


@dataclass(frozen=True)
class Velocity:
    """Fractions, from -1 to 1, of the maximum speeds to the right, upwards and inwards."""

    pan: float
    tilt: float
    zoom: float


type Move = Velocity | Literal["stop", "home"]


class PtzController:
    """Decides the moves of one camera from its cues, its reported positions and its tracked objects."""

    def __init__(self) -> None:
        self.geometry: PtzGeometry | None = None
        self.latency = LatencyEstimator()
        self.inspection: Inspection | None = None
        self._history = ViewHistory(PtzGeometry())
        self._assignment: PtzAssignment | None = None
        self._assigned_at = self._manual_until = -math.inf
        self._visited_at: dict[str, float] = {}  # By cue id.
        self._home_at: float | None = -math.inf  # A restart may have interrupted a move.
        self._sent_velocities: deque[tuple[float, Velocity]] = deque(maxlen=20)
        self._frame_size = (1920, 1080)

    def get_mode(self, now: float) -> PtzMode:
        if self.inspection:
            return "following" if self.inspection.locked_object else "slewing"
        return "manual" if now < self._manual_until else "idle"

    def apply_assignment(self, assignment: PtzAssignment | None, received_at: float) -> None:
        """Replace the geometry and the cues. A repeated `received_at` has no effect."""
        if assignment is None or received_at == self._assigned_at:
            return
        if assignment.geometry != self.geometry:
            self.geometry, self._history = assignment.geometry, ViewHistory(assignment.geometry)
        self._assignment, self._assigned_at = assignment, received_at
        for cue in assignment.cues:
            if self.inspection and cue.id == self.inspection.cue.id:
                self.inspection.update_cue(cue, received_at)

    def add_position(self, position: PtzPosition, time: float) -> None:
        self._history.add_position(position, time)

    def take_manual_control(self, now: float) -> None:
        """Ignore cues for MANUAL_HOLD_SECONDS."""
        self.inspection = None
        self._manual_until = self._home_at = now + MANUAL_HOLD_SECONDS
        self._sent_velocities.clear()

    def release_manual_control(self, now: float) -> None:
        self._manual_until = self._home_at = now

    def observe_objects(
        self, objects: Sequence[TrackedObject], frame_size: tuple[int, int], received_at: float
    ) -> list[TrackedObject]:
        """Return the `objects` of a frame with their directions, and the inspected one with its cue.

        They have no direction without a geometry and a recent position.
        """
        self._frame_size = frame_size
        if not self._has_position(received_at):
            return list(objects)
        time = received_at - self.latency.latency_seconds
        view, located_objects = self._history.interpolate_view(time), []
        for item in objects:
            offset = (complex(*item.centre) - complex(*frame_size) / 2) / frame_size[0]
            direction = view.unproject_offset(offset)
            edge = view.unproject_offset(offset + max(item.box[2:]) / frame_size[0])
            located_objects.append(LocatedObject(item, direction, measure_separation(edge, direction)))
        followed = None
        if self.inspection:
            if not self.inspection.locked_object:
                self.latency.discard_samples()
            followed = self.inspection.observe_objects(
                located_objects, time, self._history.measure_rate(time)
            )
        if followed:
            self.latency.add_sample(self._history, received_at, followed.direction - view.direction)
        return [self._annotate_object(item, is_followed=item is followed) for item in located_objects]

    def plan_move(self, now: float, request_seconds: float = 0) -> Move | None:
        """Return the move to send at `now`, if any. Call it about ten times a second.

        `request_seconds` is the measured time that a request takes to reach the camera.
        """
        self._select_inspection(now)
        if self.inspection:
            self._home_at = now + HOME_DELAY_SECONDS
            velocity = self._compute_velocity(self.inspection, now, request_seconds + ACTUATION_SECONDS)
            self._sent_velocities.append((now, velocity))
            return velocity
        if self._sent_velocities:
            self._sent_velocities.clear()
            return "stop"
        if (
            self._home_at is not None
            and now >= self._home_at
            and self._assignment
            and self._assignment.follow
        ):
            self._home_at = None
            return "home"
        return None

    def _has_position(self, now: float) -> bool:
        times = self._history.times
        return bool(self.geometry and times and now - times[-1] < POSITION_TIMEOUT_SECONDS)

    def _annotate_object(self, item: LocatedObject, *, is_followed: bool) -> TrackedObject:
        inspection = self.inspection
        return replace(
            item.tracked_object,
            direction=(item.direction.real % 360, item.direction.imag, item.angular_size),
            # The fixed camera has already reported what is being inspected.
            advisory=item.tracked_object.advisory and not is_followed,
            identification=Identification(cue=inspection.cue.id, label=inspection.label)
            if is_followed and inspection and inspection.label
            else None,
        )

    def _list_reachable_cues(self, now: float) -> list[PtzCue]:
        if not self._assignment or now - self._assigned_at > CUE_TIMEOUT_SECONDS:
            return []
        get_pan_and_tilt = self._assignment.geometry.get_pan_and_tilt
        return [
            cue
            for cue in self._assignment.cues
            if max(map(abs, get_pan_and_tilt(complex(cue.bearing, cue.elevation)))) <= 1
        ]

    def _select_inspection(self, now: float) -> None:
        """Visit each cue in order of threat, then stay with the highest threat until one is due again."""
        if now < self._manual_until or not (
            self._assignment and self._assignment.follow and self._has_position(now)
        ):
            self.inspection = None
            return
        cues, current = self._list_reachable_cues(now), self.inspection
        self._visited_at = {
            cue_id: time for cue_id, time in self._visited_at.items() if now - time < REVISIT_SECONDS
        }
        is_finished = True
        if current:
            current.expire_lock(now - self.latency.latency_seconds)
            is_finished = bool(current.label) or now - current.started_at > VISIT_SECONDS
            if is_finished:
                self._visited_at[current.cue.id] = now
            is_cued = any(cue.id == current.cue.id for cue in cues)
            # A drone is followed beyond the fixed camera's view.
            if not (is_cued or (current.locked_object and (current.label == "drone" or not is_finished))):
                current, is_finished = None, True
        waiting_cues = [cue for cue in cues if cue.id not in self._visited_at]
        if current and not is_finished:
            next_cue = next((cue for cue in waiting_cues if cue.is_drone and not current.cue.is_drone), None)
        elif current and current.label == "drone" and current.locked_object:
            next_cue = next(iter(waiting_cues), None)
        else:
            next_cue = next(iter(waiting_cues or cues), None)
        if next_cue and not (current and current.cue.id == next_cue.id):
            current = Inspection(next_cue, self._assigned_at, now)
        self.inspection = current

    def _compute_velocity(self, inspection: Inspection, now: float, lead_seconds: float) -> Velocity:
        """Return the object's rate plus a correction of the error that remains when it takes effect."""
        assert self.geometry
        direction, zoom = self._predict_position(now, lead_seconds)
        target = inspection.path.predict_direction(now + lead_seconds)
        error = subtract_directions(target, direction)
        if abs(self.geometry.pan_range) < 360:  # The shortest turn may cross the end stops.
            centre = complex(self.geometry.heading)
            error = subtract_directions(target, centre) - subtract_directions(direction, centre)
        rate = inspection.path.rate + complex(
            _compute_correction(error.real), _compute_correction(error.imag)
        )
        field_of_view = self._choose_field_of_view(inspection, measure_separation(direction, target))
        zoom_error = self.geometry.get_zoom(field_of_view) - zoom
        speeds = (
            rate.real / self.geometry.max_speed,
            rate.imag / self.geometry.max_speed,
            ZOOM_GAIN * FULL_ZOOM_SECONDS * zoom_error,
        )
        return Velocity(*(min(max(speed, -1), 1) for speed in speeds))

    def _predict_position(self, now: float, lead_seconds: float) -> tuple[complex, float]:
        """Return the direction and zoom once the moves that the last report does not include are done."""
        assert self.geometry
        direction, zoom = self._history.directions[-1], self._history.zooms[-1]
        end, start = now, self._history.times[-1] - lead_seconds
        for sent_at, velocity in reversed(self._sent_velocities):
            seconds, end = max(end - max(sent_at, start), 0), sent_at
            direction += complex(velocity.pan, velocity.tilt) * self.geometry.max_speed * seconds
            zoom += velocity.zoom / FULL_ZOOM_SECONDS * seconds
        return direction, zoom

    def _choose_field_of_view(self, inspection: Inspection, pointing_error: float) -> float:
        width, height = self._frame_size
        half_height = (
            CENTRING_MARGIN * pointing_error
            if inspection.locked_object
            else SEARCH_ERRORS * inspection.cue.error
        )
        one_pixel_view = inspection.angular_size * width
        return min(
            max(2 * half_height * width / height, one_pixel_view / TARGET_PIXELS),
            one_pixel_view / MIN_SEARCH_PIXELS,
        )


def _compute_correction(error: float) -> float:
    """Return a rate that is proportional to `error`, and low enough to stop within it."""
    braking_rate = math.sqrt(2 * BRAKING_DEGREES_PER_SECOND_SQUARED * abs(error))
    return math.copysign(min(POINTING_GAIN * abs(error), braking_rate), error)
