"""Create, update, test, delete and list outputs. Every modification is audited."""

import base64
import secrets
from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, load_only

from shared.errors import UserError
from workstation.db.models.cameras import Area, AreaAlias
from workstation.db.models.outputs import Delivery, Output
from workstation.db.pagination import KeysetPaginator, Page
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.schemas.changes import deserialize_alarm
from workstation.schemas.outputs.filters import OutputFilter
from workstation.schemas.outputs.management import DeliveryResponse, OutputResponse
from workstation.schemas.outputs.targets import (
    RELAY_KINDS,
    AppriseTarget,
    HttpRelayTarget,
    ModbusTarget,
    OutputTarget,
    parse_output_target,
)
from workstation.services.audit import record_audit_entry
from workstation.services.changes import get_last_notifiable_change_number
from workstation.services.outputs.channels.apprise_process import get_apprise_url_error
from workstation.services.outputs.delivery_queue import (
    IS_UNDELIVERED_CHANGE,
    disable_output,
    enqueue_test_delivery,
)
from workstation.services.outputs.notifications import format_notification_title
from workstation.services.outputs.tls import validate_connection_options

MAX_OUTPUT_COUNT = 50


def validate_output_target(target: OutputTarget) -> dict[str, Any]:
    """Return `target` in its stored format, or raise UserError if it is unusable.

    This can take a second (Apprise runs in a subprocess), so call it outside a transaction.
    """
    if isinstance(target, AppriseTarget):
        if url_error := get_apprise_url_error(target.url):
            raise UserError(url_error)
        return target.model_dump()
    return target.model_dump() if isinstance(target, ModbusTarget) else validate_connection_options(target)


def get_output_or_raise(session: Session, output_id: int) -> Output:
    output = session.get(Output, output_id)
    if output is None:
        raise NotFoundError(f"Output {output_id} does not exist")
    return output


def create_output(
    session: Session,
    *,
    name: str,
    target: dict[str, Any],
    output_filter: OutputFilter,
    actor: Actor,
    now: datetime,
) -> Output:
    """Add an output that receives changes from now on. `target` comes from `validate_output_target`.

    Raise ConflictError if `name` is in use or the site has `MAX_OUTPUT_COUNT` outputs.
    """
    # Decryption raises SecretKeyError without the site's key, so no new key can replace it.
    if len(session.scalars(select(Output.signing_secret)).all()) >= MAX_OUTPUT_COUNT:
        raise ConflictError(f"The limit of {MAX_OUTPUT_COUNT} outputs per site has been reached")
    _require_unique_output_name(session, name)
    _require_unused_relay(session, target, output_id=None)
    _require_supported_filter(target, output_filter)
    output = Output(
        name=name,
        target=target,
        signing_secret=_generate_signing_secret(),
        filter=output_filter.model_dump(),
        change_cursor=get_last_notifiable_change_number(session),
    )
    session.add(output)
    session.flush()
    record_output_action(
        session, output, "added", actor, now, _describe_target(target), _describe_filter(output_filter)
    )
    return output


def update_output(
    session: Session,
    output: Output,
    *,
    name: str | None,
    enabled: bool | None,
    target: dict[str, Any] | None,
    output_filter: OutputFilter | None,
    actor: Actor,
    now: datetime,
) -> None:
    """Apply the arguments that are not None. Raise ConflictError for a duplicate name or another kind.

    Pending deliveries go to the new `target`, so correcting an address loses none.
    """
    audit_details = []
    if name and name != output.name:
        _require_unique_output_name(session, name)
        audit_details.append(f"renamed from {output.name}")
        output.name = name
    if target:
        if target["kind"] != output.target["kind"]:
            raise ConflictError(
                f"The kind of a {output.target['kind']} output cannot be changed. Add a new output"
            )
        _require_unused_relay(session, target, output_id=output.id)
        output.target = target
        output.delivered_at = None  # A delivery to the old target is no evidence that the new one works.
        audit_details.append(_describe_target(target))
    if output_filter and output_filter.model_dump() != output.filter:
        _require_supported_filter(output.target, output_filter)
        output.filter = output_filter.model_dump()
        audit_details.append(_describe_filter(output_filter))
    if enabled is False:
        disable_output(session, output)
        audit_details.append("turned off")
    elif enabled and not output.enabled:
        output.enabled, output.change_cursor = True, get_last_notifiable_change_number(session)
        audit_details.append("turned on")
    if target or enabled is not None:
        output.problem = output.failing_since = None
    if audit_details:
        record_output_action(session, output, "changed", actor, now, *audit_details)


def rotate_signing_secret(session: Session, output: Output, *, actor: Actor, now: datetime) -> None:
    """Generate a new signing secret. Raise ConflictError unless `output` is a webhook."""
    if output.target["kind"] != "webhook":
        raise ConflictError("Only a webhook has a signing secret")
    output.signing_secret = _generate_signing_secret()
    record_output_action(session, output, "changed", actor, now, "new signing secret")


