"""The WebSocket of a camera's live video. It is not the page's own, so that no alarm queues behind video.

The server sends the fragments of `VideoBatch`es, and the browser acknowledges each with a message. Before the
server closes the socket, it sends the reason as text.
"""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from anyio import create_task_group
from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from sqlalchemy.exc import OperationalError

from shared.flow_control import DelayWindow
from shared.video import BatchSplitter, VideoCodec
from workstation.errors import ConflictError, NotFoundError
from workstation.http.dependencies import AppState, AppStateDep, RowId
from workstation.http.middleware import get_session_token
from workstation.services.accounts.login import authenticate_session
from workstation.services.cameras.video import VideoSource, get_video_source
from workstation.workers.video import VideoViewer

router = APIRouter(include_in_schema=False)

LEASE_RENEWAL_INTERVAL_SECONDS = 1.0
ACKNOWLEDGEMENT_TIMEOUT_SECONDS = 5.0
MIN_WINDOW_BYTES = 128_000  # A browser that is busy drawing acknowledges late.


@router.websocket("/cameras/{camera_id}/video")
async def handle_video_websocket(
    socket: WebSocket,
    app_state: AppStateDep,
    camera_id: RowId,
    codecs: Annotated[list[VideoCodec], Query(alias="codec", max_length=2, default_factory=list)],
) -> None:
    """Send the camera's video. `codecs` are those in which the browser accepts the camera's own packets."""
    await socket.accept()  # Before authentication: browsers do not expose why a handshake was rejected.
    with suppress(WebSocketDisconnect, OperationalError, TimeoutError):
        try:
            viewer = VideoViewer(await _authorize_viewer(socket, app_state, camera_id), codecs)
            await _serve_viewer(socket, app_state, camera_id, viewer)
        except (ConflictError, NotFoundError) as error:
            await socket.send_text(str(error))
            await socket.close()


async def _serve_viewer(socket: WebSocket, app_state: AppState, camera_id: int, viewer: VideoViewer) -> None:
    """Serve `viewer` until one of its tasks raises an exception, and raise that."""
    window, acknowledgement_event = DelayWindow(MIN_WINDOW_BYTES), asyncio.Event()
    with app_state.ingest.video_relay.register_viewer(viewer):
        try:
            # Not asyncio's TaskGroup: after a task's error, it leaks the cancellation of an AnyIO scope.
            async with create_task_group() as task_group:
                task_group.start_soon(_receive_acknowledgements, socket, window, acknowledgement_event)
                task_group.start_soon(_send_fragments, socket, viewer, window, acknowledgement_event)
                task_group.start_soon(_renew_lease, socket, app_state, camera_id, viewer)
        except ExceptionGroup as errors:
            raise (errors.subgroup(WebSocketDisconnect) or errors).exceptions[0] from None


async def _send_fragments(
    socket: WebSocket, viewer: VideoViewer, window: DelayWindow, acknowledgement_event: asyncio.Event
) -> None:
    while True:
        splitter = BatchSplitter(await viewer.pop_batch())
        while not splitter.is_finished:
            async with asyncio.timeout(ACKNOWLEDGEMENT_TIMEOUT_SECONDS):
                while not (max_bytes := window.get_fragment_limit(time.monotonic())):
                    acknowledgement_event.clear()
                    await acknowledgement_event.wait()
                fragment = splitter.pop_fragment(max_bytes)
                window.mark_sent(len(fragment), time.monotonic())
                await socket.send_bytes(fragment)


async def _receive_acknowledgements(
    socket: WebSocket, window: DelayWindow, acknowledgement_event: asyncio.Event
) -> None:
    # `receive_text` raises RuntimeError after a failed send.
    while (await socket.receive())["type"] != "websocket.disconnect":
        try:
            window.mark_acknowledged(time.monotonic())
        except IndexError:
            raise ConflictError("The browser acknowledged a fragment that was not sent") from None
        acknowledgement_event.set()
    raise WebSocketDisconnect


async def _renew_lease(socket: WebSocket, app_state: AppState, camera_id: int, viewer: VideoViewer) -> None:
    while True:
        await asyncio.sleep(LEASE_RENEWAL_INTERVAL_SECONDS)
        if await _authorize_viewer(socket, app_state, camera_id) != viewer.source:
            raise ConflictError("The camera was renamed")
        app_state.ingest.video_relay.publish_lease(viewer, viewer.renew_lease())


async def _authorize_viewer(socket: WebSocket, app_state: AppState, camera_id: int) -> VideoSource:
    """Return the camera's source. Raises ConflictError without a login session, or as `get_video_source`."""

    def read_source() -> VideoSource:
        now = app_state.clock()
        if not authenticate_session(app_state.database, token=get_session_token(socket), now=now):
            raise ConflictError("You are signed out")
        with app_state.database.open_read_session() as session:
            return get_video_source(session, camera_id, now)

    return await asyncio.to_thread(read_source)
