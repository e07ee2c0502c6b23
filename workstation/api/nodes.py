"""REST routes to list, provision and decommission nodes."""

from fastapi import APIRouter

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.base import SecretResponse
from workstation.schemas.nodes import NodeCreateRequest, NodeResponse
from workstation.services.nodes import create_node, decommission_node, list_active_nodes

router = APIRouter(tags=["nodes"])


@router.get("/nodes", operation_id="list_nodes")
def list_nodes(_: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep) -> Page[NodeResponse]:
    """List the nodes in service, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(
            items=[NodeResponse.from_row(node, now) for node in list_active_nodes(session)], next_cursor=None
        )


@router.post("/nodes", operation_id="add_node", status_code=201)
def post_node(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: NodeCreateRequest
) -> SecretResponse:
    """Provision a node. The response contains its configuration file, including its broker credentials."""
    with app_state.database.begin_write_transaction() as session:
        config_text = create_node(
            session, name=body.name, provisioner=app_state.node_provisioner, actor=actor, now=now
        )
    filename = f"{body.name}.toml"
    advice = f"Copy this file to the node, and run: skypicket edge --config {filename}"
    return SecretResponse(secret=config_text, advice=advice, file=filename)


@router.delete("/nodes/{node_id}", operation_id="remove_node", status_code=204)
def delete_node(actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, node_id: RowId) -> None:
    """Decommission the node and revoke its broker credentials. Its history is retained."""
    with app_state.database.begin_write_transaction() as session:
        decommission_node(
            session, node_id=node_id, provisioner=app_state.node_provisioner, actor=actor, now=now
        )
