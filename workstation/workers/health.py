"""Health and liveness of this workstation process: broker, storage, worker threads and camera overload."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from shared.mqtt import MqttClient
from workstation.db.errors import WriteFailureCause
from workstation.schemas.monitoring import (
    BROKER_UNREACHABLE_PROBLEM,
    CAMERA_OVERLOADED_PROBLEM,
    DATABASE_STALLED_PROBLEM,
    DISK_FULL_PROBLEM,
    PROCESS_DISCONNECTED_PROBLEM,
    STORAGE_FAILING_PROBLEM,
    WRITE_FAILURE_PROBLEMS,
    UnstoredAlarmProblem,
)
from workstation.services.cameras.coverage import has_overloaded_camera
from workstation.services.faults import BrokerConnectionState
from workstation.services.process_registry import ProcessRegistry
from workstation.workers.ingest.message_writer import MessageWriter
from workstation.workers.periodic import PeriodicThread
from workstation.workers.previews import PreviewRouter

FAILURE_WARNING_DURATION = timedelta(seconds=30)
STALL_WARNING_SECONDS = 15
LIVENESS_TIMEOUT_SECONDS = 60
# After a database's "disk full" error, routine messages are deferred for as long as such errors have lasted,
# between this and `FAILURE_WARNING_DURATION`. The next routine write is the probe for free space.
MIN_DEFERRAL_DURATION = timedelta(seconds=2)
MAX_RECURRENCE_DELAY = timedelta(seconds=5)  # Nodes resend sooner, so a later error is a new failure.
RESERVED_DISK_BYTES = 100_000_000  # With less free space, only alerts and heartbeats are stored.


class HealthMonitor:
    """Reports this process's health. It has no thread: `AlarmTimerWorker` calls the `refresh_*` methods.

    `get_problems` and `is_alive` do no I/O, so they return even while the database is stalled.
    """

    def __init__(
        self,
        data_dir: Path,
        message_writer: MessageWriter,
        mqtt_client: MqttClient,
        process_registry: ProcessRegistry,
        preview_router: PreviewRouter,
    ) -> None:
        self._data_dir, self._message_writer, self._mqtt_client = data_dir, message_writer, mqtt_client
        self._process_registry, self._preview_router = process_registry, preview_router
        self.startup_problems: list[str] = []  # Reported until the process restarts.
        self._clock = message_writer.clock
        self._threads: list[PeriodicThread] = []
        self._is_only_peer_connected = self._has_overloaded_camera = False
        self._disk_full_since = self._deferral_ends_at = datetime.min.replace(tzinfo=UTC)

    def register_threads(self, *threads: PeriodicThread) -> None:
        """Include `threads` in stall detection and in the liveness check."""
        self._threads.extend(threads)

    def get_problems(self) -> list[str]:
        """Return a message for each condition that could prevent an alarm; an empty list if healthy."""
        now, writer = self._clock(), self._message_writer
        problems = list(self.startup_problems)
        if unstored_alarms := writer.unstored_alarms.list_alarms():
            problems.append(UnstoredAlarmProblem.from_alarms(unstored_alarms))
        if not self._mqtt_client.is_connected:
            problems.append(
                PROCESS_DISCONNECTED_PROBLEM if self._is_only_peer_connected else BROKER_UNREACHABLE_PROBLEM
            )
        if self._get_max_iteration_age_seconds() > STALL_WARNING_SECONDS:
            problems.append(DATABASE_STALLED_PROBLEM)
        if writer.last_failure_at and now - writer.last_failure_at < FAILURE_WARNING_DURATION:
            problems.append(STORAGE_FAILING_PROBLEM)
        elif writer.is_disk_low:
            problems.append(DISK_FULL_PROBLEM)
        if cause := self._get_recent_write_failure_cause():
            problems.append(WRITE_FAILURE_PROBLEMS[cause])
        if self._has_overloaded_camera:
            problems.append(CAMERA_OVERLOADED_PROBLEM)
        return problems

    def is_alive(self) -> bool:
        """Return False if a registered thread has been blocked for `LIVENESS_TIMEOUT_SECONDS`.

        A broker or database outage does not count: iterations then fail, but they still return.
        """
        return self._get_max_iteration_age_seconds() < LIVENESS_TIMEOUT_SECONDS

    def refresh_disk_state(self) -> int:
        """Return the free bytes in `data_dir`, and update the message writer's `is_disk_low`.

        Return 0 while the database reports a full disk, which for PostgreSQL may be another machine's.
        """
        is_database_full = self._get_recent_write_failure_cause() == "disk_full"
        free_bytes = shutil.disk_usage(self._data_dir).free
        self._message_writer.is_disk_low = (
            is_database_full and self._update_deferral()
        ) or free_bytes < RESERVED_DISK_BYTES
        return 0 if is_database_full else free_bytes

    def refresh_camera_state(self) -> None:
        with self._message_writer.database.open_read_session() as session:
            self._has_overloaded_camera = has_overloaded_camera(session, now=self._clock())

    def refresh_broker_state(self) -> BrokerConnectionState:
        """Publish this process's status to the registry, and return the whole site's broker state."""
        is_connected = self._mqtt_client.is_connected
        self._process_registry.publish_status(
            connected=is_connected,
            requested_widths=self._preview_router.get_requested_widths(),
            now=self._clock(),
        )
        with self._message_writer.database.open_read_session() as session:
            site_state = self._process_registry.get_site_broker_state(session, self._clock())
        self._is_only_peer_connected = site_state.connected and not is_connected
        return site_state

    def retry_unstored_alarms(self) -> None:
        self._message_writer.retry_unstored_alarms()

    def _update_deferral(self) -> bool:
        """Extend the deferral of routine messages past the last refused write. Return True while it lasts."""
        assert self._message_writer.last_refused_write
        failed_at, _ = self._message_writer.last_refused_write
        if failed_at - self._deferral_ends_at > MAX_RECURRENCE_DELAY or failed_at < self._disk_full_since:
            self._disk_full_since = failed_at
        self._deferral_ends_at = failed_at + min(
            max(failed_at - self._disk_full_since, MIN_DEFERRAL_DURATION), FAILURE_WARNING_DURATION
        )
        return self._clock() < self._deferral_ends_at

    def _get_recent_write_failure_cause(self) -> WriteFailureCause | None:
        if self._message_writer.last_refused_write is None:
            return None
        failed_at, cause = self._message_writer.last_refused_write
        return cause if self._clock() - failed_at < FAILURE_WARNING_DURATION else None

    def _get_max_iteration_age_seconds(self) -> float:
        return max((thread.iteration_age_seconds for thread in self._threads), default=0.0)
