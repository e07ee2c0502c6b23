"""Runs retention in small steps, in one process of the site."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.retention.sweep import RetentionEnforcer
from workstation.workers.disk_limit import DISK_LIMIT_INTERVAL_SECONDS
from workstation.workers.leader_election import LeaderLease, SingletonJob
from workstation.workers.periodic import PeriodicThread

RETENTION_PASS_INTERVAL_SECONDS = 60
RETENTION_STEP_INTERVAL_SECONDS = 0.05  # Leaves the write lock to ingest between steps.
RECORDING_SHRINK_SECONDS = 4 * DISK_LIMIT_INTERVAL_SECONDS


class RetentionWorker(PeriodicThread):
    """Starts a retention pass every `RETENTION_PASS_INTERVAL_SECONDS`, and runs one step per iteration."""

    def __init__(
        self,
        database: Database,
        evidence_store: EvidenceStore,
        clock: Clock,
        on_error: Callable[[Exception], None],
    ) -> None:
        super().__init__(
            "retention",
            self._run_retention_step,
            interval_seconds=RETENTION_STEP_INTERVAL_SECONDS,
            on_error=on_error,
        )
        self._database = database
        self._clock = clock
        self._enforcer = RetentionEnforcer(database, evidence_store)
        self._current_pass: Iterator[None] | None = None
        self._was_disk_over_limit = False
        # The first pass is delayed so that it does not compete with start-up.
        self._next_pass_at = time.monotonic() + RETENTION_PASS_INTERVAL_SECONDS
        self._lease = LeaderLease(database, SingletonJob.RETENTION)

    def __exit__(self, *exception_info: object) -> None:
        super().__exit__(*exception_info)
        with suppress(SQLAlchemyError):  # An unreleased lease expires.
            self._lease.release()

    def _run_retention_step(self) -> None:
        if self._current_pass is None and time.monotonic() >= self._next_pass_at:
            self._start_pass()
        # Cleared first, so that an exception abandons the pass until the next one is due.
        retention_pass, self._current_pass = self._current_pass, None
        if retention_pass and self._try_acquire_lease() and next(retention_pass, "done") != "done":
            self._current_pass = retention_pass

    def _start_pass(self) -> None:
        """Start a pass, unless the disk has just exceeded its limit: then rolling recordings shrink first."""
        self._next_pass_at = time.monotonic() + RETENTION_PASS_INTERVAL_SECONDS
        is_over_limit = self._enforcer.is_disk_over_limit()
        if is_over_limit and not self._was_disk_over_limit:
            self._next_pass_at = time.monotonic() + RECORDING_SHRINK_SECONDS
        else:
            self._current_pass = self._enforcer.run_pass(self._clock(), can_delete_early=is_over_limit)
        self._was_disk_over_limit = is_over_limit

    def _try_acquire_lease(self) -> bool:
        """Acquire or renew the lease, and return True if this process holds it.

        Two processes would each free space for the same new events. A SQLite site has one process,
        and skips the lease because a full disk would reject the write just when retention is needed.
        """
        if self._database.read_engine.dialect.name == "sqlite" or self._lease.acquire_or_renew():
            return True
        self._enforcer.reset_new_event_count()
        return False
