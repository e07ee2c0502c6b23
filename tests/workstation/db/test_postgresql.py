"""Tests of transactions, locking and connection failures, mainly on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import select, text
from sqlalchemy.exc import DBAPIError, OperationalError

from tests.support.messages import make_event
from tests.support.polling import wait_until
from tests.support.workstation import on_both_databases, on_postgresql
from workstation.db import database
from workstation.db.database import Database
from workstation.db.inserts import get_or_create_row
from workstation.db.models.cameras import Area
from workstation.schemas.monitoring import DATABASE_STALLED_PROBLEM
from workstation.workers import alarms, health


def add_area(database, name):
    with database.begin_write_transaction() as session:
        return get_or_create_row(session, Area, name=name).id


def alter_database(database, statement):
    """Execute `statement` with `{name}` set to the database name, then close all pooled connections."""
    with database.begin_write_transaction() as session:
        session.execute(text(statement.format(name=database.read_engine.url.database)))
    database.close()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql"])
@on_postgresql
def test_url_without_driver_connects_and_forces_synchronous_commit(database_url, scheme):
    with closing(Database(database_url.replace("postgresql+psycopg", scheme))) as database:
        alter_database(database, "ALTER DATABASE {name} SET synchronous_commit = off")
        with database.begin_write_transaction() as session:
            assert session.scalar(text("SHOW synchronous_commit")) == "on"


@on_both_databases
def test_independent_writers_are_serialized(site):
    def add_areas(_):
        with closing(Database(site.settings.resolved_database_url)) as database:
            return [add_area(database, str(index)) for index in range(20)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add_areas, range(3))) == [list(range(1, 21))] * 3


@on_both_databases
def test_read_session_has_snapshot_isolation(site):
    with site.database.open_read_session() as session:
        assert session.scalars(select(Area)).all() == []
        add_area(site.database, "Yard")
        assert session.scalars(select(Area)).all() == []


@on_both_databases
def test_text_with_special_characters_is_stored_and_queried(site):
    assert add_area(site.database, "a\0b\ud800") == add_area(site.database, "a\ufffdb\ufffd")
    event = make_event(0, camera="100% 'Süd' \\ \" 🛸")
    assert site.ingest_messages(event, b'{"id": "a", "camera": "\\u0000\\ud800"}', b"\0").committed == [
        event.id
    ]
    assert site.list_items("alarms")[0]["area"] == event.area


@on_postgresql
def test_stalled_write_lock_holder_is_disconnected(site, monkeypatch):
    monkeypatch.setattr(database, "WRITE_LOCK_TIMEOUT_SECONDS", 1)
    with closing(Database(site.settings.resolved_database_url)) as stalled_database:
        with pytest.raises(DBAPIError), stalled_database.begin_write_transaction() as session:
            get_or_create_row(session, Area, name="Rolled back")
            monkeypatch.undo()
            assert site.ingest_messages(make_event(0)).committed
        assert add_area(stalled_database, "Reconnected")


@on_postgresql
def test_terminated_connections_are_replaced_transparently(site, postgres):
    site.ingest_messages(make_event(0))
    assert len(site.list_items("alarms")) == 1
    with (
        closing(Database(site.settings.resolved_database_url)) as other_database,
        other_database.open_read_session() as session,
    ):
        condition = "datname = current_database() AND pid != pg_backend_pid()"
        assert session.scalars(
            text(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {condition}")
        ).all()
    assert site.ingest_messages(make_event(0, camera="Roof")).committed
    assert len(site.list_items("alarms")) == 2


@on_postgresql
def test_ingest_commits_when_server_rejects_new_connections(site, postgres):
    site.ingest_messages(make_event(0))
    with postgres._open_connection() as connection:
        connection.execute(f"ALTER DATABASE {site.database.read_engine.url.database} ALLOW_CONNECTIONS false")
    open_connections = []
    with pytest.raises(OperationalError):
        while True:
            open_connections.append(site.database.read_engine.connect())
    assert site.ingest_messages(make_event(0, camera="Roof")).committed
    for connection in open_connections:
        connection.close()


def test_health_monitor_reports_stalled_database(site, monkeypatch):
    monkeypatch.setattr(health, "STALL_WARNING_SECONDS", 0.2)
    monkeypatch.setattr(alarms, "ALARM_TIMER_INTERVAL_SECONDS", 0)
    monitor, on_error = site.app_state.health_monitor, site.message_writer.record_failure
    with ExitStack() as stack:
        with site.database.begin_write_transaction():  # Only the worker's first iteration writes.
            stack.enter_context(
                alarms.AlarmTimerWorker(site.database, monitor, site.app_state.clock, on_error)
            )
            assert wait_until(lambda: DATABASE_STALLED_PROBLEM in monitor.get_problems())
        assert wait_until(lambda: DATABASE_STALLED_PROBLEM not in monitor.get_problems())
