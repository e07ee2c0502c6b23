"""Messages that steer a pan-tilt-zoom (PTZ) camera. Angles are in degrees, and rates in degrees a second."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from shared.messages import Id, Message, Name, Reason

MAX_CUES = 16
MAX_PRESETS = 300

PtzAction = Literal[
    "left", "right", "up", "down", "zoom_in", "zoom_out", "stop", "move_to",
    "home", "set_home", "goto_preset", "save_preset", "remove_preset", "resume",
]  # fmt: skip
PtzMode = Literal["idle", "manual", "slewing", "following"]


class PtzPosition(Message):
    """A position in ONVIF's generic spaces."""

    pan: float = Field(ge=-1, le=1)
    tilt: float = Field(ge=-1, le=1)
    zoom: float = Field(ge=0, le=1)


class PtzGeometry(Message):
    """How a level camera's `PtzPosition` maps to a view. The focal length is linear in `zoom`."""

    heading: float = Field(default=0, ge=-360, le=360, description="The bearing at pan 0, from true north")
    pan_range: float = Field(
        default=360, ge=-360, le=360, description="From pan -1 to 1; negative if that is anticlockwise"
    )
    elevation_at_min_tilt: float = Field(default=-90, ge=-90, le=90, description="At tilt -1")
    elevation_at_max_tilt: float = Field(default=90, ge=-90, le=90, description="At tilt 1")
    field_of_view: float = Field(default=60, ge=1, le=150, description="Horizontal, at zoom 0")
    optical_zoom: float = Field(default=30, gt=1, le=200, description="The magnification at zoom 1")
    max_speed: float = Field(default=100, ge=5, le=1000, description="Of a continuous move at speed 1")

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        if min(abs(self.pan_range), abs(self.tilt_range)) < 10:
            raise ValueError("the pan range and the tilt range must each be at least 10 degrees")
        return self

    @property
    def tilt_range(self) -> float:
        return self.elevation_at_max_tilt - self.elevation_at_min_tilt

    def get_direction(self, position: PtzPosition) -> complex:
        """Return the optical axis at `position`, as bearing + elevation * 1j."""
        return complex(
            self.heading + position.pan * self.pan_range / 2,
            self.elevation_at_min_tilt + (position.tilt + 1) * self.tilt_range / 2,
        )

    def get_pan_and_tilt(self, direction: complex) -> tuple[float, float]:
        """Return the inverse of `get_direction`. A value beyond ±1 is out of the camera's reach."""
        return (
            2 * math.remainder(direction.real - self.heading, 360) / self.pan_range,
            2 * (direction.imag - self.elevation_at_min_tilt) / self.tilt_range - 1,
        )

    def get_field_of_view(self, zoom: float) -> float:
        magnification = 1 + zoom * (self.optical_zoom - 1)
        return 2 * math.degrees(math.atan(math.tan(math.radians(self.field_of_view / 2)) / magnification))

    def get_zoom(self, field_of_view: float) -> float:
        """Return the zoom, from 0 to 1, that is nearest to `field_of_view`."""
        half_angles = self.field_of_view / 2, min(max(field_of_view, 0.001), self.field_of_view) / 2
        wide_tangent, tangent = (math.tan(math.radians(angle)) for angle in half_angles)
        return min((wide_tangent / tangent - 1) / (self.optical_zoom - 1), 1)


class PtzCue(Message):
    """An object to inspect, as seen from the PTZ camera at the time of sending."""

    id: Id  # The `Track.id` in the fixed camera's events.
    is_drone: bool  # False for an unidentified object.
    bearing: float = Field(ge=0, le=360)
    elevation: float = Field(ge=-90, le=90)
    bearing_rate: float = Field(default=0, ge=-1000, le=1000)
    elevation_rate: float = Field(default=0, ge=-1000, le=1000)
    angular_size: float = Field(gt=0, le=180)
    error: float = Field(gt=0, le=180)  # The standard deviation of the direction.


class PtzAssignment(Message):
    """A camera's geometry, and its cues in descending order of threat. It is resent every second."""

    camera_uid: Id
    geometry: PtzGeometry
    follow: bool
    cues: list[PtzCue] = Field(default_factory=list, max_length=MAX_CUES)


class PtzCommand(Message):
    """A user's command. A step turns the camera by a quarter of its field of view."""

    action: PtzAction
    position: PtzPosition | None = Field(default=None, description="For `move_to`")
    preset: Name | None = Field(
        default=None, description="The name for `save_preset`, and the token for the other preset actions"
    )

    @model_validator(mode="after")
    def _validate_arguments(self) -> Self:
        if self.action == "move_to" and self.position is None:
            raise ValueError("move_to requires position")
        if self.action.endswith("_preset") and self.preset is None:
            raise ValueError(f"{self.action} requires preset")
        return self


class PtzPreset(Message):
    token: Name
    name: Name


class PtzStatus(Message):
    """The state of a camera's control."""

    mode: PtzMode = "idle"
    error: Reason | None = Field(default=None, description="Why the camera cannot be steered")
    position: PtzPosition | None = None
    latency_seconds: float | None = Field(default=None, description="Of the video; null until it is measured")
    presets: list[PtzPreset] = Field(default_factory=list, max_length=MAX_PRESETS)


class PtzRequest(Message):
    camera_uid: Id
    command: PtzCommand | None = None  # None only reads the status.
