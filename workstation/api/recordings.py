"""REST routes to request any range of a camera's rolling recording from its node."""

from fastapi import APIRouter

from workstation.db.pagination import Page
from workstation.errors import NotFoundError
from workstation.http.authentication import AuthenticatedActorDep, OperatorOrAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, PaginatorDep, RowId
from workstation.schemas.recordings import RecordingRangeRequest, RecordingResponse
from workstation.services.cameras.queries import get_camera_or_raise
from workstation.services.evidence.recordings import (
    get_recording_or_raise,
    list_recordings,
    request_recording,
    require_disk_space,
)
from workstation.workers.recordings import submit_recording_request

router = APIRouter()


@router.post(
    "/cameras/{camera_id}/recordings", operation_id="request_recording", status_code=202, tags=["cameras"]
)
def post_recording_request(
    actor: OperatorOrAdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: RecordingRangeRequest,
) -> RecordingResponse:
    """Make the camera's node upload a range of up to an hour. The videos arrive after the response."""
    with app_state.database.begin_write_transaction() as session:
        require_disk_space(session, app_state.evidence_store)
        camera = get_camera_or_raise(session, camera_id)
        request = request_recording(session, camera=camera, body=body, actor=actor, now=now)
    is_recorded = submit_recording_request(
        app_state.database, app_state.ingest.node_requests, request, app_state.clock
    )
    if not is_recorded:
        raise NotFoundError(f"Node {camera.node.name} has no video of {camera.name} from that time")
    with app_state.database.open_read_session() as session:
        return get_recording_or_raise(session, app_state.evidence_store, request.id, now)


@router.get("/cameras/{camera_id}/recordings", operation_id="list_recordings", tags=["evidence"])
def get_recordings(
    _: AuthenticatedActorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    paginator: PaginatorDep,
    camera_id: RowId,
) -> Page[RecordingResponse]:
    """List the camera's requested recordings, newest first."""
    with app_state.database.open_read_session() as session:
        camera = get_camera_or_raise(session, camera_id)
        return list_recordings(session, app_state.evidence_store, paginator, camera.id, now)


@router.get("/recordings/{recording_id}", operation_id="get_recording", tags=["evidence"])
def get_recording(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, recording_id: RowId
) -> RecordingResponse:
    """Return a requested recording, with the videos that have arrived."""
    with app_state.database.open_read_session() as session:
        return get_recording_or_raise(session, app_state.evidence_store, recording_id, now)
