"""REST routes of advisories, which the alarm routes and the feed never include."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy.exc import OperationalError

from workstation.db.pagination import Page
from workstation.http.authentication import AuthenticatedActorDep, require_stream_slot
from workstation.http.concurrency import run_with_read_slot
from workstation.http.dependencies import AppState, AppStateDep, CurrentTimeDep, PaginatorDep, RowId
from workstation.schemas.advisories import AdvisoryResponse
from workstation.services.advisories.queries import (
    AdvisorySearch,
    get_advisory_or_raise,
    list_active_advisories,
)

router = APIRouter(tags=["alarms"])

MAX_ADVISORY_STREAMS_PER_CLIENT = 4
STREAM_POLL_INTERVAL_SECONDS = 1.0  # The interval between a camera's events.


@router.get("/advisories", operation_id="list_advisories")
def list_advisories(
    _: AuthenticatedActorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    paginator: PaginatorDep,
    search: Annotated[AdvisorySearch, Depends()],
) -> Page[AdvisoryResponse]:
    """List the persistent objects that could not be identified, newest first."""
    with app_state.database.open_read_session() as session:
        return search.fetch_page(session, paginator, now=now)


@router.get("/advisories/stream", operation_id="stream_advisories", response_class=EventSourceResponse)
async def stream_advisories(
    is_authorized: Annotated[
        Callable[[], bool],
        require_stream_slot("advisory streams", max_streams=MAX_ADVISORY_STREAMS_PER_CLIENT),
    ],
    app_state: AppStateDep,
) -> AsyncIterator[ServerSentEvent]:
    """Stream a page of the active advisories as a server-sent event, at once and whenever it changes."""
    previous_page = None
    with suppress(OperationalError):  # The client reconnects.
        while not app_state.shutdown_event.is_set():
            page = await run_with_read_slot(partial(_read_active_page, app_state))
            if not await run_with_read_slot(is_authorized):
                return
            if page != previous_page:
                yield ServerSentEvent(data=page)
            previous_page = page
            await asyncio.sleep(STREAM_POLL_INTERVAL_SECONDS)


@router.get("/advisories/{advisory_id}", operation_id="get_advisory")
def get_advisory(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, advisory_id: RowId
) -> AdvisoryResponse:
    """Return one advisory. For its trajectory, list the detections with its `track`."""
    with app_state.database.open_read_session() as session:
        return get_advisory_or_raise(session, advisory_id, now=now)


def _read_active_page(app_state: AppState) -> Page[AdvisoryResponse]:
    with app_state.database.open_read_session() as session:
        return Page(items=list_active_advisories(session, now=app_state.clock()), next_cursor=None)
