"""Sightings: the groups of an alarm's tracks that a user can judge from one image.

An alarm shows one sighting at a time. Its snapshot, clip and reason are that sighting's, and an outcome
applies to that sighting's tracks.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func, or_, select, update
from sqlalchemy.orm import Session

from workstation.db.models.alarms import BENIGN_OUTCOMES, Alarm, AlarmTrack, alarm_events
from workstation.db.models.detections import Detection, EventRecord
from workstation.db.models.evidence import Clip, Snapshot
from workstation.services.alarms.clips import select_alert_clips, select_incursion_clips
from workstation.services.alarms.drone_count import TimeSpan

EVIDENCE_LEAD_TIME = timedelta(seconds=3)  # An alert's clip also shows a drone that appears this soon after.
MIN_SHOWN_DURATION = timedelta(seconds=2)  # A clip that ends sooner after a sighting begins is a last resort.


def get_sighting_span(session: Session, alarm: Alarm, sighting: int | None) -> TimeSpan | None:
    """Return when `sighting` of `alarm` was first and last seen, or None if it has no tracks."""
    span_query = select(func.min(AlarmTrack.first_seen_at), func.max(AlarmTrack.last_seen_at))
    start, end = session.execute(span_query.filter_by(alarm_id=alarm.id, sighting=sighting)).one()
    return TimeSpan(start, end) if start else None


def show_sighting(session: Session, alarm: Alarm, track: AlarmTrack, *, reason: str | None) -> None:
    """Make `alarm` show the sighting of `track`, with its snapshot and clip if they have arrived.

    Until then an unacknowledged alarm keeps its evidence. An acknowledged one, which is about to reopen,
    drops it: the user would mistake the new drone for the object that was handled.
    """
    alarm.sighting, alarm.reason = track.sighting, reason
    if alarm.acknowledged_at is not None:
        alarm.snapshot = alarm.clip = None
    links = alarm_events.c
    event_ids_query = select(links.event_id).where(
        links.alarm_id == alarm.id, links.seen_at >= track.first_seen_at
    )
    snapshots_query = select(Snapshot).where(Snapshot.event_id.in_(event_ids_query), _shows_sighting(alarm))
    alarm.snapshot = _select_best_snapshot(session.scalars(snapshots_query)) or alarm.snapshot
    alarm.clip = find_sighting_clip(session, alarm) or alarm.clip


def select_alarm_snapshot(
    session: Session, alarm: Alarm, snapshots: Iterable[Snapshot | None]
) -> Snapshot | None:
    """Return the best of `snapshots` and the alarm's own, preferring those of the sighting that it shows."""
    candidates = {snapshot for snapshot in (alarm.snapshot, *snapshots) if snapshot}
    if candidates <= {alarm.snapshot}:
        return alarm.snapshot
    matching_query = select(Snapshot).where(
        Snapshot.id.in_([snapshot.id for snapshot in candidates]), _shows_sighting(alarm)
    )
    fallback_snapshot = alarm.snapshot if alarm.reopened_at else _select_best_snapshot(candidates)
    return _select_best_snapshot(session.scalars(matching_query)) or fallback_snapshot


def find_sighting_clip(session: Session, alarm: Alarm) -> Clip | None:
    """Return the earliest clip that shows the alarm's sighting, or the alarm itself if it has no sighting."""
    incursion_clips_query, alert_clips_query = select_incursion_clips(alarm), select_alert_clips(alarm.id)
    if span := get_sighting_span(session, alarm, alarm.sighting):
        camera_ids_query = select(AlarmTrack.camera_id).filter_by(alarm_id=alarm.id, sighting=alarm.sighting)
        incursion_clips_query = incursion_clips_query.where(Clip.camera_id.in_(camera_ids_query))
        alert_clips_query = alert_clips_query.where(
            EventRecord.camera_id.in_(camera_ids_query), Snapshot.time >= span.start - EVIDENCE_LEAD_TIME
        )
    start, end = (span.start, span.end) if span else (alarm.started_at, alarm.last_seen_at)
    incursion_clips_query = incursion_clips_query.where(
        Clip.ended_at > start, Clip.started_at <= end + MIN_SHOWN_DURATION
    ).order_by(Clip.ended_at < start + MIN_SHOWN_DURATION, Clip.started_at, Clip.sha256)
    clip: Clip | None = session.scalar(incursion_clips_query.limit(1))
    return clip or session.scalars(alert_clips_query.limit(1)).first()


def _shows_sighting(alarm: Alarm) -> ColumnElement[bool]:
    """Return the condition that a `Snapshot`'s event has a drone of the sighting that `alarm` shows."""
    return (
        select(Detection.id)
        .join(AlarmTrack, AlarmTrack.track_id == Detection.track_id)
        .where(
            Detection.event_id == Snapshot.event_id,
            or_(Detection.confirmed, Detection.suppressed),
            AlarmTrack.alarm_id == alarm.id,
            AlarmTrack.sighting == alarm.sighting,
        )
        .exists()
    )


def _select_best_snapshot(snapshots: Iterable[Snapshot]) -> Snapshot | None:
    """Return the earliest snapshot with the most drones. The hash, not the arrival order, breaks ties."""
    return min(
        snapshots,
        key=lambda snapshot: (-snapshot.drone_count, snapshot.time, snapshot.sha256),
        default=None,
    )


def find_undismissed_track(session: Session, alarm: Alarm, *, seen_after: datetime) -> AlarmTrack | None:
    """Return a track of `alarm` that has no benign outcome and was detected after `seen_after`, or None."""
    return session.scalars(
        select(AlarmTrack)
        .where(AlarmTrack.alarm_id == alarm.id, AlarmTrack.last_seen_at > seen_after)
        .where(or_(AlarmTrack.outcome.is_(None), AlarmTrack.outcome.not_in(BENIGN_OUTCOMES)))
        .order_by(AlarmTrack.last_seen_at.desc(), AlarmTrack.track_id)
        .limit(1)
    ).first()


def set_track_outcomes(session: Session, alarm: Alarm, *, outcome: str, seen_revision: int) -> None:
    """Set `outcome` on the tracks of the sighting that `alarm` showed at `seen_revision`."""
    is_seen_track = (AlarmTrack.alarm_id == alarm.id) & (AlarmTrack.revision <= seen_revision)
    sighting = alarm.sighting
    if seen_revision < alarm.revision:
        latest_query = select(AlarmTrack.sighting).where(is_seen_track).limit(1)
        sighting = session.scalar(latest_query.order_by(AlarmTrack.revision.desc(), AlarmTrack.first_seen_at))
    session.execute(
        update(AlarmTrack).where(is_seen_track, AlarmTrack.sighting == sighting).values(outcome=outcome)
    )


def merge_alarm_tracks(session: Session, alarm: Alarm, *, target: Alarm) -> None:
    """Move the tracks of `alarm` to `target`, as objects that `target` gains after its current revision."""
    for track in session.scalars(select(AlarmTrack).filter_by(alarm_id=alarm.id)).all():
        if duplicate := session.get(AlarmTrack, (target.id, track.track_id)):
            duplicate.first_seen_at = min(duplicate.first_seen_at, track.first_seen_at)
            duplicate.last_seen_at = max(duplicate.last_seen_at, track.last_seen_at)
            session.delete(track)
        else:
            track.alarm_id, track.revision = target.id, target.revision + track.revision
    target.revision += alarm.revision
