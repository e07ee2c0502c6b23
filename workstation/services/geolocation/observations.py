"""Load an alarm's bearing tracks from stored detections, so that ingest does no geolocation work."""

import math
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from shared.alerts import DroneFlag
from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.detections import Detection, EventRecord
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.alarms.incursions import get_drone_flag
from workstation.services.detections.node_clock import CLOCK_SKEW_TOLERANCE, NodeClock
from workstation.services.geolocation.poses import build_overlap_condition, is_pose_valid_at
from workstation.services.geolocation.ptz_tracks import load_ptz_tracks
from workstation.services.geolocation.triangulation import BearingTrack

CAMERA_LATENCY_STD_SECONDS = 0.1  # Cameras differ in how long a frame takes to reach the node.
CANDIDATE_DRONE_LABELS = ("drone", "unknown")


def list_alarm_camera_poses(
    session: Session, alarm: Alarm, since: datetime, until: datetime
) -> Sequence[CameraPoseRecord]:
    """Return the poses of the cameras of `alarm` that overlap the interval from `since` to `until`.

    The result is empty unless it is a drone alarm: a drill has no real location, and an aircraft's size would
    give a wrong range.
    """
    if alarm.kind != DRONE_KIND or alarm.suppressed_by == "aircraft":
        return []
    return list_camera_poses(session, [camera.id for camera in alarm.cameras], since, until)


def list_camera_poses(
    session: Session, camera_ids: Collection[int], since: datetime, until: datetime
) -> Sequence[CameraPoseRecord]:
    """Return the poses of `camera_ids` that overlap the interval from `since` to `until`."""
    return session.scalars(
        select(CameraPoseRecord)
        .where(CameraPoseRecord.camera_id.in_(camera_ids), build_overlap_condition(since, until))
        .order_by(CameraPoseRecord.id)
    ).all()


def load_bearing_tracks(
    session: Session, alarm: Alarm, *, since: datetime, until: datetime, max_detections: int | None = None
) -> list[BearingTrack]:
    """Return the tracks of the cameras of `alarm` that had a valid pose between `since` and `until`.

    Only the latest `max_detections` detections are used, if it is given.
    """
    fixed_tracks = load_area_bearing_tracks(
        session,
        list_alarm_camera_poses(session, alarm, since, until),
        area_id=alarm.area_id,
        flag_name=get_drone_flag(alarm.suppressed_by),
        since=since,
        until=until,
        max_detections=max_detections,
    )
    return fixed_tracks + load_ptz_tracks(
        session, alarm, since=since, until=until, max_detections=max_detections
    )


def load_area_bearing_tracks(
    session: Session,
    pose_records: Sequence[CameraPoseRecord],
    *,
    area_id: int | None,
    flag_name: DroneFlag,
    since: datetime,
    until: datetime,
    max_detections: int | None,
    track_ids: Collection[int] | None = None,
) -> list[BearingTrack]:
    """Return the tracks of the cameras of `pose_records`, in `area_id` or, for None, in any area.

    They are the tracks `track_ids` if that is given, and otherwise those that may be drones. Drones have the
    flag `flag_name`.
    """
    if not pose_records:
        return []
    is_drone = getattr(Detection, flag_name)
    is_candidate = or_(is_drone, Detection.label.in_(CANDIDATE_DRONE_LABELS))
    rows = session.connection().execute(
        select(Detection.event_id, Detection.track_id, Detection.camera_id, Detection.time, is_drone)
        .add_columns(Detection.left, Detection.top, Detection.width, Detection.height)
        .where(
            Detection.camera_id.in_({record.camera_id for record in pose_records}),
            # Detections from a node with a slow clock have early timestamps.
            Detection.time.between(since - CLOCK_SKEW_TOLERANCE, until),
            is_candidate if track_ids is None else Detection.track_id.in_(track_ids),
        )
        .order_by(Detection.time.desc())
        .limit(max_detections)
    )
    detections = rows.all()
    event_query = select(EventRecord).where(
        EventRecord.id.in_({row[0] for row in detections}), ~EventRecord.drill
    )
    events = {event.id: event for event in session.scalars(event_query) if area_id in (None, event.area_id)}
    clock_corrections, timing_errors = _estimate_clock_corrections(events)

    samples_by_track, drone_track_ids = defaultdict(list), set()
    for event_id, track_id, camera_id, time, is_confirmed, *box in detections:
        record = next(
            (pose for pose in pose_records if pose.camera_id == camera_id and is_pose_valid_at(pose, time)),
            None,
        )
        if record and (event := events.get(event_id)):
            timestamp = time.timestamp() + clock_corrections[event_id]
            samples_by_track[track_id, record, event.node_id].append(
                (timestamp, *box, event.width, event.height)
            )
            if is_confirmed:
                drone_track_ids.add(track_id)
    poses = {record: CameraPose.model_validate(record) for record in pose_records}
    return [
        BearingTrack.from_detections(
            track_id,
            record.camera_id,
            poses[record],
            np.array(samples),
            is_drone=track_id in drone_track_ids,
            timing_error=timing_errors[node_id],
            pose_id=record.id,
        )
        for (track_id, record, node_id), samples in samples_by_track.items()
    ]


def _estimate_clock_corrections(
    events: Mapping[int, EventRecord],
) -> tuple[dict[int, float], dict[int, float]]:
    """Return the seconds to add to stored times by event id, and the residual error in seconds by node id.

    Ingest tolerates a clock offset of a few seconds, in which a drone moves far. The minimum latency is the
    best estimate of the offset, and the spread of the other latencies measures network jitter.
    """
    latencies = {
        event_id: (event.received_at - event.sent_at).total_seconds() for event_id, event in events.items()
    }
    latencies_by_node = defaultdict(list)
    for event_id in sorted(latencies, key=latencies.__getitem__):
        latencies_by_node[events[event_id].node_id].append(latencies[event_id])
    corrections = {}
    for event_id, event in events.items():
        applied_correction = (
            NodeClock(event.sent_at, event.received_at).to_server_time(event.sent_at) - event.sent_at
        )
        # Lags that differ by more than the tolerance are from before and after a clock adjustment.
        sorted_latencies = latencies_by_node[event.node_id]
        min_latency = sorted_latencies[
            bisect_left(sorted_latencies, latencies[event_id] - CLOCK_SKEW_TOLERANCE.total_seconds())
        ]
        corrections[event_id] = min_latency - applied_correction.total_seconds()
    errors = {
        node_id: math.hypot(
            CAMERA_LATENCY_STD_SECONDS, statistics.median(node_latencies) - min(node_latencies)
        )
        for node_id, node_latencies in latencies_by_node.items()
    }
    return corrections, errors
