"""Desired camera settings, and the commands that are pending for each node."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from pydantic import JsonValue, ValidationError
from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session, undefer

from shared.commands import MAX_SETTINGS_REQUESTS, CameraSettings, Commands, Drill, PreviewLease
from shared.messages import MAX_CAMERAS, generate_id
from shared.privacy import add_private_zones
from workstation.db.inserts import get_or_create_row
from workstation.db.models.cameras import Area, AreaAlias, Camera
from workstation.db.models.suppressions import SuppressionWindow
from workstation.db.revocation_log import record_revocation
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.cameras import get_settings_sync_state, has_recent_heartbeat
from workstation.services.audit import diff_values, record_audit_entry
from workstation.services.cameras.drills import list_pending_drills
from workstation.services.cameras.views import build_view_confirmation_commands

UNSET_SETTINGS_VERSION = "unset"  # The settings version of an unconfigured camera.
MAX_SUPERSEDED_VERSIONS = 16

DISPATCH_INTERVAL_SECONDS = 2.0  # Much shorter than a preview lease.
GRID_PREVIEW_WIDTH = 640
LARGE_PREVIEW_WIDTH = 1280


def get_desired_settings(camera: Camera) -> CameraSettings:
    """Return the stored settings of `camera`, or its node's defaults with `UNSET_SETTINGS_VERSION`."""
    return CameraSettings.model_validate(
        camera.settings
        or {
            "camera": camera.name,
            "version": UNSET_SETTINGS_VERSION,
            "sensitivity": camera.reported_sensitivity or "normal",
        }
    )


def format_camera_identity(camera: Camera) -> str:
    """Return the text that identifies `camera` in the revocation log."""
    return f"{camera.node_id} {camera.id} {camera.uid}"


def update_camera_settings(
    session: Session,
    *,
    camera: Camera,
    desired_settings: CameraSettings,
    actor: Actor,
    now: datetime,
    replace_foreign: bool = False,
) -> None:
    """Store `desired_settings` under a new version. They replace foreign settings only if `replace_foreign`.

    Raises ConflictError unless `desired_settings.version` is the current version (optimistic locking).
    """
    if desired_settings.version != get_desired_settings(camera).version:
        raise ConflictError("Another user has changed this camera's settings. Reload the page")
    changes = diff_values(
        *(
            settings.model_dump(mode="json", exclude={"camera", "version"})
            for settings in (get_desired_settings(camera), desired_settings)
        )
    )
    _store_settings(
        camera,
        desired_settings.model_copy(update={"version": generate_id()}),
        replace_foreign=replace_foreign,
    )
    if camera.uid:  # The settings of the node in `skypicket run` are lost together with the database.
        record_revocation(
            "settings_saved", format_camera_identity(camera), desired_settings.model_dump_json()
        )
    if desired_settings.area:  # Its row takes precedence over another area's former name.
        assigned_area = get_or_create_row(session, Area, name=desired_settings.area)
        if camera.reported_area == assigned_area.name:  # No heartbeat would show a change.
            camera.area = assigned_area
    zones = ", ".join(f"{zone.kind} {zone.name or ''}".strip() for zone in desired_settings.zones) or "none"
    area = desired_settings.area or "as on the node"
    detail = f"{camera.name}: sensitivity {desired_settings.sensitivity}; area {area}; zones {zones}"
    record_audit_entry(
        session, actor=actor, action="camera.configured", detail=detail, changes=changes, now=now
    )


def adopt_foreign_settings(session: Session, *, camera: Camera, report: dict[str, JsonValue]) -> None:
    """Store the settings that the node of `camera` reports, if they are foreign, as after a restore.

    The stored private zones and area are kept, so that no mask is removed on either side.
    """
    with suppress(ValidationError):
        reported, stored = CameraSettings.model_validate(report), get_desired_settings(camera)
        if get_settings_sync_state(camera) != "foreign" or reported.version != camera.applied_version:
            return
        is_area_accepted = reported.area == session.get_one(Area, camera.area_id).name
        changes = {
            "camera": camera.name,
            "area": stored.area or (reported.area if is_area_accepted else None),
            "zones": add_private_zones(reported.zones, stored.zones),
        }
        if (merged := reported.model_copy(update=changes)) != reported:
            merged = merged.model_copy(update={"version": generate_id()})
        _store_settings(camera, merged, replace_foreign=True)


