"""Schemas of a camera's orientation refinement."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from workstation.schemas.base import StrictRequest


class OrientationCorrection(BaseModel):
    """The angles, in degrees, that are added to those of the camera's placement."""

    heading: float
    tilt: float
    roll: float = Field(description="Clockwise, as seen from behind the camera")
    pointing_error: float = Field(description="The remaining standard deviation of the heading and the tilt")
    other_camera: str = Field(description="The camera that saw the same drones")
    flight_count: int = Field(description="The number of pairs of tracks that agree on the correction")
    updated_at: datetime


class RefinementRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"enabled": False}]})

    enabled: bool = Field(description="If false, the placement is used as it was entered")


class RefinementResponse(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"enabled": True, "correction": None}]})

    enabled: bool
    correction: OrientationCorrection | None = Field(default=None, description="Null unless one is applied")
