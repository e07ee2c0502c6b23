"""REST routes of authorised flights and shelved cameras."""

from fastapi import APIRouter

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, PaginatorDep, RowId
from workstation.schemas.suppressions import AuthorisedFlightRequest, ShelveCameraRequest, SuppressionResponse
from workstation.services.suppressions import (
    authorise_flight,
    end_suppression,
    fetch_suppression_page,
    shelve_camera,
)

router = APIRouter(tags=["suppressions"])


@router.get("/suppressions", operation_id="list_suppressions")
def list_suppressions(
    _: AuthenticatedActorDep, app_state: AppStateDep, paginator: PaginatorDep
) -> Page[SuppressionResponse]:
    """List suppressions, latest end first."""
    with app_state.database.open_read_session() as session:
        return fetch_suppression_page(session, paginator)


@router.post("/suppressions/flights", operation_id="authorise_flight", status_code=201)
def post_authorised_flight(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: AuthorisedFlightRequest
) -> SuppressionResponse:
    """Authorise a flight: up to `drone_count` drones in the area are recorded without an alarm."""
    with app_state.database.begin_write_transaction() as session:
        return authorise_flight(session, request=body, actor=actor, now=now)


@router.post("/suppressions/shelves", operation_id="shelve_camera", status_code=201)
def post_camera_shelving(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: ShelveCameraRequest
) -> SuppressionResponse:
    """Shelve a camera: for `minutes` it raises no drone or fault alarm. Detections are still recorded."""
    with app_state.database.begin_write_transaction() as session:
        return shelve_camera(session, request=body, actor=actor, now=now)


@router.delete("/suppressions/{window_id:int}", operation_id="end_suppression", status_code=204)
def delete_suppression(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, window_id: RowId
) -> None:
    """End the suppression now. One that has not started keeps its times and gets `cancelled_at`."""
    with app_state.database.begin_write_transaction() as session:
        end_suppression(session, window_id=window_id, actor=actor, now=now)
