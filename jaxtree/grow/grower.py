"""Trees from a dataset, by whichever engine it is placed on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import assemble
from jaxtree.grow.impurity import divergence_impurity
from jaxtree.grow.settings import Settings
from jaxtree.kernels import engine_for
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.threads import Workers
from jaxtree.split.criteria import SQUARED_ERROR, Criterion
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
    if settings.criterion.is_regression and settings.criterion != SQUARED_ERROR:
        passes = [partial(_with_divergence, data, settings.criterion), *passes]
    if not passes:
        return [assemble(grown, task, data) for grown in grower.grow(samples, on_nodes)]

    def grow_alone(sample: Sample) -> Tree:
        """A grower knows the rows' leaves in its last tree only."""
        tree = assemble(grower.grow([sample], on_nodes)[0], task, data)
        leaf_of_row = grower.leaf_of_row()
        for leaf_pass in passes:
            tree = leaf_pass(tree, sample, leaf_of_row)
        return tree

    return [grow_alone(sample) for sample in samples]


def _with_divergence(
    data: BinnedDataset, criterion: Criterion, tree: Tree, sample: Sample, leaf_of_row: np.ndarray
) -> Tree:
    """Of the divergences, only squared error is a sum that an engine keeps."""
    return replace(tree, impurity=divergence_impurity(tree, criterion, data, sample, leaf_of_row))
