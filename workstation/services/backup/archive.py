"""The backup format: a streamed tar file whose last member is the SHA-256 of all other members."""

import hashlib
import io
import tarfile
import time
from collections.abc import Iterator
from typing import IO, NamedTuple, cast

from pydantic import AwareDatetime, BaseModel, Field

MANIFEST_MEMBER_NAME = "skypicket-backup.json"
TABLES_PREFIX, FILES_PREFIX = "tables", "files"
BACKUP_FORMAT_VERSION = 1

CHECKSUM_MEMBER_NAME = "SHA256"
COPY_BLOCK_BYTES = 1 << 20


class ManifestTableEntry(BaseModel):
    """A table's column names in dump order, and the highest id that was ever allocated in it."""

    columns: list[str]
    last_id: int = Field(ge=0, lt=2**63)


class BackupManifest(BaseModel):
    """The archive's first member: its format version, creation time and database schema."""

    format: int
    made_at: AwareDatetime
    revision: str = Field(pattern=r"^\w+$")  # The database's Alembic revision.
    tables: dict[str, ManifestTableEntry]


class CorruptArchiveError(Exception):
    """The archive is malformed. The message is a lower-case clause that names the defect."""


class ArchiveMember(NamedTuple):
    """A file or directory in the archive."""

    name: str
    mode: int
    content: IO[bytes] | None  # None for a directory. Readable only until the next member is read.

    def read_bytes(self, max_bytes: int) -> bytes:
        """Return the content. Raise CorruptArchiveError for a directory or for more than `max_bytes`."""
        if self.content is None or len(content := self.content.read(max_bytes + 1)) > max_bytes:
            raise CorruptArchiveError(
                f"member {self.name!r} must be a regular file of at most {max_bytes} bytes"
            )
        return content


class _ArchiveHasher:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._source: IO[bytes] = io.BytesIO()

    def wrap_member(self, tar_info: tarfile.TarInfo, source: IO[bytes]) -> IO[bytes]:
        """Hash the member's header, and return a reader of `source` that hashes all bytes read."""
        self._hash.update(
            f"{tar_info.name}\0{tar_info.mode}\0{tar_info.size}\0".encode(errors="surrogateescape")
        )
        self._source = source
        return cast(IO[bytes], self)

    def read(self, size: int) -> bytes:
        block = self._source.read(size)
        self._hash.update(block)
        return block

    def get_checksum_line(self) -> bytes:
        return f"{self._hash.hexdigest()}\n".encode()


class ArchiveWriter:
    """Write an archive to `destination`, which need not be seekable."""

    def __init__(self, destination: IO[bytes]) -> None:
        self._tar = tarfile.open(fileobj=destination, mode="w|")  # noqa: SIM115 (closed by `finalize_archive`)
        self._hasher = _ArchiveHasher()

    def add_bytes(self, name: str, content: bytes) -> None:
        """Add a file with mode 0600."""
        self.add_file(name, io.BytesIO(content), size=len(content), mode=0o600)

    def add_file(self, name: str, source: IO[bytes] | None, *, size: int, mode: int) -> None:
        """Add a file of `size` bytes from `source`, or a directory if `source` is None."""
        tar_info = tarfile.TarInfo(name)
        tar_info.type = tarfile.REGTYPE if source else tarfile.DIRTYPE
        tar_info.size, tar_info.mode, tar_info.mtime = size, mode, int(time.time())
        self._tar.addfile(tar_info, self._hasher.wrap_member(tar_info, source or io.BytesIO()))
        _clear_member_cache(self._tar)

    def finalize_archive(self) -> None:
        """Write the checksum trailer and close the archive."""
        self.add_bytes(CHECKSUM_MEMBER_NAME, self._hasher.get_checksum_line())
        self._tar.close()


def read_archive_members(source: IO[bytes]) -> Iterator[ArchiveMember]:
    """Yield each member except the checksum trailer; raise CorruptArchiveError if verification fails.

    The checksum is verified last, so no member is trustworthy until the iteration has finished.
    """
    hasher = _ArchiveHasher()
    with tarfile.open(fileobj=source, mode="r|") as tar:
        while tar_info := tar.next():
            _clear_member_cache(tar)
            if (
                tar_info.size < 0
                or tar_info.type not in (tarfile.REGTYPE, tarfile.DIRTYPE)
                or tar_info.issparse()
            ):
                raise CorruptArchiveError(
                    f"member {tar_info.name!r} is neither a regular file nor a directory"
                )
            member_file = tar.extractfile(tar_info)
            if tar_info.name == CHECKSUM_MEMBER_NAME:
                if (
                    ArchiveMember(CHECKSUM_MEMBER_NAME, 0, member_file).read_bytes(100)
                    != hasher.get_checksum_line()
                ):
                    raise CorruptArchiveError("the checksum does not match")
                return
            content = hasher.wrap_member(tar_info, member_file or io.BytesIO())
            yield ArchiveMember(tar_info.name, tar_info.mode, content if member_file else None)
            while content.read(COPY_BLOCK_BYTES):
                pass
    raise CorruptArchiveError("the archive ends before its checksum")


def _clear_member_cache(tar: tarfile.TarFile) -> None:
    """Empty tarfile's in-memory member list, which would grow to millions of entries on a large site."""
    tar.members.clear()  # type: ignore[attr-defined]
