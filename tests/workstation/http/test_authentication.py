"""Authentication, roles, scopes and cross-site request checks, on every route."""

import re

import pytest
from fastapi import routing
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from tests.support.messages import make_event
from tests.support.workstation import USER_PASSWORD, create_scoped_key_client
from workstation.server.accounts import revoke_key
from workstation.server.openapi import SWAGGER_UI_PATH
from workstation.ui.rendering import STATIC_URL_PREFIX

PUBLIC_PATHS = {
    "/sign-in",
    "/sign-in/code",
    "/sign-in/sso",
    "/sign-in/sso/callback",
    "/healthz",
    "/metrics",
    "/openapi.json",
    "/docs",
    SWAGGER_UI_PATH,
    STATIC_URL_PREFIX,
}
ADMINISTRATOR_READ_PATHS = (
    *("/people", "/keys", "/nodes", "/site", "/audit", "/outputs"),
    *("/api/v1/people", "/api/v1/keys", "/api/v1/outputs", "/api/v1/data-set.zip"),
    *("/receivers", "/api/v1/receivers"),
    *("/models", "/discover", "/cameras/add", "/cameras/1/edit", "/api/v1/cameras/1/connection"),
    *("/credentials", "/api/v1/unconfirmed-credentials", "/single-sign-on", "/api/v1/single-sign-on"),
)
ACCOUNT_PATHS = (
    "/api/v1/people",
    "/api/v1/keys",
    "/api/v1/sign-ins",
    "/api/v1/unconfirmed-credentials",
    "/api/v1/single-sign-on",
    "/api/v1/second-factor",
)
ANY_ROLE_WRITE_PATHS = {
    "/password",
    "/sign-in/password",
    "/sign-in/keep-alive",
    "/sign-out",
    *(f"/api/v1/second-factor{action}" for action in ("", "/confirm", "/remove")),
    "/api/v1/sign-ins/99",
}
OPERATOR_WRITE_PATHS = {"/api/v1/alarms/1/notes", "/api/v1/cameras/1/ptz", "/api/v1/cameras/1/recordings"}
ACKNOWLEDGE_PATH = "/api/v1/alarms/1/acknowledge"


def fill_path_parameters(path):
    """Substitute ids into `path`. Account paths get an unused id, so that the test cannot revoke its own
    access.
    """
    return re.sub(
        r"{[\w:]+}", "99" if path.startswith(ACCOUNT_PATHS) else "1", path.replace("{format}", "csv")
    )


def list_protected_routes(app):
    """Return the method and path of every route outside `PUBLIC_PATHS`, so that new routes are tested too."""
    # Newer versions of FastAPI keep included routers nested.
    routes = getattr(routing, "iter_route_contexts", iter)(app.routes)
    protected_routes = {
        (method, fill_path_parameters(route.path))
        for route in routes
        if route.path not in PUBLIC_PATHS
        for method in getattr(route, "methods", None) or ["SOCKET"]
    }
    assert protected_routes > {("SOCKET", "/live"), ("GET", "/api/v1/snapshots/1.jpg")}
    return sorted(protected_routes, key=lambda route: (route[1] == "/sign-out", route))


def get_forbidden_routes(role, app):
    """Return the routes that `role` may not use. Writes need an administrator unless listed above."""
    allowed_write_paths = ANY_ROLE_WRITE_PATHS | (OPERATOR_WRITE_PATHS if role == "operator" else set())
    return {
        f"{method} {path}"
        for method, path in list_protected_routes(app)
        if role != "administrator"
        and (
            path.startswith(ADMINISTRATOR_READ_PATHS)
            if method in ("GET", "SOCKET")
            else path not in allowed_write_paths
        )
    }


def is_rejected(client, method, path):
    if method == "SOCKET":
        try:
            with client.websocket_connect(path) as socket:
                return socket.receive_text() == "You are signed out"  # The video socket states its reason.
        except WebSocketDisconnect:
            return True
    response = client.request(method, path)
    assert response.status_code < 500
    is_login_redirect = (
        response.headers.get("location", "").partition("?")[0] == "/sign-in"
        and "set-cookie" not in response.headers
    )
    return response.status_code in (401, 403) or is_login_redirect


def collect_rejected_routes(site, client):
    site.replay_events(make_event(0))
    site.app_state.shutdown_event.set()  # Otherwise the feed never ends.
    return {
        f"{method} {path}"
        for method, path in list_protected_routes(site.app)
        if is_rejected(client, method, path)
    }


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer no"}, {"Cookie": "skypicket_sign_in=no"}])
def test_unauthenticated_client_is_rejected_on_every_protected_route(site, headers):
    client = site.create_browser_client()
    client.headers.update(headers)
    assert len(collect_rejected_routes(site, client)) == len(list_protected_routes(site.app))


