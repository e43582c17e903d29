"""Early stopping: the score of the model after each round, and whether it has stopped rising."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxtree.boost.gradients import Diverged
from jaxtree.boost.losses import Loss
from jaxtree.boost.scores import Examples, Scores
from jaxtree.data.tables import Matrix, SparseMatrix, Table
from jaxtree.predict import add_scores
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


class Watched(Scores):
    """Rows whose scores follow a model as it grows."""

    def __init__(
        self, loss: Loss, table: Table, examples: Examples, baseline: np.ndarray, workers: Workers, processes: Processes
    ) -> None:
        super().__init__(loss, examples, workers, processes)
        self.scores[:] = baseline[:, None]
        self._table = _in_memory(table)
        self._n_trees = 0

    def follow(self, trees: Sequence[Tree]) -> None:
        add_scores(trees[self._n_trees :], self._table, self.scores, self.workers)
        self._n_trees = len(trees)

    def negative_loss(self, trees: Sequence[Tree]) -> float:
        self.follow(trees)
        return -finite(self.mean_loss())


@dataclass
class Stopping:
    """The scores begin with that of the baseline."""

    on_training: Callable[[], float]
    on_validation: Callable[[], float] | None
    is_by_loss: bool  # whether the scores are negated losses
    patience: int
    tolerance: float
    training_scores: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)

    def resume(self, training_scores: np.ndarray, validation_scores: np.ndarray, n_rounds: int) -> None:
        """After rounds with these scores. Those that were not taken then are NaN."""
        self.record()
        for own, earlier in (self.training_scores, training_scores), (self.validation_scores, validation_scores):
            if own:
                own[:0] = earlier[:-1].tolist() if len(earlier) else [math.nan] * n_rounds

    def record(self) -> None:
        self.training_scores.append(self.on_training())
        if self.on_validation:
            self.validation_scores.append(self.on_validation())

    @property
    def deciding_scores(self) -> list[float]:
        return self.validation_scores if self.on_validation else self.training_scores

    def describe(self) -> str:
        rows = "validation" if self.on_validation else "training"
        score = self.deciding_scores[-1]
        return f"{rows} loss {-score:.5g}" if self.is_by_loss else f"{rows} score {score:.5g}"

    @property
    def has_stalled(self) -> bool:
        """Whether none of the last `patience` scores beats the one before them by more than the tolerance."""
        scores = self.deciding_scores
        if len(scores) <= self.patience:
            return False
        before, *recent = scores[-self.patience - 1 :]
        return all(score <= before + self.tolerance for score in recent)


def finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise Diverged
    return loss


def _in_memory(table: Table) -> Table:
    """The rows are read in every round, so whatever they must be converted from is converted once."""
    if isinstance(table, Matrix | SparseMatrix):
        return table
    values = np.empty(table.shape)
    for rows in table.blocks():
        values[rows] = table.read(rows)
    return Matrix(values)
