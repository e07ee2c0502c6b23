"""The page for models, and the model and software version of each node."""

from fastapi import APIRouter, Response

from shared.comparisons import CHANGE_TITLES, SOURCE_TITLES
from shared.models import MAX_MODEL_BYTES
from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.schemas.nodes import NodeResponse
from workstation.services.models.registry import describe_models
from workstation.services.nodes import list_active_nodes
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/models")
def render_models_page(
    actor: SessionAdministratorDep, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "models.html",
            models={model.sha256: model for model in describe_models(session)},
            nodes=[NodeResponse.from_row(node, now) for node in list_active_nodes(session)],
            max_model_bytes=MAX_MODEL_BYTES,
            source_titles=SOURCE_TITLES,
            change_titles=CHANGE_TITLES,
        )
