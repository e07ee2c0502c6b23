"""Tests of linear assignment against a brute-force search."""

import itertools

import numpy as np
import pytest

from shared.matching import solve_assignment

MAX_COST = 9


@pytest.mark.parametrize("seed", range(25))
def test_solve_assignment_matches_brute_force_minimum(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(0, 5, 2))
    cost, allowed = rng.uniform(0, 8, shape), rng.random(shape) < 0.6
    pairs = solve_assignment(cost, allowed, max_cost=MAX_COST)
    assert all(allowed[pair] for pair in pairs)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)
    min_total_cost = min(
        sum(
            cost[row, column] - MAX_COST
            for row, column in enumerate(permutation[: shape[0]])
            if column < shape[1] and allowed[row, column]
        )
        for permutation in itertools.permutations(range(max(shape)))
    )
    assert sum(cost[pair] - MAX_COST for pair in pairs) == pytest.approx(min_total_cost)
