"""Conversion of a clip's description to its camera and its time span in server time."""

from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.media import INCURSION_MARGIN, MAX_CLIP_DURATION, ClipChunk, ClipDescription
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import EventRecord
from workstation.db.models.evidence import RecordingRequest, Snapshot


def resolve_clip_description(
    session: Session, node_id: int, chunk: ClipChunk, now: datetime
) -> dict[str, Any] | None:
    """Return the `Clip` fields that `chunk` describes, if any. None means an unknown camera or request."""
    if (description := chunk.description) is None:
        return {}
    resolve_origin = _resolve_requested_clip if description.request else _resolve_incursion_clip
    if (origin := resolve_origin(session, node_id, chunk, description, now)) is None:
        return None
    camera_id, started_at = origin
    ended_at = started_at + (description.end - description.start)
    return {
        "camera_id": camera_id,
        "started_at": started_at,
        "ended_at": ended_at,
        "width": description.width,
        "height": description.height,
        "request_uid": description.request,
        "margin_start": None if description.request else started_at - INCURSION_MARGIN,
        "margin_end": None if description.request else ended_at + INCURSION_MARGIN,
    }


def _resolve_requested_clip(
    session: Session, node_id: int, chunk: ClipChunk, description: ClipDescription, now: datetime
) -> tuple[int, datetime] | None:
    """Return the camera id and the start time, unless the node was not asked for this clip."""
    camera_id = session.scalar(
        select(RecordingRequest.camera_id).where(
            RecordingRequest.uid == description.request,
            RecordingRequest.camera.has(node_id=node_id, uid=chunk.camera_uid),
            RecordingRequest.started_at < description.end + MAX_CLIP_DURATION,
            RecordingRequest.ended_at > description.start - MAX_CLIP_DURATION,
        )
    )
    return (camera_id, description.start) if camera_id else None


def _resolve_incursion_clip(
    session: Session, node_id: int, chunk: ClipChunk, description: ClipDescription, now: datetime
) -> tuple[int, datetime] | None:
    """Return the camera id and the start time.

    The alert's stored time has every correction of the node's clock, so the clip takes the same offset.
    """
    snapshot = session.scalar(
        select(Snapshot)
        .join(Snapshot.event)
        .where(EventRecord.node_id == node_id, EventRecord.uid == description.alert)
    )
    if snapshot and description.alert_time and snapshot.event.camera.uid in (chunk.camera_uid, None):
        return snapshot.event.camera_id, description.start + (snapshot.time - description.alert_time)
    camera_id = session.scalar(select(Camera.id).filter_by(node_id=node_id, uid=chunk.camera_uid))
    return (camera_id, description.start + (now - chunk.sent_at)) if camera_id else None
