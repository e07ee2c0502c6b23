"""Drills: a command to a node that returns as an alarm, and so tests the entire alarm path."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.messages import generate_id
from workstation.db.models.cameras import Camera, Drill
from workstation.errors import ConflictError
from workstation.schemas.authorization import WORKSTATION_ACTOR, Actor
from workstation.schemas.cameras import CAMERA_FAULT_STATES, DrillResponse, get_effective_state
from workstation.services.audit import record_audit_entry

DRILL_TIMEOUT = timedelta(seconds=30)
_BLIND_STATES = set(CAMERA_FAULT_STATES) - {"turned"}


def start_drill(session: Session, *, camera: Camera, actor: Actor, now: datetime) -> None:
    """Request a drill on `camera`. Raises ConflictError if one is already pending."""
    latest_drill = find_latest_drill(session, camera=camera, now=now)
    if latest_drill and latest_drill.state == "waiting":
        raise ConflictError(f"{latest_drill.ordered_by} has just started a drill on this camera")
    session.add(Drill(uid=generate_id(), camera=camera, requested_at=now, requested_by=actor.name))
    record_audit_entry(session, actor=actor, action="drill.ordered", detail=camera.name, now=now)


def record_drill_completion(session: Session, *, uid: str, camera: Camera, now: datetime) -> None:
    """Record that the alert of the drill `uid` has arrived. A repeated or unknown `uid` has no effect."""
    drill = session.scalar(select(Drill).filter_by(uid=uid, camera_id=camera.id, completed_at=None))
    if drill is None:
        return
    drill.completed_at = now
    if drill.failure_reason:
        return
    # A node of version 0.1.0 responds without running its detector, whatever the camera's state.
    if now - drill.requested_at >= DRILL_TIMEOUT or camera.state in _BLIND_STATES:
        record_drill_failure(session, drill, now)
    else:
        _audit_drill_result(
            session, drill, "drill.passed", f"{(now - drill.requested_at).total_seconds():.1f} s", now
        )


def record_drill_failure(session: Session, drill: Drill, now: datetime) -> None:
    """Mark `drill` as failed, with the camera's state at `now` as the cause, and audit it."""
    camera = drill.camera
    state = get_effective_state(
        reported_state=camera.state, last_heartbeat_at=camera.node.last_heartbeat_at, now=now
    )
    if state == "silent":
        drill.failure_reason = "The node is silent"
    elif state in ("online", "turned"):
        drill.failure_reason = f"No alarm arrived within {DRILL_TIMEOUT.seconds} s"
    else:
        drill.failure_reason = f"The camera's state is {state}"
    _audit_drill_result(session, drill, "drill.failed", drill.failure_reason, now)


def _audit_drill_result(session: Session, drill: Drill, action: str, result: str, now: datetime) -> None:
    detail = f"{drill.camera.name}, started by {drill.requested_by}: {result}"
    record_audit_entry(session, actor=WORKSTATION_ACTOR, action=action, detail=detail, now=now)


def list_timed_out_drills(session: Session, *, now: datetime) -> list[Drill]:
    """Return the drills that have timed out, and whose failure is not recorded yet."""
    query = select(Drill).filter_by(completed_at=None, failure_reason=None)
    return list(session.scalars(query.where(Drill.requested_at <= now - DRILL_TIMEOUT)))


def list_pending_drills(session: Session, *, now: datetime) -> list[Drill]:
    """Return the drills that have neither completed nor timed out."""
    return list(
        session.scalars(
            select(Drill).filter_by(completed_at=None).where(Drill.requested_at > now - DRILL_TIMEOUT)
        )
    )


def find_latest_drill(session: Session, *, camera: Camera, now: datetime) -> DrillResponse | None:
    """Return the state of the latest drill on `camera`, or None if there has been none."""
    drill = session.scalar(select(Drill).filter_by(camera_id=camera.id).order_by(Drill.id.desc()).limit(1))
    if drill is None:
        return None
    has_failed = drill.failure_reason or (drill.completed_at or now) - drill.requested_at >= DRILL_TIMEOUT
    return DrillResponse(
        state="failed" if has_failed else "passed" if drill.completed_at else "waiting",
        ordered_at=drill.requested_at,
        ordered_by=drill.requested_by,
        answered_at=drill.completed_at,
        failure_reason=drill.failure_reason,
    )
