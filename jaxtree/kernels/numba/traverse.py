"""Raw rows down a fitted tree."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.jit import helper, int64, kernel, pointer
from jaxtree.tree import ORDINAL, THRESHOLD, Tree

LANES = 256  # rows that take each step together, so that one's wait for memory hides another's

# `feature` holds flags under the feature. `child` is the first child, or -1 in a leaf.
STEP = np.dtype([("threshold", np.float64), ("feature", np.int32), ("child", np.int32)])
MISSING_RIGHT, IRREGULAR, FLAG_BITS = 1, 2, 2


class Routes(NamedTuple):
    steps: np.ndarray
    kind: np.ndarray
    missing_branch: np.ndarray
    unseen_branch: np.ndarray
    level_start: np.ndarray
    level: np.ndarray
    level_branch: np.ndarray


_routes: WeakKeyDictionary[Tree, Routes] = WeakKeyDictionary()


def descend(
    tree: Tree, block: np.ndarray, rows: np.ndarray | None = None, start: np.ndarray | None = None
) -> np.ndarray:
    """The node at which each of the block's `rows` (by default all) stops, setting out from the root or from `start`.

    A row stops at a leaf, or where its branch is STAY or SPREAD.
    """
    if tree not in _routes:
        _routes[tree] = _pack(tree)
    rows = np.arange(len(block)) if rows is None else rows.astype(np.int64)
    nodes = np.zeros(len(rows), np.int64) if start is None else start.astype(np.int64)
    walk(*flatten(block), rows, nodes, np.empty((3, LANES), np.int64), *_routes[tree])
    return nodes


def _pack(tree: Tree) -> Routes:
    steps = np.empty(tree.node_count, STEP)
    irregular = ~tree.is_leaf & ((tree.kind != THRESHOLD) | (tree.missing_branch < 0))
    steps["threshold"] = tree.threshold
    steps["feature"] = tree.feature.clip(0) << FLAG_BITS | irregular * IRREGULAR | (tree.missing_branch == 1)
    steps["child"] = np.where(tree.is_leaf, -1, tree.first_child)
    arrays = tree.kind, tree.missing_branch, tree.unseen_branch, tree.level_start, tree.level, tree.level_branch
    return Routes(steps, *map(np.array, arrays))  # copies, as a tree from a worker process is read-only


@helper
def branch_of_level(code: float, low: int, high: int, level: np.ndarray, level_branch: np.ndarray, unseen: int) -> int:
    if low == high:
        return unseen
    count = high - low
    while count > 1:
        half = count >> 1
        low, count = low + half * (level[low + half] <= code), count - half
    return level_branch[low] if level[low] == code else unseen


@kernel
def walk(
    block: np.ndarray, row_step: int, column_step: int, rows: np.ndarray, nodes: np.ndarray, lanes: np.ndarray,
    steps_array: np.ndarray, kind: np.ndarray, missing_branch: np.ndarray, unseen_branch: np.ndarray,
    level_start: np.ndarray, level: np.ndarray, level_branch: np.ndarray,
) -> None:  # fmt: skip
    values, found = pointer(block, 0), pointer(nodes, 0)
    lane_index, lane_row, lane_node = pointer(lanes, 0), pointer(lanes, LANES), pointer(lanes, 2 * LANES)
    for first in range(0, len(rows), LANES):
        active = 0
        for index in range(first, min(first + LANES, len(rows))):
            lane_index[active], lane_row[active], lane_node[active] = index, rows[index] * row_step, found[index]
            active += steps_array[np.uint64(found[index])].child >= 0
        while active:
            kept = 0
            for lane in range(active):
                index, row, node = lane_index[lane], lane_row[lane], lane_node[lane]
                step = steps_array[np.uint64(node)]
                value = values[row + (step.feature >> FLAG_BITS) * column_step]
                branch = int64(value > step.threshold) | (int64(value != value) & step.feature)
                if step.feature & IRREGULAR:
                    if value != value:
                        branch = missing_branch[node]
                    elif kind[node] > ORDINAL:
                        low, high = level_start[node], level_start[node + 1]
                        branch = branch_of_level(value, low, high, level, level_branch, unseen_branch[node])
                    elif kind[node] == ORDINAL and value < 0:
                        branch = unseen_branch[node]
                    if branch < 0:
                        continue
                node = step.child + branch
                found[index] = node
                lane_index[kept], lane_row[kept], lane_node[kept] = index, row, node
                kept += steps_array[np.uint64(node)].child >= 0
            active = kept
