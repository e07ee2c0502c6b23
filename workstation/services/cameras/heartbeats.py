"""Updates of node status, camera status and coverage gaps from heartbeats."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session, lazyload

from shared.messages import CameraStatus, Heartbeat
from workstation.db.models.cameras import Camera, CoverageGap, Node
from workstation.schemas.cameras import CAMERA_FAULT_STATES, HEARTBEAT_TIMEOUT, has_recent_heartbeat
from workstation.services.cameras.commands import adopt_foreign_settings
from workstation.services.cameras.connections import has_stored_connection, store_connection
from workstation.services.cameras.entity_resolver import EntityResolver
from workstation.services.cameras.health import update_fault_episode
from workstation.services.cameras.node_software import record_node_software
from workstation.services.cameras.refused_models import cancel_refused_assignment


def record_heartbeats(
    session: Session, *, heartbeats: Sequence[tuple[str, Heartbeat, datetime]], resolver: EntityResolver
) -> None:
    """Store `heartbeats`, each (node name, heartbeat, receive time), and retire unlisted cameras."""
    if not heartbeats:
        return
    node_ids = [resolver.node_ids[name] for name, _, _ in heartbeats]
    nodes_by_name = {node.name: node for node in session.scalars(select(Node).where(Node.id.in_(node_ids)))}
    cameras_by_node_id = defaultdict(list)
    for camera in session.scalars(select(Camera).where(Camera.node_id.in_(node_ids)).options(lazyload("*"))):
        cameras_by_node_id[camera.node_id].append(camera)
    for name, heartbeat, received_at in heartbeats:
        node = nodes_by_name[name]
        if has_recent_heartbeat(node.removed_at, received_at):
            continue  # In flight when the node was removed. Later heartbeats return it to service.
        if (
            node.last_heartbeat_at
            and received_at < node.last_heartbeat_at
            and has_recent_heartbeat(node.last_heartbeat_at, received_at)
        ):
            continue  # Another process has stored a later heartbeat.
        _update_node_status(node, heartbeat, received_at)
        record_node_software(session, node, heartbeat, received_at)
        cancel_refused_assignment(session, node, received_at)  # The node may have lost the model that it ran.
        statuses_by_name = {status.name: status for status in heartbeat.cameras}
        for camera in cameras_by_node_id[node.id]:
            if status := statuses_by_name.get(camera.name):
                _update_definition_state(session, camera, status)
            if camera.is_removed and not status:
                camera.applied_definition_revision = camera.definition_revision
            elif camera.is_managed and not status:
                _record_missing_camera(session, camera, heartbeat, received_at)
            elif status and not camera.is_removed:
                camera.area_id = resolver.get_area_id(name, camera.name, status.area)
                camera.reported_area = status.area
                _update_camera_coverage(session, camera, status, received_at)
                _update_camera_status(camera, status, received_at)
                if status.settings:
                    adopt_foreign_settings(session, camera=camera, report=status.settings)
            else:
                retire_camera(session, camera, received_at)


def retire_camera(session: Session, camera: Camera, now: datetime) -> None:
    """Take `camera` out of service, so that it causes no fault alarm. An ongoing coverage gap ends `now`."""
    _close_coverage_gap(session, camera, now)
    camera.retired = True
    camera.fault_started_at = camera.last_fault_at = None
    camera.ptz_fault = camera.ptz_fault_started_at = camera.ptz_last_fault_at = None


def _update_definition_state(session: Session, camera: Camera, status: CameraStatus) -> None:
    """Store the node's revision. If it is newer, as after a restore, adopt the node's state."""
    camera.applied_definition_revision = status.definition_revision
    if status.definition_revision > camera.definition_revision:
        store_connection(session, camera.id, None)  # It may be outdated, and must not replace the node's.
        camera.definition_revision, camera.assigned_name = status.definition_revision, status.name
        camera.is_managed, camera.is_enabled, camera.is_removed = status.managed, not status.disabled, False


def _record_missing_camera(session: Session, camera: Camera, heartbeat: Heartbeat, now: datetime) -> None:
    """Keep a managed camera in service although its node omits it, so that it raises a fault."""
    camera.applied_definition_revision = 0
    reason = "Its node has not started it yet" if heartbeat.version else "Its node must be upgraded to run it"
    if not has_stored_connection(session, camera.id):
        reason = "Edit the camera, and enter its source and login again"
    status = CameraStatus(
        name=camera.name,
        uid=camera.uid,
        area=camera.name,
        state="ended" if not camera.is_enabled else "starting" if heartbeat.version else "offline",
        disabled=not camera.is_enabled,
        reason=reason if camera.is_enabled else None,
    )
    _update_camera_coverage(session, camera, status, now)
    _update_camera_status(camera, status, now)


def _update_node_status(node: Node, heartbeat: Heartbeat, now: datetime) -> None:
    if not has_recent_heartbeat(node.last_heartbeat_at, now):
        node.online_since = now
    node.last_heartbeat_at, node.removed_at = now, None
    node.clock_ahead_seconds = (heartbeat.sent_at - now).total_seconds()
    node.outbox_backlog, node.provider = heartbeat.outbox_backlog, heartbeat.provider
    node.disk_fault = heartbeat.disk_fault or None
    node.disk_fault_at = now if node.disk_fault else node.disk_fault_at


def _update_camera_coverage(session: Session, camera: Camera, status: CameraStatus, now: datetime) -> None:
    """Store a coverage gap when it ends, so that gaps during workstation downtime are recorded too."""
    if status.state == "online":
        _close_coverage_gap(session, camera, now)
        camera.last_online_at = now
    elif status.state in CAMERA_FAULT_STATES:
        camera.last_online_at, camera.gap_cause = camera.last_online_at or now, _get_state(status)
    elif status.state == "ended":
        _close_coverage_gap(session, camera, now)


def _close_coverage_gap(session: Session, camera: Camera, now: datetime) -> None:
    """Store the gap since `camera` was last online, if there is one, and stop expecting it to be online."""
    if (started_at := camera.last_online_at) and now - started_at > HEARTBEAT_TIMEOUT:
        seconds, cause = (now - started_at).total_seconds(), camera.gap_cause or "silent"
        session.add(
            CoverageGap(camera=camera, started_at=started_at, ended_at=now, seconds=seconds, cause=cause)
        )
    camera.last_online_at = camera.gap_cause = None


def _get_state(status: CameraStatus) -> str:
    if status.disabled:
        return "disabled"
    return "overloaded" if status.overloaded and status.state == "offline" else status.state


def _update_camera_status(camera: Camera, status: CameraStatus, now: datetime) -> None:
    camera.retired, camera.simulated = False, status.simulated
    camera.state, camera.reason = _get_state(status), status.reason
    camera.view_change_id, camera.has_ptz = status.view_change, status.ptz
    camera.last_coverage_at = now if status.state == "online" else camera.last_coverage_at or now
    camera.fps, camera.dropped_frames = status.fps, status.dropped_frames
    if status.image_size:
        camera.image_width, camera.image_height = status.image_size
    camera.track_counts = {label: count for label, count in status.in_view.items() if count}
    camera.reported_sensitivity = status.default_sensitivity
    camera.applied_version = status.settings_version
    camera.uid, camera.has_privacy_hold = status.uid, status.privacy_hold
    camera.fault_started_at, camera.last_fault_at = update_fault_episode(
        state=status.state,
        fault_started_at=camera.fault_started_at,
        last_fault_at=camera.last_fault_at,
        now=now,
    )
    camera.ptz_fault = status.ptz_fault or None
    camera.ptz_fault_started_at, camera.ptz_last_fault_at = update_fault_episode(
        state="offline" if camera.ptz_fault else "online",
        fault_started_at=camera.ptz_fault_started_at,
        last_fault_at=camera.ptz_last_fault_at,
        now=now,
    )
