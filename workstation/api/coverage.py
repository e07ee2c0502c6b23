"""REST routes for the coverage report, the perimeter and planned cameras."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.preconditions import VersionPreconditionDep, compute_model_version, set_etag
from workstation.schemas.geolocation.coverage import (
    CoverageReport,
    CoverageTarget,
    CoverageTargetRequest,
    DroneHeight,
    DroneSize,
    Perimeter,
    PerimeterRequest,
    PlannedCameraRequest,
    PlannedCameraResponse,
)
from workstation.services.geolocation import coverage_plans
from workstation.services.geolocation.coverage import compute_site_coverage

router = APIRouter(prefix="/coverage", tags=["map"])


@router.get("", operation_id="get_coverage")
def get_coverage(
    _: AuthenticatedActorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    drone_size: DroneSize | None = None,
    drone_height: DroneHeight | None = None,
    planned: Annotated[bool, Query(description="Whether to include planned cameras")] = True,
) -> CoverageReport:
    """Return the cameras' ranges, the triangulation zones and the perimeter's gaps.

    The drone's size and height default to those of the saved target.
    """
    with app_state.database.open_read_session() as session:
        target = coverage_plans.get_coverage_target(session).override(drone_size, drone_height)
        return compute_site_coverage(session, target=target, include_planned=planned, now=now).report


@router.put("/target", operation_id="set_coverage_target")
def set_coverage_target(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: CoverageTargetRequest
) -> CoverageTarget:
    """Set the drone size and height for which the map draws ranges."""
    target = CoverageTarget.model_validate(body)
    with app_state.database.begin_write_transaction() as session:
        coverage_plans.save_coverage_target(session, target=target, actor=actor, now=now)
    return target


@router.get("/perimeter", operation_id="get_perimeter")
def get_perimeter(_: AuthenticatedActorDep, app_state: AppStateDep, response: Response) -> Perimeter:
    """Return the corners of the site's perimeter."""
    with app_state.database.open_read_session() as session:
        perimeter = coverage_plans.get_perimeter(session)
    set_etag(response, compute_model_version(perimeter))
    return perimeter


@router.put("/perimeter", operation_id="set_perimeter")
def set_perimeter(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    body: PerimeterRequest,
    precondition: VersionPreconditionDep,
) -> Perimeter:
    """Replace the perimeter: a closed line of 3 to 200 corners, 10 m to 50 km long."""
    points = body.parse_points()
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_model_version(coverage_plans.get_perimeter(session)))
        coverage_plans.save_perimeter(session, points=points, actor=actor, now=now)
        session.flush()
        return coverage_plans.get_perimeter(session)


@router.get("/planned-cameras", operation_id="list_planned_cameras")
def list_planned_cameras(_: AuthenticatedActorDep, app_state: AppStateDep) -> Page[PlannedCameraResponse]:
    """List the planned cameras, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(items=coverage_plans.list_planned_cameras(session), next_cursor=None)


@router.post("/planned-cameras", operation_id="add_planned_camera", status_code=201)
def add_planned_camera(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: PlannedCameraRequest
) -> PlannedCameraResponse:
    """Add a camera that is not installed to the coverage report."""
    with app_state.database.begin_write_transaction() as session:
        return coverage_plans.save_planned_camera(session, record=None, request=body, actor=actor, now=now)


@router.put("/planned-cameras/{planned_camera_id}", operation_id="replace_planned_camera")
def replace_planned_camera(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    planned_camera_id: RowId,
    body: PlannedCameraRequest,
    precondition: VersionPreconditionDep,
) -> PlannedCameraResponse:
    """Replace every field of a planned camera."""
    with app_state.database.begin_write_transaction() as session:
        record = coverage_plans.get_planned_camera_or_raise(session, planned_camera_id)
        precondition.require_version(compute_model_version(PlannedCameraResponse.model_validate(record)))
        return coverage_plans.save_planned_camera(session, record=record, request=body, actor=actor, now=now)


@router.delete("/planned-cameras/{planned_camera_id}", operation_id="remove_planned_camera", status_code=204)
def remove_planned_camera(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, planned_camera_id: RowId
) -> None:
    """Delete a planned camera."""
    with app_state.database.begin_write_transaction() as session:
        record = coverage_plans.get_planned_camera_or_raise(session, planned_camera_id)
        coverage_plans.delete_planned_camera(session, record=record, actor=actor, now=now)
