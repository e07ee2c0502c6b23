"""The list of pan-tilt-zoom cameras. Their controls are on each camera's page."""

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.services.ptz.settings import list_ptz_cameras
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/ptz")
def render_ptz_page(actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor, session, now, "ptz.html", ptz_cameras=list_ptz_cameras(session)
        )
