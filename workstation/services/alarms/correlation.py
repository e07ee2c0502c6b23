"""Correlation of incursions into alarms, which reopen when they exceed what was acknowledged."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from datetime import datetime

from sqlalchemy import delete, insert, literal, select
from sqlalchemy.orm import Session, lazyload

from workstation.db.models.alarms import (
    BENIGN_OUTCOMES,
    DRONE_KIND,
    MAX_INCURSION_GAP,
    Alarm,
    AlarmKind,
    AlarmTrack,
    SuppressionReason,
    alarm_events,
)
from workstation.db.models.detections import Detection, EventRecord
from workstation.db.models.evidence import Snapshot
from workstation.schemas.changes import ChangeType
from workstation.services.alarms.continuity import MAX_TRACK_BREAK
from workstation.services.alarms.drone_count import DEBOUNCE_DURATION, TimeSpan
from workstation.services.alarms.incursions import Incursion, merge_incursions
from workstation.services.alarms.reopening import reopen_alarm
from workstation.services.alarms.sightings import (
    EVIDENCE_LEAD_TIME,
    find_sighting_clip,
    find_undismissed_track,
    get_sighting_span,
    merge_alarm_tracks,
    select_alarm_snapshot,
    show_sighting,
)
from workstation.services.alarms.track_linking import BearingComparator, TrackLinker
from workstation.services.changes import record_alarm_change
from workstation.services.formatting import format_count

_FLIGHT_EXCEEDED_PREFIX = "Exceeds the authorised flight's limit of"


@dataclass(frozen=True)
class CorrelationKey:
    """Only incursions with equal keys merge, so neither a drill nor an authorised flight can mask a drone."""

    area_id: int
    kind: AlarmKind = DRONE_KIND
    subject: str | None = None
    suppressed_by: SuppressionReason | None = None


@dataclass(frozen=True)
class IncursionReport:
    """The part of one incursion that one event reports."""

    correlation_key: CorrelationKey
    incursion: Incursion
    event: EventRecord
    snapshot: Snapshot | None
    reason: str | None
    track_spans: Mapping[int, TimeSpan]  # When each track was detected as a drone, by row id.
    compare_bearings: BearingComparator
    exceeded_flight_limit: int | None = None  # The number of authorised drones, if there are more.
    model_hash: str | None = None

    def format_reason(self) -> str | None:
        if self.exceeded_flight_limit is None:
            return self.reason
        limit = format_count(self.exceeded_flight_limit, "drone")
        return "; ".join(filter(None, [f"{_FLIGHT_EXCEEDED_PREFIX} {limit}", self.reason]))


def correlate_incursion(session: Session, *, report: IncursionReport, now: datetime) -> None:
    """Raise an alarm for `report`, extend the alarm that it overlaps, or merge the alarms that it bridges."""
    overlapping_alarms = _find_overlapping_alarms(session, report)
    merged_incursion = merge_incursions([report.incursion, *map(get_alarm_incursion, overlapping_alarms)])
    alarm = overlapping_alarms[0] if overlapping_alarms else _build_alarm(report, now)
    previous_notifiable_state, previous_incursion = _get_notifiable_state(alarm), get_alarm_incursion(alarm)
    was_ongoing, previous_count = alarm.ongoing, alarm.drone_count
    were_all_cleared = bool(overlapping_alarms) and not any(
        other_alarm.ongoing for other_alarm in overlapping_alarms
    )
    # A queued message can be older than the clearing, so only a later detection resumes a cleared alarm.
    is_ongoing = merged_incursion.is_ongoing(now) and not (
        were_all_cleared
        and any(other.last_seen_at >= report.incursion.last_seen_at for other in overlapping_alarms)
    )
    was_presumed_ended = were_all_cleared and (alarm.late or alarm.acknowledged_at is not None)

    for other_alarm in overlapping_alarms[1:]:
        _merge_alarm(session, other_alarm, target=alarm, now=now)
    if is_ongoing and not was_ongoing:
        for other_alarm in list_ongoing_alarms(session):
            if other_alarm is not alarm and _get_correlation_tuple(other_alarm) == astuple(
                report.correlation_key
            ):
                clear_alarm(session, other_alarm, now)

    alarm.cameras = {report.event.camera}.union(*(other_alarm.cameras for other_alarm in overlapping_alarms))
    alarm.started_at, alarm.last_seen_at = merged_incursion.started_at, merged_incursion.last_seen_at
    alarm.drone_count, alarm.simulated = merged_incursion.drone_count, merged_incursion.simulated
    alarm.ongoing = is_ongoing
    alarm.model_hash = alarm.model_hash or report.model_hash
    session.add(alarm)
    session.flush()
    _link_event_to_alarm(session, alarm, report)
    is_flight_exceeded = report.exceeded_flight_limit is not None
    preceding_snapshots = _link_preceding_alerts(session, alarm, report) if is_flight_exceeded else []
    new_objects = _update_sighting(session, alarm, report)
    merged_snapshots = [other_alarm.snapshot for other_alarm in overlapping_alarms[1:]]
    alarm.snapshot = select_alarm_snapshot(
        session, alarm, [report.snapshot, *preceding_snapshots, *merged_snapshots]
    )
    if preceding_snapshots:
        alarm.clip = alarm.clip or find_sighting_clip(session, alarm)
    if not alarm.reason or (is_flight_exceeded and not alarm.reason.startswith(_FLIGHT_EXCEEDED_PREFIX)):
        alarm.reason = report.format_reason()
    has_unlisted_drones = report.incursion.drone_count > len(report.track_spans)
    is_acknowledgement_exceeded = alarm.acknowledged_at is not None and (
        bool(new_objects)
        or (has_unlisted_drones and report.incursion.drone_count > alarm.acknowledged_count)
        or (previous_incursion.simulated and not alarm.simulated)
    )

    if not overlapping_alarms:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.RAISED, now=now)
    elif is_acknowledgement_exceeded or (was_presumed_ended and alarm.ongoing):  # The latter is a backlog.
        if new_objects and alarm.outcome in BENIGN_OUTCOMES:  # The earlier count was not one of intruders.
            alarm.drone_count = report.incursion.drone_count
        alarm.revision += 1
        reopen_alarm(session, alarm, now)
    elif was_ongoing and not alarm.ongoing:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.CLEARED, now=now)
    elif alarm.drone_count > previous_count:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.COUNT_INCREASED, now=now)
    elif _get_notifiable_state(alarm) != previous_notifiable_state:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.UPDATED, now=now)
    elif merged_incursion != previous_incursion:
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.CONTINUED, now=now)


def list_ongoing_alarms(session: Session) -> Sequence[Alarm]:
    """Return the ongoing alarms. Relationships load lazily, since they cost more than the alarms do."""
    return session.scalars(select(Alarm).where(Alarm.ongoing).options(lazyload("*"))).all()


def clear_alarm(session: Session, alarm: Alarm, now: datetime) -> None:
    """Mark `alarm` as no longer ongoing and record the change. Its acknowledgement is unaffected."""
    alarm.ongoing = False
    record_alarm_change(session, alarm=alarm, change_type=ChangeType.CLEARED, now=now)


def get_alarm_incursion(alarm: Alarm) -> Incursion:
    return Incursion(alarm.started_at, alarm.last_seen_at, alarm.drone_count, alarm.simulated)


def _build_alarm(report: IncursionReport, now: datetime) -> Alarm:
    return Alarm(
        **asdict(report.correlation_key), camera_id=report.event.camera_id, raised_at=now, announced_at=now
    )


def _get_correlation_tuple(alarm: Alarm) -> tuple[object, ...]:
    return alarm.area_id, alarm.kind, alarm.subject, alarm.suppressed_by


def _find_overlapping_alarms(session: Session, report: IncursionReport) -> Sequence[Alarm]:
    """Return the alarms within `MAX_INCURSION_GAP` of `report` that have its key, merge target first.

    Unacknowledged alarms sort first, so that a merge never hides one.
    """
    # The other conditions are checked in Python: in SQL they make SQLite scan the area's entire history.
    recent_query = select(Alarm).where(
        Alarm.area_id == report.correlation_key.area_id,
        Alarm.last_seen_at >= report.incursion.started_at - MAX_INCURSION_GAP,
    )
    overlapping_alarms = [
        alarm
        for alarm in session.scalars(recent_query)
        if _get_correlation_tuple(alarm) == astuple(report.correlation_key)
        and alarm.merged_into_id is None
        and alarm.started_at <= report.incursion.last_seen_at + MAX_INCURSION_GAP
    ]
    return sorted(overlapping_alarms, key=lambda alarm: (alarm.acknowledged_at is not None, alarm.id))


def _merge_alarm(session: Session, alarm: Alarm, *, target: Alarm, now: datetime) -> None:
    alarm.ongoing, alarm.merged_into_id = False, target.id
    target.retention_hold = target.retention_hold or alarm.retention_hold
    target.clip = target.clip or alarm.clip
    target.drop_count += alarm.drop_count
    target.last_drop_at = max(filter(None, [target.last_drop_at, alarm.last_drop_at]), default=None)
    merge_alarm_tracks(session, alarm, target=target)
    target.acknowledged_count = max(target.acknowledged_count, alarm.acknowledged_count)
    links = alarm_events.c
    links_to_copy = select(literal(target.id), links.event_id, links.seen_at, links.drone_count).where(
        links.alarm_id == alarm.id,
        links.event_id.not_in(select(links.event_id).filter_by(alarm_id=target.id)),
    )
    session.execute(insert(alarm_events).from_select(links.keys(), links_to_copy))
    record_alarm_change(session, alarm=alarm, change_type=ChangeType.MERGED, now=now)


def _link_event_to_alarm(session: Session, alarm: Alarm, report: IncursionReport) -> None:
    link_key = {"alarm_id": alarm.id, "event_id": report.event.id}
    link_values = {"seen_at": report.incursion.last_seen_at, "drone_count": report.incursion.drone_count}
    session.execute(delete(alarm_events).filter_by(**link_key))  # An event is resent if its snapshot failed.
    session.execute(insert(alarm_events).values(link_key | link_values))


def _update_sighting(session: Session, alarm: Alarm, report: IncursionReport) -> Sequence[AlarmTrack]:
    """Link the tracks of `report`, choose the sighting to show, and return the tracks that no user saw."""
    if not report.track_spans:
        return []
    linker = TrackLinker(
        session,
        alarm=alarm,
        event=report.event,
        spans=report.track_spans,
        drone_count=report.incursion.drone_count,
        compare_bearings=report.compare_bearings,
        # The alarm timers resolve only the recent tracks of ongoing alarms.
        can_defer=report.incursion.is_ongoing(report.event.received_at + MAX_INCURSION_GAP / 2),
    )
    unseen_tracks = linker.link_tracks()
    if not unseen_tracks and alarm.closed_at and alarm.outcome in BENIGN_OUTCOMES:
        # The outcome describes the sighting that was shown, and must not dismiss another that continues.
        undismissed_track = find_undismissed_track(session, alarm, seen_after=alarm.closed_at)
        unseen_tracks = [undismissed_track] if undismissed_track else []
    if unseen_tracks and (alarm.acknowledged_at or alarm.sighting is None):
        show_sighting(session, alarm, unseen_tracks[0], reason=report.format_reason())
    elif alarm.outcome is None:
        for track in unseen_tracks or linker.list_event_tracks():
            if _supersedes_sighting(session, alarm, track, is_new=bool(unseen_tracks), report=report):
                show_sighting(session, alarm, track, reason=report.format_reason())
                break
    return unseen_tracks


def _supersedes_sighting(
    session: Session, alarm: Alarm, track: AlarmTrack, *, is_new: bool, report: IncursionReport
) -> bool:
    """Return True if `track` began after the shown sighting, and is a new object or has outlasted it."""
    if track.sighting == alarm.sighting or not (is_new or report.incursion.drone_count >= alarm.drone_count):
        return False
    shown_span = get_sighting_span(session, alarm, alarm.sighting)
    return shown_span is None or (
        track.first_seen_at > shown_span.start
        and (is_new or track.last_seen_at - shown_span.end > MAX_TRACK_BREAK)
    )


def _link_preceding_alerts(session: Session, alarm: Alarm, report: IncursionReport) -> Sequence[Snapshot]:
    """Link the camera's alerts from just before `report` to `alarm`, and return their snapshots.

    A node sends the snapshot of an additional drone at once, before the debounced count includes it.
    """
    end = report.incursion.started_at
    event_ids_query = select(Detection.event_id).where(
        Detection.camera_id == report.event.camera_id,
        Detection.time.between(end - DEBOUNCE_DURATION - EVIDENCE_LEAD_TIME, end),
        Detection.confirmed,
    )
    link_query = select(alarm_events).filter_by(alarm_id=alarm.id, event_id=Snapshot.event_id)
    snapshots_query = select(Snapshot).where(Snapshot.event_id.in_(event_ids_query), ~link_query.exists())
    snapshots = [snapshot for snapshot in session.scalars(snapshots_query) if not snapshot.event.drill]
    for snapshot in snapshots:
        link_values = {"event_id": snapshot.event_id, "seen_at": snapshot.time}
        session.execute(
            insert(alarm_events).values(alarm_id=alarm.id, drone_count=snapshot.drone_count, **link_values)
        )
    return snapshots


def _get_notifiable_state(alarm: Alarm) -> object:
    """Return the attributes whose change is recorded as `UPDATED`, for comparison."""
    return (
        alarm.ongoing,
        alarm.snapshot,
        alarm.clip_id,
        alarm.retention_hold,
        alarm.reason,
        alarm.revision,
        set(alarm.cameras),
    )
