"""Restore a site into an empty data directory and database.

Rows are inserted in one transaction and files are extracted to a staging directory, so nothing takes effect
until the entire archive has been read and its checksum verified.
"""

import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from alembic import command
from alembic.util import CommandError
from sqlalchemy import Connection, inspect
from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.files import fsync_directory, make_private_directory
from workstation.db.database import create_alembic_config
from workstation.db.secret_key import SecretKey
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.audit import record_audit_entry
from workstation.services.backup.archive import (
    BACKUP_FORMAT_VERSION,
    COPY_BLOCK_BYTES,
    FILES_PREFIX,
    MANIFEST_MEMBER_NAME,
    TABLES_PREFIX,
    ArchiveMember,
    BackupManifest,
    CorruptArchiveError,
    read_archive_members,
)
from workstation.services.backup.credentials import reset_restored_credentials
from workstation.services.backup.encryption import open_decrypting_stream
from workstation.services.backup.key_copies import find_backup_key
from workstation.services.backup.paths import (
    STAGING_DIRECTORY_NAME,
    TOP_LEVEL_EXCLUDE_PATTERNS,
    is_excluded,
    list_sqlite_files,
    open_unmigrated_database,
)
from workstation.services.backup.private_zones import add_logged_private_zones
from workstation.services.backup.table_dump import (
    load_table_chunk,
    prepare_bulk_load,
    reflect_tables,
    set_id_sequence,
)
from workstation.settings import Settings

MAX_TABLE_CHUNK_BYTES = 100_000_000
NEWER_VERSION_MESSAGE = "The backup was created by a newer Skypicket version: upgrade this installation"


def restore_backup(
    settings: Settings, source: IO[bytes], now: datetime, *, key: SecretKey | None = None
) -> datetime:
    """Restore the archive in `source`, migrate the database, and return the backup's creation time.

    `key` defaults to this machine's copy of the backup's key. Raise UserError, and leave nothing behind, if
    the destination is not empty, the key is missing or the archive is invalid.
    """
    source = open_decrypting_stream(source, lambda key_id: find_backup_key(key_id, key))
    directory, staging_directory = settings.data_dir, settings.data_dir / STAGING_DIRECTORY_NAME
    with ExitStack() as rollback_stack:
        with open_unmigrated_database(settings) as database:
            _require_empty_data_directory(settings)
            if not directory.exists():
                make_private_directory(directory)
                rollback_stack.callback(_remove_directory_if_empty, directory)
            if not any(path.exists() for path in list_sqlite_files(settings)):
                rollback_stack.callback(_remove_files, list_sqlite_files(settings))
            with (
                database.write_engine.connect() as connection,
                connection.execution_options(disable_timeouts=True).begin(),
            ):
                if inspect(connection).get_table_names():
                    rollback_stack.pop_all()
                    raise UserError("The database already contains a site. Restore into an empty database")
                shutil.rmtree(staging_directory, ignore_errors=True)  # Left by an interrupted restore.
                make_private_directory(staging_directory)
                rollback_stack.callback(shutil.rmtree, staging_directory, ignore_errors=True)
                manifest = _extract_archive(source, connection, staging_directory)
                _require_empty_data_directory(settings)  # A workstation may have been started meanwhile.
                _finalize_database(connection, manifest, staging_directory, now)
        rollback_stack.pop_all()
    for path in list(staging_directory.iterdir()):
        path.rename(directory / path.name)
    staging_directory.rmdir()
    fsync_directory(directory)
    return manifest.made_at


def _extract_archive(source: IO[bytes], connection: Connection, staging_directory: Path) -> BackupManifest:
    """Load the archive's tables through `connection` and its files into `staging_directory`."""
    with _translate_archive_errors():
        return _extract_members(read_archive_members(source), connection, staging_directory)


