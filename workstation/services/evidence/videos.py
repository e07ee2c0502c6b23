"""The stored videos of an alarm or a request, each with its camera and time span."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import EventRecord
from workstation.db.models.evidence import Clip, Snapshot
from workstation.schemas.evidence import VideoResponse
from workstation.services.alarms.clips import (
    select_alert_clips,
    select_incursion_clips,
    select_requested_clips,
)
from workstation.services.evidence.file_store import EvidenceStore

# A clip without a description normally extends this far to each side of its alert, and from a key frame.
ALERT_CLIP_MARGIN = timedelta(seconds=5)
MAX_HEADER_SECONDS = 3600  # A longer duration in a file's header is taken as damage.


def list_alarm_videos(session: Session, evidence_store: EvidenceStore, alarm_id: int) -> list[VideoResponse]:
    """Return the videos of all the alarm's cameras, earliest first."""
    queries = (
        select_incursion_clips(session.get_one(Alarm, alarm_id)),
        select_requested_clips(alarm_id),
        select_alert_clips(alarm_id),
    )
    return describe_clips(
        session, evidence_store, (clip for query in queries for clip in session.scalars(query).all())
    )


def describe_clips(
    session: Session, evidence_store: EvidenceStore, clips: Iterable[Clip]
) -> list[VideoResponse]:
    """Return the descriptions of `clips`, earliest first. A file that arrived twice is listed once."""
    videos = [_describe_clip(session, evidence_store, clip) for clip in clips]
    unique_videos = {(video.camera_id, video.sha256, video.started_at): video for video in reversed(videos)}
    return sorted(unique_videos.values(), key=lambda video: (video.started_at, video.id))


def _describe_clip(session: Session, evidence_store: EvidenceStore, clip: Clip) -> VideoResponse:
    started_at, ended_at, width, height = clip.started_at, clip.ended_at, clip.width, clip.height
    if clip.camera_id:
        camera = session.get_one(Camera, clip.camera_id)
    else:
        snapshot = session.scalars(
            select(Snapshot)
            .join(Snapshot.event)
            .where(EventRecord.node_id == clip.node_id, EventRecord.uid == clip.event_uid)
        ).one()
        camera, width, height = snapshot.event.camera, snapshot.event.width, snapshot.event.height
        duration = _read_duration(evidence_store.get_path(clip.sha256, "mp4")) or 2 * ALERT_CLIP_MARGIN
        started_at = snapshot.time - max(timedelta(), duration - ALERT_CLIP_MARGIN)
        ended_at = started_at + duration
    return VideoResponse.model_validate(
        {
            "id": clip.id,
            "url": f"/api/v1/clips/{clip.id}.mp4",
            "sha256": clip.sha256,
            "size_bytes": clip.size_bytes,
            "camera_id": camera.id,
            "camera": camera.name,
            "node": camera.node.name,
            "started_at": started_at,
            "ended_at": ended_at,
            "received_at": clip.received_at,
            "width": width,
            "height": height,
            "is_time_estimated": clip.camera_id is None,
        }
    )


def _read_duration(path: Path) -> timedelta | None:
    """Return the duration of the MP4 file `path`, or None if it is missing or unreadable."""
    import av  # It would slow every start.

    with (
        suppress(av.FFmpegError, OSError),
        av.open(path, format="mp4", options={"codec_whitelist": "none"}) as container,
    ):
        if 0 < (duration_seconds := (container.duration or 0) / av.time_base) <= MAX_HEADER_SECONDS:
            return timedelta(seconds=duration_seconds)
    return None
