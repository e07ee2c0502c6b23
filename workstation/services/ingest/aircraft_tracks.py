"""Names the tracks that agree with an aircraft's ADS-B reports, and keeps them from sounding.

Each event is judged anew, so a track sounds with its first event that does not agree. A track that has
sounded is never silenced. A drone track that agrees but is too new to judge is held for at most `MAX_HOLD`.
A silenced detection is stored as `suppressed` instead of `confirmed`.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from shared import messages
from shared.messages import Event
from workstation.db.models.airspace import AircraftMatch
from workstation.db.models.cameras import Area
from workstation.db.models.detections import Detection, EventRecord, Track
from workstation.schemas.geolocation.poses import CameraPose
from workstation.schemas.monitoring import UnstoredAlarm
from workstation.services.airspace.aircraft_matching import (
    COMPARISON_WINDOW_SECONDS,
    MIN_AGREEMENT_SECONDS,
    Agreement,
    build_aircraft_paths,
    match_aircraft,
)
from workstation.services.airspace.event_tracks import find_event_pose, load_event_tracks
from workstation.services.airspace.reports import list_latest_reports
from workstation.services.alarms.correlation import CorrelationKey, IncursionReport, correlate_incursion
from workstation.services.alarms.drone_count import TimeSpan, compute_debounced_count, load_track_spans
from workstation.services.alarms.incursions import Incursion, get_drone_timestamps
from workstation.services.evidence.media import attach_clip_to_alarms, find_event_snapshot
from workstation.services.ingest.incursion_reports import iter_incursion_reports

log = logging.getLogger(__name__)

MAX_HOLD = timedelta(seconds=4.5)  # `MIN_AGREEMENT_SECONDS`, the interval between events, and latency.
MAX_NEW_TRACK_AGE = timedelta(seconds=MIN_AGREEMENT_SECONDS + 1)
MIN_CONFIRMED_AGREEMENT = timedelta(seconds=0.8)
MAX_REPORT_AGE = timedelta(seconds=6)  # From an aircraft's last position to the detection.
MAX_REPORT_LEAD = timedelta(seconds=1)


def name_aircraft_tracks(session: Session, *, event_id: int, now: datetime) -> None:
    """Compare the tracks of the newly stored event with the aircraft, and silence those that agree."""
    if (event := session.get_one(EventRecord, event_id)).drill:
        return
    rows = session.execute(
        select(Detection.track_id, func.min(Detection.time), func.max(Detection.time))
        .filter_by(event_id=event_id)
        .group_by(Detection.track_id)
    )
    spans = {track_id: TimeSpan(start, end) for track_id, start, end in rows}
    span = TimeSpan.from_times(time for span in spans.values() for time in (span.start, span.end))
    pose_id, agreements = _find_agreements(session, event, spans.keys(), span)
    match_query = select(AircraftMatch).where(AircraftMatch.track_id.in_(spans))
    matches = {match.track_id: match for match in session.scalars(match_query)}
    for track_id in sorted(agreements.keys() | matches.keys()):
        match = matches.get(track_id) or AircraftMatch(track_id=track_id, is_named=False)
        _update_match(session, match, agreements.get(track_id), event, spans[track_id], pose_id, now)


def _find_agreements(
    session: Session, event: EventRecord, track_ids: Collection[int], span: TimeSpan
) -> tuple[int, dict[int, Agreement]]:
    """Return the id of the camera's pose and the agreements by track id, or none if anything is unknown."""
    if (pose := find_event_pose(session, event, span)) is None:
        return 0, {}
    reports = list_latest_reports(
        session, "adsb", since=span.end - MAX_REPORT_AGE, until=span.end + MAX_REPORT_LEAD
    )
    window = TimeSpan(min(span.start, span.end - timedelta(seconds=COMPARISON_WINDOW_SECONDS)), span.end)
    try:
        paths = build_aircraft_paths(reports, CameraPose.model_validate(pose))
        tracks = load_event_tracks(session, event, pose, track_ids, window) if paths else []
        return pose.id, match_aircraft(tracks, paths)
    except (ArithmeticError, LookupError, ValueError) as error:  # The alarm must still be raised.
        log.error("Cannot compare event %d with the aircraft: %r", event.id, error)
        return pose.id, {}


