"""Trees from a dataset, by whichever engine it is placed on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import assemble
from jaxtree.grow.leaves import with_losses, with_outputs
from jaxtree.grow.settings import Settings
from jaxtree.kernels import engine_for
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.threads import Workers
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.split.objectives import Means, Ranks, Totals
from jaxtree.tree import Tree

LeafPass = Callable[[Tree, Sample, np.ndarray], Tree]  # adds to a tree what only each row's leaf can tell


def grow(
    data: BinnedDataset,
    settings: Settings,
    samples: Sequence[Sample],
    placement: Placement,
    workers: Workers,
    on_nodes: Callable[[int], None] = lambda _: None,
    passes: Sequence[LeafPass] = (),
) -> list[Tree]:
    """One tree for each sample. None depends on the others."""
    task = settings.task(data, samples)
    grower = engine_for(data, placement).begin(task, workers)
    if isinstance(task.objective, Means | Ranks):
        passes = [partial(with_outputs, data, settings.criterion), *passes]
    elif settings.criterion.is_regression and settings.criterion != SQUARED_ERROR:
        passes = [partial(with_losses, data, settings.criterion), *passes]
    if not passes:
        return [_bounded(assemble(grown, task, data), grown.totals) for grown in grower.grow(samples, on_nodes)]

    def grow_alone(sample: Sample) -> Tree:
        """A grower knows the rows' leaves in its last tree only."""
        (grown,) = grower.grow([sample], on_nodes)
        tree = assemble(grown, task, data)
        leaf_of_row = grower.leaf_of_row()
        for leaf_pass in passes:
            tree = leaf_pass(tree, sample, leaf_of_row)
        return _bounded(tree, grown.totals)

    return [grow_alone(sample) for sample in samples]


def _bounded(tree: Tree, totals: Totals) -> Tree:
    """With each value clipped as monotonic constraints ask. This comes last, as impurities are of the true values."""
    if np.isinf(totals.floor).all() and np.isinf(totals.ceiling).all():
        return tree
    value = tree.output[:, -1].clip(totals.floor, totals.ceiling)
    if tree.output.shape[1] == 1:
        return replace(tree, output=value[:, None])
    class_rows = tree.rows_by_class()  # which the clipped shares would no longer tell
    output = np.column_stack([1 - value, value])
    return replace(tree, output=output, class_rows=tree.class_rows if class_rows is None else class_rows)
