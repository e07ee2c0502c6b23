"""Loads the recent bearings of the tracks in one stored event."""

from collections.abc import Collection
from dataclasses import replace

from sqlalchemy.orm import Session

from workstation.db.models.detections import EventRecord
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.services.alarms.drone_count import TimeSpan
from workstation.services.geolocation.estimates import MAX_LOCATION_DETECTIONS
from workstation.services.geolocation.observations import list_camera_poses, load_area_bearing_tracks
from workstation.services.geolocation.poses import is_pose_valid_at
from workstation.services.geolocation.triangulation import BearingTrack


def find_event_pose(session: Session, event: EventRecord, span: TimeSpan) -> CameraPoseRecord | None:
    """Return the pose of the event's camera that is valid throughout `span`, or None."""
    records = list_camera_poses(session, [event.camera_id], span.start, span.end)
    valid_records = (
        record
        for record in records
        if is_pose_valid_at(record, span.start) and is_pose_valid_at(record, span.end)
    )
    return next(valid_records, None)


def load_event_tracks(
    session: Session, event: EventRecord, pose: CameraPoseRecord, track_ids: Collection[int], span: TimeSpan
) -> list[BearingTrack]:
    """Return the bearings of `track_ids`, whatever their labels, for the duration of `span` up to its end."""
    tracks = load_area_bearing_tracks(
        session,
        [pose],
        area_id=event.area_id,
        flag_name="confirmed",
        since=span.start,
        until=span.end,
        max_detections=MAX_LOCATION_DETECTIONS,
        track_ids=track_ids,
    )
    return [_keep_latest_detections(track, span.duration.total_seconds()) for track in tracks]


def _keep_latest_detections(track: BearingTrack, duration_seconds: float) -> BearingTrack:
    is_recent = track.times >= track.times[-1] - duration_seconds
    return replace(
        track,
        times=track.times[is_recent],
        directions=track.directions[is_recent],
        angular_sizes=track.angular_sizes[is_recent],
        jitters=track.jitters[is_recent],
    )
