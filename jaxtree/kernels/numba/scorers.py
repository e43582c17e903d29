"""Each objective's `score` step: the gains of the tile's first candidates, and the node's cost and chance.

The formulas are those of split/gains.py. Each loop is simple enough to run in vectors.
"""

from functools import cache
from typing import Any

import numpy as np

from jaxtree.kernels.numba.entries import carries
from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import WEIGHT, Open, Tile, Workspace
from jaxtree.kernels.numba.structs import Step, step
from jaxtree.kernels.numba.tiles import left_of
from jaxtree.portable import as_float, portable
from jaxtree.split import gains
from jaxtree.split.gains import LN2, SMALL_SHIFT, class_weight, newton_step, newton_term
from jaxtree.split.objectives import concentration, moments, newton_chance, step_of


@helper
def weigh(work: Workspace, mass: int) -> float:
    """A class's sum as a float."""
    return class_weight(mass) if carries(work, WEIGHT) else as_float(mass)


@helper
def spare_of(tile: Tile, index: int) -> Pointer:
    return pointer(tile.spare, index * tile.capacity)


@helper
def allowed(first: float, second: float, left: float, right: float, least: float, is_one_sided: bool) -> float:
    """The gain of a split, from those of its sides and their masses."""
    gain = first if is_one_sided else first + second
    return gain if (left >= least) & ((right >= least) | is_one_sided) & (abs(gain) < np.inf) else -np.inf


@helper
def weight_of_a_row(work: Workspace, node: Open, mass: float) -> float:
    """The node's mass over its effective number of rows, which turns a criterion's chance into the node's."""
    if carries(work, WEIGHT):
        return mass * concentration(node.weight_squares, node.weight, node.heaviest)
    return mass / node.rows


@helper
def add_up_sides(work: Workspace, count: int) -> float:
    """Put the weights of the left and right sides in the first two spare rows, and return the node's."""
    tile = work.tile
    on_left, on_right = spare_of(tile, 0), spare_of(tile, 1)
    for at in range(count):
        on_left[at] = on_right[at] = 0
    mass = 0.0
    for channel in range(tile.n_live):
        left = left_of(tile, channel)
        total = tile.totals[channel]
        mass += weigh(work, total)
        for at in range(count):
            on_left[at] += weigh(work, left[at])
            on_right[at] += weigh(work, total - left[at])
    return mass


@portable
def gini_cost(terms: Any, weight: Any) -> Any:
    return terms / weight


@portable
def entropy_cost(terms: Any, weight: Any) -> Any:
    return terms * (1 / LN2)


@cache
def class_scorer(term: Any, cost_of: Any, chance_of: Any) -> Step:
    """For an impurity that is a sum over the classes: `cost_of` makes that sum weight × impurity."""

    def score(work: Workspace, node: Open, count: int) -> int:
        tile = work.tile
        found = tile.gains
        least = tile.least_mass
        is_one_sided = tile.is_one_sided != 0
        mass = add_up_sides(work, 0 if tile.n_live == 2 else count)
        terms = 0.0
        for channel in range(tile.n_live):
            terms += term(weigh(work, tile.totals[channel]), mass)
        tile.cost = cost_of(terms, mass)
        before = tile.cost / mass
        if work.rules.is_charged:
            tile.chance = weight_of_a_row(work, node, mass) * chance_of(before)

        if tile.n_live == 2:  # in one pass
            ones = left_of(tile, 0)
            others = left_of(tile, 1)
            all_ones = tile.totals[0]
            all_others = tile.totals[1]
            for at in range(count):
                a = weigh(work, ones[at])
                b = weigh(work, others[at])
                c = weigh(work, all_ones - ones[at])
                d = weigh(work, all_others - others[at])
                first = (a + b) * before - cost_of(term(a, a + b) + term(b, a + b), a + b)
                second = (c + d) * before - cost_of(term(c, c + d) + term(d, c + d), c + d)
                found[at] = allowed(first, second, a + b, c + d, least, is_one_sided)
            return 0

        on_left, on_right = spare_of(tile, 0), spare_of(tile, 1)
        left_terms, right_terms = spare_of(tile, 2), spare_of(tile, 3)
        for at in range(count):
            left_terms[at] = right_terms[at] = 0
        for channel in range(tile.n_live):
            left = left_of(tile, channel)
            total = tile.totals[channel]
            for at in range(count):
                left_terms[at] += term(weigh(work, left[at]), on_left[at])
                right_terms[at] += term(weigh(work, total - left[at]), on_right[at])
        for at in range(count):
            first = on_left[at] * before - cost_of(left_terms[at], on_left[at])
            second = on_right[at] * before - cost_of(right_terms[at], on_right[at])
            found[at] = allowed(first, second, on_left[at], on_right[at], least, is_one_sided)
        return 0

    return step(score)


