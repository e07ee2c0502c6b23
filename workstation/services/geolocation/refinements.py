"""Store the orientation refinement of each pair of camera poses.

A refinement belongs to two stored poses, and never changes them. It ends when either pose is saved again or
either camera is turned.
"""

import math
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, delete, or_, select
from sqlalchemy.orm import Session, aliased

from workstation.db.database import Database
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Detection
from workstation.db.models.geolocation import CameraPoseRecord, RefinementRecord
from workstation.schemas.authorization import Actor
from workstation.schemas.geolocation.poses import CameraPose
from workstation.schemas.geolocation.refinements import OrientationCorrection, RefinementResponse
from workstation.services.audit import record_audit_entry
from workstation.services.detections.node_clock import CLOCK_SKEW_TOLERANCE
from workstation.services.geolocation.consensus import (
    FlightSegment,
    extract_flight_segments,
    find_consensus,
    select_retained_segments,
)
from workstation.services.geolocation.corrections import PairCorrections, PoseIdPair, find_camera_correction
from workstation.services.geolocation.epipolar import PairCorrection, SharedSegment
from workstation.services.geolocation.observations import list_camera_poses, load_area_bearing_tracks
from workstation.services.geolocation.poses import get_current_pose

MAX_REFINEMENT_DETECTIONS = 10_000
MAX_PAIRS_PER_UPDATE = 16


def load_pair_corrections(
    session: Session, pose_ids: Collection[int], time: datetime | None = None
) -> PairCorrections:
    """Return the corrections that involve one of `pose_ids`, if both cameras have refinement enabled.

    A correction is omitted if either of its poses had ended by `time`, or has ended if `time` is None.
    """
    poses, cameras = [aliased(CameraPoseRecord) for _ in range(2)], [aliased(Camera) for _ in range(2)]
    query = select(RefinementRecord.correction, *poses).select_from(RefinementRecord)
    for pose, camera, pose_id in zip(
        poses, cameras, (RefinementRecord.first_pose_id, RefinementRecord.second_pose_id), strict=True
    ):
        query = query.join(pose, pose.id == pose_id).join(camera, camera.id == pose.camera_id)
        query = query.where(camera.is_refinement_enabled)
    rows = session.execute(query.where(_involves_poses(pose_ids), RefinementRecord.correction.is_not(None)))
    return {
        (first.id, second.id): PairCorrection(
            (CameraPose.model_validate(first), CameraPose.model_validate(second)),
            np.array(correction["mean"]),
            np.array(correction["covariance"]),
        )
        for correction, first, second in rows
        if all(
            end is None or (time is not None and time < end)
            for end in (first.until, first.turned_at, second.until, second.turned_at)
        )
    }


def refine_orientations(database: Database, *, since: datetime, until: datetime) -> None:
    """Update the refinements with the drones that two cameras saw between `since` and `until`.

    Repeating an interval, also in another process, changes nothing. The fits hold no write lock.
    """
    with database.open_read_session() as session:
        camera_ids = session.scalars(
            select(Camera.id).where(
                Camera.is_refinement_enabled,
                Camera.id.in_(
                    select(Detection.camera_id)
                    .filter_by(confirmed=True, label="drone")
                    .where(Detection.time.between(since, until))
                ),
            )
        ).all()
        if len(camera_ids) < 2:
            return
        tracks = load_area_bearing_tracks(
            session,
            list_camera_poses(session, camera_ids, since, until),
            area_id=None,
            flag_name="confirmed",
            since=since,
            until=until + CLOCK_SKEW_TOLERANCE,
            max_detections=MAX_REFINEMENT_DETECTIONS,
        )
    poses = {track.pose_id: track.pose for track in tracks}
    segments_by_pair = extract_flight_segments(tracks, since.timestamp(), until.timestamp())
    for pose_ids, segments in list(segments_by_pair.items())[:MAX_PAIRS_PER_UPDATE]:
        prior = PairCorrection.from_poses(poses[pose_ids[0]], poses[pose_ids[1]])
        _update_refinement(database, pose_ids, prior, segments, until)


