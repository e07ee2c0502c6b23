"""REST routes that configure and test single sign-on."""

import asyncio

from fastapi import APIRouter, Response

from workstation.http.authentication import AdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.http.preconditions import VersionPreconditionDep, compute_provider_version, set_etag
from workstation.schemas.single_sign_on import SingleSignOnRequest, SingleSignOnResponse
from workstation.services.accounts.openid_connect import check_provider
from workstation.services.accounts.single_sign_on import (
    build_provider_response,
    delete_provider,
    find_provider,
    get_provider_or_raise,
    load_provider_config,
    record_provider_check,
    save_provider,
)

router = APIRouter(tags=["accounts"])


@router.get("/single-sign-on", operation_id="get_single_sign_on")
def get_single_sign_on(
    _: AdministratorDep, app_state: AppStateDep, response: Response
) -> SingleSignOnResponse:
    """Return the settings, without the client secret, and the last check. Status 404 if there are none."""
    with app_state.database.open_read_session() as session:
        provider = get_provider_or_raise(session)
        set_etag(response, compute_provider_version(provider))
        return build_provider_response(provider)


@router.put("/single-sign-on", operation_id="set_single_sign_on")
def put_single_sign_on(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    body: SingleSignOnRequest,
    precondition: VersionPreconditionDep,
    response: Response,
) -> SingleSignOnResponse:
    """Replace the settings. Users whose groups no longer grant a role are signed out."""
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_provider_version(find_provider(session)))
        provider = save_provider(session, body, actor=actor, now=now)
        set_etag(response, compute_provider_version(provider))
        return build_provider_response(provider)


@router.delete("/single-sign-on", operation_id="remove_single_sign_on", status_code=204)
def delete_single_sign_on(actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep) -> None:
    """Turn single sign-on off, and sign its users out."""
    with app_state.database.begin_write_transaction() as session:
        delete_provider(session, actor=actor, now=now)


@router.post("/single-sign-on/test", operation_id="test_single_sign_on")
def post_single_sign_on_test(
    _: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep
) -> SingleSignOnResponse:
    """Check the provider's discovery document, its keys and the client secret. `problem` names a failure."""
    config = load_provider_config(app_state.database)
    problem = asyncio.run(check_provider(config, include_client=True))
    with app_state.database.begin_write_transaction() as session:
        record_provider_check(session, provider_uid=config.uid, problem=problem, is_test=True, now=now)
        return build_provider_response(get_provider_or_raise(session))
