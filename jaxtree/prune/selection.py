"""Choosing alpha by how trees grown on most of the rows do on the others."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.target import Target
from jaxtree.hashing import mix
from jaxtree.kernels.interface import Sample
from jaxtree.prune.losses import AbsoluteError, BrierScore, Loss, PoissonDeviance, SquaredError
from jaxtree.prune.path import TIE, collapse_alphas
from jaxtree.prune.validation import Losses, Truth, node_losses
from jaxtree.runtime.report import Progress
from jaxtree.split.criteria import ABSOLUTE_ERROR, POISSON, Criterion
from jaxtree.tree import Tree

N_FOLDS = 5
FEWEST_ROWS = 2 * N_FOLDS  # folds of one row say too little to prune on
FOLDS_HELD = {"cv": N_FOLDS, "holdout": 1}
BATCHED_ROWS = 50_000  # up to here the folds' trees share their levels; above it one at a time takes less memory

Grow = Callable[[Sequence[Sample]], list[Tree]]


class AlphaScores(NamedTuple):
    """One item for each alpha."""

    mean_loss: np.ndarray
    standard_error: np.ndarray

    def chosen(self) -> int:
        """The alpha of least loss. Of several it is the last, and so the smallest tree."""
        return int(np.flatnonzero(self.mean_loss <= self.mean_loss.min() * (1 + TIE))[-1])


class Curve(NamedTuple):
    """The held-out rows' sums of `Losses` as a function of alpha, which steps wherever a fold's tree loses a split."""

    alphas: np.ndarray  # of the steps; the first is 0
    steps: np.ndarray  # [steps, 3]

    @classmethod
    def of(cls, tree: Tree, losses: Losses) -> "Curve":
        """A split that collapses answers for the rows that its children answered for."""
        inner = ~tree.is_leaf
        below = np.column_stack([np.bincount(tree.parent[1:], sums[1:], tree.node_count) for sums in losses.reaching.T])
        steps = (losses.reaching - losses.stopping - below)[inner]
        return cls(np.append(0, collapse_alphas(tree)[inner]), np.vstack([losses.stopping.sum(0), steps]))

    def at(self, alphas: np.ndarray) -> np.ndarray:
        """[3, alphas], for ascending alphas of which the last is infinite."""
        first = alphas.searchsorted(self.alphas / (1 + TIE))
        return np.array([np.bincount(first, steps, len(alphas)).cumsum() for steps in self.steps.T])


def deal_folds(n_rows: int, classes: np.ndarray | None) -> np.ndarray:
    """Each row's fold. Every run of five rows, taken class by class, gives one row to each fold."""
    position = np.arange(n_rows)
    turns = (mix(0, position[: -(-n_rows // N_FOLDS)]) % N_FOLDS).astype(np.int64)
    turns[0] = 0  # so that a table of under five rows fills the first folds
    folds = np.empty(n_rows, np.int8)
    order = position if classes is None else np.lexsort(np.atleast_2d(classes.T)[::-1])
    folds[order] = (position + turns.repeat(N_FOLDS)[:n_rows]) % N_FOLDS
    return folds


def fold_alphas(alphas: np.ndarray) -> np.ndarray:
    """The alphas at which a fold's tree stands in for each subtree of a path.

    A subtree is best from its alpha up to the next, and as in Breiman's CART the geometric middle is taken. What noise
    gains a split, summed over rows, does not grow with their number. So a leaf keeps its price of alpha × rows.
    """
    return np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf) * (N_FOLDS / (N_FOLDS - 1))


class CrossValidation:
    """The folds of the `sample` that a tree was grown on. The first `n_folds` are held out in turn."""

    def __init__(self, data: BinnedDataset, sample: Sample, criterion: Criterion, n_folds: int) -> None:
        self._data = data
        self._sample = sample
        self._rows = sample.row_indices(len(data))
        self._own, self.n_rows = data.processes.span(len(self._rows))
        targets = data.processes.join(data.target.as_numbers(criterion.is_regression)[self._rows])
        weights = data.processes.join(sample.row_weights(len(data)))
        self.loss = _proper_loss(criterion, data.target, targets)
        self._truth = Truth.of(targets, weights, self.loss)
        self._folds = deal_folds(self.n_rows, None if criterion.is_regression else targets)
        self.n_folds = min(n_folds, self.n_rows)

    def curve(self, grow: Grow, progress: Progress) -> Curve:
        """From one tree a fold."""
        if self.n_rows == 1:  # the tree is a leaf, and no row can be spared
            return Curve(np.zeros(1), np.zeros((1, 3)))
        curves = []
        for fold, tree in enumerate(self._trees(grow)):
            curves.append(Curve.of(tree, self._losses(tree, fold)))
            progress.advance()
        return Curve(*map(np.concatenate, zip(*curves, strict=True)))

    def scores(self, curve: Curve, alphas: np.ndarray) -> AlphaScores:
        """Those of the subtrees on a path, given its alphas."""
        return self._summarise(*curve.at(fold_alphas(alphas)))

    def least(self, curve: Curve) -> tuple[float, float]:
        """The least loss at any alpha, and its standard error."""
        scores = self._summarise(*curve.at(np.append(np.unique(curve.alphas), np.inf)))
        best = scores.chosen()
        return scores.mean_loss[best], scores.standard_error[best]

    def _summarise(self, linear: np.ndarray, cross: np.ndarray, square: np.ndarray) -> AlphaScores:
        """The weighted mean of the rows' losses and its standard error. Neither depends on the weights' scale."""
        weights = self._truth.weights[self._folds < self.n_folds]
        mean = linear / weights.sum()
        spread = square - 2 * mean * cross + mean * mean * np.square(weights).sum()
        error = np.sqrt(spread.clip(0)) / weights.sum()
        return AlphaScores(mean.clip(0) * self.loss.scale, error * self.loss.scale)

    def _trees(self, grow: Grow) -> Iterator[Tree]:
        step = self.n_folds if self.n_rows <= BATCHED_ROWS else 1
        for first in range(0, self.n_folds, step):
            yield from grow([self._without(fold) for fold in range(first, first + step)])

    def _without(self, fold: int) -> Sample:
        kept = self._folds[self._own] != fold
        weights = self._sample.weights
        return self._sample._replace(rows=self._rows[kept], weights=None if weights is None else weights[kept])

    def _losses(self, tree: Tree, fold: int) -> Losses:
        """On the fold's rows in this process, and those that the others give."""
        held = np.flatnonzero(self._folds[self._own] == fold)
        table = self._data.as_table(self._rows[held])
        add = partial(node_losses, tree, table, self._truth.take(self._own.start + held))
        return self._data.processes.in_turn(add, Losses.none(tree))


def _proper_loss(criterion: Criterion, target: Target, targets: np.ndarray) -> Loss:
    """One that is least for the true shares, mean or median. The error rate cannot see a split that changes no vote."""
    if not criterion.is_regression:
        return BrierScore(tuple(len(output.labels.classes) for output in target.outputs))
    return {POISSON: PoissonDeviance, ABSOLUTE_ERROR: AbsoluteError}.get(criterion, SquaredError).fenced(targets)
