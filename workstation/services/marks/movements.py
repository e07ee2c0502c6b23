"""When each drone of an alarm entered, hovered and left, from its stored tracks.

A drone is the set of tracks that the alarm has linked into one object, so a change of track id or of camera
is no departure.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import reduce
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm, AlarmTrack, alarm_events
from workstation.db.models.detections import Detection
from workstation.schemas.marks import MarkKind
from workstation.services.alarms.drone_count import TimeSpan
from workstation.services.alarms.track_linking import get_track_span
from workstation.services.evidence.track_overlay import sample_evenly
from workstation.services.marks.hovering import TrackSample, find_hover_spans, is_moving_during

MIN_ABSENCE = timedelta(seconds=5)  # A drone that no camera has detected for this long has left.
MAX_MARKED_DRONES = 20  # Those that stayed longest.
# Of events, times the drone count. The limit makes an hour of a swarm as cheap as 15 minutes of one drone.
MAX_TRACK_SAMPLES = 900


class Movement(NamedTuple):
    """A mark before its box and location are known."""

    kind: MarkKind
    track_id: int
    time: datetime
    end_time: datetime | None = None


def list_movements(session: Session, alarm: Alarm, *, now: datetime) -> list[Movement]:
    """Return the movements of the drones of `alarm`. A drone that is still in view at `now` has not left."""
    tracks_by_drone = defaultdict(list)
    tracks_query = select(AlarmTrack).filter_by(alarm_id=alarm.id)
    for track in session.scalars(tracks_query.order_by(AlarmTrack.first_seen_at, AlarmTrack.track_id)):
        tracks_by_drone[track.revision].append(track)
    drones = sorted(tracks_by_drone.values(), key=lambda tracks: -_get_total_span(tracks).duration)
    del drones[MAX_MARKED_DRONES:]
    samples = _load_samples(session, alarm, {track.track_id for tracks in drones for track in tracks})
    return [
        movement
        for tracks in drones
        for movement in (*_iter_entries_and_exits(tracks, now), *_iter_hovers(tracks, samples))
    ]


def _get_total_span(tracks: Sequence[AlarmTrack]) -> TimeSpan:
    return reduce(TimeSpan.extend_to, map(get_track_span, tracks))


def _iter_entries_and_exits(tracks: Sequence[AlarmTrack], now: datetime) -> Iterator[Movement]:
    """`tracks` belong to one drone, and are ordered by their start."""
    latest_track = None
    for track in tracks:
        if latest_track and track.first_seen_at - latest_track.last_seen_at >= MIN_ABSENCE:
            yield Movement("left", latest_track.track_id, latest_track.last_seen_at)
            latest_track = None
        if latest_track is None:
            yield Movement("entered", track.track_id, track.first_seen_at)
        if latest_track is None or track.last_seen_at > latest_track.last_seen_at:
            latest_track = track
    if latest_track and now - latest_track.last_seen_at >= MIN_ABSENCE:
        yield Movement("left", latest_track.track_id, latest_track.last_seen_at)


def _iter_hovers(
    tracks: Sequence[AlarmTrack], samples: Mapping[int, Sequence[TrackSample]]
) -> Iterator[Movement]:
    """Yield each hover of one drone once, unless another camera sees the drone move at that time."""
    hovers = sorted(
        (span.start, span.end, track.track_id)
        for track in tracks
        for span in find_hover_spans(samples.get(track.track_id, ()))
        if not any(
            is_moving_during(samples.get(other.track_id, ()), span)
            for other in tracks
            if other.camera_id != track.camera_id
        )
    )
    merged_hovers: list[tuple[datetime, datetime, int]] = []
    for start, end, track_id in hovers:
        if merged_hovers and start <= merged_hovers[-1][1]:
            start, previous_end, track_id = merged_hovers.pop()
            end = max(end, previous_end)
        merged_hovers.append((start, end, track_id))
    return (Movement("hovered", track_id, start, end) for start, end, track_id in merged_hovers)


def _load_samples(session: Session, alarm: Alarm, track_ids: set[int]) -> dict[int, list[TrackSample]]:
    """Return the samples of `track_ids`, in degrees from a pan-tilt-zoom camera and otherwise in pixels."""
    links = alarm_events.c
    event_ids = session.scalars(
        select(links.event_id).where(links.alarm_id == alarm.id).order_by(links.seen_at)
    ).all()
    max_event_count = max(MAX_TRACK_SAMPLES // max(alarm.drone_count, 1), 2)
    start_time = func.min(Detection.time)
    rows = session.connection().execute(
        select(Detection.track_id, start_time, func.max(Detection.time))
        .add_columns(
            func.avg(Detection.left + Detection.width / 2),
            func.avg(Detection.top + Detection.height / 2),
            func.avg(Detection.width),
            func.min(Detection.bearing),  # A mean would be wrong across north.
            func.avg(Detection.elevation),
            func.avg(Detection.angular_size),
        )
        .where(Detection.event_id.in_(sample_evenly(event_ids, max_event_count)))
        .group_by(Detection.event_id, Detection.track_id)
        .order_by(start_time)
    )
    samples: dict[int, list[TrackSample]] = defaultdict(list)
    for track_id, start, end, x, y, size, bearing, elevation, angular_size in rows:
        if track_id not in track_ids:
            continue
        if bearing is not None:
            previous_bearing = samples[track_id][-1].x if samples[track_id] else bearing
            x = previous_bearing + math.remainder(bearing - previous_bearing, 360)
            y, size = elevation, angular_size
        samples[track_id].append(TrackSample(TimeSpan(start, end), x, y, size))
    return samples
