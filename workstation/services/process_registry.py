"""Shares state between a site's workstation processes through one heartbeat row per process."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from operator import itemgetter

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from shared.messages import generate_id
from workstation.db.database import Database
from workstation.db.models.ingest import ProcessStatus
from workstation.services.faults import BrokerConnectionState

PROCESS_HEARTBEAT_INTERVAL = timedelta(seconds=2)
PROCESS_HEARTBEAT_TIMEOUT = timedelta(seconds=10)


class ProcessRegistry:
    """Publishes this process's status, and aggregates the statuses of all live processes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._uid = generate_id()
        self._last_published: ProcessStatus | None = None

    def publish_status(self, *, connected: bool, requested_widths: Mapping[int, int], now: datetime) -> None:
        """Write this process's row if it changed or its heartbeat is due, and delete expired rows.

        `connected` is the broker connection state. `requested_widths` maps camera ids to preview widths.
        """
        row = ProcessStatus(
            uid=self._uid,
            last_heartbeat_at=now,
            connected=connected,
            connection_changed_at=now,
            requested_widths=sorted(map(list, requested_widths.items())),
        )
        previous = self._last_published
        # A database outage resets `connection_changed_at`, so that nodes are not reported silent for it.
        if (
            previous
            and previous.connected == connected
            and abs(now - previous.last_heartbeat_at) <= PROCESS_HEARTBEAT_TIMEOUT
        ):
            if (
                previous.requested_widths == row.requested_widths
                and abs(now - previous.last_heartbeat_at) < PROCESS_HEARTBEAT_INTERVAL
            ):
                return
            row.connection_changed_at = previous.connection_changed_at
        with self._database.begin_write_transaction() as session:
            session.execute(
                delete(ProcessStatus).where(ProcessStatus.last_heartbeat_at < now - PROCESS_HEARTBEAT_TIMEOUT)
            )
            session.merge(row)
        self._last_published = row

    def get_site_broker_state(self, session: Session, now: datetime) -> BrokerConnectionState:
        """Return the site's broker state, which is connected while any live process is connected."""
        processes = _list_live_processes(session, now)
        if connect_times := [process.connection_changed_at for process in processes if process.connected]:
            return BrokerConnectionState(True, min(connect_times))
        return BrokerConnectionState(
            False, max((process.connection_changed_at for process in processes), default=now)
        )

    def get_site_preview_widths(
        self, session: Session, local_widths: Mapping[int, int], now: datetime
    ) -> dict[int, int]:
        """Return the largest preview width that any process requests, in pixels, by camera id.

        A preview lease replaces the previous one, so each process must request the union.
        """
        peer_widths = [
            pair
            for process in _list_live_processes(session, now)
            if process.uid != self._uid
            for pair in process.requested_widths
        ]
        return dict(
            sorted(
                [*((camera_id, width) for camera_id, width in peer_widths), *local_widths.items()],
                key=itemgetter(1),
            )
        )


def _list_live_processes(session: Session, now: datetime) -> Sequence[ProcessStatus]:
    is_recent = ProcessStatus.last_heartbeat_at.between(
        now - PROCESS_HEARTBEAT_TIMEOUT, now + PROCESS_HEARTBEAT_TIMEOUT
    )
    return session.scalars(select(ProcessStatus).where(is_recent)).all()
