"""Compares drone tracks with Remote ID broadcasts, for alarms and for flights that name serial numbers."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pymap3d
from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.airspace import AirspaceReport, Receiver
from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.detections import Detection, EventRecord
from workstation.db.models.suppressions import SuppressionWindow
from workstation.schemas.changes import ChangeType
from workstation.schemas.remote_id import RemoteIdBroadcast, RemoteIdState, RemoteIdSummary
from workstation.services.airspace.aircraft_matching import (
    POINTING_COVERAGE_FACTOR,
    POINTING_ERROR_RANGE_DEGREES,
)
from workstation.services.airspace.event_tracks import find_event_pose, load_event_tracks
from workstation.services.airspace.reports import MAX_POLL_GAP, list_latest_reports
from workstation.services.alarms.drone_count import TimeSpan
from workstation.services.changes import record_alarm_change
from workstation.services.geolocation.estimates import MAX_LOCATION_DETECTIONS, MAX_TRACK_AGE_SECONDS
from workstation.services.geolocation.observations import load_bearing_tracks
from workstation.services.geolocation.triangulation import BearingTrack
from workstation.services.suppressions import get_flight_limit

MAX_BROADCAST_AGE = timedelta(seconds=10)  # Drones broadcast every second, and receivers miss some.
BROADCAST_LATENCY = timedelta(seconds=1.5)
MIN_SILENCE = timedelta(
    seconds=5
)  # A drone is flagged once it has been seen without a broadcast for this long.
POSITION_TOLERANCE_METRES, HEIGHT_TOLERANCE_METRES = 15.0, 30.0
DEFAULT_SPEED = 10.0  # Metres per second, for a broadcast without a speed.
SIZE_RANGE_METRES = (0.1, 4.0)
MAX_ALARM_BROADCASTS = 20


def measure_broadcast_offset(track: BearingTrack, report: AirspaceReport) -> float:
    """Return how far the position in `report` is from the line of sight of `track`, in tolerances.

    Up to 1, they agree. It is infinite without a position, or if the apparent size contradicts the range.
    """
    if report.latitude is None:
        return math.inf
    pose, report_time = track.pose, (report.time - BROADCAST_LATENCY / 2).timestamp()
    time = float(np.clip(report_time, track.times[0], track.times[-1]))
    ray = track.interpolate_ray(time)
    direction = pose.enu_axes @ ray.direction
    height = report.height
    if height is None and report.altitude is not None and pose.ground_altitude is not None:
        height = report.altitude - pose.ground_altitude
    position = np.array(
        pymap3d.geodetic2enu(
            report.latitude, report.longitude, height or 0, pose.latitude, pose.longitude, pose.height
        )
    )
    ray_height = math.hypot(*position[:2]) * direction[2] / max(math.hypot(*direction[:2]), 1e-3)
    height_tolerance = math.inf if height is None else HEIGHT_TOLERANCE_METRES
    position[2] += np.clip(ray_height - position[2], -height_tolerance, height_tolerance)
    distance = float(position @ direction)
    if not SIZE_RANGE_METRES[0] <= distance * ray.angular_size <= SIZE_RANGE_METRES[1]:
        return math.inf
    pointing_error = math.radians(np.clip(pose.pointing_error, *POINTING_ERROR_RANGE_DEGREES))
    uncertain_seconds = abs(time - report_time) + BROADCAST_LATENCY.total_seconds() / 2
    tolerance = (
        POSITION_TOLERANCE_METRES
        + POINTING_COVERAGE_FACTOR * pointing_error * distance
        + uncertain_seconds
        * (DEFAULT_SPEED if report.speed is None else min(report.speed, 2 * DEFAULT_SPEED))
    )
    return float(np.linalg.norm(position - distance * direction) / tolerance)


def match_broadcasts(tracks: Sequence[BearingTrack], reports: Sequence[AirspaceReport]) -> dict[int, str]:
    """Return serial numbers by track id, closest first. A broadcast explains one track of each camera."""
    pairs = [
        (offset, track.track_id, (track.camera_id, report.identifier))
        for track in tracks
        for report in reports
        if (offset := measure_broadcast_offset(track, report)) <= 1
    ]
    assignments: dict[int, tuple[int, str]] = {}
    for _, track_id, key in sorted(pairs):
        if key not in assignments.values():
            assignments.setdefault(track_id, key)
    return {track_id: serial_number for track_id, (_, serial_number) in assignments.items()}


def _list_broadcasts(
    session: Session, time: datetime, serial_numbers: Collection[str] | None = None
) -> Sequence[AirspaceReport]:
    return list_latest_reports(
        session,
        "remote_id",
        since=time - MAX_BROADCAST_AGE,
        until=time + BROADCAST_LATENCY,
        identifiers=serial_numbers,
    )


def restrict_flights_to_serial_numbers(
    session: Session,
    windows: Sequence[SuppressionWindow],
    *,
    event: EventRecord,
    span: TimeSpan,
    drone_count: int,
) -> Sequence[SuppressionWindow]:
    """Return `windows` as they apply to the `drone_count` drones that `event` shows during `span`.

    A flight with serial numbers is replaced by an unsaved copy that authorises one drone for each of them
    that is being broadcast. It authorises none if a placed camera sees more drones that agree with no such
    broadcast than the other flights allow. A broadcast can therefore only narrow a flight.
    """
    flights = [window for window in windows if window.serial_numbers and window.area_id == event.area_id]
    if not flights:
        return windows
    other_windows = [window for window in windows if window not in flights]
    serial_numbers = {number for flight in flights for number in flight.serial_numbers or ()}
    reports = _list_broadcasts(session, span.end, serial_numbers)
    if pose := find_event_pose(session, event, span):
        track_query = select(Detection.track_id).filter_by(event_id=event.id, confirmed=True)
        track_ids = set(session.scalars(track_query))
        history = TimeSpan(span.start - MAX_BROADCAST_AGE, span.end)
        tracks = load_event_tracks(session, event, pose, track_ids, history)
        # `drone_count` is debounced: a transient second box on an authorised drone is not another drone.
        unexplained_count = max(
            drone_count - len(match_broadcasts(tracks, reports)),
            sum(not match_broadcasts([track], reports) for track in tracks),
        )
        if unexplained_count > get_flight_limit(other_windows, area_id=event.area_id, time=span.end):
            return other_windows
    unused_numbers = {report.identifier for report in reports}
    for flight in flights:
        numbers = sorted(unused_numbers.intersection(flight.serial_numbers or ()))[: flight.drone_count]
        if flight.ends_at > span.end >= flight.starts_at:
            unused_numbers.difference_update(numbers)
        other_windows.append(
            SuppressionWindow(
                area_id=flight.area_id,
                starts_at=flight.starts_at,
                ends_at=flight.ends_at,
                drone_count=len(numbers),
            )
        )
    return other_windows


def plan_remote_id_updates(session: Session, now: datetime) -> Iterator[Callable[[Session], None]]:
    """Yield an action for each current drone alarm whose Remote ID summary has changed.

    Planning only reads. Each action takes the session of a write transaction.
    """
    receivers = session.scalars(select(Receiver).filter_by(kind="remote_id", enabled=True)).all()
    if not receivers:
        return
    is_listening = all(
        receiver.healthy_since
        and receiver.polled_at
        and now - receiver.healthy_since >= MIN_SILENCE
        and now - receiver.polled_at <= MAX_POLL_GAP
        for receiver in receivers
    )
    alarm_query = select(Alarm).where(Alarm.ongoing, Alarm.last_seen_at >= now - MAX_BROADCAST_AGE)
    for alarm in session.scalars(alarm_query.filter_by(kind=DRONE_KIND)).all():
        if alarm.suppressed_by != "aircraft":
            summary = _summarize_broadcasts(session, alarm, is_listening=is_listening)
            if summary.model_dump(mode="json") != alarm.remote_id:
                yield partial(_store_summary, alarm_id=alarm.id, summary=summary, now=now)


def _summarize_broadcasts(session: Session, alarm: Alarm, *, is_listening: bool) -> RemoteIdSummary:
    """Return the alarm's summary with the broadcasts around its last detection. Earlier ones remain."""
    end, reports = alarm.last_seen_at, _list_broadcasts(session, alarm.last_seen_at)
    tracks = [
        track
        for track in load_bearing_tracks(
            session, alarm, since=end - MIN_SILENCE, until=end, max_detections=MAX_LOCATION_DETECTIONS
        )
        if track.is_drone and end.timestamp() - track.times[-1] <= MAX_TRACK_AGE_SECONDS
    ]
    serial_numbers = match_broadcasts(tracks, reports)
    unmatched_tracks = [track for track in tracks if track.track_id not in serial_numbers]
    state: RemoteIdState
    if tracks and not unmatched_tracks:
        state = "identified"
    elif not tracks and len(reports) >= alarm.drone_count:
        state = "unverified"
    else:
        durations = [track.times[-1] - track.times[0] for track in unmatched_tracks]
        watched_seconds = max(durations, default=(end - alarm.started_at).total_seconds())
        is_silent = is_listening and watched_seconds >= MIN_SILENCE.total_seconds()
        state = "not_broadcasting" if is_silent else "unknown"

    previous = RemoteIdSummary.model_validate(alarm.remote_id or {"state": state, "broadcasts": []})
    broadcasts = {broadcast.serial_number: broadcast for broadcast in previous.broadcasts}
    track_ids = defaultdict(set, {number: set(broadcast.tracks) for number, broadcast in broadcasts.items()})
    for track_id, serial_number in serial_numbers.items():
        track_ids[serial_number].add(track_id)
    for report in reports:
        recent_track_ids = sorted(track_ids[report.identifier])[-MAX_ALARM_BROADCASTS:]
        broadcasts[report.identifier] = RemoteIdBroadcast.from_row(report, recent_track_ids)
    ordered = sorted(broadcasts.values(), key=lambda broadcast: not broadcast.tracks)
    # A new track of the same drone does not withdraw the flag while it is too brief to judge.
    if state == "unknown" and is_listening and previous.state == "not_broadcasting":
        state = previous.state
    return RemoteIdSummary(state=state, broadcasts=ordered[:MAX_ALARM_BROADCASTS])


def _store_summary(session: Session, *, alarm_id: int, summary: RemoteIdSummary, now: datetime) -> None:
    """Store `summary`, and record a change if more than the positions has changed."""
    if (alarm := session.get(Alarm, alarm_id)) is None or alarm.merged_into_id:
        return
    previous = RemoteIdSummary.model_validate(alarm.remote_id or {"state": "unknown", "broadcasts": []})
    alarm.remote_id = summary.model_dump(mode="json")
    if _get_notifiable_state(summary) != _get_notifiable_state(previous):
        record_alarm_change(session, alarm=alarm, change_type=ChangeType.UPDATED, now=now)


def _get_notifiable_state(summary: RemoteIdSummary) -> object:
    return summary.state, [
        (broadcast.serial_number, bool(broadcast.tracks), broadcast.pilot_latitude is None)
        for broadcast in summary.broadcasts
    ]
