"""Threads for the independent parts of one pass. ONNX Runtime and OpenCV release the interpreter lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


class WorkerPool:
    """Runs work on `thread_count` threads, which end with the pool. With 1, it starts none.

    ONNX Runtime's own threads divide each operator, which gains little on inputs as small as an ROI.
    """

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executor = ThreadPoolExecutor(thread_count, "inference")

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return the result of `function` for each of `items`, in their order."""
        is_parallel = min(self.thread_count, len(items)) > 1
        return list(self._executor.map(function, items) if is_parallel else map(function, items))


SERIAL_POOL = WorkerPool(1)
