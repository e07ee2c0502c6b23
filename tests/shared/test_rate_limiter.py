"""Tests of the token bucket and the keyed rate limiter."""

import itertools
import random

import pytest

from shared.rate_limiter import RateLimiter, TokenBucket

BURST_SECONDS = 2.0


def generate_requests(seed):
    """Yield (time, cost) pairs in seconds: bursts above the limit, with occasional idle periods."""
    rng, now = random.Random(seed), 1000.0
    for _ in range(200):
        now += rng.choices([0, rng.uniform(0, 0.3), 10], weights=[20, 30, 1])[0]
        yield now, rng.uniform(0.01, 0.8)


def assert_within_limit(requests):
    for start_index, (start_time, _) in enumerate(requests):
        totals = itertools.accumulate(cost for _, cost in requests[start_index:])
        for (end_time, _), total in zip(requests[start_index:], totals, strict=True):
            assert total <= end_time - start_time + BURST_SECONDS + 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_accepted_requests_stay_within_the_limit_in_every_interval(seed):
    limiter = RateLimiter(BURST_SECONDS)
    accepted = [
        (now, cost) for now, cost in generate_requests(seed) if not limiter.try_acquire("key", cost, now)
    ]
    assert 20 < len(accepted) < 200
    assert_within_limit(accepted)


@pytest.mark.parametrize("seed", range(5))
def test_retry_succeeds_only_after_returned_delay(seed):
    limiter, total_delay = RateLimiter(BURST_SECONDS), 0.0
    for now, cost in generate_requests(seed):
        if delay := limiter.try_acquire("key", cost, now + total_delay):
            total_delay += delay
            assert limiter.try_acquire("key", cost, now + total_delay - 0.002)
            assert not limiter.try_acquire("key", cost, now + total_delay)
    assert total_delay > 0


@pytest.mark.parametrize("seed", range(5))
def test_reservations_match_the_generic_cell_rate_algorithm(seed):
    limiter, theoretical_arrival_time = RateLimiter(BURST_SECONDS), 0.0
    for now, cost in generate_requests(seed):
        theoretical_arrival_time = max(theoretical_arrival_time, now) + cost
        expected_delay = max(0, theoretical_arrival_time - BURST_SECONDS - now)
        assert limiter.reserve_tokens("key", cost, now) == pytest.approx(expected_delay, abs=1e-9)


def test_keys_are_independent_and_a_reset_restores_the_burst():
    limiter = RateLimiter(BURST_SECONDS)
    assert [limiter.reserve_tokens(key, 1.5, now=0) for key in "aabb"] == [0, 1, 0, 1]
    limiter.reset_key("a")
    assert [limiter.reserve_tokens(key, 2, now=0) for key in "ab"] == [0, 3]


def test_bucket_refills_from_negative_balance_up_to_capacity():
    bucket = TokenBucket(tokens_per_second=100, burst_seconds=0.25)
    bucket.balance -= 125
    balances = []
    for elapsed_seconds, min_burst_seconds in (0.5, 0), (10, 0), (10, 1), (0, 0):
        bucket.refill(elapsed_seconds, min_burst_seconds=min_burst_seconds)
        balances.append(bucket.balance)
    assert balances == [-50, 25, 100, 25]