def _extract_members(
    members: Iterator[ArchiveMember], connection: Connection, staging_directory: Path
) -> BackupManifest:
    manifest = _read_manifest(next(members, None))
    command.upgrade(create_alembic_config(connection), manifest.revision)
    tables = reflect_tables(connection)
    if {name: set(entry.columns) for name, entry in manifest.tables.items()} != {
        name: set(table.columns.keys()) for name, table in tables.items()
    }:
        raise CorruptArchiveError(f"the tables do not match migration {manifest.revision}")
    with prepare_bulk_load(connection, tables):
        for member in members:
            section, name, *subpath_parts = member.name.split("/")
            if section == TABLES_PREFIX:
                load_table_chunk(
                    connection, tables[name], manifest.tables[name].columns, _decompress_member(member)
                )
            elif section == FILES_PREFIX:
                _extract_file(member, staging_directory, [name, *subpath_parts])
    for name, table in tables.items():
        set_id_sequence(connection, table, last_id=manifest.tables[name].last_id)
    for directory, _, _ in os.walk(staging_directory):
        fsync_directory(Path(directory))
    return manifest


def _read_manifest(member: ArchiveMember | None) -> BackupManifest:
    if member is None or member.name != MANIFEST_MEMBER_NAME:
        raise CorruptArchiveError(f"the first member is not {MANIFEST_MEMBER_NAME}")
    manifest = BackupManifest.model_validate_json(member.read_bytes(MAX_TABLE_CHUNK_BYTES))
    if manifest.format > BACKUP_FORMAT_VERSION:
        raise UserError(NEWER_VERSION_MESSAGE)
    return manifest


def _decompress_member(member: ArchiveMember) -> bytes:
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
    chunk = decompressor.decompress(member.read_bytes(MAX_TABLE_CHUNK_BYTES), MAX_TABLE_CHUNK_BYTES)
    if not decompressor.eof:
        raise CorruptArchiveError(
            f"member {member.name!r} is truncated or exceeds {MAX_TABLE_CHUNK_BYTES} bytes"
        )
    return chunk


def _extract_file(member: ArchiveMember, staging_directory: Path, path_parts: list[str]) -> None:
    path = staging_directory.joinpath(*path_parts)
    is_inside = (
        path.is_relative_to(staging_directory) and ".." not in path.parts[len(staging_directory.parts) :]
    )
    if (
        not is_inside
        or is_excluded(path_parts[0], TOP_LEVEL_EXCLUDE_PATTERNS)
        or path.exists()
        or not path.parent.is_dir()
    ):
        raise CorruptArchiveError(f"member {member.name!r} is not a valid path in a data directory")
    if member.content is None:
        path.mkdir(mode=member.mode & 0o777 | 0o700)
        return
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, member.mode & 0o777)) as file:
        shutil.copyfileobj(member.content, file, COPY_BLOCK_BYTES)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    """Convert the exceptions that a malformed or newer archive causes into UserError."""
    try:
        yield
    except CommandError:
        raise UserError(NEWER_VERSION_MESSAGE) from None
    except CorruptArchiveError as error:
        raise UserError(f"The backup is corrupt, so nothing was restored: {error}") from None
    except (
        tarfile.TarError,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UserError("The file is not a Skypicket backup, or is corrupt. Nothing was restored") from error


def _require_empty_data_directory(settings: Settings) -> None:
    directory = settings.data_dir
    allowed_names = {
        STAGING_DIRECTORY_NAME,
        "lost+found",
        *(path.name for path in list_sqlite_files(settings)),
    }
    if directory.exists() and (
        unexpected_names := sorted({path.name for path in directory.iterdir()} - allowed_names)
    ):
        raise UserError(
            f"{directory} is not empty: it contains {unexpected_names[0]}. "
            "Stop any workstation and move the directory, or specify another with --data-dir"
        )


def _finalize_database(
    connection: Connection, manifest: BackupManifest, staging_directory: Path, now: datetime
) -> None:
    command.upgrade(create_alembic_config(connection), "head")
    with Session(connection) as session:
        detail = f"From the backup of {manifest.made_at.isoformat(timespec='seconds')}"
        record_audit_entry(session, actor=CONSOLE_ACTOR, action="site.restored", detail=detail, now=now)
        reset_restored_credentials(session, data_dir=staging_directory, now=now)
        add_logged_private_zones(session, now=now)
        session.flush()


def _remove_files(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _remove_directory_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
