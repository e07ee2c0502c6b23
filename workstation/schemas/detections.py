"""Response schemas of detections and tracks."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field


class DetectionResponse(BaseModel):
    id: int
    time: datetime
    node: str
    camera: str
    simulated: bool
    drill: bool
    track: int
    label: str
    score: float
    box: tuple[float, float, float, float] = Field(description="Left, top, width, height in source pixels")
    confirmed: bool
    suppressed: bool = Field(description="Whether it is a drone whose alarm a zone suppressed")

    @classmethod
    def from_row(cls, row: Any) -> DetectionResponse:
        fields = row._asdict()
        return cls(box=(fields["left"], fields["top"], fields["width"], fields["height"]), **fields)


class TrackResponse(BaseModel):
    id: int
    node: str
    camera: str
    simulated: bool
    drill: bool
    started_at: datetime
    last_seen_at: datetime
    confirmed_at: datetime | None = Field(
        description="When it was first classified as a drone, suppressed or not"
    )
    label: str | None = Field(description="Label of its last detection; null if retention has deleted it")

    @classmethod
    def from_row(cls, row: Any) -> TrackResponse:
        return cls(**row._asdict())
