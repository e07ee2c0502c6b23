"""Reading and updating the site policy."""

from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from workstation.db.models.site import SiteRecord
from workstation.schemas.authorization import Actor
from workstation.schemas.site import SitePolicy
from workstation.services.audit import diff_values, record_audit_entry


def get_site_policy(session: Session) -> SitePolicy:
    """Return the stored policy. It was validated when written, and is not validated again."""
    return SitePolicy.model_construct(**session.scalars(select(SiteRecord.policy)).one())


def update_site_policy(session: Session, *, changes: SitePolicy, actor: Actor, now: datetime) -> SitePolicy:
    """Apply the fields that are explicitly set in `changes`, and return the resulting policy."""
    old_fields = get_site_policy(session).model_dump()
    changed_fields = {
        name: value
        for name, value in changes.model_dump(exclude_unset=True).items()
        if value != old_fields[name]
    }
    if changed_fields:
        stored_fields = session.scalars(select(SiteRecord.policy)).one()  # Includes the default model.
        session.execute(update(SiteRecord).values(policy=stored_fields | old_fields | changed_fields))
        detail = "; ".join(
            f"{name} from {old_fields[name]} to {value}" for name, value in changed_fields.items()
        )
        record_audit_entry(
            session,
            actor=actor,
            action="site.changed",
            detail=detail,
            changes=diff_values(old_fields, old_fields | changed_fields),
            now=now,
        )
    return get_site_policy(session)
