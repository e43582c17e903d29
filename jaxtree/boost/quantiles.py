"""Leaves that take a quantile of their rows' residuals, as the absolute and pinball losses ask."""

import numpy as np

from jaxtree import ragged
from jaxtree.boost.gradients import Gradients
from jaxtree.boost.scores import part
from jaxtree.kernels.interface import Grown
from jaxtree.split.policy import child_bounds


def quantile_of(values: np.ndarray, weight: np.ndarray | None, quantile: float) -> float:
    """As of repeated rows. Where the quantile falls between two values it is their mean, as a median is."""
    if weight is None:
        place = quantile * len(values)
        nearest = np.clip([np.ceil(place) - 1, np.floor(place)], 0, len(values) - 1).astype(int)
        return np.partition(values, nearest)[nearest].mean()
    order = values.argsort(kind="stable")
    ends = weight[order].cumsum()
    place = quantile * ends[-1]
    nearest = np.minimum([ends.searchsorted(place), ends.searchsorted(place, side="right")], len(values) - 1)
    return values[order[nearest]].mean()


def counted_rows(rows: Gradients, values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The values and the weights of all the processes' rows that count."""
    weight = rows.examples.take(counts).weight
    return rows.processes.join(values[counts]), None if weight is None else rows.processes.join(weight)


def node_quantiles(rows: Gradients, grown: Grown, leaf: np.ndarray, monotonic: np.ndarray | None) -> np.ndarray:
    """[nodes]. A node that is split has the mean of its leaves."""
    quantile, n_branches = rows.loss.quantile, grown.splits.n_branches
    assert quantile is not None
    residuals, weight = counted_rows(rows, rows.target - rows.scores[0], leaf >= 0)
    leaf = rows.processes.join(leaf[leaf >= 0]).astype(np.min_scalar_type(len(n_branches)))
    order = leaf.argsort(kind="stable")
    starts = ragged.offsets(np.where(n_branches, 0, grown.totals.rows))

    def of_leaf(node: int) -> float:
        own = order[starts[node] : starts[node + 1]]
        return quantile_of(residuals[own], part(weight, own), quantile)

    values = np.zeros(len(n_branches))
    leaves = np.flatnonzero(n_branches == 0)
    values[leaves] = rows.workers.map(of_leaf, leaves.tolist())
    inner = np.flatnonzero(n_branches)
    children = 1 + np.arange(2 * len(inner)).reshape(-1, 2)
    for node, pair in zip(inner[::-1], children[::-1], strict=True):
        values[node] = (values[pair] * grown.totals.rows[pair]).sum() / grown.totals.rows[node]
    if monotonic is not None:
        _put_in_order(values, inner, children, monotonic[grown.splits.feature[inner]])
    return values


def _put_in_order(values: np.ndarray, inner: np.ndarray, children: np.ndarray, directions: np.ndarray) -> None:
    """The search kept Newton steps in order, which says nothing of quantiles. So they are bounded in the same way."""
    floor = np.full(len(values), -np.inf)
    ceiling = np.full(len(values), np.inf)
    for node, pair, direction in zip(inner, children, directions, strict=True):
        left, right = values[pair].clip(floor[node], ceiling[node])
        floor[pair], ceiling[pair] = child_bounds(direction, np.arange(2), left, right, floor[node], ceiling[node])
    values.clip(floor, ceiling, out=values)
