"""Tests of backup and restore, on SQLite and PostgreSQL."""

import io
import itertools
import json
import stat
import tarfile
import threading
import tracemalloc
from contextlib import closing

import pytest
from alembic import command
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import inspect, select, text
from typer.testing import CliRunner

from shared.errors import UserError
from shared.media import chunks_of
from skypicket.cli import app
from tests.support.advisories import make_advisory_event
from tests.support.fuzzing import configure_fuzzing, corrupt_bytes, mutate_document
from tests.support.messages import START_TIME, get_time_at, make_event
from tests.support.polling import wait_until
from tests.support.workstation import WorkstationFixture, on_both_databases, on_sqlite
from workstation.db.database import Database, create_alembic_config
from workstation.db.metadata import metadata
from workstation.services.backup.archive import MANIFEST_MEMBER_NAME, ArchiveWriter, read_archive_members
from workstation.services.backup.create import write_backup
from workstation.services.backup.restore import restore_backup
from workstation.settings import Settings


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_settings(request, tmp_path):
    url = request.getfixturevalue("postgres").create_database() if request.param == "postgresql" else None
    return Settings(data_dir=tmp_path / "new" / "site", database_url=url)


def create_archive(settings):
    write_backup(settings, file := io.BytesIO(), START_TIME, encrypt=False)
    return file.getvalue()


def populate_site(site):
    site.replay_events(event := make_event(0, camera="Tor 'süd' \\"), make_event(50, camera=event.camera))
    # This event merges alarm 2 into alarm 1.
    site.ingest_messages(make_event(25, camera=event.camera), b"\xff\0 malformed")
    site.ingest_messages(*chunks_of(b"clip", event=event.id, now=START_TIME))
    site.ingest_messages(chunks_of(bytes(range(256)) * 1000, event="unfinished", now=START_TIME)[0])
    site.post_json("alarms/1/acknowledge", note="Two lines,\nand \\N")
    site.replay_events(make_event(60, camera="Deleted"), make_advisory_event(60, camera="Roof"))
    with site.database.begin_write_transaction() as session:
        session.execute(text("DELETE FROM alarms WHERE id = 3"))
    (site.settings.data_dir / "tls").mkdir(mode=0o700)
    (site.settings.data_dir / "tls" / "clé").touch(mode=0o600)


def read_all_rows(database):
    with database.open_read_session() as session:
        return {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
        }


def read_data_files(settings):
    return {
        path.relative_to(settings.data_dir): (
            stat.S_IMODE(path.stat().st_mode),
            path.is_file() and path.read_bytes(),
        )
        for path in settings.data_dir.rglob("*")
        if not path.name.startswith("workstation.db")
    }


def assert_nothing_restored(settings):
    assert not settings.data_dir.exists()
    if settings.database_url:
        with closing(Database(settings.resolved_database_url)) as database:
            assert inspect(database.read_engine).get_table_names() == []


def rewrite_archive(archive, transform):
    """Return `archive` with a valid checksum, after `transform(name, content)` has mapped each file."""
    writer = ArchiveWriter(file := io.BytesIO())
    for member in read_archive_members(io.BytesIO(archive)):
        if member.content is None:
            writer.add_file(member.name, None, size=0, mode=member.mode)
        else:
            writer.add_bytes(*transform(member.name, member.read_bytes(10**8)))
    writer.finalize_archive()
    return file.getvalue()


def read_archive_contents(archive):
    return {
        member.name: member.content and member.read_bytes(10**8)
        for member in read_archive_members(io.BytesIO(archive))
    }


def rewrite_manifest(archive, transform):
    return rewrite_archive(
        archive,
        lambda name, content: (
            name,
            json.dumps(transform(json.loads(content))).encode() if name == MANIFEST_MEMBER_NAME else content,
        ),
    )


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    site = WorkstationFixture(Settings(data_dir=tmp_path_factory.mktemp("site")))
    populate_site(site)
    site.database.close()
    return create_archive(site.settings)


