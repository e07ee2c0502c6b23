"""Fault alarms, one per cause: an offline node is one alarm, however many cameras it has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import INCURSION_KINDS, Alarm, AlarmKind
from workstation.db.models.cameras import Camera, Node
from workstation.schemas.cameras import HEARTBEAT_TIMEOUT, STOPPED_CAMERA_STATES, get_effective_state
from workstation.schemas.changes import ChangeType
from workstation.services.accounts.single_sign_on import find_failing_provider
from workstation.services.alarms.correlation import clear_alarm
from workstation.services.cameras.coverage import evaluate_site_coverage, find_last_watching_camera
from workstation.services.cameras.health import (
    LOW_DISK_THRESHOLD_BYTES,
    HealthStatus,
    evaluate_camera_health,
    evaluate_local_disk_health,
    evaluate_node_disk_health,
    evaluate_node_health,
)
from workstation.services.changes import record_alarm_change
from workstation.services.outputs.health import list_failing_outputs
from workstation.services.receivers.health import describe_receiver_fault, list_failing_receivers
from workstation.services.suppressions import list_overlapping_suppressions

BROKER_GRACE_PERIOD = timedelta(seconds=30)  # Time for nodes to reconnect after start-up or an outage.
FAULT_REFRESH_INTERVAL = timedelta(minutes=1)
# These replace reasons that describe the present, which would contradict a cleared alarm.
_CLEARED_REASONS = {
    "node_silent": "Its cameras were not monitored during this time.",
    "no_coverage": "No camera was watching during this time.",
    "broker_lost": "No alarms could be received during this time.",
    "disk_full": "The disk was full or failing, or video was not saved, during this time.",
}


@dataclass(frozen=True)
class BrokerConnectionState:
    """Whether the workstation is connected to the broker, and since when."""

    connected: bool
    changed_at: datetime

    def is_stable(self, now: datetime) -> bool:
        """Return True if the state has been unchanged for `BROKER_GRACE_PERIOD`."""
        return abs(now - self.changed_at) >= BROKER_GRACE_PERIOD


@dataclass(frozen=True)
class _FaultCheck:
    """The health of one `subject`, and the fields of the alarm to raise if it is faulty."""

    kind: AlarmKind
    subject: str
    status: HealthStatus
    started_at: datetime | None
    reason: str
    node: Node | None = None
    cameras: Sequence[Camera] = field(default_factory=list)
    component: str | None = None


def plan_fault_alarm_actions(
    session: Session,
    *,
    broker_state: BrokerConnectionState,
    free_bytes: float,
    ongoing_alarms: Sequence[Alarm],
    now: datetime,
) -> Iterator[Callable[[], None]]:
    """Yield a callable for each fault alarm to raise, refresh or clear. Planning itself writes nothing."""
    alarms_by_subject = {
        alarm.subject: alarm for alarm in ongoing_alarms if alarm.kind not in INCURSION_KINDS
    }
    alarmed_node_ids = {alarm.node_id for alarm in alarms_by_subject.values() if alarm.node_id}
    for check in (
        *_run_site_checks(session, broker_state, free_bytes, now),
        *_run_coverage_check(session, broker_state, now),
        *_run_node_checks(session, broker_state, alarmed_node_ids, now),
    ):
        alarm = alarms_by_subject.pop(check.subject, None)
        if alarm is None:
            if check.status == "faulty":
                yield partial(_raise_fault_alarm, session, check, now)
        elif check.status == "healthy":
            yield partial(_clear_fault_alarm, session, alarm, now)
        elif now - alarm.last_seen_at >= FAULT_REFRESH_INTERVAL:
            yield partial(_refresh_fault_alarm, session, alarm, check, now)
    for (
        alarm
    ) in alarms_by_subject.values():  # No check covers these: the subject is out of service or has recovered.
        yield partial(_clear_fault_alarm, session, alarm, now)


def _run_site_checks(
    session: Session, broker_state: BrokerConnectionState, free_bytes: float, now: datetime
) -> Iterator[_FaultCheck]:
    connection_status: HealthStatus = "healthy" if broker_state.connected else "faulty"
    status = connection_status if broker_state.is_stable(now) else "unknown"
    yield _FaultCheck("broker_lost", "broker", status, broker_state.changed_at, "No alarms can be received.")
    reason = (
        f"Less than {LOW_DISK_THRESHOLD_BYTES // 10**6} MB free for the data directory or the database. "
        "Free disk space."
    )
    yield _FaultCheck("disk_full", "disk", evaluate_local_disk_health(free_bytes), now, reason)
    for receiver in list_failing_receivers(session, now):
        subject, reason = f"receiver {receiver.id}", describe_receiver_fault(receiver)
        yield _FaultCheck(
            "receiver_failing", subject, "faulty", receiver.failing_since, reason, component=receiver.name
        )
    for output in list_failing_outputs(session, now):  # An alarm without a check is cleared.
        yield _FaultCheck(
            "output_failing", output.subject, "faulty", output.since, output.reason, component=output.name
        )
    if provider := find_failing_provider(session, now):
        reason = f"{provider.problem}. Open pages and local accounts still work."
        yield _FaultCheck(
            "sign_on_failing",
            "single sign-on",
            "faulty",
            provider.failing_since,
            reason,
            component=provider.settings["name"],
        )


def _run_coverage_check(
    session: Session, broker_state: BrokerConnectionState, now: datetime
) -> Iterator[_FaultCheck]:
    if camera := find_last_watching_camera(session, now=now):
        shelved_camera_ids = {window.camera_id for window in list_overlapping_suppressions(session, now, now)}
        status = evaluate_site_coverage(camera, shelved_camera_ids=shelved_camera_ids, now=now)
        if status == "faulty" and not (broker_state.connected and broker_state.is_stable(now)):
            status = "unknown"
        reason = "No camera is watching, so a drone would be missed."
        yield _FaultCheck("no_coverage", "coverage", status, camera.last_coverage_at, reason, None, [camera])


def _run_node_checks(
    session: Session, broker_state: BrokerConnectionState, alarmed_node_ids: set[int], now: datetime
) -> Iterator[_FaultCheck]:
    """Yield checks only for nodes and cameras that may be faulty or are in alarm: nearly all are healthy."""
    may_be_faulty = or_(
        ~Node.last_heartbeat_at.between(now - HEARTBEAT_TIMEOUT, now + HEARTBEAT_TIMEOUT),
        Node.disk_fault.is_not(None),
        Node.id.in_(alarmed_node_ids),
        Camera.fault_started_at.is_not(None),
        Camera.ptz_fault_started_at.is_not(None),
    )
    candidates_query = (
        select(Camera).join(Camera.node).where(~Camera.retired, Node.removed_at.is_(None), may_be_faulty)
    )
    shelved_camera_ids = {window.camera_id for window in list_overlapping_suppressions(session, now, now)}
    cameras_by_node: dict[Node, list[Camera]] = {}
    for camera in session.scalars(candidates_query.order_by(Camera.id)):
        if camera.state not in STOPPED_CAMERA_STATES:  # That is no fault, nor is its node's exit.
            cameras_by_node.setdefault(camera.node, []).append(camera)
    for node, cameras in cameras_by_node.items():
        status = evaluate_node_health(
            last_heartbeat_at=node.last_heartbeat_at, online_since=node.online_since, now=now
        )
        if status == "faulty" and not (broker_state.connected and broker_state.is_stable(now)):
            status = "unknown"
        reason = "Its cameras are not being monitored."
        yield _FaultCheck(
            "node_silent", f"node {node.id}", status, node.last_heartbeat_at, reason, node, cameras
        )
        status = evaluate_node_disk_health(fault=node.disk_fault, last_fault_at=node.disk_fault_at, now=now)
        yield _FaultCheck(
            "disk_full", f"disk {node.id}", status, node.disk_fault_at, node.disk_fault or "", node
        )
        for camera in cameras:
            state = get_effective_state(
                reported_state=camera.state, last_heartbeat_at=node.last_heartbeat_at, now=now
            )
            yield from _run_camera_checks(camera, state, is_shelved=camera.id in shelved_camera_ids, now=now)


def _run_camera_checks(
    camera: Camera, state: str, *, is_shelved: bool, now: datetime
) -> Iterator[_FaultCheck]:
    """Check video and steering separately, so that an acknowledged ONVIF fault hides no loss of video."""
    video_reason = ": ".join(filter(None, [state.capitalize(), camera.reason]))
    ptz_state = "offline" if camera.ptz_fault and state != "silent" else "online"
    for subject, subject_state, started_at, reason in (
        ("camera", state, camera.fault_started_at, video_reason),
        ("ptz", ptz_state, camera.ptz_fault_started_at, f"Cannot be steered: {camera.ptz_fault}"),
    ):
        status = evaluate_camera_health(state=subject_state, fault_started_at=started_at, now=now)
        if status == "faulty" and is_shelved:
            status = "unknown"
        yield _FaultCheck(
            "camera_fault", f"{subject} {camera.id}", status, started_at, reason, camera.node, [camera]
        )


def _raise_fault_alarm(session: Session, check: _FaultCheck, now: datetime) -> None:
    alarm = Alarm(
        kind=check.kind,
        subject=check.subject,
        node=check.node,
        area=check.cameras[0].area if check.kind == "camera_fault" else None,
        cameras=set(check.cameras),
        component=check.component,
        reason=check.reason,
        simulated=bool(check.cameras) and all(camera.simulated for camera in check.cameras),
        raised_at=now,
        announced_at=now,
        started_at=min(check.started_at or now, now),
        last_seen_at=now,
        ongoing=True,
    )
    session.add(alarm)
    record_alarm_change(session, alarm=alarm, change_type=ChangeType.RAISED, now=now)


def _refresh_fault_alarm(session: Session, alarm: Alarm, check: _FaultCheck, now: datetime) -> None:
    if check.status == "faulty":
        alarm.reason = check.reason  # A camera that was offline may now be covered.
        alarm.component = check.component
    alarm.last_seen_at = now
    record_alarm_change(session, alarm=alarm, change_type=ChangeType.CONTINUED, now=now)


def _clear_fault_alarm(session: Session, alarm: Alarm, now: datetime) -> None:
    alarm.last_seen_at = now
    alarm.reason = _CLEARED_REASONS.get(alarm.kind, alarm.reason)
    clear_alarm(session, alarm, now)
