"""REST routes to add, edit, test, discover and remove cameras."""

from datetime import datetime

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from shared.messages import Message
from shared.requests import (
    DISCOVER_DEVICES,
    LIST_MEDIA_PROFILES,
    TEST_CONNECTION,
    ConnectionTestParameters,
    DiscoveredDevice,
    MediaProfile,
    OnvifLogin,
)
from shared.sources import redact_source
from workstation.db.encrypted_columns import require_column_key
from workstation.db.models.cameras import Node
from workstation.db.pagination import Page
from workstation.errors import NotFoundError
from workstation.http.authentication import AdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.preconditions import VersionPreconditionDep, set_etag
from workstation.schemas.authorization import Actor
from workstation.schemas.camera_definitions import (
    CameraConnectionResponse,
    CameraCreateRequest,
    CameraUpdateRequest,
    ConnectionTestRequest,
    ConnectionTestResponse,
    MediaProfilesRequest,
    NodeSelectionRequest,
)
from workstation.schemas.cameras import CameraResponse
from workstation.services.audit import record_audit_entry
from workstation.services.cameras.connections import find_connection, has_connection_changes, merge_connection
from workstation.services.cameras.definitions import (
    create_camera,
    get_active_camera_or_raise,
    remove_camera,
    update_camera,
)
from workstation.services.cameras.node_software import require_online_node, select_node

router = APIRouter(tags=["cameras"])


@router.post("/cameras", operation_id="add_camera", status_code=201)
def post_camera(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: CameraCreateRequest
) -> CameraResponse:
    """Add a camera to a node. The node runs it once the camera's `definition` field is `applied`."""
    require_column_key(app_state.database.read_engine, app_state.data_dir)
    with app_state.database.begin_write_transaction() as session:
        camera = create_camera(
            session, node=select_node(session, body.node), request=body, actor=actor, now=now
        )
    app_state.command_dispatcher.wake_up()
    return CameraResponse.from_row(camera, now)


@router.patch("/cameras/{camera_id}", operation_id="change_camera")
def patch_camera(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: CameraUpdateRequest,
    precondition: VersionPreconditionDep,
    response: Response,
) -> CameraResponse:
    """Rename, disable or edit the camera. One in its node's file takes only `name`, `area` and `enabled`."""
    if has_connection_changes(body):
        require_column_key(app_state.database.read_engine, app_state.data_dir)
    with app_state.database.begin_write_transaction() as session:
        camera = get_active_camera_or_raise(session, camera_id)
        precondition.require_version(str(camera.definition_revision))
        update_camera(session, camera=camera, request=body, actor=actor, now=now)
    app_state.command_dispatcher.wake_up()
    set_etag(response, str(camera.definition_revision))
    return CameraResponse.from_row(camera, now)


@router.delete("/cameras/{camera_id}", operation_id="remove_camera", status_code=204)
def delete_camera(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> None:
    """Remove the camera and its login, and retain its history. Status 409 if it is in its node's file."""
    with app_state.database.begin_write_transaction() as session:
        remove_camera(session, camera=get_active_camera_or_raise(session, camera_id), actor=actor, now=now)
    app_state.command_dispatcher.wake_up()


@router.get("/cameras/{camera_id}/connection", operation_id="get_camera_connection")
def get_camera_connection(
    _: AdministratorDep, app_state: AppStateDep, camera_id: RowId, response: Response
) -> CameraConnectionResponse:
    """Return the camera's source and options, without its password."""
    with app_state.database.open_read_session() as session:
        camera = get_active_camera_or_raise(session, camera_id)
        if (connection := find_connection(session, camera.id)) is None:
            raise NotFoundError(f"The source of camera {camera_id} is stored only on its node")
        set_etag(response, str(camera.definition_revision))
        return CameraConnectionResponse.from_connection(connection)


@router.post("/cameras/test", operation_id="test_camera")
def post_connection_test(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: ConnectionTestRequest
) -> ConnectionTestResponse:
    """Have a node open a source, and return an image and the range. Status 400 explains a failure."""
    with app_state.database.begin_write_transaction() as session:
        camera = get_active_camera_or_raise(session, body.camera_id) if body.camera_id else None
        node = camera.node if camera else select_node(session, body.node)
        connection = merge_connection(find_connection(session, camera.id) if camera else None, body)
        _audit_request(session, node, "camera.tested", redact_source(connection.source), actor, now)
    parameters = ConnectionTestParameters(connection=connection, camera_uid=camera.uid if camera else None)
    result = app_state.ingest.node_requests.call_action(node.name, TEST_CONNECTION, parameters)
    return ConnectionTestResponse.from_result(result, body.field_of_view)


@router.post("/discover", operation_id="discover_cameras")
def post_discovery(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    body: NodeSelectionRequest | None = None,
) -> Page[DiscoveredDevice]:
    """Have a node search its networks for ONVIF cameras, for 3 s."""
    with app_state.database.begin_write_transaction() as session:
        node = select_node(session, body.node if body else None)
        _audit_request(session, node, "camera.discovery_run", "ONVIF cameras", actor, now)
    result = app_state.ingest.node_requests.call_action(node.name, DISCOVER_DEVICES, Message())
    return Page(items=result.devices, next_cursor=None)


@router.post("/discover/profiles", operation_id="list_camera_profiles")
def post_profiles_request(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: MediaProfilesRequest
) -> Page[MediaProfile]:
    """Have a node list the video streams of an ONVIF camera, highest resolution first."""
    with app_state.database.begin_write_transaction() as session:
        node = select_node(session, body.node)
        _audit_request(session, node, "camera.profiles_listed", body.onvif_address, actor, now)
    login = OnvifLogin(**body.model_dump(exclude={"node"}))
    result = app_state.ingest.node_requests.call_action(node.name, LIST_MEDIA_PROFILES, login)
    return Page(items=result.profiles, next_cursor=None)


def _audit_request(
    session: Session, node: Node, action: str, subject: str, actor: Actor, now: datetime
) -> None:
    """Record a request that is about to be sent to `node`. Raises ConflictError if it cannot answer."""
    require_online_node(node, now)
    record_audit_entry(session, actor=actor, action=action, detail=f"{subject} from {node.name}", now=now)
