"""The routes for signing in, signing out and changing the user's own password."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from shared.errors import UserError
from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppState, AppStateDep, CurrentTimeDep
from workstation.http.middleware import SESSION_COOKIE_NAME, get_session_token
from workstation.schemas.accounts import LoginSessionResponse, UserResponse
from workstation.schemas.authorization import Actor
from workstation.schemas.site import SitePolicy
from workstation.services.accounts.hashing import hash_password, verify_password
from workstation.services.accounts.login import (
    SecondFactorRequiredError,
    authenticate_session,
    create_login_session,
    create_second_factor_session,
    end_login_session,
    find_login_session_user,
    list_active_login_sessions,
    refresh_login_session,
)
from workstation.services.accounts.reauthentication import (
    TOO_MANY_ATTEMPTS_MESSAGE,
    TooManyAttemptsError,
    require_current_password,
)
from workstation.services.accounts.throttling import (
    LOGIN_THROTTLE_WINDOW,
    identify_login_client,
    issue_device_token,
    reset_failed_attempts,
    try_record_login_attempt,
)
from workstation.services.accounts.users import (
    get_user_by_name_or_raise,
    set_user_password,
)
from workstation.services.site import get_site_policy, update_site_policy
from workstation.ui.login_responses import (
    add_return_url,
    create_session_redirect,
    describe_client,
    get_return_url,
    render_sign_in_form,
    set_persistent_cookie,
)
from workstation.ui.rendering import render_anonymous_page, render_authenticated_page

router = APIRouter(include_in_schema=False)

FormField = Annotated[str, Form()]

_DEVICE_COOKIE_NAME = "skypicket_device"
_FIRST_PASSWORD_PATH = "/sign-in/password"
_CODE_PATH = "/sign-in/code"


@router.get("/sign-in")
def render_sign_in_page(request: Request, app_state: AppStateDep) -> Response:
    return render_sign_in_form(app_state, return_url=get_return_url(request))


@router.post("/sign-in")
def submit_sign_in_form(
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    name: FormField = "",
    password: FormField = "",
) -> Response:
    """Create a login session and redirect to `next` or /, or show the form again with status 401 or 429."""
    client = identify_login_client(
        app_state.database,
        address=describe_client(request)[0],
        name=name,
        device_token=request.cookies.get(_DEVICE_COOKIE_NAME, ""),
    )
    if not try_record_login_attempt(app_state.database, client=client, name=name, now=now):
        throttled_response = render_sign_in_form(
            app_state, 429, name=name, error=TOO_MANY_ATTEMPTS_MESSAGE, return_url=get_return_url(request)
        )
        throttled_response.headers["Retry-After"] = str(LOGIN_THROTTLE_WINDOW.seconds)
        return throttled_response
    response = _log_in(request, app_state, name=name, password=password, now=now)
    if response.status_code != 401:  # The password is correct.
        reset_failed_attempts(app_state.database, client=client, name=name)
    return response


@router.post(_CODE_PATH)
def submit_code_form(
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    name: FormField = "",
    challenge: FormField = "",
    code: FormField = "",
) -> Response:
    """Finish the login of a user who has a second factor, or show a form with status 401."""
    address, browser = describe_client(request)
    try:
        token = create_second_factor_session(
            app_state.database,
            name=name,
            challenge=challenge,
            code=code,
            address=address,
            browser=browser,
            now=now,
        )
    except SecondFactorRequiredError as error:
        return _render_code_form(request, 401, name, error)
    if token is None:
        return render_sign_in_form(
            app_state,
            401,
            name=name,
            error="This sign-in has expired. Enter your password again.",
            return_url=get_return_url(request),
        )
    return _build_login_response(request, app_state, name=name, token=token, now=now)


def _log_in(request: Request, app_state: AppState, *, name: str, password: str, now: datetime) -> Response:
    """Return a redirect with a new login session, the form for a code, or the first form with status 401."""
    address, browser = describe_client(request)
    try:
        token = create_login_session(
            app_state.database, name=name, password=password, address=address, browser=browser, now=now
        )
    except SecondFactorRequiredError as error:
        return _render_code_form(request, 200, name, error)
    if token is None:
        return render_sign_in_form(
            app_state, 401, name=name, error="Incorrect name or password.", return_url=get_return_url(request)
        )
    return _build_login_response(request, app_state, name=name, token=token, now=now)


def _build_login_response(
    request: Request, app_state: AppState, *, name: str, token: str, now: datetime
) -> Response:
    database, redirect_url = app_state.database, get_return_url(request)
    if authenticate_session(database, token=token, is_restricted=True, now=now):
        redirect_url = add_return_url(_FIRST_PASSWORD_PATH, redirect_url)
    is_https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = create_session_redirect(token, redirect_url, is_https=is_https)
    set_persistent_cookie(
        response,
        _DEVICE_COOKIE_NAME,
        issue_device_token(database, name=name),
        path="/sign-in",
        is_https=is_https,
    )
    return response


def _require_restricted_user(request: Request, app_state: AppStateDep, now: CurrentTimeDep) -> Actor:
    token = get_session_token(request)
    if (actor := authenticate_session(app_state.database, token=token, is_restricted=True, now=now)) is None:
        is_signed_in = authenticate_session(app_state.database, token=token, now=now) is not None
        raise HTTPException(303, "Sign in first", {"Location": "/" if is_signed_in else "/sign-in"})
    return actor


RestrictedUserDep = Annotated[Actor, Depends(_require_restricted_user)]


@router.get(_FIRST_PASSWORD_PATH)
def render_first_password_page(actor: RestrictedUserDep, app_state: AppStateDep) -> Response:
    with app_state.database.open_read_session() as session:
        return _render_first_password_page(actor, get_site_policy(session).operators_acknowledge)


def _render_first_password_page(
    actor: Actor, operators_acknowledge: bool | None, error: str = ""
) -> Response:
    context = {"name": actor.name, "operators_acknowledge": operators_acknowledge, "error": error}
    return render_anonymous_page("first_password.html", 400 if error else 200, notice=None, **context)


@router.post(_FIRST_PASSWORD_PATH)
def submit_first_password_form(
    actor: RestrictedUserDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    new_password: Annotated[str, Form(alias="new")] = "",
    operators_acknowledge: Annotated[bool | None, Form()] = None,
) -> Response:
    """Replace the first password, save who may acknowledge and log in, or show the form with an error."""
    try:
        _change_password(request, app_state, actor, new_password, now)
    except UserError as error:
        return _render_first_password_page(actor, operators_acknowledge, str(error))
    if operators_acknowledge is not None and actor.is_administrator:
        with app_state.database.begin_write_transaction() as session:
            changes = SitePolicy(operators_acknowledge=operators_acknowledge)
            update_site_policy(session, changes=changes, actor=actor, now=now)
    return _log_in(request, app_state, name=actor.name, password=new_password, now=now)


@router.post("/sign-in/keep-alive", status_code=204)
def post_session_keep_alive(
    _: SessionUserDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep
) -> None:
    """Extend the login session. Every open page calls this periodically."""
    refresh_login_session(app_state.database, token=get_session_token(request), now=now)


@router.post("/sign-out")
def submit_sign_out_form(
    actor: SessionUserDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    end_login_session(app_state.database, token=get_session_token(request), actor=actor, now=now)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE_NAME)
    return response


@router.get("/password")
def render_password_page(
    actor: SessionUserDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    return _build_password_page_response(request, app_state, actor, now)


@router.post("/password")
def submit_password_form(
    actor: SessionUserDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    current_password: Annotated[str, Form(alias="current")] = "",
    new_password: Annotated[str, Form(alias="new")] = "",
) -> Response:
    """Change the user's password and end all their login sessions, or show the form with an error."""
    try:
        require_current_password(
            app_state.database,
            name=actor.name,
            password=current_password,
            session_token=get_session_token(request),
            now=now,
        )
        _change_password(request, app_state, actor, new_password, now)
    except UserError as error:
        status_code = 429 if isinstance(error, TooManyAttemptsError) else 400
        return _build_password_page_response(request, app_state, actor, now, status_code, str(error))
    return render_sign_in_form(
        app_state, name=actor.name, notice="Password changed. Sign in with the new one."
    )


