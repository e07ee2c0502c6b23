"""Tests that a data directory with database revision 0001 migrates without loss."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, delete, func, insert, null, select

from tests.support.messages import get_time_at, make_event, make_heartbeat, make_jpeg
from tests.support.workstation import USER_PASSWORD, WorkstationFixture
from workstation.db.database import Database, create_alembic_config
from workstation.db.metadata import metadata
from workstation.settings import Settings

FIRST_RELEASE_DIRECTORY = Path(__file__).with_name("first_release")


def read_rows_by_table(connection, tables):
    return {table: connection.execute(select(table).order_by(*table.primary_key)).all() for table in tables}


def copy_to_postgresql(rows_by_table, url):
    """Create revision 0001 at `url`, insert `rows_by_table` and advance the id sequences."""
    with closing(Database(url)) as database, database.write_engine.begin() as connection:
        command.upgrade(create_alembic_config(connection), "0001")
        for table, table_rows in rows_by_table.items():
            if table.name in ("site", "change_counter"):
                connection.execute(delete(table))
            for row in table_rows:
                values = {name: null() if value is None else value for name, value in row._asdict().items()}
                connection.execute(insert(table).values(values))
            if "id" in table.c:
                connection.scalar(
                    func.setval(func.pg_get_serial_sequence(table.name, "id"), table_rows[-1].id)
                )


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_migration_preserves_rows_and_files_and_ingest_continues(tmp_path, request, dialect):
    settings = Settings(data_dir=tmp_path)
    shutil.copytree(FIRST_RELEASE_DIRECTORY / "evidence", settings.evidence_dir)
    with closing(sqlite3.connect(tmp_path / "workstation.db")) as sqlite_connection:
        sqlite_connection.executescript(
            (FIRST_RELEASE_DIRECTORY / "workstation.sql").read_text(encoding="utf-8")
        )
    with (
        closing(Database(settings.resolved_database_url)) as old_database,
        old_database.read_engine.connect() as connection,
    ):
        (schema := MetaData()).reflect(connection)
        tables = [table for table in schema.sorted_tables if table.name != "alembic_version"]
        original_rows = read_rows_by_table(connection, tables)
    assert all(original_rows.values())
    if dialect == "postgresql":
        url = request.getfixturevalue("postgres").create_database()
        copy_to_postgresql(original_rows, url)
        settings = Settings(data_dir=tmp_path, database_url=url)

    site = WorkstationFixture(settings)
    with closing(site.database):
        with site.database.read_engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
            migrated_rows = read_rows_by_table(connection, tables)
        # Compare prefixes: WorkstationFixture has appended an API key and its audit entry.
        for table, rows in original_rows.items():
            assert migrated_rows[table][: len(rows)] == rows, table.name

        site.now = get_time_at(60)
        alarm = site.get_alarm()
        assert (alarm["outcome"], alarm["drone_count"], alarm["keep"]) == ("drone", 3, True)
        assert site.api.get(alarm["snapshot_url"]).content == make_jpeg(1)
        assert site.api.get(alarm["clip_url"]).content == b"a simulated clip"
        browser = site.create_browser_client()
        assert browser.post("/sign-in", data={"name": "Ana", "password": USER_PASSWORD}).status_code == 303
        for path in ("/", "/history", "/cameras/1", "/alarms/1", "/api/v1/alarms/1/export.zip"):
            assert browser.get(path).status_code == 200, path
        assert site.ingest_messages(make_heartbeat("Gate", "Yard"), make_event(60, camera="Yard")).committed
        assert site.list_items("alarms")[0]["id"] == len(original_rows[schema.tables["alarms"]]) + 1


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_keys_named_like_a_user_are_renamed(tmp_path, request, dialect):
    url = request.getfixturevalue("postgres").create_database() if dialect == "postgresql" else None
    settings = Settings(data_dir=tmp_path, database_url=url)
    long_name = "N" * 64
    key_names = ["ANA", "\uff21na", "Command line", long_name, "Anaconda"]
    with closing(Database(settings.resolved_database_url)) as database:
        with database.write_engine.begin() as connection:
            command.upgrade(create_alembic_config(connection), "0010")
            (schema := MetaData()).reflect(connection)
            users, keys = schema.tables["users"], schema.tables["api_keys"]
            common_values = {"role": "operator", "created_at": get_time_at(0)}
            for name in ("Ana", long_name):
                values = {"name": name, "folded_name": name.casefold(), "password_hash": "hash"}
                connection.execute(insert(users).values(values | common_values))
            for name in key_names:
                connection.execute(
                    insert(keys).values(name=name, token_hash=name, per_minute=60, **common_values)
                )
        database.run_migrations()
        with database.read_engine.connect() as connection:
            rows = connection.execute(select(keys.c.token_hash, keys.c.name).order_by(keys.c.id)).all()
    expected_names = ["ANA (key)", "\uff21na (key)", "Command line (key)", "N" * 58 + " (key)", "Anaconda"]
    assert rows == list(zip(key_names, expected_names, strict=True))
