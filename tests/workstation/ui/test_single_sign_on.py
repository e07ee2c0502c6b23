"""Tests of single sign-on against an OpenID Connect provider on loopback."""

import logging
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from sqlalchemy import delete

from tests.support.browser import click_button, follow_links, get_base_url
from tests.support.full_disk import simulate_full_disk
from tests.support.identity_provider import IdentityProviderServer
from tests.support.messages import get_time_at, make_event
from tests.support.outputs import HttpReceiver
from tests.support.workstation import assert_success, on_postgresql
from workstation.db.models.accounts import User
from workstation.db.models.single_sign_on import IdentityProvider
from workstation.services.accounts import openid_connect
from workstation.services.accounts.unstored_logins import store_unstored_logins
from workstation.services.accounts.users import get_user_by_name_or_raise
from workstation.services.backup.credentials import reset_restored_credentials
from workstation.ui import single_sign_on
from workstation.workers.single_sign_on import ProviderCheckWorker

API_PATH = "/api/v1/single-sign-on"


@pytest.fixture(scope="module")
def shared_provider():
    with closing(IdentityProviderServer()) as provider:
        yield provider


@pytest.fixture
def provider(shared_provider, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # For the provider, which has no TLS.
    shared_provider.is_down, shared_provider.edit_response = False, lambda path, document: None
    shared_provider.set_user("u1", preferred_username="Kim", groups=["staff", "guards"])
    return shared_provider


class SingleSignOnDriver:
    """A site that is configured for `provider`, with a local administrator."""

    def __init__(self, site, provider):
        self.site, self.provider = site, provider
        self.administrator = site.create_logged_in_client()
        self.settings = provider.register_client("http://testserver")
        self.save_settings()

    def save_settings(self, **changes):
        return assert_success(self.administrator.put(API_PATH, json=self.settings | changes))

    def start_login(self, query="", **form):
        """Return a new browser, and the callback URL that the provider gives it."""
        browser = self.site.create_browser_client()
        authorization_url = browser.get(f"/sign-in/sso{query}").headers["location"]
        return browser, self.provider.authorize(authorization_url, **(form or {"sub": "u1"}))

    def log_in(self, subject="u1"):
        browser, callback_url = self.start_login(sub=subject)
        return browser, browser.get(callback_url)

    def run_test(self):
        return assert_success(self.administrator.post(f"{API_PATH}/test"))["problem"]

    def get_roles(self):
        return {
            user["name"]: user["role"] for user in self.administrator.get("/api/v1/people").json()["items"]
        }


@pytest.fixture
def sso(site, provider, caplog):
    caplog.set_level(logging.DEBUG, "workstation")
    driver = SingleSignOnDriver(site, provider)
    yield driver
    pages = [
        driver.administrator.get(path).text for path in ("/single-sign-on", API_PATH, "/audit", "/sign-in")
    ]
    assert driver.settings["client_secret"] not in "".join([*pages, caplog.text])


def is_signed_in(browser):
    return browser.get("/api/v1/alarms").status_code == 200


def test_login_creates_user_and_returns_to_requested_page(site, sso):
    assert (
        "http://testserver/sign-in/sso?next=%2Fhistory"
        in site.create_browser_client().get("/sign-in?next=/history").text
    )
    browser, callback_url = sso.start_login("?next=/history")
    assert browser.get(callback_url).headers["location"] == "/history"
    assert (is_signed_in(browser), sso.get_roles()["Kim"]) == (True, "operator")
    assert browser.get("/people").status_code == 403
    browser, callback_url = sso.start_login("?next=//elsewhere.invalid")
    assert browser.get(callback_url).headers["location"] == "/"


def test_role_follows_groups_at_each_login(sso, provider):
    first_browser, _ = sso.log_in()
    provider.set_user("u1", preferred_username="Renamed", groups=["guards", "security-admins"])
    sso.log_in()
    assert sso.get_roles() == {"Ana": "administrator", "Kim": "administrator"}
    [entry] = [entry for entry in sso.site.list_items("audit") if entry["action"] == "user.role_changed"]
    assert "operator" in str(entry["changes"])
    provider.set_user("u1", groups=["staff"])
    browser, response = sso.log_in()
    assert (response.status_code, is_signed_in(browser), is_signed_in(first_browser)) == (403, False, False)


def test_user_without_mapped_group_gets_no_account(sso, provider):
    for claims in ({}, {"groups": []}, {"groups": "guards2"}, {"groups": {"guards": 1}}):
        provider.set_user("u2", preferred_username="Lee", **claims)
        assert "groups has a role here" in sso.log_in("u2")[1].text, claims
    assert list(sso.get_roles()) == ["Ana"]
    assert "groups: guards2" in sso.administrator.get("/audit").text


def test_nested_and_url_claims_are_read(sso, provider):
    for subject, claim, claims in (
        ("lee", "realm_access.roles", {"realm_access": {"roles": ["guards"]}}),
        ("max", "https://site.example/groups", {"https://site.example/groups": "guards"}),
    ):
        sso.save_settings(groups_claim=claim)
        provider.set_user(subject, email=f"{subject}@site.example", **claims)
        sso.log_in(subject)
        assert sso.get_roles()[f"{subject}@site.example"] == "operator"


def test_groups_are_read_from_userinfo_if_id_token_lacks_them(sso, provider):
    provider.set_user("u2", preferred_username="Lee")
    provider.edit_response = lambda path, document: path == "/userinfo" and document.update(groups=["guards"])
    assert is_signed_in(sso.log_in("u2")[0])


def test_matching_name_or_email_takes_over_no_account(sso, provider):
    provider.set_user("u1", email="kim@site.example", groups=["security-admins"])
    sso.log_in()
    for claims in ({"preferred_username": "ANA"}, {"email": "kim@site.example"}):
        provider.set_user("u2", groups=["guards"], **claims)
        browser, response = sso.log_in("u2")
        assert (is_signed_in(browser), "already a user named" in response.text) == (False, True)
    assert sso.get_roles() == {"Ana": "administrator", "kim@site.example": "administrator"}
    assert [entry["action"] for entry in sso.site.list_items("audit")].count("user.sign_in_refused") == 2


@on_postgresql
def test_only_unchanged_account_signs_in_while_database_refuses_writes(site, sso, provider):
    assert is_signed_in(sso.log_in()[0])
    with simulate_full_disk(site):
        browser, _ = sso.log_in()
        assert is_signed_in(browser)
        for subject, group in (("u2", "guards"), ("u1", "security-admins")):
            provider.set_user(subject, groups=[group])
            other_browser, response = sso.log_in(subject)
            assert (is_signed_in(other_browser), "refuses writes" in response.text) == (False, True)
    store_unstored_logins(site.database)
    assert (is_signed_in(browser), sso.get_roles()) == (True, {"Ana": "administrator", "Kim": "operator"})


def test_one_address_cannot_exhaust_rate_limit_of_others(site, sso, monkeypatch):
    monkeypatch.setattr(single_sign_on, "MAX_REQUESTS_PER_MINUTE", 2)
    monkeypatch.setattr(single_sign_on, "MAX_REQUESTS_PER_MINUTE_PER_ADDRESS", 1)
    monkeypatch.setattr(single_sign_on, "ADDRESS_BUCKET_COUNT", 2**60)
    browser = site.create_browser_client()
    assert [browser.get("/sign-in/sso").status_code for _ in range(3)] == [303, 502, 502]
    other_browser = TestClient(site.app, client=("192.0.2.7", 1), follow_redirects=False)
    assert other_browser.get("/sign-in/sso").status_code == 303


def test_disabled_user_cannot_sign_in(site, sso):
    sso.log_in()
    with site.database.begin_write_transaction() as session:
        get_user_by_name_or_raise(session, "Kim").is_disabled = True
    browser, response = sso.log_in()
    assert (is_signed_in(browser), "account is disabled" in response.text) == (False, True)


def test_user_stays_disabled_after_restore_of_backup_without_their_account(site, sso):
    sso.log_in()
    assert_success(sso.administrator.patch("/api/v1/people/2", json={"disabled": True}))
    with site.database.begin_write_transaction() as session:
        session.execute(delete(User).filter_by(name="Kim"))  # Like a restore, it bypasses the ORM events.
    assert "account is disabled" in sso.log_in()[1].text
    assert_success(sso.administrator.delete("/api/v1/people/3"))
    assert is_signed_in(sso.log_in()[0])


def test_restore_does_not_revive_replaced_settings(site, sso):
    with site.database.open_read_session() as session:
        old_uid = session.query(IdentityProvider).one().uid
    sso.save_settings(operator_groups=[])
    with site.database.begin_write_transaction() as session:
        reset_restored_credentials(session, data_dir=site.settings.data_dir, now=site.now)
        session.query(IdentityProvider).one().uid = old_uid
        reset_restored_credentials(session, data_dir=site.settings.data_dir, now=site.now)
        assert session.query(IdentityProvider).all() == []


def test_callback_is_valid_once_and_only_in_its_browser(site, sso):
    browser, callback_url = sso.start_login()
    other_browser, _ = sso.start_login()
    for client in (site.create_browser_client(), other_browser):
        assert (client.get(callback_url).status_code, is_signed_in(client)) == (403, False)
    other_browser.cookies = browser.cookies
    assert browser.get(callback_url).status_code == 303
    assert (other_browser.get(callback_url).status_code, is_signed_in(other_browser)) == (502, False)


def test_denied_login_shows_cause(sso):
    browser, callback_url = sso.start_login(action="deny")
    assert "access_denied" in browser.get(callback_url).text


def test_id_token_of_another_login_or_key_is_rejected(sso, provider):
    id_tokens = []
    provider.edit_response = lambda path, document: id_tokens.append(document.get("id_token"))
    sso.log_in()
    old_token = next(filter(None, id_tokens))
    for edit_token in (lambda _: old_token, lambda token: token[:-8] + "A" * 8):
        provider.edit_response = lambda path, document, edit_token=edit_token: (
            path == "/oauth2/token" and document.update(id_token=edit_token(document["id_token"]))
        )
        browser, response = sso.log_in()
        assert (is_signed_in(browser), "ID token is invalid" in response.text) == (False, True)


def test_external_user_has_no_password_and_is_not_last_administrator(sso, provider):
    provider.set_user("u1", preferred_username="Kim", groups=["security-admins"])
    browser, _ = sso.log_in()
    responses = [
        browser.post("/api/v1/people/2/password"),
        browser.patch("/api/v1/people/2", json={"role": "operator"}),
        browser.post("/api/v1/second-factor"),
        browser.delete("/api/v1/people/1"),
    ]
    assert [response.status_code for response in responses] == [409] * 4
    assert "Change password" not in browser.get("/password").text


def test_changed_settings_apply_to_open_sessions(sso):
    browser, _ = sso.log_in()
    sso.save_settings(client_secret=None, operator_groups=[], integrator_groups=["staff"])
    assert (is_signed_in(browser), sso.get_roles()["Kim"], sso.run_test()) == (True, "integrator", None)
    sso.save_settings(operator_groups=[])
    assert not is_signed_in(browser)
    sso.save_settings()
    browser, _ = sso.log_in()
    assert_success(sso.administrator.delete(API_PATH))
    assert (is_signed_in(browser), is_signed_in(sso.administrator)) == (False, True)


def test_outage_raises_fault_and_affects_neither_open_pages_nor_local_accounts(site, sso, provider):
    browser, _ = sso.log_in()
    worker, provider.is_down = ProviderCheckWorker(site.database, lambda: site.now, print), True
    worker.run_once()
    site.advance_clock_to(get_time_at(60))
    alarm = site.get_alarm()
    assert (alarm["kind"], alarm["component"], alarm["reason"][:8]) == (
        "sign_on_failing",
        "Site login",
        "HTTP 503",
    )
    assert "Local accounts still work" in site.create_browser_client().get("/sign-in/sso").text
    assert is_signed_in(site.create_logged_in_client(name="Local"))
    site.replay_events(make_event(7200, camera="Laundry roof"))
    assert_success(browser.post("/sign-in/keep-alive"))
    with browser.websocket_connect("/live") as socket:
        assert "Laundry roof" in socket.receive_text()
    provider.is_down = False
    worker.run_once()
    site.advance_clock_to(get_time_at(7201))
    assert site.get_alarm()["state"] == "cleared"


def test_test_names_cause_and_raises_no_fault(site, sso, provider, monkeypatch):
    assert sso.run_test() is None
    with HttpReceiver() as other_server:
        for changes, expected_problem in (
            ({"client_secret": "incorrect"}, "rejects the client id"),
            ({"client_auth_method": "client_secret_post"}, "rejects the client id"),
            ({"issuer": f"{provider.issuer}/realm"}, "HTTP 404"),
            ({"issuer": other_server.url}, "not from an OpenID Connect provider"),
        ):
            sso.save_settings(**changes)
            assert expected_problem in sso.run_test()
        with monkeypatch.context() as patch:
            patch.setattr(openid_connect, "PROVIDER_TIMEOUT_SECONDS", 0.2)
            other_server.default_response = "trickle"
            assert sso.run_test() == "No response within 0.2 s"
    assert "Connection refused" in sso.run_test()
    sso.save_settings()
    provider.edit_response = lambda path, document: document.update(issuer="https://other.invalid")
    assert "names another issuer" in sso.run_test()
    site.advance_clock_to(get_time_at(3600))
    assert site.list_items("alarms") == []


def test_stored_secret_is_not_sent_to_another_issuer(site, sso, provider):
    sso.save_settings(client_secret=None, issuer=f"{provider.issuer}/other")
    with site.database.open_read_session() as session:
        assert session.query(IdentityProvider).one().client_secret == ""


def test_invalid_settings_are_rejected(sso):
    for changes in ({"issuer": "http://login.invalid"}, {"ca": "text"}, {"client_id": ""}):
        assert sso.administrator.put(API_PATH, json=sso.settings | changes).status_code in (400, 422), changes


def test_administrator_configures_provider_and_user_signs_in(open_user_page, settings_with_broker, provider):
    settings = provider.register_client(get_base_url(settings_with_broker))
    page = open_user_page("administrator", "Ana")
    follow_links(page, "Admin", "Single sign-on")
    for label, value in (
        ("Name on the sign-in page", "Site login"),
        ("Issuer URL", provider.issuer),
        ("Client id", settings["client_id"]),
        ("Client secret", settings["client_secret"]),
        ("Operator groups", "night shift\nguards\n"),
    ):
        page.get_by_label(label).fill(value)
    click_button(page, "Save")
    click_button(page, "Test")
    expect(page.locator("#provider-status")).to_contain_text("Operational")
    click_button(page, "Sign out")
    follow_links(page, "Sign in with Site login")
    page.get_by_label("Subject").fill("u1")
    click_button(page, "Authorize")
    expect(page.locator(".account")).to_contain_text("Kim")
