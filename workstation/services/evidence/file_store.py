"""Content-addressed storage of snapshot and clip files."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from shared.files import PARTIAL_SUFFIX, fsync_directory, open_durably

EvidenceSuffix = Literal["jpg", "mp4"]

DELETION_HOLD_GLOB = "*.hold"
DELETION_HOLD_TTL_SECONDS = 600
MIN_ORPHAN_AGE_SECONDS = 3600  # By then a file's writer has committed its row or has terminated.


class DiskUsage(NamedTuple):
    used_bytes: int
    free_bytes: int

    @property
    def total_bytes(self) -> int:
        """The capacity without reserved blocks, as `df` computes it."""
        return self.used_bytes + self.free_bytes

    def get_excess_bytes(self, max_percent: int | None) -> int:
        """Return the number of bytes to free for usage to be at most `max_percent`. None is no limit."""
        return max(0, self.used_bytes - self.total_bytes * (max_percent or 100) // 100)


class EvidenceStore:
    """Files named by the SHA-256 of their content, so writes are idempotent and changes are detectable."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def get_path(self, sha256: str, suffix: EvidenceSuffix) -> Path:
        return self._root / sha256[:2] / f"{sha256}.{suffix}"

    def write_file(self, content: bytes, suffix: EvidenceSuffix) -> str:
        """Write `content` durably and return its SHA-256 hex digest."""
        sha256 = hashlib.sha256(content).hexdigest()
        path = self.get_path(sha256, suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_durably(path, mode=0o666) as file:
            file.write(content)
        for directory in path.parents[1:3]:  # The prefix directory and the root may be new entries too.
            fsync_directory(directory)
        return sha256

    def list_hash_prefixes(self) -> list[str]:
        """Return the names of the two-digit hash prefix directories that exist, sorted."""
        return sorted(directory.name for directory in self._root.glob("[0-9a-f][0-9a-f]"))

    def find_orphan_files(
        self, prefix: str, *, referenced_hashes: Container[str | None], written_before: datetime
    ) -> list[Path]:
        """Return partial files under `prefix`, and unreferenced files older than `written_before`."""
        return [
            path
            for path in (self._root / prefix).iterdir()
            if path.suffix == PARTIAL_SUFFIX
            or (path.stem not in referenced_hashes and _is_modified_before(path, written_before.timestamp()))
        ]

    def delete_files(self, paths: Iterable[Path]) -> None:
        """Delete `paths`, except recently written files, whose rows may not be committed yet."""
        for path in paths:
            if _is_modified_before(path, time.time() - MIN_ORPHAN_AGE_SECONDS):
                path.unlink(missing_ok=True)

    def get_disk_usage(self) -> DiskUsage:
        usage = shutil.disk_usage(self._root if self._root.exists() else self._root.parent)
        return DiskUsage(usage.used, usage.free)

    @contextmanager
    def suspend_deletion(self) -> Iterator[Callable[[], None]]:
        """Suspend file deletion in all processes, and yield a function that renews the hold.

        The hold expires `DELETION_HOLD_TTL_SECONDS` after its last renewal.
        """
        hold_path = self._root / DELETION_HOLD_GLOB.replace("*", uuid.uuid4().hex)

        def renew_hold() -> None:
            # The root may not exist yet, or the disk may be unwritable. A backup must proceed regardless.
            with suppress(OSError):
                hold_path.touch()

        renew_hold()
        try:
            yield renew_hold
        finally:
            with suppress(OSError):
                hold_path.unlink()

    def is_deletion_suspended(self) -> bool:
        return any(
            not _is_modified_before(hold_path, time.time() - DELETION_HOLD_TTL_SECONDS)
            for hold_path in self._root.glob(DELETION_HOLD_GLOB)
        )


def _is_modified_before(path: Path, timestamp: float) -> bool:
    try:
        return path.stat().st_mtime < timestamp
    except FileNotFoundError:
        return False
