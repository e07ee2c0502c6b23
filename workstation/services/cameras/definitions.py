"""Adding, editing and removing cameras. A change is stored at once, and sent until the node applies it."""

from contextlib import suppress
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from shared.commands import Commands
from shared.definitions import CameraConnection, CameraDefinition
from shared.messages import MAX_CAMERAS, generate_id
from shared.sources import redact_source
from workstation.db.inserts import get_or_create_row
from workstation.db.models.cameras import Area, Camera, Node
from workstation.db.secret_key import SecretKeyError
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.camera_definitions import CameraCreateRequest, CameraUpdateRequest
from workstation.schemas.cameras import get_settings_sync_state, has_recent_heartbeat
from workstation.services.audit import AuditChanges, diff_values, record_audit_entry
from workstation.services.cameras.commands import get_desired_settings, update_camera_settings
from workstation.services.cameras.connections import (
    describe_connection,
    find_connection,
    has_connection_changes,
    merge_connection,
    store_connection,
)
from workstation.services.cameras.heartbeats import retire_camera
from workstation.services.cameras.identity import get_superseded_name
from workstation.services.cameras.name_references import update_name_references
from workstation.services.cameras.node_software import get_next_revision, require_remote_management
from workstation.services.cameras.privacy_holds import apply_privacy_hold
from workstation.services.cameras.queries import find_area_by_name, get_camera_or_raise


def get_active_camera_or_raise(session: Session, camera_id: int) -> Camera:
    camera = get_camera_or_raise(session, camera_id)
    if camera.retired:
        raise NotFoundError(f"Camera {camera_id} is out of service")
    return camera


def create_camera(
    session: Session, *, node: Node, request: CameraCreateRequest, actor: Actor, now: datetime
) -> Camera:
    """Add a managed camera to `node`, which may be offline.

    Raises ConflictError if the name is in use, or the node is full or too old.
    """
    require_remote_management(node)
    connection = merge_connection(None, request)
    if (
        session.scalars(select(func.count(Camera.id)).filter_by(node_id=node.id, retired=False)).one()
        >= MAX_CAMERAS
    ):
        raise ConflictError(f"Node {node.name} already has the maximum of {MAX_CAMERAS} cameras")
    _reserve_name(session, node, request.name)
    area_name = request.area or request.name
    area = find_area_by_name(session, area_name) or get_or_create_row(session, Area, name=area_name)
    camera = Camera(
        node=node,
        area=area,
        reported_area=area.name,
        default_area=area.name,
        name=request.name,
        assigned_name=request.name,
        uid=generate_id(),
        simulated=False,
        is_managed=True,
        is_enabled=request.enabled,
        definition_revision=get_next_revision(0, now),
    )
    session.add(camera)
    session.flush()
    store_connection(session, camera.id, connection)
    changes = diff_values({}, _describe_camera(camera, connection)) | _diff_passwords(None, connection)
    _record_camera_action(session, camera, "camera.added", changes, actor, now)
    apply_privacy_hold(session, camera=camera, source=connection.source, now=now)
    return camera


def update_camera(
    session: Session, *, camera: Camera, request: CameraUpdateRequest, actor: Actor, now: datetime
) -> None:
    """Apply the fields that are set in `request`. A camera in its node's file has no editable connection.

    Raises ConflictError for such a change, for a name in use, or if the node is too old.
    """
    require_remote_management(camera.node)
    old_connection = connection = None
    if has_connection_changes(request):
        if not camera.is_managed:
            raise ConflictError(
                f"The source of {camera.name} is set on node {camera.node.name}: change it there"
            )
        old_connection = find_connection(session, camera.id)
        connection = merge_connection(old_connection, request)
        store_connection(session, camera.id, connection)
    old_values = _describe_camera(camera, old_connection)
    if request.name and request.name != camera.name:
        _reserve_name(session, camera.node, request.name)
        update_name_references(session, {camera: request.name})
        camera.name = camera.assigned_name = request.name
        if camera.settings:
            camera.settings = camera.settings | {"camera": request.name}
    if request.enabled is not None:
        camera.is_enabled = request.enabled
    changes = diff_values(old_values, _describe_camera(camera, connection))
    if changes := changes | _diff_passwords(old_connection, connection):
        camera.definition_revision = get_next_revision(camera.definition_revision, now)
        action = "camera.changed"
        if changes.keys() == {"enabled"}:
            action = "camera.enabled" if camera.is_enabled else "camera.disabled"
        elif changes.keys() == {"name"}:
            action = "camera.renamed"
        _record_camera_action(session, camera, action, changes, actor, now)
    if connection and (old_connection is None or connection.source != old_connection.source):
        apply_privacy_hold(session, camera=camera, source=connection.source, now=now)
    if request.area and request.area != (get_desired_settings(camera).area or camera.area.name):
        settings = get_desired_settings(camera).model_copy(update={"area": request.area})
        update_camera_settings(session, camera=camera, desired_settings=settings, actor=actor, now=now)


