"""Choosing alpha by how trees grown on most of the rows do on the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.hashing import mix
from jaxtree.kernels.interface import Sample
from jaxtree.prune.path import TIE, collapse_alphas
from jaxtree.prune.validation import Loss, Losses, Truth, node_losses
from jaxtree.runtime.report import Progress
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree

N_FOLDS = 5
FEWEST_ROWS = 2 * N_FOLDS  # folds of one row say too little to prune on
FOLDS_HELD = {"cv": N_FOLDS, "holdout": 1}
BATCHED_ROWS = 50_000  # up to here the folds' trees share their levels; above it one at a time takes less memory


class Scores(NamedTuple):
    """One item for each alpha."""

    mean_loss: np.ndarray
    standard_error: np.ndarray

    def chosen(self) -> int:
        """The last alpha, and so the smallest tree, whose loss is within one standard error of the least."""
        best = self.mean_loss.argmin()
        limit = (self.mean_loss[best] + self.standard_error[best]) * (1 + TIE)
        return int(np.flatnonzero(self.mean_loss <= limit)[-1])


def deal_folds(n_rows: int, classes: np.ndarray | None) -> np.ndarray:
    """Each row's fold. Every run of five rows, taken class by class, gives one row to each fold."""
    position = np.arange(n_rows)
    turns = (mix(0, position[: -(-n_rows // N_FOLDS)]) % N_FOLDS).astype(np.int64)
    turns[0] = 0  # so that a table of under five rows fills the first folds
    folds = np.empty(n_rows, np.int8)
    order = position if classes is None else np.argsort(classes, kind="stable")
    folds[order] = (position + turns.repeat(N_FOLDS)[:n_rows]) % N_FOLDS
    return folds


def fold_alphas(alphas: np.ndarray) -> np.ndarray:
    """The alphas at which a fold's tree stands in for each subtree of a path.

    A subtree is best from its alpha up to the next, and as in Breiman's CART the geometric middle is taken. What noise
    gains a split, summed over rows, does not grow with their number. So a leaf keeps its price of alpha × rows.
    """
    return np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf) * (N_FOLDS / (N_FOLDS - 1))


@dataclass
class CrossValidation:
    data: BinnedDataset
    sample: Sample  # what the tree to be pruned was grown on
    is_class: bool
    grow: Callable[[Sequence[Sample]], list[Tree]]
    workers: Workers

    def score(self, alphas: np.ndarray, n_folds: int, verbose: bool) -> tuple[Loss, Scores]:
        """Score a path's alphas on the first `n_folds` folds, from one tree a fold."""
        rows, processes, weights = self.sample.row_indices(len(self.data)), self.data.processes, self.sample.weights
        own, n_rows = processes.span(len(rows))
        target = processes.join((self.data.target.labels.codes if self.is_class else self.data.target.values)[rows])
        truth = Truth.of(target, processes.join(np.ones(len(rows)) if weights is None else weights), self.is_class)
        if n_rows == 1:  # the tree is a leaf, and no row can be spared
            return truth.loss, Scores(*np.zeros((2, 1)))
        folds, n_folds = deal_folds(n_rows, target if self.is_class else None), min(n_folds, n_rows)
        trees = self._trees(rows, folds[own], n_folds, n_rows <= BATCHED_ROWS, verbose)

        def held_out(truth: Truth) -> Scores:
            sums = np.zeros((3, len(alphas)))
            for fold, tree in enumerate(trees):
                held = np.flatnonzero(folds[own] == fold)
                losses = self._losses(tree, rows[held], truth.take(own.start + held))
                sums += _along_path(tree, losses, fold_alphas(alphas))
            return _summarise(sums, truth.weights[folds < n_folds], truth.unit)

        return _judge(held_out, truth)

    def _trees(self, rows: np.ndarray, folds: np.ndarray, n_folds: int, batched: bool, verbose: bool) -> list[Tree]:
        def without(fold: int) -> Sample:
            kept, weights = folds != fold, self.sample.weights
            return self.sample._replace(rows=rows[kept], weights=None if weights is None else weights[kept])

        trees, step = [], n_folds if batched else 1
        with Progress(verbose, "pruning", "folds", n_folds) as progress:
            for first in range(0, n_folds, step):
                trees += self.grow([without(fold) for fold in range(first, first + step)])
                progress.advance(step)
        return trees

    def _losses(self, tree: Tree, rows: np.ndarray, truth: Truth) -> Losses:
        """On these rows of this process, and those that the others give."""
        add = partial(node_losses, tree, self.data.as_table(rows), truth, self.workers)
        return self.data.processes.in_turn(add, Losses.none(tree))


def _judge(held_out: Callable[[Truth], Scores], truth: Truth) -> tuple[Loss, Scores]:
    """The plain scores, unless they would give up every split. Then finer ones have the last word.

    The error rate cannot see a split that changes no vote. And a rare class or a long tail widens the standard error
    by rows that every tree gets wrong alike.
    """
    scores = held_out(truth)
    if scores.chosen() < len(scores.mean_loss) - 1:
        return truth.loss, scores
    if truth.loss is Loss.ERROR:
        truth = truth._replace(loss=Loss.BRIER)
        scores = held_out(truth)
    return truth.loss, scores._replace(standard_error=held_out(truth._replace(less_root=True)).standard_error)


def _along_path(tree: Tree, losses: Losses, alphas: np.ndarray) -> np.ndarray:
    """[3, alphas]: the sums of `Losses` for the tree as pruned at each alpha."""
    step, found = alphas.searchsorted(collapse_alphas(tree) / (1 + TIE)), []
    for reaching, stopping in zip(losses.reaching.T, losses.stopping.T, strict=True):
        added = reaching - stopping - np.bincount(tree.parent[1:], reaching[1:], tree.node_count)
        found.append(stopping.sum() + np.bincount(step, added, len(alphas)).cumsum())
    return np.array(found)


def _summarise(sums: np.ndarray, weights: np.ndarray, unit: float) -> Scores:
    """The weighted mean of the rows' losses and its standard error. Neither depends on the scale of the weights."""
    linear, cross, square = sums
    mean = linear / weights.sum()
    spread = square - 2 * mean * cross + mean * mean * np.square(weights).sum()
    return Scores(mean.clip(0) * unit**2, np.sqrt(spread.clip(0)) / weights.sum() * unit**2)
