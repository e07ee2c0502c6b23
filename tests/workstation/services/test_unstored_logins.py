"""Tests of signing in while the database refuses every write."""

import pytest

from tests.support.full_disk import simulate_full_disk
from tests.support.messages import make_event
from tests.support.workstation import USER_PASSWORD, on_postgresql
from workstation.server.accounts import add_user, reset_password
from workstation.services.accounts.throttling import MAX_ATTEMPTS_PER_USERNAME
from workstation.services.accounts.unstored_logins import store_unstored_logins

pytestmark = on_postgresql


@pytest.fixture(autouse=True)
def user(site):
    add_user(site.settings, name="Ana", role="administrator", password=USER_PASSWORD)


def sign_in(browser, password=USER_PASSWORD):
    return browser.post("/sign-in", data={"name": "Ana", "password": password}).status_code


def test_user_signs_in_and_sees_unrecorded_alarm_and_the_session_is_stored_later(site):
    browser = site.create_browser_client()
    with simulate_full_disk(site):
        site.ingest_messages(make_event(0))
        assert sign_in(browser) == 303
        assert "Drone at Gate, not recorded" in browser.get("/").text
    store_unstored_logins(site.database)
    assert "user.signed_in" in [entry["action"] for entry in site.list_items("audit")]
    assert browser.get("/").status_code == 200
    token_cookies = dict(browser.cookies)
    browser.post("/sign-out")
    browser.cookies = token_cookies
    assert browser.get("/").status_code == 303


def test_attempts_are_still_limited(site):
    browser = site.create_browser_client()
    with simulate_full_disk(site):
        assert {sign_in(browser, "wrong") for _ in range(MAX_ATTEMPTS_PER_USERNAME)} == {401}
        assert sign_in(browser) == 429


def test_password_reset_ends_an_unstored_session(site):
    browser = site.create_browser_client()
    with simulate_full_disk(site):
        assert sign_in(browser) == 303
    reset_password(site.settings, name="Ana")
    assert browser.get("/").status_code == 303
    store_unstored_logins(site.database)
    assert browser.get("/").status_code == 303
