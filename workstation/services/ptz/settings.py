"""Lists the pan-tilt-zoom cameras, and stores their settings."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.cameras import Camera
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.db.models.ptz import PtzSettingsRecord
from workstation.errors import ConflictError
from workstation.schemas.authorization import Actor
from workstation.schemas.ptz import PtzCameraResponse, PtzSettings
from workstation.services.audit import diff_values, record_audit_entry
from workstation.services.cameras.definitions import get_active_camera_or_raise
from workstation.services.geolocation.plausibility import list_camera_coordinates, raise_if_swapped
from workstation.services.geolocation.poses import IS_CURRENT_POSE, remove_camera_pose


def get_ptz_camera_or_raise(session: Session, camera_id: int) -> Camera:
    """Raise NotFoundError for an unknown camera, and ConflictError for one that its node cannot steer."""
    camera = get_active_camera_or_raise(session, camera_id)
    if not camera.has_ptz:
        raise ConflictError(f"Camera {camera.name} cannot be steered: set its ONVIF address, and clear Fixed")
    return camera


def list_ptz_cameras(session: Session) -> list[PtzCameraResponse]:
    query = select(Camera).filter_by(has_ptz=True, retired=False).order_by(Camera.name, Camera.id)
    return [build_ptz_camera_response(session, camera) for camera in session.scalars(query)]


def build_ptz_camera_response(session: Session, camera: Camera) -> PtzCameraResponse:
    record = session.get(PtzSettingsRecord, camera.id)
    poses = list_cueing_poses(session, camera.area_id)
    return PtzCameraResponse(
        camera_id=camera.id,
        camera=camera.name,
        area=camera.area.name,
        settings=PtzSettings.model_validate(record.fields) if record else None,
        cueing_cameras=sorted(session.get_one(Camera, pose.camera_id).name for pose in poses),
    )


def list_cueing_poses(session: Session, area_id: int) -> list[CameraPoseRecord]:
    """Return the valid poses of the fixed cameras in the area."""
    query = select(CameraPoseRecord).filter_by(turned_at=None).where(IS_CURRENT_POSE)
    return list(session.scalars(query.join(Camera).filter_by(area_id=area_id, retired=False, has_ptz=False)))


def save_ptz_settings(
    session: Session, *, camera: Camera, settings: PtzSettings, actor: Actor, now: datetime
) -> None:
    """Replace the settings of `camera`, and end any fixed pose. Raises UserError for swapped coordinates."""
    raise_if_swapped(
        (settings.latitude, settings.longitude), list_camera_coordinates(session, except_camera_id=camera.id)
    )
    remove_camera_pose(session, camera=camera, actor=actor, now=now)
    record = session.get(PtzSettingsRecord, camera.id) or PtzSettingsRecord(camera_id=camera.id, fields={})
    changes, record.fields = diff_values(record.fields, settings.model_dump()), settings.model_dump()
    session.add(record)
    record_audit_entry(
        session, actor=actor, action="camera.ptz_configured", detail=camera.name, changes=changes, now=now
    )
