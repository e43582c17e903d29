"""Raw rows down a fitted tree."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jaxtree import ragged
from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.portable import float_bits
from jaxtree.runtime.memory import frozen, row_sums
from jaxtree.tree import ORDINAL, SUBSET, THRESHOLD, Tree

LANES = 128  # rows that take each step together, so that one's wait for memory hides another's
STRIDE = 4  # steps that they take before those that have stopped are dropped
NODES_A_ROW = 16  # a tree with fewer is read into cache in order, which is far sooner than as it is needed

# `feature` holds flags under the feature. `child` is the first child. A leaf sends every row to itself.
STEP = np.dtype([("threshold", np.float64), ("feature", np.int32), ("child", np.int32)])
MISSING_RIGHT, MASKED, IRREGULAR = 1, 2, 4
FLAG_BITS = 3
# In a MASKED step, bit `code + 1` of the threshold is that category's branch. Higher codes than this count as this.
LAST_CODE = 62


class Exceptions(NamedTuple):
    """The tree's own arrays, for the IRREGULAR steps."""

    kind: np.ndarray
    missing_branch: np.ndarray
    unseen_branch: np.ndarray
    level_start: np.ndarray
    level: np.ndarray
    level_branch: np.ndarray


_packed: WeakKeyDictionary[Tree, tuple] = WeakKeyDictionary()
_sole_classes: WeakKeyDictionary[Tree, np.ndarray] = WeakKeyDictionary()  # of each node, or -1


