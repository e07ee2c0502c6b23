"""Deletion of old segments, which keeps a node's recording within its quota and its age limit."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from edge_node.recording.segments import BUCKET_SECONDS, scan_directory
from shared.commands import DiskLimit
from shared.constants import DEFAULT_RECORDING_HOURS, DEFAULT_RECORDING_MEGABYTES
from shared.unused_recordings import renew_recording_lease, trim_unused_recordings

# The recording shrinks to leave this much of the disk free, or this many bytes if that is less.
RESERVED_DISK_FRACTION, MAX_RESERVED_BYTES = 0.2, 20_000_000_000
RECENT_SECONDS = 60.0  # The video before an incursion that starts now, back to its key frame.
# For the workstation to request the rest of an incursion that several cameras saw.
MIN_MAX_AGE_SECONDS = 600.0
DISK_SIZE_TOLERANCE = 0.001  # The size that some file systems report varies with their content.

TimeRanges = Mapping[Path, Sequence[tuple[float, float]]]  # (start, end) pairs by camera directory


@dataclass(frozen=True)
class RecordingLimits:
    """The quota of all of a node's cameras, and the age at which video is deleted."""

    megabytes: int = DEFAULT_RECORDING_MEGABYTES
    hours: float = DEFAULT_RECORDING_HOURS


class _StoredFile(NamedTuple):
    start: float
    path: Path
    size_bytes: int


class SegmentEvictor:
    """Keeps the camera directories in `directory` within `limits`, and within the workstation's `disk_limit`.

    It also deletes from the unused recordings beside `directory`, which are the first to free space.
    """

    def __init__(self, directory: Path, limits: RecordingLimits) -> None:
        self._directory, self._limits = directory, limits
        self._bucket_sizes: dict[tuple[int, str], int] = {}  # Bytes by (bucket, camera directory's name).
        self.disk_limit: DiskLimit | None = None

    def evict_segments(self, now: float, pending_ranges: TimeRanges) -> bool:
        """Delete expired and excess segments, oldest first. Return True if one in `pending_ranges` went too.

        Those and the most recent ones are deleted last, and only to meet the quota. Raises OSError.
        """
        data_directory = self._directory.parent
        max_age_seconds = max(self._limits.hours * 3600, MIN_MAX_AGE_SECONDS)
        with suppress(OSError):  # On a full disk, eviction must still free space.
            renew_recording_lease(self._directory, max_age_seconds)
        trim_unused_recordings(data_directory, now, self._compute_reserved_bytes(data_directory))
        self._update_bucket_sizes(now)
        if not self._bucket_sizes:
            return False
        free_bytes = shutil.disk_usage(self._directory).free
        missing_free_bytes = self._compute_reserved_bytes(self._directory) - free_bytes
        quota_bytes, total_bytes = self._limits.megabytes * 1_000_000, sum(self._bucket_sizes.values())
        target_bytes = min(quota_bytes, total_bytes - missing_free_bytes)
        expiry_time = now - max_age_seconds

        def is_pending(file: _StoredFile) -> bool:
            return any(
                start <= file.start <= end for start, end in pending_ranges.get(file.path.parents[1], ())
            )

        if total_bytes > target_bytes or min(self._bucket_sizes)[0] * BUCKET_SECONDS < expiry_time:
            for file in self._iter_files(now):
                if total_bytes <= target_bytes and expiry_time <= file.start <= now:
                    break
                is_surplus = total_bytes > target_bytes or file.start < expiry_time
                if is_surplus and abs(now - file.start) > RECENT_SECONDS and not is_pending(file):
                    total_bytes -= self._delete_file(file)
        has_lost_pending_video = False
        for file in self._iter_files(now) if total_bytes > quota_bytes else ():
            has_lost_pending_video |= is_pending(file)
            if (total_bytes := total_bytes - self._delete_file(file)) <= quota_bytes:
                break
        return has_lost_pending_video

    def _compute_reserved_bytes(self, directory: Path) -> float:
        """Return how much of the disk of `directory` recordings must leave free."""
        usage, limit = shutil.disk_usage(directory), self.disk_limit
        reserved_bytes = min(RESERVED_DISK_FRACTION * usage.total, MAX_RESERVED_BYTES)
        if limit and math.isclose(limit.total_bytes, usage.used + usage.free, rel_tol=DISK_SIZE_TOLERANCE):
            return max(reserved_bytes, limit.min_free_bytes)
        return reserved_bytes

    def _update_bucket_sizes(self, now: float) -> None:
        """Measure the buckets that are new or may still grow, and remove the old ones that are empty."""
        bucket_sizes = {}
        for camera_entry in scan_directory(self._directory):
            for entry in scan_directory(Path(camera_entry)):
                if not entry.name.isdecimal():
                    continue
                key = int(entry.name), camera_entry.name
                is_active = -RECENT_SECONDS < now - key[0] * BUCKET_SECONDS < BUCKET_SECONDS + RECENT_SECONDS
                if is_active or key not in self._bucket_sizes:
                    self._bucket_sizes[key] = sum(file.size_bytes for file in self._list_files(*key))
                if is_active or self._bucket_sizes[key] > 0:
                    bucket_sizes[key] = self._bucket_sizes[key]
                else:
                    with suppress(OSError):  # It is not empty, so the next call measures it again.
                        Path(entry).rmdir()
        self._bucket_sizes = bucket_sizes

    def _iter_files(self, now: float) -> Iterator[_StoredFile]:
        """Yield all files, oldest first. Those in the future predate a reset of the clock."""
        latest_bucket = (now + RECENT_SECONDS) // BUCKET_SECONDS
        keys = sorted(self._bucket_sizes, key=lambda key: (key[0] <= latest_bucket, key))
        for _, bucket_keys in groupby(keys, lambda key: key[0]):
            yield from sorted(file for key in bucket_keys for file in self._list_files(*key))

    def _list_files(self, bucket: int, camera_name: str) -> list[_StoredFile]:
        """Return the bucket's segments, with the partial ones that a kill has left."""
        files = []
        for entry in scan_directory(self._directory / camera_name / str(bucket)):
            with suppress(FileNotFoundError, ValueError):
                start = int(entry.name.partition("-")[0]) / 1000
                files.append(_StoredFile(start, Path(entry), entry.stat().st_size))
        return files

    def _delete_file(self, file: _StoredFile) -> int:
        file.path.unlink(missing_ok=True)
        self._bucket_sizes[int(file.path.parent.name), file.path.parts[-3]] -= file.size_bytes
        return file.size_bytes
