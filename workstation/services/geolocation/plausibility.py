"""Detects swapped latitude and longitude, by comparison with the positions that the site already has."""

import math
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.cameras import Camera
from workstation.db.models.geolocation import CameraPoseRecord, SitePlan
from workstation.geodesy import geodetic_to_ecef

SITE_RADIUS_METRES = 50_000

Coordinates = tuple[float, float]  # Latitude and longitude, in degrees.


def list_camera_coordinates(session: Session, *, except_camera_id: int | None = None) -> list[Coordinates]:
    """Return the current positions of the cameras in service."""
    query = (
        select(CameraPoseRecord.latitude, CameraPoseRecord.longitude)
        .join(Camera)
        .where(CameraPoseRecord.until.is_(None), ~Camera.retired, Camera.id != except_camera_id)
    )
    return list(session.execute(query).all())


def list_plan_coordinates(session: Session) -> list[Coordinates]:
    control_points = session.scalar(select(SitePlan.control_points)) or []
    return [(point["latitude"], point["longitude"]) for point in control_points]


def raise_if_swapped(coordinates: Coordinates, known_coordinates: Sequence[Coordinates]) -> None:
    """Raise UserError if `coordinates` are near one of `known_coordinates` only when they are swapped."""

    def is_near_site(latitude: float, longitude: float) -> bool:
        position = geodetic_to_ecef(latitude, longitude)
        return any(
            math.dist(position, geodetic_to_ecef(*known)) < SITE_RADIUS_METRES for known in known_coordinates
        )

    latitude, longitude = coordinates
    if abs(longitude) <= 90 and is_near_site(longitude, latitude) and not is_near_site(latitude, longitude):
        raise UserError(
            f"Latitude and longitude seem to be swapped: {latitude}, {longitude} is far from the site, and "
            f"{longitude}, {latitude} is near it. If the earlier positions are wrong, remove them first"
        )
