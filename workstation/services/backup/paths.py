"""Locate a site's database, and define which files of its data directory a backup excludes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from fnmatch import fnmatch
from pathlib import Path

import psycopg
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from shared.errors import UserError
from workstation.db.database import Database
from workstation.db.reserve import RESERVE_DIRECTORY_NAME
from workstation.services.evidence.file_store import DELETION_HOLD_GLOB
from workstation.settings import Settings

SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
STAGING_DIRECTORY_NAME = ".restoring"
RECURSIVE_EXCLUDE_PATTERNS = ("*.partial", DELETION_HOLD_GLOB)
# Excluded directly under the data directory. An outbox contains only messages that are about to be sent.
TOP_LEVEL_EXCLUDE_PATTERNS = (
    "workstation.db*",
    "outbox-*",
    "recordings-*",  # The local node's rolling recording is large, and is not masked.
    "lost+found",
    RESERVE_DIRECTORY_NAME,
    STAGING_DIRECTORY_NAME,
    *RECURSIVE_EXCLUDE_PATTERNS,
)


def is_excluded(name: str, patterns: tuple[str, ...]) -> bool:
    """Return True if the file `name` matches any of the glob `patterns`."""
    return any(fnmatch(name, pattern) for pattern in patterns)


@contextmanager
def open_unmigrated_database(settings: Settings) -> Iterator[Database]:
    """Open the database without migrating it, so that a backup can precede an upgrade.

    Raise UserError for an invalid URL, or for a database error inside the block.
    """
    try:
        database = Database(settings.resolved_database_url)
    except ArgumentError, ValueError:
        raise UserError("SKYPICKET_DATABASE_URL is not a URL such as postgresql://USER@HOST/NAME") from None
    try:
        with closing(database):
            yield database
    except (DBAPIError, psycopg.Error) as error:
        raise UserError(
            f"The database failed: {' '.join(str(getattr(error, 'orig', error)).split())}"
        ) from error


def list_sqlite_files(settings: Settings) -> list[Path]:
    """Return the paths of the SQLite database and its journal files; an empty list for PostgreSQL."""
    url = make_url(settings.resolved_database_url)
    is_sqlite = url.get_backend_name() == "sqlite"
    return [Path(f"{url.database}{suffix}").resolve() for suffix in SQLITE_SUFFIXES if is_sqlite]
