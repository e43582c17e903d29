"""Early stopping: the score of the model after each round, and whether it has stopped rising."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxtree.boost.gradients import Diverged
from jaxtree.boost.losses import Loss
from jaxtree.boost.scores import Examples, RawScores
from jaxtree.data.tables import Matrix, SparseMatrix, Table
from jaxtree.predict import add_scores
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree

SMALL_LOSS = 0.01
SAME_SCORE = 1e-9  # as a share of it, since the order and the scale of a sum may differ between fits
MOST_UNSCORED = 16  # rounds, so that the progress shown stays fresh
MOST_CONVERTED_CELLS = 1 << 25  # 256 MB

Measure = Callable[[int], float]  # the score after so many rounds, asked in ascending order; higher is better


class Watched(RawScores):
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
        return -finite(self.total_loss() / self.total_weight)


@dataclass
class Stopping:
    """Item `n` of the scores is that after `n` rounds.

    They are taken only when a stall could have come, since the trees of several rounds are fetched and assembled in
    little more time than those of one.
    """

    on_training: Measure
    on_validation: Measure | None
    is_by_loss: bool  # whether the scores are negated losses
    patience: int
    tolerance: float
    training_scores: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    first_comparable: int = 0  # the scores before this one may be of other rows, or by another measure
    baseline_score: float | None = None  # of the present rows, where the first score may be of others

    def resume(self, training_scores: np.ndarray, validation_scores: np.ndarray, n_rounds: int, again: Measure) -> None:
        """After rounds with these scores. Those that were not taken then are NaN.

        Any of them may be of other rows, or by another measure. So those that could stop the fit are checked against
        `again`, which scores the earlier rounds as the new ones will be.
        """
        unknown = [math.nan] * n_rounds
        self.training_scores = training_scores[:-1].tolist() or unknown.copy()
        if self.on_validation:
            self.validation_scores = validation_scores[:-1].tolist() or unknown
        self.baseline_score = again(0)
        self.first_comparable = max(0, n_rounds + 1 - self.patience)
        for number in range(self.first_comparable, n_rounds):
            if not math.isclose(again(number), self._scores[number], rel_tol=SAME_SCORE):
                self.first_comparable = number + 1

    def catch_up(self, n_rounds: int) -> None:
        for number in range(len(self.training_scores), n_rounds + 1):
            self.training_scores.append(self.on_training(number))
            if self.on_validation:
                self.validation_scores.append(self.on_validation(number))

    @property
    def next_check(self) -> int:
        """The number of rounds before which there can be no stall."""
        first = len(self._scores)
        return next(filter(self.may_stall, range(first, first + MOST_UNSCORED)), first + MOST_UNSCORED)

    def may_stall(self, n_rounds: int) -> bool:
        """Whether none of the last `patience` scores, as far as known, beats the one before by over the tolerance."""
        if n_rounds < self.first_comparable + self.patience:
            return False
        before, *recent = self._scores[n_rounds - self.patience :]
        enough = before + self._least_improvement
        return all(score <= enough for score in recent)

    def describe(self) -> str:
        rows = "validation" if self.on_validation else "training"
        return f"{rows} loss {-self._scores[-1]:.5g}" if self.is_by_loss else f"{rows} score {self._scores[-1]:.5g}"

    @property
    def _least_improvement(self) -> float:
        """The tolerance shrinks with a small first loss, or a y in small units would stop every fit at once."""
        first = abs(self._scores[0] if self.baseline_score is None else self.baseline_score)
        return self.tolerance * (first / SMALL_LOSS if self.is_by_loss and first < SMALL_LOSS else 1)

    @property
    def _scores(self) -> list[float]:
        """Those that decide."""
        return self.validation_scores if self.on_validation else self.training_scores


def finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise Diverged
    return loss


def _in_memory(table: Table) -> Table:
    """The rows are read in every round, so whatever they must be converted from is converted once.

    A large table stays as it is, since its bins may be those of a sparse matrix.
    """
    if isinstance(table, Matrix | SparseMatrix) or math.prod(table.shape) > MOST_CONVERTED_CELLS:
        return table
    return Matrix(as_array(table))


def as_array(table: Table) -> np.ndarray:
    """In float64. It is filled a block at a time, so it takes little more memory than its own."""
    values = np.empty(table.shape)
    for rows in table.blocks():
        values[rows] = table.read(rows)
    return values
