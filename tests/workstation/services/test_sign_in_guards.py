"""Tests of the forced change of the first password, sign-in floods, and the names of users and keys."""

import pytest
from fastapi.testclient import TestClient

from shared.errors import UserError
from tests.support.messages import make_event
from tests.support.workstation import USER_PASSWORD, assert_success
from workstation.server.accounts import (
    add_user,
    create_key,
    ensure_initial_credentials,
    reset_password,
    revoke_key,
)
from workstation.services.accounts import throttling
from workstation.ui import login


def open_browser(site, address="192.0.2.200"):
    headers = {"Origin": "http://testserver"}
    return TestClient(site.app, headers=headers, follow_redirects=False, client=(address, 50000))


def post_login(browser, name="Ana", password=USER_PASSWORD):
    return browser.post("/sign-in", data={"name": name, "password": password})


def test_first_password_authorises_only_its_replacement(site):
    password = ensure_initial_credentials(site.settings).password
    browser, other_browser = open_browser(site), open_browser(site)
    for client in (browser, other_browser):
        assert post_login(client, "admin", password).headers["location"] == "/sign-in/password"
    assert browser.get("/").status_code == 303
    assert browser.post("/api/v1/keys", json={"name": "Key", "role": "administrator"}).status_code == 401
    assert site.list_items("alarms") == []  # With an API key.
    assert "must differ" in browser.post("/sign-in/password", data={"new": password}).text
    assert browser.post("/sign-in/password", data={"new": "short"}).status_code == 400

    assert browser.post("/sign-in/password", data={"new": USER_PASSWORD}).headers["location"] == "/"
    assert browser.get("/").status_code == 200
    for client, location in ((browser, "/"), (other_browser, "/sign-in")):
        response = client.post("/sign-in/password", data={"new": "another long one"})
        assert response.headers["location"] == location
    assert post_login(open_browser(site), "admin").status_code == 303
    assert ensure_initial_credentials(site.settings) is None
    assert post_login(open_browser(site), "admin", password).status_code == 401


def test_session_from_before_the_requirement_stays_signed_in(site):
    password = ensure_initial_credentials(site.settings, require_change=False).password
    wall_display = open_browser(site)
    assert post_login(wall_display, "admin", password).headers["location"] == "/"
    ensure_initial_credentials(site.settings)
    assert wall_display.get("/").status_code == 200
    assert post_login(open_browser(site), "admin", password).headers["location"] == "/sign-in/password"


def test_password_reset_ends_the_requirement(site):
    ensure_initial_credentials(site.settings)
    password = reset_password(site.settings, name="admin").password
    assert post_login(open_browser(site), "admin", password).headers["location"] == "/"


def test_flood_from_five_addresses_does_not_block_a_sixth(site):
    add_user(site.settings, name="Ana", role="operator", password=USER_PASSWORD)
    for index in range(100):
        client = throttling.LoginClient(f"192.0.2.{index % 5}")
        assert throttling.try_record_login_attempt(
            site.database, client=client, name=str(index), now=site.now
        )
    assert [post_login(open_browser(site, "192.0.2.6"), "Bo").status_code for _ in range(3)] == [
        401,
        401,
        429,
    ]
    browser = open_browser(site)
    assert post_login(browser, password="mistyped").status_code == 401
    assert post_login(browser).status_code == 303


def test_browser_that_signed_in_before_is_not_locked_out_by_others(site, monkeypatch):
    monkeypatch.setattr(throttling, "MAX_TOTAL_ATTEMPTS", 5)
    add_user(site.settings, name="Bo", role="operator", password=USER_PASSWORD)
    browser = site.create_logged_in_client(name="Ana")
    browser.post("/sign-out")
    other_browser = site.create_browser_client()  # At the same address, as behind an untrusted proxy.
    assert [post_login(other_browser, password="wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert post_login(open_browser(site)).status_code == 429
    other_browser.cookies["skypicket_device"] = "1." + browser.cookies["skypicket_device"].partition(".")[2]
    assert post_login(other_browser).status_code == 429
    assert post_login(browser, "Bo").status_code == 429

    assert post_login(browser).status_code == 303
    assert browser.post("/password", data={"current": "wrong", "new": ""}).status_code == 400
    assert [post_login(browser, password="wrong").status_code for _ in range(6)] == [401] * 5 + [429]


@pytest.mark.parametrize("name", ["Ana", " ANA ", "\uff21na", "Command line"])
def test_api_key_cannot_take_name_of_user_or_console(site, name):
    add_user(site.settings, name="Ana", role="operator")
    with pytest.raises(UserError, match=r"already a user|reserved"):
        create_key(site.settings, name=name, role="operator")


def test_user_cannot_take_name_of_active_api_key(site):
    for _ in range(2):  # Rotation.
        create_key(site.settings, name="Pager", role="operator")
    with pytest.raises(UserError, match="already an API key named 'pager'"):
        add_user(site.settings, name="pager", role="operator")
    revoke_key(site.settings, name="Pager")
    add_user(site.settings, name="pager", role="operator")


def test_timeline_distinguishes_api_key_from_user(site):
    browser = site.create_logged_in_client()
    site.replay_events(make_event(0))
    site.post_json("alarms/1/notes", note="Checking")
    assert_success(browser.post("/api/v1/alarms/1/acknowledge"))
    entries = [entry for entry in site.list_items("alarms/1/timeline") if entry["by"]]
    assert {entry["by"]: entry["by_key"] for entry in entries} == {"Control room": True, "Ana": False}
    assert "by the API key <strong>Control room</strong>" in browser.get("/alarms/1").text


@pytest.mark.parametrize("path", ["/password", "/sign-in/password"])
def test_password_change_does_not_overwrite_concurrent_reset(site, monkeypatch, path):
    password, browser = ensure_initial_credentials(site.settings).password, open_browser(site)
    post_login(browser, "admin", password)
    if path == "/password":
        browser.post("/sign-in/password", data={"new": (password := USER_PASSWORD)})
    hash_password, reset_passwords = login.hash_password, []

    def reset_and_hash_password(new_password):
        reset_passwords.append(reset_password(site.settings, name="admin").password)
        return hash_password(new_password)

    monkeypatch.setattr(login, "hash_password", reset_and_hash_password)
    response = browser.post(path, data={"current": password, "new": "another long one"})
    assert post_login(open_browser(site), "admin", "another long one").status_code == 401
    assert post_login(open_browser(site), "admin", reset_passwords[0]).status_code == 303
    assert response.headers["Location"] == "/sign-in"
