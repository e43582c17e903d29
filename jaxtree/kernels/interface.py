"""What the grower asks of a row kernel.

A kernel holds *entries*: a row, with a weight if the plan has weights, in a node of the current level. A row is in
several nodes when trees share a level or C4.5 spreads it. Nodes are numbered from 0 in each level.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.kernels.frames import Extremes, Frames
from jaxtree.split.choice import Choice, Offers, Roles
from jaxtree.split.scores import Context, Rule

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
    spreads: bool  # an entry may go down several branches
    skips_runs: bool  # a cut between two cells of the same single class cannot win, and need not be listed

    @property
    def needs_frames(self) -> bool:
        return self.rule.weighted or not self.n_classes

    @property
    def n_channels(self) -> int:
        return (self.n_classes or 2) + self.rule.counts_rows

    def sum_type(self, n_rows: int) -> type:
        return np.int64 if self.needs_frames or n_rows >= 2**31 else np.int32


class Roots(NamedTuple):
    """The entries of each tree's root in turn."""

    sizes: np.ndarray  # int64 [trees]
    rows: np.ndarray | None  # uint32 [entries]; None for one tree of all the rows
    weights: np.ndarray | None  # [entries], all positive: float64 if the rule is `weighted`, else int32


class Survey(NamedTuple):
    """Each node's totals. Plain counts of classes need neither extremes nor frames."""

    sizes: np.ndarray  # int64 [nodes]: entries
    sums: np.ndarray  # int64 [nodes, channels]
    extras: np.ndarray  # int64 [nodes, EXTRAS]: the squares, and the weight's and moment's remainders; 0 with classes
    extremes: Extremes | None
    frames: Frames | None


class Query(NamedTuple):
    nodes: np.ndarray  # int64, ascending
    features: np.ndarray  # int64 [nodes, or 1 if they all share it, features to search], in the order that breaks ties
    context: np.ndarray  # float64 [nodes, fields of split.scores.Context]; the kernel sets `multiway`
    roles: Roles | None = None  # in C4.5

    @property
    def weight(self) -> np.ndarray:
        return self.context[:, Context._fields.index("weight")]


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
    missing_branch: np.ndarray  # int64, or SPREAD: each branch gets the entry, at its share of the known weight
    levels: Levels


class Level(Protocol):
    """The nodes at one depth. The grower calls the methods in this order.

    It only ever asks for splits that `search` chose, so a kernel may make them all before it is asked.
    """

    query_pairs: int  # of a node and a feature: the most in a query of several nodes

    def survey(self) -> Survey: ...

    def accumulate(self, nodes: np.ndarray) -> None:
        """Get ready to search these nodes."""

    def offers(self, query: Query) -> Offers:
        """What `search` would choose from, if the rule has `ratio`."""

    def search(self, queries: Iterable[Query]) -> Choice:
        """The split of each query's nodes in turn. Those that have none may be searched again."""

    def levels(self, nodes: np.ndarray, cuts: np.ndarray) -> Levels:
        """What the cuts do with the levels of nominal features."""

    def route(self, splits: Splits) -> tuple["Level", np.ndarray]:
        """The next level, whose nodes are the branches in turn, and each ordered split's lowest bin above `position`.

        That is the missing bin if no other lies above. This level cannot be used afterwards.
        """
