"""Whether the site as a whole is watched."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.cameras import Camera, Node
from workstation.schemas.cameras import (
    HEARTBEAT_TIMEOUT,
    STOPPED_CAMERA_STATES,
    UNHEALTHY_CAMERA_STATES,
    get_effective_state,
)
from workstation.services.cameras.health import HealthStatus

NO_COVERAGE_DEBOUNCE = timedelta(seconds=30)  # Longer than the restart of a node.


def find_last_watching_camera(session: Session, *, now: datetime) -> Camera | None:
    """Return the camera, in service or not, that was online most recently, or None before any heartbeat."""
    # A later time was stored before the clock was set back.
    query = select(Camera).where(Camera.last_coverage_at <= now + HEARTBEAT_TIMEOUT)
    return session.scalar(query.order_by(Camera.last_coverage_at.desc(), Camera.id).limit(1))


def evaluate_site_coverage(
    camera: Camera, *, shelved_camera_ids: Collection[int | None], now: datetime
) -> HealthStatus:
    """Return `faulty` if no camera has watched since `camera`, and its loss raises no alarm of its own.

    That is the case if it has ended, is still starting, was removed, or has a fault while it is shelved.
    """
    state = get_effective_state(
        reported_state=camera.state, last_heartbeat_at=camera.node.last_heartbeat_at, now=now
    )
    if state == "online" and not camera.retired:
        return "healthy"
    has_own_alarm = (
        state in UNHEALTHY_CAMERA_STATES
        and not camera.retired
        and camera.state not in STOPPED_CAMERA_STATES
        and (state == "silent" or camera.id not in shelved_camera_ids)
    )
    is_debounced = abs(now - (camera.last_coverage_at or now)) >= NO_COVERAGE_DEBOUNCE
    return "faulty" if is_debounced and not has_own_alarm else "unknown"


def has_overloaded_camera(session: Session, *, now: datetime) -> bool:
    """Return True if a camera in service currently reports the state `overloaded`."""
    is_reporting = Node.last_heartbeat_at.between(now - HEARTBEAT_TIMEOUT, now + HEARTBEAT_TIMEOUT)
    query = select(Camera.id).join(Camera.node).where(Camera.state == "overloaded", ~Camera.retired)
    return session.scalar(query.where(is_reporting).limit(1)) is not None
