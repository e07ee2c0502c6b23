"""The page of authorised flights and shelved cameras."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.services.cameras.queries import list_active_cameras
from workstation.services.page_queries import fetch_suppression_page
from workstation.ui.rendering import PageFilters, render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/suppressions")
def render_suppressions_page(
    actor: SessionUserDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    filters: Annotated[PageFilters, Query()],
) -> Response:
    with app_state.database.open_read_session() as session:
        page = fetch_suppression_page(session, filters.paginator)
        cameras = list_active_cameras(session, now=now)
        return render_authenticated_page(
            actor, session, now, "suppressions.html", url=request.url, page=page, cameras=cameras
        )
