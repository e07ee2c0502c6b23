"""The pages' WebSocket. Each update holds the complete state, so one update resynchronizes a page."""

import asyncio
import json
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.orm import Session

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.errors import NotFoundError
from workstation.http.dependencies import AppState, AppStateDep
from workstation.http.middleware import SESSION_COOKIE_NAME
from workstation.schemas.authorization import Actor
from workstation.schemas.base import MAX_ROW_ID, IdFilter
from workstation.services.accounts.login import authenticate_session
from workstation.services.cameras.commands import GRID_PREVIEW_WIDTH, LARGE_PREVIEW_WIDTH
from workstation.services.dashboard import DashboardState, load_dashboard_state, load_location_hints
from workstation.services.page_queries import get_camera_ids_by_name
from workstation.ui.fragments import (
    load_alarm_fragment_context,
    load_map_fragment_context,
)
from workstation.ui.page_stream import PageUrl, stream_page
from workstation.ui.rendering import build_template_context, render_template
from workstation.workers.broadcaster import ClientConnection, PageUpdate, RenderKey
from workstation.workers.previews import PreviewSubscription

log = logging.getLogger(__name__)

router = APIRouter(include_in_schema=False)

CLOSE_CODE_UNAUTHENTICATED = 4401
CLOSE_CODE_POLICY_VIOLATION = 1008
SESSION_CHECK_INTERVAL_SECONDS = 2.0
MIN_SUBSCRIPTION_INTERVAL_SECONDS = 0.2  # Limits the rate of subscription changes per client.


class PreviewSubscriptionRequest(BaseModel):
    """The only message that a page sends: the ids of the cameras that are visible on it."""

    cameras: list[Annotated[int, Field(ge=1, le=MAX_ROW_ID)]] = Field(max_length=256)
    large: bool = False


def render_page_updates(
    database: Database,
    get_problems: Callable[[], list[str]],
    clock: Clock,
    render_keys: Collection[RenderKey],
) -> dict[RenderKey, PageUpdate]:
    """Render one update for each of `render_keys`, all from the same read transaction."""
    with database.open_read_session() as session:
        state = load_dashboard_state(session, health_problems=get_problems(), now=clock())
        return {
            render_key: PageUpdate(state.change_number, _render_update_payload(session, state, render_key))
            for render_key in render_keys
        }


def _render_update_payload(session: Session, dashboard_state: DashboardState, render_key: RenderKey) -> str:
    context = build_template_context(render_key.role, session, dashboard_state.now)
    context["dashboard"] = dashboard_state
    fragments = {"status": render_template("fragments/status.html", **context)}  # By element id.
    if render_key.fragment:
        try:
            template_name, fragment_context = _load_fragment(session, dashboard_state, render_key)
            fragments["live"] = render_template(template_name, **context, **fragment_context)
        except NotFoundError as error:
            fragments["live"] = render_template("fragments/unavailable.html", detail=str(error))
        except DBAPIError:
            raise  # No update is sent, so every page reports that it is disconnected.
        except Exception as error:  # An error in one fragment must not block alarm updates to any page.
            log.error("Cannot render the %s fragment: %r", render_key.fragment, error)
            fragments["live"] = render_template(
                "fragments/unavailable.html", detail="This view cannot be shown. See the log for details"
            )
    return json.dumps(
        {
            "banner_text": dashboard_state.banner.text,
            "unacknowledged_count": dashboard_state.unacknowledged_count,
            "sound": dashboard_state.sound,
            "announced_at": dashboard_state.announced_at.timestamp() if dashboard_state.announced_at else 0,
            "advisory_notified_at": max(
                (item.notified_at.timestamp() for item in dashboard_state.advisories if item.notified_at),
                default=0,
            ),
            "problem_count": len(dashboard_state.health_problems),
            "fragments": fragments,
        }
    )