def request_test_delivery(session: Session, output: Output, *, actor: Actor, now: datetime) -> Delivery:
    """Queue and return a test delivery. Raise ConflictError if `output` is disabled."""
    if not output.enabled:
        raise ConflictError(f"Output {output.name} is disabled. Enable it to send a test")
    record_output_action(session, output, "tested", actor, now)
    return enqueue_test_delivery(session, output, now)


def delete_output(session: Session, output: Output, *, actor: Actor, now: datetime) -> None:
    """Delete `output` and, by cascade, its deliveries."""
    record_output_action(session, output, "removed", actor, now)
    session.delete(output)


def add_renamed_area_to_filters(session: Session, *, old_name: str, new_name: str) -> None:
    """Add `new_name` to every filter that lists `old_name`.

    `old_name` remains, because alarm changes that are not yet queued have it. If `new_name` is such a remnant
    of another area, it is removed from the filters that list that area's current name.
    """
    is_merge = session.scalar(select(Area.id).filter_by(name=old_name)) is not None
    successor_name = session.scalar(select(Area.name).join(AreaAlias).where(AreaAlias.name == new_name))
    for output in session.scalars(select(Output).options(load_only(Output.filter))):
        areas = output.filter["areas"]
        if old_name in areas and new_name not in areas:
            output.filter = output.filter | {"areas": [*areas, new_name]}
        elif (
            not is_merge and old_name not in areas and successor_name != new_name and successor_name in areas
        ):
            output.filter = output.filter | {"areas": [area for area in areas if area != new_name]}


def build_delivery_response(delivery: Delivery) -> DeliveryResponse:
    """Return the API representation of `delivery`, with the notification's title as its summary."""
    if delivery.change is None:
        return DeliveryResponse.from_row(delivery, delivery.notification_type.capitalize())
    alarm = deserialize_alarm(delivery.change.alarm)
    return DeliveryResponse.from_row(delivery, format_notification_title(delivery.notification_type, alarm))


def build_output_response(session: Session, output: Output) -> OutputResponse:
    """Return the API representation of `output`, with its numbers of pending and undelivered changes."""
    count_query = select(func.count(Delivery.id)).where(Delivery.output_id == output.id)
    return OutputResponse.from_row(
        output,
        pending_count=session.scalars(count_query.where(Delivery.state == "waiting")).one(),
        undelivered_count=session.scalars(count_query.where(IS_UNDELIVERED_CHANGE)).one(),
    )


def list_output_responses(session: Session) -> list[OutputResponse]:
    """Return the API representation of every output, sorted by name."""
    outputs = session.scalars(select(Output).order_by(Output.name))
    return [build_output_response(session, output) for output in outputs]


def list_delivery_responses(
    session: Session, output: Output, paginator: KeysetPaginator
) -> Page[DeliveryResponse]:
    """Return one page of the deliveries of `output`, newest first."""
    query = select(Delivery).filter_by(output_id=output.id)
    return paginator.fetch_page(
        session, query, sort_column=Delivery.queued_at, to_item=build_delivery_response
    )


def _require_unique_output_name(session: Session, name: str) -> None:
    if session.scalar(select(Output.id).filter_by(name=name)):
        raise ConflictError(f"An output named {name} already exists")


def _require_unused_relay(session: Session, target: dict[str, Any], *, output_id: int | None) -> None:
    """Raise ConflictError if another output has the relay of `target`: each would undo the other's writes."""
    if relay_key := _get_relay_key(target):
        for output in session.scalars(select(Output).where(Output.id.is_distinct_from(output_id))):
            if _get_relay_key(output.target) == relay_key:
                raise ConflictError(f"Output {output.name} already controls that relay")


def _get_relay_key(target: dict[str, Any]) -> tuple[object, ...] | None:
    """Return a value that identifies the relay of `target`, or None if it is another kind of output."""
    match parse_output_target(target):
        case ModbusTarget() as modbus:
            return modbus.host.lower(), modbus.port, modbus.unit, modbus.coil
        case HttpRelayTarget() as relay:
            return relay.off_url or relay.url, relay.off_body or None, relay.headers
    return None


def _require_supported_filter(target: dict[str, Any], output_filter: OutputFilter) -> None:
    if output_filter.advisories and target["kind"] in RELAY_KINDS:
        raise UserError("A relay cannot follow advisories, because they are never acknowledged")


def _generate_signing_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def _describe_target(target: dict[str, Any]) -> str:
    return f"{target['kind']} to {parse_output_target(target).redacted_address}"


def _describe_filter(output_filter: OutputFilter) -> str:
    return f"filter {output_filter.model_dump_json()}"


def record_output_action(
    session: Session, output: Output, action: str, actor: Actor, now: datetime, *details: str
) -> None:
    """Audit `action`, and increment the revision of `output`, which wakes its delivery worker."""
    output.revision += 1
    record_audit_entry(
        session, actor=actor, action=f"output.{action}", detail="; ".join([output.name, *details]), now=now
    )
