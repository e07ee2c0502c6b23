"""Installed and planned cameras, with what the map and the coverage report need of each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Detection, EventRecord
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.db.models.ptz import PtzSettingsRecord
from workstation.schemas.cameras import CameraResponse
from workstation.schemas.geolocation.coverage import CoverageTarget, PlannedCameraResponse
from workstation.schemas.geolocation.poses import CameraPose
from workstation.schemas.ptz import PtzSettings
from workstation.services.geolocation.camera_views import CameraView, get_camera_view
from workstation.services.geolocation.poses import IS_CURRENT_POSE


@dataclass(frozen=True, eq=False)
class PlacedCamera:
    """A camera on the map. If `is_planned`, `id` is that of a planned camera."""

    id: int
    name: str
    pose: CameraPose
    image_size: tuple[int, int] | None
    fault: str | None = None  # The reason why the camera provides no bearings.
    is_planned: bool = False
    pose_id: int | None = None
    is_ptz: bool = False  # If True, only the position of `pose` applies: the camera has no fixed view.

    @classmethod
    def from_planned_camera(cls, camera: PlannedCameraResponse) -> PlacedCamera:
        """Return `camera` with the default errors of a placement."""
        image_size = camera.image_width, camera.image_height
        return cls(camera.id, camera.name, CameraPose.model_validate(camera), image_size, is_planned=True)

    def get_view(self, target: CoverageTarget) -> CameraView | None:
        """Return the camera's view of `target`, or None if its resolution is unknown."""
        return get_camera_view(self.pose, self.image_size, target) if self.image_size else None


def load_placed_cameras(session: Session, cameras: Sequence[CameraResponse]) -> list[PlacedCamera]:
    """Return those of `cameras` that have a current pose."""
    records = {row.camera_id: row for row in session.scalars(select(CameraPoseRecord).where(IS_CURRENT_POSE))}
    cameras = [camera for camera in cameras if camera.id in records]
    image_sizes = load_image_sizes(session, [camera.id for camera in cameras])
    return [
        PlacedCamera(
            camera.id,
            camera.name,
            CameraPose.model_validate(records[camera.id]),
            image_sizes.get(camera.id),
            _get_fault(camera, records[camera.id]),
            pose_id=records[camera.id].id,
        )
        for camera in cameras
    ]


def load_mounted_ptz_cameras(session: Session, cameras: Sequence[CameraResponse]) -> list[PlacedCamera]:
    """Return those of `cameras` that are pan-tilt-zoom cameras with a mount."""
    records = session.scalars(select(PtzSettingsRecord).join(Camera).filter_by(has_ptz=True))
    poses = {record.camera_id: PtzSettings.model_validate(record.fields).to_pose() for record in records}
    return [
        PlacedCamera(camera.id, camera.name, poses[camera.id], None, _get_fault(camera), is_ptz=True)
        for camera in cameras
        if camera.id in poses
    ]


def load_image_sizes(session: Session, camera_ids: Collection[int]) -> dict[int, tuple[int, int]]:
    """Return each known (width, height) by camera id: from heartbeats, or else from the latest detection."""
    detection = aliased(Detection)
    latest_event_id = (
        select(detection.event_id)
        .where(detection.camera_id == Camera.id)
        .order_by(detection.time.desc())
        .limit(1)
        .correlate(Camera)
        .scalar_subquery()
    )
    rows = session.execute(
        select(Camera.id, Camera.image_width, Camera.image_height, EventRecord.width, EventRecord.height)
        .select_from(Camera)
        .outerjoin(EventRecord, EventRecord.id == latest_event_id)
        .where(Camera.id.in_(camera_ids))
    )
    return {
        camera_id: (width or event_width, height or event_height)
        for camera_id, width, height, event_width, event_height in rows
        if width or event_width
    }


def _get_fault(camera: CameraResponse, record: CameraPoseRecord | None = None) -> str | None:
    if camera.state != "online":
        return "node silent" if camera.state == "silent" else camera.state
    return "turned" if record and record.turned_at else None
