"""Lists the marks of an alarm, with each one's box and location."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.constants import MIN_SWARM_SIZE
from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Detection, EventRecord, Track
from workstation.db.models.drops import DropRecord
from workstation.schemas.marks import AlarmMark, FallPoint
from workstation.services.alarms.drops import list_alarm_drops
from workstation.services.evidence.media import find_event_snapshot
from workstation.services.geolocation.track_locations import estimate_track_location
from workstation.services.marks.movements import Movement, list_movements

MAX_MOVEMENT_MARKS = 100  # The earliest are listed.
MAX_LOCATED_MARKS = (
    8  # Triangulation is most of the cost. Drops come first; in a swarm only they are located.
)
MAX_BOX_DELAY = timedelta(seconds=5)


def list_alarm_marks(session: Session, alarm: Alarm, *, now: datetime) -> list[AlarmMark]:
    """Return the marks of `alarm`, oldest first. The list is empty for a fault or a drill."""
    if alarm.kind != DRONE_KIND:
        return []
    drop_rows = list_alarm_drops(session, alarm) if alarm.drop_count else []
    movements = sorted(list_movements(session, alarm, now=now), key=lambda movement: movement.time)
    movement_marks = (_build_movement_mark(session, movement) for movement in movements[:MAX_MOVEMENT_MARKS])
    marks = [*(_build_drop_mark(session, *row) for row in drop_rows[::-1]), *filter(None, movement_marks)]
    locatable_marks = [mark for mark in marks if mark.kind == "drop" or alarm.drone_count < MIN_SWARM_SIZE]
    for mark in locatable_marks[:MAX_LOCATED_MARKS]:
        estimate = estimate_track_location(session, alarm, track_id=mark.track_id, time=mark.time)
        mark.position = next(iter(estimate.positions), None)
        mark.bearing = next(iter(estimate.bearings), None)
        mark.location = estimate.where_to_look
    return sorted(marks, key=lambda mark: mark.time)


def _build_drop_mark(session: Session, drop: DropRecord, event: EventRecord) -> AlarmMark:
    fall_path = [
        FallPoint(time=drop.released_at + timedelta(seconds=sample["elapsed_seconds"]), box=sample["box"])
        for sample in drop.fall_path
    ]
    snapshot = find_event_snapshot(session, event=event)
    left, top, width, height = drop.drone_box
    return AlarmMark(
        kind="drop",
        time=drop.released_at,
        end_time=max(point.time for point in fall_path),
        camera=event.camera.name,
        camera_id=event.camera_id,
        track_id=drop.track_id,
        box=(left, top, width, height),
        width=event.width,
        height=event.height,
        fall_path=fall_path,
        snapshot_url=f"/api/v1/snapshots/{snapshot.id}.jpg" if snapshot else None,
    )


def _build_movement_mark(session: Session, movement: Movement) -> AlarmMark | None:
    """Return None if thinning has deleted the detections at the time of `movement`."""
    row = session.execute(
        select(Camera.id, Camera.name, EventRecord.width, EventRecord.height)
        .add_columns(Detection.left, Detection.top, Detection.width, Detection.height)
        .join(EventRecord, EventRecord.id == Detection.event_id)
        .join(Camera, Camera.id == Detection.camera_id)
        .where(
            Detection.camera_id == select(Track.camera_id).filter_by(id=movement.track_id).scalar_subquery(),
            Detection.time.between(movement.time, movement.time + MAX_BOX_DELAY),
            Detection.track_id + 0 == movement.track_id,  # The index by track would read the whole track.
        )
        .order_by(Detection.time)
        .limit(1)
    ).first()
    if row is None:
        return None
    camera_id, camera_name, frame_width, frame_height, left, top, width, height = row
    return AlarmMark(
        **movement._asdict(),
        camera=camera_name,
        camera_id=camera_id,
        box=(left, top, width, height),
        width=frame_width,
        height=frame_height,
    )
