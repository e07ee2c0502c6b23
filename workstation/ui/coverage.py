"""The coverage page."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.http.preconditions import compute_model_version
from workstation.schemas.base import IdFilter
from workstation.schemas.geolocation.coverage import DroneHeight, DroneSize
from workstation.services.geolocation.coverage import compute_site_coverage
from workstation.services.geolocation.coverage_plans import (
    get_coverage_target,
    get_perimeter,
    list_planned_cameras,
)
from workstation.services.geolocation.site_plans import get_georeferenced_plan
from workstation.ui.rendering import PageFilters, render_authenticated_page
from workstation.ui.site_map import SiteMap

router = APIRouter(include_in_schema=False)


class CoverageFilters(PageFilters):
    drone_size: DroneSize | None = None
    drone_height: DroneHeight | None = None
    planned: bool = True
    zoom_out: int = Field(default=1, ge=1, le=8)
    edit: IdFilter = None  # The planned camera that the form shows.


@router.get("/coverage")
def render_coverage_page(
    actor: SessionUserDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    filters: Annotated[CoverageFilters, Query()],
) -> Response:
    with app_state.database.open_read_session() as session:
        saved_target = get_coverage_target(session)
        target = saved_target.override(filters.drone_size, filters.drone_height)
        coverage = compute_site_coverage(session, target=target, include_planned=filters.planned, now=now)
        perimeter, plan = get_perimeter(session), get_georeferenced_plan(session)
        edited_camera = next(
            (camera for camera in list_planned_cameras(session) if camera.id == filters.edit), None
        )
        site_map = None
        if coverage.cameras or perimeter.points or plan:
            site_map = SiteMap(
                coverage.cameras,
                [],
                plan,
                target,
                perimeter.points,
                fit_whole_site=True,
                zoom_out=filters.zoom_out,
            )
        return render_authenticated_page(
            actor,
            session,
            now,
            "coverage.html",
            filters=filters,
            is_target_saved=target == saved_target,
            report=coverage.report,
            map=site_map,
            perimeter=perimeter,
            perimeter_version=compute_model_version(perimeter),
            edited_camera=edited_camera,
            edited_camera_version=edited_camera and compute_model_version(edited_camera),
        )
