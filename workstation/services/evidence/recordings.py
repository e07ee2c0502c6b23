"""Requests for ranges of a node's rolling recording: their validation and their state."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.media import INCURSION_MARGIN
from shared.messages import generate_id
from shared.requests import MAX_RECORDING_MINUTES
from workstation.db.models.alarms import MAX_INCURSION_GAP, Alarm, AlarmTrack
from workstation.db.models.cameras import Camera
from workstation.db.models.evidence import Clip, RecordingRequest
from workstation.db.pagination import KeysetPaginator, Page
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.recordings import (
    RecordingRangeRequest,
    RecordingResponse,
    RecordingState,
)
from workstation.services.alarms.actions import get_alarm_or_raise
from workstation.services.alarms.drone_count import TimeSpan
from workstation.services.audit import record_audit_entry
from workstation.services.cameras.node_software import require_online_node
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.videos import describe_clips
from workstation.services.site import get_site_policy

MAX_RECORDING_DURATION = timedelta(minutes=MAX_RECORDING_MINUTES)
MIN_RECORDING_DURATION = timedelta(seconds=1)
MAX_ALARM_DISTANCE = timedelta(hours=24)
STALL_TIMEOUT = timedelta(minutes=10)


def request_recording(
    session: Session, *, camera: Camera, body: RecordingRangeRequest, actor: Actor, now: datetime
) -> RecordingRequest:
    """Add, audit and return a user's request. Raises UserError if it is invalid or cannot be sent."""
    span = _resolve_requested_span(session, body, now)
    alarm = get_alarm_or_raise(session, body.alarm_id) if body.alarm_id else None
    if alarm and not (
        alarm.started_at - MAX_ALARM_DISTANCE < span.end
        and span.start < alarm.last_seen_at + MAX_ALARM_DISTANCE
    ):
        raise UserError(f"The range is over 24 hours from alarm {alarm.id}")
    alarm_id = (alarm.merged_into_id or alarm.id) if alarm else None
    time_zone = get_site_policy(session).site_time_zone
    detail = f"{camera.name}, {time_zone.format_full(span.start)} to {time_zone.format_full(span.end)}"
    record_audit_entry(
        session, actor=actor, action="recording.requested", alarm_id=alarm_id, detail=detail, now=now
    )
    return create_recording_request(
        session, camera=camera, span=span, alarm_id=alarm_id, actor=actor, now=now
    )


def _resolve_requested_span(session: Session, body: RecordingRangeRequest, now: datetime) -> TimeSpan:
    """Return the range of `body` in UTC, ending at `now` at the latest. Raises UserError if it is invalid."""
    time_zone, duration = get_site_policy(session).site_time_zone, timedelta(minutes=body.minutes)
    for time in filter(None, (body.start, body.end)):
        if abs(time.year - now.year) > 1:
            raise UserError(f"A node has no recording from the year {time.year}")
    start, end = (time and time_zone.to_utc(time) for time in (body.start, body.end))
    end = end or (start + duration if start else now)
    start = start or end - duration
    if start >= now:
        raise UserError(f"The range starts in the future, at {time_zone.format_full(start)}")
    if not MIN_RECORDING_DURATION <= end - start <= MAX_RECORDING_DURATION:
        raise UserError(f"`end` must follow `start` by 1 second to {MAX_RECORDING_MINUTES} minutes")
    return TimeSpan(start, min(end, now))


def require_disk_space(session: Session, evidence_store: EvidenceStore) -> None:
    """Raise ConflictError if more video would make retention delete alarms early."""
    disk_percent = get_site_policy(session).disk_percent
    if evidence_store.get_disk_usage().get_excess_bytes(disk_percent):
        raise ConflictError(f"The workstation's disk is over {disk_percent}% full. Free some space first")


