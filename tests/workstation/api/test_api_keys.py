"""Tests of API keys: scopes, rate limits, concurrency limits and migration."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from alembic import command
from sqlalchemy import text
from typer.testing import CliRunner

from shared.errors import UserError
from skypicket.commands.administration import keys_app
from tests.support.messages import make_event
from tests.support.polling import wait_until
from tests.support.workstation import (
    WorkstationFixture,
    assert_success,
    create_scoped_key_client,
    serve_on_loopback,
)
from workstation.api import statistics
from workstation.db.database import Database, create_alembic_config
from workstation.db.models.accounts import hash_token
from workstation.http.concurrency import MAX_CONCURRENT_READS, ClientLimiter
from workstation.server.accounts import create_key, list_keys
from workstation.services import statistics as statistics_service
from workstation.settings import Settings


def test_forbidden_response_names_missing_scope(site):
    response = create_scoped_key_client(site, "administrator", scopes=["alarms:read"]).post(
        "/api/v1/alarms/1/acknowledge"
    )
    assert (response.status_code, response.json()["detail"]) == (403, "This key lacks the scope alarms:write")


@pytest.mark.parametrize(
    ("limits", "expected_message"), [({"scopes": ["alarm"]}, "no scope"), ({"per_minute": 0}, "1 to")]
)
def test_create_key_rejects_invalid_scope_or_rate_limit(settings, limits, expected_message):
    with pytest.raises(UserError, match=expected_message):
        create_key(settings, name="Pager", role="integrator", **limits)
    assert list_keys(settings) == []


def test_key_creation_requires_accounts_write_scope(site):
    request_body = {"name": "Pager", "role": "integrator", "scopes": ["alarms:read"], "per_minute": 60}
    read_client = create_scoped_key_client(site, "administrator", scopes=["accounts:read"])
    for client in (site.api, read_client):
        assert client.post("/api/v1/keys", json=request_body).status_code == 403
    write_client = create_scoped_key_client(site, "administrator", scopes=["accounts:write"])
    secret = assert_success(write_client.post("/api/v1/keys", json=request_body))["secret"]
    new_key_headers = {"Authorization": f"Bearer {secret}"}
    assert write_client.get("/api/v1/alarms", headers=new_key_headers).status_code == 200
    assert write_client.get("/api/v1/site", headers=new_key_headers).status_code == 403
    assert any(
        key.items() >= request_body.items()
        for key in assert_success(read_client.get("/api/v1/keys"))["items"]
    )


def test_keys_command_creates_and_lists_scoped_key(tmp_path):
    def run_keys_command(command_line):
        return CliRunner().invoke(keys_app, [*command_line.split(), "--data-dir", str(tmp_path)]).stdout

    run_keys_command(
        "create Pager --role integrator --scope evidence:read --scope alarms:read --per-minute 60"
    )
    assert run_keys_command("list") == "Pager\tintegrator\t60\talarms:read evidence:read\n"


def test_rate_limiter_allows_one_minute_burst_then_steady_rate():
    limiter = ClientLimiter()

    def get_retry_delays(request_count, now):
        return [
            round(limiter.consume_request("key", requests_per_minute=7, now=now))
            for _ in range(request_count)
        ]

    assert get_retry_delays(9, now=100) == [0] * 7 + [9, 9]
    assert get_retry_delays(2, now=109) == [0, 8]
    assert get_retry_delays(8, now=10_000) == [0] * 7 + [9]


def test_exceeded_rate_limit_does_not_block_acknowledgement_or_other_keys(site):
    site.replay_events(make_event(0))
    limited_client = create_scoped_key_client(site, "administrator", per_minute=1)
    first_response = limited_client.get("/api/v1/alarms")
    second_response = limited_client.get("/api/v1/cameras")
    assert (first_response.status_code, second_response.status_code) == (200, 429)
    assert 0 < int(second_response.headers["retry-after"]) <= 60
    assert assert_success(limited_client.post("/api/v1/alarms/1/acknowledge"))["acknowledged_by"] == "Scoped"
    assert len(site.list_items("alarms")) == 1


def test_blocked_reads_do_not_starve_acknowledgement(site, monkeypatch):
    site.replay_events(make_event(0))
    blocked_calls, release_event = [], threading.Event()

    def compute_after_release(*arguments, **options):
        blocked_calls.append(1)
        release_event.wait(60)
        return statistics_service.compute_alarm_statistics(*arguments, **options)

    monkeypatch.setattr(statistics, "compute_alarm_statistics", compute_after_release)
    with (
        serve_on_loopback(site) as base_url,
        httpx2.Client(base_url=base_url, headers=site.api.headers, timeout=50, trust_env=False) as client,
        ThreadPoolExecutor(45) as pool,
    ):
        read_futures = [pool.submit(client.get, "/api/v1/statistics?days=1") for _ in range(45)]
        wait_until(lambda: len(blocked_calls) >= MAX_CONCURRENT_READS)
        response, concurrent_read_count = client.post("/api/v1/alarms/1/acknowledge"), len(blocked_calls)
        release_event.set()
        assert (response.status_code, concurrent_read_count) == (200, MAX_CONCURRENT_READS)
        assert {future.result().status_code for future in read_futures} == {200}


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_migration_preserves_login_sessions_and_key_permissions(tmp_path, postgres, dialect):
    settings = Settings(
        data_dir=tmp_path, database_url=postgres.create_database() if dialect != "sqlite" else None
    )
    old_database, timestamp = Database(settings.resolved_database_url), "'2027-01-02 02:00:00.000000'"
    with old_database.write_engine.begin() as connection:
        command.upgrade(create_alembic_config(connection), "0001")
        for table, row in {
            "users": f"'Ana', 'ana', 'operator', 'x', {timestamp}",
            "sign_ins": f"7, '{hash_token('cookie')}', {timestamp}, {timestamp}",
            "api_keys": f"'Old', 'administrator', '{hash_token('key')}', {timestamp}, NULL",
        }.items():
            connection.execute(text(f"INSERT INTO {table} VALUES (7, {row})"))
    old_database.close()
    site = WorkstationFixture(settings)
    site.replay_events(make_event(0))
    client, key_headers = site.create_browser_client(), {"Authorization": "Bearer key"}
    assert "Not recorded" in client.get("/password", headers={"Cookie": "skypicket_sign_in=cookie"}).text
    assert_success(client.post("/api/v1/alarms/1/acknowledge", headers=key_headers))
    for path in ("detections", "cameras", "suppressions", "statistics", "site", "audit", "alarms/1/evidence"):
        assert_success(client.get(f"/api/v1/{path}", headers=key_headers))
    assert client.delete("/api/v1/nodes/1", headers=key_headers).status_code == 403
    site.database.close()
