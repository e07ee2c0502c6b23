"""The site settings page."""

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.schemas.site import list_time_zones
from workstation.services.evidence.incidents.signing import describe_signing_key, find_signing_key
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/site")
def render_site_page(actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep) -> Response:
    signing_key = find_signing_key(app_state.database.read_engine, app_state.data_dir)
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "site.html",
            time_zones=list_time_zones(),
            fingerprint=signing_key and describe_signing_key(signing_key).fingerprint,
        )
