"""Response schemas of advisories."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from shared.messages import Box
from workstation.schemas.evidence import SnapshotResponse


class AdvisoryResponse(BaseModel):
    """A persistent object that could not be identified. It is neither a drone nor an alarm."""

    id: int
    state: Literal["active", "confirmed", "ended"]
    alarm_id: int | None = Field(description="The drone alarm that a `confirmed` advisory has become")
    identified_as: Literal["drone", "bird"] | None = Field(description="By a pan-tilt-zoom camera")
    area: str
    camera: str
    camera_id: int
    track: int
    simulated: bool
    suppressed_by: str | None = Field(description="`authorised` or `shelved`, if that keeps it silent")
    started_at: datetime
    last_seen_at: datetime
    notified_at: datetime | None = Field(description="When it chimed and was queued for outputs, if it was")
    box: Box = Field(description="The latest left, top, width and height in source pixels")
    width: int = Field(description="Of the source frame")
    height: int
    bearing: float | None = Field(description="Degrees clockwise from true north; null without a placement")
    elevation: float | None = Field(description="Degrees above the horizon; null without a placement")
    where_to_look: str
    snapshot_url: str | None
    snapshot: SnapshotResponse | None = Field(description="Its `objects` has only this object")
