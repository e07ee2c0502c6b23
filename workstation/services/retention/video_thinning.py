"""Bound the video of an alarm that lasts for hours, such as one that a fixed object keeps raising."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import batched
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from workstation.db.database import Database
from workstation.db.models.alarms import Alarm
from workstation.db.models.evidence import Clip
from workstation.services.alarms.clips import has_overlapping_alarm, select_incursion_clips
from workstation.services.evidence.file_store import MIN_ORPHAN_AGE_SECONDS
from workstation.services.retention.deletion import EVENT_DELETE_BATCH_SIZE, BatchDeleter
from workstation.services.retention.notices import record_alarm_thinning
from workstation.services.retention.thinning import (
    MAX_CLIPS_PER_CAMERA,
    SIGHTING_DETAIL_DURATION,
    SIGHTING_LEAD_TIME,
    compute_sample_interval,
    list_sighting_times,
    list_thinnable_alarms,
)

FULL_VIDEO_DURATION = timedelta(hours=1)  # At the start and at the end.
MIN_THINNED_CLIP_AGE = timedelta(seconds=MIN_ORPHAN_AGE_SECONDS)  # The store deletes no younger file.


def thin_long_videos(database: Database, deleter: BatchDeleter, now: datetime) -> Iterator[None]:
    """Reduce the middle of each recent long alarm's video to samples; yield after each step."""
    for alarm_id, started_at, last_seen_at in list_thinnable_alarms(database, now):
        if last_seen_at - started_at <= 2 * FULL_VIDEO_DURATION:
            continue
        with database.open_read_session() as session:
            alarm = session.get(Alarm, alarm_id)
            surplus_ids = _list_surplus_clip_ids(session, alarm, now) if alarm else []
        for id_batch in batched(surplus_ids, EVENT_DELETE_BATCH_SIZE, strict=False):
            for _ in deleter.delete_clips(_select_unshared_clips(alarm_id, id_batch)):
                with database.begin_write_transaction() as session:
                    record_alarm_thinning(session, alarm_id, now)
                yield


def _list_surplus_clip_ids(session: Session, alarm: Alarm, now: datetime) -> list[int]:
    """Return the clips of the alarm's middle that are no sample and show the start of no sighting."""
    interval = compute_sample_interval(alarm.last_seen_at - alarm.started_at, MAX_CLIPS_PER_CAMERA)
    sighting_times = list_sighting_times(session, alarm.id)
    clips_query = select_incursion_clips(alarm).where(
        Clip.started_at > alarm.started_at + FULL_VIDEO_DURATION,
        Clip.ended_at < alarm.last_seen_at - FULL_VIDEO_DURATION,
        Clip.received_at < now - MIN_THINNED_CLIP_AGE,
    )
    return [
        clip.id
        for clip in session.scalars(clips_query)
        if (clip.started_at - alarm.started_at) // interval == (clip.ended_at - alarm.started_at) // interval
        and not any(
            clip.started_at < time + SIGHTING_DETAIL_DURATION and clip.ended_at > time - SIGHTING_LEAD_TIME
            for time in sighting_times
        )
    ]


def _select_unshared_clips(alarm_id: int, clip_ids: Sequence[int]) -> Select[Any]:
    """Select those of `clip_ids` that no alarm displays, and that belong to no other or retained alarm."""
    return select(Clip.id).where(
        Clip.id.in_(clip_ids),
        ~select(Alarm.id).where(Alarm.clip_id == Clip.id).exists(),
        ~has_overlapping_alarm((Alarm.id != alarm_id) | Alarm.retention_hold),
    )
