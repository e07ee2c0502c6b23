"""Bulk insertion of a batch of events: one bulk insert each for events, tracks and detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy.orm import Session

from shared.messages import Event
from workstation.db.inserts import format_database_timestamp, insert_rows
from workstation.db.models.detections import Detection, EventRecord, Track

# Extends a track's time range to cover its detections, in any arrival order.
_TRACK_UPSERT_CLAUSE = """ON CONFLICT (camera_id, uid) DO UPDATE SET
    started_at = CASE WHEN tracks.started_at < excluded.started_at
        THEN tracks.started_at ELSE excluded.started_at END,
    last_seen_at = CASE WHEN tracks.last_seen_at > excluded.last_seen_at
        THEN tracks.last_seen_at ELSE excluded.last_seen_at END,
    confirmed_at = CASE WHEN tracks.confirmed_at < excluded.confirmed_at
        THEN tracks.confirmed_at ELSE COALESCE(excluded.confirmed_at, tracks.confirmed_at) END
    RETURNING camera_id, uid, id"""


@dataclass(frozen=True)
class ResolvedEvent:
    """An event with the row ids of its node, camera and area, and its conversion to server time."""

    event: Event
    node_id: int
    camera_id: int
    area_id: int
    sent_at: datetime
    received_at: datetime
    to_server_time: Callable[[datetime], datetime]


def insert_events(session: Session, events: Sequence[ResolvedEvent]) -> list[int | None]:
    """Insert `events` with their tracks and detections. Return each new row id, or None for a duplicate."""
    ignore_duplicates_sql = "ON CONFLICT (node_id, uid) DO NOTHING RETURNING node_id, uid, id"
    inserted_rows = insert_rows(
        session,
        EventRecord,
        [_build_event_row(resolved_event) for resolved_event in events],
        ignore_duplicates_sql,
    )
    new_ids = {(node_id, uid): event_id for node_id, uid, event_id in inserted_rows}
    event_ids = [
        new_ids.pop((resolved_event.node_id, resolved_event.event.id), None) for resolved_event in events
    ]

    rows_by_track: dict[tuple[int, str], list[dict[str, Any]]] = {}
    for event_id, resolved_event in zip(event_ids, events, strict=True):
        if event_id:
            _append_detection_rows(rows_by_track, event_id, resolved_event)
    tracks = [_build_track_row(*key, rows) for key, rows in rows_by_track.items()]
    track_ids = {
        (camera_id, uid): row_id
        for camera_id, uid, row_id in insert_rows(session, Track, tracks, _TRACK_UPSERT_CLAUSE)
    }
    detections = [row | {"track_id": track_ids[key]} for key, rows in rows_by_track.items() for row in rows]
    insert_rows(session, Detection, detections)
    return event_ids


def _build_event_row(resolved_event: ResolvedEvent) -> dict[str, Any]:
    event = resolved_event.event
    return {
        "node_id": resolved_event.node_id,
        "uid": event.id,
        "camera_id": resolved_event.camera_id,
        "area_id": resolved_event.area_id,
        "sent_at": format_database_timestamp(resolved_event.sent_at),
        "received_at": format_database_timestamp(resolved_event.received_at),
        "simulated": event.simulated,
        "drill": event.drill is not None,
        "width": event.width,
        "height": event.height,
        "drone_count": event.drone_count,
    }


def _append_detection_rows(
    rows_by_track: dict[tuple[int, str], list[dict[str, Any]]], event_id: int, resolved_event: ResolvedEvent
) -> None:
    timestamps: dict[datetime, str] = {}  # A cache: the tracks of an event mostly share timestamps.
    for track in resolved_event.event.tracks:
        rows = rows_by_track.setdefault((resolved_event.camera_id, track.id), [])
        for detection in track.detections:
            if detection.time not in timestamps:
                timestamps[detection.time] = format_database_timestamp(
                    resolved_event.to_server_time(detection.time)
                )
            left, top, width, height = detection.box
            bearing, elevation, angular_size = detection.direction or (None, None, None)
            rows.append(
                {
                    "event_id": event_id,
                    "camera_id": resolved_event.camera_id,
                    "time": timestamps[detection.time],
                    "label": detection.label,
                    "score": detection.score,
                    "confirmed": detection.confirmed,
                    "suppressed": detection.suppressed,
                    "left": left,
                    "top": top,
                    "width": width,
                    "height": height,
                    "bearing": bearing,
                    "elevation": elevation,
                    "angular_size": angular_size,
                }
            )


def _build_track_row(camera_id: int, uid: str, detections: Sequence[dict[str, Any]]) -> dict[str, Any]:
    times = [detection["time"] for detection in detections]
    drone_times = [
        detection["time"] for detection in detections if detection["confirmed"] or detection["suppressed"]
    ]
    return {
        "camera_id": camera_id,
        "uid": uid,
        "started_at": min(times),
        "last_seen_at": max(times),
        "confirmed_at": min(drone_times, default=None),
    }
