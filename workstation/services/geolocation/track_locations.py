"""Estimate where one track of an alarm was at a past time."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.db.models.detections import Detection
from workstation.schemas.geolocation.estimates import LocationEstimate
from workstation.services.geolocation.alarm_tracks import load_alarm_tracks
from workstation.services.geolocation.corrections import correct_track
from workstation.services.geolocation.estimates import (
    MAX_LOCATION_DETECTIONS,
    build_bearing_estimate,
    build_position_estimate,
    describe_bearings,
    describe_position,
)
from workstation.services.geolocation.matching import MATCH_HISTORY_SECONDS

log = logging.getLogger(__name__)

LOOKAHEAD = timedelta(seconds=2)  # So that a camera whose clock is fast also covers the time.


def estimate_track_location(
    session: Session, alarm: Alarm, *, track_id: int, time: datetime
) -> LocationEstimate:
    """Return the position of the track at the stored `time`, or else its bearing.

    The result is empty if its camera has no pose, or if estimation fails.
    """
    try:
        return _estimate_location(session, alarm, track_id, time)
    except (ArithmeticError, LookupError, ValueError) as error:  # The mark must still be listed.
        log.error("Location estimation failed for track %d: %r", track_id, error)
        return LocationEstimate()


def _estimate_location(session: Session, alarm: Alarm, track_id: int, time: datetime) -> LocationEstimate:
    since, until = time - timedelta(seconds=MATCH_HISTORY_SECONDS), time + LOOKAHEAD
    alarm_tracks = load_alarm_tracks(
        session, alarm, since=since, until=until, max_detections=MAX_LOCATION_DETECTIONS
    )
    if not (track := next((track for track in alarm_tracks.tracks if track.track_id == track_id), None)):
        return LocationEstimate()
    last_stored_time = session.scalars(
        select(func.max(Detection.time)).where(
            Detection.camera_id == track.camera_id,
            Detection.time.between(since, until),
            Detection.track_id + 0 == track_id,  # The index by track would read the whole track.
        )
    ).one()
    # The track's times are corrected for its node's clock, and `time` is not.
    timestamp = float(track.times[-1]) - ((last_stored_time or time) - time).total_seconds()
    camera_names = alarm_tracks.camera_names
    for match in alarm_tracks.match_tracks(timestamp).matches:
        if any(matched_track.track_id == track_id for matched_track in match.tracks):
            positions = [build_position_estimate(match, timestamp, camera_names)]
            return LocationEstimate(
                positions=positions, where_to_look=describe_position(match, positions, camera_names)
            )
    if not track.covers_time(timestamp):
        return LocationEstimate()
    bearings = [
        build_bearing_estimate(correct_track(track, alarm_tracks.corrections), timestamp, camera_names)
    ]
    return LocationEstimate(bearings=bearings, where_to_look=describe_bearings(bearings))
