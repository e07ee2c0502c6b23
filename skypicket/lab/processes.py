"""Maps a function over items in forked processes."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_job: tuple[Callable[[Any], Any], Sequence[Any]]  # Set in each worker process.


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Result]:
    """Yield `function(item)` for `items` in order, computed by `worker_count` processes, or by this one if 0.

    The processes are forked, so `function` and `items` are shared and only the results are pickled.
    """
    if not worker_count:
        yield from map(function, items)
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(worker_count, context, _set_job, (function, items)) as executor:
        yield from executor.map(_process_item, range(len(items)))


def _set_job(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _job
    _job = function, items


def _process_item(index: int) -> Any:
    function, items = _job
    return function(items[index])