def remove_camera(session: Session, *, camera: Camera, actor: Actor, now: datetime) -> None:
    """Take a managed camera out of service and delete its login. Its history is retained.

    Raises ConflictError for a camera in its node's file.
    """
    if not camera.is_managed:
        raise ConflictError(
            f"{camera.name} is configured on node {camera.node.name}: remove it there, or disable it"
        )
    connection = None
    with suppress(SecretKeyError):
        connection = find_connection(session, camera.id)
    changes = diff_values(_describe_camera(camera, connection), {})
    store_connection(session, camera.id, None)
    camera.is_removed, camera.definition_revision = True, get_next_revision(camera.definition_revision, now)
    retire_camera(session, camera, now)
    _record_camera_action(session, camera, "camera.removed", changes, actor, now)


def build_definition_commands(session: Session, *, now: datetime) -> list[tuple[str, Commands]]:
    """Return (node name, commands) for each pending definition of an online node, removals first."""
    query = select(Camera).where(
        Camera.definition_revision > Camera.applied_definition_revision, ~Camera.retired | Camera.is_removed
    )
    commands = []
    for camera in session.scalars(query.order_by(Camera.is_removed.desc(), Camera.id)):
        node = camera.node
        if camera.uid and node.software_version and has_recent_heartbeat(node.last_heartbeat_at, now):
            with suppress(SecretKeyError):  # Every page reports the missing key.
                commands.append((node.name, _build_commands(session, camera, camera.uid)))
    return commands


def _build_commands(session: Session, camera: Camera, uid: str) -> Commands:
    definition = CameraDefinition(
        uid=uid,
        revision=camera.definition_revision,
        name=camera.assigned_name,
        area=camera.default_area,
        enabled=camera.is_enabled,
        removed=camera.is_removed,
        connection=find_connection(session, camera.id),
    )
    # A node that has lost its data gets the private zones before the camera's first frame.
    settings = [get_desired_settings(camera)] if get_settings_sync_state(camera) == "pending" else []
    camera_uids = {entry.camera: uid for entry in settings}
    return Commands(definitions=[definition], settings=settings, camera_uids=camera_uids)


def _reserve_name(session: Session, node: Node, name: str) -> None:
    """Raise ConflictError if a camera of `node` in service has `name`. One out of service gets a suffix."""
    if holder := session.scalar(select(Camera).filter_by(node_id=node.id, name=name)):
        if not holder.retired:
            raise ConflictError(f"Node {node.name} already has a camera named {name!r}")
        holder.name = get_superseded_name(holder)
        session.flush()


def _describe_camera(camera: Camera, connection: CameraConnection | None) -> dict[str, object]:
    values = {"name": camera.name, "area": camera.area.name, "enabled": camera.is_enabled}
    return values | describe_connection(connection)


def _diff_passwords(old: CameraConnection | None, new: CameraConnection | None) -> AuditChanges:
    """Return an entry without values if the password, or a hidden part of the source, has changed."""
    old_password, new_password = old and old.password, new and new.password
    is_source_secret_changed = (
        old and new and old.source != new.source and redact_source(old.source) == redact_source(new.source)
    )
    if (old_password or None) == (new_password or None) and not is_source_secret_changed:
        return {}
    return {"password": {"old": "(hidden)" if old_password else None, "new": "(changed)"}}


def _record_camera_action(
    session: Session, camera: Camera, action: str, changes: AuditChanges, actor: Actor, now: datetime
) -> None:
    detail = f"{camera.name} on {camera.node.name}"
    record_audit_entry(session, actor=actor, action=action, detail=detail, changes=changes, now=now)
