"""The fixed point that each node's weights and targets are summed in. Arrays are NumPy's or JAX's.

A frame scales the node's heaviest row and its range of targets so that its sums fill 61 bits. A large node keeps its
parent's frame while that wastes few bits, so that its histogram can be had by subtraction. Once an outlier has gone
down another branch the frame is chosen anew, so the outlier hides no detail.
"""

from typing import Any, NamedTuple

import numpy as np

SUM_BITS = 61
FINE_BITS = 30
MOST_SCALE_BITS = 1000
WASTED_BITS = 8  # the most that an inherited frame may cost
INHERITING_ROWS = 64


class Extremes(NamedTuple):
    """float64 [nodes]. With classes the targets count as 0, and without weights each weight as 1."""

    lowest: Any
    highest: Any
    heaviest: Any


class Frames(NamedTuple):
    """[nodes]: how weights and targets become integers; see `to_fixed_point`."""

    weight_scale: Any  # a power of two
    centre: Any
    target_scale: Any  # a power of two

    @classmethod
    def none(cls, n_nodes: int) -> "Frames":
        """What roots have for their parents': frames that no node inherits."""
        return cls(*np.zeros((3, n_nodes)))


def choose_frames(extremes: Extremes, sizes: Any, parents: Frames, lift: int = 0) -> tuple[Frames, Any]:
    """Each node's frame, and whether it is its parent's. Weights and targets are held at 2^lift times their value."""
    xp, spread = sizes.__array_namespace__(), extremes.highest - extremes.lowest
    centre = xp.where(extremes.lowest > 0, extremes.lowest, xp.where(extremes.highest < 0, extremes.highest, 0))
    own = Frames(_scale_to(SUM_BITS, extremes.heaviest * sizes, lift), centre, _scale_to(0, spread, lift))
    kept = (parents.weight_scale / own.weight_scale) * (parents.target_scale / own.target_scale)
    # A child's rows are among its parent's, so the parent's frame always fits.
    inherited = (kept >= 2.0**-WASTED_BITS) & (sizes >= INHERITING_ROWS) & ((spread > 0) | (parents.centre == centre))
    return Frames(*(xp.where(inherited, *pair) for pair in zip(parents, own, strict=True))), inherited


def _scale_to(bits: int, bound: Any, lift: int) -> Any:
    """The largest power of two that keeps `bound` below 2^bits. From the bits of the floats, which no device rounds."""
    exponent = ((bound.view(np.int64) >> 52) - 1022 - lift) * (bound > 0)
    power = bound.__array_namespace__().minimum(bits - exponent, MOST_SCALE_BITS) - lift
    return (power + 1023 << 52).view(np.float64)


def to_fixed_point(weight: Any, target: Any, weight_scale: Any, centre: Any, target_scale: Any) -> tuple[Any, Any, Any]:
    """An entry's weight, weight × target and weight × target², each to be truncated to int64.

    The weight must then be raised to 1 at least. Without weights in the plan, the weight channel adds 1 instead.
    Numba compiles this and JAX traces it; no product feeds a sum, so no device can fuse the two.
    """
    mass = weight * weight_scale
    position = (target - centre) * target_scale
    moment = mass * position
    return mass, moment, moment * position


def remainder(value: Any, whole: Any) -> Any:
    """What rounding `value` to the int64 `whole` lost, in units of 2^-FINE_BITS, to be truncated in turn."""
    # Through `abs`, or a device could fuse the subtraction with the product that made `value`.
    return (abs(value) - abs(whole)) * (1 - 2 * (value < 0)) * 2.0**FINE_BITS
