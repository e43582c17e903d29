"""A C4.5 tree that can be rearranged, and a depth-first tour that takes the training rows through it.

Each row has one entry, so memory does not grow with the branches that missing values take. A node's entries lie
together. `open_node` sorts them into those that lack its feature, and then each child's. `next_child` moves the first
kind along, so that they lie next to each child's in turn, and scales their weights to its share.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.matrices import NARROW, NO_STEPS, WIDE, PackedBins
from jaxtree.data.steps import STEP_BITS
from jaxtree.kernels.numba.jit import helper

NONE = -1  # as a node, no node; as a branch, a missing value
EACH_CODE = -2  # the cut of a multiway split

# `has_missing`: the row lacks a feature that the tree tests somewhere. Other rows are *complete*.
ENTRY = np.dtype([("weight", float), ("row", np.uint32), ("label", np.uint16), ("has_missing", bool)], align=True)
NODE = np.dtype(
    [
        # The test: the grown node that it came from, its feature, and the last code on the left or else EACH_CODE.
        *[("source", np.int32), ("feature", np.uint32), ("cut", np.int64)],
        # The links. `branch` is the side or the category that leads here.
        *[(name, np.int32) for name in ("parent", "first_child", "sibling", "branch")],
        # As of the node's last pruning. `estimate` is the errors that its subtree is expected to make.
        *[("estimate", float), ("n_rows", np.uint32), ("saw_missing", bool), ("all_complete", bool)],
        # For the tour: the node's entries, and how many of them lack its feature.
        *[(name, np.int64) for name in ("start", "stop", "n_missing")],
        # Likewise: the entries that have the parent's feature and lead here, and their share of all that have it.
        *[("n_known", np.int64), ("share", float)],
    ],
    align=True,
)
Record = Any


class OutOfNodes(Exception):
    pass


class Draft(NamedTuple):
    nodes: np.ndarray  # NODE; the root is the first
    used: np.ndarray  # int64 [1]: how many of the nodes are
    counts: np.ndarray  # float64 [nodes, classes]
    complete: np.ndarray  # the part of `counts` that complete rows bring
    trial: np.ndarray  # float64 [classes], to work in
    child_of: np.ndarray  # int32 [branches], to work in: all NONE between uses


class DraftRows(NamedTuple):
    entries: np.ndarray  # ENTRY
    spare: np.ndarray  # ENTRY, to sort into
    targets: np.ndarray  # int32 [entries], to work in
    packed: PackedBins
    start: np.ndarray  # this and the next as in Bins
    has_steps: np.ndarray
    missing_code: np.ndarray


@helper
def branch_of(rows: DraftRows, node: Record, index: int) -> int | np.int64:
    """The side that an entry takes, or in a multiway split its category."""
    code = _code_of(rows, rows.entries[index].row, node.feature)
    if code == rows.missing_code[node.feature]:
        return NONE
    return code if node.cut == EACH_CODE else np.int64(code > node.cut)


@helper
def _code_of(rows: DraftRows, row: int, feature: int) -> np.int64:
    packed = rows.packed
    place = np.uint64(packed.place[feature])
    if packed.storage[feature] == NARROW:
        found = np.int64(packed.by_column[place, row])
        step_place = packed.step_place[feature]
        return found if step_place == NO_STEPS else (found << STEP_BITS) | packed.steps[np.uint64(step_place), row]
    if packed.storage[feature] == WIDE:
        return np.int64(packed.wide[place, row])
    low = packed.row_start[row]
    high = stop = packed.row_start[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if packed.sparse_bin[middle] < rows.start[feature]:
            low = middle + 1
        else:
            high = middle
    if low == stop or packed.sparse_bin[low] >= rows.start[feature + 1]:
        return packed.common[feature]
    found = packed.sparse_bin[low] - rows.start[feature]
    return (found << STEP_BITS) | packed.sparse_step[low] if rows.has_steps[feature] else found


@helper
def swap(rows: DraftRows, first: int, second: int) -> None:
    rows.spare[0] = rows.entries[first]
    rows.entries[first] = rows.entries[second]
    rows.entries[second] = rows.spare[0]


@helper
def open_node(draft: Draft, rows: DraftRows, index: int, on_trial: bool) -> int:
    """Sort a split's entries by child, and give the first child that gets any.

    In a trial the complete rows that the subtree has already are not among the entries, but count in the shares.
    """
    nodes = draft.nodes
    node = draft.nodes[index]
    child = node.first_child
    known = 0.0
    while child != NONE:
        draft.child_of[nodes[child].branch] = child
        nodes[child].n_known = 0
        nodes[child].share = draft.complete[child].sum() if on_trial else 0.0
        known += nodes[child].share
        child = nodes[child].sibling
    known += _tally(draft, rows, index)
    child, start = node.first_child, node.start
    while child != NONE:
        draft.child_of[nodes[child].branch] = NONE
        nodes[child].parent = index
        nodes[child].start = start
        nodes[child].stop = start + node.n_missing
        nodes[child].share /= known
        child, start = nodes[child].sibling, start + nodes[child].n_known
    _sort(nodes, rows, node)
    return _enter(nodes, rows, node, node.first_child)


@helper
def next_child(draft: Draft, rows: DraftRows, index: int) -> int:
    """Leave a child, and give the next of its siblings that gets any entries."""
    child = draft.nodes[index]
    node = draft.nodes[child.parent]
    entry, stop = child.start, child.stop
    while stop > child.stop - node.n_missing:
        if branch_of(rows, node, entry) == NONE:
            stop -= 1
            rows.entries[entry].weight /= child.share
            swap(rows, entry, stop)
        else:
            entry += 1
    return _enter(draft.nodes, rows, node, child.sibling)


@helper
def _tally(draft: Draft, rows: DraftRows, index: int) -> float:
    """Note each entry's child, and give the weight of those that have one."""
    node = draft.nodes[index]
    known = 0.0
    n_missing = 0
    # Apart from the counting, so that the waits for the rows' bins overlap.
    for entry in range(node.start, node.stop):
        rows.targets[entry] = branch_of(rows, node, entry)
    for entry in range(node.start, node.stop):
        branch = rows.targets[entry]
        weight = rows.entries[entry].weight
        if branch == NONE:
            n_missing += 1
            continue
        if draft.child_of[branch] == NONE:
            draft.child_of[branch] = _add_leaf(draft, node, branch)
        rows.targets[entry] = draft.child_of[branch]
        child = draft.nodes[rows.targets[entry]]
        child.n_known += 1
        child.share += weight
        known += weight
    node.n_missing = n_missing
    return known


