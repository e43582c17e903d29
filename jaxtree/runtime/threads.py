"""Worker threads that live no longer than the call that needs them, since a pool that survives a fork hangs."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Self, TypeVar

import joblib

Task = TypeVar("Task")
Result = TypeVar("Result")

_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """`None` means all cores, or this worker's share of them under joblib. -1 is all, -2 all but one, and so on."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    # joblib tells each of its worker processes its share through this variable, and its threads nothing.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit():
        return max(1, min(int(share), _cores()))
    return 1 if joblib.parallel.get_active_backend()[0].nesting_level else _cores()


class Workers:
    """Runs tasks that release the GIL on the calling thread and on helpers, which start when first needed."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self.count = thread_count(n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The result of each task, in order. After an error or Ctrl-C no further task starts."""
        if self.count == 1 or len(tasks) < 2:
            return [work(task) for task in tasks]
        results: list[Any] = [None] * len(tasks)
        waiting = deque([*range(len(tasks)), *[None] * self.count])

        def drain() -> None:
            try:
                while (index := waiting.popleft()) is not None:
                    results[index] = work(tasks[index])
            except BaseException:
                waiting.extendleft([None] * self.count)
                raise

        self._pool = self._pool or ThreadPoolExecutor(self.count - 1, "jaxtree")
        helpers = [self._pool.submit(drain) for _ in range(min(self.count, len(tasks)) - 1)]
        try:
            drain()
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()
        return results


ONE_THREAD = Workers(1)
