"""Applies what a zoomed view has identified. It can end an advisory, and never changes an alarm's state."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.messages import Event
from workstation.db.models.advisories import Advisory
from workstation.db.models.alarms import Alarm, AlarmTrack
from workstation.db.models.audit import AuditEntry
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import EventRecord, Track
from workstation.db.models.ptz import PtzSettingsRecord
from workstation.schemas.authorization import WORKSTATION_ACTOR
from workstation.services.audit import record_audit_entry

# A track can pass from a bird to another object, so one that lasts longer than this is inspected again.
SETTLEMENT_DURATION = timedelta(seconds=60)
IDENTIFICATION_ACTION = "alarm.identified"


def record_identifications(session: Session, *, event: Event, event_id: int, now: datetime) -> None:
    """Apply the identifications in `event`, which is stored as `event_id`, to the tracks of its area.

    Only a camera that an administrator has set up as a pan-tilt-zoom camera can identify an object.
    """
    identifications = {
        (track.id, detection.identification)
        for track in event.tracks
        for detection in track.detections
        if detection.identification
    }
    if not identifications or event.drill:
        return
    record = session.get_one(EventRecord, event_id)
    if session.get(PtzSettingsRecord, record.camera_id) is None:
        return
    area_camera_ids = select(Camera.id).filter_by(area_id=record.area_id, has_ptz=False)
    for own_uid, identification in identifications:
        cued_track_ids = select(Track.id).where(
            Track.uid == identification.cue, Track.camera_id.in_(area_camera_ids)
        )
        own_track_id = session.scalar(select(Track.id).filter_by(camera_id=record.camera_id, uid=own_uid))
        for advisory in session.scalars(select(Advisory).where(Advisory.track_id.in_(cued_track_ids))).all():
            if identification.label == "drone":
                advisory.identified_as, advisory.identifying_track_id = "drone", own_track_id
                advisory.settled_until = None
            elif advisory.identified_as != "drone":
                advisory.identified_as = "bird"
                advisory.settled_until = advisory.last_seen_at + SETTLEMENT_DURATION
        alarms_query = select(Alarm.id).join(AlarmTrack).where(Alarm.ongoing)
        for alarm_id in session.scalars(alarms_query.where(AlarmTrack.track_id.in_(cued_track_ids))).all():
            _add_timeline_entry(session, alarm_id, f"{record.camera.name} sees a {identification.label}", now)
    session.flush()


def _add_timeline_entry(session: Session, alarm_id: int, detail: str, now: datetime) -> None:
    query = select(AuditEntry.id).filter_by(alarm_id=alarm_id, action=IDENTIFICATION_ACTION, detail=detail)
    if session.scalar(query) is None:
        record_audit_entry(
            session,
            actor=WORKSTATION_ACTOR,
            action=IDENTIFICATION_ACTION,
            alarm_id=alarm_id,
            detail=detail,
            now=now,
        )
