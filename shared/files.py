"""Atomic and durable file writes, and owner-only file permissions."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from shared.errors import UserError

PARTIAL_SUFFIX = ".partial"


def get_partial_path(path: Path) -> Path:
    """Return the default path, beside `path`, at which its next version is written."""
    return path.with_name(f"{path.name}{PARTIAL_SUFFIX}")


@contextmanager
def replace_atomically(path: Path, partial_path: Path | None = None) -> Iterator[Path]:
    """Yield `partial_path` for the caller to write, and rename it to `path` when the block succeeds.

    `partial_path` defaults to `get_partial_path(path)` and must be on the same file system. If the block
    raises, `path` is unchanged and the partial file is kept, unless it is empty. Nothing is fsynced:
    readers never see half a file, even after a kill, but only `open_durably` covers a power cut.
    """
    partial_path = partial_path or get_partial_path(path)
    try:
        yield partial_path
    except BaseException:
        if partial_path.exists() and not partial_path.stat().st_size:
            partial_path.unlink()
        raise
    partial_path.replace(path)


@contextmanager
def open_durably(path: Path, *, mode: int = 0o600, partial_path: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a new binary file that replaces `path` atomically when the block succeeds.

    The file is created with the permissions `mode`, less the umask, at `partial_path`. The default is a
    unique name beside `path`, so concurrent writers do not collide. The content is fsynced before the
    rename and the directory after it, so a power cut leaves either the old file or the new one.
    If the block raises, `path` is unchanged and the partial file is deleted. Raises OSError.
    """
    partial_path = partial_path or path.with_name(f"{path.name}.{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        with (
            replace_atomically(path, partial_path),
            open(partial_path, "xb", opener=partial(os.open, mode=mode)) as file,
        ):
            yield file
            file.flush()
            os.fsync(file.fileno())
    finally:
        partial_path.unlink(missing_ok=True)
    fsync_directory(path.parent)


def write_private_file(path: Path, content: bytes) -> None:
    """Durably replace `path` with `content`, readable by its owner only. Missing directories are created.

    The file is created in a private temporary directory: Windows ignores a file's mode, but the file
    inherits that directory's owner-only access list. Raises OSError.
    """
    make_private_directory(path.parent)
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory,
        open_durably(path, partial_path=Path(temporary_directory, path.name)) as file,
    ):
        file.write(content)


def make_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents with mode 0o700, and fsync each new entry.

    A directory that exists keeps its mode. Raises OSError.
    """
    if not directory.is_dir():
        make_private_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        fsync_directory(directory.parent)


def fsync_directory(directory: Path) -> None:
    """Flush the entries of `directory`, so that a creation, rename or deletion survives a power cut.

    Does nothing on Windows, which cannot open a directory. Raises OSError.
    """
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def set_private_umask() -> None:
    """Set the process's umask to 0o077.

    The data directory may be accessible to other users, and SQLite creates its files with the umask.
    """
    os.umask(0o077)


def restrict_to_owner(*paths: Path) -> None:
    """Remove group and other permissions from each regular file in `paths` that this user owns.

    Intended for files saved by a browser or an earlier release. Errors are ignored; POSIX only.
    """
    for path in paths:
        with suppress(OSError):
            file_stat = path.stat()
            if os.name == "posix" and path.is_file() and file_stat.st_uid == os.geteuid():
                path.chmod(file_stat.st_mode & 0o700)


def require_directory_owner(directory: Path) -> None:
    """Raise UserError if `directory` exists and is owned by another user. POSIX only.

    Private files that root creates in a service's directory would be unreadable by the service.
    """
    if os.name == "posix" and directory.exists() and (owner := directory.stat().st_uid) != os.geteuid():
        raise UserError(f"{directory} is owned by user {owner}: run this as that user")


def write_if_changed(path: Path, content: bytes) -> None:
    """Call `write_private_file` unless `path` already has `content`, so start-up works on a full disk."""
    if not path.exists() or path.read_bytes() != content:
        write_private_file(path, content)


def read_or_create_file(path: Path, create_content: Callable[[], str]) -> str:
    """Return the stripped text of `path`. A missing file is created, owner-only, from `create_content()`.

    Concurrent callers, in any process, all return the content of the one that creates the file first.
    """
    if not path.exists():
        make_private_directory(path.parent)
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
            candidate_path = Path(temporary_directory, path.name)
            write_private_file(candidate_path, f"{create_content()}\n".encode())
            with suppress(FileExistsError):
                path.hardlink_to(candidate_path)  # Atomic like a rename, but it never replaces a file.
        fsync_directory(path.parent)
    return path.read_text(encoding="utf-8").strip()
