"""Raw rows through many small trees.

Every row of a tile is put to every test of a tree. That is many times the work of following each row's path, but it
takes no branch and no lookup, so that one instruction serves dozens of rows. See small_trees.py for the terms.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer
from jaxtree.kernels.numba.jit import helper, kernel, subroutine
from jaxtree.kernels.numba.small_trees import SmallTrees, are_small
from jaxtree.runtime.memory import aligned
from jaxtree.tree import Tree

TILE_ROWS = 512
FEW_ROWS = 12  # each of fewer follows its own path

# By an ensemble's last tree: the trees before it, and the packed form of them all.
_packed: WeakKeyDictionary[Tree, tuple[Sequence[Tree], SmallTrees]] = WeakKeyDictionary()


def packed(trees: Sequence[Tree]) -> SmallTrees | None:
    """None unless all are small. It is kept for as long as the last tree lives."""
    last = trees[-1]
    others = trees[:-1]
    found = _packed.get(last)
    if found and found[0] == others:
        return found[1]
    if last in others or not are_small(trees):  # an entry that held its own key would never go
        return None
    small = SmallTrees.of(trees)
    _packed[last] = others, small
    return small


def add_trees(trees: SmallTrees, score_of_tree: np.ndarray, block: np.ndarray, scores: np.ndarray) -> None:
    """Add each tree's output, in order, to one of the contiguous [scores, rows]."""
    is_few = len(block) < FEW_ROWS
    shape = (trees.column_start[-1] + 1, FEW_ROWS if is_few else TILE_ROWS)
    columns = np.empty(shape, np.uint8) if is_few else aligned(shape, np.uint8)
    sweep(*flatten(block), score_of_tree, scores, columns, np.empty((2, shape[1])), *trees)


@helper
def goes_right(test: Any, byte: int) -> bool:
    return np.uint8(np.uint8(byte + test.shift) & test.mask) > test.limit


@subroutine
def fill_ranks(edges: Pointer, n_edges: int, values: Pointer, count: int, ranks: Pointer) -> None:
    """By bisection, which all the rows step through together."""
    for row in range(count):
        ranks[row] = 0
    span = n_edges
    while span > 1:
        half = span >> 1
        for row in range(count):
            ranks[row] += half * (edges[ranks[row] + half - 1] < values[row])
        span -= half
    for row in range(count):
        rank = ranks[row] + (edges[ranks[row]] < values[row])
        ranks[row] = rank if values[row] == values[row] else n_edges + 1


@helper
def fill_columns(
    trees: SmallTrees, first: Pointer, row_step: int, column_step: int, count: int, spare: np.ndarray,
    columns: np.ndarray,
) -> None:  # fmt: skip
    values = pointer(spare[0], 0)
    ranks = pointer(spare[1].view(np.int64), 0)
    for index in range(len(trees.features)):
        raw = pointer(first, trees.features[index] * column_step)
        for row in range(count):
            values[row] = raw[row * row_step]
        n_edges = trees.edge_start[index + 1] - trees.edge_start[index]
        fill_ranks(pointer(trees.edges, trees.edge_start[index]), n_edges, values, count, ranks)
        table = pointer(trees.tables, trees.table_start[index])
        for column in range(trees.column_start[index], trees.column_start[index + 1]):
            found = pointer(columns[column], 0)
            for row in range(count):
                found[row] = table[ranks[row]]
            table = pointer(table, n_edges + 2)


@subroutine
def test_all(tests: np.ndarray, columns: Pointer, slots: Pointer) -> None:
    for row in range(TILE_ROWS):
        slots[row] = 0
    for index in range(len(tests)):
        test = tests[index]
        column = pointer(columns, int64(test.column) * TILE_ROWS)
        shift = test.shift
        mask = test.mask
        limit = test.limit
        slot = test.slot
        right = np.uint8(index + 1)
        for row in range(TILE_ROWS):
            moves = (slots[row] == slot) & (np.uint8(np.uint8(column[row] + shift) & mask) > limit)
            slots[row] = right if moves else slots[row]


@helper
def follow_path(tests: np.ndarray, columns: np.ndarray, row: int) -> int:
    """The slot that the row ends in."""
    slot = index = 0
    while len(tests):
        test = tests[index]
        is_right = goes_right(test, columns[test.column, row])
        slot = index + 1 if is_right else slot
        index = int64(test.next[int64(is_right)])
        if not index:
            break
    return slot


@kernel
def sweep(
    block: np.ndarray, row_step: int, column_step: int, score_of_tree: np.ndarray, scores: np.ndarray,
    columns: np.ndarray, spare: np.ndarray, *arrays: np.ndarray,
) -> None:  # fmt: skip
    """The last of the `columns` holds the rows' slots."""
    trees = SmallTrees(*arrays)
    n_rows = scores.shape[1]
    slots = pointer(columns[-1], 0)
    for first in range(0, n_rows, TILE_ROWS):
        count = min(TILE_ROWS, n_rows - first)
        fill_columns(trees, pointer(block, first * row_step), row_step, column_step, count, spare, columns)
        for tree in range(len(score_of_tree)):
            tests = trees.tests[trees.test_start[tree] : trees.test_start[tree + 1]]
            if count < FEW_ROWS:
                for row in range(count):
                    slots[row] = follow_path(tests, columns, row)
            else:
                test_all(tests, pointer(columns, 0), slots)
            values = pointer(trees.values, trees.test_start[tree] + tree)
            totals = pointer(scores[score_of_tree[tree]], first)
            for row in range(count):
                totals[row] += values[slots[row]]
