"""Pushes live updates to WebSocket clients, rendering once per change and distinct page."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from workstation.db.database import Database
from workstation.schemas.authorization import Role
from workstation.services.changes import wait_for_notifiable_change

log = logging.getLogger(__name__)

# Ages and camera states advance without an alarm change, and each update is the page's keepalive.
REFRESH_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True)
class RenderKey:
    """Identifies a rendering. Clients with equal keys receive the same payload."""

    fragment: str | None  # The page's live fragment, in addition to the status banner of every page.
    subject_id: int | None
    role: Role


@dataclass(frozen=True)
class PageUpdate:
    change_number: int  # `payload` reflects every change up to this number.
    payload: str


class ClientConnection:
    """One client's send buffer: the latest update, and the latest frame of each camera.

    A slow client therefore skips messages and delays no other client.
    """

    def __init__(self, render_key: RenderKey) -> None:
        self.render_key = render_key
        self._loop = asyncio.get_running_loop()
        self._change_number = -1
        self._pending_payload: str | None = None
        self._pending_frames: dict[int, bytes] = {}
        self._message_available = asyncio.Event()

    def enqueue_update(self, update: PageUpdate) -> None:
        """Replace the pending update, unless `update` is older than one already enqueued."""
        if update.change_number >= self._change_number:
            self._change_number, self._pending_payload = update.change_number, update.payload
            self._message_available.set()

    def enqueue_frame(self, camera_id: int, frame: bytes) -> None:
        """Replace the pending frame of `camera_id`. Thread-safe."""
        self._loop.call_soon_threadsafe(self._set_pending_frame, camera_id, frame)

    async def get_next_message(self) -> str | bytes:
        """Wait for the next message and return it. A page update (str) precedes preview frames (bytes)."""
        while self._pending_payload is None and not self._pending_frames:
            self._message_available.clear()
            await self._message_available.wait()
        if self._pending_payload is None:
            return self._pending_frames.pop(next(iter(self._pending_frames)))
        payload, self._pending_payload = self._pending_payload, None
        return payload

    def _set_pending_frame(self, camera_id: int, frame: bytes) -> None:
        self._pending_frames[camera_id] = frame
        self._message_available.set()


UpdateRenderer = Callable[[Collection[RenderKey]], dict[RenderKey, PageUpdate]]


class Broadcaster:
    """Sends an update to every client after each notifiable change, and every `REFRESH_INTERVAL_SECONDS`."""

    def __init__(self, database: Database, renderer: UpdateRenderer) -> None:
        self._database = database
        self._renderer = renderer
        self._clients: set[ClientConnection] = set()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def register_client(self, client: ClientConnection) -> Iterator[None]:
        """Send updates to `client` during the `with` block. The loop runs only while there are clients."""
        self._clients.add(client)
        self._task = self._task or asyncio.create_task(self._run_loop())
        try:
            yield
        finally:
            self._clients.remove(client)
            if not self._clients and self._task:
                self._task.cancel()
                self._task = None

    async def broadcast_update(self, clients: Collection[ClientConnection]) -> int:
        """Render and enqueue an update for each of `clients`. Return the highest change number rendered."""
        render_keys = {client: client.render_key for client in clients}
        updates = await asyncio.to_thread(self._renderer, set(render_keys.values()))
        for client, render_key in render_keys.items():
            client.enqueue_update(updates[render_key])
        return max(update.change_number for update in updates.values())

    async def _run_loop(self) -> None:
        while True:
            try:
                change_number = await self.broadcast_update(self._clients)
                await wait_for_notifiable_change(
                    self._database, after_number=change_number, timeout_seconds=REFRESH_INTERVAL_SECONDS
                )
            except Exception as error:  # Pages that receive no update display a warning.
                log.error("Cannot update the open pages: %r", error)
                await asyncio.sleep(REFRESH_INTERVAL_SECONDS)
