"""Per-process limits on request rates, open streams and concurrent reads."""

import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext

from anyio import Semaphore, to_thread
from anyio.lowlevel import RunVar
from fastapi import Depends, HTTPException, Request

from shared.rate_limiter import RateLimiter

MAX_CONCURRENT_READS = 8

_read_semaphore: RunVar[Semaphore] = RunVar("read_semaphore")  # One per event loop.


class ClientLimiter:
    """Thread-safe per-client limits on request rate and open streams."""

    def __init__(self) -> None:
        self._rate_limiter = RateLimiter(burst_seconds=60)
        self._open_stream_counts: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def consume_request(self, bucket_key: Hashable, *, requests_per_minute: int, now: float) -> float:
        """Return 0 if the request is allowed, otherwise the seconds until it would be.

        The burst size is `requests_per_minute`. `now` is monotonic time in seconds.
        """
        return self._rate_limiter.try_acquire(bucket_key, 60 / requests_per_minute, now)

    @contextmanager
    def acquire_stream_slot(
        self, client_key: Hashable, stream_type: str, *, max_streams: int
    ) -> Iterator[None]:
        """Hold one of the client's `max_streams` slots for `stream_type`. Raise HTTP 429 if none is free."""
        with self._lock:
            if self._open_stream_counts[client_key, stream_type] >= max_streams:
                raise HTTPException(
                    429, f"You have {max_streams} {stream_type} open already", {"Retry-After": "10"}
                )
            self._open_stream_counts[client_key, stream_type] += 1
        try:
            yield
        finally:
            with self._lock:
                self._open_stream_counts -= Counter([(client_key, stream_type)])


async def run_with_read_slot[T](read_chunk: Callable[[], T]) -> T:
    """Call `read_chunk` on a worker thread while holding a read slot. For streamed responses."""
    async with _get_read_semaphore():
        return await to_thread.run_sync(read_chunk)


def _get_read_semaphore() -> Semaphore:
    if _read_semaphore.get(None) is None:
        _read_semaphore.set(Semaphore(MAX_CONCURRENT_READS))
    return _read_semaphore.get()


async def _acquire_read_slot(request: Request) -> AsyncIterator[None]:
    async with _get_read_semaphore() if request.method in ("GET", "HEAD") else nullcontext():
        yield


# The "function" scope releases the slot before the response is sent, so a slow client does not hold it.
READ_SLOT_DEPENDENCY = Depends(_acquire_read_slot, scope="function")
