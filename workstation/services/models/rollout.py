"""The assignment of models to nodes: staged roll-out, roll-back, and the commands that carry them out."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.commands import Commands
from shared.models import MODEL_CHUNK_BYTES, ModelAssignment, ModelChunk, ModelChunkRequest
from workstation.db.models.cameras import Node
from workstation.db.models.models import ModelRecord
from workstation.errors import ConflictError
from workstation.schemas.authorization import Actor
from workstation.schemas.cameras import has_recent_heartbeat
from workstation.schemas.models import ModelTargetsResponse
from workstation.services.cameras.default_model import get_default_model_hash, set_default_model_hash
from workstation.services.cameras.node_software import (
    assign_model,
    is_remotely_managed,
    require_remote_management,
    select_node,
)
from workstation.services.cameras.refused_models import assign_previous_model, list_refused_hashes
from workstation.services.models.comparisons import require_accepted_model
from workstation.services.models.registry import get_model_path

MAX_PREVIOUS_MODELS = 10


def roll_out_model(
    session: Session, *, model: ModelRecord, node_names: Sequence[str] | None, actor: Actor, now: datetime
) -> ModelTargetsResponse:
    """Assign `model` to `node_names`, or to every present and future node that supports it.

    A failed assignment is retried. Raises ConflictError for a refused model, for a named node that is too
    old, or for several nodes while none runs `model`.
    """
    require_accepted_model(session, model)
    result, nodes = ModelTargetsResponse(nodes=[], skipped={}), []
    for node in _select_nodes(session, node_names):
        try:
            require_remote_management(node)
            nodes.append(node)
        except ConflictError as error:
            if node_names:
                raise
            result.skipped[node.name] = str(error)
    running_query = select(Node.id).filter_by(model_hash=model.sha256, removed_at=None).limit(1)
    if len(nodes) > 1 and session.scalar(running_query) is None:
        raise ConflictError(f"No node runs {model.name} yet. Roll it out to one node first")
    for node in nodes:
        if node.assigned_model_hash == model.sha256 and not node.model_error:
            continue
        # The model that runs, not the one that is assigned: a roll-back never returns to one that failed.
        running_hash = node.model_hash if node.has_assigned_model else None
        if running_hash != model.sha256 and node.previous_model_hashes[-1:] != [running_hash]:
            node.previous_model_hashes = [*node.previous_model_hashes, running_hash][-MAX_PREVIOUS_MODELS:]
        assign_model(session, node, model.sha256, "model.rolled_out", actor, now)
        result.nodes.append(node.name)
    if not node_names:
        set_default_model_hash(session, model.sha256, actor=actor, now=now)
    return result


def roll_back_model(
    session: Session, *, model: ModelRecord, node_names: Sequence[str] | None, actor: Actor, now: datetime
) -> ModelTargetsResponse:
    """Return `node_names`, or every node to which `model` is assigned, to the model that it ran before.

    A model that has since been refused is skipped. Raises ConflictError if `model` is not assigned to a named
    node, so a repeated call goes no further back.
    """
    result = ModelTargetsResponse(nodes=[], skipped={})
    for node in _select_nodes(session, node_names):
        if node.assigned_model_hash == model.sha256:
            assign_previous_model(session, node, "model.rolled_back", actor, now)
            result.nodes.append(node.name)
        elif node_names:
            raise ConflictError(f"{model.name} is not rolled out to node {node.name}")
    if get_default_model_hash(session) == model.sha256:
        nodes = filter(is_remotely_managed, _select_nodes(session, None))
        assigned_hashes = {node.assigned_model_hash for node in nodes}
        if model.sha256 not in assigned_hashes:  # New nodes get the model to which all have returned.
            is_shared = len(assigned_hashes) == 1 and not assigned_hashes & list_refused_hashes(session)
            common_hash = assigned_hashes.pop() if is_shared else None
            set_default_model_hash(session, common_hash, actor=actor, now=now)
    return result


def build_model_commands(session: Session, *, now: datetime) -> list[tuple[str, Commands]]:
    """Return (node name, commands) for each assignment that an online node has not finished."""
    query = (
        select(Node, ModelRecord.size_bytes)
        .outerjoin(ModelRecord, ModelRecord.sha256 == Node.assigned_model_hash)
        .where(Node.model_revision > Node.applied_model_revision, Node.software_version.is_not(None))
    )
    return [
        (
            node.name,
            Commands(
                model=ModelAssignment(
                    revision=node.model_revision, sha256=node.assigned_model_hash, size_bytes=size_bytes or 0
                )
            ),
        )
        for node, size_bytes in session.execute(query)
        if has_recent_heartbeat(node.last_heartbeat_at, now)
    ]


def read_model_chunk(
    session: Session, data_dir: Path, *, node_name: str, request: ModelChunkRequest
) -> ModelChunk | None:
    """Return the requested chunk, or None unless it is part of the node's assigned model. Raises OSError."""
    if not session.scalar(select(Node.id).filter_by(name=node_name, assigned_model_hash=request.sha256)):
        return None
    with get_model_path(data_dir, request.sha256).open("rb") as file:
        file.seek(request.offset)
        data = file.read(MODEL_CHUNK_BYTES)
    return ModelChunk(sha256=request.sha256, offset=request.offset, data=data) if data else None


def _select_nodes(session: Session, names: Sequence[str] | None) -> Sequence[Node]:
    if names:
        return [select_node(session, name) for name in dict.fromkeys(names)]
    return session.scalars(select(Node).filter_by(removed_at=None).order_by(Node.name)).all()
