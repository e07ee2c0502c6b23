"""Comparisons of models, and the refusal of a model that loses a drone or confirms one too late.

Both belong to the file's hash, so neither a new name nor a deletion and a second upload lifts a refusal.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from shared.comparisons import MAX_DELAY_SECONDS, ModelComparison
from workstation.db.models.cameras import Node
from workstation.db.models.models import ComparisonRecord, ModelRecord
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.models import ComparisonResponse
from workstation.services.audit import diff_values, record_audit_entry
from workstation.services.cameras.default_model import get_default_model_hash, set_default_model_hash
from workstation.services.cameras.refused_models import cancel_refused_assignment, list_refused_hashes

_OVERRIDE_COLUMNS = ("overridden_at", "overridden_by", "override_reason")


def store_comparisons(
    session: Session,
    *,
    model: ModelRecord,
    comparisons: Iterable[ModelComparison],
    actor: Actor,
    now: datetime,
) -> None:
    """Add `comparisons` to `model`, and pass each regression on to the models that derive from its model.

    A model that is then refused reaches no node that does not run it yet.
    """
    for comparison in comparisons:
        _add_comparison(session, model, comparison, actor, now)
    for other_model in session.scalars(select(ModelRecord).order_by(ModelRecord.id)).all():
        if other_model is model or model.sha256 in other_model.ancestor_hashes:
            for comparison in _list_inherited_comparisons(session, other_model):
                _add_comparison(session, other_model, comparison, actor, now)
    if get_default_model_hash(session) in list_refused_hashes(session):
        set_default_model_hash(session, None, actor=actor, now=now)
    for node in session.scalars(select(Node).order_by(Node.name)).all():  # A removed node may return.
        cancel_refused_assignment(session, node, now)


def _add_comparison(
    session: Session, model: ModelRecord, comparison: ModelComparison, actor: Actor, now: datetime
) -> None:
    """Add `comparison` unless `model` has it. An inherited one keeps the override of the earlier model."""
    records = session.scalars(select(ComparisonRecord).filter_by(uid=comparison.id)).all()
    if any(record.model_sha256 == model.sha256 for record in records):
        return
    session.add(
        ComparisonRecord(
            model_sha256=model.sha256,
            uid=comparison.id,
            report=comparison.model_dump(mode="json"),
            regression_count=comparison.regression_count,
            **{name: getattr(record, name) for record in records for name in _OVERRIDE_COLUMNS},
        )
    )
    session.flush()
    detail = f"{model.name}: {comparison.describe_regressions() or '0 drones lost'}"
    record_audit_entry(session, actor=actor, action="model.compared", detail=detail, now=now)


def _list_inherited_comparisons(session: Session, model: ModelRecord) -> list[ModelComparison]:
    """Return the comparisons in which an ancestor of `model` has a regression.

    One whose baseline is a later ancestor, or `model` itself, is left out: it shows an improvement.
    """
    lineage = [*model.ancestor_hashes, model.sha256]
    return [
        comparison.model_copy(update={"is_inherited": True})
        for index, sha256 in enumerate(model.ancestor_hashes)
        for comparison in list_failed_comparisons(session, sha256)
        if comparison.baseline_sha256 not in lineage[index:]
    ]


def list_failed_comparisons(session: Session, sha256: str) -> list[ModelComparison]:
    """Return the comparisons in which the model `sha256` has a regression, with or without an override."""
    query = select(ComparisonRecord.report).where(
        ComparisonRecord.model_sha256 == sha256, ComparisonRecord.regression_count > 0
    )
    return list(map(ModelComparison.model_validate, session.scalars(query.order_by(ComparisonRecord.id))))


def require_accepted_model(session: Session, model: ModelRecord) -> None:
    """Raise ConflictError if `model` is refused."""
    if model.sha256 in list_refused_hashes(session):
        raise ConflictError(
            f"{model.name} is refused: in a replay it loses a drone that the previous model confirms, or "
            f"confirms it more than {MAX_DELAY_SECONDS:g} s later. "
            "An administrator can override this under Admin, Models"
        )


def override_refusal(
    session: Session, *, model: ModelRecord, comparison_id: str, reason: str, actor: Actor, now: datetime
) -> None:
    """Accept the regressions of one comparison of `model`. Raises NotFoundError or ConflictError."""
    record = session.scalar(select(ComparisonRecord).filter_by(model_sha256=model.sha256, uid=comparison_id))
    if record is None:
        raise NotFoundError(f"{model.name} has no such comparison")
    if not record.regression_count:
        raise ConflictError("That comparison refuses nothing, so it needs no override")
    if record.overridden_at:
        raise ConflictError(f"{record.overridden_by} has already overridden that refusal")
    session.execute(
        update(ComparisonRecord)
        .filter_by(uid=comparison_id)
        .values(overridden_at=now, overridden_by=actor.name, override_reason=reason)
    )
    regressions = ModelComparison.model_validate(record.report).describe_regressions()
    record_audit_entry(
        session,
        actor=actor,
        action="model.refusal_overridden",
        detail=f"{model.name}, {regressions}: {reason}",
        changes=diff_values({}, {"sha256": model.sha256, "comparison": comparison_id}),
        now=now,
    )


def describe_comparisons(session: Session, running_hashes: set[str]) -> dict[str, list[ComparisonResponse]]:
    """Return the comparisons of each stored model by its hash, newest first. Nodes run `running_hashes`."""
    query = select(ComparisonRecord).where(ComparisonRecord.model_sha256.in_(select(ModelRecord.sha256)))
    comparisons = defaultdict(list)
    for record in session.scalars(query.order_by(ComparisonRecord.id.desc())):
        comparison = ModelComparison.model_validate(record.report)
        compared_hashes = {comparison.baseline_sha256, record.model_sha256}
        is_conclusive = (
            len(compared_hashes) == 2
            and comparison.old_drone_count > 0
            and (not running_hashes or not running_hashes.isdisjoint(compared_hashes))
        )
        override = {name: getattr(record, name) for name in _OVERRIDE_COLUMNS}
        comparisons[record.model_sha256].append(
            ComparisonResponse(**dict(comparison), **override, is_conclusive=is_conclusive)
        )
    return comparisons
