"""The token bucket, and a rate limiter that keeps one for each key. Callers supply the time."""

import threading
from collections.abc import Hashable

_ROUNDING_TOLERANCE_SECONDS = 1e-3


class TokenBucket:
    """Tokens that accrue at `tokens_per_second`, up to `burst_seconds` of them. The bucket starts full.

    Callers subtract from `balance`. It may go negative, so a cost above the capacity can still be paid.
    """

    def __init__(self, tokens_per_second: float, burst_seconds: float) -> None:
        self._tokens_per_second, self._burst_seconds = tokens_per_second, burst_seconds
        self.balance = tokens_per_second * burst_seconds

    def refill(self, elapsed_seconds: float, *, min_burst_seconds: float = 0.0) -> None:
        """Add the tokens of `elapsed_seconds`, up to the capacity.

        `min_burst_seconds` raises the capacity for this call, for a caller that refills infrequently.
        """
        capacity = self._tokens_per_second * max(self._burst_seconds, min_burst_seconds)
        self.balance = min(self.balance + self._tokens_per_second * elapsed_seconds, capacity)


class RateLimiter:
    """A thread-safe token bucket for each key, holding up to `burst_seconds` of tokens.

    Tokens are seconds: at a limit of N requests per second, one request has `cost_seconds` 1 / N.
    `now` is in seconds of a monotonic clock. A key uses memory until `reset_key` is called.
    """

    def __init__(self, burst_seconds: float) -> None:
        self._burst_seconds = burst_seconds
        self._buckets: dict[Hashable, TokenBucket] = {}
        self._refilled_at: dict[Hashable, float] = {}
        self._lock = threading.Lock()

    def try_acquire(self, key: Hashable, cost_seconds: float, now: float) -> float:
        """Charge `key` and return 0, or charge nothing and return the seconds until a retry succeeds."""
        with self._lock:
            bucket = self._refill_bucket(key, now)
            if (retry_after_seconds := cost_seconds - bucket.balance) > _ROUNDING_TOLERANCE_SECONDS:
                return retry_after_seconds
            bucket.balance -= cost_seconds
            return 0.0

    def reserve_tokens(self, key: Hashable, cost_seconds: float, now: float) -> float:
        """Charge `key` unconditionally. Return the seconds to wait to stay within the limit, or 0."""
        with self._lock:
            bucket = self._refill_bucket(key, now)
            bucket.balance -= cost_seconds
            return max(0.0, -bucket.balance)

    def reset_key(self, key: Hashable) -> None:
        """Discard the state of `key`, so that its next request finds a full bucket."""
        with self._lock:
            self._buckets.pop(key, None)
            self._refilled_at.pop(key, None)

    def _refill_bucket(self, key: Hashable, now: float) -> TokenBucket:
        if key in self._buckets:
            self._buckets[key].refill(now - self._refilled_at[key])
        else:
            self._buckets[key] = TokenBucket(1.0, self._burst_seconds)
        self._refilled_at[key] = now
        return self._buckets[key]
