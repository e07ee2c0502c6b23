"""REST routes of the alarm change feed: polling and server-sent events."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy.exc import OperationalError

from workstation.db.pagination import PageSize
from workstation.http.authentication import AuthenticatedActorDep, require_stream_slot
from workstation.http.concurrency import run_with_read_slot
from workstation.http.dependencies import AppState, AppStateDep
from workstation.schemas.changes import FeedPage
from workstation.services.changes import (
    FEED_CURSOR_PATTERN,
    LATEST_FEED_CURSOR,
    FeedCursor,
    read_feed,
    wait_for_notifiable_change,
)

router = APIRouter(tags=["alarms"])

MAX_FEED_STREAMS_PER_CLIENT = 10
FEED_BATCH_SIZE = 200
FEED_POLL_INTERVAL_SECONDS = 0.5  # For rechecking authorisation and sending non-notifiable changes.
SSE_RETRY_MILLISECONDS = 1000

FeedCursorQuery = Annotated[
    str,
    Query(
        pattern=FEED_CURSOR_PATTERN,
        description="The `id` of the last item received, 0 for all retained changes, or `now`",
    ),
]


@router.get("/feed", operation_id="poll_feed")
def poll_feed(
    _: AuthenticatedActorDep, app_state: AppStateDep, cursor: FeedCursorQuery = "0", limit: PageSize = 100
) -> FeedPage:
    """List the changes to alarms after `cursor`, in commit order."""
    return _read_feed_page(app_state, cursor, limit)


def _resolve_start_cursor(
    app_state: AppStateDep,
    cursor: FeedCursorQuery = LATEST_FEED_CURSOR,
    last_event_id: Annotated[
        str | None, Header(pattern=FEED_CURSOR_PATTERN, description="Overrides `cursor`")
    ] = None,
) -> str:
    """Return the start cursor. `now` is resolved before the response starts, so no later change is missed."""
    start_cursor = last_event_id or cursor
    return (
        _read_feed_page(app_state, LATEST_FEED_CURSOR, 1).next_cursor
        if start_cursor == LATEST_FEED_CURSOR
        else start_cursor
    )


@router.get("/feed/stream", operation_id="stream_feed", response_class=EventSourceResponse)
async def stream_feed(
    is_authorized: Annotated[
        Callable[[], bool], require_stream_slot("feeds", max_streams=MAX_FEED_STREAMS_PER_CLIENT)
    ],
    app_state: AppStateDep,
    cursor: Annotated[str, Depends(_resolve_start_cursor)],
) -> AsyncIterator[ServerSentEvent]:
    """Stream the feed indefinitely as server-sent events, each with a `FeedItem` as its data."""
    # Lets the client resume if the connection drops before the first change.
    yield ServerSentEvent(id=cursor, retry=SSE_RETRY_MILLISECONDS)
    with suppress(OperationalError):  # The client reconnects and resumes from its last event id.
        while not app_state.shutdown_event.is_set():
            page = await run_with_read_slot(partial(_read_feed_page, app_state, cursor, FEED_BATCH_SIZE))
            if not await run_with_read_slot(is_authorized):
                return
            for item in page.items:
                yield ServerSentEvent(id=item.id, data=item)
            cursor = page.next_cursor
            if len(page.items) < FEED_BATCH_SIZE:
                await wait_for_notifiable_change(
                    app_state.database,
                    after_number=FeedCursor.from_string(cursor).number,
                    timeout_seconds=FEED_POLL_INTERVAL_SECONDS,
                )


def _read_feed_page(app_state: AppState, cursor: str, limit: int) -> FeedPage:
    with app_state.database.open_read_session() as session:
        return read_feed(session, cursor=cursor, limit=limit, now=app_state.clock())
