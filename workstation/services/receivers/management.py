"""Create, update, delete, list and connect to receivers. Every modification is audited."""

from datetime import datetime
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from workstation.clock import Clock
from workstation.db.models.airspace import AirspaceReport, Receiver
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.receivers import (
    AdsbSource,
    ReceiverResponse,
    ReceiverTestResult,
    parse_receiver_source,
)
from workstation.services.audit import record_audit_entry
from workstation.services.receivers.adsb import AdsbFeed
from workstation.services.receivers.feed import Feed
from workstation.services.receivers.remote_id import RemoteIdFeed

MAX_RECEIVER_COUNT = 10


def open_feed(stored_source: dict[str, Any], clock: Clock) -> Feed:
    """Return a feed for `stored_source`. It connects at its first poll."""
    source = parse_receiver_source(stored_source)
    return AdsbFeed(source, clock) if isinstance(source, AdsbSource) else RemoteIdFeed(source, clock)


def get_receiver_or_raise(session: Session, receiver_id: int) -> Receiver:
    if (receiver := session.get(Receiver, receiver_id)) is None:
        raise NotFoundError(f"Receiver {receiver_id} does not exist")
    return receiver


def list_receiver_responses(session: Session) -> list[ReceiverResponse]:
    """Return the API representation of every receiver, sorted by name."""
    return list(map(ReceiverResponse.from_row, session.scalars(select(Receiver).order_by(Receiver.name))))


def create_receiver(
    session: Session, *, name: str, source: dict[str, Any], actor: Actor, now: datetime
) -> Receiver:
    """Add a receiver. Raise ConflictError if `name` is in use or the site has `MAX_RECEIVER_COUNT`."""
    # Decryption raises SecretKeyError without the site's key, so no new key can replace it.
    if len(session.scalars(select(Receiver.source)).all()) >= MAX_RECEIVER_COUNT:
        raise ConflictError(f"The limit of {MAX_RECEIVER_COUNT} receivers per site has been reached")
    _require_unique_name(session, name)
    receiver = Receiver(name=name, kind=source["kind"], source=source)
    session.add(receiver)
    session.flush()
    _record_action(session, receiver, "added", actor, now, _describe_source(source))
    return receiver


def update_receiver(
    session: Session,
    receiver: Receiver,
    *,
    name: str | None = None,
    enabled: bool | None = None,
    source: dict[str, Any] | None = None,
    actor: Actor,
    now: datetime,
) -> None:
    """Apply the arguments that are not None. Raise ConflictError for a duplicate name or another kind.

    A change of `source` or `enabled` deletes the receiver's reports, so they silence nothing afterwards.
    """
    details = []
    if source:
        if source["kind"] != receiver.kind:
            raise ConflictError("The kind of a receiver cannot be changed. Add a new receiver")
        receiver.source, receiver.test_result = source, None
        details.append(_describe_source(source))
    if enabled is not None and enabled != receiver.enabled:
        receiver.enabled = enabled
        details.append("turned on" if enabled else "turned off")
    if details:
        receiver.revision += 1
        receiver.polled_at = receiver.detail = receiver.healthy_since = receiver.failing_since = None
        session.execute(delete(AirspaceReport).filter_by(receiver_id=receiver.id))
    if name and name != receiver.name:
        _require_unique_name(session, name)
        details.append(f"renamed from {receiver.name}")
        receiver.name = name
    if details:
        _record_action(session, receiver, "changed", actor, now, *details)


def delete_receiver(session: Session, receiver: Receiver, *, actor: Actor, now: datetime) -> None:
    """Delete `receiver` and, by cascade, its reports."""
    _record_action(session, receiver, "removed", actor, now)
    session.delete(receiver)


def run_receiver_test(stored_source: dict[str, Any], clock: Clock) -> ReceiverTestResult:
    """Poll `stored_source` on a connection of its own. It takes seconds: call it outside a transaction."""
    feed = open_feed(stored_source, clock)
    result = feed.run_test()
    feed.close()
    return ReceiverTestResult(time=clock(), passed=result.is_success, detail=result.detail)


def record_test_result(
    session: Session, receiver: Receiver, result: ReceiverTestResult, actor: Actor
) -> None:
    """Store `result` for display. It does not affect the receiver's health."""
    receiver.test_result = result.model_dump(mode="json")
    _record_action(session, receiver, "tested", actor, result.time, result.detail)


def _require_unique_name(session: Session, name: str) -> None:
    if session.scalar(select(Receiver.id).filter_by(name=name)):
        raise ConflictError(f"A receiver named {name} already exists")


def _describe_source(source: dict[str, Any]) -> str:
    return f"{source['kind']} from {parse_receiver_source(source).redacted_address}"


def _record_action(
    session: Session, receiver: Receiver, action: str, actor: Actor, now: datetime, *details: str
) -> None:
    detail = "; ".join([receiver.name, *details])
    record_audit_entry(session, actor=actor, action=f"receiver.{action}", detail=detail, now=now)
