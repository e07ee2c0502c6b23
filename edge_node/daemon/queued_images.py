"""Masking of private zones that were added after a snapshot or a clip was queued.

Only an earlier version puts clips in the outbox. The clips of the recording are masked when they are made.
"""

import logging
import threading
from collections.abc import Sequence
from datetime import UTC, datetime

from edge_node.daemon.commands import CommandHandler
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.outbox_storage import PendingMessage, Priority
from shared.clip_masks import mask_clip
from shared.commands import Zone
from shared.image_masks import mask_event_snapshot
from shared.media import ClipChunk, chunks_of
from shared.messages import Event
from shared.privacy import compute_mask_digest, list_private_zones, needs_masking

log = logging.getLogger(__name__)

MAX_SCANNED_MESSAGES = 2048  # The chunks of one clip are interleaved with other cameras' chunks.


class QueuedImageMasker:
    """Reads payloads from `outbox`, with the current private zones of `command_handlers` masked."""

    def __init__(self, outbox: Outbox, command_handlers: Sequence[CommandHandler]) -> None:
        self._outbox = outbox
        self._command_handlers = command_handlers
        self._clip_thread = threading.Thread()

    def prepare_payload(self, pending: PendingMessage) -> bytes | None:
        """Return the payload to send, or None if there is none yet.

        A clip with outdated masks is withheld while a thread replaces it, so that it delays no alert.
        """
        payload = self._outbox.prepare_payload(pending.id)
        if payload is None or not any(
            list_private_zones(handler.runtime_config.zones) for handler in self._command_handlers
        ):
            return payload
        try:
            if pending.priority == Priority.CLIP:
                return payload if self._check_clip_masks(ClipChunk.decode(payload)) else None
            event = Event.decode(payload)
        except ValueError:  # The workstation rejects it, and its receipt deletes it.
            return payload
        zones = self._get_zones(event.camera_uid, event.camera)
        if event.snapshot and needs_masking(event.snapshot.mask_digest, zones):
            return event.model_copy(update={"snapshot": mask_event_snapshot(event, zones)}).encode()
        return payload

    def _get_zones(self, camera_uid: str | None, camera_name: str | None) -> list[Zone]:
        """Return the zones of the camera. A clip from version 0.1.0 names none, so gets every camera's."""
        return [
            zone
            for handler in self._command_handlers
            if (
                handler.camera_uid == camera_uid if camera_uid else camera_name in (None, handler.camera_name)
            )
            for zone in handler.runtime_config.zones
        ]

    def _check_clip_masks(self, chunk: ClipChunk) -> bool:
        """Return True if the masks of `chunk` are current. Otherwise start to replace its clip."""
        zones = self._get_zones(chunk.camera_uid, None)
        if not needs_masking(chunk.mask_digest, zones):
            return True
        if not self._clip_thread.is_alive():
            self._clip_thread = threading.Thread(target=self._replace_clip, args=(chunk, zones), daemon=True)
            self._clip_thread.start()
        return False

    def _replace_clip(self, chunk: ClipChunk, zones: Sequence[Zone]) -> None:
        """Replace the clip of `chunk` with a masked one. Delete it if a part has already been delivered."""
        old_chunks = {chunk.index: chunk}
        try:
            for pending in self._outbox.list_by_priority(MAX_SCANNED_MESSAGES):
                if pending.priority == Priority.CLIP and (
                    payload := self._outbox.prepare_payload(pending.id)
                ):
                    other = ClipChunk.decode(payload)
                    if (other.event, other.mask_digest) == (chunk.event, chunk.mask_digest):
                        old_chunks[other.index] = other
                if len(old_chunks) == chunk.count:
                    break
            else:
                raise ValueError(f"only {len(old_chunks)} of its {chunk.count} chunks are still queued")
            mp4 = mask_clip(b"".join(old_chunks[index].data for index in range(chunk.count)), zones)
            fields = {"camera_uid": chunk.camera_uid, "mask_digest": compute_mask_digest(zones)}
            for new_chunk in chunks_of(mp4, event=chunk.event, now=datetime.now(UTC)):
                self._outbox.add_message(new_chunk.model_copy(update=fields))
        except Exception as error:  # A clip that cannot be masked must neither be sent nor block the queue.
            log.warning("Dropped the clip of alert %s, which lacks a new mask: %s", chunk.event, error)
        self._outbox.remove_messages(old_chunk.id for old_chunk in old_chunks.values())
