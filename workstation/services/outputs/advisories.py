"""The deliveries of advisories to the outputs that ask for them."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.advisories import Advisory
from workstation.db.models.outputs import Delivery
from workstation.services.advisories.queries import build_advisory_response
from workstation.services.outputs.delivery_queue import MAX_PENDING_ADVISORY_AGE
from workstation.services.outputs.notifications import Notification
from workstation.services.site import get_site_policy

_STATE_DESCRIPTIONS = {"active": "in view", "confirmed": "confirmed as a drone", "ended": "over"}


def get_next_advisory_delivery(session: Session, output_id: int, now: datetime) -> Delivery | None:
    """Return the oldest pending delivery of an advisory that has not expired, or None."""
    query = select(Delivery).filter_by(output_id=output_id, state="waiting")
    query = query.join(Advisory, Advisory.id == Delivery.advisory_id)
    query = query.where(Delivery.queued_at >= now - MAX_PENDING_ADVISORY_AGE)
    return session.scalar(query.order_by(Delivery.id).limit(1))


def load_advisory_notification(session: Session, delivery: Delivery, now: datetime) -> Notification:
    """Return the notification for `delivery`, with its advisory's state at `now`."""
    policy, row = get_site_policy(session), session.get_one(Advisory, delivery.advisory_id)
    advisory = build_advisory_response(session, row, now=now)
    return Notification(
        uid=delivery.uid,
        notification_type=delivery.notification_type,
        time=delivery.queued_at,
        site_name=policy.name,
        title=f"{'[SIMULATED] ' * advisory.simulated}Advisory: unidentified object at {advisory.area}",
        body_lines=[
            "This is not a drone alarm, and needs no acknowledgement.",
            f"Where to look: {advisory.where_to_look}",
            f"Began: {policy.site_time_zone.format_full(advisory.started_at)}",
            f"Now: {_STATE_DESCRIPTIONS[advisory.state]}",
        ],
        snapshot_sha256=row.snapshot.sha256 if row.snapshot else None,
        advisory=advisory,
    )
