"""Read-only camera queries."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.orm import Session

from workstation.db.models.cameras import Area, AreaAlias, Camera, Node
from workstation.errors import NotFoundError
from workstation.schemas.cameras import HEARTBEAT_TIMEOUT, UNHEALTHY_CAMERA_STATES, CameraResponse


def find_area_by_name(session: Session, name: str) -> Area | None:
    """Return the area called `name`, otherwise the area that was last renamed from `name`, otherwise None."""
    return session.scalar(select(Area).filter_by(name=name)) or session.scalar(
        select(Area).join(AreaAlias).where(AreaAlias.name == name)
    )


def get_camera_or_raise(session: Session, camera_id: int) -> Camera:
    camera = session.get(Camera, camera_id)
    if camera is None:
        raise NotFoundError("There is no such camera")
    return camera


def is_awaiting_first_camera(session: Session) -> bool:
    """Return True if the site has never had a camera, and a node that can run one has connected."""
    node_query = select(Node.id).where(Node.software_version.is_not(None), Node.removed_at.is_(None))
    return not session.scalar(select(Camera.id).limit(1)) and bool(session.scalar(node_query.limit(1)))


def list_active_cameras(
    session: Session, *, now: datetime, camera_ids: Collection[int] | None = None
) -> list[CameraResponse]:
    """Return the cameras in service, sorted by name; only those in `camera_ids` if it is given."""
    query = select(Camera).filter_by(retired=False).order_by(Camera.name, Camera.id)
    if camera_ids is not None:
        query = query.where(Camera.id.in_(camera_ids))
    return [CameraResponse.from_row(camera, now) for camera in session.scalars(query)]


def _build_effective_state_expression(now: datetime) -> ColumnElement[str]:
    """Return the SQL equivalent of `get_effective_state`."""
    is_heartbeat_recent = Node.last_heartbeat_at.between(now - HEARTBEAT_TIMEOUT, now + HEARTBEAT_TIMEOUT)
    return case((is_heartbeat_recent, Camera.state), else_="silent")


def count_cameras_by_state(session: Session, *, now: datetime) -> Counter[str]:
    """Return the number of cameras in service for each effective state."""
    states = (
        select(_build_effective_state_expression(now).label("state"))
        .join_from(Camera, Node)
        .where(~Camera.retired)
        .subquery()
    )
    counts = session.execute(select(states.c.state, func.count()).group_by(states.c.state))
    return Counter({row[0]: row[1] for row in counts})


def list_highest_priority_cameras(
    session: Session, *, alarmed_camera_ids: Collection[int], limit: int, now: datetime
) -> list[CameraResponse]:
    """Return up to `limit` cameras, sorted by name. Cameras in alarm have priority, then faulty cameras."""
    sort_keys = (
        Camera.id.not_in(alarmed_camera_ids),
        _build_effective_state_expression(now).not_in(UNHEALTHY_CAMERA_STATES),
        Camera.name,
        Camera.id,
    )
    ids_query = select(Camera.id).join(Camera.node).where(~Camera.retired).order_by(*sort_keys).limit(limit)
    return list_active_cameras(session, now=now, camera_ids=session.scalars(ids_query).all())
