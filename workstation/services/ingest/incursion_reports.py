"""Splits the drones of an event into incursion reports, one per correlation key and incursion."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.alerts import DroneFlag
from shared.messages import Event
from workstation.db.models.alarms import DRILL_KIND
from workstation.db.models.detections import EventRecord, Track
from workstation.db.models.evidence import Snapshot
from workstation.services.airspace.remote_id import restrict_flights_to_serial_numbers
from workstation.services.alarms.correlation import CorrelationKey, IncursionReport
from workstation.services.alarms.drone_count import TimeSpan, debounce_drone_count
from workstation.services.alarms.incursions import Incursion, get_drone_timestamps, group_into_incursions
from workstation.services.geolocation.identity import TrackBearings, count_distinct_drones
from workstation.services.suppressions import (
    find_suppression_reason,
    get_flight_limit,
    list_overlapping_suppressions,
)

# Per correlation key. An event normally spans a few seconds, and each incursion may raise an alarm.
MAX_INCURSIONS_PER_EVENT = 4


def iter_incursion_reports(
    session: Session,
    event: Event,
    record: EventRecord,
    snapshot: Snapshot | None,
    to_server_time: Callable[[datetime], datetime],
) -> Iterator[IncursionReport]:
    """Yield the reports of `event`, which is stored as `record` with its detections and its `snapshot`."""
    reported_counts: dict[DroneFlag, int] = {"confirmed": event.drone_count}
    if not event.drill:
        reported_counts["suppressed"] = event.suppressed_count
    for flag_name, reported_count in reported_counts.items():
        times_by_uid = {
            uid: list(map(to_server_time, times))
            for uid, times in get_drone_timestamps(event, flag_name, reported_count).items()
        }
        if not (times := sorted(set(chain.from_iterable(times_by_uid.values())))):
            continue
        span = TimeSpan.from_times(times)
        drone_count = debounce_drone_count(
            session,
            event=record,
            flag_name=flag_name,
            reported_count=reported_count,
            track_count=len(times_by_uid),
            span=span,
        )
        times_by_track = {} if event.drill else _index_by_track_id(session, record, times_by_uid)
        groups = _group_by_correlation_key(session, event, record, flag_name, drone_count, times)
        for (correlation_key, exceeded_flight_limit), key_times in groups.items():
            incursions = group_into_incursions(key_times, drone_count=drone_count, simulated=event.simulated)
            for incursion in incursions[-MAX_INCURSIONS_PER_EVENT:]:
                yield IncursionReport(
                    correlation_key,
                    incursion,
                    record,
                    snapshot if snapshot and incursion.is_within_gap(snapshot.time) else None,
                    event.reason,
                    _get_track_spans(times_by_track, incursion),
                    TrackBearings(session, span).compare_tracks,
                    exceeded_flight_limit,
                    model_hash=event.model_hash,
                )


def _index_by_track_id(
    session: Session, record: EventRecord, times_by_uid: Mapping[str, list[datetime]]
) -> dict[int, list[datetime]]:
    query = select(Track.id, Track.uid).where(
        Track.camera_id == record.camera_id, Track.uid.in_(times_by_uid)
    )
    return {track_id: times_by_uid[uid] for track_id, uid in session.execute(query)}


def _get_track_spans(
    times_by_track: Mapping[int, list[datetime]], incursion: Incursion
) -> dict[int, TimeSpan]:
    return {
        track_id: TimeSpan.from_times(incursion_times)
        for track_id, times in times_by_track.items()
        if (
            incursion_times := [
                time for time in times if incursion.started_at <= time <= incursion.last_seen_at
            ]
        )
    }


def _group_by_correlation_key(
    session: Session,
    event: Event,
    record: EventRecord,
    flag_name: DroneFlag,
    drone_count: int,
    times: Sequence[datetime],
) -> Mapping[tuple[CorrelationKey, int | None], Sequence[datetime]]:
    """Group the sorted detection `times` by correlation key, and by the flight limit that they exceed."""
    if event.drill:
        return {(CorrelationKey(record.area_id, DRILL_KIND, subject=event.drill), None): times}
    if flag_name == "suppressed":
        return {(CorrelationKey(record.area_id, suppressed_by="zone"), None): times}
    windows = restrict_flights_to_serial_numbers(
        session,
        list_overlapping_suppressions(session, times[0], times[-1]),
        event=record,
        span=TimeSpan.from_times(times),
        drone_count=drone_count,
    )
    if any(drone_count <= get_flight_limit(windows, area_id=record.area_id, time=time) for time in times):
        shelved_camera_ids = {window.camera_id for window in windows}
        distinct_count = count_distinct_drones(
            session, record, TimeSpan.from_times(times), excluded_camera_ids=shelved_camera_ids
        )
        drone_count = max(drone_count, distinct_count)
    groups = defaultdict(list)
    for time in times:
        suppression_reason = find_suppression_reason(
            windows, area_id=record.area_id, camera_id=record.camera_id, drone_count=drone_count, time=time
        )
        flight_limit = (
            0 if suppression_reason else get_flight_limit(windows, area_id=record.area_id, time=time)
        )
        groups[CorrelationKey(record.area_id, suppressed_by=suppression_reason), flight_limit or None].append(
            time
        )
    return groups
