"""REST routes for the current air traffic and the cameras' orientation checks."""

from fastapi import APIRouter

from workstation.db.pagination import Page
from workstation.http.authentication import AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.schemas.airspace import AirspaceResponse, OrientationCheck
from workstation.services.airspace.orientation import list_orientation_checks
from workstation.services.airspace.reports import load_current_airspace

router = APIRouter(tags=["map"])


@router.get("/airspace", operation_id="get_airspace")
def get_airspace(_: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep) -> AirspaceResponse:
    """Return the aircraft near the placed cameras, and the drones that broadcast Remote ID."""
    with app_state.database.open_read_session() as session:
        return load_current_airspace(session, now)


@router.get("/orientation-checks", operation_id="list_orientation_checks")
def list_camera_orientation_checks(
    _: AuthenticatedActorDep, app_state: AppStateDep
) -> Page[OrientationCheck]:
    """List, in one page, each placed camera's heading and tilt errors as measured on aircraft."""
    with app_state.database.open_read_session() as session:
        return Page(items=list_orientation_checks(session), next_cursor=None)
