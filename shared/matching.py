"""Linear assignment. It uses lap, which imports in 2 ms; SciPy's solver would double the start-up time."""

import lap
import numpy as np
from numpy.typing import NDArray

from shared.geometry import FloatArray


def solve_assignment(
    cost: FloatArray, allowed: NDArray[np.bool_], *, max_cost: float
) -> list[tuple[int, int]]:
    """Return the one-to-one (row, column) pairs that minimise the sum of `cost - max_cost`.

    `cost` and `allowed` have shape (rows, columns). A pair is never returned if it is not `allowed` or costs
    more than `max_cost`.
    """
    rows, columns = np.flatnonzero(allowed.any(axis=1)), np.flatnonzero(allowed.any(axis=0))
    if not len(rows):
        return []
    candidate_costs = np.where(allowed, cost, max_cost + 1)[np.ix_(rows, columns)]
    _, assigned_columns, _ = lap.lapjv(candidate_costs, extend_cost=True, cost_limit=max_cost)
    is_assigned = assigned_columns >= 0
    return list(zip(rows[is_assigned].tolist(), columns[assigned_columns[is_assigned]].tolist(), strict=True))
