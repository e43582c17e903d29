"""The impurities of a finished tree. They are always computed on the host, so that no device changes a digit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtree.grow.settings import Sample
from jaxtree.kernels.interface import Plan
from jaxtree.kernels.numba.traverse import descend
from jaxtree.predict import map_blocks
from jaxtree.runtime.programs import run_on_host
from jaxtree.split.criteria import Criterion
from jaxtree.split.scores import divergences, impurities
from jaxtree.tree import Tree

FEW_ROWS, MANY_ROWS = 64, 4096  # the two shapes that a criterion is compiled for


def class_impurity(criterion: Criterion, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return _evaluate(impurities, criterion, shares, weight[:, None])


def divergence_impurity(tree: Tree, plan: Plan, sample: Sample) -> np.ndarray:
    """Each node's mean loss. A node's loss is its children's, plus that of predicting its mean for theirs."""
    rows, mean, criterion = sample.row_indices(len(plan.data)), tree.output[:, 0], plan.rule.criterion
    leaf, losses = np.empty(0, np.int64), np.empty(0)
    if len(rows):  # a sample may have missed this process
        leaf = map_blocks(lambda block: descend(tree, block), plan.data.as_table(rows), 1)
        losses = _evaluate(divergences, criterion, np.column_stack([plan.target[rows] - mean[leaf], mean[leaf]]))
    losses = losses if sample.weights is None else losses * sample.weights
    loss = plan.data.processes.bincount(leaf, losses, tree.node_count)
    between = _evaluate(divergences, criterion, np.column_stack([mean - mean[tree.parent], mean[tree.parent]]))
    between *= tree.weighted_n_node_samples
    for start, stop in reversed(tree.generations):
        np.add.at(loss, tree.parent[start:stop], loss[start:stop] + between[start:stop])
    return loss / tree.weighted_n_node_samples


def _evaluate(function: Callable[..., Any], criterion: Criterion, rows: np.ndarray, scale: Any = 1.0) -> np.ndarray:
    """Of `rows * scale`, a tile at a time, since with many classes a second copy of them all would be large."""
    size = FEW_ROWS if len(rows) <= 4 * FEW_ROWS or rows.shape[1] > MANY_ROWS else MANY_ROWS
    scale, tile, found = np.broadcast_to(scale, (len(rows), 1)), np.ones((size, rows.shape[1])), np.empty(len(rows))
    for first in range(0, len(rows), size):
        part, count = slice(first, first + size), min(size, len(rows) - first)
        np.multiply(rows[part], scale[part], out=tile[:count])
        found[part] = run_on_host(function, criterion, tile)[:count]
    return found