def descend(tree: Tree, block: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """The node at which each of the block's `rows` (by default all) stops.

    A row stops at a leaf, or where its branch is STAY or SPREAD.
    """
    if tree not in _packed:
        _packed[tree] = _pack(tree)
    rows = np.arange(len(block)) if rows is None else rows.astype(np.int64)
    nodes = np.zeros(len(rows), np.int64)
    walk(*flatten(block), rows, nodes, np.empty((3, LANES), np.int64), *_packed[tree])
    return nodes


def add_outputs(tree: Tree, nodes: np.ndarray, totals: np.ndarray) -> None:
    """`totals += tree.output[nodes]`"""
    if tree not in _sole_classes:
        _sole_classes[tree] = sole_class = np.full(tree.node_count, -1, np.int32)
        node, column = np.nonzero(tree.output == 1)
        sole_class[node] = np.where(row_sums(tree.output != 0)[node] == 1, column, -1)
    add_rows(nodes, _sole_classes[tree], frozen(np.ascontiguousarray(tree.output)), totals)


def _pack(tree: Tree) -> tuple:
    steps = np.empty(tree.node_count, STEP)
    masked, masks = _masks(tree)
    flags = np.where(tree.is_leaf | (tree.kind == THRESHOLD) & (tree.missing_branch >= 0), 0, IRREGULAR)
    flags[masked] = MASKED
    steps["threshold"] = np.where(tree.is_leaf, np.inf, tree.threshold)
    steps["threshold"][masked] = masks.view(np.float64)
    steps["feature"] = tree.feature.clip(0) << FLAG_BITS | flags | MISSING_RIGHT * (tree.missing_branch == 1)
    steps["child"] = np.where(tree.is_leaf, np.arange(tree.node_count), tree.first_child)
    arrays = [np.array(getattr(tree, name)) for name in Exceptions._fields]  # a tree from a worker process is read-only
    return steps, bool(len(masked)), *arrays


def _masks(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that share low codes between two branches, and their masks."""
    owner = ragged.owners(tree.n_levels)
    unseen = tree.unseen_branch.astype(np.int64)
    is_masked = (tree.kind == SUBSET) | (tree.kind == ORDINAL) & (tree.threshold < LAST_CODE)
    is_masked &= np.minimum(tree.missing_branch, unseen) >= 0
    is_masked[owner[tree.level >= LAST_CODE]] = False
    masks = -unseen
    ordinal = is_masked & (tree.kind == ORDINAL)
    masks[ordinal] = -4 << tree.threshold[ordinal].astype(np.int64) | unseen[ordinal]
    flipped = is_masked[owner] & (tree.level_branch != unseen[owner])
    np.bitwise_xor.at(masks, owner[flipped], 2 << tree.level[flipped].astype(np.int64))
    return np.flatnonzero(is_masked), masks[is_masked]


@helper
def irregular_branch(tree: Exceptions, node: int, value: float, threshold: float) -> int:
    """Right for any split. `tree` may be any named tuple that has the fields of `Exceptions`."""
    low = tree.level_start[node]
    count = tree.level_start[node + 1] - tree.level_start[node]
    if value != value:
        return tree.missing_branch[node]
    if tree.kind[node] <= ORDINAL:
        return tree.unseen_branch[node] if tree.kind[node] == ORDINAL and value < 0 else int64(value > threshold)
    while count > 1:
        half = count >> 1
        low = low + half * (tree.level[low + half] <= value)
        count = count - half
    return tree.level_branch[low] if count and tree.level[low] == value else tree.unseen_branch[node]


@helper
def take_step(
    values: Pointer, column_step: int, steps: np.ndarray, has_masks: bool, tree: Exceptions,
    starts: Pointer, nodes: Pointer, count: int,
) -> None:  # fmt: skip
    """Without a branch but for irregular steps, since the next is anyone's guess."""
    for lane in range(count):
        step = steps[np.uint64(nodes[lane])]
        value = values[starts[lane] + (step.feature >> FLAG_BITS) * column_step]
        flags = step.feature
        branch = int64(value > step.threshold)
        is_missing = int64(value != value)
        if has_masks:
            code = int64(min(value if value > -1 else -1, LAST_CODE))
            by_mask = float_bits(step.threshold) >> code + 1 & ~is_missing
            branch ^= (branch ^ by_mask) & int64(flags & MASKED > 0)
        branch |= is_missing & flags
        if flags & IRREGULAR:
            branch = irregular_branch(tree, nodes[lane], value, step.threshold)
            if branch < 0:
                continue
        nodes[lane] = step.child + branch
        prefetch(pointer(steps, step.child + branch))


@kernel
def walk(
    block: np.ndarray, row_step: int, column_step: int, rows: np.ndarray, found: np.ndarray, lanes: np.ndarray,
    steps: np.ndarray, has_masks: bool, *arrays: np.ndarray,
) -> None:  # fmt: skip
    tree = Exceptions(*arrays)
    ends = pointer(found, 0)
    indices = pointer(lanes, 0)
    starts = pointer(lanes, LANES)
    nodes = pointer(lanes, 2 * LANES)
    for node in range(0, len(steps) if len(steps) < NODES_A_ROW * len(rows) else 0, 4):
        prefetch(pointer(steps, node))
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(count):
            indices[lane] = first + lane
            starts[lane] = rows[first + lane] * row_step
            nodes[lane] = ends[first + lane]
        while count:
            for _ in range(STRIDE):
                if has_masks:  # as a constant, so that each kind of tree has a loop of its own
                    take_step(pointer(block, 0), column_step, steps, True, tree, starts, nodes, count)
                else:
                    take_step(pointer(block, 0), column_step, steps, False, tree, starts, nodes, count)
            kept = 0
            for lane in range(count):
                index = indices[lane]
                node = nodes[lane]
                indices[kept], starts[kept], nodes[kept] = index, starts[lane], node
                kept += (steps[np.uint64(node)].child != node) & (ends[index] != node)
                ends[index] = node
            count = kept


@kernel
def add_rows(nodes: np.ndarray, sole_class: np.ndarray, output: np.ndarray, totals: np.ndarray) -> None:
    """Most leaves of a forest are pure, and their shares need not be read."""
    width = output.shape[1]
    classes = pointer(sole_class, 0)
    for row in range(len(nodes)):
        total = pointer(totals, row * width)
        shares = pointer(output, nodes[row] * width)
        if classes[nodes[row]] >= 0:
            total[classes[nodes[row]]] += 1
        else:
            for column in range(width):
                total[column] += shares[column]
