"""The map, site plan and camera placement pages."""

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.preconditions import compute_plan_version
from workstation.schemas.base import IdFilter
from workstation.schemas.geolocation.site_plans import SitePlanResponse
from workstation.services.cameras.queries import get_camera_or_raise, list_active_cameras
from workstation.services.geolocation.refinements import get_camera_refinement
from workstation.services.geolocation.site_plans import get_site_plan
from workstation.ui.fragments import load_camera_fragment_context, load_map_fragment_context
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/map")
def render_map_page(
    actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, area: IdFilter = None
) -> Response:
    with app_state.database.open_read_session() as session:
        area_names_by_id = {camera.area_id: camera.area for camera in list_active_cameras(session, now=now)}
        return render_authenticated_page(
            actor,
            session,
            now,
            "map.html",
            area_names_by_id=area_names_by_id,
            area_id=area,
            **load_map_fragment_context(session, area, now),
        )


@router.get("/map/plan")
def render_plan_page(actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep) -> Response:
    with app_state.database.open_read_session() as session:
        plan = get_site_plan(session)
        return render_authenticated_page(
            actor,
            session,
            now,
            "site_plan.html",
            version=compute_plan_version(plan),
            plan=SitePlanResponse.from_row(plan) if plan else None,
        )


@router.get("/cameras/{camera_id}/placement")
def render_camera_pose_page(
    actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "camera_pose.html",
            refinement=get_camera_refinement(session, get_camera_or_raise(session, camera_id)),
            **load_camera_fragment_context(session, camera_id, now),
        )
