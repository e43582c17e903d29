"""The rows that the trees of an earlier fit are applied to, when boosting goes on from them."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.steps import step_of
from jaxtree.data.tables import Table
from jaxtree.tree import Tree

RowSource = Callable[[np.ndarray], Table]  # the training rows of these numbers


def rows_for(trees: Sequence[Tree], data: BinnedDataset, raw: Table | None) -> RowSource:
    """Rows that these trees, and any grown from `data`, route as they would the raw ones."""
    if not trees or _cut_at_edges(trees, data.bins):
        return data.as_table
    if raw is None:
        raise ValueError(
            "warm_start cannot go on from these bins: the earlier trees cut inside them, so their predictions for "
            "these rows are unknown. Pass X and y as a table in memory, and not as a BinnedDataset or a file."
        )
    return raw.select


def _cut_at_edges(trees: Sequence[Tree], bins: Bins) -> bool:
    """Whether no threshold parts the values that share a bin, or a step of one."""
    features = np.concatenate([tree.feature[~tree.is_leaf] for tree in trees])
    thresholds = np.concatenate([tree.threshold[~tree.is_leaf] for tree in trees])
    may_part = ~bins.lossless[features] & (thresholds < np.inf)
    return all(
        _are_edges(bins, feature, thresholds[may_part & (features == feature)])
        for feature in np.unique(features[may_part])
    )


def _are_edges(bins: Bins, feature: int, values: np.ndarray) -> bool:
    first = bins.start[feature]
    last = first + bins.missing[feature] - 1
    at = first + bins.upper[first:last].searchsorted(values)
    is_edge = bins.upper[at] == values
    if bins.has_steps[feature]:
        with np.errstate(over="ignore"):
            step = step_of(values, bins.steps.density[at], bins.steps.origin[at])
            is_edge |= bins.steps.edge(bins.upper, at, step) == values
    return bool(is_edge.all())
