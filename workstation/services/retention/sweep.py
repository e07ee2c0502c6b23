"""Apply the retention policy: delete data by age, and earlier while the disk is nearly full.

The audit log is never deleted.
"""

import logging
import sys
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Select, func, select, union

from workstation.db.database import Database
from workstation.db.models.alarms import Alarm
from workstation.db.models.cameras import CoverageGap
from workstation.db.models.detections import EventRecord
from workstation.db.models.evidence import Clip, ClipChunk
from workstation.db.models.suppressions import SuppressionWindow
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.retention.candidates import (
    is_database_size_significant,
    list_eviction_candidates,
    select_deletable_alarms,
    select_deletable_clips,
    select_deletable_events,
    sum_requested_video_bytes,
)
from workstation.services.retention.deletion import (
    EVENT_DELETE_BATCH_SIZE,
    EVIDENCE_HASH_COLUMNS,
    BatchDeleter,
)
from workstation.services.retention.notices import record_alarm_eviction, record_detection_eviction
from workstation.services.retention.thinning import thin_long_alarms
from workstation.services.retention.video_thinning import thin_long_videos
from workstation.services.site import get_site_policy

log = logging.getLogger(__name__)

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # As a cutoff, it expires nothing.
FULL_SCAN_INTERVAL = timedelta(hours=6)
INCOMPLETE_CLIP_RETENTION = timedelta(days=7)
MIN_DETECTION_RETENTION = timedelta(hours=1)
MIN_RECORDING_RETENTION = timedelta(hours=24)  # Of a requested recording, while the disk is nearly full.


