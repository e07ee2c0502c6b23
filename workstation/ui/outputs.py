"""The list of outputs, and the page of one output with its delivery log."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.preconditions import compute_output_version
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.outputs.management import (
    build_output_response,
    get_output_or_raise,
    list_delivery_responses,
    list_output_responses,
)
from workstation.services.page_queries import list_active_area_names
from workstation.ui.rendering import PageFilters, render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/outputs")
def render_outputs_page(
    actor: SessionAdministratorDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    add: Literal[
        "message", "webhook", "mqtt", "tak", "sapient", "ping", "email", "http", "http_relay", "modbus"
    ]
    | None = None,
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "outputs.html",
            outputs=list_output_responses(session),
            area_names=list_active_area_names(session),
            default_filter=OutputFilter(),
            selected_kind=add or "email",
            base_url=request.base_url,
        )


@router.get("/outputs/{output_id}")
def render_output_page(
    actor: SessionAdministratorDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    output_id: RowId,
    filters: Annotated[PageFilters, Query()],
) -> Response:
    with app_state.database.open_read_session() as session:
        output = get_output_or_raise(session, output_id)
        return render_authenticated_page(
            actor,
            session,
            now,
            "output.html",
            url=request.url,
            version=compute_output_version(output),
            output=build_output_response(session, output),
            page=list_delivery_responses(session, output, filters.paginator),
            area_names=list_active_area_names(session),
        )
