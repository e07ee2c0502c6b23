"""REST routes that manage outputs and list their deliveries."""

from fastapi import APIRouter, Response

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, PaginatorDep, RowId
from workstation.http.preconditions import VersionPreconditionDep, compute_output_version, set_etag
from workstation.schemas.outputs.management import (
    DeliveryResponse,
    OutputCreateRequest,
    OutputResponse,
    OutputUpdateRequest,
    OutputWithSecretResponse,
)
from workstation.services.outputs.management import (
    build_delivery_response,
    build_output_response,
    create_output,
    delete_output,
    get_output_or_raise,
    list_delivery_responses,
    list_output_responses,
    request_test_delivery,
    rotate_signing_secret,
    update_output,
    validate_output_target,
)
from workstation.services.outputs.resending import dismiss_deliveries, resend_deliveries

router = APIRouter(tags=["outputs"])


@router.get("/outputs", operation_id="list_outputs")
def list_outputs(_: AdministratorDep, app_state: AppStateDep) -> Page[OutputResponse]:
    """List all outputs in one page, sorted by name."""
    with app_state.database.open_read_session() as session:
        return Page(items=list_output_responses(session), next_cursor=None)


@router.post("/outputs", operation_id="add_output", status_code=201)
def add_output(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: OutputCreateRequest
) -> OutputWithSecretResponse:
    """Create an output. It receives only the alarm changes that occur after its creation."""
    target = validate_output_target(body.target)
    with app_state.database.begin_write_transaction() as session:
        output = create_output(
            session, name=body.name, target=target, output_filter=body.filter, actor=actor, now=now
        )
        response = OutputWithSecretResponse.from_output(output, build_output_response(session, output))
    app_state.outputs.wake_up()
    return response


@router.get("/outputs/{output_id}", operation_id="get_output")
def get_output(
    _: AdministratorDep, app_state: AppStateDep, output_id: RowId, response: Response
) -> OutputResponse:
    """Return an output's configuration, without secrets, and its delivery status."""
    with app_state.database.open_read_session() as session:
        output = get_output_or_raise(session, output_id)
        set_etag(response, compute_output_version(output))
        return build_output_response(session, output)


@router.patch("/outputs/{output_id}", operation_id="change_output")
def change_output(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    output_id: RowId,
    body: OutputUpdateRequest,
    precondition: VersionPreconditionDep,
    response: Response,
) -> OutputResponse:
    """Update an output. Pending deliveries go to a new `target`, and are skipped if `enabled` is false."""
    target = validate_output_target(body.target) if body.target else None
    with app_state.database.begin_write_transaction() as session:
        output = get_output_or_raise(session, output_id)
        precondition.require_version(compute_output_version(output))
        update_output(
            session,
            output,
            name=body.name,
            enabled=body.enabled,
            target=target,
            output_filter=body.filter,
            actor=actor,
            now=now,
        )
        set_etag(response, compute_output_version(output))
        return build_output_response(session, output)


@router.delete("/outputs/{output_id}", operation_id="remove_output", status_code=204)
def remove_output(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, output_id: RowId
) -> None:
    """Delete an output, with its delivery log and its pending deliveries."""
    with app_state.database.begin_write_transaction() as session:
        delete_output(session, get_output_or_raise(session, output_id), actor=actor, now=now)


@router.post("/outputs/{output_id}/secret", operation_id="replace_signing_secret")
def replace_signing_secret(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, output_id: RowId
) -> OutputWithSecretResponse:
    """Replace a webhook's signing secret. The old secret is invalid at once.

    Deliveries that the receiver rejects with 401 or 403 in the meantime are retried.
    """
    with app_state.database.begin_write_transaction() as session:
        output = get_output_or_raise(session, output_id)
        rotate_signing_secret(session, output, actor=actor, now=now)
        return OutputWithSecretResponse.from_output(output, build_output_response(session, output))


@router.post("/outputs/{output_id}/test", operation_id="send_test", status_code=202)
def send_test_notification(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, output_id: RowId
) -> DeliveryResponse:
    """Queue a test notification ahead of all pending deliveries.

    It is attempted once. The result appears in the output's deliveries.
    """
    with app_state.database.begin_write_transaction() as session:
        output = get_output_or_raise(session, output_id)
        return build_delivery_response(request_test_delivery(session, output, actor=actor, now=now))


@router.post("/outputs/{output_id}/resend", operation_id="resend_deliveries", status_code=202)
def resend_undelivered_changes(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, output_id: RowId
) -> OutputResponse:
    """Queue every alarm change that has failed or is being rejected again, and attempt it at once."""
    with app_state.database.begin_write_transaction() as session:
        output = get_output_or_raise(session, output_id)
        resend_deliveries(session, output, delivery_id=None, actor=actor, now=now)
        return build_output_response(session, output)


@router.post(
    "/outputs/{output_id}/deliveries/{delivery_id}/resend", operation_id="resend_delivery", status_code=202
)
def resend_delivery(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, output_id: RowId, delivery_id: RowId
) -> OutputResponse:
    """Queue one failed, skipped or pending alarm change again, and attempt it at once."""
    with app_state.database.begin_write_transaction() as session:
        output = get_output_or_raise(session, output_id)
        resend_deliveries(session, output, delivery_id=delivery_id, actor=actor, now=now)
        return build_output_response(session, output)


@router.post("/outputs/{output_id}/dismiss", operation_id="dismiss_deliveries")
def dismiss_undelivered_changes(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, output_id: RowId
) -> OutputResponse:
    """Mark every alarm change that has failed or is being rejected as skipped."""
    with app_state.database.begin_write_transaction() as session:
        output = get_output_or_raise(session, output_id)
        dismiss_deliveries(session, output, actor=actor, now=now)
        return build_output_response(session, output)


@router.get("/outputs/{output_id}/deliveries", operation_id="list_deliveries")
def list_deliveries(
    _: AdministratorDep, app_state: AppStateDep, output_id: RowId, paginator: PaginatorDep
) -> Page[DeliveryResponse]:
    """List an output's pending deliveries and its last 1,000 finished ones."""
    with app_state.database.open_read_session() as session:
        return list_delivery_responses(session, get_output_or_raise(session, output_id), paginator)
