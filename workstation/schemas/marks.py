"""The marks on an alarm's timeline: what its drones did, and when."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from workstation.schemas.geolocation.estimates import BearingEstimate, PositionEstimate

MarkKind = Literal["entered", "hovered", "left", "drop"]
MarkBox = tuple[float, float, float, float]

MARK_LABELS: dict[MarkKind, str] = {
    "entered": "Entered",
    "hovered": "Hovered",
    "left": "Left",
    "drop": "Possible drop",
}


class FallPoint(BaseModel):
    """The falling object in one frame."""

    time: datetime
    box: MarkBox


class AlarmMark(BaseModel):
    """Where a drone entered, hovered or left, or where an object separated from it and fell."""

    kind: MarkKind
    time: datetime
    end_time: datetime | None = Field(
        default=None, description="When a hover ended, or when the falling object was last seen"
    )
    camera: str
    camera_id: int
    track_id: int = Field(description="The drone's track")
    box: MarkBox = Field(description="The drone at `time`: left, top, width and height in source pixels")
    width: int = Field(description="Of the frame")
    height: int = Field(description="Of the frame")
    fall_path: list[FallPoint] = Field(default_factory=list, description="Empty unless `kind` is `drop`")
    snapshot_url: str | None = Field(default=None, description="The frame in which a drop was recognised")
    position: PositionEstimate | None = Field(default=None, description="The drone's, if triangulated")
    bearing: BearingEstimate | None = Field(default=None, description="The drone's, if it has no position")
    location: str | None = Field(default=None, description="The position or bearing as one sentence")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label(self) -> str:
        """The text that the dashboard shows for `kind`."""
        return MARK_LABELS[self.kind]
