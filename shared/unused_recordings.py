"""Deletion of a rolling recording that no node maintains, because its node was renamed or has stopped.

Nodes and a workstation may share a data directory. Each running node renews a lease in its own recording,
and all of them delete from the recordings whose lease has expired.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from shared.files import write_if_changed

LEASE_FILE_NAME = "lease"  # Its content is the recording's age limit, in seconds.
UPLOAD_PLAN_FILE_NAME = "uploads.json"
LEASE_SECONDS = 60.0
MAX_PENDING_SECONDS = 7 * 86_400  # Video that awaits upload is kept this long, for its node to restart.
KEYFRAME_MARGIN_SECONDS = 60.0  # An upload needs the segments back to the previous key frame.


class _PlannedUpload(BaseModel):
    position: float
    end: float


_UPLOAD_LIST = TypeAdapter(list[_PlannedUpload])


def renew_recording_lease(directory: Path, max_age_seconds: float) -> None:
    """Mark the recording in `directory`, if there is one, as in use. Raises OSError."""
    if directory.exists():
        (directory / LEASE_FILE_NAME).touch(0o600)  # First, because a full disk fails the write.
        write_if_changed(directory / LEASE_FILE_NAME, b"%d" % max_age_seconds)


def trim_unused_recordings(data_directory: Path, now: float, min_free_bytes: float) -> None:
    """Delete the unused video that is over its own age limit, and more until `min_free_bytes` are free.

    Video that awaits upload is kept for MAX_PENDING_SECONDS. Another user's recording is inaccessible, and
    is skipped.
    """
    for lease_path in data_directory.glob(f"recordings-*/{LEASE_FILE_NAME}"):
        with suppress(OSError, ValueError):  # Another process may also be deleting it.
            directory, lease_age_seconds = lease_path.parent, now - lease_path.stat().st_mtime
            if abs(lease_age_seconds) <= LEASE_SECONDS:
                continue
            is_same_disk = directory.stat().st_dev == data_directory.stat().st_dev
            is_abandoned = lease_age_seconds > MAX_PENDING_SECONDS
            _trim_recording(
                directory,
                expiry_time=now - int(lease_path.read_bytes()),
                missing_bytes=min_free_bytes - shutil.disk_usage(directory).free if is_same_disk else 0,
                pending_ranges=[] if is_abandoned else _read_pending_ranges(directory),
            )


def _read_pending_ranges(directory: Path) -> list[tuple[float, float]]:
    """Return the start and the end of each unfinished upload of the recording in `directory`."""
    try:
        uploads = _UPLOAD_LIST.validate_json((directory / UPLOAD_PLAN_FILE_NAME).read_bytes())
    except FileNotFoundError, ValueError:  # The node also ignores a damaged plan.
        return []
    return [
        (upload.position - KEYFRAME_MARGIN_SECONDS, upload.end)
        for upload in uploads
        if upload.position < upload.end
    ]


def _trim_recording(
    directory: Path,
    *,
    expiry_time: float,
    missing_bytes: float,
    pending_ranges: Sequence[tuple[float, float]],
) -> None:
    """Delete segments, oldest first, and then `directory` unless it holds other files. Raises OSError."""
    for bucket_directory in sorted(directory.glob("camera-*/[0-9]*/"), key=lambda path: int(path.name)):
        for path in sorted(bucket_directory.glob("[0-9]*.segment*")):  # A kill may leave a partial one.
            start = int(path.name.partition("-")[0]) / 1000
            if missing_bytes <= 0 and start >= expiry_time:
                return
            if not any(first <= start <= last for first, last in pending_ranges):
                missing_bytes -= path.stat().st_size
                path.unlink()
        with suppress(OSError):  # It is not empty.
            bucket_directory.rmdir()
    for camera_directory in directory.glob("camera-*/"):
        camera_directory.rmdir()
    for name in (UPLOAD_PLAN_FILE_NAME, LEASE_FILE_NAME):
        (directory / name).unlink(missing_ok=True)
    directory.rmdir()
