"""A policy says which nodes split, on which features, and when to stop. CART, ID3 and C4.5 are three of them.

The formulas take weights and gains in true units, unless they say otherwise.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from jaxtree.hashing import splitmix
from jaxtree.portable import as_int, bits_float, float_bits, maximum, minimum, portable, where
from jaxtree.split.scales import MANTISSA_BITS

UNLIMITED = 2**31 - 1
RANKED_BITS = 35  # of a gain's fraction, so that equal gains rank as equal however a device rounded them

C45_EPSILON = 1e-6  # J48's tolerance, on weights and on the gain of one row
C45_CUT_SHARE = 0.1  # a side of a numeric cut needs this share of the known weight for each class,
C45_CUT_CAP = 25.0  # up to this weight
C45_AVERAGE_MARGIN = 1e-3
C45_MANY_VALUED = 0.3  # a column with this many categories a training row stays out of the average gain


class Choice(IntEnum):
    """How a node chooses among the best splits of its features; see split/choice.py."""

    GAIN = 0
    GAIN_RATIO = 1
    C45 = 2  # which also sends an entry whose value is missing down every branch


class Limits(NamedTuple):
    """Numbers only, so that no program is compiled for their values."""

    max_depth: Any = UNLIMITED
    max_leaves: Any = UNLIMITED  # with a limit, the leaf of the highest `rank` splits first
    max_features: Any = UNLIMITED  # a node searches so many of its `draw`, and as many again while none can split it
    min_rows_split: Any = 2
    min_rows_leaf: Any = 1
    min_weight_split: Any = 0.0
    min_weight_leaf: Any = 0.0
    min_share_leaf: Any = 0.0  # of the root's weight
    min_decrease: Any = 0.0  # of the gain, for each unit of the root's weight
    min_gain: Any = -1.0  # a unit of weight, or of split information. From 0 up, a gain of zero is never enough.
    min_errors: Any = 0.0  # the weight outside a node's heaviest class
    declared_classes: Any = 0  # for C4.5's least weight of a side


@dataclass(frozen=True, eq=False)
class Policy:
    limits: Limits = Limits()  # noqa: RUF009
    choice: Choice = Choice.GAIN
    categorical_split: str = "subset"
    random_cuts: bool = False  # an ordered feature offers only the cut at its `random_position`
    monotonic: np.ndarray | None = None  # int8 [features]: 1 if the value must not fall as the feature rises, or -1
    groups: np.ndarray | None = None  # bool [features, groups]: the features of a path must have a group in common

    @classmethod
    def of_c45(cls, max_depth: int | None, min_branch_weight: float, declared_classes: int) -> "Policy":
        limits = Limits(
            max_depth=at_most(max_depth),
            min_rows_split=0,
            min_weight_split=2 * min_branch_weight - C45_EPSILON,
            min_weight_leaf=float(min_branch_weight),
            min_errors=C45_EPSILON,
            declared_classes=declared_classes,
        )
        return cls(limits, Choice.C45, "multiway")

    @property
    def is_random(self) -> bool:
        return self.draws_features or self.random_cuts

    @property
    def is_best_first(self) -> bool:
        return bool(self.limits.max_leaves < UNLIMITED)

    @property
    def draws_features(self) -> bool:
        return bool(self.limits.max_features < UNLIMITED)


def at_most(count: int | None) -> int:
    """A limit as `Limits` holds it."""
    return UNLIMITED if count is None else min(int(count), UNLIMITED)


@portable
def may_split(limits: Any, depth: Any, rows: Any, weight: Any, errors: Any) -> Any:
    """Of a node that is not pure."""
    has_rows = (rows >= limits.min_rows_split) & (rows >= 2 * limits.min_rows_leaf)
    return (depth < limits.max_depth) & has_rows & (weight >= limits.min_weight_split) & (errors >= limits.min_errors)


@portable
def least_weight(limits: Any, root_weight: Any) -> Any:
    """That a branch needs."""
    return maximum(limits.min_weight_leaf, limits.min_share_leaf * root_weight)


@portable
def c45_least_weight(limits: Any, known_weight: Any, is_multiway: Any) -> Any:
    """What takes its place in C4.5: for both sides of a cut, or for two of a multiway split's branches."""
    share = C45_CUT_SHARE * known_weight / limits.declared_classes
    is_plain = is_multiway | (share <= limits.min_weight_leaf)
    return where(is_plain, limits.min_weight_leaf, minimum(share, C45_CUT_CAP)) - C45_EPSILON


@portable
def gains_enough(limits: Any, gain: Any, tolerance: Any, divisor: Any, root_weight: Any) -> Any:
    """Of a node's best split. The `divisor` is the split information if it was chosen by that, or else the weight."""
    decreases = (limits.min_decrease == 0) | (gain + tolerance >= limits.min_decrease * root_weight)
    is_useful = (gain > tolerance) & (gain + tolerance >= limits.min_gain * divisor)
    return decreases & (is_useful | (limits.min_gain < 0))


@portable
def rank(gain: Any) -> Any:
    """Of leaves of equal rank the shallowest splits first, and of those the leftmost.

    Growth stops at the first split that would make too many leaves.
    """
    dropped = MANTISSA_BITS - RANKED_BITS
    return bits_float((float_bits(maximum(gain, 0.0)) + (1 << (dropped - 1))) >> dropped << dropped)


@portable
def child_key(key: Any, branch: Any) -> Any:
    """A node's key hashes its path, in uint64. A root's is `child_key(seed, 0)`."""
    return splitmix(key, branch)


@portable
def draw(key: Any, step: Any, n_features: Any) -> Any:
    """A node's order of the features is a Fisher-Yates shuffle, whose uint64 `step` swaps that place with this one."""
    share = as_int(splitmix(~key, step) >> np.uint64(32))
    return as_int(step) + ((share * (n_features - as_int(step))) >> 32)


@portable
def random_position(key: Any, feature: Any, first: Any, last: Any) -> Any:
    """From the node's `first` bin of a uint64 feature up to the one before its `last`."""
    share = as_int(splitmix(key, ~feature) >> np.uint64(33))
    return first + ((share * (last - first)) >> 31)


@portable
def is_monotonic(direction: Any, left: Any, right: Any) -> Any:
    """Whether the values of two branches are in the order that their feature asks for."""
    return ((direction <= 0) | (left <= right)) & ((direction >= 0) | (left >= right))


@portable
def child_bounds(direction: Any, branch: Any, left: Any, right: Any, floor: Any, ceiling: Any) -> tuple[Any, Any]:
    """A branch's floor and ceiling. Under a monotonic feature the two meet midway between the branches' values."""
    middle = (left + right) / 2
    rises = direction * (2 * branch - 1)
    return where(rises > 0, middle, floor), where(rises < 0, middle, ceiling)
