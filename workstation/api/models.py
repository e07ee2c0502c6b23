"""REST routes to upload, roll out, roll back and delete detection models."""

from fastapi import APIRouter

from shared.messages import Id
from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep, UploadBodyDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.base import NameFilter
from workstation.schemas.models import (
    ModelResponse,
    ModelTargetsRequest,
    ModelTargetsResponse,
    OverrideRequest,
)
from workstation.services.models.comparisons import override_refusal
from workstation.services.models.registry import (
    delete_model,
    describe_models,
    get_model_or_raise,
    get_model_path,
    register_model,
    store_model_file,
)
from workstation.services.models.rollout import roll_back_model, roll_out_model

router = APIRouter(tags=["nodes"])

_UPLOAD_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@router.get("/models", operation_id="list_models")
def list_models(_: AuthenticatedActorDep, app_state: AppStateDep) -> Page[ModelResponse]:
    """List the uploaded models, newest first, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(items=describe_models(session), next_cursor=None)


@router.post(
    "/models", operation_id="upload_model", status_code=201, openapi_extra={"requestBody": _UPLOAD_BODY}
)
def post_model(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    content: UploadBodyDep,
    name: NameFilter = None,
) -> ModelResponse:
    """Store the body, an ONNX file of up to 200 MB from `skypicket export`. A duplicate is ignored."""
    file = store_model_file(app_state.data_dir, content)
    with app_state.database.begin_write_transaction() as session:
        model = register_model(session, file=file, name=name, actor=actor, now=now)
        return describe_models(session, model_id=model.id)[0]


@router.delete("/models/{model_id}", operation_id="remove_model", status_code=204)
def remove_model(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, model_id: RowId
) -> None:
    """Delete a model that no node uses. Alarms retain its hash."""
    with app_state.database.begin_write_transaction() as session:
        model = get_model_or_raise(session, model_id)
        delete_model(session, model=model, actor=actor, now=now)
    get_model_path(app_state.data_dir, model.sha256).unlink(missing_ok=True)


@router.post("/models/{model_id}/comparisons/{comparison_id}/override", operation_id="override_model_refusal")
def post_override(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    model_id: RowId,
    comparison_id: Id,
    body: OverrideRequest,
) -> ModelResponse:
    """Accept the drones that the model loses in one comparison, so that it can be rolled out."""
    with app_state.database.begin_write_transaction() as session:
        model = get_model_or_raise(session, model_id)
        override_refusal(
            session, model=model, comparison_id=comparison_id, reason=body.reason, actor=actor, now=now
        )
        return describe_models(session, model_id=model.id)[0]


@router.post("/models/{model_id}/rollout", operation_id="roll_out_model", status_code=202)
def post_rollout(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    model_id: RowId,
    body: ModelTargetsRequest,
) -> ModelTargetsResponse:
    """Assign the model to nodes. Status 409 if it is refused, and for several nodes until one runs it."""
    with app_state.database.begin_write_transaction() as session:
        model = get_model_or_raise(session, model_id)
        result = roll_out_model(session, model=model, node_names=body.nodes, actor=actor, now=now)
    app_state.command_dispatcher.wake_up()
    return result


@router.post("/models/{model_id}/rollback", operation_id="roll_back_model", status_code=202)
def post_rollback(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    model_id: RowId,
    body: ModelTargetsRequest,
) -> ModelTargetsResponse:
    """Return nodes to which the model is assigned to the model that each ran before."""
    with app_state.database.begin_write_transaction() as session:
        model = get_model_or_raise(session, model_id)
        result = roll_back_model(session, model=model, node_names=body.nodes, actor=actor, now=now)
    app_state.command_dispatcher.wake_up()
    return result