def _change_password(
    request: Request, app_state: AppState, actor: Actor, new_password: str, now: datetime
) -> None:
    """Set the password of `actor`. Raises UserError if `new_password` is invalid or unchanged.

    Redirects to the sign-in page if the login session of `request` has been revoked since authentication.
    """
    password_hash = hash_password(new_password)
    with app_state.database.open_read_session() as session:
        current_hash = get_user_by_name_or_raise(session, actor.name).password_hash
    if verify_password(new_password, current_hash):
        raise UserError("The new password must differ from the current one")
    with app_state.database.begin_write_transaction() as session:
        # Every change of the password hash revokes the user's sessions, so this detects a concurrent reset.
        if (user := find_login_session_user(session, token=get_session_token(request))) is None:
            raise HTTPException(303, "Sign in first", {"Location": "/sign-in"})
        set_user_password(session, user=user, password_hash=password_hash, actor=actor, now=now)


def _build_password_page_response(
    request: Request,
    app_state: AppState,
    actor: Actor,
    now: datetime,
    status_code: int = 200,
    error: str = "",
) -> Response:
    with app_state.database.open_read_session() as session:
        rows = list_active_login_sessions(session, username=actor.name, now=now)
        login_sessions = [LoginSessionResponse.from_row(row, get_session_token(request)) for row in rows]
        response = render_authenticated_page(
            actor,
            session,
            now,
            "password.html",
            error=error,
            notice=None,
            login_sessions=login_sessions,
            user=UserResponse.model_validate(get_user_by_name_or_raise(session, actor.name)),
        )
    response.status_code = status_code
    return response


def _render_code_form(
    request: Request, status_code: int, name: str, error: SecondFactorRequiredError
) -> Response:
    action = add_return_url(_CODE_PATH, get_return_url(request))
    return render_anonymous_page(
        "sign_in_code.html",
        status_code,
        name=name,
        challenge=error.challenge,
        action=action,
        error=str(error),
        notice=None,
    )