def _update_match(
    session: Session,
    match: AircraftMatch,
    agreement: Agreement | None,
    event: EventRecord,
    span: TimeSpan,
    pose_id: int,
    now: datetime,
) -> None:
    """Apply the `agreement` of one track of `event`, whose detections cover `span`, to its `match`."""
    # Later events of the same batch are stored already, but not yet judged.
    confirmed_query = select(func.min(Detection.event_id)).filter_by(track_id=match.track_id, confirmed=True)
    first_confirmed_event_id = session.scalar(confirmed_query.where(Detection.event_id <= event.id))
    is_drone = first_confirmed_event_id == event.id
    has_sounded = first_confirmed_event_id not in (None, event.id)
    is_current = match.matched_at is None or span.end >= match.matched_at  # Events arrive in any order.
    is_named = is_held = False
    if agreement and agreement.is_aligned and not (agreement.is_drifting or has_sounded):
        track = session.get_one(Track, match.track_id)
        is_new = span.end - track.started_at < MAX_NEW_TRACK_AGE
        # A confirmation may mean that a drone has just taken over the track.
        is_just_confirmed = (
            is_drone and span.end - (track.confirmed_at or span.start) < MIN_CONFIRMED_AGREEMENT
        )
        is_named = (agreement.is_established and not is_just_confirmed) or (match.is_named and not is_current)
        is_plausible = is_new or agreement.is_established
        is_held = not is_named and is_plausible and (is_drone or match.held_until is not None)
    if agreement and is_current and (is_held or agreement.is_established):
        match.pose_id, match.matched_at = pose_id, span.end
        match.address, match.flight = agreement.report.identifier, agreement.report.flight
        if agreement.is_established:
            match.bearing_error, match.elevation_error = agreement.errors
            match.bearing_rate, match.elevation_rate = agreement.rates
        session.add(match)
    if is_current or is_drone:
        match.is_named = is_named
    if is_drone and (is_named or is_held):
        _set_drone_flags(session, match, Detection.event_id == event.id, is_silenced=True)
    if is_held:
        match.held_since = min(match.held_since or span.start, span.start)
        match.held_until = match.held_until or now + MAX_HOLD
    elif match.held_until and (is_current or is_drone):
        _end_hold(session, match, now, judged_event_id=event.id)


def remove_aircraft_tracks(session: Session, event: Event, record: EventRecord, now: datetime) -> Event:
    """Return `event` without its silenced drones and named advisories, and record the named drones.

    Call it after the snapshot of `record`, the stored form of `event`, has been created.
    """
    rows = session.execute(
        select(AircraftMatch, Track.uid, Detection.confirmed)
        .join(Track, Track.id == AircraftMatch.track_id)
        .join(Detection, Detection.track_id == Track.id)
        .where(Detection.event_id == record.id)
        .distinct()
    ).all()
    drone_uids = {track.id for track in event.tracks if any(item.confirmed for item in track.detections)}
    sounding_matches = {uid: match for match, uid, is_confirmed in rows if is_confirmed}
    silenced_matches = {uid: match for match, uid, _ in rows if uid in drone_uids - sounding_matches.keys()}
    for match in silenced_matches.values():
        if match.is_named:
            _correlate_silenced_detections(session, match, Detection.event_id == record.id, now)
    if drone_uids - silenced_matches.keys() == sounding_matches.keys() and len(sounding_matches) == 1:
        event = event.model_copy(update={"reason": _describe_mismatch(*sounding_matches.values())})
    uids = silenced_matches.keys() | {uid for match, uid, _ in rows if match.is_named}
    event = _clear_flags(event, uids - sounding_matches.keys())
    if not silenced_matches:
        return event
    # `drone_count` is the maximum in one frame, which need not have included the silenced tracks.
    spans = list(map(TimeSpan.from_times, get_drone_timestamps(event, "confirmed", 0).values()))
    remaining_count = max((compute_debounced_count(spans, during=span) for span in spans), default=0)
    drone_count = max(event.drone_count - len(silenced_matches), remaining_count)
    return event.model_copy(update={"drone_count": drone_count})


def _clear_flags(event: Event, uids: Collection[str]) -> Event:
    """Return `event` with the tracks `uids` neither confirmed nor unidentified."""
    flags = {"confirmed": False, "advisory": False}
    tracks = [
        track.model_copy(update={"detections": [item.model_copy(update=flags) for item in track.detections]})
        if track.id in uids
        else track
        for track in event.tracks
    ]
    snapshot = event.snapshot and event.snapshot.model_copy(
        update={"objects": [item for item in event.snapshot.objects if item.track not in uids]}
    )
    return event.model_copy(update={"tracks": tracks, "snapshot": snapshot})


