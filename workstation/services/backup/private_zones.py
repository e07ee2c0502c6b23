"""Private zones that were saved after a backup, which a restore must not remove."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.commands import CameraSettings
from shared.privacy import add_private_zones
from workstation.db.models.cameras import Camera
from workstation.db.revocation_log import compute_fingerprint, read_revocations
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.cameras.commands import (
    format_camera_identity,
    get_desired_settings,
    update_camera_settings,
)


def add_logged_private_zones(session: Session, *, now: datetime) -> None:
    """Add the private zones of each camera's latest logged settings to its restored settings."""
    logged_settings = {
        entry.fingerprint: entry.value for entry in read_revocations() if entry.action == "settings_saved"
    }
    for camera in session.scalars(select(Camera)).all():
        if settings_json := logged_settings.get(compute_fingerprint(format_camera_identity(camera))):
            settings = get_desired_settings(camera)
            zones = add_private_zones(settings.zones, CameraSettings.model_validate_json(settings_json).zones)
            if zones != settings.zones:
                settings = settings.model_copy(update={"zones": zones})
                update_camera_settings(
                    session, camera=camera, desired_settings=settings, actor=CONSOLE_ACTOR, now=now
                )
