"""The page that configures single sign-on, and the two routes of a login through the provider."""

import hmac
import time
from urllib.parse import parse_qsl, urlencode

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from shared.errors import UserError
from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppState, AppStateDep, CurrentTimeDep
from workstation.http.preconditions import compute_provider_version
from workstation.schemas.single_sign_on import CALLBACK_PATH, SINGLE_SIGN_ON_PATH, SingleSignOnSettings
from workstation.services.accounts.hashing import generate_token
from workstation.services.accounts.openid_connect import (
    MAX_ERROR_TEXT_LENGTH,
    ProviderConfig,
    ProviderError,
    create_authorization_url,
    fetch_identity,
)
from workstation.services.accounts.single_sign_on import (
    build_provider_response,
    create_external_login_session,
    find_provider,
    load_provider_config,
)
from workstation.ui.login_responses import (
    create_session_redirect,
    describe_client,
    get_return_url,
    render_sign_in_form,
)
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)

LOGIN_FLOW_LIFETIME_SECONDS = 600
# Per process. These routes need no authentication, and each request causes requests to the provider.
MAX_REQUESTS_PER_MINUTE = 600
MAX_REQUESTS_PER_MINUTE_PER_ADDRESS = 120
ADDRESS_BUCKET_COUNT = 4096  # Addresses are hashed, since the limiter never frees a key.
_FLOW_COOKIE_NAME = "skypicket_sso"
_FLOW_SECRET_NAMES = ("state", "nonce", "code_verifier")


@router.get("/single-sign-on")
def render_single_sign_on_page(
    actor: SessionAdministratorDep, request: Request, app_state: AppStateDep, now: CurrentTimeDep
) -> Response:
    empty_settings = SingleSignOnSettings.model_construct(
        name="", issuer="", client_id="", dashboard_url=str(request.base_url)
    )
    with app_state.database.open_read_session() as session:
        provider = find_provider(session)
        status = build_provider_response(provider) if provider else None
        return render_authenticated_page(
            actor,
            session,
            now,
            "single_sign_on.html",
            status=status,
            settings=status.settings if status else empty_settings,
            version=compute_provider_version(provider),
        )


@router.get(SINGLE_SIGN_ON_PATH)
async def start_external_login(request: Request, app_state: AppStateDep) -> Response:
    """Redirect to the provider. A cookie holds the flow's secrets, which binds the flow to this browser."""
    flow = {name: generate_token() for name in _FLOW_SECRET_NAMES}
    try:
        config = await _load_config_within_rate_limit(request, app_state)
        response = RedirectResponse(await create_authorization_url(config, **flow), 303)
    except UserError as error:
        return await _render_failure(app_state, error, get_return_url(request))
    response.set_cookie(
        _FLOW_COOKIE_NAME,
        urlencode(flow | {"next": get_return_url(request)}),
        max_age=LOGIN_FLOW_LIFETIME_SECONDS,
        path=SINGLE_SIGN_ON_PATH,
        httponly=True,
        samesite="lax",
        secure=config.settings.dashboard_url.startswith("https:"),
    )
    return response


@router.get(CALLBACK_PATH)
async def finish_external_login(
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    state: str = "",
    code: str = "",
    error: str = "",
) -> Response:
    """Create a login session from the provider's response, or show the sign-in form with the cause."""
    flow = dict(parse_qsl(request.cookies.get(_FLOW_COOKIE_NAME, "")))
    return_url = get_return_url(request, flow.get("next", ""))
    try:
        if not (
            flow.keys() >= {*_FLOW_SECRET_NAMES}
            and hmac.compare_digest(state.encode(), flow["state"].encode())
        ):
            raise UserError("This sign-in has expired, or began in another browser or tab. Try again")
        if error or not code:
            raise UserError(f"The provider refused the sign-in ({error[:MAX_ERROR_TEXT_LENGTH]})")
        config = await _load_config_within_rate_limit(request, app_state)
        identity = await fetch_identity(
            config, code=code, nonce=flow["nonce"], code_verifier=flow["code_verifier"]
        )
        address, browser = describe_client(request)
        token = await to_thread.run_sync(
            lambda: create_external_login_session(
                app_state.database, config, identity, address=address, browser=browser, now=now
            )
        )
    except UserError as failure:
        return await _render_failure(app_state, failure, return_url)
    response = create_session_redirect(
        token, return_url, is_https=config.settings.dashboard_url.startswith("https:")
    )
    response.delete_cookie(_FLOW_COOKIE_NAME, path=SINGLE_SIGN_ON_PATH)
    return response


async def _load_config_within_rate_limit(request: Request, app_state: AppState) -> ProviderConfig:
    address_bucket = hash(describe_client(request)[0]) % ADDRESS_BUCKET_COUNT
    # The address comes first, so that its rejected requests do not count against other clients.
    for bucket_key, limit in (
        ((SINGLE_SIGN_ON_PATH, address_bucket), MAX_REQUESTS_PER_MINUTE_PER_ADDRESS),
        (SINGLE_SIGN_ON_PATH, MAX_REQUESTS_PER_MINUTE),
    ):
        if app_state.client_limiter.consume_request(
            bucket_key, requests_per_minute=limit, now=time.monotonic()
        ):
            raise ProviderError("There are too many sign-ins at the moment")
    return await to_thread.run_sync(load_provider_config, app_state.database)


async def _render_failure(app_state: AppState, error: UserError, return_url: str) -> Response:
    is_outage = isinstance(error, ProviderError)
    message = f"Single sign-on failed. {error}.{' Local accounts still work.' if is_outage else ''}"
    return await to_thread.run_sync(
        lambda: render_sign_in_form(
            app_state, 502 if is_outage else 403, error=message, return_url=return_url
        )
    )