def _store_settings(camera: Camera, settings: CameraSettings, *, replace_foreign: bool) -> None:
    """Store `settings`, and record the versions that they may replace on the node."""
    versions = [*camera.superseded_versions.split(), camera.desired_version]
    if replace_foreign or get_settings_sync_state(camera) != "foreign":
        versions.append(camera.applied_version)
    unique_versions = list(dict.fromkeys(filter(None, reversed(versions))))[:MAX_SUPERSEDED_VERSIONS]
    camera.superseded_versions = " ".join(reversed(unique_versions))
    camera.desired_version, camera.settings = settings.version, settings.model_dump(mode="json")


def rename_area(session: Session, *, area_id: int, name: str, actor: Actor, now: datetime) -> str:
    """Rename the area, or merge it into the area that is already called `name`. Return the old name.

    It applies at once. No settings are created for a camera, because they would replace those of its node,
    which keeps reporting the old name. Raises NotFoundError if the area has no camera in service.
    """
    if not session.scalar(select(Camera.id).filter_by(area_id=area_id, retired=False).limit(1)):
        raise NotFoundError(f"Area {area_id} has no cameras")
    area = session.get_one(Area, area_id)
    old_name = area.name
    if name == old_name:
        return old_name
    if target_area := session.scalar(select(Area).filter_by(name=name)):
        _merge_area(session, area, target_area, now)
    else:
        area.name = name
        alias = session.scalar(select(AreaAlias).filter_by(name=old_name)) or AreaAlias(name=old_name)
        alias.area_id = area.id
        session.add(alias)
    record_audit_entry(
        session,
        actor=actor,
        action="area.renamed",
        detail=f"{old_name} to {name}",
        changes=diff_values({"name": old_name}, {"name": name}),
        now=now,
    )
    configured_cameras = select(Camera).where(Camera.settings.is_not(None)).options(undefer(Camera.settings))
    for camera in session.scalars(configured_cameras).all():
        if (settings := get_desired_settings(camera)).area == old_name:
            renamed_settings = settings.model_copy(update={"area": name})
            update_camera_settings(
                session, camera=camera, desired_settings=renamed_settings, actor=actor, now=now
            )
    return old_name


def _merge_area(session: Session, area: Area, target_area: Area, now: datetime) -> None:
    """Move the cameras, aliases and remaining flights of `area`, which is left with its past alarms."""
    for statement in (
        update(Camera),
        update(AreaAlias),
        update(SuppressionWindow).where(SuppressionWindow.ends_at > now),
    ):
        session.execute(statement.filter_by(area_id=area.id).values(area_id=target_area.id))


def build_pending_commands(
    session: Session, *, requested_widths: Mapping[int, int], now: datetime
) -> list[tuple[str, Commands]]:
    """Return (node name, commands) for settings, preview leases, drills and view confirmations.

    `requested_widths` maps a camera id to the preview width, in pixels, that clients have requested.
    """
    commands: list[tuple[str, Commands]] = []
    preview_cameras_by_node: dict[str, list[Camera]] = defaultdict(list)
    foreign_names_by_node: dict[str, list[str]] = defaultdict(list)
    has_pending_settings = Camera.desired_version.is_distinct_from(Camera.applied_version)
    cameras_query = (
        select(Camera)
        .filter_by(retired=False)
        .where(or_(has_pending_settings, Camera.id.in_(requested_widths)))
    )
    for camera in session.scalars(cameras_query.order_by(Camera.id)):
        if not has_recent_heartbeat(camera.node.last_heartbeat_at, now):
            continue
        if (sync_state := get_settings_sync_state(camera)) == "foreign":
            foreign_names_by_node[camera.node.name].append(camera.name)
        elif sync_state == "pending":
            settings = get_desired_settings(camera)
            camera_uids = {settings.camera: camera.uid} if camera.uid else {}
            commands.append((camera.node.name, Commands(settings=[settings], camera_uids=camera_uids)))
        if camera.id in requested_widths:
            preview_cameras_by_node[camera.node.name].append(camera)
    for node_name, names in foreign_names_by_node.items():
        commands.append((node_name, Commands(settings_requests=names[:MAX_SETTINGS_REQUESTS])))
    for node_name, cameras in preview_cameras_by_node.items():
        width = max(requested_widths[camera.id] for camera in cameras)
        lease = PreviewLease(cameras=[camera.name for camera in cameras[:MAX_CAMERAS]], width=width)
        commands.append((node_name, Commands(previews=lease)))
    for drill in list_pending_drills(session, now=now):
        drill_command = Drill(id=drill.uid, camera=drill.camera.name)
        commands.append((drill.camera.node.name, Commands(drills=[drill_command])))
    return commands + build_view_confirmation_commands(session)
