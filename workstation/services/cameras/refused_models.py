"""Keeps a refused model off every node that does not run it yet."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.cameras import Node
from workstation.db.models.models import ComparisonRecord
from workstation.schemas.authorization import WORKSTATION_ACTOR, Actor
from workstation.services.cameras.node_software import assign_model


def list_refused_hashes(session: Session) -> set[str]:
    """Return the hash of each model that has a comparison with a regression and without an override."""
    query = select(ComparisonRecord.model_sha256).where(
        ComparisonRecord.regression_count > 0, ComparisonRecord.overridden_at.is_(None)
    )
    return set(session.scalars(query))


def assign_previous_model(session: Session, node: Node, action: str, actor: Actor, now: datetime) -> None:
    """Assign to `node` the latest of its previous models that is not refused, or else its own model."""
    excluded_hashes = {node.assigned_model_hash, *list_refused_hashes(session)}
    hashes = [sha256 for sha256 in node.previous_model_hashes if sha256 not in excluded_hashes] or [None]
    node.previous_model_hashes = hashes[:-1]
    assign_model(session, node, hashes[-1], action, actor, now)


def cancel_refused_assignment(session: Session, node: Node, now: datetime) -> None:
    """Roll `node` back if its assigned model is refused and it does not run that model.

    The new revision also ends a download that is in progress.
    """
    sha256 = node.assigned_model_hash
    if sha256 and sha256 != node.model_hash and sha256 in list_refused_hashes(session):
        assign_previous_model(session, node, "model.rollout_cancelled", WORKSTATION_ACTOR, now)
