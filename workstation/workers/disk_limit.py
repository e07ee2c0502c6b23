"""Makes the rolling recordings on the workstation's disk shrink before retention deletes anything early."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select

from shared.commands import Commands, DiskLimit
from shared.topics import get_commands_topic
from shared.unused_recordings import trim_unused_recordings
from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.models.cameras import Node
from workstation.schemas.cameras import has_recent_heartbeat
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.site import get_site_policy
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

DISK_LIMIT_INTERVAL_SECONDS = 5
# Recordings stay this fraction of the disk below `disk_percent`, or this many bytes if that is less.
HEADROOM_DISK_FRACTION, MAX_HEADROOM_BYTES = 0.02, 5_000_000_000


class DiskLimitWorker(PeriodicThread):
    """Publishes the limit to every online node, and applies it to the unused recordings in `data_dir`."""

    def __init__(
        self,
        database: Database,
        evidence_store: EvidenceStore,
        data_dir: Path,
        publish: Callable[[str, bytes], object],
        clock: Clock,
    ) -> None:
        super().__init__(
            "disk-limit",
            self.enforce_disk_limit,
            interval_seconds=DISK_LIMIT_INTERVAL_SECONDS,
            on_error=lambda error: log.error("Limiting the rolling recordings failed: %r", error),
        )
        self._database, self._evidence_store, self._data_dir = database, evidence_store, data_dir
        self._publish, self._clock = publish, clock

    def enforce_disk_limit(self) -> None:
        with self._database.open_read_session() as session:
            disk_percent = get_site_policy(session).disk_percent
            nodes = session.scalars(select(Node).where(Node.software_version.is_not(None))).all()
        total_bytes = self._evidence_store.get_disk_usage().total_bytes
        headroom_bytes = min(int(HEADROOM_DISK_FRACTION * total_bytes), MAX_HEADROOM_BYTES)
        min_free_bytes = total_bytes * (100 - disk_percent) // 100 + headroom_bytes if disk_percent else 0
        commands = Commands(disk_limit=DiskLimit(total_bytes=total_bytes, min_free_bytes=min_free_bytes))
        for node in nodes:
            if has_recent_heartbeat(node.last_heartbeat_at, self._clock()):
                self._publish(get_commands_topic(node.name), commands.encode())
        trim_unused_recordings(self._data_dir, time.time(), min_free_bytes)
