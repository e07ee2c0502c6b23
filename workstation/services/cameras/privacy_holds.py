"""The privacy hold of a camera whose new source may show the private zones of another camera."""

from datetime import datetime, timedelta
from urllib.parse import urlsplit

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from shared.privacy import PRIVACY_HOLD_ZONE, add_private_zones, list_private_zones
from workstation.db.models.cameras import Camera
from workstation.schemas.authorization import WORKSTATION_ACTOR
from workstation.services.cameras.commands import get_desired_settings, update_camera_settings
from workstation.services.cameras.connections import find_connection

RECENT_REMOVAL_PERIOD = timedelta(days=30)


def apply_privacy_hold(session: Session, *, camera: Camera, source: str, now: datetime) -> None:
    """Give `camera` a hold and the private zones of each other camera whose view `source` may show.

    A node compares only its own cameras, and forgets them if it loses its data.
    """
    query = select(Camera).where(Camera.settings.is_not(None), Camera.id != camera.id)
    private_zones = [
        zone
        for other in session.scalars(query.options(undefer(Camera.settings)).order_by(Camera.id)).all()
        if (zones := list_private_zones(get_desired_settings(other).zones))
        and _may_show_view(session, camera, source, other, now)
        for zone in zones
    ]
    if private_zones:
        settings = get_desired_settings(camera)
        zones = add_private_zones(settings.zones, [PRIVACY_HOLD_ZONE, *private_zones])
        update_camera_settings(
            session,
            camera=camera,
            desired_settings=settings.model_copy(update={"zones": zones}),
            actor=WORKSTATION_ACTOR,
            now=now,
        )


def _may_show_view(session: Session, camera: Camera, source: str, other: Camera, now: datetime) -> bool:
    is_nearby = other.node_id == camera.node_id or other.area_id == camera.area_id
    if other.retired:  # Its source was deleted with its login.
        is_recent = (
            other.last_coverage_at is not None and now - other.last_coverage_at < RECENT_REMOVAL_PERIOD
        )
        return is_recent or is_nearby
    if (connection := find_connection(session, other.id)) is None:
        return other.is_managed and is_nearby  # Removing its node, or a restore, has deleted its source.
    host = _parse_host(source)
    return bool(host and host == _parse_host(connection.source))


def _parse_host(source: str) -> str | None:
    """Return the host of a URL in lower case, or None for a device or an invalid host."""
    try:
        return urlsplit(source).hostname
    except ValueError:
        return None