@on_both_databases
def test_restore_reproduces_site_on_either_database_and_continues_id_sequences(site, empty_settings):
    populate_site(site)
    restore_backup(empty_settings, io.BytesIO(create_archive(site.settings)), get_time_at(100))
    assert read_data_files(empty_settings) == read_data_files(site.settings)
    with closing(Database(empty_settings.resolved_database_url)) as database:
        original_rows, restored_rows = read_all_rows(site.database), read_all_rows(database)
    assert restored_rows["audit_entries"].pop().action == "site.restored"
    for table in ("api_keys", "nodes"):
        assert all(row.awaits_confirmation for row in restored_rows[table])
        for rows in (original_rows, restored_rows):
            rows[table] = [row._asdict() | {"awaits_confirmation": None} for row in rows[table]]
    assert restored_rows == original_rows

    with closing((restored_site := WorkstationFixture(empty_settings)).database):
        restored_site.api.headers["Authorization"] = site.api.headers["Authorization"]
        restored_site.replay_events(make_event(500))
        assert [alarm["id"] for alarm in restored_site.list_items("alarms", kind="drone")] == [4, 1]
        assert restored_site.api.get(restored_site.get_alarm(1)["clip_url"]).content == b"clip"
        changes = read_all_rows(restored_site.database)["changes"]
        assert (
            changes[len(original_rows["changes"])].number
            == original_rows["change_counter"][0].last_number + 1
        )
        with restored_site.database.begin_write_transaction() as session:
            session.execute(text("DELETE FROM alarms"))
        assert read_all_rows(restored_site.database)["changes"] == []  # Foreign keys are enforced again.


@on_both_databases
def test_backup_during_ingest_is_consistent_snapshot(site, tmp_path):
    stored_ids, stop_event = [], threading.Event()

    def ingest_events():
        for index in itertools.takewhile(lambda _: not stop_event.is_set(), itertools.count()):
            site.replay_events(event := make_event(41 * index, track_prefix=f"t{index}"))
            stored_ids.append(event.id)

    class SlowFile(io.BytesIO):
        def write(self, content):
            initial_count = len(stored_ids)
            if self.tell() < 30_000:  # While the tables are being read.
                wait_until(lambda: len(stored_ids) > initial_count + 1)
            return super().write(content)

    (thread := threading.Thread(target=ingest_events)).start()
    try:
        ids_before_backup = wait_until(lambda: stored_ids[:] if len(stored_ids) > 3 else None)
        write_backup(site.settings, file := SlowFile(), START_TIME)
    finally:
        stop_event.set()
        thread.join()
    restore_backup(
        restored_settings := Settings(data_dir=tmp_path / "copy"), io.BytesIO(file.getvalue()), START_TIME
    )
    with closing((restored_site := WorkstationFixture(restored_settings)).database):
        rows, alarms = read_all_rows(restored_site.database), restored_site.list_items("alarms", kind="drone")
        assert all(restored_site.api.get(alarm["snapshot_url"]).is_success for alarm in alarms)
    events = [event.uid for event in rows["events"]]
    assert events == stored_ids[: len(events)] and len(ids_before_backup) <= len(events) < len(stored_ids)
    assert len(events) == len(alarms) == len(rows["detections"]) == len(rows["snapshots"])
    assert len(rows["changes"]) == rows["change_counter"][0].last_number


def test_old_schema_is_backed_up_unmigrated_and_migrated_on_restore(tmp_path, empty_settings):
    old_settings = Settings(data_dir=tmp_path)
    with closing(Database(old_settings.resolved_database_url)) as database:
        with database.write_engine.begin() as connection:
            command.upgrade(create_alembic_config(connection), "0001")
            connection.execute(text("""UPDATE site SET policy = '{"name": "Old"}'"""))
        restore_backup(empty_settings, io.BytesIO(create_archive(old_settings)), START_TIME)
        with database.open_read_session() as session:
            assert session.scalar(text("SELECT version_num FROM alembic_version")) == "0001"
    with closing(Database(empty_settings.resolved_database_url)) as database:
        assert read_all_rows(database)["site"][0].policy == {"name": "Old"}


def test_backup_fails_on_dangling_evidence_symlink(site, tmp_path):
    (site.settings.data_dir / "evidence").symlink_to(tmp_path / "unmounted")
    with pytest.raises(UserError, match="unmounted, which is missing"):
        create_archive(site.settings)