def create_recording_request(
    session: Session, *, camera: Camera, span: TimeSpan, alarm_id: int | None, actor: Actor, now: datetime
) -> RecordingRequest:
    """Add and return a request. Raises ConflictError if the camera's node cannot answer it."""
    require_online_node(camera.node, now)
    if camera.uid is None:
        raise ConflictError(f"The node of {camera.name} keeps no recording of it")
    request = RecordingRequest(
        uid=generate_id(),
        camera=camera,
        alarm_id=alarm_id,
        requested_at=now,
        requested_by=actor.name,
        started_at=span.start,
        ended_at=span.end,
    )
    session.add(request)
    session.flush()
    return request


def get_recording_or_raise(
    session: Session, evidence_store: EvidenceStore, request_id: int, now: datetime
) -> RecordingResponse:
    request = session.get(RecordingRequest, request_id)
    if request is None:
        raise NotFoundError("There is no such recording")
    return _describe_request(session, evidence_store, request, now)


def list_recordings(
    session: Session, evidence_store: EvidenceStore, paginator: KeysetPaginator, camera_id: int, now: datetime
) -> Page[RecordingResponse]:
    """Return one page of the camera's requests, newest first."""
    return paginator.fetch_page(
        session,
        select(RecordingRequest).filter_by(camera_id=camera_id),
        sort_column=RecordingRequest.requested_at,
        to_item=lambda request: _describe_request(session, evidence_store, request, now),
    )


def list_missing_spans(session: Session, alarm: Alarm, camera: Camera) -> list[TimeSpan]:
    """Return the parts of the incursion that `camera` neither uploads by itself nor has been asked for.

    A node uploads the time in which its own camera sees a drone, and knows nothing of the other cameras.
    """
    tracks = session.scalars(select(AlarmTrack).filter_by(alarm_id=alarm.id, camera_id=camera.id))
    seen_spans = _merge_spans(
        (TimeSpan(track.first_seen_at, track.last_seen_at) for track in tracks), MAX_INCURSION_GAP
    )
    requests = session.scalars(select(RecordingRequest).filter_by(alarm_id=alarm.id, camera_id=camera.id))
    covered_spans = [
        *(TimeSpan(span.start - INCURSION_MARGIN, span.end + INCURSION_MARGIN) for span in seen_spans),
        *(TimeSpan(request.started_at, request.ended_at) for request in requests),
    ]
    start = alarm.started_at - INCURSION_MARGIN
    end = min(alarm.last_seen_at + INCURSION_MARGIN, start + MAX_RECORDING_DURATION)
    missing_spans = []
    for span in [*_merge_spans(covered_spans, timedelta()), TimeSpan(end, end)]:
        if min(span.start, end) > start:
            missing_spans.append(TimeSpan(start, min(span.start, end)))
        start = max(start, span.end)
    return missing_spans


def _merge_spans(spans: Iterable[TimeSpan], max_gap: timedelta) -> list[TimeSpan]:
    merged_spans: list[TimeSpan] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged_spans and span.start - merged_spans[-1].end <= max_gap:
            merged_spans[-1] = TimeSpan(merged_spans[-1].start, max(merged_spans[-1].end, span.end))
        else:
            merged_spans.append(span)
    return merged_spans


def _describe_request(
    session: Session, evidence_store: EvidenceStore, request: RecordingRequest, now: datetime
) -> RecordingResponse:
    videos = describe_clips(
        session, evidence_store, session.scalars(select(Clip).filter_by(request_uid=request.uid)).all()
    )
    state: RecordingState = "transferring"
    if request.is_answered and request.recorded_until is None:
        state = "unavailable"
    elif (
        videos and videos[-1].ended_at > (request.recorded_until or request.ended_at) - MIN_RECORDING_DURATION
    ):
        state = "complete"
    elif now - max([request.requested_at, *(video.received_at for video in videos)]) > STALL_TIMEOUT:
        state = "stalled"
    return RecordingResponse(
        id=request.id,
        camera_id=request.camera_id,
        camera=request.camera.name,
        alarm_id=request.alarm_id,
        requested_at=request.requested_at,
        requested_by=request.requested_by,
        start=request.started_at,
        end=request.ended_at,
        recorded_from=request.recorded_from,
        recorded_until=request.recorded_until,
        state=state,
        videos=videos,
    )
