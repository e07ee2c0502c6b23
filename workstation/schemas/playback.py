"""What the pages' video player loads. These models are not part of the REST API."""

from datetime import datetime

from pydantic import BaseModel

from workstation.schemas.evidence import VideoResponse


class Playlist(BaseModel):
    """The videos to play, and where to begin. The player reloads its marks and map when this changes."""

    videos: list[VideoResponse]  # Of all cameras, earliest first.
    is_complete: bool  # False while more videos are expected.
    utc_offset_seconds: float  # Of the site at the time of the videos.
    time_zone: str  # The abbreviation for that offset.
    start_time: datetime
    camera_id: int | None
    track_id: int | None = None
    drop_count: int = 0


class PlaybackTrack(BaseModel):
    """One track's boxes in a time window."""

    id: int
    label: str
    is_drone: bool
    samples: list[tuple[float, float, float, float, float]]  # Unix time, left, top, width, height.


class PlaybackMap(BaseModel):
    """A map, and the samples of each drone's path on it: the Unix time, then values in the SVG's units."""

    html: str
    positions: list[list[tuple[float, ...]]]  # x, y, and the height in metres.
    bearings: list[list[tuple[float, ...]]]  # x and y of the line's two ends.
    step_seconds: float  # The interval between samples.
