"""REST routes to steer and set up pan-tilt-zoom cameras."""

from fastapi import APIRouter

from shared.ptz import PtzCommand, PtzRequest, PtzStatus
from shared.requests import CONTROL_PTZ, GET_PTZ_STATUS
from workstation.db.pagination import Page
from workstation.http.authentication import (
    AdministratorDep,
    AuthenticatedActorDep,
    OperatorOrAdministratorDep,
)
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.ptz import PtzCameraResponse, PtzCommandRequest, PtzSettingsRequest
from workstation.services.audit import record_audit_entry
from workstation.services.cameras.node_software import require_online_node
from workstation.services.ptz.settings import (
    build_ptz_camera_response,
    get_ptz_camera_or_raise,
    list_ptz_cameras,
    save_ptz_settings,
)

router = APIRouter(tags=["cameras"])


@router.get("/ptz", operation_id="list_ptz_cameras")
def get_ptz_cameras(_: AuthenticatedActorDep, app_state: AppStateDep) -> Page[PtzCameraResponse]:
    """List the cameras that can be steered, with their settings."""
    with app_state.database.open_read_session() as session:
        return Page(items=list_ptz_cameras(session), next_cursor=None)


@router.get("/cameras/{camera_id}/ptz", operation_id="get_ptz_status", responses={409: {}})
def get_ptz_status(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> PtzStatus:
    """Ask the camera's node for its position, mode and presets."""
    with app_state.database.open_read_session() as session:
        camera = get_ptz_camera_or_raise(session, camera_id)
        require_online_node(camera.node, now)
    request = PtzRequest(camera_uid=str(camera.uid))
    return app_state.ingest.node_requests.call_action(camera.node.name, GET_PTZ_STATUS, request)


@router.post("/cameras/{camera_id}/ptz", operation_id="steer_camera")
def post_ptz_command(
    actor: OperatorOrAdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: PtzCommandRequest,
) -> PtzStatus:
    """Move the camera or change a preset. It then ignores cues for 60 s, or until the action `resume`."""
    command = PtzCommand.model_validate(body.model_dump())
    with app_state.database.begin_write_transaction() as session:
        camera = get_ptz_camera_or_raise(session, camera_id)
        require_online_node(camera.node, now)
        detail = f"{camera.name}: {command.action} {command.preset or command.position or ''}".strip()
        record_audit_entry(session, actor=actor, action="camera.steered", detail=detail, now=now)
    request = PtzRequest(camera_uid=str(camera.uid), command=command)
    return app_state.ingest.node_requests.call_action(camera.node.name, CONTROL_PTZ, request)


@router.put("/cameras/{camera_id}/ptz/settings", operation_id="set_ptz_settings")
def put_ptz_settings(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: PtzSettingsRequest,
) -> PtzCameraResponse:
    """Save the camera's position and geometry, with which it reports bearings and follows cues."""
    with app_state.database.begin_write_transaction() as session:
        camera = get_ptz_camera_or_raise(session, camera_id)
        save_ptz_settings(session, camera=camera, settings=body.to_settings(), actor=actor, now=now)
        return build_ptz_camera_response(session, camera)
