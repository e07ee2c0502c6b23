"""The software version and model that a node reports, and whether the workstation can manage that node."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.messages import MAX_REVISION, Heartbeat
from workstation.db.models.cameras import Node
from workstation.db.models.models import ModelRecord
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import WORKSTATION_ACTOR, Actor
from workstation.schemas.cameras import has_recent_heartbeat
from workstation.services.audit import diff_values, record_audit_entry
from workstation.services.cameras.default_model import get_default_model_hash


def get_next_revision(revision: int, now: datetime) -> int:
    """Return the time in milliseconds, or `revision` + 1 if that is more.

    With a counter, a restored database would issue numbers that a node has already applied.
    """
    return min(max(revision + 1, int(now.timestamp() * 1000)), MAX_REVISION)


def select_node(session: Session, name: str | None) -> Node:
    """Return the node `name`, or the only node if `name` is None. Raises NotFoundError or UserError."""
    query = select(Node).filter_by(removed_at=None)
    nodes = session.scalars(query.filter_by(name=name) if name else query.limit(2)).all()
    if not nodes:
        raise NotFoundError(f"There is no node named {name!r}" if name else "The site has no node yet")
    if len(nodes) > 1:
        raise UserError("The site has several nodes: specify `node`")
    return nodes[0]


def is_remotely_managed(node: Node) -> bool:
    """Return False if `node` has connected without a software version, as version 0.1.0 does."""
    return node.last_heartbeat_at is None or node.software_version is not None


def require_remote_management(node: Node) -> None:
    """Raise ConflictError unless `node` accepts definitions, requests and models."""
    if not is_remotely_managed(node):
        raise ConflictError(f"Node {node.name} runs Skypicket 0.1.0 or other software: upgrade it first")


def require_online_node(node: Node, now: datetime) -> None:
    """Raise ConflictError unless `node` can answer a request at `now`."""
    require_remote_management(node)
    if not has_recent_heartbeat(node.last_heartbeat_at, now):
        raise ConflictError(f"Node {node.name} is offline")


def record_node_software(session: Session, node: Node, heartbeat: Heartbeat, now: datetime) -> None:
    """Store the version and the model in `heartbeat`, and audit the outcome of its model assignment."""
    model, old_model_hash = heartbeat.model, node.model_hash
    is_new_or_upgraded = heartbeat.version and not node.software_version
    node.software_version, node.model_hash = heartbeat.version, model.sha256 if model else None
    node.has_assigned_model = bool(model and model.assigned)
    node.model_error, node.model_received_bytes = (
        (model.error, model.received_bytes) if model else (None, None)
    )
    node.applied_model_revision = model.revision if model else 0
    if model and model.revision > node.model_revision:  # The database was restored: the node is right.
        node.model_revision = node.audited_model_revision = model.revision
        node.assigned_model_hash = model.sha256 if model.assigned else None
    if is_new_or_upgraded and not node.model_revision:
        assign_default_model(session, node, now)
    # Once per assignment, so that a node cannot fill the audit log.
    if model and model.revision == node.model_revision != node.audited_model_revision:
        node.audited_model_revision = model.revision
        record_audit_entry(
            session,
            actor=WORKSTATION_ACTOR,
            action="model.failed" if model.error else "model.applied",
            detail=": ".join(filter(None, [node.name, model.error])),
            changes=diff_values({"model": old_model_hash}, {"model": model.sha256}),
            now=now,
        )


def assign_model(
    session: Session, node: Node, sha256: str | None, action: str, actor: Actor, now: datetime
) -> None:
    """Make `sha256`, or its own model if that is None, the desired model of `node`, and audit `action`."""
    changes = diff_values({"model": node.assigned_model_hash}, {"model": sha256})
    node.assigned_model_hash, node.model_revision = sha256, get_next_revision(node.model_revision, now)
    name = session.scalar(select(ModelRecord.name).filter_by(sha256=sha256)) if sha256 else "its own model"
    detail = f"{node.name} to {name or sha256}"
    record_audit_entry(session, actor=actor, action=action, detail=detail, changes=changes, now=now)


def assign_default_model(session: Session, node: Node, now: datetime) -> None:
    """Assign the model that was last rolled out to all nodes, if there is one, to a `node` that missed it."""
    if (sha256 := get_default_model_hash(session)) and sha256 != node.assigned_model_hash:
        assign_model(session, node, sha256, "model.rolled_out", WORKSTATION_ACTOR, now)
