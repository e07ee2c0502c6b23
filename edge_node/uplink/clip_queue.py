"""The chunks of the clip that is being sent. The recording is their durable copy, so they stay in memory."""

import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import islice

from edge_node.uplink.outbox_storage import PendingMessage, Priority
from shared.media import ClipChunk


class ClipQueue:
    """Thread-safe set of the chunks that have no receipt yet. Unlike the outbox, it never evicts one."""

    def __init__(self) -> None:
        self._chunks: dict[str, ClipChunk] = {}
        self._can_send: Callable[[], bool] = lambda: True
        self._condition = threading.Condition()

    def __len__(self) -> int:
        return len(self._chunks)

    def replace_chunks(
        self, chunks: Iterable[ClipChunk], can_send: Callable[[], bool] = lambda: True
    ) -> None:
        """Queue `chunks` in place of any others. They are withheld while `can_send` returns False."""
        with self._condition:
            self._chunks, self._can_send = {chunk.id: chunk for chunk in chunks}, can_send

    def list_pending(self, limit: int) -> list[PendingMessage]:
        with self._condition:
            chunk_ids = islice(self._chunks, limit) if self._chunks and self._can_send() else ()
            return [PendingMessage(chunk_id, Priority.CLIP) for chunk_id in chunk_ids]

    def prepare_payload(self, chunk_id: str) -> bytes | None:
        """Return the payload of `chunk_id` with a current `sent_at`, or None if it is not queued."""
        chunk = self._chunks.get(chunk_id)
        return chunk.model_copy(update={"sent_at": datetime.now(UTC)}).encode() if chunk else None

    def remove_chunks(self, chunk_ids: Iterable[str]) -> None:
        """Delete the chunks `chunk_ids`. Unknown ids are ignored."""
        with self._condition:
            for chunk_id in chunk_ids:
                self._chunks.pop(chunk_id, None)
            self._condition.notify_all()

    def wait_until_empty(self, timeout_seconds: float) -> bool:
        """Return True as soon as every chunk has been removed, or False after `timeout_seconds`."""
        with self._condition:
            return self._condition.wait_for(lambda: not self._chunks, timeout_seconds)
