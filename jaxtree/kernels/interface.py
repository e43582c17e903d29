"""What the grower asks of a row kernel.

A kernel holds *entries*: a row, with a weight if the plan has weights, in a node of the current level. A row is in
several nodes when trees share a level or C4.5 spreads it. Nodes are numbered from 0 in each level.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.split.choice import Offers
from jaxtree.split.scores import Rule

FINE_BITS = 30
EXTRAS = 3


@dataclass(frozen=True, eq=False)
class Plan:
    """What holds for a whole fit."""

    data: BinnedDataset
    rule: Rule
    target: np.ndarray  # uint16 labels, or float64 targets
    n_classes: int  # 0 for regression
    method: np.ndarray  # int8 [features]: see split/candidates.py
    guarded: np.ndarray  # bool [features]
    draws_features: bool  # each node searches features of its own
    skips_runs: bool  # a cut between two cells of the same single class cannot win, and need not be listed

    @property
    def n_values(self) -> int:
        """The channels that are not a count of rows."""
        return self.n_classes or 2

    @property
    def n_channels(self) -> int:
        return self.n_values + self.rule.counts_rows


class Roots(NamedTuple):
    """The entries of each tree's root in turn."""

    sizes: np.ndarray  # int64 [trees]
    rows: np.ndarray | None  # uint32 [entries]; None for one tree of all the rows
    weights: np.ndarray | None  # float64 [entries], all positive


class Extremes(NamedTuple):
    """float64 [nodes]. With classes the targets count as 0, and without weights each weight as 1."""

    lowest: np.ndarray
    highest: np.ndarray
    heaviest: np.ndarray


class Frames(NamedTuple):
    """How each node's weights and targets become integers; see `to_fixed_point`."""

    weight_scale: np.ndarray  # float64 [nodes], a power of two
    centre: np.ndarray
    target_scale: np.ndarray  # a power of two
    inherited: np.ndarray  # bool [nodes]: the frame is the parent's, so that the node's sums subtract from its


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


class Sums(NamedTuple):
    channels: np.ndarray  # int64 [nodes, channels]
    extras: np.ndarray  # int64 [nodes, EXTRAS]: the squares, and the weight's and moment's remainders; 0 with classes


class Query(NamedTuple):
    nodes: np.ndarray  # int64, ascending
    features: np.ndarray  # int64 [nodes, or 1 if they all share it, features to search], in the order that breaks ties
    context: np.ndarray  # float64 [nodes, fields of split.scores.Context]; the kernel sets `multiway`


class Levels(NamedTuple):
    """The branch of each level that a node has, node by node. The missing bin is not among them."""

    per_node: np.ndarray  # int64; 0 for an ordered split
    level: np.ndarray  # int32, ascending in a node
    branch: np.ndarray  # int32


class Splits(NamedTuple):
    nodes: np.ndarray  # int64, ascending. The entries of the other nodes are dropped.
    feature: np.ndarray  # int64
    position: np.ndarray  # int64: in an ordered split, the last bin of branch 0
    n_branches: np.ndarray  # int64
    missing_branch: (
        np.ndarray
    )  # int64, or SPREAD: each branch gets the entry, at its share of the known weight channels
    levels: Levels


class Level(Protocol):
    """The nodes at one depth. The grower calls the methods in this order, and `search` as often as it needs."""

    sizes: np.ndarray  # int64 [nodes]: entries

    def extremes(self) -> Extremes:
        """Called only where there are weights or targets to scale."""

    def sums(self, frames: Frames | None) -> Sums:
        """Each node's totals. The frames hold for the rest of the level."""

    def accumulate(self, nodes: np.ndarray) -> None:
        """Get ready to search these nodes."""

    def search(self, query: Query) -> Offers: ...

    def levels(self, nodes: np.ndarray, cuts: np.ndarray) -> Levels:
        """What the winning cuts do with the levels of nominal features."""

    def route(self, splits: Splits) -> tuple["Level", np.ndarray]:
        """The next level, whose nodes are the branches in turn, and each ordered split's lowest bin above `position`.

        That is the missing bin if no other lies above. This level cannot be used afterwards.
        """
