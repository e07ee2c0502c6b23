"""Builds the disk reserves in the background, and rebuilds them after use."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from workstation.db.database import Database
from workstation.db.reserve import (
    SQLITE_RESERVE_BYTES,
    FileReserve,
    allocate_sqlite_reserve,
    get_sqlite_reserve_bytes,
)
from workstation.workers.periodic import PeriodicThread

SEGMENT_INTERVAL_SECONDS = 0.5
FIRST_ALLOCATION_DELAY_SECONDS = 5  # So that it does not compete with start-up.
ALLOCATION_INTERVAL_SECONDS = 60  # An allocation holds the write lock while it writes the whole reserve.


class ReserveWorker(PeriodicThread):
    """Adds one segment to the file reserve per iteration, and replenishes SQLite's free pages."""

    def __init__(self, data_dir: Path, database: Database, on_error: Callable[[Exception], None]) -> None:
        super().__init__(
            "reserve", self._replenish_reserves, interval_seconds=SEGMENT_INTERVAL_SECONDS, on_error=on_error
        )
        self._data_dir, self._database, self._file_reserve = data_dir, database, FileReserve(data_dir)
        self._next_allocation_at = time.monotonic() + FIRST_ALLOCATION_DELAY_SECONDS
        self._is_log_allocated = False  # SQLite deletes the write-ahead log at each clean shutdown.

    def _replenish_reserves(self) -> None:
        self._file_reserve.add_segment()
        is_due = time.monotonic() >= self._next_allocation_at
        if is_due and self._database.read_engine.dialect.name == "sqlite" and self._can_allocate():
            self._next_allocation_at = time.monotonic() + ALLOCATION_INTERVAL_SECONDS
            with self._database.begin_write_transaction() as session:
                if not self._is_log_allocated or get_sqlite_reserve_bytes(session) < SQLITE_RESERVE_BYTES / 2:
                    allocate_sqlite_reserve(session)
            self._is_log_allocated = True

    def _can_allocate(self) -> bool:
        """Return True if the disk can hold the reserve in both the log and the database, with a margin."""
        return shutil.disk_usage(self._data_dir).free >= 3 * SQLITE_RESERVE_BYTES
