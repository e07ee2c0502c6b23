"""The node's persistent queue of unacknowledged messages, and its handling of disk faults.

While the disk is full or failing, messages are buffered in memory. A corrupt file is quarantined.
"""

import itertools
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from edge_node.uplink import clocks
from edge_node.uplink.clocks import BootRecord, compute_timestamp_correction, get_clock_step
from edge_node.uplink.outbox_storage import (
    MIN_FREE_BYTES,
    STORAGE_ERRORS,
    OutboxEntry,
    OutboxFile,
    OutboxTable,
    PendingMessage,
    Priority,
    is_corruption_error,
    quarantine_database,
    recover_entries,
)
from shared.media import ClipChunk
from shared.messages import Event, update_sent_at

log = logging.getLogger(__name__)

FAULT_REPORT_DURATION_SECONDS = 30.0

DISK_RETRY_DELAY_SECONDS = 2.0
BOOT_RECORD_INTERVAL_SECONDS = 60.0  # While events are queued, uptime is saved in case of a power cut.
RECOVERY_BATCH_SIZE = 10

DEFAULT_OUTBOX_MEGABYTES = 1000
MAX_MEMORY_BYTES = 32_000_000
MAX_RECENT_AGE_SECONDS = 10.0  # A drone that is still present has caused a newer alert by then.
PERSIST_BATCH_SIZE = 10


class DiskFaultRegistry:
    """Thread-safe registry of disk faults for heartbeats.

    A fault expires FAULT_REPORT_DURATION_SECONDS after it is first reported, so one that occurs during an
    outage is still sent on reconnection.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: dict[str, tuple[str, float]] = {}  # Fault key -> (message, expiry time).

    def record_fault(self, fault_key: str, message: str) -> None:
        """Add or renew the fault `fault_key`. `message` is logged only if the fault is new."""
        with self._lock:
            if fault_key not in self._faults:
                log.error(message)
            self._faults[fault_key] = (message, math.inf)

    def report_faults(self, now: float) -> str | None:
        """Return the active faults' messages, or None, and start their expiry at monotonic time `now`."""
        with self._lock:
            self._faults = {
                fault_key: (message, min(expires_at, now + FAULT_REPORT_DURATION_SECONDS))
                for fault_key, (message, expires_at) in self._faults.items()
                if now < expires_at
            }
            return ". ".join(message for message, _ in self._faults.values()) or None


