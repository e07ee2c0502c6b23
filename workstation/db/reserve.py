"""Disk space that is set aside, so that logins, alarms and outputs keep working on a full disk.

There are two reserves. Files can be released to any writer on the disk, including a PostgreSQL server, but
the program that filled the disk may take the space first. Free pages in a SQLite database cannot be taken.
"""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.orm import Session

RESERVE_DIRECTORY_NAME = "reserve"
SEGMENT_BYTES = 2_000_000
MAX_SEGMENT_COUNT = 32
RELEASE_THRESHOLD_BYTES = 2_000_000  # Enough for any one transaction.
GROWTH_THRESHOLD_BYTES = 16_000_000
SQLITE_RESERVE_BYTES = 16_000_000


class FileReserve:
    """Segment files in the data directory. Any number of threads and processes may use them at once."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._directory = data_dir, data_dir / RESERVE_DIRECTORY_NAME

    def add_segment(self) -> None:
        """Write one missing segment, if the disk has `GROWTH_THRESHOLD_BYTES` free. Raises OSError."""
        missing_paths = [path for path in self._list_segment_paths() if not path.exists()]
        if missing_paths and self._get_free_bytes() >= GROWTH_THRESHOLD_BYTES:
            self._directory.mkdir(exist_ok=True)
            missing_paths[0].write_bytes(os.urandom(SEGMENT_BYTES))  # A file system may compress zeros.

    def release_segment(self, *, is_starting: bool = False) -> None:
        """Delete one segment, if the disk has less than `RELEASE_THRESHOLD_BYTES` free.

        The last segment is deleted only if `is_starting`, because SQLite needs space to open a database.
        """
        with suppress(OSError):  # The write that follows reports an unusable directory.
            if self._get_free_bytes() < RELEASE_THRESHOLD_BYTES:
                existing_paths = [path for path in self._list_segment_paths() if path.exists()]
                if len(existing_paths) > (0 if is_starting else 1):
                    existing_paths[-1].unlink()

    def keep_sqlite_log(self, connection: sqlite3.Connection, _: object) -> None:
        """Prevent the closing `connection` from deleting the write-ahead log, if the disk is nearly full.

        The log's space could not be reclaimed after a restart.
        """
        with suppress(OSError, sqlite3.Error):
            if self._get_free_bytes() < GROWTH_THRESHOLD_BYTES:
                connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)

    def _list_segment_paths(self) -> list[Path]:
        return [self._directory / f"{index:02}" for index in range(MAX_SEGMENT_COUNT)]

    def _get_free_bytes(self) -> int:
        return shutil.disk_usage(self._data_dir).free


def get_sqlite_reserve_bytes(session: Session) -> int:
    """Return the size of the free pages in a SQLite database."""
    query = text("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
    return int(session.scalar(query))


def allocate_sqlite_reserve(session: Session) -> None:
    """Make a SQLite database contain at least `SQLITE_RESERVE_BYTES` of free pages.

    The write-ahead log grows by as much, and SQLite reuses it for as long as the database is open.
    """
    session.execute(text("CREATE TABLE reserve AS SELECT zeroblob(:size)"), {"size": SQLITE_RESERVE_BYTES})
    session.execute(text("DROP TABLE reserve"))
