"""Several targets at once: the totals and the scorer of the objective `Means`."""

from functools import cache
from typing import Any

import numpy as np

from jaxtree.kernels.numba.entries import Cargo, add, addend, carries, columns_of
from jaxtree.kernels.numba.intrinsics import Pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.scorers import allowed, spare_of, weight_of_a_row
from jaxtree.kernels.numba.state import WEIGHT, Open, Workspace
from jaxtree.kernels.numba.structs import Step, step
from jaxtree.kernels.numba.tiles import left_of
from jaxtree.portable import as_float, as_int, bits_float, float_bits
from jaxtree.split.gains import SMALL_SHIFT
from jaxtree.split.objectives import pooled_deviation, step_of
from jaxtree.split.scales import to_fixed_point


@helper
def is_mixed(work: Workspace, node: Open) -> bool:
    rows = work.entries.row
    first = columns_of(work, rows[node.start])
    for entry in range(node.start + 1, node.start + node.rows):
        targets = columns_of(work, rows[entry])
        for column in range(work.rules.n_columns):
            if targets[column] != first[column]:
                return True
    return False


@helper
def largest_magnitude(work: Workspace, low: int, high: int) -> float:
    largest = 0
    for entry in range(low, high):
        targets = columns_of(work, work.entries.row[entry])
        for column in range(work.rules.n_columns):
            largest = max(largest, float_bits(abs(targets[column])))
    return bits_float(largest)


@helper
def add_up(work: Workspace, cargo: Cargo, low: int, high: int, sums: Pointer) -> int:
    """Set the sums of some entries, and return their squares."""
    n_columns = work.rules.n_columns
    for channel in range(1 + n_columns):
        sums[channel] = 0
    share = 1 / n_columns
    squares = 0
    for entry in range(low, high):
        add(work, sums, 0, addend(work, cargo, entry, 1), 0, 1)
        weight = cargo.weight[entry] if carries(work, WEIGHT) else 1.0
        targets = columns_of(work, cargo.row[entry])
        for column in range(n_columns):
            squares += as_int(to_fixed_point(weight, targets[column], cargo)[2] * share)
    return squares


@helper
def _describe(work: Workspace, node: Open) -> tuple[float, float, float]:
    """The target that a moment of 1 for a unit of mass stands for, and the columns' pooled mean and deviation."""
    totals, n_columns = work.tile.totals, work.rules.n_columns
    mass = as_float(totals[0])
    span = 1.0 if work.rules.in_spans else 1 / node.totals.target_scale
    step = step_of(node.totals, node.unit)
    means = squares = 0.0
    for channel in range(1, 1 + n_columns):
        mean = as_float(totals[channel]) / mass * step
        means += mean
        squares += mean * mean
    deviation = pooled_deviation(node.totals.squares, mass, step, squares / n_columns)
    return step * span, means / n_columns * span, deviation * span


@cache
def scorer(divergence: Any, needs_positive: bool) -> Step:
    def score(work: Workspace, node: Open, count: int) -> int:
        tile, n_columns = work.tile, work.rules.n_columns
        found = tile.gains
        least = tile.least_mass
        is_one_sided = tile.is_one_sided != 0
        masses = left_of(tile, 0)
        mass = tile.totals[0]
        stride, pooled, deviation = _describe(work, node)
        tile.cost = as_float(mass) * n_columns * divergence(deviation, pooled)
        if work.rules.is_charged:
            near = divergence(SMALL_SHIFT * deviation, pooled) / SMALL_SHIFT**2
            tile.chance = weight_of_a_row(work, node, as_float(mass)) * n_columns * near

        on_left, on_right = spare_of(tile, 0), spare_of(tile, 1)
        left_terms, right_terms = spare_of(tile, 2), spare_of(tile, 3)
        for at in range(count):
            on_left[at] = as_float(masses[at])
            on_right[at] = as_float(mass - masses[at])
            left_terms[at] = right_terms[at] = 0
        for channel in range(1, 1 + n_columns):
            products = left_of(tile, channel)
            moment = tile.totals[channel]
            before = as_float(moment) / as_float(mass)
            mean = stride * before
            for at in range(count):
                left_terms[at] += divergence(stride * (as_float(products[at]) / on_left[at] - before), mean)
            for at in range(count):
                right_terms[at] += divergence(stride * (as_float(moment - products[at]) / on_right[at] - before), mean)
            for at in range(count if needs_positive and moment > 0 else 0):  # a mean of zero has no logarithm
                is_zero = (products[at] <= 0) | ((products[at] >= moment) & (not is_one_sided))
                left_terms[at] = np.inf if is_zero else left_terms[at]
        for at in range(count):
            left, right = on_left[at], on_right[at]
            found[at] = allowed(left * left_terms[at], right * right_terms[at], left, right, least, is_one_sided)
        return 0

    return step(score)
