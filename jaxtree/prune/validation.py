"""The losses of a tree's nodes on rows that it was not grown on, and reduced-error pruning."""

from typing import NamedTuple

import numpy as np

from jaxtree.data.tables import Table
from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.intrinsics import pointer
from jaxtree.kernels.numba.jit import kernel
from jaxtree.kernels.numba.reach import VISIT, Routing, reach
from jaxtree.predict import focused
from jaxtree.prune.losses import Loss, row_loss
from jaxtree.prune.path import TIE
from jaxtree.tree import Tree


class Truth(NamedTuple):
    """What rows should be given, and what they lose by another answer."""

    values: np.ndarray  # float64 [rows, outputs]: the targets, as the loss reads them
    weights: np.ndarray  # the largest is 1
    loss: Loss

    @classmethod
    def of(cls, targets: np.ndarray, weights: np.ndarray | None, loss: Loss) -> "Truth":
        weights = np.ones(len(targets)) if weights is None else weights / weights.max()
        return cls(np.ascontiguousarray(loss.values(targets.reshape(len(targets), -1))), weights, loss)

    def take(self, rows: np.ndarray | slice) -> "Truth":
        return self._replace(values=self.values[rows], weights=self.weights[rows])


class Losses(NamedTuple):
    """[nodes, 3]: sums of weight × loss, weight² × loss and (weight × loss)², were the node to answer for the rows."""

    reaching: np.ndarray
    stopping: np.ndarray  # of the rows that go no further: all in a leaf, and in a split those without a branch

    @classmethod
    def none(cls, tree: Tree) -> "Losses":
        return cls(*np.zeros((2, tree.node_count, 3)))


def node_losses(tree: Tree, table: Table, truth: Truth, earlier: Losses | None = None) -> Losses:
    """A row that C4.5 spreads counts in each node by its share there. `earlier` rows' losses are added to."""
    losses = earlier or Losses.none(tree)
    (routing,), table = focused([tree], table)
    splits = Routing.of(routing)
    answers = truth.loss.answers(tree)
    visits = np.empty(tree.node_count, VISIT)
    for rows in table.blocks():
        values, weights, loss = truth.take(rows)
        _charge(*flatten(table.read(rows)), values, weights, loss.formula, answers, splits, visits, *losses)
    return losses


def reduce_error(tree: Tree, losses: Losses) -> Tree:
    """The smallest subtree of least loss."""
    as_leaf = losses.reaching[:, 0]
    least = losses.stopping[:, 0].copy()
    for start, stop in reversed(tree.generations):
        np.add.at(least, tree.parent[start:stop], np.minimum(least[start:stop], as_leaf[start:stop]))
    return tree.cut(as_leaf <= least * (1 + TIE))


@kernel
def _charge(
    block: np.ndarray, row_step: int, column_step: int, values: np.ndarray, weights: np.ndarray, formula: int,
    answers: np.ndarray, splits: Routing, visits: np.ndarray, reaching: np.ndarray, stopping: np.ndarray,
) -> None:  # fmt: skip
    """Charge each row to every node that it reaches."""
    for row in range(len(values)):
        for index in range(reach(splits, pointer(block, row * row_step), column_step, 0, visits)):
            visit = visits[index]
            weight = weights[row] * visit.share
            loss = weight * row_loss(formula, answers, visit.node, values, row)
            for column, term in enumerate((loss, weight * loss, loss * loss)):
                reaching[visit.node, column] += term
                if visit.stops:
                    stopping[visit.node, column] += term
