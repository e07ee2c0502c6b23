"""Back up a running site: first a consistent snapshot of the rows, then the files.

A file is written before any row refers to it, and retention suspends deletion during the backup, so the file
of every row is included.
"""

import gzip
import logging
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from alembic.migration import MigrationContext
from sqlalchemy import Connection

from shared.errors import UserError
from shared.files import open_durably, require_directory_owner
from workstation.db.secret_key import SECRET_KEY_FILENAME, SecretKey
from workstation.services.backup.archive import (
    BACKUP_FORMAT_VERSION,
    FILES_PREFIX,
    MANIFEST_MEMBER_NAME,
    TABLES_PREFIX,
    ArchiveWriter,
    BackupManifest,
    ManifestTableEntry,
)
from workstation.services.backup.encryption import open_encrypting_stream
from workstation.services.backup.key_copies import ensure_site_key, save_local_key_copy
from workstation.services.backup.paths import (
    RECURSIVE_EXCLUDE_PATTERNS,
    TOP_LEVEL_EXCLUDE_PATTERNS,
    is_excluded,
    list_sqlite_files,
    open_unmigrated_database,
)
from workstation.services.backup.table_dump import dump_table_chunks, get_last_allocated_id, reflect_tables
from workstation.services.evidence.file_store import EvidenceStore
from workstation.settings import Settings

log = logging.getLogger(__name__)

# The first password is not needed to restore, since the database has its hash.
_OMITTED_PATTERNS = (*TOP_LEVEL_EXCLUDE_PATTERNS, "first-password")


def write_backup_file(settings: Settings, path: Path, now: datetime, *, encrypt: bool = True) -> None:
    """Write a backup to `path` atomically and durably, readable only by its owner.

    Raise UserError if `path` exists, has no parent directory, or is inside the data directory.
    """
    if path.exists():
        raise UserError(f"{path} already exists. Choose another file name for the backup")
    if not path.parent.is_dir():
        raise UserError(f"Directory {path.parent} does not exist")
    if path.resolve().is_relative_to(settings.data_dir.resolve()):
        raise UserError(f"{path} is inside the data directory. Choose a path outside it")
    with open_durably(path) as file:
        write_backup(settings, file, now, encrypt=encrypt)


def write_backup(settings: Settings, destination: IO[bytes], now: datetime, *, encrypt: bool = True) -> None:
    """Stream a backup to `destination`, with the site's secret key if `encrypt`.

    Raise UserError if `settings` refers to no site.
    """
    with open_unmigrated_database(settings) as database:
        database_files = list_sqlite_files(settings)
        if not all(path.exists() for path in (settings.data_dir, *database_files[:1])):
            raise UserError(f"There is no site in {settings.data_dir}. Specify its directory with --data-dir")
        with (
            open_encrypting_stream(destination, _prepare_key(settings))
            if encrypt
            else nullcontext(destination) as stream,
            EvidenceStore(settings.evidence_dir).suspend_deletion() as renew_hold,
        ):
            archive = ArchiveWriter(stream)
            with database.read_engine.connect() as connection:
                _add_tables(archive, connection, now, renew_hold)
            for path in _walk_directory(settings.data_dir, _OMITTED_PATTERNS):
                if not any(
                    path.name == database_file.name and path.resolve() == database_file
                    for database_file in database_files
                ):
                    _add_file(
                        archive, path, f"{FILES_PREFIX}/{path.relative_to(settings.data_dir).as_posix()}"
                    )
                    renew_hold()
            archive.finalize_archive()


def _prepare_key(settings: Settings) -> SecretKey:
    if not (settings.data_dir / SECRET_KEY_FILENAME).exists():
        require_directory_owner(settings.data_dir)
    key = ensure_site_key(settings)
    try:
        save_local_key_copy(key)
    except OSError as error:
        log.warning("Cannot copy the secret key to %s: %s", error.filename, error.strerror)
    return key


def _add_tables(
    archive: ArchiveWriter, connection: Connection, now: datetime, renew_hold: Callable[[], None]
) -> None:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        raise UserError("The database contains no site. Set SKYPICKET_DATABASE_URL as for the workstation")
    tables = reflect_tables(connection)
    entries = {
        name: ManifestTableEntry(
            columns=table.columns.keys(), last_id=get_last_allocated_id(connection, table)
        )
        for name, table in tables.items()
    }
    manifest = BackupManifest(format=BACKUP_FORMAT_VERSION, made_at=now, revision=revision, tables=entries)
    archive.add_bytes(MANIFEST_MEMBER_NAME, manifest.model_dump_json().encode())
    for name, table in tables.items():
        for chunk_index, chunk in enumerate(dump_table_chunks(connection, table)):
            archive.add_bytes(
                f"{TABLES_PREFIX}/{name}/{chunk_index}.jsonl.gz", gzip.compress(chunk, compresslevel=1)
            )
            renew_hold()


def _walk_directory(directory: Path, exclude_patterns: tuple[str, ...]) -> Iterator[Path]:
    """Yield paths recursively, parents first. Symlinks are followed: evidence may be on another disk."""
    with suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            if not is_excluded(entry.name, exclude_patterns):
                yield Path(entry)
                if entry.is_dir():
                    yield from _walk_directory(Path(entry), RECURSIVE_EXCLUDE_PATTERNS)


def _add_file(archive: ArchiveWriter, path: Path, member_name: str) -> None:
    if path.is_symlink() and not path.exists():  # For example, evidence on an unmounted disk.
        raise UserError(
            f"{path} links to {path.readlink()}, which is missing: the backup would be incomplete"
        )
    with suppress(FileNotFoundError):  # Deleted since the directory was listed.
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            archive.add_file(member_name, None, size=0, mode=mode & 0o777)
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                archive.add_file(member_name, file, size=os.fstat(file.fileno()).st_size, mode=mode & 0o777)
