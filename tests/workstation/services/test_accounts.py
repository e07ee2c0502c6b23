"""Users, passwords, login sessions and login throttling."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from starlette.websockets import WebSocketDisconnect

from shared.errors import UserError
from tests.support.messages import get_time_at
from tests.support.workstation import (
    USER_PASSWORD,
    WorkstationFixture,
    assert_success,
    on_both_databases,
    on_sqlite,
)
from workstation.server.accounts import (
    INITIAL_PASSWORD_FILENAME,
    add_user,
    create_key,
    ensure_initial_credentials,
    reset_password,
    revoke_user_sessions,
)
from workstation.services.accounts import login


def post_login(site, name="Ana", password=USER_PASSWORD):
    return site.create_browser_client().post("/sign-in", data={"name": name, "password": password})


def test_initial_credentials_are_returned_until_password_changes(settings):
    initial_credentials = ensure_initial_credentials(settings)
    password_path = settings.data_dir / INITIAL_PASSWORD_FILENAME
    assert os.name != "posix" or password_path.stat().st_mode & 0o077 == 0
    site = WorkstationFixture(settings)
    assert post_login(site, initial_credentials.name, initial_credentials.password).status_code == 303
    assert ensure_initial_credentials(settings) == initial_credentials

    new_credentials = reset_password(settings, name="admin")
    assert ensure_initial_credentials(settings) is None
    assert not password_path.exists()
    assert post_login(site, "admin", initial_credentials.password).status_code == 401
    assert post_login(site, "admin", new_credentials.password).status_code == 303


def test_initial_credentials_are_not_created_if_administrator_exists(settings):
    add_user(settings, name="Ana", role="administrator")
    assert ensure_initial_credentials(settings) is None


def test_api_key_created_before_first_start_authenticates(settings):
    key = create_key(settings, name="Pager", role="integrator")
    response = (
        WorkstationFixture(settings)
        .create_browser_client()
        .get("/api/v1/alarms", headers={"Authorization": f"Bearer {key}"})
    )
    assert response.status_code == 200


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"name": " ANA "}, "already a user"),
        ({"name": "a\nb"}, "printable"),
        ({"role": "root"}, "Unknown role 'root'"),
        ({"password": "short"}, "10 to 256"),
    ],
)
def test_add_user_rejects_invalid_field_with_reason(settings, overrides, expected_message):
    add_user(settings, name="Ana", role="operator")
    with pytest.raises(UserError, match=expected_message):
        add_user(settings, **{"name": "Bo", "role": "operator"} | overrides)


@on_sqlite
def test_secrets_are_not_stored_or_echoed(site):
    browser = site.create_logged_in_client()
    secrets = [
        USER_PASSWORD,
        browser.cookies["skypicket_sign_in"],
        site.api.headers["authorization"].split()[1],
    ]
    assert USER_PASSWORD not in post_login(site, name="Nobody").text
    post_login(site, name=USER_PASSWORD)
    database_bytes = b"".join(file.read_bytes() for file in site.settings.data_dir.glob("workstation.db*"))
    assert b"$argon2id$" in database_bytes
    assert [secret for secret in secrets if secret.encode() in database_bytes] == []


def test_failed_logins_throttle_one_username_for_one_minute(site):
    site.create_logged_in_client(name="Ana")
    site.create_logged_in_client(name="Bo")
    assert [post_login(site, password="wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert post_login(site, "ANA").status_code == 429
    assert post_login(site, "Bo").status_code == 303
    site.now = get_time_at(61)
    assert post_login(site).status_code == 303


def test_failed_logins_across_usernames_throttle_address(site):
    assert [post_login(site, f"name {index}").status_code for index in range(21)] == [401] * 20 + [429]


def test_login_session_expires_only_after_idle_timeout(site):
    browser = site.create_logged_in_client()
    for _ in range(3):
        site.now += timedelta(days=6)
        assert browser.post("/sign-in/keep-alive").status_code == 204
    site.now += timedelta(days=8)
    assert browser.get("/").headers["location"] == "/sign-in"


def test_logout_closes_open_websocket(site):
    browser = site.create_logged_in_client()
    with browser.websocket_connect("/live") as socket:
        socket.receive_json()
        browser.post("/sign-out")
        with pytest.raises(WebSocketDisconnect) as disconnect:
            for _ in range(30):
                socket.receive_json()
    assert disconnect.value.code == 4401


def test_password_change_requires_current_password_and_revokes_session(site):
    browser = site.create_logged_in_client("operator")
    assert browser.post("/password", data={"current": "wrong", "new": "another long one"}).status_code == 400
    assert (
        browser.post("/password", data={"current": USER_PASSWORD, "new": "another long one"}).status_code
        == 200
    )
    assert browser.get("/").status_code == 303
    assert post_login(site, password="another long one").status_code == 303


def test_administrator_creates_user(site):
    browser = site.create_logged_in_client()
    user_fields = {"name": "Zoë <b>", "role": "operator"}
    password = assert_success(browser.post("/api/v1/people", json=user_fields))["secret"]
    assert "Zoë &lt;b&gt;" in browser.get("/people").text
    assert post_login(site, "zoë <b>", password).status_code == 303
    assert "already a user" in browser.post("/api/v1/people", json=user_fields).text
    assert password not in browser.get("/audit").text


def test_last_administrator_is_protected_and_deleted_user_is_logged_out(site):
    ana_client, bo_client = site.create_logged_in_client(), site.create_logged_in_client("operator", "Bo")
    assert "only administrator" in ana_client.delete("/api/v1/people/1").text
    assert "only administrator" in ana_client.patch("/api/v1/people/1", json={"role": "operator"}).text
    assert_success(ana_client.patch("/api/v1/people/2", json={"role": "administrator"}))
    assert_success(bo_client.delete("/api/v1/people/1"))
    assert ana_client.get("/").status_code == 303


@on_both_databases
def test_concurrent_failed_logins_share_limit_across_workstations(site):
    site.create_logged_in_client()
    other_site = WorkstationFixture(site.settings)
    with ThreadPoolExecutor(6) as pool:
        status_codes = pool.map(
            lambda workstation: post_login(workstation, password="wrong").status_code, [site, other_site] * 6
        )
    assert sorted(status_codes) == [401] * 5 + [429] * 7
    other_site.database.close()


def test_login_fails_if_password_is_reset_during_verification(site, monkeypatch):
    site.create_logged_in_client()
    monkeypatch.setattr(login, "verify_password", lambda *_: reset_password(site.settings, name="Ana"))
    assert post_login(site).status_code == 401


def test_user_manages_own_login_sessions_and_administrator_manages_all(site):
    ana_client = site.create_logged_in_client()
    bo_client = site.create_logged_in_client("operator", "Bo")
    bo_phone_client = site.create_browser_client()
    phone_headers = {"User-Agent": "Mozilla/5.0 (Linux; Android 14) Chrome/130.0 Mobile Safari/537.36"}
    bo_phone_client.post("/sign-in", data={"name": "Bo", "password": USER_PASSWORD}, headers=phone_headers)
    own_sessions = assert_success(bo_client.get("/api/v1/sign-ins"))["items"]
    assert [(login_session["browser"], login_session["current"]) for login_session in own_sessions] == [
        ("Chrome on Android", False),
        (None, True),
    ]
    assert "Chrome on Android" in bo_client.get("/password").text
    assert [
        login_session["person"]
        for login_session in assert_success(ana_client.get("/api/v1/sign-ins"))["items"]
    ] == [
        "Bo",
        "Bo",
        "Ana",
    ]
    assert bo_client.delete("/api/v1/sign-ins/1").status_code == 404
    with bo_phone_client.websocket_connect("/live") as socket:
        socket.receive_json()
        assert_success(bo_client.delete(f"/api/v1/sign-ins/{own_sessions[0]['id']}"))
        with pytest.raises(WebSocketDisconnect):
            for _ in range(30):
                socket.receive_json()
    assert_success(ana_client.delete(f"/api/v1/sign-ins/{own_sessions[1]['id']}"))
    assert [client.get("/").status_code for client in (ana_client, bo_client, bo_phone_client)] == [
        200,
        303,
        303,
    ]
    revoke_user_sessions(site.settings, name="ana")
    assert ana_client.get("/").status_code == 303


def test_deleted_user_id_is_not_reused(site):
    ana_client = site.create_logged_in_client()
    assert_success(ana_client.post("/api/v1/people", json={"name": "Bo", "role": "operator"}))
    assert_success(ana_client.delete("/api/v1/people/2"))
    assert_success(ana_client.post("/api/v1/people", json={"name": "Cy", "role": "operator"}))
    assert ana_client.delete("/api/v1/people/2").status_code == 404
