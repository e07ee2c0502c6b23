"""Position and bearing estimates, as the API, the outputs and the pages present them."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field
from pydantic.config import JsonDict

from workstation.schemas.geolocation.poses import Height, Latitude, Longitude

_ALTITUDE_DESCRIPTION = (
    "Metres above the WGS 84 ellipsoid; null unless a placement gives the ground's altitude"
)

_LOCATION_EXAMPLE: JsonDict = {
    "positions": [
        {
            "id": 41,
            "time": "2027-01-02T03:00:01Z",
            "latitude": 51.502,
            "longitude": -0.1239,
            "height": 38.2,
            "altitude": 84.1,
            "error_major": 4.1,
            "error_minor": 1.4,
            "error_heading": 3.5,
            "error_height": 1.5,
            "cameras": ["East mast", "West mast"],
            "camera_ids": [1, 2],
            "tracks": [41, 42],
        }
    ],
    "bearings": [],
    "where_to_look": "152 m north of West mast, 38 m up (±4 m)",
}


class PositionEstimate(BaseModel):
    """A drone triangulated from several cameras. The ellipse and `error_height` form its 95% region."""

    id: int = Field(description="The id of the oldest track, so it is stable while that track lasts")
    time: datetime
    latitude: Latitude
    longitude: Longitude
    height: float = Field(description="Metres above the ground that the cameras' heights refer to")
    altitude: float | None = Field(description=_ALTITUDE_DESCRIPTION)
    error_major: float = Field(description="The error ellipse's semi-major axis, in metres")
    error_minor: float = Field(description="The error ellipse's semi-minor axis, in metres")
    error_heading: float = Field(description="The direction of the major axis, in degrees from north")
    error_height: float = Field(description="The half-width of the height interval, in metres")
    cameras: list[str]
    camera_ids: list[int]
    tracks: list[int]


class BearingEstimate(BaseModel):
    """The direction of a drone from one camera. The coordinates and height are the camera's."""

    id: int = Field(description="The id of the track")
    time: datetime
    camera: str
    camera_id: int
    latitude: Latitude
    longitude: Longitude
    height: Height
    altitude: float | None = Field(description=_ALTITUDE_DESCRIPTION)
    bearing: float = Field(description="Degrees clockwise from true north")
    elevation: float = Field(description="Degrees above the horizon")
    error: float = Field(description="The half-width of the direction's 95% interval, in degrees")
    nearest: float = Field(description="The approximate range in metres if the drone is 0.25 m wide")
    farthest: float = Field(description="The approximate range in metres if the drone is 1.5 m wide")
    no_position_reason: str | None = Field(default=None, description="Why the drone is not triangulated")


class LocationEstimate(BaseModel):
    """The last known location of an alarm's drones. Each track is in one position or is one bearing."""

    model_config = ConfigDict(json_schema_extra={"examples": [_LOCATION_EXAMPLE]})

    positions: list[PositionEstimate] = Field(default_factory=list)
    bearings: list[BearingEstimate] = Field(default_factory=list)
    where_to_look: str | None = Field(default=None, description="A one-sentence summary of the location")
