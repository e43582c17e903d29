"""A fitted tree as flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, wraps
from itertools import pairwise
from typing import Any

import numpy as np

from jaxtree import ragged

# `feature` and `threshold` of a leaf, and its children: scikit-learn's markers.
UNDEFINED = -2
NO_CHILD = -1

# `kind`: what a node asks of its feature.
LEAF = 0
THRESHOLD = 1  # `x <= threshold` takes branch 0, and the rest branch 1
ORDINAL = 2  # the same, where x is the code of an ordered category
SUBSET = 3  # the node's categories are shared between two branches
MULTIWAY = 4  # each of the node's categories has a branch; missing values, if they have one, have the last

# `missing_branch` and `unseen_branch` name a branch, or one of these.
STAY = -1  # the row stops here and takes this node's output
SPREAD = -2  # the row takes every branch, in proportion to the children's weights (C4.5)


def _read_only(array: np.ndarray) -> np.ndarray:
    if not array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = False
    return view


def derived(compute: Callable[[Any], np.ndarray]) -> "cached_property[np.ndarray]":
    """An array that is worked out on first use, and is as read-only as those that it comes from."""
    return cached_property(wraps(compute)(lambda tree: _read_only(compute(tree))))


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Nodes are numbered breadth first from the root at 0, so a node's children are neighbours and follow it.

    Branch `b` of node `i` leads to node `first_child[i] + b`. Each array has one item a node, but for `level` and
    `level_branch`, which list `n_levels[i]` items for each node in turn.

    The arrays are read-only. The kernels keep packed copies of them, which would miss an edit, and check no bounds.
    """

    kind: np.ndarray  # int8
    feature: np.ndarray  # int32
    threshold: np.ndarray  # float64; NaN in a subset or multiway split
    margin: np.ndarray  # float64: from a threshold midway between two values up to the higher one; otherwise 0
    n_children: np.ndarray  # int32
    missing_branch: np.ndarray  # int32
    saw_missing: np.ndarray  # bool: whether a training row in the node lacked the feature
    unseen_branch: np.ndarray  # int32: where a category goes that the node never saw
    n_levels: np.ndarray  # int32
    output: np.ndarray  # float64 [nodes, columns]: the class shares or the mean, of each output in turn
    impurity: np.ndarray  # float64
    n_node_samples: np.ndarray  # int64
    weighted_n_node_samples: np.ndarray  # float64
    level: np.ndarray  # int32: the codes of the categories that a subset or multiway node saw, ascending
    level_branch: np.ndarray  # int32: the branch of each
    # float64 [nodes, classes]: the rows of each class, where weights hide them. Otherwise it has no columns.
    class_rows: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not self.class_rows.size:
            vars(self)["class_rows"] = np.empty((self.node_count, 0))
        vars(self).update({name: _read_only(array) for name, array in self.__getstate__().items()})

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, n_leaves={self.n_leaves}, max_depth={self.max_depth})"

    def __getstate__(self) -> dict[str, np.ndarray]:
        """The arrays that define the tree, without those derived from them."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, np.ndarray]) -> None:
        Tree.__init__(self, **state)

    @property
    def node_count(self) -> int:
        return len(self.kind)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @property
    def max_depth(self) -> int:
        return len(self.depth_start) - 2

    @property
    def value(self) -> np.ndarray:
        """`output` in scikit-learn's shape for one output, [nodes, 1, columns]."""
        return self.output[:, None, :]

    @derived
    def children_left(self) -> np.ndarray:
        return np.where(self.is_leaf, NO_CHILD, self.first_child)

    @derived
    def children_right(self) -> np.ndarray:
        """Each node's last child. A multiway node has more between this and `children_left`."""
        return np.where(self.is_leaf, NO_CHILD, self.first_child + self.n_children - 1)

    @derived
    def is_leaf(self) -> np.ndarray:
        return self.kind == LEAF

    @derived
    def vote(self) -> np.ndarray:
        """The index of each node's heaviest class; of several, the first. It is for a tree of one output."""
        return self.output.argmax(1)

    @derived
    def first_child(self) -> np.ndarray:
        return 1 + ragged.offsets(self.n_children)[:-1]

    @derived
    def parent(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        return np.concatenate([[-1], ragged.owners(self.n_children)])

    @derived
    def level_start(self) -> np.ndarray:
        """Node `i` owns `level[level_start[i] : level_start[i + 1]]`."""
        return ragged.offsets(self.n_levels)

    @derived
    def depth_start(self) -> np.ndarray:
        """The nodes at depth `d` are `range(depth_start[d], depth_start[d + 1])`."""
        starts = [0, 1]
        while starts[-1] < self.node_count:
            starts.append(int(self.first_child[starts[-1]]))
        return np.array(starts)

    @property
    def generations(self) -> list[tuple[int, int]]:
        """The start and stop of the nodes at each depth below the root, from the top down."""
        return list(pairwise(self.depth_start[1:].tolist()))

    @derived
    def depth(self) -> np.ndarray:
        return ragged.owners(np.diff(self.depth_start))

    def rows_by_class(self) -> np.ndarray | None:
        """[nodes, classes], whatever the rows weigh. None if they had weights and were not counted."""
        if self.class_rows.size:
            return self.class_rows
        if np.array_equal(self.weighted_n_node_samples, self.n_node_samples):
            return np.rint(self.output * self.n_node_samples[:, None])
        return None

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def take(self, nodes: np.ndarray) -> "Tree":
        """The given nodes as a tree. They must be in breadth-first order, and include the children of each."""
        items = ragged.ranges(self.level_start[nodes], self.n_levels[nodes])
        arrays = self.__getstate__().items()
        return Tree(**{name: array[items if name.startswith("level") else nodes] for name, array in arrays})

    def answering_for(self, columns: slice) -> "Tree":
        """The same nodes, with only these columns of `output`."""
        own = {name: np.ascontiguousarray(getattr(self, name)[:, columns]) for name in ("output", "class_rows")}
        return Tree(**self.__getstate__() | own)

    def cut(self, as_leaf: np.ndarray) -> "Tree":
        """The tree in which each node marked in `as_leaf` is a leaf, and what was below it is gone."""
        kept = np.ones(self.node_count, bool)
        for start, stop in self.generations:
            parents = self.parent[start:stop]
            kept[start:stop] = kept[parents] & ~as_leaf[parents]
        cleared = {name: np.where(as_leaf, value, getattr(self, name)) for name, value in LEAF_FIELDS.items()}
        items = ~as_leaf.repeat(self.n_levels)
        stumps = replace(self, **cleared, level=self.level[items], level_branch=self.level_branch[items])
        return stumps.take(np.flatnonzero(kept))

    def importances(self, n_features: int) -> np.ndarray:
        """Each feature's share of the decrease in weighted impurity."""
        totals = self.decreases(n_features)
        return totals / (totals.sum() or 1.0)

    def decreases(self, n_features: int) -> np.ndarray:
        """How much the splits on each feature lower the impurity, with each node weighted by its share of the root."""
        cost = self.impurity * (self.weighted_n_node_samples / self.weighted_n_node_samples[0])
        decrease = cost - np.bincount(self.parent[1:], cost[1:], self.node_count)
        inner = ~self.is_leaf
        return np.bincount(self.feature[inner], np.maximum(decrease[inner], 0), n_features).astype(float)


LEAF_FIELDS: dict[str, np.generic] = {
    "kind": np.int8(LEAF),
    "feature": np.int32(UNDEFINED),
    "threshold": np.float64(UNDEFINED),
    "margin": np.float64(0),
    "n_children": np.int32(0),
    "missing_branch": np.int32(STAY),
    "saw_missing": np.False_,
    "unseen_branch": np.int32(STAY),
    "n_levels": np.int32(0),
}
