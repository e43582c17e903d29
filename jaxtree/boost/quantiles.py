"""Leaves that take a quantile of their rows' residuals, as the absolute and pinball losses ask."""

from typing import Any

import numpy as np

from jaxtree import ragged
from jaxtree.boost.gradients import Gradients
from jaxtree.boost.scores import part
from jaxtree.kernels.interface import Grown
from jaxtree.portable import as_float, as_int, clip, namespace
from jaxtree.split.policy import child_bounds
from jaxtree.split.scales import MANTISSA_BITS, scale_to, whole_mass


def quantile_of(values: np.ndarray, weight: np.ndarray | None, quantile: float) -> float:
    """As of repeated rows. Where the quantile falls between two values it is their mean, as a median is."""
    if weight is None:
        nearest = np.array(nearest_ranks(len(values), quantile)) - 1
        pair = np.partition(values, nearest)[nearest]
    else:
        order = values.argsort(kind="stable")
        ends = whole_weights(weight, weight.max(), len(weight).bit_length())[order].cumsum()
        pair = values[order[ends.searchsorted(nearest_ranks(ends[-1], quantile))]]
    return pair.mean() + 0.0  # never -0.0, which a device's keys do not tell from 0


def whole_weights(weight: Any, heaviest: Any, count_bits: Any) -> Any:
    """Integers, which add up alike in any order, and whose total a float holds exactly."""
    return whole_mass(weight * scale_to(MANTISSA_BITS - count_bits, heaviest, 0))


def nearest_ranks(total: Any, quantile: float) -> tuple[Any, Any]:
    """From 1 to `total`: the ranks on either side of the quantile, which differ only if it falls between two."""
    arrays = namespace(total)
    place = quantile * as_float(total)
    return clip(as_int(arrays.ceil(place)), 1, total), clip(as_int(arrays.floor(place)) + 1, 1, total)


def counted_rows(rows: Gradients, values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The values and the weights of all the processes' rows that count."""
    weight = rows.examples.take(counts).weight
    return rows.processes.join(values[counts]), None if weight is None else rows.processes.join(weight)


def node_quantiles(rows: Gradients, grown: Grown, leaf: np.ndarray, monotonic: np.ndarray | None) -> np.ndarray:
    """[nodes]"""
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
    return with_inner_nodes(values, grown, monotonic)


def with_inner_nodes(values: np.ndarray, grown: Grown, monotonic: np.ndarray | None) -> np.ndarray:
    """Fill them in, from the quantiles of the leaves. A node that is split has the mean of its leaves."""
    inner = np.flatnonzero(grown.splits.n_branches)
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
