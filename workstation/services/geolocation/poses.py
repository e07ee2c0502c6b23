"""Store camera poses. Each is valid from when it is saved until it is replaced or the view changes."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, or_, select, update
from sqlalchemy.orm import Session

from workstation.db.models.cameras import Camera
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.errors import ConflictError
from workstation.schemas.authorization import Actor
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.audit import record_audit_entry
from workstation.services.geolocation.plausibility import (
    list_camera_coordinates,
    list_plan_coordinates,
    raise_if_swapped,
)

# A node reports a view change only after the view has stabilised.
VIEW_CHANGE_DETECTION_DELAY = timedelta(seconds=40)
IS_CURRENT_POSE = CameraPoseRecord.until.is_(None)


def build_overlap_condition(since: datetime, until: datetime) -> ColumnElement[bool]:
    """Return the SQL condition for poses that overlap the interval from `since` to `until`."""
    return and_(CameraPoseRecord.since <= until, or_(IS_CURRENT_POSE, CameraPoseRecord.until > since))


def get_current_pose(session: Session, camera_id: int) -> CameraPoseRecord | None:
    """Return the camera's pose that has not been replaced or removed, even if invalidated, or None."""
    return session.scalar(select(CameraPoseRecord).filter_by(camera_id=camera_id).where(IS_CURRENT_POSE))


def save_camera_pose(
    session: Session, *, camera: Camera, pose: CameraPose, actor: Actor, now: datetime
) -> None:
    """Replace the pose of `camera` from `now`.

    Raise ConflictError if it pans or its state is `turned`, and UserError for swapped coordinates.
    """
    if camera.has_ptz:
        raise ConflictError(f"Camera {camera.name} pans, so it has no fixed view. Save its mount on its page")
    if camera.state == "turned":
        raise ConflictError(
            f"The view of camera {camera.name} has changed. "
            "Confirm the new view on the camera's page, then set its position"
        )
    raise_if_swapped(
        (pose.latitude, pose.longitude),
        [*list_camera_coordinates(session, except_camera_id=camera.id), *list_plan_coordinates(session)],
    )
    _expire_current_pose(session, camera, now)
    session.add(CameraPoseRecord(camera_id=camera.id, since=now, **pose.model_dump()))
    values = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in pose if value is not None)
    record_audit_entry(
        session, actor=actor, action="camera.placed", detail=f"{camera.name}: {values}", now=now
    )


def remove_camera_pose(session: Session, *, camera: Camera, actor: Actor, now: datetime) -> None:
    """End the current pose of `camera`, if it has one."""
    if _expire_current_pose(session, camera, now):
        record_audit_entry(session, actor=actor, action="camera.unplaced", detail=camera.name, now=now)


def invalidate_camera_pose(session: Session, *, camera_id: int, now: datetime) -> None:
    """Mark the current pose as invalid after a view change.

    The state `turned` ends with a confirmation, but the heading stays wrong until a new pose is saved.
    """
    statement = update(CameraPoseRecord).filter_by(camera_id=camera_id, turned_at=None).where(IS_CURRENT_POSE)
    session.execute(statement.values(turned_at=now - VIEW_CHANGE_DETECTION_DELAY))


def is_pose_valid_at(record: CameraPoseRecord, time: datetime) -> bool:
    return record.since <= time and all(time < end for end in (record.until, record.turned_at) if end)


def _expire_current_pose(session: Session, camera: Camera, now: datetime) -> bool:
    if record := get_current_pose(session, camera.id):
        record.until = now
    return record is not None
