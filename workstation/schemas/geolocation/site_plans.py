"""Schemas of the site plan and its ground control points."""

from pydantic import BaseModel, ConfigDict, Field

from workstation.db.models.geolocation import SitePlan
from workstation.schemas.base import StrictRequest
from workstation.schemas.geolocation.poses import IMAGE_POINTS_EXAMPLE, ImagePointInput, Latitude, Longitude


class GroundControlPoint(BaseModel):
    """A point on the site plan with known geographic coordinates."""

    x: float = Field(description="Per cent of the image width, from the left")
    y: float = Field(description="Per cent of the image height, from the top")
    latitude: Latitude
    longitude: Longitude


class ControlPointsRequest(StrictRequest):
    """The two ground control points that georeference the site plan."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"anchors": [*IMAGE_POINTS_EXAMPLE]}]})

    anchors: list[ImagePointInput] = Field(min_length=2, max_length=2)

    def to_control_points(self) -> list[GroundControlPoint]:
        """Return `anchors` with parsed coordinates. Raise UserError if a position cannot be parsed."""
        control_points = []
        for point in self.anchors:
            latitude, longitude = point.parse_position()
            control_points.append(
                GroundControlPoint(x=point.x, y=point.y, latitude=latitude, longitude=longitude)
            )
        return control_points


class SitePlanResponse(BaseModel):
    """The site plan's image URL, size in pixels and ground control points."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "picture_url": "/api/v1/plan/picture",
                    "width": 2000,
                    "height": 1400,
                    "anchors": [
                        {"x": 10, "y": 10, "latitude": 51.501, "longitude": -0.121},
                        {"x": 90, "y": 90, "latitude": 51.5, "longitude": -0.119},
                    ],
                }
            ]
        }
    )

    picture_url: str
    width: int
    height: int
    anchors: list[GroundControlPoint] | None = Field(
        description="The ground control points. While null, the map does not show the plan"
    )

    @classmethod
    def from_row(cls, plan: SitePlan) -> SitePlanResponse:
        url = f"/api/v1/plan/picture?v={plan.sha256[:12]}"
        return cls.model_validate(
            {"picture_url": url, "width": plan.width, "height": plan.height, "anchors": plan.control_points}
        )
