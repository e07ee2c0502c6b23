"""Resend or dismiss the notifications that an output did not receive. Both actions are audited."""

from datetime import datetime

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from workstation.db.models.outputs import Delivery, Output
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.services.formatting import format_count
from workstation.services.outputs.delivery_queue import IS_UNDELIVERED_CHANGE
from workstation.services.outputs.management import record_output_action


def resend_deliveries(
    session: Session, output: Output, *, delivery_id: int | None, actor: Actor, now: datetime
) -> None:
    """Queue the delivery `delivery_id` again, or if it is None, every failed or rejected one of `output`.

    Raise NotFoundError for an unknown `delivery_id`. Raise ConflictError if `output` is disabled, or if the
    delivery has succeeded or is not an alarm change.
    """
    if not output.enabled:
        raise ConflictError(f"Output {output.name} is disabled. Enable it to resend")
    if delivery_id is None:
        deliveries = _list_deliveries(session, output, IS_UNDELIVERED_CHANGE)
    elif not (deliveries := _list_deliveries(session, output, Delivery.id == delivery_id)):
        raise NotFoundError(f"Output {output.name} has no delivery {delivery_id}")
    elif deliveries[0].change_number is None or deliveries[0].state == "delivered":
        raise ConflictError(f"Delivery {delivery_id} is not an undelivered alarm change")
    for delivery in deliveries:
        delivery.state, delivery.queued_at, delivery.rejection_count = "waiting", now, 0
    if deliveries:
        record_output_action(session, output, "resent", actor, now, format_count(len(deliveries), "message"))


def dismiss_deliveries(session: Session, output: Output, *, actor: Actor, now: datetime) -> None:
    """Mark the failed and rejected deliveries of `output` as skipped, and clear the fault that they cause."""
    deliveries = _list_deliveries(session, output, IS_UNDELIVERED_CHANGE)
    if any(delivery.detail == output.problem for delivery in deliveries):
        output.problem = output.failing_since = output.delivered_at = None
    for delivery in deliveries:
        delivery.state, delivery.detail = "skipped", f"Dismissed by {actor.name}. {delivery.detail or ''}"
    if deliveries:
        record_output_action(
            session, output, "dismissed", actor, now, format_count(len(deliveries), "message")
        )


def _list_deliveries(session: Session, output: Output, condition: ColumnElement[bool]) -> list[Delivery]:
    return list(session.scalars(select(Delivery).where(Delivery.output_id == output.id, condition)))
