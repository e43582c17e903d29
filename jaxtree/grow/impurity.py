"""The impurities of a finished tree. They are always computed on the host, so that no device changes a digit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.programs import run_on_host
from jaxtree.split.criteria import Criterion
from jaxtree.split.objectives import Classes, Mean, Objective, Summary
from jaxtree.split.scores import divergences, impurities
from jaxtree.tree import Tree

FEW_ROWS, MANY_ROWS = 64, 4096  # the two shapes that a criterion is compiled for


def impurities_of(objective: Objective, summary: Summary) -> np.ndarray:
    """So that a split gains the decrease in weight × impurity. For Newton's that makes them negative."""
    if isinstance(objective, Classes):
        return class_impurity(objective.criterion, summary.output, summary.weight)
    if isinstance(objective, Mean):
        assert summary.deviation is not None
        return np.square(summary.deviation)
    return -np.square(summary.output[:, 0]) * (1 + objective.l2 / summary.weight)


def class_impurity(criterion: Criterion, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return _evaluate(impurities, criterion, shares, weight[:, None])


def divergence_impurity(
    tree: Tree, criterion: Criterion, data: BinnedDataset, sample: Sample, leaf_of_row: np.ndarray
) -> np.ndarray:
    """Each node's mean loss. A node's loss is its children's, plus that of predicting its mean for theirs."""
    rows = sample.row_indices(len(data))
    leaf = leaf_of_row[rows]
    mean = tree.output[:, 0]
    losses = _evaluate(divergences, criterion, np.column_stack([data.target.values[rows] - mean[leaf], mean[leaf]]))
    loss = data.processes.bincount(leaf, losses * sample.row_weights(len(data)), tree.node_count)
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
