"""Store the coverage target, the perimeter and planned cameras."""

import math
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.coverage import CoveragePlanRecord, PlannedCameraRecord
from workstation.errors import ConflictError, NotFoundError
from workstation.geodesy import geodetic_to_ecef
from workstation.schemas.authorization import Actor
from workstation.schemas.geolocation.coverage import (
    MAX_PERIMETER_POINTS,
    CoverageTarget,
    Perimeter,
    PlannedCameraRequest,
    PlannedCameraResponse,
)
from workstation.services.audit import record_audit_entry
from workstation.services.geolocation.plausibility import (
    Coordinates,
    list_camera_coordinates,
    list_plan_coordinates,
    raise_if_swapped,
)

MAX_PLANNED_CAMERAS = 200
PERIMETER_LENGTH_RANGE_METRES = (10, 50_000)


def get_coverage_target(session: Session) -> CoverageTarget:
    record = session.scalar(select(CoveragePlanRecord))
    return CoverageTarget.model_validate(record) if record else CoverageTarget()


def save_coverage_target(session: Session, *, target: CoverageTarget, actor: Actor, now: datetime) -> None:
    record = _get_or_create_plan(session)
    detail = (
        f"size {record.drone_size:g} to {target.drone_size:g} m, "
        f"height {record.drone_height:g} to {target.drone_height:g} m"
    )
    record.drone_size, record.drone_height = target.drone_size, target.drone_height
    record_audit_entry(session, actor=actor, action="coverage.target_changed", detail=detail, now=now)


def get_perimeter(session: Session) -> Perimeter:
    return Perimeter.model_validate({"points": session.scalar(select(CoveragePlanRecord.perimeter)) or []})


def save_perimeter(session: Session, *, points: Sequence[Coordinates], actor: Actor, now: datetime) -> None:
    """Replace the perimeter, or remove it if `points` is empty. Repeated points are dropped.

    Raise UserError if the number of points or the length is out of range, or coordinates are swapped.
    """
    corners = [point for index, point in enumerate(points) if point != points[(index + 1) % len(points)]]
    if points:
        if not 3 <= len(corners) <= MAX_PERIMETER_POINTS:
            raise UserError(f"A perimeter needs 3 to {MAX_PERIMETER_POINTS} different points")
        positions = [geodetic_to_ecef(*corner) for corner in corners]
        length = sum(math.dist(position, positions[index - 1]) for index, position in enumerate(positions))
        if not PERIMETER_LENGTH_RANGE_METRES[0] <= length <= PERIMETER_LENGTH_RANGE_METRES[1]:
            raise UserError(f"The perimeter is {length:,.0f} m long. It must be 10 m to 50 km long")
        _raise_if_swapped(session, corners[0])
    record = _get_or_create_plan(session)
    detail = f"{len(record.perimeter)} to {len(corners)} points"
    record.perimeter = [{"latitude": latitude, "longitude": longitude} for latitude, longitude in corners]
    record_audit_entry(session, actor=actor, action="coverage.perimeter_changed", detail=detail, now=now)


def list_planned_cameras(session: Session) -> list[PlannedCameraResponse]:
    records = session.scalars(select(PlannedCameraRecord).order_by(PlannedCameraRecord.name))
    return [PlannedCameraResponse.model_validate(record) for record in records]


def get_planned_camera_or_raise(session: Session, planned_camera_id: int) -> PlannedCameraRecord:
    if (record := session.get(PlannedCameraRecord, planned_camera_id)) is None:
        raise NotFoundError("There is no such planned camera")
    return record


def save_planned_camera(
    session: Session,
    *,
    record: PlannedCameraRecord | None,
    request: PlannedCameraRequest,
    actor: Actor,
    now: datetime,
) -> PlannedCameraResponse:
    """Replace `record`, or add a planned camera if it is None.

    Raise ConflictError if the name is in use or the plan is full, and UserError for an invalid position.
    """
    others = [camera for camera in list_planned_cameras(session) if not record or camera.id != record.id]
    if any(camera.name.casefold() == request.name.casefold() for camera in others):
        raise ConflictError(f"There is already a planned camera named {request.name!r}")
    if len(others) >= MAX_PLANNED_CAMERAS:
        raise ConflictError(f"A site may have at most {MAX_PLANNED_CAMERAS} planned cameras")
    latitude, longitude = request.parse_position()
    _raise_if_swapped(session, (latitude, longitude))
    values = request.model_dump(exclude={"position"}) | {"latitude": latitude, "longitude": longitude}
    changes = [
        f"{name.replace('_', ' ')} {f'{getattr(record, name)} to ' if record else ''}{value}"
        for name, value in values.items()
        if getattr(record, name, None) != value
    ]
    record = record or PlannedCameraRecord()
    for name, value in values.items():
        setattr(record, name, value)
    session.add(record)
    session.flush()
    detail = f"{record.name}: {', '.join(changes) or 'unchanged'}"
    record_audit_entry(session, actor=actor, action="coverage.camera_planned", detail=detail, now=now)
    return PlannedCameraResponse.model_validate(record)


def delete_planned_camera(
    session: Session, *, record: PlannedCameraRecord, actor: Actor, now: datetime
) -> None:
    session.delete(record)
    record_audit_entry(session, actor=actor, action="coverage.camera_removed", detail=record.name, now=now)


def _get_or_create_plan(session: Session) -> CoveragePlanRecord:
    if (record := session.scalar(select(CoveragePlanRecord))) is None:
        session.add(record := CoveragePlanRecord(**CoverageTarget().model_dump(), perimeter=[]))
    return record


def _raise_if_swapped(session: Session, coordinates: Coordinates) -> None:
    raise_if_swapped(coordinates, [*list_camera_coordinates(session), *list_plan_coordinates(session)])
