"""Snapshot and clip storage, clip reassembly from chunks, and lookup of an alarm's media."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from shared.commands import CameraSettings, Zone
from shared.media import ClipChunk
from shared.messages import Snapshot
from shared.privacy import list_private_zones, needs_masking
from workstation.db.database import Database
from workstation.db.inserts import get_or_create_row
from workstation.db.models import evidence
from workstation.db.models.alarms import Alarm, alarm_events
from workstation.db.models.cameras import Camera, Node
from workstation.db.models.detections import EventRecord
from workstation.db.models.evidence import Clip
from workstation.errors import NotFoundError
from workstation.schemas.changes import ChangeType
from workstation.schemas.evidence import EvidenceResponse, SnapshotResponse
from workstation.services.alarms.clips import select_overlapping_alarms
from workstation.services.alarms.sightings import find_sighting_clip
from workstation.services.changes import record_alarm_change
from workstation.services.evidence.clip_descriptions import resolve_clip_description
from workstation.services.evidence.file_store import EvidenceStore, EvidenceSuffix
from workstation.services.evidence.videos import list_alarm_videos

log = logging.getLogger(__name__)

MAX_BUFFERED_CHUNKS_PER_NODE = 2048
ABANDONED_CHUNK_AGE = timedelta(minutes=10)


@dataclass(frozen=True)
class SnapshotHashes:
    """The SHA-256 digests of a snapshot's stored files."""

    frame: str
    crop: str | None


def store_snapshot_files(evidence_store: EvidenceStore, snapshot: Snapshot) -> SnapshotHashes:
    """Write the frame and any crop of `snapshot` durably, and return their hashes."""
    crop_sha256 = evidence_store.write_file(snapshot.crop.jpeg, "jpg") if snapshot.crop else None
    return SnapshotHashes(evidence_store.write_file(snapshot.jpeg, "jpg"), crop_sha256)


def list_alarm_snapshots(session: Session, alarm_id: int) -> Sequence[evidence.Snapshot]:
    """Return the snapshots of the alarm's events, earliest first."""
    event_ids_query = select(alarm_events.c.event_id).filter_by(alarm_id=alarm_id)
    return session.scalars(
        select(evidence.Snapshot)
        .where(evidence.Snapshot.event_id.in_(event_ids_query))
        .order_by(evidence.Snapshot.time)
    ).all()


def find_event_snapshot(session: Session, *, event: EventRecord) -> evidence.Snapshot | None:
    return session.scalar(select(evidence.Snapshot).filter_by(event_id=event.id))


def create_snapshot(
    session: Session, *, event: EventRecord, snapshot: Snapshot, hashes: SnapshotHashes, time: datetime
) -> evidence.Snapshot:
    """Add and return the row for `snapshot`, whose files are already stored. `time` is in server time."""
    row = evidence.Snapshot(
        event=event,
        time=time,
        sha256=hashes.frame,
        crop_sha256=hashes.crop,
        crop_box=list(snapshot.crop.box) if snapshot.crop else None,
        size_bytes=len(snapshot.jpeg),
        drone_count=sum(snapshot_object.confirmed for snapshot_object in snapshot.objects),
        objects=[snapshot_object.model_dump(mode="json") for snapshot_object in snapshot.objects],
    )
    session.add(row)
    return row


