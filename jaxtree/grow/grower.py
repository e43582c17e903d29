"""Trees from a dataset, by whichever engine it is placed on."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.assemble import assemble
from jaxtree.grow.impurity import divergence_impurity
from jaxtree.grow.settings import Settings
from jaxtree.kernels import engine_for
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.threads import Workers
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.tree import Tree


def grow(
    data: BinnedDataset,
    settings: Settings,
    samples: Sequence[Sample],
    placement: Placement,
    workers: Workers,
    on_nodes: Callable[[int], None] = lambda _: None,
) -> list[Tree]:
    """One tree for each sample. None depends on the others."""
    task = settings.task(data, samples)
    grower = engine_for(data, placement).begin(task, workers)
    if not settings.criterion.is_regression or settings.criterion == SQUARED_ERROR:
        return [assemble(grown, task, data) for grown in grower.grow(samples, on_nodes)]

    def with_losses(sample: Sample) -> Tree:
        """Any other divergence is no sum that an engine keeps, and is found from each row's leaf."""
        tree = assemble(grower.grow([sample], on_nodes)[0], task, data)
        return replace(tree, impurity=divergence_impurity(tree, settings.criterion, data, sample, grower.leaf_of_row()))

    return [with_losses(sample) for sample in samples]
