"""The pages for cameras, areas and nodes."""

from fastapi import APIRouter, Response

from shared.ptz import PtzGeometry
from workstation.http.authentication import SessionAdministratorDep, SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.authorization import Role
from workstation.services.cameras.commands import get_desired_settings
from workstation.services.cameras.queries import get_camera_or_raise, list_active_cameras
from workstation.services.nodes import list_active_nodes
from workstation.ui.fragments import load_camera_fragment_context
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/cameras")
def render_cameras_page(actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor, session, now, "cameras.html", cameras=list_active_cameras(session, now=now)
        )


@router.get("/cameras/{camera_id}")
def render_camera_page(
    actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> Response:
    with app_state.database.open_read_session() as session:
        camera = get_camera_or_raise(session, camera_id)
        return render_authenticated_page(
            actor,
            session,
            now,
            "camera.html",
            settings=get_desired_settings(camera),
            ptz_defaults=PtzGeometry(),
            can_steer=actor.role is not Role.INTEGRATOR,
            area_names=sorted({camera.area for camera in list_active_cameras(session, now=now)}),
            **load_camera_fragment_context(session, camera_id, now),
        )


@router.get("/nodes")
def render_nodes_page(
    actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "nodes.html",
            nodes=list_active_nodes(session),
            cameras=list_active_cameras(session, now=now),
            provisioner=app_state.node_provisioner,
        )
