"""Schemas of pan-tilt-zoom cameras."""

from pydantic import BaseModel, ConfigDict, Field

from shared.ptz import PtzCommand, PtzGeometry
from workstation.schemas.base import StrictRequest
from workstation.schemas.geolocation.poses import CameraPose, Height, Latitude, Longitude, PositionInput

_SETTINGS_EXAMPLE = {"height": 6, "heading": 18.4, "field_of_view": 60, "optical_zoom": 30}


class _PtzParameters(PtzGeometry):
    height: Height
    pointing_error: float = Field(
        default=2.0, ge=0.01, le=20, description="The standard deviation of its bearings, in degrees"
    )
    follow: bool = Field(default=True, description="Whether the fixed cameras of its area cue it")


class PtzSettings(_PtzParameters):
    """Where a pan-tilt-zoom camera is, how it moves, and whether it follows objects. Angles are degrees."""

    latitude: Latitude
    longitude: Longitude

    def to_geometry(self) -> PtzGeometry:
        return PtzGeometry.model_validate(self.model_dump())

    def to_pose(self, heading: float = 0, tilt: float = 0) -> CameraPose:
        """Return the pose of the widest view in the direction of `heading` and `tilt`."""
        return CameraPose.model_validate(self.model_dump() | {"heading": heading, "tilt": tilt})


class PtzSettingsRequest(_PtzParameters, PositionInput):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"position": "51.5007, -0.1246", **_SETTINGS_EXAMPLE}]},
    )

    def to_settings(self) -> PtzSettings:
        latitude, longitude = self.parse_position()
        return PtzSettings(latitude=latitude, longitude=longitude, **self.model_dump(exclude={"position"}))


class PtzCommandRequest(PtzCommand, StrictRequest):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"action": "left"}]})


class PtzCameraResponse(BaseModel):
    """A camera that its node can steer."""

    camera_id: int
    camera: str
    area: str
    settings: PtzSettings | None = Field(description="Null until saved: it is then steered only by users")
    cueing_cameras: list[str] = Field(description="The fixed cameras of its area that have a valid placement")
