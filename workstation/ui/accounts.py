"""The administration pages for users and API keys."""

from fastapi import APIRouter, Request, Response

from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.http.middleware import get_session_token
from workstation.schemas.accounts import DEFAULT_REQUESTS_PER_MINUTE, LoginSessionResponse
from workstation.schemas.authorization import API_SCOPES, FULL_ACCESS_SCOPE
from workstation.services.accounts.api_keys import list_active_api_keys
from workstation.services.accounts.login import list_active_login_sessions
from workstation.services.accounts.users import get_all_users
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/people")
def render_users_page(
    actor: SessionAdministratorDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    with app_state.database.open_read_session() as session:
        login_sessions = [
            LoginSessionResponse.from_row(row, get_session_token(request))
            for row in list_active_login_sessions(session, now=now)
        ]
        return render_authenticated_page(
            actor, session, now, "users.html", users=get_all_users(session), login_sessions=login_sessions
        )


@router.get("/keys")
def render_api_keys_page(
    actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "api_keys.html",
            api_keys=list_active_api_keys(session),
            scopes=API_SCOPES,
            full_access_scope=FULL_ACCESS_SCOPE,
            default_requests_per_minute=DEFAULT_REQUESTS_PER_MINUTE,
        )
