"""The OpenID Connect client: discovery, and the authorisation code flow with PKCE. It uses no database.

Every function is asynchronous, so that a provider that hangs holds none of the threads that serve pages.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, InvalidIDTokenError, OAuthError
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc.errors import JoseError

from shared.errors import UserError
from shared.tls import create_verifying_context
from workstation.schemas.single_sign_on import DISCOVERY_PATH, SingleSignOnSettings, is_secure_url
from workstation.services.accounts.hashing import generate_token
from workstation.services.connection_errors import describe_connection_error

logging.getLogger("authlib").setLevel(logging.WARNING)  # Lower levels log the PKCE verifier.

PROVIDER_TIMEOUT_SECONDS = 10
MAX_ERROR_TEXT_LENGTH = 100
_REQUIRED_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_CLIENT_ERROR_CODES = ("invalid_client", "unauthorized_client")

_get_tls_context = lru_cache(maxsize=1)(create_verifying_context)  # Loading the system's CAs is slow.


class ProviderError(UserError):
    """The provider is unreachable, or its response is unusable."""


@dataclass(frozen=True)
class ProviderConfig:
    uid: str
    settings: SingleSignOnSettings
    client_secret: str = field(repr=False)


@dataclass(frozen=True)
class ExternalIdentity:
    """A user whom the provider has authenticated."""

    subject: str
    name: str
    groups: list[str]


class _OpenIdClient(AsyncOAuth2Mixin[httpx2.Response], AsyncOpenIDMixin, BaseApp[Any]):
    client_cls = AsyncOAuth2Client


async def create_authorization_url(
    config: ProviderConfig, *, state: str, nonce: str, code_verifier: str
) -> str:
    """Return the provider's URL at which the user authenticates. Raises ProviderError."""
    async with _connect_to_provider(config) as client:
        request = await client.create_authorization_url(
            config.settings.callback_url, state=state, nonce=nonce, code_verifier=code_verifier
        )
    return str(request["url"])


async def fetch_identity(
    config: ProviderConfig, *, code: str, nonce: str, code_verifier: str
) -> ExternalIdentity:
    """Redeem the authorisation `code`, and return the user of the valid ID token. Raises ProviderError."""
    settings = config.settings
    async with _connect_to_provider(config) as client:
        token = await client.fetch_access_token(settings.callback_url, code=code, code_verifier=code_verifier)
        if "id_token" not in token:
            raise ProviderError("The provider issued no ID token: allow the scope openid for this client")
        claims: dict[str, Any] = dict(await client.parse_id_token(token, nonce) or {})
        is_complete = all(_get_claim(claims, name) for name in (settings.groups_claim, settings.name_claim))
        if not is_complete and "userinfo_endpoint" in client.server_metadata:
            # Authlib checks that the response has the subject of `userinfo`.
            claims = dict(await client.userinfo(token={**token, "userinfo": claims})) | claims
    groups = _get_claim(claims, settings.groups_claim)
    return ExternalIdentity(
        subject=str(claims["sub"]),
        name=str(_get_claim(claims, settings.name_claim) or claims.get("email") or claims["sub"]),
        groups=[
            group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)
        ],
    )


async def check_provider(config: ProviderConfig, *, include_client: bool) -> str | None:
    """Return the reason why users could not sign in, or None.

    With `include_client`, it also redeems an invalid code: the error shows whether the client was accepted.
    """
    try:
        async with _connect_to_provider(config) as client:
            if not (await client.fetch_jwk_set()).get("keys"):
                raise ProviderError("The provider publishes no signing key")
            if include_client:
                await _verify_client_credentials(client, config.settings.callback_url)
    except ProviderError as error:
        return str(error)
    return None


def is_valid_ca(ca: str) -> bool:
    """Return True if `ca` is a certificate in PEM format."""
    try:
        _get_tls_context(ca)
    except ssl.SSLError, ValueError, TypeError:
        return False
    return True


async def _verify_client_credentials(client: _OpenIdClient, callback_url: str) -> None:
    try:
        await client.fetch_access_token(callback_url, code=generate_token(), code_verifier=generate_token())
    except OAuthError as error:
        if error.error in _CLIENT_ERROR_CODES:
            raise


@asynccontextmanager
async def _connect_to_provider(config: ProviderConfig) -> AsyncIterator[_OpenIdClient]:
    """Yield a client with the provider's metadata. Convert a failure or a timeout to ProviderError."""
    try:
        async with asyncio.timeout(PROVIDER_TIMEOUT_SECONDS):
            yield await _discover_provider(config)
    except InvalidIDTokenError as error:
        raise ProviderError(
            f"The ID token is invalid ({_truncate(error.description or error.error)}). Check both clocks"
        ) from None
    except (AuthlibBaseError, JoseError) as error:
        if error.error in _CLIENT_ERROR_CODES:
            raise ProviderError("The provider rejects the client id, the secret or its method") from None
        raise ProviderError(f"The provider's response was the error {_truncate(error.error)}") from None
    except httpx2.HTTPStatusError as error:
        raise ProviderError(
            f"HTTP {error.response.status_code} from {_truncate(error.request.url.path)} at the provider"
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise ProviderError(describe_connection_error(error, PROVIDER_TIMEOUT_SECONDS)) from None
    except ValueError, TypeError, KeyError, AttributeError:
        raise ProviderError("The response is not from an OpenID Connect provider: check the issuer") from None


async def _discover_provider(config: ProviderConfig) -> _OpenIdClient:
    settings = config.settings
    http_options: dict[str, Any] = {"verify": _get_tls_context(settings.ca), "timeout": None}
    async with httpx2.AsyncClient(**http_options) as http_client:
        response = await http_client.get(settings.issuer.rstrip("/") + DISCOVERY_PATH)
    metadata = response.raise_for_status().json()
    if metadata["issuer"].rstrip("/") != settings.issuer.rstrip("/"):
        raise ProviderError(f"The provider names another issuer: {_truncate(metadata['issuer'])}")
    for name in (*_REQUIRED_ENDPOINTS, *({"userinfo_endpoint"} & metadata.keys())):
        if not is_secure_url(metadata[name]):
            raise ProviderError(f"The provider's {name} does not use HTTPS")
    client = _OpenIdClient(
        FrameworkIntegration("skypicket"),
        client_id=settings.client_id,
        client_secret=config.client_secret or None,
        client_kwargs=http_options
        | {
            "scope": " ".join(dict.fromkeys(["openid", *settings.scopes.split()])),
            "code_challenge_method": "S256",
            "token_endpoint_auth_method": settings.client_auth_method if config.client_secret else "none",
        },
    )
    client.server_metadata.update(metadata)
    return client


def _get_claim(claims: Mapping[str, Any], path: str) -> Any:
    """Return the claim named `path`, which may be a URL, or else the nested claim at its dots, or None."""
    if path in claims:
        return claims[path]
    name, _, remainder = path.partition(".")
    return _get_claim(claims[name], remainder) if isinstance(claims.get(name), dict) else None


def _truncate(text: object) -> str:
    return str(text)[:MAX_ERROR_TEXT_LENGTH]
