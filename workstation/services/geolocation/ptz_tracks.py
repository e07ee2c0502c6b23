"""The bearing tracks of pan-tilt-zoom cameras, whose nodes report a direction with each detection."""

from collections import defaultdict
from datetime import datetime

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.detections import Detection, EventRecord
from workstation.db.models.ptz import PtzSettingsRecord
from workstation.schemas.ptz import PtzSettings
from workstation.services.alarms.incursions import get_drone_flag
from workstation.services.geolocation.triangulation import BearingTrack

JITTER_RADIANS = 0.003  # Backlash, and interpolation between the reported positions.
TIMING_ERROR_SECONDS = 0.3


def load_ptz_tracks(
    session: Session, alarm: Alarm, *, since: datetime, until: datetime, max_detections: int | None
) -> list[BearingTrack]:
    """Return the drone tracks of the pan-tilt-zoom cameras of `alarm`, between `since` and `until`."""
    if alarm.kind != DRONE_KIND or alarm.suppressed_by == "aircraft":
        return []
    tracks = []
    for camera in alarm.cameras:
        if not (camera.has_ptz and (record := session.get(PtzSettingsRecord, camera.id))):
            continue
        query = (
            select(Detection.track_id, Detection.time)
            .add_columns(Detection.bearing, Detection.elevation, Detection.angular_size)
            .join(EventRecord)
            .where(
                Detection.camera_id == camera.id,
                Detection.time.between(since, until),
                Detection.bearing.is_not(None),
                getattr(Detection, get_drone_flag(alarm.suppressed_by)),
                EventRecord.area_id == alarm.area_id,
            )
            .order_by(Detection.time.desc())
        )
        samples_by_track: dict[int, dict[float, list[float]]] = defaultdict(dict)
        for track_id, time, *angles in session.connection().execute(query.limit(max_detections)):
            samples_by_track[track_id][time.timestamp()] = angles
        settings = PtzSettings.model_validate(record.fields)
        tracks += [
            _build_track(key, camera.id, settings, samples) for key, samples in samples_by_track.items()
        ]
    return tracks


def _build_track(
    track_id: int, camera_id: int, settings: PtzSettings, samples: dict[float, list[float]]
) -> BearingTrack:
    """`samples` has the bearing, elevation and angular size in degrees, by POSIX time."""
    times = sorted(samples)
    pose = settings.to_pose(*samples[times[-1]][:2])
    bearings, elevations, angular_sizes = np.radians([samples[time] for time in times]).T
    east, north = np.cos(elevations) * [np.sin(bearings), np.cos(bearings)]
    return BearingTrack(
        track_id,
        camera_id,
        True,
        pose,
        pose.ecef_position,
        times=np.array(times),
        directions=np.column_stack([east, north, np.sin(elevations)]) @ pose.enu_axes,
        angular_sizes=angular_sizes,
        jitters=np.full(len(times), JITTER_RADIANS),
        timing_error=TIMING_ERROR_SECONDS,
        is_moving=True,
    )
