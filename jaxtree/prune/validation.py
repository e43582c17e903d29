"""The losses of a tree's nodes on rows that it was not grown on, and reduced-error pruning."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from jaxtree.data.tables import Table
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.predict import arrivals
from jaxtree.prune.path import TIE
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


class Loss(StrEnum):
    ERROR = "error rate"
    BRIER = "Brier score"  # the squared error of the class shares, summed over the classes
    SQUARED = "squared error"


class Truth(NamedTuple):
    """What rows should be given, and what they lose by another answer."""

    values: np.ndarray  # float64: targets, or the indices of classes
    weights: np.ndarray  # the largest is 1
    loss: Loss
    unit: float  # losses are counted in its square, so that their own squares stay finite
    less_root: bool = False  # whether each row's loss is counted from what it loses at the root

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, is_class: bool) -> "Truth":
        weights = np.ones(len(values)) if weights is None else weights / weights.max()
        loss, unit = (Loss.ERROR, 1.0) if is_class else (Loss.SQUARED, float(np.ptp(values)) or 1.0)
        return cls(values.astype(float), weights, loss, unit)

    def take(self, rows: np.ndarray) -> "Truth":
        return self._replace(values=self.values[rows], weights=self.weights[rows])


class Losses(NamedTuple):
    """[nodes, 3]: sums of weight × loss, weight² × loss and (weight × loss)², were the node to answer for the rows."""

    reaching: np.ndarray
    stopping: np.ndarray  # of the rows that go no further: all in a leaf, and in a split those without a branch

    @classmethod
    def none(cls, tree: Tree) -> "Losses":
        return cls(*np.zeros((2, tree.node_count, 3)))


def node_losses(tree: Tree, table: Table, truth: Truth, workers: Workers, earlier: Losses | None = None) -> Losses:
    """A row that C4.5 spreads counts in each node by its share there. `earlier` rows' losses are added to."""
    answers, is_class = _answers(tree, truth.loss), truth.loss is not Loss.SQUARED
    losses, blocks = earlier or Losses.none(tree), table.blocks()
    arrived = workers.map(lambda rows: arrivals(tree, table.read(rows)), blocks)
    for rows, (row, node, share) in zip(blocks, arrived, strict=True):
        values, weights = truth.values[rows][row], truth.weights[rows][row] * share
        _climb(node, values, weights, is_class, truth.unit, truth.less_root, answers, tree.parent, *losses)
    return losses


def reduce_error(tree: Tree, losses: Losses) -> Tree:
    """The smallest subtree of least loss."""
    as_leaf, least = losses.reaching[:, 0], losses.stopping[:, 0].copy()
    for start, stop in reversed(tree.generations):
        np.add.at(least, tree.parent[start:stop], np.minimum(least[start:stop], as_leaf[start:stop]))
    return tree.cut(as_leaf <= least * (1 + TIE))


def _answers(tree: Tree, loss: Loss) -> np.ndarray:
    """[nodes, outputs]: each node's mean, or what a row of each class loses there."""
    if loss is Loss.ERROR:
        return 1.0 * (tree.vote[:, None] != np.arange(tree.output.shape[1]))
    if loss is Loss.BRIER:
        return 1 - 2 * tree.output + np.square(tree.output).sum(1, keepdims=True)
    return tree.output.copy()


@helper
def _loss(answers: np.ndarray, node: int, value: float, is_class: bool, unit: float) -> float:
    return answers[node, int(value)] if is_class else ((answers[node, 0] - value) / unit) ** 2


@kernel
def _climb(
    stops: np.ndarray, values: np.ndarray, weights: np.ndarray, is_class: bool, unit: float, less_root: bool,
    answers: np.ndarray, parent: np.ndarray, reaching: np.ndarray, stopping: np.ndarray,
) -> None:  # fmt: skip
    """Charge each row to every node from where it stopped up to the root."""
    for row in range(len(stops)):
        node, weight = stops[row], weights[row]
        base = _loss(answers, 0, values[row], is_class, unit) if less_root else 0.0
        while node >= 0:
            loss = weight * (_loss(answers, node, values[row], is_class, unit) - base)
            for column, term in enumerate((loss, weight * loss, loss * loss)):
                reaching[node, column] += term
                if node == stops[row]:
                    stopping[node, column] += term
            node = parent[node]
