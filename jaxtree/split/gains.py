"""The arithmetic of the built-in criteria. Both engines score by these formulas.

A split gains the sum of what its branches gain. Sums are in a node's own fixed point, and so are gains.
"""

import math
from typing import Any

from jaxtree.portable import as_float, bits_float, clip, float_bits, maximum, minimum, portable, where
from jaxtree.split.scales import MANTISSA_BITS

LN2 = math.log(2)
TIE_TOLERANCE = 2.0**-43  # gains this close, as a share of the node's cost, are tied; about 500 roundings
SPARE_BITS = 9  # of a 62-bit sum, those that float64 cannot hold
SMALL_SHIFT = 2.0**-10  # of a deviation: so near the mean, every divergence is a parabola


@portable
def or_one(value: Any) -> Any:
    return where(value > 0, value, 1.0)


@portable
def log_ratio(whole: Any, part: Any) -> Any:
    """log(whole / part) in float64 for 0 < part <= whole, to the last digits even near 1. Finite where `part` is 0.

    A library takes logarithms one at a time, and this series in vectors: three times as fast, and the same on every
    device. With whole / part = 2^k · r and r near 1, log r = 2 atanh((r - 1) / (r + 1)).
    """
    whole = or_one(whole)
    part_bits = float_bits(or_one(part))
    k = (float_bits(whole) - part_bits + (1 << (MANTISSA_BITS - 1))) >> MANTISSA_BITS
    scaled = bits_float(part_bits + (k << MANTISSA_BITS))
    s = (whole - scaled) / (whole + scaled)
    series = 2 / 21
    for power in range(19, 0, -2):
        series = series * (s * s) + 2 / power
    return k * LN2 + s * series


@portable
def class_weight(mass: Any) -> Any:
    """A class's sum of masses, rounded up to 53 bits: a total less one class is then exact, and no weight is lost."""
    return as_float((mass + (2**SPARE_BITS - 1)) & -(2**SPARE_BITS))


@portable
def gini_term(part: Any, total: Any) -> Any:
    """Summed over the classes, total² × Gini. Unlike 1 - sum(p²), this loses no digits in a nearly pure node."""
    return part * (total - part)


@portable
def entropy_term(part: Any, total: Any) -> Any:
    """Summed over the classes, total × entropy in nats."""
    return part * log_ratio(total, part)


@portable
def squared_error(shift: Any, mean: Any) -> Any:
    return shift * shift


@portable
def poisson(shift: Any, mean: Any) -> Any:
    """Half the Poisson deviance."""
    target = mean + shift
    ratio = log_ratio(maximum(target, mean), minimum(target, mean))
    return where(target > 0, target * where(shift < 0, -ratio, ratio), 0.0) - shift


@portable
def absolute_error(shift: Any, mean: Any) -> Any:
    """It is no Bregman divergence, so splits are scored by the next two."""
    return abs(shift)


@portable
def median_cost(below: Any, weight: Any) -> Any:
    """Between two neighbouring targets, the absolute error grows by the weight on the side that lacks the median."""
    return minimum(below, weight - below)


@portable
def median_gain(below: Any, weight: Any, is_under_median: Any) -> Any:
    """What a branch saves of that. It saves nothing unless its median is on the other side than its node's."""
    excess = 2 * below - weight
    return maximum(where(is_under_median, excess, -excess), 0.0)


@portable
def newton_step(hessian: Any, descent: Any, l2: Any, floor: Any, ceiling: Any) -> Any:
    """A leaf's value within its bounds. `descent` is minus the sum of the gradients."""
    return clip(descent / (hessian + l2), floor, ceiling)


@portable
def newton_term(hessian: Any, descent: Any, l2: Any) -> Any:
    """A split gains its branches' terms less its node's. Within bounds the term is `descent * newton_step`.

    A sum of quotients rounds alike on every device, where products could be fused with the sum.
    """
    return descent * descent / (hessian + l2)


@portable
def gini_chance(impurity: Any) -> Any:
    """What one free parameter of a split gains by chance, for each unit of a row's weight. This is Gini's.

    Two branches can follow only one of the ways in which many classes differ.
    """
    return minimum(impurity, 1 - impurity)


@portable
def entropy_chance(impurity: Any) -> Any:
    """Twice the gain in nats is a chi-squared variable, however rare a class is."""
    return 0 * impurity + 1 / (2 * LN2)


@portable
def information(whole: Any, part: Any, known: Any) -> Any:
    """A branch's part of the split information: weight × the entropy of the branches' shares, in bits.

    Weight that is not `known` to have a branch, which C4.5 leaves out, counts as one more branch.
    """
    unknown = entropy_term(whole - known, whole)
    return part * (log_ratio(whole, part) + unknown / known) / LN2
