"""REST routes that manage ADS-B and Remote ID receivers."""

from fastapi import APIRouter

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.receivers import (
    ReceiverCreateRequest,
    ReceiverResponse,
    ReceiverTestResult,
    ReceiverUpdateRequest,
)
from workstation.services.outputs.tls import validate_connection_options
from workstation.services.receivers.management import (
    create_receiver,
    delete_receiver,
    get_receiver_or_raise,
    list_receiver_responses,
    record_test_result,
    run_receiver_test,
    update_receiver,
)

router = APIRouter(tags=["receivers"])


@router.get("/receivers", operation_id="list_receivers")
def list_receivers(_: AdministratorDep, app_state: AppStateDep) -> Page[ReceiverResponse]:
    """List all receivers in one page, sorted by name."""
    with app_state.database.open_read_session() as session:
        return Page(items=list_receiver_responses(session), next_cursor=None)


@router.post("/receivers", operation_id="add_receiver", status_code=201)
def add_receiver(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: ReceiverCreateRequest
) -> ReceiverResponse:
    """Add a receiver. The workstation begins to read it within seconds."""
    source = validate_connection_options(body.source)
    with app_state.database.begin_write_transaction() as session:
        receiver = create_receiver(session, name=body.name, source=source, actor=actor, now=now)
        return ReceiverResponse.from_row(receiver)


@router.get("/receivers/{receiver_id}", operation_id="get_receiver")
def get_receiver(_: AdministratorDep, app_state: AppStateDep, receiver_id: RowId) -> ReceiverResponse:
    """Return a receiver's configuration, without secrets, and its status."""
    with app_state.database.open_read_session() as session:
        return ReceiverResponse.from_row(get_receiver_or_raise(session, receiver_id))


@router.patch("/receivers/{receiver_id}", operation_id="change_receiver")
def change_receiver(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    receiver_id: RowId,
    body: ReceiverUpdateRequest,
) -> ReceiverResponse:
    """Rename, enable or disable a receiver, or replace its source."""
    source = validate_connection_options(body.source) if body.source else None
    with app_state.database.begin_write_transaction() as session:
        receiver = get_receiver_or_raise(session, receiver_id)
        update_receiver(
            session, receiver, name=body.name, enabled=body.enabled, source=source, actor=actor, now=now
        )
        return ReceiverResponse.from_row(receiver)


@router.delete("/receivers/{receiver_id}", operation_id="remove_receiver", status_code=204)
def remove_receiver(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, receiver_id: RowId
) -> None:
    """Delete a receiver and its reports."""
    with app_state.database.begin_write_transaction() as session:
        delete_receiver(session, get_receiver_or_raise(session, receiver_id), actor=actor, now=now)


@router.post("/receivers/{receiver_id}/test", operation_id="test_receiver")
def test_receiver(actor: AdministratorDep, app_state: AppStateDep, receiver_id: RowId) -> ReceiverTestResult:
    """Connect to a receiver, and return what it sent or the cause of the failure. It raises no alarm."""
    with app_state.database.open_read_session() as session:
        source = get_receiver_or_raise(session, receiver_id).source
    result = run_receiver_test(source, app_state.clock)
    with app_state.database.begin_write_transaction() as session:
        record_test_result(session, get_receiver_or_raise(session, receiver_id), result, actor)
    return result