@helper
def _add_leaf(draft: Draft, node: Record, branch: int) -> int:
    """For a category that the split never saw. J48 has an empty leaf waiting there."""
    index = draft.used[0]
    if index == len(draft.nodes):
        raise OutOfNodes
    draft.used[0] += 1
    leaf = draft.nodes[index]
    leaf.first_child = NONE
    leaf.sibling = node.first_child
    leaf.branch = branch
    node.first_child = index
    return index


@helper
def _sort(nodes: np.ndarray, rows: DraftRows, node: Record) -> None:
    next_missing = node.start
    for entry in range(node.start, node.stop):
        if rows.targets[entry] == NONE:
            rows.spare[next_missing] = rows.entries[entry]
            next_missing += 1
        else:
            child = nodes[rows.targets[entry]]
            rows.spare[child.stop] = rows.entries[entry]
            child.stop += 1
    for entry in range(node.start, node.stop):
        rows.entries[entry] = rows.spare[entry]


@helper
def _enter(nodes: np.ndarray, rows: DraftRows, node: Record, child: int) -> int:
    while child != NONE and not (nodes[child].share > 0 and nodes[child].stop > nodes[child].start):
        child = nodes[child].sibling
    if child != NONE:
        for entry in range(nodes[child].start, nodes[child].start + node.n_missing):
            rows.entries[entry].weight *= nodes[child].share
    return child
