"""The durable delivery queue. Each output has its own pending deliveries and its own change cursor."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Literal

from sqlalchemy import ColumnElement, Select, case, delete, func, insert, select, update
from sqlalchemy.orm import Session

from workstation.db.models.alarms import DRONE_KIND, Alarm
from workstation.db.models.changes import AlarmChange
from workstation.db.models.outputs import Delivery, Output
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.changes import ChangeType, deserialize_alarm
from workstation.schemas.outputs.filters import OutputFilter
from workstation.schemas.outputs.management import DeliveryState
from workstation.schemas.outputs.targets import RELAY_KINDS
from workstation.services.changes import get_last_notifiable_change_number
from workstation.services.outputs.health import get_output_alarm_subject

ENQUEUE_BATCH_SIZE = 50  # Changes per transaction. Ingest is blocked while the write lock is held.
MAX_PENDING_DELIVERIES = 10_000
MAX_PENDING_AGE = timedelta(hours=24)
MAX_PENDING_ADVISORY_AGE = timedelta(minutes=10)
MAX_DELIVERY_LOG_LENGTH = 1000
MAX_PARTIAL_DELIVERIES = 3  # Each retry reaches the recipients that already have the message.
MIN_REJECTIONS_TO_OVERTAKE = 3
STUCK_ATTEMPT_THRESHOLD = 6  # This many attempts take about 30 s.

# HTTP 500 is ambiguous: the receiver may fail on every message, or only on this one.
_SERVER_ERROR_STATUS = HTTPStatus.INTERNAL_SERVER_ERROR.value
# The receiver is available, but has refused this pending change.
IS_REJECTED_CHANGE = (Delivery.state == "waiting") & (
    (Delivery.rejection_count > 0)
    | (
        Delivery.http_status.is_not_distinct_from(_SERVER_ERROR_STATUS)
        & (Delivery.attempts >= STUCK_ATTEMPT_THRESHOLD)
    )
)
IS_FAILED_CHANGE = (Delivery.state == "failed") & Delivery.change_number.is_not(None)
IS_UNDELIVERED_CHANGE = IS_FAILED_CHANGE | IS_REJECTED_CHANGE
# Only these change types alter an alarm's detection data.
_DETECTION_CHANGE_TYPES = (
    ChangeType.RAISED,
    ChangeType.COUNT_INCREASED,
    ChangeType.UPDATED,
    ChangeType.REOPENED,
    ChangeType.CLEARED,
)


@dataclass(frozen=True)
class DeliveryResult:
    """The result of one delivery attempt.

    "failed": the receiver is unavailable. "rejected": it is available but rejects this message. "partial":
    only some recipients accepted it. "gone": the receiver accepts no further messages.
    """

    outcome: Literal["delivered", "skipped", "failed", "rejected", "partial", "gone"]
    detail: str
    http_status: int | None = None  # Set if an HTTP response rejected the request.

    @property
    def is_failure(self) -> bool:
        return self.outcome not in ("delivered", "skipped")


def enqueue_changes(session: Session, now: datetime) -> bool:
    """Queue the next `ENQUEUE_BATCH_SIZE` alarm changes for every enabled output whose filter matches.

    Return True if no change remains. An output never receives the fault alarm about itself.
    """
    outputs = session.scalars(select(Output).filter_by(enabled=True)).all()
    latest_number = get_last_notifiable_change_number(session)
    min_cursor = min((output.change_cursor for output in outputs), default=latest_number)
    changes = session.execute(
        select(AlarmChange, Alarm.subject)
        .join(Alarm, Alarm.id == AlarmChange.alarm_id)
        .where(
            AlarmChange.number > min_cursor,
            AlarmChange.number <= latest_number,
            AlarmChange.change_type != ChangeType.CONTINUED,
        )
        .order_by(AlarmChange.number)
        .limit(ENQUEUE_BATCH_SIZE)
    ).all()
    filters = {
        output: OutputFilter.model_construct(**output.filter)
        for output in outputs
        if output.target["kind"] not in ("ping", *RELAY_KINDS)
    }
    delivery_rows = []
    for change, subject in changes:
        alarm = deserialize_alarm(change.alarm)
        previous_alarm = (
            _get_alarm_before_change(session, change)
            if change.change_type in _DETECTION_CHANGE_TYPES
            else alarm
        )
        for output, output_filter in filters.items():
            is_new = change.number > output.change_cursor and subject != get_output_alarm_subject(output.id)
            if is_new and (
                notification_type := output_filter.select_notification_type(
                    change.change_type, alarm, previous_alarm=previous_alarm
                )
            ):
                delivery_rows.append(
                    {
                        "output_id": output.id,
                        "change_number": change.number,
                        "notification_type": notification_type,
                    }
                )
    if delivery_rows:
        session.execute(insert(Delivery).values(queued_at=now), delivery_rows)
    new_cursor = latest_number if len(changes) < ENQUEUE_BATCH_SIZE else changes[-1].AlarmChange.number
    for output in outputs:
        output.change_cursor = max(output.change_cursor, new_cursor)
    return new_cursor == latest_number


def enqueue_test_delivery(session: Session, output: Output, now: datetime) -> Delivery:
    """Return the pending test delivery of `output`, creating one if there is none."""
    delivery = get_pending_test_delivery(session, output.id) or Delivery(
        output_id=output.id, notification_type="test", queued_at=now
    )
    session.add(delivery)
    session.flush()
    return delivery


def get_pending_test_delivery(session: Session, output_id: int) -> Delivery | None:
    return session.scalar(
        select(Delivery).where(*_build_pending_conditions(output_id), Delivery.notification_type == "test")
    )


def get_next_change_delivery(
    session: Session, output_id: int, *, untried_only: bool = False
) -> Delivery | None:
    """Return the next pending delivery of an alarm change, or None.

    The oldest is first, except that drone alarms take priority, and rejected deliveries go last and take
    turns. The deliveries of one alarm stay in order. `untried_only` excludes those that have been attempted.
    """
    first_ids = select(func.min(Delivery.id)).join(AlarmChange).where(*_build_pending_conditions(output_id))
    query = select(Delivery).join(AlarmChange).join(Alarm, Alarm.id == AlarmChange.alarm_id)
    query = query.where(Delivery.id.in_(first_ids.group_by(AlarmChange.alarm_id).correlate(None)))
    if untried_only:
        query = query.where(Delivery.attempts == 0)
    last_rejected_at = case((IS_REJECTED_CHANGE, Delivery.attempted_at))
    return session.scalar(
        query.order_by(last_rejected_at.nulls_first(), Alarm.kind != DRONE_KIND, Delivery.id).limit(1)
    )


def get_overtaking_delivery(session: Session, rejected_id: int) -> Delivery | None:
    """Return a later pending change of the same alarm as the delivery `rejected_id`, to attempt at once.

    Return None unless that delivery is pending after `MIN_REJECTIONS_TO_OVERTAKE` rejections. A receiver that
    rejects everything rejects the later change too, so the order changes only for a message that it alone
    refuses.
    """
    rejected = session.get(Delivery, rejected_id)
    if not rejected or rejected.state != "waiting" or rejected.rejection_count < MIN_REJECTIONS_TO_OVERTAKE:
        return None
    query = _select_later_deliveries(rejected).where(Delivery.state == "waiting")
    return session.scalar(query.order_by(Delivery.attempts, Delivery.id).limit(1))


def is_rejection(delivery: Delivery, result: DeliveryResult) -> bool:
    """Return True if `result`, of the next attempt of `delivery`, may be caused by its message alone."""
    is_stuck = result.http_status == _SERVER_ERROR_STATUS and delivery.attempts >= STUCK_ATTEMPT_THRESHOLD
    return is_stuck or result.outcome in ("rejected", "partial")


def record_delivery_attempt(
    session: Session, output: Output, delivery: Delivery, result: DeliveryResult, now: datetime
) -> None:
    """Store `result` on `delivery` and update the status of `output`.

    A change stays pending after a failure, unless it is rejected although a later change of its alarm was
    delivered, or has been partly delivered `MAX_PARTIAL_DELIVERIES` times. The outcome "gone" fails the
    delivery and disables the output. `output` keeps its problem while any change is being rejected.
    A failed test sets the problem but not `failing_since`: it is not retried, so nothing would clear a fault.
    """
    is_rejected = is_rejection(delivery, result)
    delivery.attempts, delivery.attempted_at, delivery.detail = delivery.attempts + 1, now, result.detail
    delivery.http_status = result.http_status
    delivery.rejection_count += is_rejected
    if not result.is_failure:
        delivery.state = result.outcome
    elif (
        result.outcome == "gone"
        or (delivery.change_number is None and (is_rejected or delivery.advisory_id is None))
        or (result.outcome == "partial" and delivery.rejection_count >= MAX_PARTIAL_DELIVERIES)
        or (is_rejected and _is_overtaken(session, delivery))
    ):
        delivery.state = "failed"

    if result.outcome == "delivered":
        output.delivered_at = now
        rejected_query = select(Delivery.id).where(Delivery.output_id == output.id, IS_REJECTED_CHANGE)
        if not session.scalar(rejected_query.limit(1)):
            output.problem = output.failing_since = None
    elif result.is_failure and output.enabled:
        output.problem = result.detail
        if delivery.notification_type != "test":
            output.failing_since = output.failing_since or now
    if result.outcome == "gone":
        disable_output(session, output)


def record_refresh_result(session: Session, output: Output, result: DeliveryResult, now: datetime) -> None:
    """Log the `result` of a channel's periodic refresh, such as a ping.

    A result equal to the previous log entry only increments that entry's attempt count.
    """
    log_query = select(Delivery).filter_by(output_id=output.id).order_by(Delivery.id.desc())
    entry = session.scalar(log_query.limit(1))
    if entry is None or (entry.notification_type, entry.detail) != ("status", result.detail):
        entry = Delivery(
            output_id=output.id, notification_type="status", queued_at=now, attempts=0, rejection_count=0
        )
        session.add(entry)
    record_delivery_attempt(session, output, entry, result, now)


def disable_output(session: Session, output: Output) -> None:
    """Disable `output` and mark its pending deliveries as skipped."""
    output.enabled = False
    _finalize_deliveries(session, "skipped", "The output was disabled", *_build_pending_conditions(output.id))


def prune_deliveries(session: Session, output_id: int, now: datetime) -> None:
    """Enforce the age and length limits of an output's queue and log, dropping the oldest entries."""
    pending_conditions = _build_pending_conditions(output_id)
    _finalize_deliveries(
        session,
        "failed",
        "Expired after 10 min in the queue",
        *pending_conditions,
        Delivery.advisory_id.is_not(None),
        Delivery.queued_at < now - MAX_PENDING_ADVISORY_AGE,
    )
    _finalize_deliveries(
        session,
        "failed",
        "Expired after 24 h in the queue",
        *pending_conditions,
        Delivery.queued_at < now - MAX_PENDING_AGE,
    )
    _finalize_deliveries(
        session,
        "failed",
        "Dropped: the queue was full",
        *pending_conditions,
        _build_overflow_condition(MAX_PENDING_DELIVERIES, *pending_conditions),
    )
    # Failed changes have their own limit, so that later successes do not displace them.
    for state_condition in (IS_FAILED_CHANGE, (Delivery.state != "waiting") & ~IS_FAILED_CHANGE):
        conditions = (Delivery.output_id == output_id, state_condition)
        session.execute(
            delete(Delivery).where(
                *conditions, _build_overflow_condition(MAX_DELIVERY_LOG_LENGTH, *conditions)
            )
        )


