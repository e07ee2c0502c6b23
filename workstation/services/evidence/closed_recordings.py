"""The recordings of closed alarms, with the boxes and outcomes of their objects, for learning and replay."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from shared.constants import Sensitivity
from shared.messages import Box
from workstation.db.models.alarms import DRONE_KIND, Alarm, AlarmTrack, alarm_events
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Detection, Track
from workstation.schemas.evidence import VideoResponse
from workstation.services.cameras.commands import get_desired_settings
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.track_outcomes import load_track_outcomes
from workstation.services.evidence.videos import list_alarm_videos

DRONE_OUTCOMES = ("drone", "authorised")
MAX_ALARM_COUNT = 2000  # The most recent are searched.
# A recording covers this time around the confirmation of an object, and of others that follow within it.
LEAD_TIME, FOLLOW_TIME = timedelta(seconds=8), timedelta(seconds=10)
END_MARGIN = timedelta(seconds=1)  # after an object's last detection


class LabelledBox(NamedTuple):
    time: datetime
    box: Box
    label: str  # drone, bird, aircraft or other
    object_id: int


@dataclass(frozen=True)
class ClosedRecording:
    """One camera's view of the start of a closed alarm, or of a later object in it."""

    alarm_id: int
    camera_name: str
    sensitivity: Sensitivity
    start: datetime
    end: datetime
    videos: list[tuple[Path, VideoResponse]]  # earliest first; empty if none is stored
    boxes: list[LabelledBox]  # earliest first

    @property
    def has_drone(self) -> bool:
        return any(box.label == "drone" for box in self.boxes)


class _JudgedTrack(NamedTuple):
    track: Track
    confirmed_at: datetime
    label: str
    object_id: int


def list_closed_recordings(
    session: Session, evidence_store: EvidenceStore, *, max_count: int
) -> tuple[list[ClosedRecording], int]:
    """Return the latest `max_count` recordings with a drone and as many without, and the number left out.

    Those without a drone are oldest first. The number includes the recordings whose video is not stored.
    """
    has_outcome = or_(
        Alarm.outcome.is_not(None),
        Alarm.id.in_(select(AlarmTrack.alarm_id).where(AlarmTrack.outcome.is_not(None))),
    )
    query = select(Alarm).where(Alarm.kind == DRONE_KIND, Alarm.merged_into_id.is_(None), has_outcome)
    recordings: dict[bool, list[ClosedRecording]] = {True: [], False: []}
    skipped_count = 0
    for alarm in session.scalars(query.order_by(Alarm.id.desc()).limit(MAX_ALARM_COUNT)).all():
        for recording in _iter_recordings(session, evidence_store, alarm):
            if recording.videos and len(recordings[recording.has_drone]) < max_count:
                recordings[recording.has_drone].append(recording)
            else:
                skipped_count += 1
    return [*recordings[True], *recordings[False][::-1]], skipped_count


def _iter_recordings(
    session: Session, evidence_store: EvidenceStore, alarm: Alarm
) -> Iterator[ClosedRecording]:
    tracks_by_camera = defaultdict(list)
    for judged_track in sorted(_list_judged_tracks(session, alarm), key=lambda item: item.confirmed_at):
        tracks_by_camera[judged_track.track.camera_id].append(judged_track)
    videos = [
        (path, video)
        for video in list_alarm_videos(session, evidence_store, alarm.id)
        if (path := evidence_store.get_path(video.sha256, "mp4")).is_file()
    ]
    for camera_id, tracks in tracks_by_camera.items():
        camera = session.get_one(Camera, camera_id)
        for start, end in _list_spans(tracks):
            yield ClosedRecording(
                alarm.id,
                camera.name,
                get_desired_settings(camera).sensitivity,
                start,
                end,
                [
                    (path, video)
                    for path, video in videos
                    if video.camera_id == camera_id and video.started_at < end and video.ended_at > start
                ],
                _list_boxes(session, tracks, start, end),
            )


def _list_judged_tracks(session: Session, alarm: Alarm) -> list[_JudgedTrack]:
    """Return the tracks of `alarm` that have an outcome. One of version 0.1.0 has the alarm's."""
    outcomes = load_track_outcomes(session, alarm)
    rows: Sequence[tuple[Track, datetime | None, int]]
    if outcomes:
        query = select(Track, AlarmTrack.first_seen_at, AlarmTrack.revision).join(AlarmTrack)
        result = session.execute(query.where(AlarmTrack.alarm_id == alarm.id))
        rows = [(track, first_seen_at, revision) for track, first_seen_at, revision in result]
    else:
        event_ids_query = select(alarm_events.c.event_id).filter_by(alarm_id=alarm.id)
        track_ids_query = select(Detection.track_id).where(Detection.event_id.in_(event_ids_query))
        tracks = session.scalars(select(Track).where(Track.id.in_(track_ids_query)))
        rows = [(track, track.confirmed_at, track.id) for track in tracks]
    return [
        _JudgedTrack(track, confirmed_at, "drone" if outcome in DRONE_OUTCOMES else outcome, object_id)
        for track, confirmed_at, object_id in rows
        if confirmed_at and (outcome := outcomes[track.camera_id, track.uid] if outcomes else alarm.outcome)
    ]


def _list_spans(tracks: Sequence[_JudgedTrack]) -> list[tuple[datetime, datetime]]:
    """Return the time spans that show the confirmation of each object. `tracks` are in that order."""
    spans: list[tuple[datetime, datetime]] = []
    seen_objects = set()
    for item in tracks:
        if (item.object_id, item.label) in seen_objects:
            continue
        seen_objects.add((item.object_id, item.label))
        start = max(item.confirmed_at - LEAD_TIME, item.track.started_at - LEAD_TIME / 4)
        end = min(item.confirmed_at + FOLLOW_TIME, item.track.last_seen_at + END_MARGIN)
        if spans and item.confirmed_at < spans[-1][1]:
            previous_start, previous_end = spans.pop()
            start, end = min(start, previous_start), max(end, previous_end)
        spans.append((start, end))
    return spans


def _list_boxes(
    session: Session, tracks: Sequence[_JudgedTrack], start: datetime, end: datetime
) -> list[LabelledBox]:
    tracks_by_id = {item.track.id: item for item in tracks}
    query = select(
        Detection.track_id, Detection.time, Detection.left, Detection.top, Detection.width, Detection.height
    ).where(Detection.track_id.in_(tracks_by_id), Detection.time.between(start, end))
    return [
        LabelledBox(
            time, (x, y, width, height), tracks_by_id[track_id].label, tracks_by_id[track_id].object_id
        )
        for track_id, time, x, y, width, height in session.execute(query.order_by(Detection.time))
    ]
