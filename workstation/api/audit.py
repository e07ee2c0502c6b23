"""REST routes of the audit log."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Response

from workstation.api.downloads import EXPORT_ROUTE_OPTIONS, ExporterDep
from workstation.db.pagination import Page
from workstation.http.authentication import AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, PaginatorDep
from workstation.schemas.audit import AuditEntryResponse
from workstation.services.audit import AuditSearch

router = APIRouter(tags=["audit"])

AuditSearchDep = Annotated[AuditSearch, Depends()]


@router.get("/audit", operation_id="list_audit")
def list_audit_entries(
    actor: AuthenticatedActorDep, search: AuditSearchDep, app_state: AppStateDep, paginator: PaginatorDep
) -> Page[AuditEntryResponse]:
    """List audit entries, newest first. Callers other than administrators see only entries about alarms."""
    with app_state.database.open_read_session() as session:
        return search.fetch_page(session, paginator, requester=actor)


@router.get("/audit.{format}", operation_id="export_audit", **EXPORT_ROUTE_OPTIONS)
def export_audit_entries(
    exporter: ExporterDep, actor: AuthenticatedActorDep, search: AuditSearchDep
) -> Response:
    """Export all matching audit entries as CSV or JSON Lines."""
    return exporter.build_response("audit", AuditEntryResponse, partial(search.fetch_page, requester=actor))
