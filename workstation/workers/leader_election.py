"""Leader election: a lease in the database gives each singleton job to one workstation process."""

import time
from collections.abc import Callable
from enum import IntEnum

from sqlalchemy import select

from shared.messages import generate_id
from workstation.db.database import Database
from workstation.db.models.outputs import LeaderLeaseRecord

LEASE_RENEWAL_INTERVAL_SECONDS = 2
LEASE_DURATION_SECONDS = 8
LEASE_TAKEOVER_SECONDS = 10


class SingletonJob(IntEnum):
    """Work that only one process of a site may do at a time. The value is the id of its lease's row."""

    OUTPUT_DELIVERY = 1
    RETENTION = 2
    RECEIVERS = 3


class LeaderLease:
    """The right to run `job`, valid for `LEASE_DURATION_SECONDS` after each renewal.

    The leader replaces a token at each renewal. A process that observes the same token for
    `LEASE_TAKEOVER_SECONDS` takes over, so the processes' clocks need not agree, and a suspended leader is
    replaced like a crashed one.
    """

    def __init__(
        self, database: Database, job: SingletonJob, monotonic_clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._database, self._row_id, self._monotonic_clock = database, job.value, monotonic_clock
        self._own_token, self._renewed_at = "", -float("inf")
        self._observed_token: str | None = None
        self._observed_at = 0.0

    @property
    def is_held(self) -> bool:
        return self._monotonic_clock() - self._renewed_at < LEASE_DURATION_SECONDS

    def acquire_or_renew(self) -> bool:
        """Acquire or renew the lease if that is due, and return True if this process holds it."""
        now = self._monotonic_clock()
        if now - self._renewed_at >= LEASE_RENEWAL_INTERVAL_SECONDS:
            with self._database.open_read_session() as session:
                token = session.scalar(select(LeaderLeaseRecord.token).filter_by(id=self._row_id))
            if token != self._observed_token:
                self._observed_token, self._observed_at = token, self._monotonic_clock()
            is_available = (
                token in (None, self._own_token) or now - self._observed_at >= LEASE_TAKEOVER_SECONDS
            )
            if is_available and self._compare_and_swap(token, new_token := generate_id()):
                self._own_token, self._renewed_at = new_token, now
        return self.is_held

    def release(self) -> None:
        """Release the lease, if held, so that another process can acquire it immediately."""
        if self._own_token:
            own_token, self._own_token, self._renewed_at = self._own_token, "", -float("inf")
            self._compare_and_swap(own_token, None)

    def _compare_and_swap(self, expected_token: str | None, new_token: str | None) -> bool:
        with self._database.begin_write_transaction() as session:
            # Write transactions are serialised across processes, so this compare-and-swap is atomic.
            row = session.get(LeaderLeaseRecord, self._row_id) or LeaderLeaseRecord(id=self._row_id)
            if row.token != expected_token:
                return False
            row.token = new_token
            session.add(row)
            return True
