"""The thread on which each background worker runs."""

import threading
import time
from collections.abc import Callable


class PeriodicThread:
    """Context manager that calls `callback` on a thread, waiting `interval_seconds` after each call.

    An exception from `callback` is passed to `on_error`, and the loop continues.
    """

    def __init__(
        self,
        name: str,
        callback: Callable[[], object],
        *,
        interval_seconds: float,
        on_error: Callable[[Exception], None],
    ) -> None:
        self._callback, self._interval_seconds, self._on_error = callback, interval_seconds, on_error
        self._is_stopping = False
        self._iteration_started_at: float | None = None
        self._wake_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._is_stopping = True
        self.wake_up()
        self._thread.join()

    @property
    def iteration_age_seconds(self) -> float:
        """Time since the latest call of `callback` began; 0 before the first call."""
        return 0.0 if self._iteration_started_at is None else time.monotonic() - self._iteration_started_at

    def wake_up(self) -> None:
        """Start the next iteration without waiting for the rest of `interval_seconds`. Thread-safe."""
        self._wake_event.set()

    def _run_loop(self) -> None:
        while not self._is_stopping:
            self._iteration_started_at = time.monotonic()
            try:
                self._callback()
            except Exception as error:  # No exception may end the thread: alarms depend on it.
                self._on_error(error)
            self._wake_event.wait(self._interval_seconds)
            self._wake_event.clear()