class DiskSpool:
    """Wraps `OutboxFile`, and records storage errors in `disk_faults` instead of raising them.

    Only opening the file raises: UserError, if another node has locked it or a newer release wrote it.
    """

    def __init__(self, path: Path, limit_bytes: int, disk_faults: DiskFaultRegistry) -> None:
        self.previous_boots: list[BootRecord] = []
        self._path, self._limit_bytes, self._disk_faults = path, limit_bytes, disk_faults
        self._file: OutboxFile | None = None
        self._pending_removals: set[str] = set()  # Acknowledged ids whose deletion has not yet succeeded.
        self._recovered_entries: Iterator[OutboxEntry] = iter(())
        self._last_recorded_boot = clocks.read_current_boot()
        self._retry_at = 0.0
        self._open_file()
        if self._file is None and not path.exists():  # The file was corrupt and has been quarantined.
            self._open_file()

    def __len__(self) -> int:
        file = self._file
        return max(0, file.entry_count - len(self._pending_removals)) if file else 0

    def add_entry(self, entry: OutboxEntry) -> bool:
        """Store `entry` and return True on success. On a full disk, lower-priority entries are evicted."""
        is_added = self._try_operation(lambda file: self._add_to_file(file, entry))
        if not is_added and self._try_operation(lambda file: file.evict_lower_priority(entry) > 0):
            self._disk_faults.record_fault(
                "eviction", "Queued messages are being evicted: clips first, alerts last"
            )
            is_added = self._try_operation(lambda file: self._add_to_file(file, entry))
        if self._try_operation(lambda file: file.evict_entries(file.total_bytes - self._limit_bytes)):
            self._disk_faults.record_fault(
                "limit", "The outbox is full: clips are evicted first, alerts last"
            )
        return bool(is_added)

    def list_by_priority(self, limit: int) -> list[tuple[str, int]]:
        """Return (id, priority) pairs in sending order, without those whose removal is pending."""
        rows = (
            self._try_operation(lambda file: file.list_by_priority(limit + len(self._pending_removals))) or []
        )
        return [(event_id, priority) for event_id, priority in rows if event_id not in self._pending_removals]

    def get_entry(self, event_id: str) -> OutboxEntry | None:
        return self._try_operation(lambda file: file.get_entry(event_id))

    def find_existing_ids(self, event_ids: Iterable[str]) -> set[str]:
        return self._try_operation(lambda file: file.find_existing_ids(event_ids)) or set()

    def remove_entries(self, event_ids: set[str]) -> None:
        """Delete the entries `event_ids`. If the disk fails, `run_maintenance` retries the deletion."""
        had_pending_removals = bool(self._pending_removals)
        self._pending_removals |= self.find_existing_ids(event_ids)
        if not had_pending_removals:
            self._try_operation(self._flush_pending_removals)

    def run_maintenance(self, now: float) -> bool:
        """Reopen and maintain the file. Return False during the retry delay that follows a disk error."""
        if now < self._retry_at:
            return False
        if self._file is None:
            self._open_file()
        self._try_operation(self._maintain_file)
        return now >= self._retry_at

    def close(self) -> None:
        self._try_operation(self._flush_pending_removals)
        self._try_operation(lambda file: file.record_boot(clocks.read_current_boot()))
        if self._file:
            self._file.connection.close()

    def _add_to_file(self, file: OutboxFile, entry: OutboxEntry) -> bool:
        file.add_within_disk_limit(entry, clocks.read_current_boot())
        return True

    def _flush_pending_removals(self, file: OutboxFile) -> None:
        file.remove_entries(self._pending_removals)
        self._pending_removals.clear()

    def _maintain_file(self, file: OutboxFile) -> None:
        if (free_bytes := file.free_bytes) < MIN_FREE_BYTES:
            self._disk_faults.record_fault(
                "full", f"The node's disk is full: {free_bytes // 1_000_000} MB are free"
            )
        self._flush_pending_removals(file)
        file.allocate_new_pages()
        current_boot, recorded_boot = clocks.read_current_boot(), self._last_recorded_boot
        if file.entry_count and (
            get_clock_step(recorded_boot.boot_epoch, current_boot.boot_epoch)
            or current_boot.uptime - recorded_boot.uptime > BOOT_RECORD_INTERVAL_SECONDS
        ):
            file.record_boot(current_boot)
            self._last_recorded_boot = current_boot
        for entry in itertools.islice(self._recovered_entries, RECOVERY_BATCH_SIZE):
            file.add_entry(entry, as_oldest=True)

    def _open_file(self) -> None:
        try:
            self._file = OutboxFile(self._path)
        except STORAGE_ERRORS as error:
            self._handle_storage_error(error)
        else:
            self.previous_boots = [
                boot for boot in self._file.boots if boot.id != self._last_recorded_boot.id
            ]

    def _try_operation[T](self, operation: Callable[[OutboxFile], T]) -> T | None:
        """Return `operation(file)`, or None if the file is not open or a storage error occurs."""
        try:
            return operation(self._file) if self._file else None
        except STORAGE_ERRORS as error:
            self._handle_storage_error(error)
            return None

    def _handle_storage_error(self, error: Exception) -> None:
        if is_corruption_error(error):
            if self._file:
                self._file.connection.close()
            self._file, self._pending_removals = None, set()
            with suppress(OSError):
                quarantine_path = quarantine_database(self._path)
                self._recovered_entries = itertools.chain(
                    self._recovered_entries, recover_entries(quarantine_path)
                )
                self._disk_faults.record_fault(
                    "corruption", f"The outbox was corrupt and has been quarantined as {quarantine_path.name}"
                )
                return
        self._retry_at = time.monotonic() + DISK_RETRY_DELAY_SECONDS
        cause = getattr(error, "strerror", None) or error
        self._disk_faults.record_fault(
            "failure", f"The outbox cannot be written ({cause}): events may be buffered in memory"
        )


