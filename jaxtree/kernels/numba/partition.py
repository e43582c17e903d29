"""Entries from their nodes to the next level's, keeping their order.

Each piece of a node has a *counter* for each branch, and one more for the entries to spread over all of them.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.kernels.interface import Splits
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.kernels.numba.workspace import Load, Matrix, Pieces, Workspace
from jaxtree.tree import SPREAD

AHEAD = 64  # entries


class Counters(NamedTuple):
    start: np.ndarray  # [pieces + 1]
    entries: np.ndarray  # how many, and then where the next one goes
    mass: np.ndarray  # their weight, in a node that spreads


class Children(NamedTuple):
    sizes: np.ndarray
    load: Load
    above: np.ndarray  # [splits]


def partition(space: Workspace, splits: Splits, pieces: Pieces, load: Load, mass: Any, depth: int) -> Children:
    start = ragged.offsets(splits.n_branches[pieces.node] + 1)
    counters = Counters(start, *np.zeros((2, start[-1]), np.int64))
    branch, above = space.buffer("branch", len(load.row), np.uint32), np.empty(len(pieces.node), np.int64)
    level_start = ragged.offsets(splits.levels.per_node)
    table_size = space.matrix.missing[splits.feature].max() + 1 if level_start[-1] else 0

    def assign_batch(*batch: Any) -> None:
        table = np.empty(table_size, np.uint32)
        assign(*batch, splits, level_start, space.matrix, load.row, mass, table, branch, counters, above)

    space.each_piece(assign_batch, pieces)
    child_start = ragged.offsets(splits.n_branches)
    sizes, shares = np.empty(child_start[-1], np.int64), np.empty(child_start[-1])
    total = lay_out(pieces.node, child_start, counters, sizes, shares)
    moved = Load._make(a if a is None else space.buffer((at, depth % 2), total, a.dtype) for at, a in enumerate(load))
    space.each_piece(move, pieces, child_start, branch, counters, shares, *load, *moved)
    return Children(sizes, moved, pieces.fold(np.minimum, above))


@helper
def fetch_bins(column: Pointer, stride: int, row: np.ndarray, low: int, high: int, found: Pointer) -> None:
    rows = pointer(row, 0)
    for entry in range(low, high):
        prefetch(pointer(column, rows[min(entry + AHEAD, len(row) - 1)] * stride))
        found[entry] = column[rows[entry] * stride]


@helper
def compare_bins(
    branch: Pointer, low: int, high: int, position: int, missing: int, gap_branch: int, count: Pointer
) -> int:
    """Turn bins into branches, in vectors. Returns the lowest bin above `position`."""
    above, n_above, n_gaps = missing, 0, 0
    for entry in range(low, high):
        found = int64(branch[entry])
        is_above, is_gap = int64(found > position), int64(found == missing)
        above = min(above, found | (is_above ^ 1) << 32)
        branch[entry] = is_above + (gap_branch - 1 & -is_gap)
        n_above += is_above
        n_gaps += is_gap
    count[0], count[1] = high - low - n_above, n_above - n_gaps
    count[gap_branch] += n_gaps
    return above


@kernel
def assign(
    first: int, stop: int, pieces: Pieces, splits: Splits, level_start: np.ndarray, matrix: Matrix,
    row: np.ndarray, mass: Any, table: np.ndarray, branch: np.ndarray, counters: Counters, above: np.ndarray,
) -> None:  # fmt: skip
    """Find each entry's branch, and count them."""
    branches, masses = pointer(branch, 0), pointer(mass, 0)
    for piece in range(first, stop):
        node, low, high = pieces.node[piece], pieces.start[piece], pieces.stop[piece]
        feature, spreads = splits.feature[node], splits.missing_branch[node] == SPREAD
        gap_branch = splits.n_branches[node] if spreads else max(splits.missing_branch[node], 0)
        place, missing = matrix.place[feature], matrix.missing[feature]
        count = pointer(counters.entries, counters.start[piece])
        if place >= 0:
            fetch_bins(pointer(matrix.narrow, place), matrix.narrow.shape[1], row, low, high, branches)
        else:
            fetch_bins(pointer(matrix.wide, ~place), matrix.wide.shape[1], row, low, high, branches)
        if splits.levels.per_node[node]:
            above[piece], table[missing] = missing, gap_branch
            for item in range(level_start[node], level_start[node + 1]):
                table[splits.levels.level[item]] = splits.levels.branch[item]
            for entry in range(low, high):
                branches[entry] = taken = table[branches[entry]]
                count[taken] += 1
        else:
            above[piece] = compare_bins(branches, low, high, splits.position[node], missing, gap_branch, count)
        if mass is not None and spreads:
            weighed = pointer(counters.mass, counters.start[piece])
            for entry in range(low, high):
                weighed[branches[entry]] += masses[entry]


@kernel
def lay_out(
    piece_node: np.ndarray, child_start: np.ndarray, counters: Counters, sizes: np.ndarray, shares: np.ndarray
) -> int:
    """Turn counts into places in the next level, and find each child's size and share. Returns the entries in all."""
    at = stop = 0
    for node in range(len(child_start) - 1):
        first = stop
        while stop < len(piece_node) and piece_node[stop] == node:
            stop += 1
        known = 0
        for child in range(child_start[node], child_start[node + 1]):
            began, mass = at, 0
            for piece in range(first, stop):
                counter = counters.start[piece] + child - child_start[node]
                arriving = counters.entries[counter] + counters.entries[counters.start[piece + 1] - 1]
                counters.entries[counter] = at
                at += arriving
                mass += counters.mass[counter]
            sizes[child], shares[child] = at - began, mass
            known += mass
        for child in range(child_start[node], child_start[node + 1]):
            shares[child] /= max(known, 1)
    return at


@kernel
def move(
    first: int, stop: int, pieces: Pieces, child_start: np.ndarray, branch: np.ndarray, counters: Counters,
    shares: np.ndarray, row: np.ndarray, label: Any, weight: Any,
    next_row: np.ndarray, next_label: Any, next_weight: Any,
) -> None:  # fmt: skip
    branches, rows, new_rows = pointer(branch, 0), pointer(row, 0), pointer(next_row, 0)
    labels, new_labels = pointer(label, 0), pointer(next_label, 0)
    weights, new_weights = pointer(weight, 0), pointer(next_weight, 0)
    for piece in range(first, stop):
        node, cursor = pieces.node[piece], pointer(counters.entries, counters.start[piece])
        n_branches = child_start[node + 1] - child_start[node]
        if n_branches == 2 and not cursor[2]:
            left, right = cursor[0], cursor[1]
            for entry in range(pieces.start[piece], pieces.stop[piece]):
                side = int64(branches[entry])
                at = left + ((right - left) & -side)
                left, right = left + 1 - side, right + side
                new_rows[at] = rows[entry]
                if label is not None:
                    new_labels[at] = labels[entry]
                if weight is not None:
                    new_weights[at] = weights[entry]
            continue
        for entry in range(pieces.start[piece], pieces.stop[piece]):
            own = int64(branches[entry])
            spread = own == n_branches
            for side in range(0 if spread else own, n_branches if spread else own + 1):
                new_rows[cursor[side]] = rows[entry]
                if label is not None:
                    new_labels[cursor[side]] = labels[entry]
                if weight is not None:
                    new_weights[cursor[side]] = weights[entry] * (shares[child_start[node] + side] if spread else 1.0)
                cursor[side] += 1
