"""The mechanics and the image of a simulated pan-tilt-zoom camera. No I/O; times are scene seconds."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge_node.ptz.controller import Velocity
from shared.ptz import PtzGeometry, PtzPosition
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.flights import FlyingObject
from skypicket.lab.simulation.scene import RenderedFrame, Scene
from skypicket.lab.simulation.sky_dome import SkyDome, SkyView

STEP_SECONDS = 0.01
HISTORY_STEP_COUNT = 300
HOME_POSITION = PtzPosition(pan=0, tilt=0.15, zoom=0)


@dataclass(frozen=True, kw_only=True)
class HeadConfig:
    """The imperfections of a head. Angles are in degrees."""

    video_latency_seconds: float = 0.3
    command_latency_seconds: float = 0.1
    max_speed: float = 100
    acceleration: float = 300
    backlash: float = 0.05  # The optical axis stays still while a motor reverses by this much.
    full_zoom_seconds: float = 3.5
    move_timeout_seconds: float = 1.0


class _Axis:
    """One motor, in ONVIF's generic units. `limits` is None if it turns endlessly, with a period of 2."""

    def __init__(
        self,
        position: float,
        speed: float,
        acceleration: float,
        backlash: float,
        limits: tuple[float, float] | None,
    ) -> None:
        self.position = self.output_position = position
        self._max_speed, self._acceleration = speed, acceleration
        self._backlash, self._limits = backlash, limits
        self._speed = 0.0

    def get_speed_towards(self, position: float) -> float:
        """Return the fraction of the maximum speed that stops at `position`."""
        error = position - self.position if self._limits else math.remainder(position - self.position, 2)
        speed = min(math.sqrt(self._acceleration * abs(error)), abs(error) / (3 * STEP_SECONDS))
        return math.copysign(min(speed / self._max_speed, 1), error)

    def advance_step(self, speed_fraction: float) -> None:
        max_change = self._acceleration * STEP_SECONDS
        self._speed += min(max(speed_fraction * self._max_speed - self._speed, -max_change), max_change)
        self.position += self._speed * STEP_SECONDS
        if self._limits and not self._limits[0] <= self.position <= self._limits[1]:
            self.position, self._speed = min(max(self.position, self._limits[0]), self._limits[1]), 0
        play = self._backlash / 2
        self.output_position = min(max(self.output_position, self.position - play), self.position + play)


class SimulatedHead:
    """An endlessly panning head that carries `camera`, given at pan 0 and zoom 0."""

    def __init__(self, camera: SimulatedCamera, config: HeadConfig | None = None, time: float = 0) -> None:
        self.config = config = config or HeadConfig()
        self.camera, self.home_position = camera, HOME_POSITION
        self.geometry = PtzGeometry(
            heading=round(math.degrees(camera.heading), 6),
            field_of_view=round(math.degrees(camera.field_of_view), 6),
            max_speed=config.max_speed,
        )
        angles = config.max_speed, config.acceleration, config.backlash
        pan_values, tilt_values = ([angle / half_range for angle in angles] for half_range in (180, 90))
        self._axes = (
            _Axis(HOME_POSITION.pan, pan_values[0], pan_values[1], pan_values[2], None),
            _Axis(HOME_POSITION.tilt, tilt_values[0], tilt_values[1], tilt_values[2], (-1, 1)),
            _Axis(HOME_POSITION.zoom, 1 / config.full_zoom_seconds, 10, 0, (0, 1)),
        )
        self._time = self._move_started_at = time
        self._move: Velocity | PtzPosition = Velocity(0, 0, 0)
        self._queued_moves: deque[tuple[float, Velocity | PtzPosition]] = deque()
        self._outputs = deque([[axis.output_position for axis in self._axes]], maxlen=HISTORY_STEP_COUNT)

    def submit_move(self, move: Velocity | PtzPosition, time: float) -> None:
        self._queued_moves.append((time + self.config.command_latency_seconds, move))

    def read_position(self, time: float) -> PtzPosition:
        """Return what the motors' encoders report, which excludes the backlash."""
        self._advance_to(time)
        pan, tilt, zoom = (axis.position for axis in self._axes)
        return PtzPosition(pan=math.remainder(pan, 2), tilt=tilt, zoom=zoom)

    def get_camera_at(self, time: float) -> SimulatedCamera:
        """Return the true view at `time`, which may be up to 3 s before the latest call."""
        self._advance_to(time)
        index = max(len(self._outputs) - 1 - (self._time - time) / STEP_SECONDS, 0)
        before, after = self._outputs[math.floor(index)], self._outputs[math.ceil(index)]
        pan, tilt, zoom = (
            start + (end - start) * (index % 1) for start, end in zip(before, after, strict=True)
        )
        return replace(
            self.camera,
            heading=self.camera.heading + pan * math.pi,
            tilt=tilt * math.pi / 2,
            field_of_view=math.radians(self.geometry.get_field_of_view(zoom)),
        )

    def _advance_to(self, time: float) -> None:
        while self._time < time:
            while self._queued_moves and self._queued_moves[0][0] <= self._time:
                self._move_started_at, self._move = self._queued_moves.popleft()
            move = self._move
            has_expired = self._time - self._move_started_at > self.config.move_timeout_seconds
            for axis, value in zip(self._axes, (move.pan, move.tilt, move.zoom), strict=True):
                if isinstance(move, PtzPosition):
                    axis.advance_step(axis.get_speed_towards(value))
                else:
                    axis.advance_step(0 if has_expired else min(max(value, -1), 1))
            self._outputs.append([axis.output_position for axis in self._axes])
            self._time += STEP_SECONDS


def render_view(
    camera: SimulatedCamera, sky: SkyDome, flights: Sequence[FlyingObject], time: float
) -> RenderedFrame:
    """Return what `camera` sees of `flights` and `sky` at `time`."""
    return Scene(camera, SkyView(sky, camera), flights, math.inf, fps=1, seed=0).render_frame(time)
