"""Tests of opening the database: schema, durability, audit log triggers and error messages."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from shared.errors import UserError
from tests.support.messages import make_event, make_jpeg
from tests.support.workstation import WorkstationFixture, on_both_databases, on_sqlite
from workstation.db.database import open_database
from workstation.db.metadata import metadata
from workstation.settings import Settings


@on_both_databases
def test_migrated_schema_matches_orm_metadata(site):
    with site.database.read_engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@on_both_databases
def test_database_enforces_append_only_audit_log(site):
    replace_statement = "INSERT OR REPLACE INTO audit_entries SELECT * FROM audit_entries"
    dialect_statement = "TRUNCATE audit_entries" if site.settings.database_url else replace_statement
    for statement in (
        "UPDATE audit_entries SET actor = 'Nobody'",
        "DELETE FROM audit_entries",
        dialect_statement,
    ):
        with (
            pytest.raises(DBAPIError, match="append-only"),
            site.database.begin_write_transaction() as session,
        ):
            session.execute(text(statement))


@on_sqlite
def test_sqlite_uses_wal_and_full_synchronous_mode(site):
    with site.database.open_read_session() as session:
        values = [session.scalar(text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous")]
    assert values == ["wal", 2]


@on_sqlite
def test_data_directory_opens_after_move(site, tmp_path):
    site.replay_events(make_event(0))
    alarms = site.list_items("alarms")
    site.database.close()
    moved_site = WorkstationFixture(Settings(data_dir=site.settings.data_dir.rename(tmp_path / "moved")))
    assert moved_site.list_items("alarms") == alarms
    assert moved_site.api.get(alarms[0]["snapshot_url"]).content == make_jpeg(0)


def test_open_database_rejects_newer_schema_version(site):
    with site.database.begin_write_transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UserError, match="newer Skypicket"):
        open_database(site.settings)


def test_open_database_reports_corrupt_file_or_unusable_directory(tmp_path):
    (tmp_path / "workstation.db").write_bytes(b"not a database " * 100)
    with pytest.raises(UserError, match=r"^Cannot open the database in .*not a database$"):
        open_database(Settings(data_dir=tmp_path))
    with pytest.raises(UserError, match=r"^Cannot use the data directory"):
        open_database(Settings(data_dir=tmp_path / "workstation.db"))


@pytest.mark.parametrize("url", ["hunter2", "nosuch://me:hunter2@/db"])
def test_invalid_database_url_is_rejected_without_leaking_password(tmp_path, url):
    settings = Settings(data_dir=tmp_path, database_url=url)
    with pytest.raises(UserError, match="SKYPICKET_DATABASE_URL") as exception_info:
        open_database(settings)
    assert "hunter2" not in f"{exception_info.value} {settings!r}"
