"""Selects the objects that each pan-tilt-zoom camera should inspect. It keeps no state."""

from datetime import datetime, timedelta
from functools import cache, partial

from sqlalchemy import ColumnElement, and_, or_, select
from sqlalchemy.orm import Session

from shared.geometry import FloatArray
from shared.ptz import MAX_CUES, PtzAssignment
from workstation.db.models.advisories import Advisory
from workstation.db.models.alarms import BENIGN_OUTCOMES, DRONE_KIND, Alarm, AlarmTrack
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Track
from workstation.db.models.ptz import PtzSettingsRecord
from workstation.geodesy import geodetic_to_ecef
from workstation.schemas.cameras import has_recent_heartbeat
from workstation.schemas.ptz import PtzSettings
from workstation.services.advisories.queries import build_active_condition
from workstation.services.geolocation.estimates import estimate_alarm_location
from workstation.services.geolocation.observations import load_area_bearing_tracks
from workstation.services.geolocation.triangulation import BearingTrack
from workstation.services.ptz.cue_geometry import build_cue
from workstation.services.ptz.settings import list_cueing_poses

MAX_CUE_AGE = timedelta(seconds=5)  # Each camera reports once a second, and later if its node is busy.
HISTORY_DURATION = timedelta(seconds=8)
MAX_CUE_DETECTIONS = 2000

type _Target = tuple[str, BearingTrack, FloatArray | None]  # The track's uid, the track, its position.


def build_assignments(session: Session, *, now: datetime) -> list[tuple[str, PtzAssignment]]:
    """Return (node name, assignment) for each configured camera of an online node."""
    list_targets, assignments = cache(partial(_list_targets, session, now=now)), []
    query = select(PtzSettingsRecord).join(Camera).filter_by(has_ptz=True, retired=False, is_enabled=True)
    for record in session.scalars(query).all():
        camera, settings = record.camera, PtzSettings.model_validate(record.fields)
        if not (camera.uid and has_recent_heartbeat(camera.node.last_heartbeat_at, now)):
            continue
        cues = [
            build_cue(uid, track, settings.to_pose(), point=point, time=now.timestamp())
            for uid, track, point in (list_targets(camera.area_id) if settings.follow else ())
        ]
        assignment = PtzAssignment(
            camera_uid=camera.uid, geometry=settings.to_geometry(), follow=settings.follow, cues=cues
        )
        assignments.append((camera.node.name, assignment))
    return assignments


def _list_targets(session: Session, area_id: int, *, now: datetime) -> list[_Target]:
    """Return the area's objects by threat: drones before advisories, then the largest in view first."""
    if not (track_ids := _list_cueing_track_ids(session, area_id, now)):
        return []
    tracks = load_area_bearing_tracks(
        session,
        list_cueing_poses(session, area_id),
        area_id=area_id,
        flag_name="confirmed",
        since=now - HISTORY_DURATION,
        until=now + MAX_CUE_AGE,  # A node with a fast clock has late timestamps.
        max_detections=MAX_CUE_DETECTIONS,
        track_ids=track_ids,
    )
    tracks = [track for track in tracks if track.times[-1] > (now - MAX_CUE_AGE).timestamp()]
    points: dict[int, FloatArray] = {}
    for alarm in (
        session.scalars(select(Alarm).where(_build_alarm_condition(area_id))).all() if tracks else ()
    ):
        for position in estimate_alarm_location(session, alarm).positions:
            if same_tracks := [track for track in tracks if track.track_id in position.tracks]:
                first = min(same_tracks, key=lambda track: track.track_id)
                points[first.track_id] = geodetic_to_ecef(
                    position.latitude, position.longitude, position.height
                )
                tracks = [track for track in tracks if track is first or track not in same_tracks]
    tracks.sort(key=lambda track: (not track.is_drone, -track.angular_sizes[-1]))
    return [
        (session.get_one(Track, track.track_id).uid, track, points.get(track.track_id))
        for track in tracks[:MAX_CUES]
    ]


def _list_cueing_track_ids(session: Session, area_id: int, now: datetime) -> set[int]:
    """Omit what is suppressed or closed as benign: the zoomed view would raise a new alarm for it."""
    drones_query = (
        select(AlarmTrack.track_id)
        .join(Alarm)
        .where(
            _build_alarm_condition(area_id),
            AlarmTrack.last_seen_at > now - HISTORY_DURATION,
            or_(AlarmTrack.outcome.is_(None), AlarmTrack.outcome.not_in(BENIGN_OUTCOMES)),
        )
    )
    advisories_query = select(Advisory.track_id).filter_by(area_id=area_id, suppressed_by=None)
    # An advisory that a zoomed view has confirmed remains the fixed camera's only track of that drone.
    is_cueing = or_(build_active_condition(now), Advisory.identified_as == "drone")
    advisories_query = advisories_query.where(is_cueing, Advisory.last_seen_at > now - HISTORY_DURATION)
    return {*session.scalars(drones_query), *session.scalars(advisories_query)}


def _build_alarm_condition(area_id: int) -> ColumnElement[bool]:
    return and_(
        Alarm.ongoing, Alarm.area_id == area_id, Alarm.kind == DRONE_KIND, Alarm.suppressed_by.is_(None)
    )
