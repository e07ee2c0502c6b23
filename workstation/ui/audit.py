"""The audit log page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from shared.messages import Name
from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.services.audit import AuditSearch
from workstation.ui.rendering import PageFilters, render_authenticated_page

router = APIRouter(include_in_schema=False)


class AuditFilters(PageFilters):
    q: Name | None = None
    actor: Name | None = None
    action: Name | None = None


@router.get("/audit")
def render_audit_page(
    actor: SessionAdministratorDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    filters: Annotated[AuditFilters, Query()],
) -> Response:
    with app_state.database.open_read_session() as session:
        page = AuditSearch(q=" ".join(filter(None, [filters.q, filters.actor, filters.action]))).fetch_page(
            session, filters.paginator, requester=actor
        )
        return render_authenticated_page(
            actor, session, now, "audit.html", filters=filters, url=request.url, page=page
        )
