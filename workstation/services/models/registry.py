"""Upload, listing and deletion of models. Only a node loads one: this checks the file's signature."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.comparisons import ModelComparison, read_ancestor_hashes, read_comparisons
from shared.errors import UserError
from shared.files import write_private_file
from shared.models import MAX_MODEL_BYTES
from workstation.db.models.cameras import Node
from workstation.db.models.models import ModelRecord
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.models import ModelResponse
from workstation.services.audit import diff_values, record_audit_entry
from workstation.services.cameras.default_model import get_default_model_hash, set_default_model_hash
from workstation.services.cameras.node_software import assign_model
from workstation.services.cameras.refused_models import list_refused_hashes
from workstation.services.models.comparisons import (
    describe_comparisons,
    store_comparisons,
)

_ONNX_FIRST_BYTE = b"\x08"  # The protobuf tag of `ir_version`.
_METADATA_KEY = b"\x0a\x09skypicket"  # The protobuf field of the key of `skypicket export`'s metadata.


class ModelFile(NamedTuple):
    sha256: str
    size_bytes: int
    comparisons: list[ModelComparison]  # those in its metadata
    ancestor_hashes: list[str]


def get_model_path(data_dir: Path, sha256: str) -> Path:
    return data_dir / "models" / f"{sha256}.onnx"


def store_model_file(data_dir: Path, content: bytes) -> ModelFile:
    """Write `content` durably, outside any transaction. Raises UserError unless it is a Skypicket model."""
    if len(content) > MAX_MODEL_BYTES:
        raise UserError(f"A model may have at most {MAX_MODEL_BYTES // 10**6} MB")
    if not (content.startswith(_ONNX_FIRST_BYTE) and _METADATA_KEY in content):
        raise UserError("The file is not a Skypicket model: make one with `skypicket export`")
    try:
        comparisons, ancestor_hashes = read_comparisons(content), read_ancestor_hashes(content)
    except ValueError:
        raise UserError(
            "The model is damaged: the comparisons or ancestors in its metadata cannot be read"
        ) from None
    sha256 = hashlib.sha256(content).hexdigest()
    try:
        write_private_file(get_model_path(data_dir, sha256), content)
    except OSError as error:
        raise UserError(f"The model cannot be stored: {error.strerror}") from None
    return ModelFile(sha256, len(content), comparisons, ancestor_hashes)


def register_model(
    session: Session, *, file: ModelFile, name: str | None, actor: Actor, now: datetime
) -> ModelRecord:
    """Return the model of `file`, and create it if it is new. The default `name` is the start of its hash.

    A `name` that another model has gets the start of the hash as a suffix.
    """
    if model := session.scalar(select(ModelRecord).filter_by(sha256=file.sha256)):
        return model
    if not name or session.scalar(select(ModelRecord.id).filter_by(name=name)):
        name = f"{name or 'Model'} {file.sha256[:12]}"
    fields = {"sha256": file.sha256, "size_bytes": file.size_bytes}
    model = ModelRecord(
        name=name, **fields, ancestor_hashes=file.ancestor_hashes, uploaded_at=now, uploaded_by=actor.name
    )
    session.add(model)
    session.flush()
    changes = diff_values({}, fields)
    record_audit_entry(session, actor=actor, action="model.uploaded", detail=name, changes=changes, now=now)
    store_comparisons(session, model=model, comparisons=file.comparisons, actor=actor, now=now)
    return model


def get_model_or_raise(session: Session, model_id: int) -> ModelRecord:
    if (model := session.get(ModelRecord, model_id)) is None:
        raise NotFoundError("There is no such model")
    return model


def describe_models(session: Session, *, model_id: int | None = None) -> list[ModelResponse]:
    """Return every model, newest first, or only `model_id`."""
    nodes = session.scalars(select(Node).filter_by(removed_at=None).order_by(Node.name)).all()
    query = select(ModelRecord).order_by(ModelRecord.id.desc())
    default_hash, refused_hashes = get_default_model_hash(session), list_refused_hashes(session)
    comparisons = describe_comparisons(session, {node.model_hash for node in nodes if node.model_hash})
    return [
        ModelResponse(
            **{column.key: getattr(model, column.key) for column in ModelRecord.__table__.columns},
            is_default=model.sha256 == default_hash,
            assigned_nodes=[node.name for node in nodes if node.assigned_model_hash == model.sha256],
            running_nodes=[node.name for node in nodes if node.model_hash == model.sha256],
            is_refused=model.sha256 in refused_hashes,
            comparisons=comparisons.get(model.sha256, []),
        )
        for model in session.scalars(query.filter_by(id=model_id) if model_id else query)
    ]


def delete_model(session: Session, *, model: ModelRecord, actor: Actor, now: datetime) -> None:
    """Delete the row of `model`; the caller deletes its file after the commit. A roll-back then skips it.

    Raises ConflictError if it is assigned to a node, or is the fallback of a pending or failed roll-out.
    """
    for node in session.scalars(select(Node).order_by(Node.name)):
        is_running = node.has_assigned_model and node.model_hash == model.sha256
        if not node.removed_at and (is_running or node.assigned_model_hash == model.sha256):
            raise ConflictError(
                f"Node {node.name} uses {model.name}. Roll it back, or roll out another model"
            )
        node.previous_model_hashes = [
            sha256 for sha256 in node.previous_model_hashes if sha256 != model.sha256
        ]
        if node.assigned_model_hash == model.sha256:  # A removed node, which may return.
            assign_model(session, node, None, "model.rolled_back", actor, now)
    if get_default_model_hash(session) == model.sha256:
        set_default_model_hash(session, None, actor=actor, now=now)
    session.delete(model)
    changes = diff_values({"sha256": model.sha256}, {})
    record_audit_entry(
        session, actor=actor, action="model.deleted", detail=model.name, changes=changes, now=now
    )
