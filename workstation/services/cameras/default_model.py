"""The site's default model: the one that was last rolled out to all nodes, and that a new node gets."""

from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from workstation.db.models.site import SiteRecord
from workstation.schemas.authorization import Actor
from workstation.services.audit import diff_values, record_audit_entry

_POLICY_KEY = "default_model_hash"


def get_default_model_hash(session: Session) -> str | None:
    """Return the default model's SHA-256, or None if a new node runs its own model."""
    sha256: str | None = session.scalars(select(SiteRecord.policy)).one().get(_POLICY_KEY)
    return sha256


def set_default_model_hash(session: Session, sha256: str | None, *, actor: Actor, now: datetime) -> None:
    policy = session.scalars(select(SiteRecord.policy)).one()
    if changes := diff_values({"model": policy.get(_POLICY_KEY)}, {"model": sha256}):
        session.execute(update(SiteRecord).values(policy=policy | {_POLICY_KEY: sha256}))
        record_audit_entry(
            session, actor=actor, action="model.default_changed", detail="New nodes", changes=changes, now=now
        )
