"""Response schemas of snapshots and clips."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from shared.messages import Box, SnapshotObject
from workstation.db.models.evidence import Snapshot


class SnapshotResponse(BaseModel):
    time: datetime
    camera: str
    width: int = Field(description="Of the source frame, which boxes refer to; the JPEG may be smaller")
    height: int
    objects: list[SnapshotObject]
    crop_url: str | None = Field(default=None, description="The highest-ranked drone at native resolution")
    crop_box: Box | None = Field(default=None, description="The crop's region in the source frame")

    @classmethod
    def from_row(cls, snapshot: Snapshot) -> SnapshotResponse:
        # The hash makes the URL safe to cache: ids restart in each new database.
        crop_url = (
            snapshot.crop_sha256 and f"/api/v1/snapshots/{snapshot.id}/crop.jpg?v={snapshot.crop_sha256[:12]}"
        )
        return cls.model_validate(
            {
                "time": snapshot.time,
                "camera": snapshot.event.camera.name,
                "width": snapshot.event.width,
                "height": snapshot.event.height,
                "objects": snapshot.objects,
                "crop_url": crop_url,
                "crop_box": snapshot.crop_box,
            }
        )


class VideoResponse(BaseModel):
    """One MP4 file. A detection at time T is at T minus `started_at` in it."""

    id: int
    url: str
    sha256: str
    size_bytes: int
    camera_id: int
    camera: str
    node: str
    started_at: datetime = Field(description="The time of the first frame")
    ended_at: datetime
    received_at: datetime
    width: int = Field(description="Of the source frame, which boxes refer to")
    height: int
    is_time_estimated: bool = Field(description="True if the node sent no times, as version 0.1.0 does")


class EvidenceResponse(BaseModel):
    kind: Literal["snapshot", "clip"]
    time: datetime = Field(description="When a snapshot was taken, or a clip was received")
    url: str
    sha256: str = Field(description="Hash of the file as it was received")
    snapshot: SnapshotResponse | None = None
    video: VideoResponse | None = None
