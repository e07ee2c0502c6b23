"""REST routes that add and remove a user's TOTP second factor."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request

from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.middleware import get_session_token
from workstation.schemas.authorization import Actor
from workstation.schemas.second_factor import (
    PasswordRequest,
    SecondFactorConfirmationRequest,
    SecondFactorEnrollmentResponse,
)
from workstation.services.accounts.reauthentication import require_current_password
from workstation.services.accounts.second_factor import (
    begin_enrollment,
    confirm_enrollment,
    remove_second_factor,
)
from workstation.services.accounts.users import get_user_by_name_or_raise, get_user_or_raise
from workstation.services.site import get_site_policy

router = APIRouter(tags=["accounts"])


async def _require_person(actor: AuthenticatedActorDep) -> Actor:
    if actor.kind != "person":
        raise HTTPException(403, "An API key has no second factor. Use a login session")
    return actor


PersonDep = Annotated[Actor, Depends(_require_person)]


@router.post("/second-factor", operation_id="begin_second_factor", status_code=201)
def post_second_factor(actor: PersonDep, app_state: AppStateDep) -> SecondFactorEnrollmentResponse:
    """Generate a TOTP secret for the signed-in user. It has no effect until it is confirmed."""
    with app_state.database.begin_write_transaction() as session:
        user = get_user_by_name_or_raise(session, actor.name)
        return begin_enrollment(session, user=user, site_name=get_site_policy(session).name)


@router.post("/second-factor/confirm", operation_id="confirm_second_factor", status_code=204)
def post_second_factor_confirmation(
    actor: PersonDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    body: SecondFactorConfirmationRequest,
) -> None:
    """Require a code at each sign-in from now on, and revoke the user's other login sessions."""
    database, token = app_state.database, get_session_token(request)
    require_current_password(database, name=actor.name, password=body.password, session_token=token, now=now)
    with database.begin_write_transaction() as session:
        user = get_user_by_name_or_raise(session, actor.name)
        confirm_enrollment(session, user=user, code=body.code, session_token=token, now=now)


@router.post("/second-factor/remove", operation_id="remove_own_second_factor", status_code=204)
def post_second_factor_removal(
    actor: PersonDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep, body: PasswordRequest
) -> None:
    """Remove the signed-in user's second factor."""
    database, token = app_state.database, get_session_token(request)
    require_current_password(database, name=actor.name, password=body.password, session_token=token, now=now)
    with database.begin_write_transaction() as session:
        remove_second_factor(
            session, user=get_user_by_name_or_raise(session, actor.name), actor=actor, now=now
        )


@router.delete("/people/{person_id}/second-factor", operation_id="remove_second_factor", status_code=204)
def delete_second_factor(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, person_id: RowId
) -> None:
    """Remove a user's second factor, for example after the loss of a phone."""
    with app_state.database.begin_write_transaction() as session:
        remove_second_factor(session, user=get_user_or_raise(session, person_id), actor=actor, now=now)
