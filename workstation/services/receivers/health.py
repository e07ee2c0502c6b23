"""Records the result of each poll, and finds the receivers that need a fault alarm."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.airspace import Receiver
from workstation.services.airspace.reports import MAX_POLL_GAP, store_reports
from workstation.services.receivers.feed import PollResult

RECEIVER_FAILURE_GRACE_PERIOD = timedelta(seconds=60)
_CONSEQUENCES = {
    "adsb": "Aircraft are not named, and may sound as drones.",
    "remote_id": "Drones are not identified, and flights with serial numbers sound.",
}


def record_poll_result(session: Session, receiver: Receiver, result: PollResult, now: datetime) -> None:
    """Store the reports of `result`, and update the status of `receiver`."""
    if result.is_success:
        is_continuous = receiver.polled_at is not None and abs(now - receiver.polled_at) <= MAX_POLL_GAP
        receiver.healthy_since = (receiver.healthy_since if is_continuous else None) or now
        receiver.failing_since = None
    else:
        receiver.healthy_since, receiver.failing_since = None, receiver.failing_since or now
    receiver.polled_at, receiver.detail = now, result.detail
    store_reports(session, receiver, result.reports, now)


def list_failing_receivers(session: Session, now: datetime) -> Sequence[Receiver]:
    """Return the receivers that have been failing for at least `RECEIVER_FAILURE_GRACE_PERIOD`."""
    query = select(Receiver).where(Receiver.failing_since <= now - RECEIVER_FAILURE_GRACE_PERIOD)
    return session.scalars(query).all()


def describe_receiver_fault(receiver: Receiver) -> str:
    return f"{receiver.name}: {receiver.detail}. {_CONSEQUENCES[receiver.kind]}"
