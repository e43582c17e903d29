"""From gradients to the integers that an engine sums, and from its sums to the values of leaves.

A scale depends on nothing but the exact maxima over all the rows, so it is the same however they are shared out.
Maxima are taken of `magnitude`s, which are integers, and among which NaN is the largest.
"""

from typing import Any, NamedTuple

from jaxtree.portable import as_float, bits_float, clip, float_bits, maximum, minimum, portable, where
from jaxtree.split.objectives import Newton
from jaxtree.split.scales import FINE_BITS, SUM_BITS, Scale, remainder, scale_to

LEAST_HESSIAN_BITS = 5
MOST_ROWS = 2 ** ((63 - LEAST_HESSIAN_BITS) // 2) - 1
TOO_LARGE = (1023 + 1000) << 52  # the magnitude of 2^1000, beyond which a scale would not be a normal number
TINY_HESSIAN = 2.0**-900
COARSE_UNITS = 64  # a leaf whose rows average fewer may be out by 1% through their rounding


class Shrinkage(NamedTuple):
    """How a node's sums become what it adds to a score."""

    learning_rate: Any
    l2: Any
    least_hessian: Any  # of a leaf
    largest_value: Any


def newton_for(n_rows: int, l2: float, hessian_bits: int | None) -> Newton:
    """`hessian_bits`, if given, are enough for the loss, and so are those that they leave a gradient in a word."""
    if n_rows > MOST_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and a booster takes up to {MOST_ROWS:,}. Fit it on a sample of them.")
    newton = Newton.for_rows(n_rows, l2)
    return newton if hessian_bits is None else newton.in_words(hessian_bits)


@portable
def magnitude(value: Any) -> Any:
    return float_bits(value) & (2**63 - 1)


@portable
def sum_scale(largest: Any, count_bits: Any) -> Any:
    """The finest at which the rows' values, up to this magnitude, can be added as integers."""
    return scale_to(SUM_BITS - count_bits, bits_float(largest), 0)


@portable
def newton_scale(gradient: Any, hessian: Any, gradient_bits: Any, hessian_bits: Any) -> Scale:
    """The finest that holds the largest magnitudes of a gradient and of a hessian."""
    weight_scale = scale_to(hessian_bits, maximum(bits_float(hessian), TINY_HESSIAN), 0)
    return Scale(weight_scale, 0.0, scale_to(gradient_bits, bits_float(gradient) * weight_scale, 0))


@portable
def newton_remainders(gradient: Any, hessian: Any, mass: Any, moment: Any, scale: Any, count_bits: Any) -> Any:
    """What a row's mass and moment lost in `newton_amounts`."""
    fine_mass = remainder(hessian * scale.weight_scale, mass >> count_bits)
    return fine_mass, remainder(-gradient * scale.weight_scale * scale.target_scale, moment)


@portable
def is_coarse(rows: Any, mass: Any, moment: Any, count_bits: Any, usual_step: Any, has_unit_hessians: Any) -> Any:
    """Whether a node's sums need their remainders. The error of a step is measured against `usual_step` at least."""
    hessian = as_float(mass >> count_bits)
    descent = maximum(as_float(abs(moment)), usual_step * hessian)
    return where(has_unit_hessians, descent, minimum(hessian, descent)) < COARSE_UNITS * rows


@portable
def node_value(sums: Any, fine: Any, bounds: Any, scale: Any, count_bits: Any, shrinkage: Any) -> Any:
    """From the pairs of a node's mass and moment, of their remainders, and of its floor and ceiling."""
    hessian = as_float(sums[0] >> count_bits) + as_float(fine[0]) * 2.0**-FINE_BITS
    hessian = maximum(hessian, shrinkage.least_hessian * scale.weight_scale)
    descent = as_float(sums[1]) + as_float(fine[1]) * 2.0**-FINE_BITS
    step = clip(descent / (hessian + shrinkage.l2 * scale.weight_scale), bounds[0], bounds[1])
    value = step * (shrinkage.learning_rate / scale.target_scale)
    return clip(value, -shrinkage.largest_value, shrinkage.largest_value)
