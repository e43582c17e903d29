"""The running scores of some rows on the host, and their mean loss."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from jaxtree.boost import passes
from jaxtree.boost.fixed_point import TOO_LARGE
from jaxtree.boost.losses import Loss
from jaxtree.runtime.memory import aligned, frozen
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import Workers

THREAD_ROWS = 1 << 16  # fewer are done before another thread would wake

Result = TypeVar("Result")


class Examples(NamedTuple):
    """This process's rows."""

    target: np.ndarray  # uint16 labels, or float64
    weight: np.ndarray | None  # float64, or bool where it only says which rows count

    @classmethod
    def of(cls, target: np.ndarray, weight: np.ndarray | None, processes: Processes) -> "Examples":
        """Weights of 0 and 1 alone become flags, since rows of equal weight are rounded in a way of their own."""
        if weight is None or not all(processes.gather(bool(np.isin(weight, (0, 1)).all()))):
            return cls(target, weight)
        return cls(target, weight > 0)

    @property
    def counts(self) -> np.ndarray:
        """bool [rows]: whether each has any weight."""
        return np.ones(len(self.target), bool) if self.weight is None else self.weight > 0

    @property
    def has_weights(self) -> bool:
        return self.weight is not None and self.weight.dtype != bool

    def take(self, rows: np.ndarray) -> "Examples":
        """Of rows that count."""
        return Examples(self.target[rows], part(self.weight, rows) if self.has_weights else None)

    def without(self, rows: np.ndarray) -> "Examples":
        weight = self.counts if self.weight is None else self.weight.copy()
        weight[rows] = 0
        return Examples(self.target, weight)


class RawScores:
    def __init__(self, loss: Loss, examples: Examples, workers: Workers, processes: Processes) -> None:
        self.loss = loss
        self.target = frozen(examples.target)
        self.weight = None if examples.weight is None else frozen(examples.weight)
        self.examples = examples
        self.processes = processes
        self.n_rows = sum(processes.gather(len(self.target)))
        self._scores = aligned((loss.n_scores, len(self.target)), np.float64)
        self.use(workers)

    def use(self, workers: Workers) -> None:
        self.workers = workers
        self._shares = _shares(len(self.target), workers.count)

    @property
    def scores(self) -> np.ndarray:
        """[scores, rows], to be read or written."""
        return self._scores

    def total_loss(self) -> float:
        scores, losses = self.scores, self._losses
        self.map(lambda rows: self.loss.fill_losses(self.target, scores, rows, losses))
        return self._sum(losses, self.weight)

    def mean(self, values: np.ndarray) -> float:
        """Weighted, and NaN if a value is not finite."""
        return self._sum(values, self.weight) / self.total_weight

    def map(self, work: Callable[[slice], Result]) -> list[Result]:
        """The work on each thread's share of the rows."""
        return self.workers.map(work, self._shares)

    @cached_property
    def _losses(self) -> np.ndarray:
        return np.empty(len(self.target))

    @cached_property
    def total_weight(self) -> float:
        if self.weight is None:
            return self.n_rows
        if self.weight.dtype == bool:
            return sum(self.processes.gather(int(np.count_nonzero(self.weight))))
        return self._sum(self.weight, None)

    def _sum(self, values: np.ndarray, weight: np.ndarray | None) -> float:
        """Through integers, so that it is the same for any threads and processes."""
        values = frozen(values)
        largest = max(self.map(lambda rows: passes.largest_magnitude(values[rows], part(weight, rows))))
        largest = max(self.processes.gather(largest))
        if largest >= TOO_LARGE:
            return math.nan
        scale = passes.scale_for_sum(largest, self.n_rows.bit_length())
        total = sum(self.map(lambda rows: passes.whole_sum(values[rows], part(weight, rows), scale)))
        return sum(self.processes.gather(total)) / scale


def part(weight: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    return None if weight is None else weight[rows]


def _shares(n_rows: int, n_threads: int) -> list[slice]:
    """Each begins at a whole block, where the arrays are aligned."""
    n_shares = max(1, min(n_threads, n_rows // THREAD_ROWS))
    step = passes.BLOCK_ROWS * max(1, math.ceil(n_rows / (n_shares * passes.BLOCK_ROWS)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]
