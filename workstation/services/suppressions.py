"""Suppression windows: authorised flights and shelved cameras."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.airspace import Receiver
from workstation.db.models.alarms import SuppressionReason
from workstation.db.models.cameras import Area
from workstation.db.models.suppressions import SuppressionWindow
from workstation.db.pagination import KeysetPaginator, Page
from workstation.errors import NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.suppressions import AuthorisedFlightRequest, ShelveCameraRequest, SuppressionResponse
from workstation.services.audit import record_audit_entry
from workstation.services.cameras.queries import find_area_by_name, get_camera_or_raise
from workstation.services.site import get_site_policy


def fetch_suppression_page(session: Session, paginator: KeysetPaginator) -> Page[SuppressionResponse]:
    """Return one page of all windows, latest end first."""
    return paginator.fetch_page(
        session,
        select(SuppressionWindow),
        sort_column=SuppressionWindow.ends_at,
        to_item=SuppressionResponse.from_row,
    )


def list_overlapping_suppressions(
    session: Session, start_time: datetime, end_time: datetime
) -> Sequence[SuppressionWindow]:
    """Return the windows that are active at any time from `start_time` to `end_time`."""
    return session.scalars(
        select(SuppressionWindow).where(
            SuppressionWindow.ends_at > start_time,
            SuppressionWindow.starts_at <= end_time,
            SuppressionWindow.cancelled_at.is_(None),
        )
    ).all()


def get_flight_limit(windows: Iterable[SuppressionWindow], *, area_id: int, time: datetime) -> int:
    """Return the total number of drones that `windows` authorise in the area at `time`."""
    return sum(
        window.drone_count or 0
        for window in windows
        if window.area_id == area_id and window.starts_at <= time < window.ends_at
    )


def find_suppression_reason(
    windows: Sequence[SuppressionWindow], *, area_id: int, camera_id: int, drone_count: int, time: datetime
) -> SuppressionReason | None:
    """Return why drones detected at `time` (not the receive time) raise no alarm, or None if they do.

    Authorised flights apply only while `drone_count` is at most their total drone count.
    """
    if drone_count <= get_flight_limit(windows, area_id=area_id, time=time):
        return "authorised"
    active_windows = [window for window in windows if window.starts_at <= time < window.ends_at]
    return "shelved" if any(window.camera_id == camera_id for window in active_windows) else None


def authorise_flight(
    session: Session, *, request: AuthorisedFlightRequest, actor: Actor, now: datetime
) -> SuppressionResponse:
    """Create a window for the flight in `request`. It starts no earlier than `now`: none is retroactive.

    Raises NotFoundError for an unknown area, and UserError if the flight is in the past or after next year,
    or has serial numbers that no receiver could confirm.
    """
    if (request.area is None) == (request.area_id is None):
        raise UserError("Give either area or area_id")
    area = find_area_by_name(session, request.area) if request.area else session.get(Area, request.area_id)
    if area is None:
        raise NotFoundError("There is no such area")
    if request.serial_numbers and not session.scalar(
        select(Receiver.id).filter_by(kind="remote_id", enabled=True)
    ):
        raise UserError("Serial numbers need a Remote ID receiver, and none is enabled")
    starts_at = request.starts_at or now
    if abs(starts_at.year - now.year) > 1:
        raise UserError(f"A flight must start this year or next, not in {starts_at.year}")
    starts_at = get_site_policy(session).site_time_zone.to_utc(starts_at)
    ends_at = starts_at + timedelta(minutes=request.minutes)
    if ends_at <= now:
        raise UserError(f"The flight's end time, {ends_at:%Y-%m-%d %H:%M} UTC, is in the past")
    window = SuppressionWindow(
        kind="authorised",
        area=area,
        drone_count=request.drone_count,
        serial_numbers=sorted(set(request.serial_numbers or ())) or None,
        starts_at=max(starts_at, now),
        ends_at=ends_at,
        reason=request.reason,
    )
    return _insert_window(session, window, actor, now)


def shelve_camera(
    session: Session, *, request: ShelveCameraRequest, actor: Actor, now: datetime
) -> SuppressionResponse:
    """Create a window from `now` for the camera in `request`. Raises NotFoundError for an unknown camera."""
    window = SuppressionWindow(
        kind="shelved",
        camera=get_camera_or_raise(session, request.camera_id),
        starts_at=now,
        ends_at=now + timedelta(minutes=request.minutes),
        reason=request.reason,
    )
    return _insert_window(session, window, actor, now)


def end_suppression(session: Session, *, window_id: int, actor: Actor, now: datetime) -> None:
    """End the window at `now`, or cancel it, keeping its times, if it has not started.

    The row remains, because an event from its interval may still arrive.
    Raises NotFoundError if the window does not exist or has already ended.
    """
    window = session.get(SuppressionWindow, window_id)
    if window is None or window.ends_at <= now or window.cancelled_at:
        raise NotFoundError(f"Suppression {window_id} does not exist or has already ended")
    if window.starts_at > now:
        window.cancelled_at = now
    else:
        window.ends_at = now
    _record_suppression_audit(session, window, "cancelled" if window.cancelled_at else "ended", actor, now)


def _insert_window(
    session: Session, window: SuppressionWindow, actor: Actor, now: datetime
) -> SuppressionResponse:
    window.created_by = actor.name
    session.add(window)
    session.flush()
    return _record_suppression_audit(session, window, "added", actor, now)


def _record_suppression_audit(
    session: Session, window: SuppressionWindow, action: str, actor: Actor, now: datetime
) -> SuppressionResponse:
    response = SuppressionResponse.from_row(window)
    interval = f"{response.starts_at:%Y-%m-%d %H:%M} to {response.ends_at:%Y-%m-%d %H:%M} UTC"
    detail = f"{response.area or response.camera} {response.kind}, {interval}: {response.reason}"
    if response.serial_numbers:
        detail += f" (serial numbers {', '.join(response.serial_numbers)})"
    record_audit_entry(session, actor=actor, action=f"suppression.{action}", detail=detail, now=now)
    return response
