"""REST routes of users, login sessions and API keys."""

from fastapi import APIRouter, HTTPException, Request

from workstation.db.pagination import Page
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.middleware import get_session_token
from workstation.schemas.accounts import (
    ApiKeyCreateRequest,
    ApiKeyResponse,
    LoginSessionResponse,
    UserCreateRequest,
    UserResponse,
    UserUpdateRequest,
)
from workstation.schemas.authorization import Actor
from workstation.schemas.base import SecretResponse
from workstation.services.accounts.api_keys import create_api_key, list_active_api_keys, revoke_api_key
from workstation.services.accounts.hashing import generate_password, hash_password
from workstation.services.accounts.login import list_active_login_sessions, revoke_login_session
from workstation.services.accounts.users import (
    create_user,
    delete_user,
    get_all_users,
    get_user_or_raise,
    set_user_disabled,
    set_user_password,
    set_user_role,
)

router = APIRouter(tags=["accounts"])


@router.get("/people", operation_id="list_people")
def list_users(_: AdministratorDep, app_state: AppStateDep) -> Page[UserResponse]:
    """List all users, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(items=[*map(UserResponse.model_validate, get_all_users(session))], next_cursor=None)


@router.post("/people", operation_id="add_person", status_code=201)
def post_user(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: UserCreateRequest
) -> SecretResponse:
    """Create a user. The response contains the generated password, which cannot be retrieved again."""
    password_hash = hash_password(password := generate_password())
    with app_state.database.begin_write_transaction() as session:
        create_user(
            session, name=body.name, role=body.role, password_hash=password_hash, actor=actor, now=now
        )
    return _build_password_response(body.name, password)


@router.post("/people/{person_id}/password", operation_id="reset_password")
def post_password_reset(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, person_id: RowId
) -> SecretResponse:
    """Generate a new password for the user, and revoke all their login sessions."""
    password_hash = hash_password(password := generate_password())
    with app_state.database.begin_write_transaction() as session:
        user = get_user_or_raise(session, person_id)
        set_user_password(session, user=user, password_hash=password_hash, actor=actor, now=now)
    return _build_password_response(user.name, password)


@router.patch("/people/{person_id}", operation_id="change_role")
def patch_user(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    person_id: RowId,
    body: UserUpdateRequest,
) -> UserResponse:
    """Change the user's role, or disable or enable them. An enabled administrator must remain."""
    with app_state.database.begin_write_transaction() as session:
        user = get_user_or_raise(session, person_id)
        if body.role:
            set_user_role(session, user=user, role=body.role, actor=actor, now=now)
        if body.disabled is not None:
            set_user_disabled(session, user=user, is_disabled=body.disabled, actor=actor, now=now)
        return UserResponse.model_validate(user)


@router.delete("/people/{person_id}", operation_id="remove_person", status_code=204)
def remove_user(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, person_id: RowId
) -> None:
    """Delete the user, unless they are the last administrator. Alarms and the audit log retain the name."""
    with app_state.database.begin_write_transaction() as session:
        delete_user(session, user=get_user_or_raise(session, person_id), actor=actor, now=now)


@router.get("/sign-ins", operation_id="list_sign_ins")
def list_login_sessions(
    actor: AuthenticatedActorDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep
) -> Page[LoginSessionResponse]:
    """List active login sessions: all for an administrator, otherwise the caller's own."""
    with app_state.database.open_read_session() as session:
        rows = list_active_login_sessions(session, username=_get_username_filter(actor), now=now)
        return Page(
            items=[LoginSessionResponse.from_row(row, get_session_token(request)) for row in rows],
            next_cursor=None,
        )


@router.delete("/sign-ins/{sign_in_id}", operation_id="revoke_sign_in", status_code=204)
def delete_login_session(
    actor: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, sign_in_id: RowId
) -> None:
    """Revoke the login session. Its open pages and feeds are disconnected within 2 s."""
    with app_state.database.begin_write_transaction() as session:
        revoke_login_session(
            session, login_session_id=sign_in_id, username=_get_username_filter(actor), actor=actor, now=now
        )


@router.get("/keys", operation_id="list_keys")
def list_api_keys(_: AdministratorDep, app_state: AppStateDep) -> Page[ApiKeyResponse]:
    """List the API keys that have not been revoked, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(
            items=[*map(ApiKeyResponse.model_validate, list_active_api_keys(session))], next_cursor=None
        )


@router.post("/keys", operation_id="create_key", status_code=201)
def post_api_key(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, body: ApiKeyCreateRequest
) -> SecretResponse:
    """Create an API key. The response contains the key, which cannot be retrieved again."""
    with app_state.database.begin_write_transaction() as session:
        key = create_api_key(session, **body.model_dump(), actor=actor, now=now)
    return SecretResponse(secret=key, advice=f"The key {body.name}. Send it as a bearer token.")


@router.delete("/keys/{key_id}", operation_id="revoke_key", status_code=204)
def delete_api_key(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, key_id: RowId
) -> None:
    """Revoke the API key, and disconnect its open feeds and exports."""
    with app_state.database.begin_write_transaction() as session:
        revoke_api_key(session, key_id=key_id, actor=actor, now=now)


def _build_password_response(name: str, password: str) -> SecretResponse:
    return SecretResponse(
        secret=password, advice=f"The password for {name}, who can change it after signing in."
    )


def _get_username_filter(actor: Actor) -> str | None:
    """Return the user whose sessions `actor` may access, or None for all. Other API keys get status 403."""
    if actor.is_administrator:
        return None
    if actor.kind != "person":  # An API key may have the same name as a user.
        raise HTTPException(403, "Only an administrator may do this")
    return actor.name
