"""REST routes to review the credentials of a restored site."""

from fastapi import APIRouter

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.schemas.credentials import CredentialConfirmationRequest, UnconfirmedCredentialResponse
from workstation.services.backup.credentials import confirm_credentials, list_unconfirmed_credentials

router = APIRouter(tags=["accounts"])


@router.get("/unconfirmed-credentials", operation_id="list_unconfirmed_credentials")
def get_unconfirmed_credentials(
    _: AdministratorDep, app_state: AppStateDep
) -> Page[UnconfirmedCredentialResponse]:
    """List the users, keys, nodes and outputs that await confirmation after a restore, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(items=list_unconfirmed_credentials(session), next_cursor=None)


@router.post("/unconfirmed-credentials/confirm", operation_id="confirm_credentials", status_code=204)
def post_confirmation(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: CredentialConfirmationRequest
) -> None:
    """Confirm that these credentials should still have access. To revoke one, delete it instead."""
    with app_state.database.begin_write_transaction() as session:
        confirm_credentials(session, ids_by_kind=body.model_dump(), actor=actor, now=now)