def _load_fragment(
    session: Session, state: DashboardState, render_key: RenderKey
) -> tuple[str, dict[str, object]]:
    """Return the template name and the additional context of `render_key.fragment`."""
    subject_id, now = render_key.subject_id, state.now
    match render_key.fragment:
        case "alarm":
            return "fragments/alarm.html", load_alarm_fragment_context(session, subject_id or 0, now)
        case "map":
            return "fragments/map.html", load_map_fragment_context(session, subject_id, now)
        case "wall":
            return "fragments/video_wall.html", {}
        case _:
            return "fragments/dashboard.html", {"location_hints": load_location_hints(session, state)}


@router.websocket("/live")
async def handle_live_websocket(
    socket: WebSocket,
    app_state: AppStateDep,
    fragment: Annotated[Literal["watch", "wall", "alarm", "map"] | None, Query(alias="part")] = None,
    subject: IdFilter = None,
    page_url: Annotated[PageUrl | None, Query(alias="page")] = None,
) -> None:
    """Send the status, previews, and the `fragment` for the row id `subject` or the page at `page_url`."""
    await socket.accept()  # Before authentication: browsers do not expose why a handshake was rejected.
    # A database error closes the socket, and the page then reports that it is disconnected.
    with suppress(WebSocketDisconnect, OperationalError):
        actor = await _authenticate_websocket(socket, app_state)
        close_code = (
            await _serve_client(
                socket, app_state, ClientConnection(RenderKey(fragment, subject, actor.role)), page_url
            )
            if actor
            else CLOSE_CODE_UNAUTHENTICATED
        )
        await socket.close(close_code)


async def _serve_client(
    socket: WebSocket, app_state: AppState, client: ClientConnection, page_url: str | None
) -> int:
    """Serve `client` until one of its tasks ends. Return the WebSocket close code."""
    await app_state.broadcaster.broadcast_update([client])
    coroutines = (
        _send_messages(socket, client),
        _receive_subscriptions(socket, app_state, client),
        _monitor_login_session(socket, app_state, client),
        *([stream_page(socket, page_url)] if page_url else []),
    )
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        with app_state.broadcaster.register_client(client):
            completed_tasks, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return [task.result() for task in completed_tasks][0]  # noqa: RUF015 (every failed task must raise)
    finally:
        app_state.preview_router.unsubscribe_client(client)
        for task in tasks:
            task.cancel()


async def _send_messages(socket: WebSocket, client: ClientConnection) -> int:
    while True:
        message = await client.get_next_message()
        await (socket.send_text(message) if isinstance(message, str) else socket.send_bytes(message))


async def _receive_subscriptions(socket: WebSocket, app_state: AppState, client: ClientConnection) -> int:
    while True:
        message = await socket.receive()  # `receive_text` raises RuntimeError after a failed send.
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        try:
            subscription_request = PreviewSubscriptionRequest.model_validate_json(message.get("text") or "")
        except ValidationError:
            return CLOSE_CODE_POLICY_VIOLATION
        app_state.preview_router.subscribe_client(
            client, await asyncio.to_thread(_resolve_subscription, app_state, subscription_request)
        )
        await asyncio.sleep(MIN_SUBSCRIPTION_INTERVAL_SECONDS)


async def _monitor_login_session(socket: WebSocket, app_state: AppState, client: ClientConnection) -> int:
    """Apply role changes to `client`. Return the close code when its login session has ended."""
    while True:
        await asyncio.sleep(SESSION_CHECK_INTERVAL_SECONDS)
        if (actor := await _authenticate_websocket(socket, app_state)) is None:
            return CLOSE_CODE_UNAUTHENTICATED
        client.render_key = replace(client.render_key, role=actor.role)


async def _authenticate_websocket(socket: WebSocket, app_state: AppState) -> Actor | None:
    token = socket.cookies.get(SESSION_COOKIE_NAME, "")
    return await asyncio.to_thread(
        authenticate_session, app_state.database, token=token, now=app_state.clock()
    )


def _resolve_subscription(
    app_state: AppState, subscription_request: PreviewSubscriptionRequest
) -> PreviewSubscription:

    with app_state.database.open_read_session() as session:
        camera_ids = get_camera_ids_by_name(session, subscription_request.cameras)
    return PreviewSubscription(
        camera_ids, LARGE_PREVIEW_WIDTH if subscription_request.large else GRID_PREVIEW_WIDTH
    )
