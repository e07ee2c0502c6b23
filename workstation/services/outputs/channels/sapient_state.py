"""Reads the cameras and drones that a SAPIENT output reports."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import DRONE_KIND, Alarm, AlarmTrack
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.geolocation.estimates import BearingEstimate, PositionEstimate
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.cameras.queries import list_active_cameras
from workstation.services.geolocation.estimates import estimate_alarm_location
from workstation.services.geolocation.poses import IS_CURRENT_POSE
from workstation.services.geolocation.site_cameras import load_mounted_ptz_cameras
from workstation.services.outputs.channels.base import OutputConfig
from workstation.services.outputs.channels.sapient_messages import (
    CameraView,
    DetectedObject,
    derive_object_id,
)
from workstation.services.suppressions import list_overlapping_suppressions

MAX_DETECTION_AGE = timedelta(seconds=7)  # Allows for 5 s of clock skew and one event per second.


def list_camera_views(session: Session, config: OutputConfig, now: datetime) -> list[CameraView]:
    """Return the cameras that pass the output's filter, oldest first."""
    pose_query = select(CameraPoseRecord).where(IS_CURRENT_POSE, CameraPoseRecord.turned_at.is_(None))
    poses = {record.camera_id: CameraPose.model_validate(record) for record in session.scalars(pose_query)}
    shelved_camera_ids = {window.camera_id for window in list_overlapping_suppressions(session, now, now)}

    def get_fault(camera_id: int, state: str) -> str | None:
        if camera_id in shelved_camera_ids:
            return "shelved"
        return None if state == "online" else state

    cameras = sorted(list_active_cameras(session, now=now), key=lambda camera: camera.id)
    ptz_ids = {camera.id for camera in load_mounted_ptz_cameras(session, cameras)}
    return [
        CameraView(
            camera.name, poses.get(camera.id), get_fault(camera.id, camera.state), camera.id in ptz_ids
        )
        for camera in cameras
        if config.filter.matches_area(camera.area, simulated=camera.simulated)
    ]


def iter_detected_objects(session: Session, config: OutputConfig, now: datetime) -> Iterator[DetectedObject]:
    """Yield each located drone of the ongoing alarms that pass the filter and are not dismissed.

    An object keeps its id when its track breaks, when another camera takes it over, and after a restart.
    """
    alarm_query = select(Alarm).where(Alarm.ongoing, Alarm.last_seen_at > now - MAX_DETECTION_AGE)
    for alarm in session.scalars(alarm_query.filter_by(kind=DRONE_KIND)).all():
        response = AlarmResponse.from_row(alarm)
        if response.is_dismissed or not config.filter.matches_alarm(response):
            continue
        location = estimate_alarm_location(session, alarm)
        estimates: list[tuple[PositionEstimate | BearingEstimate, list[int]]] = [
            *((position, position.tracks) for position in location.positions),
            *((bearing, [bearing.id]) for bearing in location.bearings),
        ]
        object_query = select(AlarmTrack.track_id, AlarmTrack.revision).where(
            AlarmTrack.alarm_id == alarm.id,
            AlarmTrack.track_id.in_([track_id for _, track_ids in estimates for track_id in track_ids]),
        )
        object_numbers = dict(session.execute(object_query).all())
        broadcasts = response.remote_id.broadcasts if response.remote_id else []
        reported_numbers = set()
        for estimate, track_ids in estimates:
            # A track without an object may be a transient second box.
            number = min((object_numbers[key] for key in track_ids if key in object_numbers), default=None)
            if number is not None and number not in reported_numbers:
                reported_numbers.add(number)
                serial_numbers = (
                    item.serial_number for item in broadcasts if set(item.tracks) & set(track_ids)
                )
                object_id = derive_object_id(f"{config.uid} {alarm.id} {number}", alarm.raised_at)
                yield DetectedObject(
                    object_id, alarm.id, estimate, alarm.simulated, next(serial_numbers, None)
                )
