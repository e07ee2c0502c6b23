"""Request and response schemas of ranges of a node's rolling recording."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from shared.requests import MAX_RECORDING_MINUTES
from workstation.schemas.base import MAX_ROW_ID, StrictRequest
from workstation.schemas.evidence import VideoResponse

RecordingState = Literal["transferring", "complete", "stalled", "unavailable"]


class RecordingRangeRequest(StrictRequest):
    """A time without a UTC offset is in the site's time zone."""

    start: datetime | None = Field(default=None, description="Default: `minutes` before `end`")
    end: datetime | None = Field(default=None, description="Default: `minutes` after `start`, or else now")
    minutes: int = Field(
        default=10, ge=1, le=MAX_RECORDING_MINUTES, description="Unused if both `start` and `end` are given"
    )
    alarm_id: int | None = Field(
        default=None, ge=1, le=MAX_ROW_ID, description="Adds the videos to this alarm's evidence"
    )


class RecordingResponse(BaseModel):
    id: int
    camera_id: int
    camera: str
    alarm_id: int | None
    requested_at: datetime
    requested_by: str
    start: datetime
    end: datetime
    recorded_from: datetime | None = Field(description="The first instant of the range that the node has")
    recorded_until: datetime | None
    state: RecordingState = Field(
        description="`stalled`: no video has arrived for 10 minutes. `unavailable`: the node has none"
    )
    videos: list[VideoResponse] = Field(description="Those received so far, earliest first")
