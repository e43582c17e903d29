"""One tree of a round, on the host: grown on a score's gradients, given its values, and added to that score."""

from dataclasses import replace

import numpy as np

from jaxtree.boost import passes
from jaxtree.boost.fixed_point import Shrinkage
from jaxtree.boost.gradients import Gradients, check_values
from jaxtree.boost.quantiles import node_quantiles
from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import assemble_all
from jaxtree.kernels.interface import Engine, Grown, Sample, Task
from jaxtree.kernels.numba.traverse import descend
from jaxtree.predict import focused
from jaxtree.runtime.memory import frozen
from jaxtree.split.scales import Scale


class Fitter:
    """It has amounts and a grower of its own, so several can fit the trees of one round side by side."""

    def __init__(self, rows: Gradients, task: Task, data: BinnedDataset, engine: Engine, shrinkage: Shrinkage) -> None:
        self._rows = rows
        self._task = replace(task, target=rows.amounts)
        self._data = data
        self._shrinkage = shrinkage
        self._grower = engine.begin(self._task, rows.workers)

    def fit(self, index: int, sample: Sample, left_out: np.ndarray | None) -> tuple[Grown, np.ndarray]:
        """The tree for one score, and what each of its nodes adds. `left_out` are the training rows not sampled."""
        scale = self._rows.quantise(index)
        (grown,) = self._grower.grow([sample._replace(scale=scale)])
        leaf = frozen(self._grower.leaf_of_row())
        values = self._values(index, grown, leaf, scale)
        if left_out is not None:
            leaf = self._with_leaves_of(left_out, grown, values[1:], leaf)
        self._rows.move(index, leaf, values)
        return grown, values[1:]

    def _with_leaves_of(self, rows: np.ndarray, grown: Grown, values: np.ndarray, leaf: np.ndarray) -> np.ndarray:
        trees = assemble_all([grown], self._task, self._data, values[:, None])
        (tree,), table = focused(trees, self._data.as_table(rows))
        leaf = leaf.copy()

        def place(block: slice) -> None:
            leaf[rows[block]] = descend(tree, table.read(block))

        self._rows.workers.map(place, table.blocks())
        return frozen(leaf)

    def _values(self, index: int, grown: Grown, leaf: np.ndarray, scale: Scale) -> np.ndarray:
        """What each node adds to its score, after a 0 for NO_LEAF."""
        values = np.zeros(1 + len(grown.totals.rows))
        if self._rows.loss.quantile is None:
            self._fill_steps(index, grown, leaf, scale, values[1:])
        else:
            quantiles = node_quantiles(self._rows, grown, leaf, self._task.policy.monotonic)
            values[1:] = self._shrinkage.learning_rate * quantiles
        return check_values(values)

    def _fill_steps(self, index: int, grown: Grown, leaf: np.ndarray, scale: Scale, values: np.ndarray) -> None:
        totals = grown.totals
        newton = self._rows.newton
        terms = newton.count_bits, self._rows.loss.usual_step * scale.target_scale, newton.has_unit_hessians
        if passes.has_coarse_leaf(grown.splits.n_branches, totals.rows, totals.sums, terms):
            fine = self._rows.remainders(index, leaf, len(values))
        else:
            fine = np.zeros((len(values), 2), np.int64)
        bounds = np.empty((len(values), 2))
        bounds[:, 0] = totals.floor
        bounds[:, 1] = totals.ceiling
        units = scale.weight_scale, scale.target_scale, newton.count_bits
        passes.fill_values(totals.sums, fine, bounds, *units, tuple(self._shrinkage), values)
