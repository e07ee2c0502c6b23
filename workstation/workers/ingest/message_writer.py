"""Stores batches of messages and builds their receipts."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy.exc import OperationalError, SQLAlchemyError

from shared.alerts import is_alert
from shared.media import ClipChunk
from shared.messages import Event, Heartbeat, Receipt, Rejection
from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.errors import WriteFailureCause, get_write_failure_cause
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.media import store_clip_chunk, store_snapshot_files
from workstation.services.ingest.aircraft_tracks import list_overdue_hold_alarms
from workstation.services.ingest.batches import store_message_batch
from workstation.services.ingest.parsing import (
    MalformedMessage,
    ParsedMessage,
    RawMessage,
    ValidMessage,
    parse_message,
)
from workstation.services.ingest.privacy import get_masked_snapshot
from workstation.workers.ingest.unstored_alarms import UnstoredAlarmRegistry, exclude_stored_events
from workstation.workers.monitoring import IngestMetrics

log = logging.getLogger(__name__)

ERROR_LOG_INTERVAL = timedelta(seconds=10)  # A persistent failure recurs with every message.


class MessageWriter:
    """Writes messages to the database and the evidence store.

    A message that is not stored gets no receipt, so its node retains it and resends it.
    """

    def __init__(self, database: Database, evidence_store: EvidenceStore, clock: Clock) -> None:
        self.database = database
        self.evidence_store = evidence_store
        self.clock = clock
        self.metrics = IngestMetrics()
        self.last_failure_at: datetime | None = None
        self.last_refused_write: tuple[datetime, WriteFailureCause] | None = None
        self.unstored_alarms = UnstoredAlarmRegistry()
        self.is_disk_low = False  # If True, only alerts (without snapshots) and heartbeats are stored.
        self._last_logged_at: datetime | None = None

    def write_messages(self, raw_messages: Sequence[RawMessage]) -> dict[str, Receipt]:
        """Store events and heartbeats. Return receipts by node name, after the fsync and the commit."""
        parsed_messages = [parse_message(raw_message) for raw_message in raw_messages]
        if self.is_disk_low:
            batch = [parsed for parsed in parsed_messages if _is_essential_message(parsed)]
        else:
            batch = [self._write_snapshot_files(parsed) for parsed in parsed_messages]
        return self._build_receipts(self._commit_batch(batch))

    def write_clip_chunks(self, raw_messages: Sequence[RawMessage]) -> dict[str, Receipt]:
        """Store clip chunks, and return receipts by node name.

        Each chunk has its own short transaction, so that alerts can take the write lock in between.
        """
        stored_messages: list[ParsedMessage] = []
        for parsed in map(parse_message, () if self.is_disk_low else raw_messages):
            if isinstance(parsed, MalformedMessage):
                stored_messages += self._commit_batch([parsed])
            elif isinstance(parsed.message, ClipChunk) and store_clip_chunk(
                self.database,
                self.evidence_store,
                node_name=parsed.node,
                chunk=parsed.message,
                now=parsed.received_at,
            ):
                stored_messages.append(parsed)
        return self._build_receipts(stored_messages)

    def retry_unstored_alarms(self) -> None:
        """Store one event of each unstored alarm, because its node may no longer be able to resend it.

        Also list as unstored the held tracks whose deadline precedes the last failure.
        """
        if self.last_failure_at:
            with self.database.open_read_session() as session:
                self.unstored_alarms.replace_held_alarms(
                    list_overdue_hold_alarms(session, self.last_failure_at)
                )
        if batch := self.unstored_alarms.list_messages(self.clock()):
            self._commit_batch(batch)

    def record_failure(self, error: Exception) -> None:
        """Count a storage `error`, and log it at most once per `ERROR_LOG_INTERVAL`."""
        self.metrics.storage_failures.inc()
        self.last_failure_at = now = self.clock()
        if refusal_cause := get_write_failure_cause(error):
            self.last_refused_write = now, refusal_cause
        if self._last_logged_at is None or abs(now - self._last_logged_at) > ERROR_LOG_INTERVAL:
            self._last_logged_at = now
            is_expected = isinstance(error, OSError) or _is_database_failure(error)
            cause = getattr(error, "orig", error)
            log.error(
                "Storing failed; nodes keep their events meanwhile: %s", cause, exc_info=not is_expected
            )

    def _write_snapshot_files(self, parsed: ParsedMessage) -> ParsedMessage:
        if isinstance(parsed, ValidMessage) and isinstance(parsed.message, Event) and parsed.message.snapshot:
            try:
                with self.database.open_writer_session() as session:
                    snapshot = get_masked_snapshot(session, node_name=parsed.node, event=parsed.message)
                return replace(
                    parsed,
                    message=parsed.message.model_copy(update={"snapshot": snapshot}),
                    snapshot_hashes=store_snapshot_files(self.evidence_store, snapshot) if snapshot else None,
                )
            except (OSError, SQLAlchemyError) as error:
                self.record_failure(error)  # The alarm is raised without its snapshot.
        return parsed

    def _commit_batch(self, batch: list[ParsedMessage]) -> list[ParsedMessage]:
        """Store `batch` in one transaction, and return the messages that were committed."""
        try:
            with self.database.begin_write_transaction() as session:
                stored_messages = store_message_batch(session, batch)
        except Exception as error:
            if len(batch) > 1 and not _is_database_failure(error):
                # The database is available, so one message caused the error. Retry each separately.
                return [committed for parsed in batch for committed in self._commit_batch([parsed])]
            self.record_failure(error)
            if get_write_failure_cause(error):  # The database is readable, so duplicates can be identified.
                with suppress(SQLAlchemyError), self.database.open_read_session() as session:
                    batch = exclude_stored_events(session, batch)
            self.unstored_alarms.record_failed_messages(batch, self.clock())
            return []
        self.unstored_alarms.record_stored_messages(stored_messages)
        return stored_messages

    def _build_receipts(self, stored_messages: list[ParsedMessage]) -> dict[str, Receipt]:
        receipts: dict[str, Receipt] = defaultdict(Receipt)
        for parsed in stored_messages:
            if isinstance(parsed, MalformedMessage):
                self.metrics.messages_malformed.inc()
                if parsed.node and parsed.event_id:
                    receipts[parsed.node].refused.append(Rejection(id=parsed.event_id, reason=parsed.reason))
            elif isinstance(parsed.message, Heartbeat):
                self.metrics.heartbeats.inc()
            elif isinstance(parsed.message, ClipChunk):
                receipts[parsed.node].committed.append(parsed.message.id)
            elif parsed.message.snapshot is None or parsed.snapshot_hashes:
                self.metrics.events_committed.inc()
                receipts[parsed.node].committed.append(parsed.message.id)
        return dict(receipts)


def _is_essential_message(parsed: ParsedMessage) -> bool:
    return isinstance(parsed, ValidMessage) and (
        not isinstance(parsed.message, Event) or is_alert(parsed.message)
    )


def _is_database_failure(error: Exception) -> bool:
    """Return True if `error` is caused by the state of the database, and not by a message."""
    return isinstance(error, OperationalError) or get_write_failure_cause(error) is not None
