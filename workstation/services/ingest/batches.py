"""Stores one batch of messages in one transaction."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from shared.messages import Event, Heartbeat
from workstation.db.models.ingest import DeadLetter
from workstation.services.cameras.entity_resolver import (
    MAX_NEW_ENTITIES_PER_DAY,
    CameraReference,
)
from workstation.services.cameras.heartbeats import record_heartbeats
from workstation.services.cameras.identity import CameraNameResolver
from workstation.services.geolocation.poses import invalidate_camera_pose
from workstation.services.ingest.area_permissions import apply_area_permissions
from workstation.services.ingest.events import store_events
from workstation.services.ingest.parsing import MalformedMessage, ParsedMessage, ValidMessage

MAX_DEAD_LETTERS = 200
MAX_DEAD_LETTER_BYTES = 16_384

ENTITY_QUOTA_EXCEEDED_MESSAGE = (
    f"the node has reported over {MAX_NEW_ENTITIES_PER_DAY} new cameras and areas within a day"
)


def store_dead_letters(session: Session, *, malformed_messages: Sequence[MalformedMessage]) -> None:
    """Store the start of each malformed message, and retain only the newest `MAX_DEAD_LETTERS` rows."""
    rows = [
        DeadLetter(
            received_at=malformed.raw_message.received_at,
            topic=malformed.raw_message.topic[:200],
            reason=malformed.reason,
            size_bytes=len(malformed.raw_message.payload),
            payload_prefix=malformed.raw_message.payload[:MAX_DEAD_LETTER_BYTES],
        )
        for malformed in malformed_messages
    ]
    if rows:
        session.add_all(rows)
        session.flush()
        session.execute(delete(DeadLetter).where(DeadLetter.id <= rows[-1].id - MAX_DEAD_LETTERS))


def find_latest_dead_letter(session: Session, *, since: datetime) -> DeadLetter | None:
    query = select(DeadLetter).where(DeadLetter.received_at >= since)
    return session.scalar(query.order_by(DeadLetter.id.desc()).limit(1))


def store_message_batch(session: Session, batch: Sequence[ParsedMessage]) -> list[ParsedMessage]:
    """Store `batch`, and return its accepted messages followed by its rejected ones.

    A valid message that exceeds its node's quota of new cameras and areas is returned as a
    `MalformedMessage`.
    """
    valid_messages, resolver = apply_area_permissions(session, _follow_camera_renames(session, batch))
    messages_with_references = [(parsed, _get_camera_references(parsed)) for parsed in valid_messages]
    accepted_messages = []
    rejected_messages = [parsed for parsed in batch if isinstance(parsed, MalformedMessage)]
    for parsed, references in messages_with_references:
        if resolver.try_create_entities(parsed.node, references, parsed.received_at):
            accepted_messages.append(parsed)
        else:
            event_id = parsed.message.id if isinstance(parsed.message, Event) else None
            rejected_messages.append(
                MalformedMessage(parsed.raw_message, ENTITY_QUOTA_EXCEEDED_MESSAGE, parsed.node, event_id)
            )

    store_dead_letters(session, malformed_messages=rejected_messages)
    store_events(session, valid_messages=accepted_messages, resolver=resolver)
    heartbeats = [
        (parsed.node, parsed.message, parsed.received_at)
        for parsed in accepted_messages
        if isinstance(parsed.message, Heartbeat)
    ]
    record_heartbeats(session, heartbeats=heartbeats, resolver=resolver)
    view_change_times = {
        resolver.camera_ids[node_name, status.name]: received_at
        for node_name, heartbeat, received_at in heartbeats
        for status in heartbeat.cameras
        if status.state == "turned" or status.view_change or status.ptz
    }
    for camera_id, received_at in view_change_times.items():
        invalidate_camera_pose(session, camera_id=camera_id, now=received_at)
    return [*accepted_messages, *rejected_messages]


def _follow_camera_renames(session: Session, batch: Sequence[ParsedMessage]) -> list[ValidMessage]:
    """Apply the renames in the heartbeats of `batch`, and return its valid messages with current names."""
    valid_messages = [parsed for parsed in batch if isinstance(parsed, ValidMessage)]
    name_resolver = CameraNameResolver(session, node_names={parsed.node for parsed in valid_messages})
    for index, parsed in enumerate(valid_messages):
        if isinstance(parsed.message, Heartbeat):
            heartbeat = name_resolver.update_heartbeat_cameras(parsed.node, parsed.message)
            name_resolver.apply_renames(parsed.node, heartbeat)
            valid_messages[index] = replace(parsed, message=heartbeat)
    return [
        replace(parsed, message=name_resolver.update_event_camera(parsed.node, parsed.message))
        if isinstance(parsed.message, Event)
        else parsed
        for parsed in valid_messages
    ]


def _get_camera_references(valid_message: ValidMessage) -> list[CameraReference]:
    message = valid_message.message
    if isinstance(message, Heartbeat):
        return [CameraReference(status.name, status.area, status.simulated) for status in message.cameras]
    return (
        [CameraReference(message.camera, message.area, message.simulated)]
        if isinstance(message, Event)
        else []
    )
