"""Limits each node to its own areas, so that it cannot join another node's alarms or authorised flights.

A message that names any other area is still stored, in a separate area, so that its drone raises an alarm.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.messages import MAX_NAME_LENGTH, Event, Heartbeat
from workstation.db.models.cameras import Camera
from workstation.services.cameras.commands import get_desired_settings
from workstation.services.cameras.entity_resolver import EntityResolver
from workstation.services.ingest.parsing import ValidMessage


def apply_area_permissions(
    session: Session, messages: Sequence[ValidMessage]
) -> tuple[list[ValidMessage], EntityResolver]:
    """Return `messages`, with each area that its node may not use replaced, and a resolver for them.

    A node may use the areas that it names at its first contact, those in which no other node has a camera,
    and those to which an administrator has assigned one of its cameras. It keeps each permission, so that
    events which were queued before a camera moved still reach their area.
    """
    resolver, checked_messages, has_denials = _create_resolver(session, messages), [], False
    for item in messages:
        denied_names = {
            name
            for name in _list_area_names(item)
            if item.node in resolver.node_ids  # Otherwise it has no cameras yet: this is its first contact.
            and (item.node, resolver.area_ids.get(name)) not in resolver.node_areas
            and not _try_grant_area(session, resolver, item, name)
        }
        checked_messages.append(_replace_areas(item, denied_names) if denied_names else item)
        has_denials = has_denials or bool(denied_names)
    return checked_messages, _create_resolver(session, checked_messages) if has_denials else resolver


def _create_resolver(session: Session, messages: Sequence[ValidMessage]) -> EntityResolver:
    area_names = {name for item in messages for name in _list_area_names(item)}
    return EntityResolver(session, node_names={item.node for item in messages}, area_names=area_names)


def _list_area_names(valid_message: ValidMessage) -> list[str]:
    message = valid_message.message
    if isinstance(message, Heartbeat):
        return [status.area for status in message.cameras]
    return [message.area] if isinstance(message, Event) else []


def _try_grant_area(
    session: Session, resolver: EntityResolver, valid_message: ValidMessage, area_name: str
) -> bool:
    """Return True if the message's node may use an area in which it has no camera, and record its areas."""
    cameras = session.scalars(select(Camera).filter_by(node_id=resolver.node_ids[valid_message.node])).all()
    node, area_id = cameras[0].node, resolver.area_ids.get(area_name)
    message = valid_message.message
    is_known_camera = isinstance(message, Event) and any(camera.name == message.camera for camera in cameras)
    is_permitted = (
        area_id is None
        or area_id in node.permitted_area_ids
        or (node.last_heartbeat_at is None and not is_known_camera)  # Events can precede the first heartbeat.
        or any(camera.reported_area == area_name for camera in cameras)
        or any(get_desired_settings(camera).area == area_name for camera in cameras if camera.desired_version)
        or session.scalar(select(Camera.id).filter_by(area_id=area_id, retired=False).limit(1)) is None
    )
    # Recorded now, because the message may move a camera out of its area.
    node.permitted_area_ids = sorted({*node.permitted_area_ids, *(camera.area_id for camera in cameras)})
    return is_permitted


def _replace_areas(valid_message: ValidMessage, denied_names: set[str]) -> ValidMessage:
    message, suffix = valid_message.message, f" (not approved for {valid_message.node})"

    def get_area_update(name: str) -> dict[str, str]:
        return {"area": name[: MAX_NAME_LENGTH - len(suffix)] + suffix} if name in denied_names else {}

    if isinstance(message, Heartbeat):
        statuses = [status.model_copy(update=get_area_update(status.area)) for status in message.cameras]
        message = message.model_copy(update={"cameras": statuses})
    elif isinstance(message, Event):
        message = message.model_copy(update=get_area_update(message.area))
    return replace(valid_message, message=message)
