"""Authentication and role checks. Every route that is not public takes one of these dependencies."""

import math
import time
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, NoReturn
from urllib.parse import quote, urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.http.middleware import get_session_token
from workstation.http.parameters import STRICT_QUERY_DEPENDENCY
from workstation.schemas.authorization import Actor, Role, get_required_scope, is_scope_granted
from workstation.services.accounts.api_keys import find_api_key
from workstation.services.accounts.login import authenticate_session
from workstation.services.site import get_site_policy

_bearer_scheme = HTTPBearer(auto_error=False, description="A key from `skypicket keys create`")


def _require_session_user(request: Request, app_state: AppStateDep, now: CurrentTimeDep) -> Actor:
    """Return the user of the login session, or redirect to the sign-in page, which returns to this page."""
    actor = authenticate_session(app_state.database, token=get_session_token(request), now=now)
    if actor is None:
        page_url = quote(request.url.path) + (f"?{request.url.query}" if request.url.query else "")
        query = f"?{urlencode({'next': page_url})}" if request.method == "GET" and page_url != "/" else ""
        raise HTTPException(303, "Sign in first", {"Location": f"/sign-in{query}"})
    return actor


def _authenticate_actor(
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer_scheme)],
    _: Annotated[None, STRICT_QUERY_DEPENDENCY],  # Here, because every API route authenticates.
) -> Actor:
    """Return the session user or the API key's actor.

    Raises 401 without valid credentials, 403 if the key lacks the route's scope, 429 over its rate limit.
    """
    if not bearer:
        return (
            authenticate_session(app_state.database, token=get_session_token(request), now=now)
            or _raise_unauthorized()
        )
    with app_state.database.open_read_session() as session:
        api_key = find_api_key(session, token=bearer.credentials) or _raise_unauthorized()
    required_scope = get_required_scope(request.method, request.scope["route"].tags[0])
    if not is_scope_granted(api_key.scopes, required_scope):
        challenge = f'Bearer error="insufficient_scope", scope="{required_scope}"'
        raise HTTPException(
            403, f"This key lacks the scope {required_scope}", {"WWW-Authenticate": challenge}
        )
    if api_key.awaits_confirmation and required_scope.endswith(":write"):
        raise HTTPException(403, "This key awaits confirmation after a restore, and can only read until then")
    # Each write scope has its own bucket, so that polling cannot exhaust the limit for writes.
    bucket_key = api_key.id, required_scope if required_scope.endswith(":write") else "read"
    if retry_after_seconds := app_state.client_limiter.consume_request(
        bucket_key, requests_per_minute=api_key.per_minute, now=time.monotonic()
    ):
        detail = f"This key may make {api_key.per_minute:,} requests a minute"
        raise HTTPException(429, detail, {"Retry-After": str(math.ceil(retry_after_seconds))})
    return Actor(api_key.name, Role(api_key.role), "key")


def _raise_unauthorized() -> NoReturn:
    raise HTTPException(401, "Sign in, or send a valid API key", {"WWW-Authenticate": "Bearer"})


SessionUserDep = Annotated[Actor, Depends(_require_session_user)]
AuthenticatedActorDep = Annotated[Actor, Depends(_authenticate_actor)]


async def _require_administrator(actor: AuthenticatedActorDep) -> Actor:
    if not actor.is_administrator:
        raise HTTPException(403, "Only an administrator may do this")
    return actor


async def _require_session_administrator(actor: SessionUserDep) -> Actor:
    return await _require_administrator(actor)


async def _require_operator_or_administrator(actor: AuthenticatedActorDep) -> Actor:
    if actor.role is Role.INTEGRATOR:
        raise HTTPException(403, "An integrator may only read")
    return actor


def _require_acknowledge_permission(actor: AuthenticatedActorDep, app_state: AppStateDep) -> Actor:
    with app_state.database.open_read_session() as session:
        if not get_site_policy(session).can_acknowledge(actor.role):
            raise HTTPException(
                403, f"At this site an {actor.role.value} may not acknowledge or close alarms"
            )
    return actor


OperatorOrAdministratorDep = Annotated[Actor, Depends(_require_operator_or_administrator)]
AcknowledgerDep = Annotated[Actor, Depends(_require_acknowledge_permission)]
AdministratorDep = Annotated[Actor, Depends(_require_administrator)]
SessionAdministratorDep = Annotated[Actor, Depends(_require_session_administrator)]


def require_stream_slot(stream_type: str, *, max_streams: int) -> Any:
    """Return a dependency that limits each client to `max_streams` open responses of `stream_type`.

    The route receives a function that returns whether the client's credentials are still valid.
    """

    async def acquire_slot(
        _: AuthenticatedActorDep,
        request: Request,
        app_state: AppStateDep,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer_scheme)],
    ) -> AsyncIterator[Callable[[], bool]]:
        token = bearer.credentials if bearer else get_session_token(request)

        def is_authorized() -> bool:
            if not bearer:
                return (
                    authenticate_session(app_state.database, token=token, now=app_state.clock()) is not None
                )
            with app_state.database.open_read_session() as session:
                return find_api_key(session, token=token) is not None

        with app_state.client_limiter.acquire_stream_slot(token, stream_type, max_streams=max_streams):
            yield is_authorized

    return Depends(acquire_slot)


async def _read_upload_body(_: AdministratorDep, request: Request) -> bytes:
    return await request.body()  # A body parameter would be read before the role check.


UploadBodyDep = Annotated[bytes, Depends(_read_upload_body)]
