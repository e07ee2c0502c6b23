"""Whether a camera's live video can be requested."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy.orm import Session

from shared.privacy import list_private_zones
from workstation.errors import ConflictError
from workstation.schemas.cameras import get_settings_sync_state
from workstation.services.cameras.commands import get_desired_settings
from workstation.services.cameras.node_software import require_online_node
from workstation.services.cameras.queries import get_camera_or_raise


class VideoSource(NamedTuple):
    node_name: str
    camera_name: str


def get_video_source(session: Session, camera_id: int, now: datetime) -> VideoSource:
    """Return the names under which to request the camera's video.

    Raises NotFoundError, or ConflictError with the reason why the camera has no video at `now`.
    """
    camera = get_camera_or_raise(session, camera_id)
    if camera.retired:
        raise ConflictError("The camera was removed")
    require_online_node(camera.node, now)
    if not camera.is_enabled:
        raise ConflictError("The camera is disabled")
    if camera.state == "ended":
        raise ConflictError("The recording has ended")
    if get_settings_sync_state(camera) in ("pending", "foreign") and list_private_zones(
        get_desired_settings(camera).zones
    ):
        raise ConflictError("The node has not applied the camera's private zones")
    return VideoSource(camera.node.name, camera.name)
