"""The sign-in form, the session cookie and the return URL, which every way of signing in shares."""

from contextlib import suppress
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.exc import DBAPIError

from workstation.http.dependencies import AppState
from workstation.http.middleware import SESSION_COOKIE_NAME
from workstation.services.accounts.login import describe_user_agent
from workstation.services.accounts.single_sign_on import find_provider, get_provider_settings
from workstation.ui.local_urls import is_local_url
from workstation.ui.rendering import render_anonymous_page

# The maximum that browsers allow. Login sessions expire on the server.
_COOKIE_MAX_AGE_SECONDS = 400 * 24 * 3600


def describe_client(request: Request) -> tuple[str, str | None]:
    """Return the client's address, and a summary of its browser."""
    address = request.client.host if request.client else "an unknown address"
    return address, describe_user_agent(request.headers.get("user-agent", ""))


def get_return_url(request: Request, default: str = "") -> str:
    """Return the parameter `next`, or else `default`, if it is a page of this workstation; otherwise /."""
    return_url = request.query_params.get("next", default)
    return return_url if is_local_url(return_url) else "/"


def add_return_url(url: str, return_url: str) -> str:
    return url if return_url == "/" else f"{url}?{urlencode({'next': return_url})}"


def set_persistent_cookie(response: Response, name: str, value: str, *, path: str, is_https: bool) -> None:
    response.set_cookie(
        name,
        value,
        max_age=_COOKIE_MAX_AGE_SECONDS,
        path=path,
        httponly=True,
        samesite="lax",
        secure=is_https,
    )


def create_session_redirect(token: str, url: str, *, is_https: bool) -> Response:
    """Return a redirect to `url` that sets the cookie of the login session `token`."""
    response = RedirectResponse(url, 303)
    set_persistent_cookie(response, SESSION_COOKIE_NAME, token, path="/", is_https=is_https)
    return response


def render_sign_in_form(
    app_state: AppState,
    status_code: int = 200,
    *,
    name: str = "",
    error: str | None = None,
    notice: str | None = None,
    return_url: str = "/",
) -> Response:
    """Return the sign-in form with `name` filled in, below an optional `error` or `notice` message."""
    settings = None
    with suppress(DBAPIError), app_state.database.open_read_session() as session:
        if provider := find_provider(session):
            settings = get_provider_settings(provider)
    return render_anonymous_page(
        "sign_in.html",
        status_code,
        name=name,
        error=error,
        notice=notice,
        action=add_return_url("/sign-in", return_url),
        provider_name=settings and settings.name,
        provider_url=settings and add_return_url(settings.start_url, return_url),
    )
