"""Tests of the TOTP second factor."""

import pytest

from tests.support.full_disk import simulate_full_disk
from tests.support.messages import get_time_at
from tests.support.second_factor import API_PATH, EnrolledUser, compute_code
from tests.support.workstation import USER_PASSWORD, assert_success, on_postgresql
from workstation.db.encrypted_columns import require_column_key
from workstation.db.models.accounts import SecondFactor
from workstation.db.models.audit import AuditEntry
from workstation.db.secret_key import SecretKeyError
from workstation.server.accounts import reset_password
from workstation.services.accounts.unstored_logins import store_unstored_logins
from workstation.services.backup.credentials import REVOCATION_KEPT_ACTION, reset_restored_credentials


@pytest.fixture
def user(site):
    return EnrolledUser(site)


def test_login_needs_code_and_accepts_it_once(site, user):
    browser, form = user.submit_password()
    assert (form.status_code, list(browser.cookies)) == (200, [])
    assert user.submit_code(browser, form, "wrong").status_code == 401
    assert user.submit_code(browser, form).headers["location"] == "/history"
    assert_success(browser.get("/api/v1/alarms"))
    assert "used already" in user.submit_code(*user.submit_password()).text
    assert user.key not in browser.get("/password").text


def test_clock_may_differ_by_one_step(site, user):
    site.now = get_time_at(600)
    for offset_seconds, expected_status in ((-60, 401), (60, 401), (-30, 303), (30, 303)):
        code = compute_code(user.key, get_time_at(600 + offset_seconds))
        response = user.submit_code(*user.submit_password(), f"{code[:3]} {code[3:]}")
        assert response.status_code == expected_status, offset_seconds


def test_code_needs_recent_proof_of_password(site, user):
    assert "challenge" not in user.submit_password("incorrect")[1].text
    browser, form = user.submit_password()
    fields = {"name": "Ana", "challenge": "9999999999.00", "code": compute_code(user.key, site.now)}
    assert browser.post("/sign-in/code", data=fields).status_code == 401
    site.now = get_time_at(361)
    assert "expired" in user.submit_code(browser, form).text


def test_wrong_codes_delay_further_attempts(site, user):
    browser, form = user.submit_password()
    for _ in range(5):
        user.submit_code(browser, form, "wrong")
    assert "Wait 1 min" in user.submit_code(*user.submit_password()).text
    site.now = get_time_at(121)
    user.submit_code(browser, form, "wrong")
    assert "Wait 2 min" in user.submit_code(browser, form).text
    site.now = get_time_at(242)
    assert user.submit_code(browser, form).status_code == 303


@on_postgresql
def test_code_is_required_limited_and_used_once_while_database_refuses_writes(site, user):
    with simulate_full_disk(site):
        browser, form = user.submit_password()
        assert (form.status_code, browser.get("/").status_code) == (200, 303)
        for _ in range(5):
            assert "incorrect" in user.submit_code(browser, form, "wrong").text
        assert "Wait 1 min" in user.submit_code(browser, form).text
        site.now = get_time_at(121)
        assert user.submit_code(browser, form).headers["location"] == "/history"
        assert_success(browser.get("/api/v1/alarms"))
        assert "used already" in user.submit_code(*user.submit_password()).text
    assert "used already" in user.submit_code(*user.submit_password()).text
    assert_success(browser.get("/api/v1/alarms"))
    actions = [entry["action"] for entry in site.list_items("audit")]
    assert (actions.count("user.signed_in"), actions.count("user.sign_in_failed")) == (2, 7)
    site.now = get_time_at(181)
    assert user.submit_code(*user.submit_password()).status_code == 303


@on_postgresql
def test_enrollment_revokes_unstored_session(site, user):
    user.remove_second_factor()
    with simulate_full_disk(site):
        browser, response = user.submit_password()
    assert (response.status_code, browser.get("/").status_code) == (303, 200)
    user.enroll()
    assert browser.get("/").status_code == 303
    store_unstored_logins(site.database)
    assert browser.get("/").status_code == 303


def test_enrollment_needs_password_and_code_and_revokes_other_sessions(site):
    browser, other_browser = site.create_logged_in_client(), site.create_browser_client()
    enrollment = assert_success(browser.post(API_PATH))
    assert enrollment["uri"].startswith("otpauth://totp/Skypicket:Ana?")
    assert other_browser.post("/sign-in", data={"name": "Ana", "password": USER_PASSWORD}).status_code == 303
    body = {"password": USER_PASSWORD, "code": compute_code(enrollment["key"], site.now)}
    for changes in ({"password": "incorrect"}, {"code": "wrong"}):
        assert browser.post(f"{API_PATH}/confirm", json=body | changes).status_code == 400
    assert_success(browser.post(f"{API_PATH}/confirm", json=body))
    assert (browser.post(API_PATH).status_code, other_browser.post(API_PATH).status_code) == (409, 401)


def test_user_administrator_and_console_can_remove_second_factor(site, user):
    administrator = site.create_logged_in_client(name="Bo")
    assert user.browser.post(f"{API_PATH}/remove", json={"password": "incorrect"}).status_code == 400
    people = administrator.get("/api/v1/people").json()["items"]
    assert [person["has_second_factor"] for person in people] == [True, False]
    user.remove_second_factor()
    assert user.submit_password()[1].status_code == 303
    user.enroll()
    assert_success(administrator.delete("/api/v1/people/1/second-factor"))
    assert user.submit_password()[1].status_code == 303
    user.enroll()
    reset_password(site.settings, name="Ana", password=USER_PASSWORD)
    assert user.submit_password()[1].status_code == 303


def test_restore_keeps_only_the_latest_second_factor(site, user):
    def restore_factor(columns):
        """Return whether a restore keeps the factor `columns`, and the audit entries. Then roll back."""
        with site.database.open_writer_session() as session:
            session.query(SecondFactor).delete()
            session.add_all([SecondFactor(**columns)] if columns else [])
            reset_restored_credentials(session, data_dir=site.settings.data_dir, now=site.now)
            entries = session.query(AuditEntry).filter_by(action=REVOCATION_KEPT_ACTION)
            return bool(session.query(SecondFactor).count()), [entry.detail for entry in entries]

    with site.database.open_read_session() as session:
        factor = session.query(SecondFactor).one()
        backup = {
            name: getattr(factor, name) for name in ("user_id", "secret", "is_confirmed", "last_time_step")
        }
    assert restore_factor(backup) == (True, [])
    user.remove_second_factor()
    assert restore_factor(backup) == (False, ["User Ana: second factor removed"])
    user.enroll()
    for columns in (backup, None):
        assert restore_factor(columns) == (False, ["User Ana: must add their second factor again"])


def test_lost_secret_key_is_not_replaced(site, user):
    (site.settings.data_dir / "secret.key").unlink()
    with pytest.raises(SecretKeyError):
        require_column_key(site.database.read_engine, site.settings.data_dir)
