"""Disabled users, operators who close alarms, and the audit log's values and search."""

import pytest
from sqlalchemy import update

from tests.support.messages import make_event
from tests.support.workstation import USER_PASSWORD, assert_success, on_both_databases
from workstation.db.models.accounts import User
from workstation.server.accounts import disable_user, ensure_initial_credentials
from workstation.services.backup.credentials import reset_restored_credentials


def test_disabled_user_loses_sessions_and_cannot_sign_in_until_enabled(site):
    administrator, operator = site.create_logged_in_client(), site.create_logged_in_client("operator", "Ben")
    credentials = {"name": "Ben", "password": USER_PASSWORD}
    user = assert_success(administrator.patch("/api/v1/people/2", json={"disabled": True}))
    assert (user["disabled"], user["role"]) == (True, "operator")
    assert operator.get("/api/v1/alarms").status_code == 401
    assert operator.post("/sign-in", data=credentials).status_code == 401
    disable_user(site.settings, name="Ben", is_disabled=False)
    assert operator.get("/api/v1/alarms").status_code == 401
    assert operator.post("/sign-in", data=credentials).status_code == 303


@pytest.mark.parametrize("states", [[True], [True, False], [True, False, True]])
def test_restore_keeps_the_last_disabled_state_despite_a_password_change(site, states):
    site.create_logged_in_client("operator", "Ben")
    with site.database.begin_write_transaction() as session:
        user = session.get(User, 1)
        backup_values = {"password_hash": user.password_hash, "is_disabled": False}
        user.password_hash = "new hash"
    for is_disabled in states:
        disable_user(site.settings, name="Ben", is_disabled=is_disabled)
    with site.database.begin_write_transaction() as session:
        session.execute(update(User).values(backup_values))
        reset_restored_credentials(session, data_dir=site.settings.data_dir, now=site.now)
    with site.database.open_read_session() as session:
        assert session.get(User, 1).is_disabled == states[-1]


def test_disabled_administrator_does_not_count_as_the_remaining_one(site):
    administrator = site.create_logged_in_client()
    site.create_logged_in_client(name="Ben")
    assert_success(administrator.patch("/api/v1/people/2", json={"disabled": True}))
    for body in ({"disabled": True}, {"role": "operator"}):
        assert administrator.patch("/api/v1/people/1", json=body).status_code == 409
    assert administrator.delete("/api/v1/people/1").status_code == 409
    assert_success(administrator.delete("/api/v1/people/2"))


def test_operator_closes_alarms_singly_and_in_bulk_only_if_site_allows(site):
    site.replay_events(*(make_event(0, camera=name) for name in "ABCD"))
    operator = site.create_logged_in_client("operator", "Ben")
    revisions = {"3": site.get_alarm(3)["revision"]}
    bulk_body = {"ids": [1, 2, 3, 9], "outcome": "bird", "revisions": revisions}
    assert operator.post("/api/v1/alarms/1/close", json={"outcome": "drone"}).status_code == 403
    assert operator.post("/api/v1/alarms/close", json=bulk_body).status_code == 403
    site.set_policy(operators_acknowledge=True)
    assert "Close with an outcome" in operator.get("/alarms/1").text
    assert_success(operator.post("/api/v1/alarms/1/close", json={"outcome": "drone"}))
    site.replay_events(make_event(10, 11, 12, camera="C", track_prefix="new", drone_count=2))
    result = assert_success(operator.post("/api/v1/alarms/close", json=bulk_body))
    assert (result["closed"], list(result["refused"])) == ([2], ["1", "3", "9"])
    assert [site.get_alarm(alarm_id)["acknowledged_by"] for alarm_id in (2, 3, 4)] == ["Ben", None, None]


def test_first_run_setup_asks_whether_operators_may_acknowledge(site):
    credentials, browser = ensure_initial_credentials(site.settings), site.create_browser_client()
    page_url = browser.post("/sign-in", data=vars(credentials)).headers["location"]
    assert "Who may acknowledge" in browser.get(page_url).text
    assert (
        browser.post(page_url, data={"new": USER_PASSWORD, "operators_acknowledge": "true"}).status_code
        == 303
    )
    (entry,) = site.list_items("audit", action="site.changed")
    assert entry["changes"] == {"operators_acknowledge": {"old": False, "new": True}}


@on_both_databases
def test_audit_search_matches_parts_of_names_actions_and_values_literally(site):
    administrator = site.create_logged_in_client(name="Émile (day)")
    site.create_logged_in_client("operator", "Ben")
    assert_success(administrator.patch("/api/v1/people/2", json={"role": "integrator"}))

    def search_actions(text):
        return [entry["action"] for entry in site.list_items("audit", q=text)]

    assert search_actions("ROLE_ch") == search_actions("MILE (d ben") == ["user.role_changed"]
    assert search_actions("ÉMILE changed") == search_actions("Émile changed") == ["user.role_changed"]
    assert search_actions("Émily") == search_actions("r_le") == []
    assert search_actions("operator changed") == ["user.role_changed"]
    assert search_actions("%") == search_actions(".*") == search_actions("\\") == []
    assert "role: operator → integrator" in administrator.get("/audit?action=role").text
