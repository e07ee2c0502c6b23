"""An administrator's confirmation of a turned camera's new view."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.commands import Commands, ViewConfirmation
from workstation.db.models.cameras import Camera
from workstation.errors import ConflictError
from workstation.schemas.authorization import Actor
from workstation.schemas.cameras import get_settings_sync_state, has_recent_heartbeat
from workstation.services.audit import record_audit_entry


def confirm_view_change(session: Session, *, camera: Camera, actor: Actor, now: datetime) -> None:
    """Confirm the view change that `camera` reports now, and no later one. A repeated call has no effect.

    Raises ConflictError if it reports none, or if its node has yet to apply the zones that are confirmed.
    """
    if camera.retired or not has_recent_heartbeat(camera.node.last_heartbeat_at, now):
        raise ConflictError(f"Camera {camera.name} is not reporting, so its view is unknown")
    if camera.view_change_id is None:
        raise ConflictError(f"Camera {camera.name} reports no view change to confirm")
    if get_settings_sync_state(camera) == "pending":
        raise ConflictError(f"The node has not applied the settings of camera {camera.name} yet. Try again")
    if camera.confirmed_view_change_id != camera.view_change_id:
        camera.confirmed_view_change_id = camera.view_change_id
        record_audit_entry(session, actor=actor, action="camera.view_confirmed", detail=camera.name, now=now)


def build_view_confirmation_commands(session: Session) -> list[tuple[str, Commands]]:
    """Return (node name, commands) for each confirmed view change that a camera still reports."""
    query = select(Camera).where(~Camera.retired, Camera.view_change_id == Camera.confirmed_view_change_id)
    return [
        (
            camera.node.name,
            Commands(view_confirmations=[ViewConfirmation(camera=camera.name, view_change=change_id)]),
        )
        for camera in session.scalars(query)
        if (change_id := camera.view_change_id)
    ]