class Outbox:
    """Thread-safe priority queue of events and clip chunks, persisted at `path` up to `limit_bytes`.

    Raises UserError if another node has locked the file or a newer release wrote it.
    """

    def __init__(self, path: Path, *, limit_bytes: int) -> None:
        self.disk_faults = DiskFaultRegistry()
        self._lock = threading.Lock()
        self._disk_spool = DiskSpool(path, limit_bytes, self.disk_faults)
        self._memory_table = OutboxTable(sqlite3.connect(":memory:", check_same_thread=False))
        self._recent_messages: dict[PendingMessage, float] = {}  # Expiry times, oldest first.

    @classmethod
    def open_for_node(
        cls, node: str, data_directory: Path, limit_megabytes: int = DEFAULT_OUTBOX_MEGABYTES
    ) -> Outbox:
        """Open or create the outbox of `node` in `data_directory`."""
        return cls(data_directory / f"outbox-{node}.sqlite", limit_bytes=limit_megabytes * 1_000_000)

    def __enter__(self) -> Outbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._disk_spool) + self._memory_table.entry_count

    def add_message(self, message: Event | ClipChunk) -> None:
        """Queue `message`. It is fsynced before this returns, or buffered in memory if the disk fails."""
        entry = OutboxEntry(
            message.id, Priority.from_message(message), message.encode(), clocks.read_current_boot()
        )
        with self._lock:
            previous_count = len(self)
            if not self._disk_spool.add_entry(entry):
                self._memory_table.add_entry(entry)
                if self._memory_table.evict_entries(self._memory_table.total_bytes - MAX_MEMORY_BYTES):
                    self.disk_faults.record_fault(
                        "memory", "The memory buffer is also full: clips are evicted first, alerts last"
                    )
            if entry.priority >= Priority.DRONE:
                self._recent_messages[PendingMessage(entry.id, entry.priority, is_recent=True)] = (
                    time.monotonic() + MAX_RECENT_AGE_SECONDS
                )
            if len(self) <= previous_count:  # An entry was evicted.
                recent_ids = [pending.id for pending in self._recent_messages]
                self._remove_from_recent(
                    set(recent_ids)
                    - self._memory_table.find_existing_ids(recent_ids)
                    - self._disk_spool.find_existing_ids(recent_ids)
                )

    def list_by_priority(self, limit: int) -> list[PendingMessage]:
        """Return up to `limit` messages: recent drone events first, then by priority, then newest first."""
        with self._lock:
            pending_by_id = {pending.id: pending for pending in reversed(self._recent_messages)}
            rows = self._memory_table.list_by_priority(limit) + self._disk_spool.list_by_priority(limit)
            for event_id, priority in rows:
                pending_by_id.setdefault(event_id, PendingMessage(event_id, priority))
        return sorted(pending_by_id.values(), key=lambda pending: (not pending.is_recent, -pending.priority))[
            :limit
        ]

    def prepare_payload(self, event_id: str) -> bytes | None:
        """Return the payload of `event_id` with a current `sent_at` and corrected timestamps.

        Return None if the entry is missing, or is corrupt, in which case it is deleted.
        """
        with self._lock:
            entry = self._memory_table.get_entry(event_id) or self._disk_spool.get_entry(event_id)
            boots = [*self._disk_spool.previous_boots, clocks.read_current_boot()]
        if entry is None:
            return None
        try:
            offset_seconds, now, restarted = compute_timestamp_correction(entry.creation_boot, boots)
            sent_at = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=now)
            return update_sent_at(
                entry.payload, sent_at, clock_offset=timedelta(seconds=offset_seconds), restarted=restarted
            )
        except ValueError, OverflowError:
            self.disk_faults.record_fault("entry", "An outbox entry was corrupt and has been dropped")
            self.remove_messages([event_id])
            return None

    def remove_messages(self, event_ids: Iterable[str]) -> None:
        """Delete the messages `event_ids`. Unknown ids are ignored."""
        removed_ids = set(event_ids)
        with self._lock:
            self._remove_from_recent(removed_ids)
            self._memory_table.remove_entries(removed_ids)
            self._disk_spool.remove_entries(removed_ids)

    def run_maintenance(self) -> None:
        """Expire recent messages and move buffered ones to a recovered disk. Call a few times a second."""
        with self._lock:
            now = time.monotonic()
            self._recent_messages = {
                pending: expires_at
                for pending, expires_at in self._recent_messages.items()
                if now < expires_at
            }
            if self._disk_spool.run_maintenance(now):
                self._persist_memory_entries(PERSIST_BATCH_SIZE)

    def close(self) -> None:
        """Persist the messages buffered in memory, if the disk allows, and close the file."""
        with self._lock:
            self._persist_memory_entries(self._memory_table.entry_count)
            self._disk_spool.close()
            self._memory_table.connection.close()

    def _remove_from_recent(self, removed_ids: set[str]) -> None:
        self._recent_messages = {
            pending: expires_at
            for pending, expires_at in self._recent_messages.items()
            if pending.id not in removed_ids
        }

    def _persist_memory_entries(self, limit: int) -> None:
        for event_id in self._memory_table.list_ids_to_persist(limit):
            entry = self._memory_table.get_entry(event_id)
            if not (entry and self._disk_spool.add_entry(entry)):
                return
            self._memory_table.remove_entries([event_id])