@on_both_databases
def test_restore_rejects_existing_site(site, archive, tmp_path):
    original_rows = read_all_rows(site.database)
    with pytest.raises(UserError, match="already contains a site"):
        restore_backup(site.settings, io.BytesIO(archive), START_TIME)
    site.replay_events(make_event(0))
    with pytest.raises(UserError, match="is not empty: it contains evidence"):
        restore_backup(site.settings, io.BytesIO(archive), START_TIME)
    assert read_all_rows(site.database)["api_keys"] == original_rows["api_keys"]


def test_restore_rolls_back_invalid_archive_and_then_accepts_valid_one(archive, empty_settings):
    def rename_member(new_name):
        return rewrite_archive(
            archive, lambda name, content: (new_name if name.endswith("clé") else name, content)
        )

    for invalid_archive, expected_message in [
        (b"", "not a Skypicket backup"),
        (archive[: archive.rindex(b"SHA256") // 512 * 512], "corrupt"),
        (archive.replace(b"clip\0", b"clap\0"), "checksum does not match"),
        (rewrite_manifest(archive, lambda manifest: manifest | {"revision": "9999"}), "newer Skypicket"),
        (rename_member("files/../../outside"), "not a valid path"),
        (rename_member("files/workstation.db"), "not a valid path"),
    ]:
        with pytest.raises(UserError, match=expected_message):
            restore_backup(empty_settings, io.BytesIO(invalid_archive), START_TIME)
        assert_nothing_restored(empty_settings)
    # An interrupted restore leaves this staging directory.
    (empty_settings.data_dir / ".restoring" / "evidence").mkdir(parents=True)
    assert restore_backup(empty_settings, io.BytesIO(archive), get_time_at(9)) == START_TIME


@configure_fuzzing(5)
@given(st.data())
def test_fuzzed_archive_is_rejected_or_restored_intact(archive, tmp_path_factory, data):
    settings = Settings(data_dir=tmp_path_factory.mktemp("fuzzed") / "site")
    invalid_archive = data.draw(corrupt_bytes(archive))
    if has_valid_checksum := data.draw(st.booleans()):
        invalid_archive = rewrite_manifest(archive, lambda manifest: data.draw(mutate_document(manifest)))
    try:
        restore_backup(settings, io.BytesIO(invalid_archive), START_TIME)
    except UserError:
        assert_nothing_restored(settings)
    else:
        assert has_valid_checksum or read_archive_contents(invalid_archive) == read_archive_contents(archive)


def test_archive_memory_is_independent_of_file_count(tmp_path):
    def measure_peak_bytes(file_count):
        tracemalloc.start()
        with (tmp_path / "archive").open("w+b") as file:
            writer = ArchiveWriter(file)
            for index in range(file_count):
                writer.add_bytes(f"files/{index}", b"content")
            writer.finalize_archive()
            file.seek(0)
            assert sum(1 for _ in read_archive_members(file)) == file_count
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(1000) < 1.2 * measure_peak_bytes(100)


@on_sqlite
def test_backup_and_restore_commands_round_trip_and_reject_invalid_paths(site, tmp_path):
    def run_cli(*arguments, **options):
        return CliRunner().invoke(app, list(map(str, arguments)), **options)

    populate_site(site)
    backup_path, source_options = tmp_path / "site backup.tar", ("--data-dir", site.settings.data_dir)
    assert "It is encrypted" in run_cli("backup", backup_path, *source_options).output
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600 and not tarfile.is_tarfile(backup_path)
    with tarfile.open(fileobj=io.BytesIO(create_archive(site.settings))) as tar:
        assert "files/tls/clé" in tar.getnames()
    assert "Restored the site" in run_cli("restore", backup_path, "--data-dir", tmp_path / "a").output
    assert (
        run_cli(
            "restore",
            "-",
            "--data-dir",
            tmp_path / "b",
            input=run_cli("backup", "-", *source_options).stdout_bytes,
        ).exit_code
        == 0
    )
    for arguments, expected_message in [
        ((backup_path, *source_options), "already exists"),
        ((site.settings.data_dir / "x", *source_options), "inside the data directory"),
        ((tmp_path / "x", "--data-dir", tmp_path / "mistyped"), "no site in"),
    ]:
        assert expected_message in str(run_cli("backup", *arguments).exception)
    assert {path.name for path in tmp_path.iterdir()} == {
        backup_path.name,
        site.settings.data_dir.name,
        "a",
        "b",
    }
