"""Schemas of the coverage plan, planned cameras and the coverage report."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.config import JsonDict

from shared.messages import Name, Pixels
from shared.ranges import DRONE_SIZE_METRES
from workstation.geodesy import parse_coordinates
from workstation.schemas.base import StrictRequest
from workstation.schemas.geolocation.poses import (
    CameraMounting,
    GeographicCoordinates,
    Latitude,
    Longitude,
    PositionInput,
)

MAX_PERIMETER_POINTS = 200

DroneSize = Annotated[float, Field(ge=0.1, le=3, description="The drone's width in metres")]
DroneHeight = Annotated[
    float, Field(ge=0, le=1000, description="The drone's height above the ground in metres")
]
Outline = Annotated[list[tuple[float, float]], Field(description="Points as [latitude, longitude]")]
CoverageLevel = Literal["gap", "detected", "recognised", "triangulated"]

_TARGET_EXAMPLE: JsonDict = {"drone_size": 0.35, "drone_height": 20}
_CAMERA_EXAMPLE: JsonDict = {
    "name": "North mast",
    "height": 6,
    "heading": 20,
    "tilt": 15,
    "field_of_view": 30,
    "image_width": 3840,
    "image_height": 2160,
}


class CoverageTarget(BaseModel):
    """The drone for which the map and the coverage report show ranges."""

    model_config = ConfigDict(
        frozen=True, from_attributes=True, json_schema_extra={"examples": [_TARGET_EXAMPLE]}
    )

    drone_size: DroneSize = DRONE_SIZE_METRES
    drone_height: DroneHeight = 20

    def override(self, drone_size: float | None, drone_height: float | None) -> CoverageTarget:
        """Return a copy with the values that are not None."""
        return CoverageTarget(
            drone_size=self.drone_size if drone_size is None else drone_size,
            drone_height=self.drone_height if drone_height is None else drone_height,
        )


class CoverageTargetRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [_TARGET_EXAMPLE]})

    drone_size: DroneSize
    drone_height: DroneHeight


class Perimeter(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"points": []}]})

    points: list[GeographicCoordinates] = Field(description="The corners in order; empty if there is none")


class PerimeterRequest(StrictRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"points": "51.5007, -0.1246\n51.5016, -0.1246\n51.5016, -0.1232"}]}
    )

    points: (
        Annotated[list[GeographicCoordinates], Field(max_length=MAX_PERIMETER_POINTS)]
        | Annotated[str, Field(max_length=100 * MAX_PERIMETER_POINTS)]
        | None
    ) = Field(
        description="The corners in order, or text with one position per line. Null or empty removes it"
    )

    def parse_points(self) -> list[tuple[float, float]]:
        """Return each (latitude, longitude). Raise UserError if a line cannot be parsed."""
        if isinstance(self.points, str):
            return [parse_coordinates(line) for line in self.points.splitlines() if line.strip()]
        return [(point.latitude, point.longitude) for point in self.points or ()]


class PlannedCameraParameters(CameraMounting):
    name: Name
    image_width: Pixels
    image_height: Pixels


class PlannedCameraRequest(PlannedCameraParameters, PositionInput):
    """A camera that is not installed."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"position": "51.5007, -0.1246", **_CAMERA_EXAMPLE}]}
    )


class PlannedCameraResponse(PlannedCameraParameters):
    model_config = ConfigDict(
        from_attributes=True,
        json_schema_extra={
            "examples": [{"id": 1, "latitude": 51.5007, "longitude": -0.1246, **_CAMERA_EXAMPLE}]
        },
    )

    id: int
    latitude: Latitude
    longitude: Longitude


class CameraCoverage(BaseModel):
    """What one camera covers. Ranges are in metres from the lens, and areas are at the drone's height."""

    id: int = Field(description="The id of the planned camera if `planned`, and otherwise of the camera")
    planned: bool
    name: str
    detection_range: float | None = Field(
        default=None, description="Null without a placement or a resolution"
    )
    recognition_range: float | None = None
    detection_area: Outline = []
    recognition_area: Outline = []
    triangulates_with: list[str] = []
    problem: str | None = Field(default=None, description="What prevents coverage or positions")


class TriangulationZone(BaseModel):
    """Where two cameras give a position. An outline inside another is a hole."""

    cameras: list[str]
    outlines: list[Outline]


class PerimeterSection(BaseModel):
    level: CoverageLevel
    length: float = Field(description="In metres")
    points: Outline


class CoverageReport(CoverageTarget):
    """The site's coverage for one drone size and height. A camera that is not online covers nothing."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {**_TARGET_EXAMPLE, "cameras": [], "triangulation": [], "perimeter": [], "lengths": {}}
            ]
        }
    )

    cameras: list[CameraCoverage]
    triangulation: list[TriangulationZone]
    perimeter: list[PerimeterSection] = Field(description="In order, each with the best level that it has")
    lengths: dict[CoverageLevel, float] = Field(description="The metres of perimeter at each level")
