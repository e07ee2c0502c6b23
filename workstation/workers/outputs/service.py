"""The thread that polls for enabled outputs and runs the dispatcher."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.models.outputs import Output, OutputProgress
from workstation.schemas.monitoring import UnstoredAlarm
from workstation.services.advisories.queries import find_last_notification_time
from workstation.services.changes import get_last_notifiable_change_number
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.outputs.channels.base import OutputContext
from workstation.workers.outputs.dispatcher import OutputDispatcher
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

OUTPUT_POLL_INTERVAL_SECONDS = 0.05  # For commits by other processes. Local commits wake the thread.
IDLE_POLL_INTERVAL_SECONDS = 2.0


class OutputService:
    """Context manager that delivers notifications in the background.

    While no output is enabled, it runs only one query every `IDLE_POLL_INTERVAL_SECONDS`.
    """

    def __init__(
        self,
        database: Database,
        evidence: EvidenceStore,
        get_problems: Callable[[], list[str]],
        list_unstored_alarms: Callable[[], list[UnstoredAlarm]],
        clock: Clock,
        dashboard_url: str,
    ) -> None:
        self.context = OutputContext(
            database, evidence, get_problems, list_unstored_alarms, clock, dashboard_url
        )
        self._thread = PeriodicThread(
            "outputs",
            self._poll_outputs,
            interval_seconds=OUTPUT_POLL_INTERVAL_SECONDS,
            on_error=self._log_error_once,
        )
        self._exit_stack = ExitStack()
        self._dispatcher: OutputDispatcher | None = None
        self._idle_until = 0.0
        self._last_advisory_at: datetime | None = None
        self._last_error: str | None = None

    def __enter__(self) -> None:
        self._exit_stack.enter_context(self._thread)
        self._exit_stack.enter_context(self.context.database.listen_for_commits(self._thread.wake_up))

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()
        if self._dispatcher:
            try:
                self._dispatcher.close()
            except SQLAlchemyError as error:  # The lease then expires.
                self._log_error_once(error)

    def wake_up(self) -> None:
        """Poll immediately. Call this after an output has been created or modified."""
        self._idle_until = 0.0
        self._thread.wake_up()

    def _poll_outputs(self) -> None:
        if time.monotonic() < self._idle_until:
            return
        with self.context.database.open_read_session() as session:
            query = select(Output.id, Output.revision, Output.change_cursor)
            outputs = [OutputProgress(*row) for row in session.execute(query.filter_by(enabled=True))]
            latest_change_number = get_last_notifiable_change_number(session) if outputs else 0
            last_advisory_at = find_last_notification_time(session) if outputs else None
        if not outputs:
            self._idle_until = time.monotonic() + IDLE_POLL_INTERVAL_SECONDS
        elif self._dispatcher is None:
            self._dispatcher = OutputDispatcher(self.context)
        if self._dispatcher:
            self._dispatcher.run_once(outputs, latest_change_number)
            if last_advisory_at != self._last_advisory_at:  # Ingest has queued its deliveries.
                self._dispatcher.wake_workers()
        self._last_advisory_at, self._last_error = last_advisory_at, None

    def _log_error_once(self, error: Exception) -> None:
        if self._last_error != (error_name := type(error).__name__):
            log.error("Output dispatch failed: %s", error_name)
        self._last_error = error_name
