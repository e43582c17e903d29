"""Monotonic constraints: which candidates they forbid, and the bounds that a split hands down."""

import numpy as np

from jaxtree.kernels.numba.intrinsics import pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import Open, Workspace
from jaxtree.kernels.numba.structs import item, step
from jaxtree.kernels.numba.tiles import left_of
from jaxtree.portable import as_float
from jaxtree.split.gains import newton_step
from jaxtree.split.objectives import step_of
from jaxtree.split.policy import child_bounds, is_monotonic

Shape = tuple[int, int, float, float, float, float, float]


@helper
def _shape_of(work: Workspace, node: Open) -> Shape:
    """What `_value` needs, out of the structs so that a loop can hold it in registers."""
    totals, rules = node.totals, work.rules
    stride = step_of(totals, node.unit) / totals.target_scale
    l2 = rules.l2 * totals.weight_scale
    return rules.n_classes, rules.count_bits, l2, totals.centre, stride, totals.floor, totals.ceiling


@helper
def _value(one: int, other: int, shape: Shape) -> float:
    """Of a branch, from its first two channels."""
    n_classes, count_bits, l2, centre, stride, floor, ceiling = shape
    if n_classes:
        return as_float(other) / as_float(one + other)
    if count_bits:
        return newton_step(as_float(one >> count_bits), as_float(other), l2, floor, ceiling)
    return centre + stride * (as_float(other) / as_float(one))


@step
def forbid_disorder(work: Workspace, node: Open, feature: int, begin: int, end: int) -> int:
    tile = work.tile
    shape = _shape_of(work, node)
    direction = work.rules.monotonic[feature]
    floor = node.totals.floor
    ceiling = node.totals.ceiling
    if not direction:
        return 0
    ones = left_of(tile, 0)
    others = left_of(tile, 1)
    all_ones = tile.totals[0]
    all_others = tile.totals[1]
    gains = tile.gains
    for at in range(begin, end):
        left = _value(ones[at], others[at], shape)
        right = _value(all_ones - ones[at], all_others - others[at], shape)
        is_within = (left >= floor) & (left <= ceiling) & (right >= floor) & (right <= ceiling)
        gains[at] = gains[at] if is_within & is_monotonic(direction, left, right) else -np.inf
    return 0


@step
def bound_children(work: Workspace, node: Open, children: Open) -> int:
    """While the children's sums are still those of the split."""
    kept = item(work.tree.nodes, node.number)
    direction = work.rules.monotonic[kept.feature]
    if not direction:
        return 0
    shape = _shape_of(work, node)
    n_channels = work.rules.n_channels
    sums = pointer(work.tree.sums, kept.first_child * n_channels)
    left = _value(sums[0], sums[1], shape)
    right = _value(sums[n_channels], sums[n_channels + 1], shape)
    for branch in range(2):
        totals = item(children, branch).totals
        totals.floor, totals.ceiling = child_bounds(direction, branch, left, right, totals.floor, totals.ceiling)
    return 0
