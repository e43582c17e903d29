"""Many small trees, packed so that each of their tests takes one byte of a row.

A value is first replaced by its *rank*: how many of its feature's edges lie below it. Each byte *column* then looks
the rank up in a table of its own. For a number that gives its rank among up to 254 thresholds, and for a category the
branches that it takes at eight nodes.

A row's place in a tree is a *slot*. All rows begin in slot 0, a row that goes left keeps its slot, and one that goes
right at the tree's test `k` takes slot `k + 1`. So a tree of 256 leaves needs only a byte.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.tree import MULTIWAY, ORDINAL, THRESHOLD, Tree

MOST_LEAVES = 256
COLUMN_THRESHOLDS = 254
MISSING_BYTE = 255

# A row in `slot` goes right if `uint8(byte + shift) & mask > limit`. `next` is each branch's test, or 0 at a leaf.
TEST = np.dtype(
    [
        ("column", np.uint32),
        ("shift", np.uint8),
        ("mask", np.uint8),
        ("limit", np.uint8),
        ("slot", np.uint8),
        ("next", np.uint8, 2),
    ],
    align=True,
)


class SmallTrees(NamedTuple):
    features: np.ndarray  # those that are tested
    edge_start: np.ndarray  # [features + 1]
    edges: np.ndarray  # float64: each feature's, ascending. A missing value's rank is one more than their number.
    column_start: np.ndarray  # [features + 1]
    table_start: np.ndarray  # [features + 1]
    tables: np.ndarray  # uint8: for each feature, [columns, ranks]
    test_start: np.ndarray  # [trees + 1]
    tests: np.ndarray  # TEST: breadth first
    values: np.ndarray  # float64: by slot, for each tree in turn

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "SmallTrees":
        nodes = _Nodes(trees)
        inner = np.flatnonzero(~nodes.is_leaf)
        test_start = ragged.offsets(np.array([tree.node_count // 2 for tree in trees]))
        tests = np.zeros(len(inner), TEST)
        values = _link(nodes, inner, test_start, tests)

        features, groups = _grouped(nodes.feature[inner])
        edges = [np.empty(0)]
        tables = [np.empty((0, 0), np.uint8)]
        n_columns = 0
        for own in groups:
            pack = _pack_numbers if nodes.kind[inner[own[0]]] == THRESHOLD else _pack_categories
            own_edges, table, questions = pack(nodes, inner[own])
            for name, found in questions.items():
                tests[name][own] = found
            tests["column"][own] += n_columns
            n_columns += len(table)
            edges.append(own_edges)
            tables.append(table)
        return cls(
            features.astype(np.int64),
            np.cumsum([len(own) for own in edges]),
            np.concatenate(edges),
            np.cumsum([len(table) for table in tables]),
            np.cumsum([table.size for table in tables]),
            np.concatenate([table.ravel() for table in tables]),
            test_start,
            tests,
            values,
        )


def are_small(trees: Sequence[Tree]) -> bool:
    """Whether each has one output and few leaves, and every row takes one of two branches at each node."""
    has_few_leaves = (tree.node_count < 2 * MOST_LEAVES for tree in trees)
    return trees[0].output.shape[1] == 1 and all(has_few_leaves) and all(map(_is_binary, trees))


def _is_binary(tree: Tree) -> bool:
    has_branches = (tree.missing_branch >= 0) & ((tree.unseen_branch >= 0) | (tree.kind == THRESHOLD))
    return bool((tree.is_leaf | (has_branches & (tree.kind != MULTIWAY))).all())


class _Nodes:
    """The arrays of all the trees, joined."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        self.kind = joined("kind")
        self.is_leaf = joined("is_leaf")
        self.feature = joined("feature")
        self.threshold = joined("threshold")
        self.missing_branch = joined("missing_branch")
        self.unseen_branch = joined("unseen_branch")
        self.output = joined("output")[:, 0]
        self.n_categories = joined("n_levels")
        self.category = joined("level")
        self.category_branch = joined("level_branch")
        self.category_start = ragged.offsets(self.n_categories)
        self.start = ragged.offsets(np.array([tree.node_count for tree in trees]))


def _link(nodes: _Nodes, inner: np.ndarray, test_start: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Fill in each test's slot and next tests, and return the values by slot."""
    tree_of_test = ragged.owners(np.diff(test_start))
    number = np.arange(len(inner)) - test_start[tree_of_test]
    left = nodes.start[tree_of_test] + 2 * number + 1
    test_of = np.zeros(len(nodes.kind), np.uint8)
    test_of[inner] = number
    tests["next"] = test_of[left[:, None] + np.arange(2)]

    slot = np.zeros(len(nodes.kind), np.int64)
    slot[left + 1] = number + 1
    while (slot[left] != slot[inner]).any():
        slot[left] = slot[inner]
    tests["slot"] = slot[inner]

    first_value = test_start[:-1] + np.arange(len(test_start) - 1)
    values = np.empty(np.count_nonzero(nodes.is_leaf))
    values[(first_value.repeat(np.diff(nodes.start)) + slot)[nodes.is_leaf]] = nodes.output[nodes.is_leaf]
    return values


def _grouped(items: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct items, and the places of each."""
    order = items.argsort(kind="stable")
    distinct, starts = np.unique(items[order], return_index=True)
    return distinct, np.split(order, starts)[1:]


def _pack_numbers(nodes: _Nodes, own: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict]:
    """One feature's edges, its tables, and the fields of its tests. A shift by 1 makes the missing byte the lowest."""
    edges, rank = np.unique(nodes.threshold[own], return_inverse=True)
    firsts = np.arange(0, len(edges), COLUMN_THRESHOLDS)
    table = (np.arange(len(edges) + 2) - firsts[:, None]).clip(0, COLUMN_THRESHOLDS).astype(np.uint8)
    table[:, -1] = MISSING_BYTE
    column, limit = np.divmod(rank, COLUMN_THRESHOLDS)
    shift = nodes.missing_branch[own] == 0
    return edges, table, {"column": column, "shift": shift, "mask": 0xFF, "limit": limit + shift}


def _pack_categories(nodes: _Nodes, own: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict]:
    """Likewise. An unseen category has rank 0, and any other one more than its code."""
    items = ragged.ranges(nodes.category_start[own], nodes.n_categories[own])
    is_ordinal = nodes.kind[own] == ORDINAL
    cuts = nodes.threshold[own[is_ordinal]]
    highest = max(nodes.category[items].max(initial=0), cuts.max(initial=0, where=np.isfinite(cuts)))
    edges = np.arange(-1.0, int(highest) + 1)
    goes_right = np.empty((len(own), len(edges) + 2), bool)
    goes_right[:] = nodes.unseen_branch[own, None]
    goes_right[is_ordinal, 1:] = np.arange(len(edges) + 1) > cuts[:, None]
    goes_right[ragged.owners(nodes.n_categories[own]), nodes.category[items] + 1] = nodes.category_branch[items]
    goes_right[:, -1] = nodes.missing_branch[own]
    column, bit = np.divmod(np.arange(len(own)), 8)
    return edges, np.packbits(goes_right, axis=0, bitorder="little"), {"column": column, "mask": 1 << bit}
