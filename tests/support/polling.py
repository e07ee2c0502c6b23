"""Polling for asynchronous conditions in tests."""

import time

MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.02, 0.2


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` and return its first truthy value.

    `timeout_seconds` is long enough that only a failing test reaches it, even on a slow machine. The
    interval grows with the elapsed time, because frequent requests take CPU time from the awaited process.
    """
    started_at = time.monotonic()
    while not (value := condition()):
        elapsed_seconds = time.monotonic() - started_at
        assert elapsed_seconds < timeout_seconds, f"condition is still false after {timeout_seconds} s"
        time.sleep(min(max(elapsed_seconds / 10, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS))
    return value
