"""The dashboard and video wall pages."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.orm import Session

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppState, AppStateDep
from workstation.services.cameras.queries import is_awaiting_first_camera
from workstation.services.dashboard import DashboardState, load_dashboard_state, load_location_hints
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/")
def render_dashboard_page(actor: SessionUserDep, app_state: AppStateDep) -> Response:
    with app_state.database.open_read_session() as session:
        state = _load_state(session, app_state)
        if actor.is_administrator and not state.unacknowledged_count and is_awaiting_first_camera(session):
            return RedirectResponse("/cameras/add", 303)
        hints = load_location_hints(session, state)
        return render_authenticated_page(
            actor, session, state.now, "dashboard.html", dashboard=state, location_hints=hints
        )


@router.get("/wall")
def render_video_wall_page(actor: SessionUserDep, app_state: AppStateDep) -> Response:
    with app_state.database.open_read_session() as session:
        state = _load_state(session, app_state)
        return render_authenticated_page(actor, session, state.now, "video_wall.html", dashboard=state)


def _load_state(session: Session, app_state: AppState) -> DashboardState:
    return load_dashboard_state(
        session, health_problems=app_state.health_monitor.get_problems(), now=app_state.clock()
    )
