"""The disk reserves. The fault benchmark tests them on a file system that is really full."""

import shutil
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from tests.support.messages import make_event
from tests.support.polling import wait_until
from tests.support.workstation import on_sqlite
from workstation.db import reserve
from workstation.db.database import open_database
from workstation.services.backup.paths import TOP_LEVEL_EXCLUDE_PATTERNS, is_excluded
from workstation.workers import reserve as reserve_worker


@pytest.fixture
def disk(monkeypatch):
    """Return the simulated disk usage, and use small segments."""
    usage = SimpleNamespace(total=10**10, used=0, free=10**10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(reserve, "SEGMENT_BYTES", 10)
    return usage


def count_segments(site):
    return len(list((site.settings.data_dir / reserve.RESERVE_DIRECTORY_NAME).glob("*")))


def test_segments_are_released_by_writes_on_full_disk_and_last_one_only_at_start_up(site, disk):
    file_reserve = reserve.FileReserve(site.settings.data_dir)
    for _ in range(reserve.MAX_SEGMENT_COUNT + 1):
        file_reserve.add_segment()
    site.ingest_messages(make_event(0))
    assert count_segments(site) == reserve.MAX_SEGMENT_COUNT
    assert is_excluded(reserve.RESERVE_DIRECTORY_NAME, TOP_LEVEL_EXCLUDE_PATTERNS)

    disk.free = 0
    for write_count in range(1, reserve.MAX_SEGMENT_COUNT + 2):
        with site.database.begin_write_transaction():
            file_reserve.add_segment()
        assert count_segments(site) == max(1, reserve.MAX_SEGMENT_COUNT - write_count)
    open_database(site.settings).close()
    assert count_segments(site) == 0

    disk.free = reserve.GROWTH_THRESHOLD_BYTES
    file_reserve.add_segment()
    assert count_segments(site) == 1


@on_sqlite
def test_login_alarm_and_acknowledgement_work_when_database_file_cannot_grow(site, disk, monkeypatch):
    monkeypatch.setattr(reserve_worker, "FIRST_ALLOCATION_DELAY_SECONDS", 0)

    def get_reserve_bytes():
        with site.database.open_read_session() as session:
            return reserve.get_sqlite_reserve_bytes(session)

    with reserve_worker.ReserveWorker(site.settings.data_dir, site.database, pytest.fail):
        wait_until(lambda: get_reserve_bytes() >= reserve.SQLITE_RESERVE_BYTES)
    with site.database.begin_write_transaction() as session:
        session.execute(text("PRAGMA max_page_count = 1"))  # Limits the file to its current size.

    event = make_event(*range(-20, 0), drone_count=100)
    assert site.ingest_messages(event).committed == [event.id]
    assert site.create_logged_in_client().post("/api/v1/alarms/1/acknowledge").is_success


@on_sqlite
@pytest.mark.parametrize(("free_bytes", "is_log_kept"), [(0, True), (10**9, False)])
def test_write_ahead_log_keeps_its_space_across_restart_only_on_full_disk(
    site, disk, free_bytes, is_log_kept
):
    disk.free = free_bytes
    site.database.close()
    assert (site.settings.data_dir / "workstation.db-wal").exists() == is_log_kept
