"""The page on which an administrator reviews the credentials of a restored site."""

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.services.backup.credentials import list_unconfirmed_credentials
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/credentials")
def render_credentials_page(
    actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    with app_state.database.open_read_session() as session:
        credentials = list_unconfirmed_credentials(session)
        return render_authenticated_page(actor, session, now, "credentials.html", credentials=credentials)