def _select_later_deliveries(delivery: Delivery) -> Select[Delivery]:
    """Select the deliveries that follow `delivery` for the same output and alarm."""
    alarm_id = delivery.change.alarm_id if delivery.change else None
    query = select(Delivery).join(AlarmChange).where(AlarmChange.alarm_id == alarm_id)
    return query.where(Delivery.output_id == delivery.output_id, Delivery.id > delivery.id)


def _is_overtaken(session: Session, delivery: Delivery) -> bool:
    query = _select_later_deliveries(delivery).where(Delivery.state == "delivered")
    return session.scalar(query.limit(1)) is not None


def _get_alarm_before_change(session: Session, change: AlarmChange) -> AlarmResponse | None:
    """Return the alarm as stored by the last detection change before `change`, or None."""
    if change.change_type == ChangeType.RAISED:
        return None
    query = select(AlarmChange.alarm).where(
        AlarmChange.alarm_id == change.alarm_id,
        AlarmChange.change_type.in_(_DETECTION_CHANGE_TYPES),
        AlarmChange.number < change.number,
    )
    serialized_alarm = session.scalar(query.order_by(AlarmChange.number.desc()).limit(1))
    return deserialize_alarm(serialized_alarm) if serialized_alarm else None


def _build_pending_conditions(output_id: int) -> tuple[ColumnElement[bool], ...]:
    return Delivery.output_id == output_id, Delivery.state == "waiting"


def _build_overflow_condition(limit: int, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Return a condition that excludes the newest `limit` deliveries that match `conditions`."""
    newest_first = select(Delivery.id).where(*conditions).order_by(Delivery.id.desc()).correlate(None)
    return Delivery.id <= newest_first.offset(limit).limit(1).scalar_subquery()


def _finalize_deliveries(
    session: Session, state: DeliveryState, detail: str, *conditions: ColumnElement[bool]
) -> None:
    session.execute(update(Delivery).where(*conditions).values(state=state, detail=detail))
