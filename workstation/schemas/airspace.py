"""Schemas of the current air traffic, and of the orientation check that aircraft provide."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from workstation.schemas.remote_id import RemoteIdBroadcast


class AircraftResponse(BaseModel):
    """An airborne aircraft's last ADS-B position."""

    address: str = Field(description="The ICAO address, in hexadecimal")
    flight: str | None
    time: datetime
    latitude: float
    longitude: float
    altitude: float | None = Field(
        description="Metres; geometric if the aircraft reports it, else barometric"
    )
    speed: float | None = Field(description="Over the ground, in metres per second")
    course: float | None = Field(description="Degrees clockwise from true north")
    seen_by: list[str] = Field(description="The cameras that have a track which is named as this aircraft")


class AirspaceResponse(BaseModel):
    """The aircraft and the Remote ID drones that were received in the last 15 s."""

    aircraft: list[AircraftResponse]
    drones: list[RemoteIdBroadcast]


class OrientationCheck(BaseModel):
    """A camera's placement compared with the aircraft that it has tracked since the placement was saved."""

    camera_id: int
    camera: str
    state: Literal["unknown", "consistent", "misaligned"] = Field(
        description="`unknown` until the camera has tracked three aircraft"
    )
    aircraft_count: int
    heading_correction: float | None = Field(default=None, description="Degrees to add to `heading`")
    tilt_correction: float | None = Field(default=None, description="Degrees to add to `tilt`")
    uncertainty: float | None = Field(
        default=None, description="The larger half-width of the corrections' 95% intervals, in degrees"
    )
