"""What is asked of an engine, which holds a dataset's bins and moves its rows.

An engine works on *entries*: a row, with its weight, in a node. Folds and bootstraps are then weights, and C4.5 can
send a row down several branches. Each node goes through the same steps on either engine:

    measure     the objective's totals, and whether the policy lets the node split
    search      its best split among the candidates of split/candidates.py
    partition   its entries, by a split that the policy has accepted
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxtree.split.objectives import Objective, Totals
from jaxtree.split.policy import Policy
from jaxtree.split.scales import UNSCALED, Scale

NO_LEAF = -1


@dataclass(frozen=True, eq=False)
class Task:
    """What any number of trees have in common."""

    objective: Objective
    policy: Policy
    target: Any  # one item for each of this process's rows, as the objective says. Newton's may change between trees.
    method: np.ndarray  # int8 [features]: see split/candidates.py
    charge_rate: np.ndarray  # float64 [features]: likewise
    values: np.ndarray | None = None  # float64, under absolute error: the target that each class or column stands for


class Sample(NamedTuple):
    """What one tree is grown on."""

    rows: np.ndarray | None  # uint32, ascending; None for all
    weights: np.ndarray | None  # positive, one for each of `rows`; None for ones. An engine casts them as it weighs.
    seed: int = 0  # for drawing features and cuts
    scale: Scale = UNSCALED  # of Newton's amounts

    @classmethod
    def of(cls, weights: np.ndarray | None, seed: int = 0) -> "Sample":
        """From one weight for each row of the dataset, zeros included. They are int32 if they count draws."""
        if weights is None or weights.all():
            return cls(None, None if weights is None or (weights == 1).all() else weights, seed)
        rows = np.flatnonzero(weights > 0)
        return cls.of(weights[rows], seed)._replace(rows=rows.astype(np.uint32))

    def size(self, n_rows: int) -> int:
        return n_rows if self.rows is None else len(self.rows)

    def row_indices(self, n_rows: int) -> np.ndarray:
        return np.arange(n_rows, dtype=np.uint32) if self.rows is None else self.rows

    def row_weights(self, n_rows: int) -> np.ndarray:
        return np.ones(self.size(n_rows), np.int32) if self.weights is None else self.weights


class Splits(NamedTuple):
    """[nodes], but for the last two. Of a leaf only `n_branches` and `n_categories` count, and both are 0."""

    n_branches: np.ndarray
    feature: np.ndarray
    side: np.ndarray  # of the missing values; see split/candidates.py
    position: np.ndarray  # of an ordered split: the node's last bin on the left. In a column with steps, a code.
    # Under MISSING_ALONE any later one will do, short of the missing one.
    above: np.ndarray  # its first bin or code on the right, or the missing one. In another bin, any step will do.
    n_categories: np.ndarray  # that the node has, if it is split by them and not by order
    category: np.ndarray  # int32: those of each node in turn, ascending
    branch: np.ndarray  # int32: of each. Under MISSING_ALONE all are 0.


class Grown(NamedTuple):
    """A tree in bins and integers, on the host. Nodes are numbered breadth first, as in a `Tree`."""

    totals: Totals
    splits: Splits


class Grower(Protocol):
    """An engine's buffers and programs for one task. It serves one caller at a time."""

    def grow(self, samples: Sequence[Sample], on_nodes: Callable[[int], None] = ...) -> list[Grown]:
        """A tree for each sample. Ctrl-C is heeded, and `on_nodes` told how many nodes were added, now and then."""

    def leaf_of_row(self) -> np.ndarray:
        """int32 [this process's rows]: where each ended in the last tree, or NO_LEAF if it was not in the sample.

        Not for C4.5, whose rows may end in several.
        """


class Engine(Protocol):
    """It lives as long as its dataset, and may serve several threads."""

    def begin(self, task: Task, workers: Any) -> Grower: ...