def _update_refinement(
    database: Database,
    pose_ids: PoseIdPair,
    prior: PairCorrection,
    new_segments: Sequence[FlightSegment],
    until: datetime,
) -> None:
    key = {"first_pose_id": pose_ids[0], "second_pose_id": pose_ids[1]}
    with database.open_read_session() as session:
        record = session.scalar(select(RefinementRecord).filter_by(**key))
        version, stored_segments = (record.sampled_until, record.segments) if record else (None, [])
    if version == until:
        return
    segments = select_retained_segments([*new_segments, *map(_decode_segment, stored_segments)])
    consensus = find_consensus(prior, segments)
    with database.begin_write_transaction() as session:
        record = session.scalar(select(RefinementRecord).filter_by(**key))
        if (record.sampled_until if record else None) != version:
            return  # Another process has updated it, or an administrator has reset it.
        record = record or RefinementRecord(**key)
        record.sampled_until, record.segments = until, [*map(_encode_segment, segments)]
        record.correction, record.flight_count = None, 0
        if consensus:
            mean, covariance = consensus.correction.mean, consensus.correction.covariance
            record.correction = {"mean": mean.tolist(), "covariance": covariance.tolist()}
            record.flight_count = consensus.flight_count
        session.add(record)


def get_camera_refinement(session: Session, camera: Camera) -> RefinementResponse:
    """Return whether refinement is enabled for `camera`, and the correction that its bearings now have."""
    response = RefinementResponse(enabled=camera.is_refinement_enabled)
    pose = get_current_pose(session, camera.id)
    if pose is None:
        return response
    if correction := find_camera_correction(load_pair_corrections(session, [pose.id]), pose.id):
        other_pose = session.get_one(CameraPoseRecord, correction.other_pose_id)
        record = session.scalars(
            select(RefinementRecord).where(_involves_poses([pose.id]), _involves_poses([other_pose.id]))
        ).one()
        heading, tilt, roll = (round(math.degrees(angle), 2) for angle in correction.parameters[:3])
        response.correction = OrientationCorrection(
            heading=heading,
            tilt=tilt,
            roll=roll,
            pointing_error=round(correction.pointing_error, 2),
            other_camera=session.get_one(Camera, other_pose.camera_id).name,
            flight_count=record.flight_count,
            updated_at=record.sampled_until,
        )
    return response


def set_refinement_enabled(
    session: Session, *, camera: Camera, is_enabled: bool, actor: Actor, now: datetime
) -> None:
    """While disabled, the camera's refinements are neither applied nor updated, but are retained."""
    if camera.is_refinement_enabled != is_enabled:
        camera.is_refinement_enabled = is_enabled
        action = "camera.refinement_enabled" if is_enabled else "camera.refinement_disabled"
        record_audit_entry(session, actor=actor, action=action, detail=camera.name, now=now)


def reset_camera_refinement(session: Session, *, camera: Camera, actor: Actor, now: datetime) -> None:
    """Delete the refinements of the camera's current pose, with their samples."""
    if pose := get_current_pose(session, camera.id):
        session.execute(delete(RefinementRecord).where(_involves_poses([pose.id])))
        record_audit_entry(
            session, actor=actor, action="camera.refinement_reset", detail=camera.name, now=now
        )


def _involves_poses(pose_ids: Collection[int]) -> ColumnElement[bool]:
    return or_(RefinementRecord.first_pose_id.in_(pose_ids), RefinementRecord.second_pose_id.in_(pose_ids))


def _encode_segment(segment: FlightSegment) -> dict[str, Any]:
    samples = {name: np.round(value, 7).tolist() for name, value in vars(segment.samples).items()}
    return {"track_ids": segment.track_ids, "evidence": segment.evidence, **samples}


def _decode_segment(fields: dict[str, Any]) -> FlightSegment:
    times, directions, jitters = (np.array(fields[name]) for name in ("times", "directions", "jitters"))
    samples = SharedSegment(times, directions, jitters, fields["timing_error"])
    return FlightSegment(tuple(fields["track_ids"]), samples, fields["evidence"])
