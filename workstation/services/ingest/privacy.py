"""Masks private zones that a node had not yet received when it sent a snapshot."""

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from shared.commands import CameraSettings
from shared.messages import Event, Snapshot
from shared.privacy import needs_masking
from workstation.db.models.cameras import Camera, Node


def get_masked_snapshot(session: Session, *, node_name: str, event: Event) -> Snapshot | None:
    """Return the snapshot of `event` with its camera's private zones masked; None if that fails.

    A node that reconnects sends its queued events before it receives settings that were saved meanwhile.
    """
    query = select(Camera.uid, Camera.settings).join_from(Camera, Node).where(Node.name == node_name)
    uid = event.camera_uid or ""
    rows = session.execute(query.where(or_(Camera.uid == uid, Camera.name == event.camera))).all()
    row = max(rows, key=lambda candidate: candidate.uid == uid, default=None)
    zones = CameraSettings.model_validate(row.settings).zones if row and row.settings else []
    if event.snapshot and needs_masking(event.snapshot.mask_digest, zones):
        from shared.image_masks import mask_event_snapshot  # OpenCV and PyAV would slow every start.

        return mask_event_snapshot(event, zones)
    return event.snapshot