@pytest.mark.parametrize("role", ["operator", "integrator", "administrator"])
def test_user_can_access_exactly_the_routes_of_the_role(site, role):
    assert collect_rejected_routes(site, site.create_logged_in_client(role)) == get_forbidden_routes(
        role, site.app
    )


@pytest.mark.parametrize("role", ["operator", "integrator", "administrator"])
def test_api_key_cannot_access_pages_or_accounts(site, role):
    session_only_routes = {
        f"{method} {path}"
        for method, path in list_protected_routes(site.app)
        if path.startswith(ACCOUNT_PATHS) or not path.startswith("/api/")
    }
    assert collect_rejected_routes(
        site, site.create_key_client(role)
    ) == session_only_routes | get_forbidden_routes(role, site.app)


def test_api_key_is_limited_to_its_scopes(site):
    client = create_scoped_key_client(site, "administrator", scopes=["cameras:read", "suppressions:write"])
    routes = {f"{method} {path}" for method, path in list_protected_routes(site.app)}
    accessible_routes = routes - collect_rejected_routes(site, client)
    assert {
        "GET /api/v1/areas",
        "GET /api/v1/suppressions",
        "DELETE /api/v1/suppressions/1",
    } < accessible_routes
    for route in accessible_routes:
        assert re.match(r"GET /api/v1/(cameras|areas|metrics|ptz)|\w+ /api/v1/suppressions", route)


@pytest.mark.parametrize("role", ["operator", "integrator"])
def test_scope_does_not_extend_role_of_api_key(site, role):
    rejected_routes = collect_rejected_routes(
        site, create_scoped_key_client(site, role, scopes=["accounts:write"])
    )
    assert rejected_routes >= get_forbidden_routes(role, site.app) | {
        "GET /api/v1/sign-ins",
        "DELETE /api/v1/sign-ins/99",
    }


def test_operators_acknowledge_policy_grants_only_acknowledge_and_close_routes(site):
    site.set_policy(operators_acknowledge=True)
    granted_routes = {
        f"POST /api/v1/alarms/{path}" for path in ("1/acknowledge", "acknowledge", "1/close", "close")
    }
    assert (
        collect_rejected_routes(site, site.create_logged_in_client("operator"))
        == get_forbidden_routes("operator", site.app) - granted_routes
    )
    assert site.create_key_client("integrator").post(ACKNOWLEDGE_PATH).status_code == 403


def test_revoked_api_key_is_rejected(site):
    revoke_key(site.settings, name="Control room")
    assert site.api.get("/api/v1/alarms").status_code == 401


def test_only_administrators_see_account_entries_in_the_audit_log(site):
    site.replay_events(make_event(0))
    site.create_logged_in_client().post(ACKNOWLEDGE_PATH)
    entries = site.create_key_client("operator").get("/api/v1/audit").json()["items"]
    assert [(entry["actor"], entry["action"]) for entry in entries] == [("Ana", "alarm.acknowledged")]
    assert len(site.list_items("audit", action="user.signed_in", actor="Ana")) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://testserver:81"},
        {"Origin": "null"},
        {},
        {"Authorization": "Basic eDp5"},
        {"Authorization": "Bearer "},
    ],
    ids=["another port", "null origin", "no origin", "proxy basic authentication", "an empty key"],
)
def test_session_cookie_is_rejected_on_cross_site_writes(site, headers):
    site.replay_events(make_event(0))
    cross_site_client = TestClient(
        site.app, headers=headers, cookies=site.create_logged_in_client().cookies, follow_redirects=False
    )
    for method, path in list_protected_routes(site.app):
        assert method == "GET" or is_rejected(cross_site_client, method, path), path


def test_basic_authorization_header_does_not_override_session_cookie(site):
    assert (
        site.create_logged_in_client()
        .get("/api/v1/alarms", headers={"Authorization": "Basic eDp5"})
        .status_code
        == 200
    )


def test_cross_site_login_is_rejected(site):
    site.create_logged_in_client()
    form = {"name": "Ana", "password": USER_PASSWORD}
    assert (
        site.create_browser_client().post("/sign-in", data=form, headers={"Origin": "null"}).status_code
        == 403
    )


def test_content_security_policy_forbids_inline_and_external_scripts(site):
    policy = site.create_browser_client().get("/sign-in").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy


def test_https_sets_secure_cookie_and_hsts(site):
    site.create_logged_in_client()
    form = {"name": "Ana", "password": USER_PASSWORD}
    browser = TestClient(site.app, base_url="https://testserver", follow_redirects=False)
    assert browser.post("/sign-in", data=form, headers={"Origin": "http://testserver"}).status_code == 403
    headers = browser.post("/sign-in", data=form, headers={"Origin": "https://testserver"}).headers
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(headers["set-cookie"].split("; "))
    assert headers["strict-transport-security"].startswith("max-age=")
    assert "strict-transport-security" not in browser.get("https://localhost:8080/sign-in").headers
