"""Decides from their bearings whether tracks of two cameras can be one object."""

from collections.abc import Collection
from datetime import timedelta

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import EventRecord
from workstation.services.alarms.drone_count import DEBOUNCE_DURATION, TimeSpan, load_track_spans
from workstation.services.geolocation.estimates import MAX_LOCATION_DETECTIONS
from workstation.services.geolocation.matching import could_rays_intersect
from workstation.services.geolocation.observations import (
    list_camera_poses,
    load_area_bearing_tracks,
    load_bearing_tracks,
)
from workstation.services.geolocation.triangulation import BearingTrack

BEARING_WINDOW_MARGIN = timedelta(seconds=3)
COMPARISON_SAMPLE_COUNT = 3  # One outlying box must not make two objects of one.


class TrackBearings:
    """The bearings of an alarm's tracks around `span`. They are loaded at the first comparison."""

    def __init__(self, session: Session, span: TimeSpan) -> None:
        self._session, self._window = session, span.expand_by(BEARING_WINDOW_MARGIN)
        self._tracks: dict[int, BearingTrack] | None = None

    def compare_tracks(self, alarm: Alarm, first_id: int, second_id: int) -> bool | None:
        """Return whether the two tracks can be one object, or None without a valid pose or a common time."""
        if self._tracks is None:
            tracks = load_bearing_tracks(
                self._session,
                alarm,
                since=self._window.start,
                until=self._window.end,
                max_detections=MAX_LOCATION_DETECTIONS,
            )
            self._tracks = {track.track_id: track for track in tracks}
        first, second = self._tracks.get(first_id), self._tracks.get(second_id)
        if first is None or second is None:
            return None
        return _compare_rays(first, second, float(min(first.times[-1], second.times[-1])))


def count_distinct_drones(
    session: Session, event: EventRecord, span: TimeSpan, *, excluded_camera_ids: Collection[int | None]
) -> int:
    """Return a lower bound on the simultaneous drones in the area of `event` around `span`.

    It counts the confirmed tracks that bearings prove distinct, starting with those of the event's camera.
    It is 0 unless that camera and another, which is not in `excluded_camera_ids`, have a pose.
    """
    window = span.expand_by(BEARING_WINDOW_MARGIN)
    area_camera_ids = set(session.scalars(select(Camera.id).filter_by(area_id=event.area_id)))
    poses = list_camera_poses(
        session, area_camera_ids.difference(excluded_camera_ids), window.start, window.end
    )
    camera_ids = {pose.camera_id for pose in poses}
    if event.camera_id not in camera_ids or len(camera_ids) < 2:
        return 0
    sustained_track_ids = {
        track_id
        for camera_id in camera_ids
        for track_id, track_span in load_track_spans(
            session, camera_id=camera_id, flag_name="confirmed", around=span
        ).items()
        if track_span.duration > DEBOUNCE_DURATION
    }
    if len(sustained_track_ids) < 2:
        return len(sustained_track_ids)
    tracks = load_area_bearing_tracks(
        session,
        poses,
        area_id=event.area_id,
        flag_name="confirmed",
        since=window.start,
        until=window.end,
        max_detections=MAX_LOCATION_DETECTIONS,
    )
    distinct_tracks: list[BearingTrack] = []
    for track in sorted(tracks, key=lambda track: (track.camera_id != event.camera_id, -track.times[-1])):
        if (
            track.track_id in sustained_track_ids
            and (distinct_tracks or track.camera_id == event.camera_id)
            and all(_are_distinct(track, other) for other in distinct_tracks)
        ):
            distinct_tracks.append(track)
    return len(distinct_tracks)


def _are_distinct(first: BearingTrack, second: BearingTrack) -> bool:
    """Return True if the tracks cannot be one object for the last `DEBOUNCE_DURATION` that they coexist."""
    end = float(min(first.times[-1], second.times[-1]))
    start = end - DEBOUNCE_DURATION.total_seconds()
    if start <= max(first.times[0], second.times[0]):
        return False
    return first.camera_id == second.camera_id or all(
        _compare_rays(first, second, time) is False
        for time in np.linspace(start, end, COMPARISON_SAMPLE_COUNT).tolist()
    )


def _compare_rays(first: BearingTrack, second: BearingTrack, time: float) -> bool | None:
    """Return whether the tracks' rays at the POSIX `time` can intersect, or None if that is unknown."""
    if not (first.covers_time(time) and second.covers_time(time)):
        return None
    try:
        return could_rays_intersect(first.interpolate_ray(time), second.interpolate_ray(time))
    except ArithmeticError, ValueError:  # Degenerate geometry must not prevent the alarm.
        return None
