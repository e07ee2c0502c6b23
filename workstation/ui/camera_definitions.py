"""The pages on which an administrator adds, discovers and edits cameras."""

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.camera_definitions import DEFAULT_FIELD_OF_VIEW, CameraConnectionResponse
from workstation.services.cameras.connections import find_connection
from workstation.services.cameras.definitions import get_active_camera_or_raise
from workstation.services.cameras.node_software import is_remotely_managed
from workstation.services.nodes import list_active_nodes
from workstation.services.page_queries import list_active_area_names
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/cameras/add")
@router.get("/discover")
def render_add_camera_page(
    actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    with app_state.database.open_read_session() as session:
        nodes = list_active_nodes(session)
        return render_authenticated_page(
            actor,
            session,
            now,
            "camera_add.html",
            node_names=[node.name for node in nodes if is_remotely_managed(node)],
            outdated_node_names=[node.name for node in nodes if not is_remotely_managed(node)],
            area_names=sorted(list_active_area_names(session)),
            default_field_of_view=DEFAULT_FIELD_OF_VIEW,
        )


@router.get("/cameras/{camera_id}/edit")
def render_edit_camera_page(
    actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> Response:
    with app_state.database.open_read_session() as session:
        camera = get_active_camera_or_raise(session, camera_id)
        connection = find_connection(session, camera.id)
        return render_authenticated_page(
            actor,
            session,
            now,
            "camera_edit.html",
            camera=camera,
            connection=connection and CameraConnectionResponse.from_connection(connection),
            is_node_outdated=not is_remotely_managed(camera.node),
            default_field_of_view=DEFAULT_FIELD_OF_VIEW,
        )
