"""The outputs and impurities that an engine's sums do not tell, from the true targets and each row's leaf."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.tables import EVERY
from jaxtree.data.target import Target
from jaxtree.grow.impurity import class_impurity, losses_of
from jaxtree.kernels.interface import Sample
from jaxtree.kernels.numba.medians import node_medians
from jaxtree.split.criteria import ABSOLUTE_ERROR, Criterion
from jaxtree.tree import Tree


def with_losses(data: BinnedDataset, criterion: Criterion, tree: Tree, sample: Sample, leaf_of_row: np.ndarray) -> Tree:
    """For one target whose means are known. Of the divergences, only squared error is a sum that an engine keeps."""
    leaves = _Leaves(data, tree, sample, leaf_of_row)
    y = data.target.values[leaves.rows]
    return replace(tree, impurity=leaves.mean_loss(partial(losses_of, criterion), y, tree.output[:, 0]))


def with_outputs(
    data: BinnedDataset, criterion: Criterion, tree: Tree, sample: Sample, leaf_of_row: np.ndarray
) -> Tree:
    """The columns of each target in turn, and the mean of their impurities."""
    leaves = _Leaves(data, tree, sample, leaf_of_row)
    outputs, impurities = zip(*(leaves.describe(criterion, target) for target in data.target.outputs), strict=True)
    return replace(tree, output=np.column_stack(outputs), impurity=np.mean(impurities, axis=0))


class _Leaves:
    """The rows that a tree was grown on, and where they ended."""

    def __init__(self, data: BinnedDataset, tree: Tree, sample: Sample, leaf_of_row: np.ndarray) -> None:
        self.rows = EVERY if sample.rows is None else sample.rows
        self._tree = tree
        self._processes = data.processes
        self._leaf = leaf_of_row[self.rows].astype(np.intp)
        self._weight = sample.row_weights(len(data)).astype(float)

    @cached_property
    def _node_weight(self) -> np.ndarray:
        """Without the rounding of an engine's fixed point."""
        return self._totals(1.0)

    def describe(self, criterion: Criterion, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """Each node's output and impurity."""
        if not criterion.is_regression:
            shares = self._shares(target.labels.codes[self.rows], len(target.labels.classes))
            return shares, class_impurity(criterion, shares, self._node_weight)
        y = target.values[self.rows]
        if criterion == ABSOLUTE_ERROR:
            median, error = node_medians(self._tree.parent, *map(self._processes.join, (self._leaf, y, self._weight)))
            return median, error
        mean = self._mean(y)
        return mean, self.mean_loss(partial(losses_of, criterion), y, mean)

    def mean_loss(self, loss_of: Callable[..., np.ndarray], y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """A node's loss is its children's, plus that of predicting its mean for theirs."""
        own = mean[self._leaf]
        above = mean[self._tree.parent]
        weight = self._tree.weighted_n_node_samples
        return self._totals(loss_of(y - own, own), loss_of(mean - above, above) * weight) / weight

    def _mean(self, y: np.ndarray) -> np.ndarray:
        """A second pass takes back what the first rounded, so that a pure leaf gives its target."""
        rough = self._totals(y) / self._node_weight
        mean = rough + self._totals(y - rough[self._leaf]) / self._node_weight
        return np.where(self._tree.is_leaf, mean, rough)

    def _shares(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        cells = self._leaf * n_classes + codes
        sums = self._processes.bincount(cells, self._weight, self._tree.node_count * n_classes).reshape(-1, n_classes)
        self._add_upwards(sums)
        return sums / sums.sum(1, keepdims=True)

    def _totals(self, values: np.ndarray | float, extra: np.ndarray | None = None) -> np.ndarray:
        """Each node's weighted sum of its rows' values."""
        sums = self._processes.bincount(self._leaf, values * self._weight, self._tree.node_count)
        self._add_upwards(sums, extra)
        return sums

    def _add_upwards(self, sums: np.ndarray, extra: np.ndarray | None = None) -> None:
        """Each node adds its sums to its parent's, and its `extra`."""
        for start, stop in reversed(self._tree.generations):
            own = sums[start:stop] + (0 if extra is None else extra[start:stop])
            np.add.at(sums, self._tree.parent[start:stop], own)