def plan_held_track_actions(session: Session, now: datetime) -> Iterator[Callable[[], None]]:
    """Yield an action that sounds each held track whose deadline has passed: it may have no further event."""
    for match in session.scalars(select(AircraftMatch).where(AircraftMatch.held_until.is_not(None))).all():
        if match.held_until and not now < match.held_until <= now + 2 * MAX_HOLD:  # Or the clock was set.
            yield partial(_end_hold, session, match, now, judged_event_id=0)


def list_overdue_hold_alarms(session: Session, deadline: datetime) -> list[UnstoredAlarm]:
    """Return an alarm for each track that is still held, although its hold expired by `deadline`.

    Ending a hold is a write, so these are the alarms that the database refuses to store.
    """
    rows = session.execute(
        select(AircraftMatch.held_until, Detection, Area.name)
        .join(Detection, Detection.track_id == AircraftMatch.track_id)
        .join(Detection.event)
        .join(Area, Area.id == EventRecord.area_id)
        .where(AircraftMatch.held_until <= deadline, Detection.time == AircraftMatch.matched_at)
    )
    alarms = {
        detection.track_id: UnstoredAlarm(
            uid=f"track-{detection.track_id}",
            raised_at=held_until,
            area=area_name,
            cameras=[detection.event.camera.name],
            started_at=detection.time,
            last_seen_at=detection.time,
            drone_count=1,
            simulated=detection.event.simulated,
        )
        for held_until, detection, area_name in rows
        if held_until
    }
    return list(alarms.values())


def _end_hold(session: Session, match: AircraftMatch, now: datetime, *, judged_event_id: int) -> None:
    """Correlate the withheld detections, other than those of the event that is being judged."""
    is_withheld = (Detection.time >= match.held_since) & (Detection.event_id != judged_event_id)
    match.held_since = match.held_until = None
    _correlate_silenced_detections(session, match, is_withheld, now)


def _correlate_silenced_detections(
    session: Session, match: AircraftMatch, condition: ColumnElement[bool], now: datetime
) -> None:
    """Add the track's silenced detections that meet `condition` to an aircraft's record, or to an alarm."""
    query = select(Detection).filter_by(track_id=match.track_id, suppressed=True).where(condition)
    detections = session.scalars(query.order_by(Detection.event_id, Detection.time)).all()
    if not match.is_named:
        _set_drone_flags(session, match, condition, is_silenced=False)
    for record, event_detections in groupby(detections, key=lambda detection: detection.event):
        times = [detection.time for detection in event_detections]
        for report in _build_reports(session, match, record, times):
            correlate_incursion(session, report=report, now=now)
        attach_clip_to_alarms(session, event=record, now=now)


def _build_reports(
    session: Session, match: AircraftMatch, record: EventRecord, times: list[datetime]
) -> Iterator[IncursionReport]:
    snapshot, span = find_event_snapshot(session, event=record), TimeSpan.from_times(times)
    if match.is_named:
        yield IncursionReport(
            CorrelationKey(record.area_id, subject=match.address, suppressed_by="aircraft"),
            Incursion(span.start, span.end, 1, record.simulated),
            record,
            snapshot,
            f"Agrees with the ADS-B reports of {match.label}",
            {match.track_id: span},
            lambda *_: True,  # Every track of this alarm is the same aircraft.
        )
        return
    # Only the fields that `iter_incursion_reports` reads, so that flights and shelving still apply.
    detections = [messages.Detection.model_construct(time=time, confirmed=True) for time in times]
    track = messages.Track.model_construct(
        id=session.get_one(Track, match.track_id).uid, detections=detections
    )
    track_spans = load_track_spans(session, camera_id=record.camera_id, flag_name="confirmed", around=span)
    drone_count = compute_debounced_count(track_spans.values(), during=span)  # Including the other drones.
    event = Event.model_construct(
        tracks=[track], drone_count=drone_count, simulated=record.simulated, reason=_describe_mismatch(match)
    )
    yield from iter_incursion_reports(session, event, record, snapshot, lambda time: time)


def _set_drone_flags(
    session: Session, match: AircraftMatch, condition: ColumnElement[bool], *, is_silenced: bool
) -> None:
    session.execute(
        update(Detection)
        .filter_by(track_id=match.track_id, confirmed=is_silenced, suppressed=not is_silenced)
        .where(condition)
        .values(confirmed=not is_silenced, suppressed=is_silenced)
    )


def _describe_mismatch(match: AircraftMatch) -> str:
    return f"Confirmed as a drone near the aircraft {match.label}, and not shown to be that aircraft"
