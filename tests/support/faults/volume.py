"""A small file system that a fault run can fill completely. Mounting it requires root."""

import os
import shutil
import subprocess
import threading
from contextlib import suppress

REFILL_INTERVAL_SECONDS = 0.05
MAX_ALLOCATION_BYTES = 2**24  # A failed allocation is rolled back.


class TmpfsVolume:
    """Context manager that mounts a tmpfs of `size_bytes` at the new directory `path`.

    On exit its files are copied to `path` plus ".copy", so that a failed run can be examined.
    """

    def __init__(self, path, size_bytes):
        self.path, self._size_bytes = path, size_bytes
        self._filler_path, self._stop_event, self._thread = path / "filler", threading.Event(), None

    def __enter__(self):
        self.path.mkdir()
        options = f"size={self._size_bytes},mode=1777"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.path], check=True)
        return self

    def __exit__(self, *_):
        self.free_space()
        try:
            shutil.copytree(self.path, self.path.with_suffix(".copy"))
        finally:
            subprocess.run(["umount", self.path], check=True)

    def fill_space(self):
        """Take all free space now, and keep taking whatever is released, as a runaway log does."""
        self._take_free_space()
        self._stop_event.clear()
        self._thread = threading.Thread(target=self._keep_full, daemon=True)
        self._thread.start()

    def free_space(self):
        self._stop_event.set()
        if self._thread:
            self._thread.join()
        self._filler_path.unlink(missing_ok=True)

    def _keep_full(self):
        while not self._stop_event.wait(REFILL_INTERVAL_SECONDS):
            self._take_free_space()

    def _take_free_space(self):
        with self._filler_path.open("ab") as filler:
            while (usage := os.statvfs(self.path)).f_bavail:
                with suppress(OSError):  # Another process took some of the space first.
                    offset = os.fstat(filler.fileno()).st_size
                    os.posix_fallocate(
                        filler.fileno(), offset, min(usage.f_bavail * usage.f_frsize, MAX_ALLOCATION_BYTES)
                    )