def store_clip_chunk(
    database: Database, evidence_store: EvidenceStore, *, node_name: str, chunk: ClipChunk, now: datetime
) -> bool:
    """Store `chunk`, and assemble the clip if it is complete. Return True if the node may delete the chunk.

    For the last chunk that is only after the clip file is durable. Returns False if the chunk starts a new
    clip and the node already has `MAX_BUFFERED_CHUNKS_PER_NODE` chunks buffered.

    A chunk that lacks a private zone is not stored. Its node masks the clip once it has the settings, so the
    result is False, unless the camera is retired: the node then receives no settings for it. A clip
    without `camera_uid`, as from version 0.1.0, is masked here instead, and discarded if that fails.
    """
    with database.begin_write_transaction() as session:
        node_id = get_or_create_row(session, Node, name=node_name).id
        clip_uid = chunk.description.id if chunk.description else chunk.event
        clip_key = {"node_id": node_id, "event_uid": clip_uid}
        if session.scalar(select(Clip.id).filter_by(**clip_key)):
            return True
        if camera := _find_unmasked_camera(session, node_name, chunk):
            return camera.retired
        if (described_fields := resolve_clip_description(session, node_id, chunk, now)) is None:
            log.warning("Discarded a chunk of clip %s, whose camera or request is unknown", clip_uid)
            return True
        indexes_query = select(evidence.ClipChunk.index).filter_by(**clip_key, count=chunk.count)
        buffered_indexes = set(session.scalars(indexes_query))
        if chunk.index not in buffered_indexes:
            if not (buffered_indexes or _make_space_for_clip(session, node_id, chunk, now)):
                return False
            session.add(
                evidence.ClipChunk(
                    **clip_key, count=chunk.count, index=chunk.index, data=chunk.data, received_at=now
                )
            )
    if len(buffered_indexes | {chunk.index}) < chunk.count:
        return True

    # The file is assembled and written outside the write lock, so that it delays no alarm.
    with database.open_read_session() as session:
        chunk_payloads = session.scalars(
            indexes_query.with_only_columns(evidence.ClipChunk.data).order_by(evidence.ClipChunk.index)
        ).all()
        unverified_zones = (
            [] if chunk.camera_uid else _list_clip_private_zones(session, node_name, chunk.event)
        )
    if len(chunk_payloads) < chunk.count:  # Another process has assembled the clip from a duplicate chunk.
        return True
    mp4 = b"".join(chunk_payloads)
    if unverified_zones:
        from shared.clip_masks import mask_clip  # OpenCV and PyAV would slow every start.

        try:
            mp4 = mask_clip(mp4, unverified_zones)
        except ValueError as error:
            log.warning("Discarded the clip of alert %s, which cannot be masked: %s", chunk.event, error)
            with database.begin_write_transaction() as session:
                session.execute(delete(evidence.ClipChunk).filter_by(**clip_key))
            return True
    sha256 = evidence_store.write_file(mp4, "mp4")
    with database.begin_write_transaction() as session:
        if session.scalar(select(Clip.id).filter_by(**clip_key)):
            return True
        clip = Clip(**clip_key, **described_fields, sha256=sha256, size_bytes=len(mp4), received_at=now)
        session.add(clip)
        session.execute(delete(evidence.ClipChunk).filter_by(**clip_key))
        if clip.margin_start:
            _update_alarm_clips(session, session.scalars(select_overlapping_alarms(clip)).all(), now)
        elif event := session.scalar(select(EventRecord).filter_by(node_id=node_id, uid=clip_uid)):
            attach_clip_to_alarms(session, event=event, now=now)
    return True


def _find_unmasked_camera(session: Session, node_name: str, chunk: ClipChunk) -> Camera | None:
    """Return the camera of `chunk` if `chunk.mask_digest` does not match its private zones."""
    if chunk.camera_uid is None:  # A node of version 0.1.0 cannot mask a queued clip.
        return None
    query = select(Camera).where(Camera.node.has(name=node_name), Camera.uid == chunk.camera_uid)
    camera = session.scalar(query)
    return camera if camera and needs_masking(chunk.mask_digest, _list_camera_zones(camera)) else None


def _list_clip_private_zones(session: Session, node_name: str, event_uid: str) -> list[Zone]:
    """Return the private zones of the event's camera, or of all the node's if the event is not stored."""
    node_id = session.scalar(select(Node.id).filter_by(name=node_name))
    event = session.scalar(select(EventRecord).filter_by(node_id=node_id, uid=event_uid))
    cameras = [event.camera] if event else session.scalars(select(Camera).filter_by(node_id=node_id))
    return list_private_zones(zone for camera in cameras for zone in _list_camera_zones(camera))


