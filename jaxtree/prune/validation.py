"""The losses of a tree's nodes on rows that it was not grown on, and reduced-error pruning."""

from typing import NamedTuple

import numpy as np

from jaxtree.data.tables import Table
from jaxtree.kernels.numba.jit import kernel
from jaxtree.predict import arrivals
from jaxtree.prune.path import TIE
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


class Truth(NamedTuple):
    """What rows should be given. A wrong class loses 1, and a number loses its squared error."""

    values: np.ndarray  # float64: targets, or the indices of classes
    weights: np.ndarray  # the largest is 1
    is_class: bool
    unit: float  # losses are counted in its square, so that their own squares stay finite

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, is_class: bool) -> "Truth":
        weights = np.ones(len(values)) if weights is None else weights / weights.max()
        return cls(values.astype(float), weights, is_class, 1.0 if is_class else float(np.ptp(values)) or 1.0)

    def take(self, rows: np.ndarray) -> "Truth":
        return self._replace(values=self.values[rows], weights=self.weights[rows])


class Losses(NamedTuple):
    """[nodes, 3]: sums of weight × loss, weight² × loss and (weight × loss)², were the node to answer for the rows."""

    reaching: np.ndarray
    stopping: np.ndarray  # of the rows that go no further: all in a leaf, and in a split those without a branch


def node_losses(tree: Tree, table: Table, truth: Truth, workers: Workers, earlier: Losses | None = None) -> Losses:
    """A row that C4.5 spreads counts in each node by its share there. `earlier` rows' losses are added to."""
    answers = tree.vote.astype(float) if truth.is_class else tree.output[:, 0].copy()
    losses, blocks = earlier or Losses(*np.zeros((2, tree.node_count, 3))), table.blocks()
    arrived = workers.map(lambda rows: arrivals(tree, table.read(rows)), blocks)
    for rows, (row, node, share) in zip(blocks, arrived, strict=True):
        values, weights = truth.values[rows][row], truth.weights[rows][row] * share
        _climb(node, values, weights, truth.is_class, truth.unit, answers, tree.parent, *losses)
    return losses


def reduce_error(tree: Tree, losses: Losses) -> Tree:
    """The smallest subtree of least loss."""
    as_leaf, least = losses.reaching[:, 0], losses.stopping[:, 0].copy()
    for start, stop in zip(tree.depth_start[-2:0:-1], tree.depth_start[:1:-1], strict=True):
        np.add.at(least, tree.parent[start:stop], np.minimum(least[start:stop], as_leaf[start:stop]))
    return tree.cut(as_leaf <= least * (1 + TIE))


@kernel
def _climb(
    stops: np.ndarray, values: np.ndarray, weights: np.ndarray, is_class: bool, unit: float,
    answers: np.ndarray, parent: np.ndarray, reaching: np.ndarray, stopping: np.ndarray,
) -> None:  # fmt: skip
    """Charge each row to every node from where it stopped up to the root."""
    for row in range(len(stops)):
        node, weight = stops[row], weights[row]
        while node >= 0:
            miss = (answers[node] - values[row]) / unit
            loss = weight * (np.float64(miss != 0) if is_class else miss * miss)
            for column, term in enumerate((loss, weight * loss, loss * loss)):
                reaching[node, column] += term
                if node == stops[row]:
                    stopping[node, column] += term
            node = parent[node]
