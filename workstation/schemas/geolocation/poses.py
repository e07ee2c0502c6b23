"""Schemas of camera poses and of landmark calibration."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.config import JsonDict

from shared.geometry import FloatArray
from workstation.geodesy import compute_enu_axes, geodetic_to_ecef, parse_coordinates
from workstation.schemas.base import StrictRequest

Latitude = Annotated[float, Field(ge=-90, le=90, description="Degrees north, on WGS 84")]
Longitude = Annotated[float, Field(ge=-180, le=180, description="Degrees east, on WGS 84")]
Height = Annotated[
    float, Field(ge=-1000, le=5000, description="Metres above the ground: one level for the whole area")
]
PositionError = Annotated[float, Field(ge=0, le=100, description="A standard deviation, in metres")]
MIN_FIELD_OF_VIEW_DEGREES, MAX_FIELD_OF_VIEW_DEGREES = 1.0, 150.0

POSE_PARAMETERS_EXAMPLE: JsonDict = {
    "height": 6,
    "heading": 18.4,
    "tilt": 12,
    "field_of_view": 60,
    "pointing_error": 0.9,
}
IMAGE_POINTS_EXAMPLE: list[JsonDict] = [
    {"position": "51.5030, -0.1250", "x": 10.5, "y": 84},
    {"position": "51.5022, -0.1225", "x": 90, "y": 85},
]


class CameraMounting(BaseModel):
    """A camera's height, orientation and lens."""

    height: Height
    heading: Annotated[float, AfterValidator(lambda degrees: degrees % 360)] = Field(
        ge=-360, le=360, description="Degrees clockwise from true north"
    )
    tilt: float = Field(ge=-90, le=90, description="Degrees above the horizon")
    field_of_view: float = Field(
        ge=MIN_FIELD_OF_VIEW_DEGREES, le=MAX_FIELD_OF_VIEW_DEGREES, description="Horizontal, in degrees"
    )


class PoseParameters(CameraMounting):
    """The fields of a camera pose other than latitude and longitude."""

    pointing_error: float = Field(
        default=2.0,  # Typical when set from a compass and a data sheet.
        ge=0.01,
        le=20,
        description="The standard deviation of the camera's bearings and elevations, in degrees",
    )
    position_error: PositionError = 1.0
    ground_altitude: float | None = Field(
        default=None, ge=-1000, le=9000, description="The ground level, in metres above the WGS 84 ellipsoid"
    )


class CameraPose(PoseParameters):
    """A camera's position, orientation and field of view, with their uncertainties."""

    model_config = ConfigDict(frozen=True, from_attributes=True)

    latitude: Latitude
    longitude: Longitude

    @property
    def ecef_position(self) -> FloatArray:
        return geodetic_to_ecef(self.latitude, self.longitude, self.height)

    @property
    def enu_axes(self) -> FloatArray:
        return compute_enu_axes(self.latitude, self.longitude)


class GeographicCoordinates(StrictRequest):
    latitude: Latitude
    longitude: Longitude


class PositionInput(StrictRequest):
    position: GeographicCoordinates | Annotated[str, Field(min_length=3, max_length=100)] = Field(
        description="Numbers, or text such as `51.5007, -0.1246` or `51°30'02.5\"N 0°07'28.6\"W`"
    )

    def parse_position(self) -> tuple[float, float]:
        """Return (latitude, longitude) in degrees. Raise UserError if the text cannot be parsed."""
        if isinstance(self.position, str):
            return parse_coordinates(self.position)
        return self.position.latitude, self.position.longitude


class CameraPoseRequest(PoseParameters, PositionInput):
    """A camera's position, orientation and field of view."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"position": "51.5007, -0.1246", **POSE_PARAMETERS_EXAMPLE}]}
    )

    def to_camera_pose(self) -> CameraPose:
        latitude, longitude = self.parse_position()
        return CameraPose(latitude=latitude, longitude=longitude, **self.model_dump(exclude={"position"}))


class ImagePointInput(PositionInput):
    """An image point with known geographic coordinates."""

    x: float = Field(ge=0, le=100, description="Per cent of the image width, from the left")
    y: float = Field(ge=0, le=100, description="Per cent of the image height, from the top")


class LandmarkInput(ImagePointInput):
    """An image point with known geographic coordinates and height."""

    height: Height = 0


class CalibrationRequest(PositionInput):
    """A camera's position, and two landmarks in its image."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"position": "51.5007, -0.1246", "height": 6, "landmarks": [*IMAGE_POINTS_EXAMPLE]}]
        }
    )

    height: Height
    position_error: PositionError = 1.0
    aspect: float = Field(default=16 / 9, ge=0.1, le=10, description="Image width divided by height")
    landmarks: list[LandmarkInput] = Field(min_length=2, max_length=2)


class CalibrationResult(BaseModel):
    """A camera's estimated orientation and field of view, in degrees."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"heading": 18.4, "tilt": 12, "field_of_view": 60, "pointing_error": 0.9}]
        }
    )

    heading: float
    tilt: float
    field_of_view: float
    pointing_error: float = Field(description="The standard deviation in the worst image corner, in degrees")


class CameraPoseResponse(CameraPose):
    """A camera's current pose, valid from `since`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "latitude": 51.5007,
                    "longitude": -0.1246,
                    **POSE_PARAMETERS_EXAMPLE,
                    "since": "2027-01-02T03:00:00Z",
                }
            ]
        }
    )

    since: datetime
    turned_at: datetime | None = Field(
        default=None, description="When the camera's view changed; it produces no bearings after this time"
    )
