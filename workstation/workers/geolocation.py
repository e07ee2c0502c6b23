"""Refines the cameras' orientations from recent tracks."""

import logging
from datetime import UTC, datetime, timedelta

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.services.detections.node_clock import CLOCK_SKEW_TOLERANCE
from workstation.services.geolocation.consensus import SEGMENT_SECONDS
from workstation.services.geolocation.refinements import refine_orientations
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

REFINEMENT_POLL_INTERVAL_SECONDS = 1


class RefinementWorker(PeriodicThread):
    """Processes each interval of `SEGMENT_SECONDS` once its events have arrived, or skips it if overloaded.

    All processes use the same intervals, so only the first to store a result has an effect.
    """

    def __init__(self, database: Database, clock: Clock) -> None:
        super().__init__(
            "refinement",
            self.process_latest_interval,
            interval_seconds=REFINEMENT_POLL_INTERVAL_SECONDS,
            on_error=lambda error: log.error("Orientation refinement failed: %r", error),
        )
        self._database, self._clock = database, clock
        self._processed_until: datetime | None = None

    def process_latest_interval(self) -> None:
        timestamp = (self._clock() - CLOCK_SKEW_TOLERANCE).timestamp()
        until = datetime.fromtimestamp(timestamp - timestamp % SEGMENT_SECONDS, UTC)
        if until != self._processed_until:
            self._processed_until = until
            refine_orientations(self._database, since=until - timedelta(seconds=SEGMENT_SECONDS), until=until)