GINI = class_scorer(gains.gini_term, gini_cost, gains.gini_chance)
ENTROPY = class_scorer(gains.entropy_term, entropy_cost, gains.entropy_chance)


@helper
def describe_mean(work: Workspace, node: Open) -> tuple[float, float, float, float]:
    """The node's moment for a unit of mass; the target that one of that stands for; its mean; and its deviation."""
    mass, moment = work.tile.totals[0], work.tile.totals[1]
    span = 1.0 if work.rules.in_spans else 1 / node.totals.target_scale
    stride = step_of(node.totals, node.unit) * span
    before = as_float(moment) / as_float(mass)
    deviation = moments(node.totals, mass, moment, node.unit)[2] * span
    return before, stride, node.totals.centre + stride * before, deviation


@cache
def mean_scorer(divergence: Any, needs_positive: bool) -> Step:
    def score(work: Workspace, node: Open, count: int) -> int:
        tile = work.tile
        found = tile.gains
        least = tile.least_mass
        is_one_sided = tile.is_one_sided != 0
        before, stride, mean, deviation = describe_mean(work, node)
        masses = left_of(tile, 0)
        products = left_of(tile, 1)
        mass = tile.totals[0]
        moment = tile.totals[1]
        tile.cost = mass * divergence(deviation, mean)
        if work.rules.is_charged:
            near = divergence(SMALL_SHIFT * deviation, mean) / SMALL_SHIFT**2
            tile.chance = weight_of_a_row(work, node, as_float(mass)) * near
        may_be_zero = needs_positive and not node.totals.centre > 0
        for at in range(count):
            left, right = as_float(masses[at]), as_float(mass - masses[at])
            first = left * divergence(stride * (as_float(products[at]) / left - before), mean)
            second = right * divergence(stride * (as_float(moment - products[at]) / right - before), mean)
            gain = allowed(first, second, left, right, least, is_one_sided)
            is_zero = may_be_zero & ((products[at] <= 0) | ((products[at] >= moment) & (not is_one_sided)))
            found[at] = -np.inf if is_zero else gain
        return 0

    return step(score)


SQUARED_ERROR = mean_scorer(gains.squared_error, False)
POISSON = mean_scorer(gains.poisson, True)  # a mean of zero has no logarithm


@helper
def _newton_term(hessian: float, descent: float, l2: float, floor: float, ceiling: float, has_bounds: bool) -> float:
    return (
        descent * newton_step(hessian, descent, l2, floor, ceiling) if has_bounds else newton_term(hessian, descent, l2)
    )


@cache
def newton_scorer(has_bounds: bool) -> Step:
    def score(work: Workspace, node: Open, count: int) -> int:
        tile = work.tile
        bits = work.rules.count_bits
        least_rows = work.rules.limits.min_rows_leaf
        found = tile.gains
        least = tile.least_mass
        is_one_sided = tile.is_one_sided != 0
        masses = left_of(tile, 0)
        descents = left_of(tile, 1)
        mass = tile.totals[0]
        descent = tile.totals[1]
        shrinking = work.rules.l2 * node.totals.weight_scale, node.totals.floor, node.totals.ceiling, has_bounds
        hessian = as_float(mass >> bits)
        rows_mask = (1 << bits) - 1
        tile.cost = cost = _newton_term(hessian, as_float(descent), *shrinking)
        if work.rules.is_charged:
            tile.chance = newton_chance(
                node.totals.squares, node.rows, hessian, as_float(descent), work.rules.square_scale
            )
        each = cost / count if is_one_sided else cost
        for at in range(count):
            left = as_float(masses[at] >> bits)
            right = as_float((mass - masses[at]) >> bits)
            first = _newton_term(left, as_float(descents[at]), *shrinking)
            second = _newton_term(right, as_float(descent - descents[at]), *shrinking)
            has_rows = masses[at] & rows_mask >= least_rows
            has_rows &= ((mass - masses[at]) & rows_mask >= least_rows) | is_one_sided
            found[at] = allowed(first, second, left, right, least, is_one_sided) - each if has_rows else -np.inf
        return 0

    return step(score)
