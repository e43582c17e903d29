"""The fixed point that each node's weights and targets are summed in.

A node's *scale* makes its heaviest row and its range of targets fill 61 bits. A large node keeps its parent's scale
while that wastes few bits, so that its histogram can be had by subtraction. Once an outlier has gone down another
branch the scale is chosen anew, so the outlier hides no detail.
"""

from typing import Any, NamedTuple

from jaxtree.portable import as_int, bits_float, float_bits, maximum, minimum, portable, where

SUM_BITS = 61
FINE_BITS = 30
MOST_SCALE_BITS = 1000
WASTED_BITS = 8  # the most that an inherited scale may cost
INHERITING_ROWS = 64
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023


class Scale(NamedTuple):
    """How weights and targets become integers; see `to_fixed_point`."""

    weight_scale: Any  # a power of two
    centre: Any
    target_scale: Any  # a power of two


UNSCALED = Scale(1.0, 0.0, 1.0)  # of plain counts
ORPHAN = Scale(0.0, 0.0, 0.0)  # what a root has for its parent's scale, which no node inherits


@portable
def choose_scale(lowest: Any, highest: Any, heaviest: Any, rows: Any, parent: Any, lift: int) -> tuple[Scale, Any]:
    """A node's scale, and whether it is its parent's.

    With classes the targets count as 0, and without weights each weight as 1. Both are multiplied by 2^lift.
    """
    spread = highest - lowest
    centre = where(lowest > 0, lowest, where(highest < 0, highest, 0.0))
    weight_scale = scale_to(SUM_BITS, heaviest * rows, lift)
    target_scale = scale_to(0, spread, lift)
    kept = (parent.weight_scale / weight_scale) * (parent.target_scale / target_scale)
    # A child's rows are among its parent's, so the parent's scale always fits.
    inherited = (kept >= 2.0**-WASTED_BITS) & (rows >= INHERITING_ROWS) & ((spread > 0) | (parent.centre == centre))
    scale = Scale(
        where(inherited, parent.weight_scale, weight_scale),
        where(inherited, parent.centre, centre),
        where(inherited, parent.target_scale, target_scale),
    )
    return scale, inherited


@portable
def scale_to(bits: int, bound: Any, lift: int) -> Any:
    """The largest power of two that keeps `bound` below 2^bits. From the bits of the floats, which no device rounds."""
    exponent = where(bound > 0, (float_bits(bound) >> MANTISSA_BITS) - (EXPONENT_BIAS - 1) - lift, 0)
    power = minimum(bits - exponent, MOST_SCALE_BITS) - lift
    return bits_float((power + EXPONENT_BIAS) << MANTISSA_BITS)


@portable
def to_fixed_point(weight: Any, target: Any, scale: Any) -> tuple[Any, Any, Any]:
    """An entry's *mass*, *moment* and square: weight, weight × target and weight × target², to be truncated to int64.

    No product feeds a sum, so no device can fuse the two. Without weights the weight channel adds 1, and not the mass.
    """
    mass = weight * scale.weight_scale
    position = (target - scale.centre) * scale.target_scale
    moment = mass * position
    return mass, moment, moment * position


@portable
def whole_mass(mass: Any) -> Any:
    """No positive weight rounds to zero."""
    return maximum(as_int(mass), 1)


@portable
def remainder(value: Any, whole: Any) -> Any:
    """What rounding `value` to the int64 `whole` lost, in whole units of 2^-FINE_BITS."""
    # Through `abs`, or a device could fuse the subtraction with the product that made `value`.
    return as_int((abs(value) - abs(whole)) * where(value < 0, -(2.0**FINE_BITS), 2.0**FINE_BITS))


@portable
def weight_square(weight: Any, heaviest: Any) -> Any:
    """The square of a weight as a share of its node's heaviest, in whole units of 2^-FINE_BITS."""
    share = weight / heaviest
    return as_int(share * share * 2.0**FINE_BITS)