def _list_camera_zones(camera: Camera) -> list[Zone]:
    return CameraSettings.model_validate(camera.settings).zones if camera.settings else []


def attach_clip_to_alarms(session: Session, *, event: EventRecord, now: datetime) -> None:
    """Set the clip of each alarm of `event` to the earliest clip of its sighting, if there is one.

    Call it both when an event with a snapshot arrives and when its clip does, since either may be first.
    """
    alarms_query = select(Alarm).join(alarm_events).where(alarm_events.c.event_id == event.id)
    _update_alarm_clips(session, session.scalars(alarms_query).all(), now)


def _update_alarm_clips(session: Session, alarms: Sequence[Alarm], now: datetime) -> None:
    for alarm in alarms:
        clip = find_sighting_clip(session, alarm)
        if clip and clip is not alarm.clip:
            alarm.clip = clip
            record_alarm_change(session, alarm=alarm, change_type=ChangeType.CLIP_ATTACHED, now=now)


def list_alarm_evidence(
    session: Session, evidence_store: EvidenceStore, alarm_id: int
) -> list[EvidenceResponse]:
    """Return the alarm's snapshots and then its clips, each earliest first."""
    snapshots = [
        EvidenceResponse(
            kind="snapshot",
            time=snapshot.time,
            url=f"/api/v1/snapshots/{snapshot.id}.jpg",
            sha256=snapshot.sha256,
            snapshot=SnapshotResponse.from_row(snapshot),
        )
        for snapshot in list_alarm_snapshots(session, alarm_id)
    ]
    return snapshots + [
        EvidenceResponse(kind="clip", time=video.received_at, url=video.url, sha256=video.sha256, video=video)
        for video in list_alarm_videos(session, evidence_store, alarm_id)
    ]


def get_snapshot_path(session: Session, evidence_store: EvidenceStore, snapshot_id: int) -> Path:
    """Return the path of the snapshot's frame. Raises NotFoundError if the row or the file is missing."""
    snapshot = session.get(evidence.Snapshot, snapshot_id)
    return _get_existing_path(evidence_store, snapshot.sha256 if snapshot else None, "jpg")


def get_crop_path(session: Session, evidence_store: EvidenceStore, snapshot_id: int) -> Path:
    """Return the path of the snapshot's crop. Raises NotFoundError if there is no such file."""
    snapshot = session.get(evidence.Snapshot, snapshot_id)
    return _get_existing_path(evidence_store, snapshot.crop_sha256 if snapshot else None, "jpg")


def get_clip_path(session: Session, evidence_store: EvidenceStore, clip_id: int) -> Path:
    """Return the path of the clip. Raises NotFoundError if the row or the file is missing."""
    clip = session.get(Clip, clip_id)
    return _get_existing_path(evidence_store, clip.sha256 if clip else None, "mp4")


def _get_existing_path(evidence_store: EvidenceStore, sha256: str | None, suffix: EvidenceSuffix) -> Path:
    if sha256 is None or not (path := evidence_store.get_path(sha256, suffix)).is_file():
        raise NotFoundError("There is no such file")
    return path


def _make_space_for_clip(session: Session, node_id: int, chunk: ClipChunk, now: datetime) -> bool:
    """Return True if the node may begin the clip of `chunk`.

    A node sends described clips one at a time, so it has abandoned the old chunks of any other clip.
    """
    count_query = select(func.count(evidence.ClipChunk.id)).filter_by(node_id=node_id)
    if chunk.description and session.scalars(count_query).one() >= MAX_BUFFERED_CHUNKS_PER_NODE:
        is_abandoned = evidence.ClipChunk.received_at < now - ABANDONED_CHUNK_AGE
        session.execute(delete(evidence.ClipChunk).filter_by(node_id=node_id).where(is_abandoned))
    return session.scalars(count_query).one() < MAX_BUFFERED_CHUNKS_PER_NODE
