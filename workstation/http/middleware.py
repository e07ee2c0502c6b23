"""Cross-site request checks, body size limits and security headers for every request."""

from fastapi.requests import HTTPConnection
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shared.models import MAX_MODEL_BYTES
from workstation.http.errors import build_problem_response

API_PREFIX = "/api/v1"
MAX_BODY_BYTES = 65_536  # Fits camera settings with the maximum number of zones.
MAX_PLAN_UPLOAD_BYTES = 10_000_000
_MAX_BODY_BYTES_BY_PATH = {
    f"{API_PREFIX}/plan": MAX_PLAN_UPLOAD_BYTES,
    f"{API_PREFIX}/models": MAX_MODEL_BYTES,
}
SESSION_COOKIE_NAME = "skypicket_sign_in"

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "media-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",  # Cookies are not isolated by port.
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # With no-referrer, browsers post same-origin forms with a null Origin.
    "Cache-Control": "no-store",
}
_HSTS_HEADERS = {"Strict-Transport-Security": f"max-age={180 * 24 * 3600}"}


def get_session_token(connection: HTTPConnection) -> str:
    """Return the session cookie's value, or an empty string if there is none."""
    return connection.cookies.get(SESSION_COOKIE_NAME, "")


class SecurityMiddleware:
    """ASGI middleware that rejects cross-site and oversized requests, and adds security headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _get_security_headers(scope).items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "websocket" and _is_cross_site(scope):
            await send({"type": "websocket.close"})
        elif scope["type"] == "http" and (rejection := _get_rejection(scope)):
            await build_problem_response(*rejection)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)


def _get_security_headers(scope: Scope) -> dict[str, str]:
    # HSTS applies to every port of a host, so on localhost it would force TLS on unrelated servers.
    is_localhost = Headers(scope=scope).get("host", "").partition(":")[0] == "localhost"
    return (
        _SECURITY_HEADERS | _HSTS_HEADERS
        if scope["scheme"] == "https" and not is_localhost
        else _SECURITY_HEADERS
    )


def _get_rejection(scope: Scope) -> tuple[int, str] | None:
    """Return the status code and detail with which to reject the request, or None to accept it."""
    if scope["method"] in ("GET", "HEAD"):
        return None
    headers, path = Headers(scope=scope), scope["path"]
    if _is_cross_site(scope):
        return 403, "This request does not come from a page of this workstation"
    if "transfer-encoding" in headers:
        return 411, "Send the body with a Content-Length"
    max_body_bytes = _MAX_BODY_BYTES_BY_PATH.get(path, MAX_BODY_BYTES)
    if int(headers.get("content-length", 0)) > max_body_bytes:
        return 413, f"A body may have {max_body_bytes:,} bytes at most"
    return None


def _is_cross_site(scope: Scope) -> bool:
    """Check the Origin header, which browsers set on every POST and WebSocket and scripts cannot forge."""
    headers = Headers(scope=scope)
    origin = headers.get("origin")
    if origin is None:
        # API clients send no Origin. A request that is authenticated by the cookie must send one.
        scheme, _, key = headers.get("authorization", "").partition(" ")
        has_key = scheme.lower() == "bearer" and bool(key.strip())
        return SESSION_COOKIE_NAME in headers.get("cookie", "") and not has_key
    scheme, _, host = origin.partition("://")
    is_downgraded = scheme != "https" and scope["scheme"] in ("https", "wss")
    return is_downgraded or host != headers.get("host")
