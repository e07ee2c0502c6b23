"""Delete rows and evidence files in small transactions, so that ingest is never blocked for long.

Each transaction checks its selection again, because a user may have set a retention hold since.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Any

from sqlalchemy import Select, delete, func, select, union
from sqlalchemy.orm import Session

from workstation.db.base import BaseWithId
from workstation.db.database import Database
from workstation.db.models.alarms import Alarm, alarm_events
from workstation.db.models.detections import Detection, EventRecord, Track
from workstation.db.models.evidence import Clip, RecordingRequest, Snapshot
from workstation.services.alarms.clips import select_incursion_clips
from workstation.services.evidence.file_store import EvidenceStore, EvidenceSuffix
from workstation.services.retention.candidates import (
    CLIP_EVENT_JOIN_CONDITION,
    select_deletable_clips,
    select_deletable_events,
    select_deletable_tracks,
)

DETECTION_DELETE_BATCH_SIZE = 2000
EVENT_DELETE_BATCH_SIZE = 400
ROW_DELETE_BATCH_SIZE = 50
EVIDENCE_HASH_COLUMNS = (Snapshot.sha256, Snapshot.crop_sha256, Clip.sha256)

_NO_SESSION_SYNC = {"synchronize_session": False}
_EvidenceFileKey = tuple[str, EvidenceSuffix]


class BatchDeleter:
    """Deletion operations as generators that yield after each transaction."""

    def __init__(self, database: Database, files: EvidenceStore) -> None:
        self._database, self._files = database, files

    def delete_alarms(self, id_query: Select[Any]) -> Iterator[None]:
        """Delete the alarms that `id_query` selects, oldest first, as `delete_alarm` does."""
        while ids := self._fetch_scalars(
            id_query.order_by(Alarm.last_seen_at).limit(EVENT_DELETE_BATCH_SIZE)
        ):
            for alarm_id in ids:
                yield from self.delete_alarm(id_query.where(Alarm.id == alarm_id))

    def delete_alarm(
        self, id_query: Select[Any], on_delete: Callable[[Session, Alarm], None] | None = None
    ) -> Iterator[None]:
        """Delete the alarm that `id_query` selects, with the events and evidence that no other alarm has.

        `on_delete` is called first, in the transaction that deletes the alarm.
        """
        with self._database.begin_write_transaction() as session:
            alarm_id = session.scalar(id_query)
            alarm = session.get_one(Alarm, alarm_id) if alarm_id else None
            if alarm and on_delete:
                on_delete(session, alarm)
            clip_ids = [clip.id for clip in session.scalars(select_incursion_clips(alarm))] if alarm else []
            event_ids = session.scalars(select(alarm_events.c.event_id).filter_by(alarm_id=alarm_id)).all()
            session.execute(delete(Alarm).where(Alarm.id == alarm_id))
        yield
        yield from self.delete_events(event_ids)
        for id_batch in batched(clip_ids, EVENT_DELETE_BATCH_SIZE, strict=False):
            yield from self.delete_clips(select_deletable_clips().where(Clip.id.in_(id_batch)))

    def delete_recordings(self, requested_before: datetime) -> Iterator[None]:
        """Delete the earlier requests that belong to no alarm, and every clip without its request."""
        yield from self.delete_rows(
            RecordingRequest,
            select(RecordingRequest.id).where(
                RecordingRequest.alarm_id.is_(None), RecordingRequest.requested_at < requested_before
            ),
        )
        yield from self.delete_clips(select_deletable_clips().where(Clip.request_uid > ""))

    def delete_events(self, event_ids: Sequence[int]) -> Iterator[None]:
        """Delete the events in `event_ids` that belong to no alarm, with their detections and evidence."""
        for batch in self._split_event_batches(event_ids):
            with self._database.begin_write_transaction() as session:
                files = _delete_event_rows(session, batch)
            yield
            yield from self._delete_unreferenced_files(files)

    def delete_clips(self, id_query: Select[Any]) -> Iterator[None]:
        """Delete the clips that `id_query` selects, and their files."""
        while ids := self._fetch_scalars(id_query.limit(ROW_DELETE_BATCH_SIZE)):
            with self._database.begin_write_transaction() as session:
                files = _delete_clip_rows(session, id_query.where(Clip.id.in_(ids)))
            yield
            yield from self._delete_unreferenced_files(files)

    def delete_rows(self, table: type[BaseWithId], id_query: Select[Any]) -> Iterator[None]:
        """Delete the rows of `table` that `id_query` selects."""
        while ids := self._fetch_scalars(id_query.limit(ROW_DELETE_BATCH_SIZE)):
            with self._database.begin_write_transaction() as session:
                session.execute(
                    delete(table).where(
                        table.id.in_(session.scalars(id_query.where(table.id.in_(ids))).all())
                    )
                )
            yield

    def delete_files(self, paths: Sequence[Path]) -> Iterator[None]:
        """Delete `paths`, whose rows must already be deleted. Yield until any running backup ends."""
        while paths and self._files.is_deletion_suspended():
            yield
        self._files.delete_files(paths)

    def _delete_unreferenced_files(self, files: Sequence[_EvidenceFileKey]) -> Iterator[None]:
        """Delete the `files` that no row refers to. Identical snapshots share one file."""
        if hashes := [sha256 for sha256, _ in files]:
            referenced_hashes = set(
                self._fetch_scalars(
                    union(*(select(column).where(column.in_(hashes)) for column in EVIDENCE_HASH_COLUMNS))
                )
            )
            yield from self.delete_files(
                [self._files.get_path(*file) for file in files if file[0] not in referenced_hashes]
            )

    def _split_event_batches(self, event_ids: Sequence[int]) -> Iterator[list[int]]:
        """Yield batches of deletable event ids with about `DETECTION_DELETE_BATCH_SIZE` detections each."""
        for start in range(0, len(event_ids), EVENT_DELETE_BATCH_SIZE):
            id_slice = event_ids[start : start + EVENT_DELETE_BATCH_SIZE]
            count_subquery = (
                select(func.count()).where(Detection.event_id == EventRecord.id).scalar_subquery()
            )
            with self._database.open_read_session() as session:
                detection_counts = session.execute(
                    select_deletable_events().add_columns(count_subquery).where(EventRecord.id.in_(id_slice))
                ).all()
            batch, batch_detection_count = [], 0
            for event_id, detection_count in sorted(map(tuple, detection_counts)):
                batch.append(event_id)
                batch_detection_count += detection_count
                if batch_detection_count >= DETECTION_DELETE_BATCH_SIZE:
                    yield batch
                    batch, batch_detection_count = [], 0
            if batch:
                yield batch

    def _fetch_scalars(self, query: Any) -> Sequence[Any]:
        with self._database.open_read_session() as session:  # A slow query must not hold the write lock.
            return session.scalars(query).all()


def _delete_event_rows(session: Session, event_ids: Iterable[int]) -> list[_EvidenceFileKey]:
    """Delete events with their detections and orphaned tracks and clips; return their evidence files."""
    event_ids = session.scalars(select_deletable_events().where(EventRecord.id.in_(event_ids))).all()
    track_ids = session.scalars(
        select(Detection.track_id).where(Detection.event_id.in_(event_ids)).distinct()
    ).all()
    clip_ids = session.scalars(
        select(Clip.id).join(EventRecord, CLIP_EVENT_JOIN_CONDITION).where(EventRecord.id.in_(event_ids))
    ).all()
    snapshot_hashes = session.execute(
        select(Snapshot.sha256, Snapshot.crop_sha256).where(Snapshot.event_id.in_(event_ids))
    )
    files: list[_EvidenceFileKey] = [(sha256, "jpg") for pair in snapshot_hashes for sha256 in pair if sha256]
    session.execute(
        delete(Detection).where(Detection.event_id.in_(event_ids)), execution_options=_NO_SESSION_SYNC
    )
    session.execute(
        delete(EventRecord).where(EventRecord.id.in_(event_ids)), execution_options=_NO_SESSION_SYNC
    )
    empty_track_ids = session.scalars(select_deletable_tracks().where(Track.id.in_(track_ids))).all()
    session.execute(delete(Track).where(Track.id.in_(empty_track_ids)), execution_options=_NO_SESSION_SYNC)
    return files + (
        _delete_clip_rows(session, select_deletable_clips().where(Clip.id.in_(clip_ids))) if clip_ids else []
    )


def _delete_clip_rows(session: Session, id_query: Select[Any]) -> list[_EvidenceFileKey]:
    clips = session.execute(id_query.add_columns(Clip.sha256)).all()
    session.execute(delete(Clip).where(Clip.id.in_([clip_id for clip_id, _ in clips])))
    return [(sha256, "mp4") for _, sha256 in clips]