class RetentionEnforcer:
    """Run retention passes, keeping the scan position between them."""

    def __init__(self, database: Database, files: EvidenceStore) -> None:
        self._database, self._files, self._deleter = database, files, BatchDeleter(database, files)
        self._last_full_scan_at = UNIX_EPOCH
        self._event_cursor = 0  # All remaining events up to this id belong to alarms.
        self._last_counted_event_id: int | None = None  # The newest event when the previous pass began.

    def is_disk_over_limit(self) -> bool:
        with self._database.open_read_session() as session:
            return self._files.get_disk_usage().get_excess_bytes(get_site_policy(session).disk_percent) > 0

    def run_pass(self, now: datetime, *, can_delete_early: bool = True) -> Iterator[None]:
        """Run one pass, yielding after each small unit of work. A pass with nothing to delete is cheap."""
        with self._database.open_read_session() as session:
            policy = get_site_policy(session)
        alarm_cutoff = now - timedelta(days=policy.alarm_days) if policy.alarm_days else UNIX_EPOCH
        detection_cutoff = max(now - timedelta(days=policy.detection_days), alarm_cutoff)
        is_full_scan_due = abs(now - self._last_full_scan_at) >= FULL_SCAN_INTERVAL
        if is_full_scan_due:
            self._last_full_scan_at, self._event_cursor = now, 0

        new_event_count = self._count_new_events()
        deleted_event_count = yield from self._delete_old_events(detection_cutoff)
        yield from self._deleter.delete_alarms(select_deletable_alarms(seen_before=alarm_cutoff, now=now))
        yield from thin_long_alarms(self._database, self._deleter, now)
        yield from thin_long_videos(self._database, self._deleter, now)
        yield from self._deleter.delete_recordings(detection_cutoff)
        if can_delete_early and policy.disk_percent and self.is_disk_over_limit():
            yield from self._deleter.delete_recordings(now - MIN_RECORDING_RETENTION)
            yield from self._limit_database_growth(
                new_event_count - deleted_event_count, policy.disk_percent, now
            )
            if days := policy.alarm_days_when_full:
                candidate_query = select_deletable_alarms(seen_before=now - timedelta(days=days), now=now)
                yield from self._evict_alarms(candidate_query, policy.disk_percent, now)
        if is_full_scan_due:
            yield from self._run_full_scan(now, alarm_cutoff, detection_cutoff)

    def reset_new_event_count(self) -> None:
        """Discard the count of new events, for which another process has already freed space."""
        self._last_counted_event_id = None

    def _count_new_events(self) -> int:
        """Return the number of events without an alarm that were stored since the previous call."""
        with self._database.open_read_session() as session:
            newest_id = session.scalar(select(func.max(EventRecord.id))) or 0
            previous_id = newest_id if self._last_counted_event_id is None else self._last_counted_event_id
            self._last_counted_event_id = newest_id
            new_events = select_deletable_events().where(EventRecord.id > previous_id)
            return session.scalars(select(func.count()).select_from(new_events.subquery())).one()

    def _delete_old_events(
        self,
        received_before: datetime,
        limit: int = sys.maxsize,
        on_delete: Callable[[datetime], None] | None = None,
    ) -> Generator[None, None, int]:
        """Delete up to `limit` events without an alarm, received before the cutoff; return the count.

        `on_delete` is called after each batch, with the latest arrival time in it.
        Ids increase with arrival time, so a scan by id needs no index on `received_at`.
        """
        deleted_count = 0
        while deleted_count < limit:
            query = (
                select_deletable_events()
                .add_columns(EventRecord.received_at)
                .where(EventRecord.id > self._event_cursor)
            )
            with self._database.open_read_session() as session:
                events = session.execute(query.order_by(EventRecord.id).limit(EVENT_DELETE_BATCH_SIZE)).all()
            expired_ids = [event_id for event_id, received_at in events if received_at < received_before]
            expired_ids = expired_ids[: limit - deleted_count]
            self._event_cursor = events[0].id - 1 if events else self._event_cursor
            if not expired_ids:
                break
            yield from self._deleter.delete_events(expired_ids)
            if on_delete:
                on_delete(dict(map(tuple, events))[expired_ids[-1]])
            deleted_count += len(expired_ids)
        return deleted_count

    def _limit_database_growth(
        self, new_event_count: int, max_disk_percent: int, now: datetime
    ) -> Iterator[None]:
        """Delete up to `new_event_count` of the oldest events, so that the database stops growing.

        A database reuses freed pages but does not shrink, so deleting more would free no disk space.
        """
        with self._database.open_read_session() as session:
            is_significant = is_database_size_significant(session, self._files.get_disk_usage())

        def audit_deletion(received_until: datetime) -> None:
            with self._database.begin_write_transaction() as session:
                record_detection_eviction(
                    session, received_until=received_until, disk_percent=max_disk_percent, now=now
                )

        if is_significant:
            yield from self._delete_old_events(now - MIN_DETECTION_RETENTION, new_event_count, audit_deletion)

    def _evict_alarms(
        self, candidate_query: Select[Any], max_disk_percent: int, now: datetime
    ) -> Iterator[None]:
        """Delete alarms from `candidate_query` until disk usage is at most `max_disk_percent`.

        Requested video that belongs to no alarm does not count, because it is deleted within a day.
        """

        def get_required_bytes() -> int:
            return self._files.get_disk_usage().get_excess_bytes(max_disk_percent) - requested_bytes

        with self._database.open_read_session() as session:
            requested_bytes = sum_requested_video_bytes(session)
            ids = list_eviction_candidates(session, candidate_query, required_bytes=get_required_bytes())
        for alarm_id in ids:
            if get_required_bytes() <= 0:
                return
            log.warning("The disk is over %d%% full: deleting alarm %d early", max_disk_percent, alarm_id)
            yield from self._deleter.delete_alarm(
                candidate_query.where(Alarm.id == alarm_id),
                partial(record_alarm_eviction, disk_percent=max_disk_percent, now=now),
            )

    def _run_full_scan(
        self, now: datetime, alarm_cutoff: datetime, detection_cutoff: datetime
    ) -> Iterator[None]:
        """Delete expired clips, clip chunks, coverage gaps, suppression windows and orphaned files."""
        yield from self._deleter.delete_clips(
            select_deletable_clips().where(Clip.received_at < detection_cutoff)
        )
        for table, id_query in (
            (ClipChunk, select(ClipChunk.id).where(ClipChunk.received_at < now - INCOMPLETE_CLIP_RETENTION)),
            (CoverageGap, select(CoverageGap.id).where(CoverageGap.ended_at < alarm_cutoff)),
            (SuppressionWindow, select(SuppressionWindow.id).where(SuppressionWindow.ends_at < alarm_cutoff)),
        ):
            yield from self._deleter.delete_rows(table, id_query)
        # A file without a row may belong to another database, so it is retained as long as an alarm.
        for prefix in self._files.list_hash_prefixes():
            hash_query = union(
                *(
                    select(column).where(column.between(prefix, f"{prefix}g"))
                    for column in EVIDENCE_HASH_COLUMNS
                )
            )
            with self._database.open_read_session() as session:
                referenced_hashes = set(session.scalars(hash_query))
            yield from self._deleter.delete_files(
                self._files.find_orphan_files(
                    prefix, referenced_hashes=referenced_hashes, written_before=alarm_cutoff
                )
            )
            yield
