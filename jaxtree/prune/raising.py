"""C4.5's choice at each split, children first: keep it, make it a leaf, or raise its largest child into its place."""

import math
from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.prune.draft import NONE, Draft, DraftRows, Record, branch_of, next_child, open_node, swap
from jaxtree.split.policy import C45_EPSILON

MARGIN = 0.1 + C45_EPSILON  # the smaller tree wins unless it is expected to make this many errors more


class Confidence(NamedTuple):
    level: float
    deviations: float  # the normal quantile of 1 - level


@helper
def estimate(counts: np.ndarray, confidence: Confidence) -> float:
    """The errors expected of a leaf: the upper limit of a confidence interval around those on its training rows."""
    weight = heaviest = 0.0
    for count in counts:
        weight = weight + count
        heaviest = max(heaviest, count)
    errors = weight - heaviest
    if weight < C45_EPSILON:
        return 0.0
    if confidence.level > 0.5:
        return errors
    # The normal approximation fails below one error, so there a line runs to the exact limit for none.
    whole = max(errors, 1.0)
    z = confidence.deviations
    limit = max(weight, whole)
    if whole + 0.5 < weight:
        rate = (whole + 0.5) / weight
        reach = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        limit = weight * (rate + z * z / (2 * weight) + reach) / (1 + z * z / weight)
    if errors >= 1:
        return limit
    flawless = -weight * math.expm1(math.log(confidence.level) / weight)
    return flawless + errors * (limit - flawless)


@kernel
def prune_draft(draft: Draft, rows: DraftRows, confidence: Confidence, raising: bool) -> None:
    nodes = draft.nodes
    index = 0
    arriving = True
    nodes[0].stop = len(rows.entries)
    while True:
        node = nodes[index]
        if arriving and node.all_complete and node.n_rows == node.stop - node.start:
            pass  # pruned before, and raising has brought it nothing new
        elif node.first_child == NONE:
            _count_entries(draft, rows, index)
            node.estimate = estimate(draft.counts[index], confidence)
        elif arriving:
            index = open_node(draft, rows, index, False)
            continue
        elif _decide(draft, rows, index, confidence, raising):
            node.n_rows, arriving = 0, True
            continue
        if index == 0:
            return
        sibling = next_child(draft, rows, index)
        index, arriving = (node.parent, False) if sibling == NONE else (sibling, True)


@helper
def _decide(draft: Draft, rows: DraftRows, index: int, confidence: Confidence, raising: bool) -> bool:
    """Whether a child was raised. The node must then be pruned again."""
    node = draft.nodes[index]
    as_tree, largest = _count_children(draft, index)
    as_leaf = estimate(draft.counts[index], confidence)
    as_raised = np.inf
    if raising and draft.nodes[largest].first_child != NONE:  # raising a leaf is the same as becoming one
        as_raised = _try_raising(draft, rows, node, largest, confidence)
    if as_leaf - min(as_tree, as_raised) < MARGIN:
        _drop_children(draft.nodes, node)
        node.estimate = as_leaf
    elif as_raised - as_tree < MARGIN:
        _drop_children(draft.nodes, node)
        raised = draft.nodes[largest]
        node.source = raised.source
        node.feature = raised.feature
        node.cut = raised.cut
        node.first_child = raised.first_child
        return True
    else:
        node.estimate = as_tree
    return False


@helper
def _try_raising(draft: Draft, rows: DraftRows, node: Record, top: int, confidence: Confidence) -> float:
    """The estimate of a child's subtree, were it to get all the node's rows.

    The complete rows that it has would stay where they are, so only the others are sent down. As the child is the
    largest, a complete row is sent for at most log2(rows) of its ancestors, however deep the tree.
    """
    nodes = draft.nodes
    # Where no row was spread, the child's entries still lie together and need no reading.
    stop, first = (nodes[top].start, nodes[top].stop) if node.all_complete else (node.start, node.start)
    for entry in range(first, node.stop):
        if rows.entries[entry].has_missing or branch_of(rows, node, entry) != nodes[top].branch:
            swap(rows, entry, stop)
            stop += 1
    nodes[top].start, nodes[top].stop = node.start, stop
    index = top
    total = nodes[top].estimate
    while True:
        while nodes[index].first_child != NONE:
            index = open_node(draft, rows, index, True)
        for label in range(len(draft.trial)):
            draft.trial[label] = draft.complete[index, label]
        for entry in range(nodes[index].start, nodes[index].stop):
            draft.trial[rows.entries[entry].label] += rows.entries[entry].weight
        total += estimate(draft.trial, confidence) - nodes[index].estimate
        sibling = NONE
        while sibling == NONE and index != top:
            sibling = next_child(draft, rows, index)
            index = nodes[index].parent
        if sibling == NONE:
            return total
        index = sibling


@helper
def _clear(draft: Draft, index: int) -> None:
    node = draft.nodes[index]
    node.n_rows = node.stop - node.start
    node.all_complete = True
    for label in range(len(draft.trial)):
        draft.counts[index, label] = draft.complete[index, label] = 0


@helper
def _count_entries(draft: Draft, rows: DraftRows, index: int) -> None:
    _clear(draft, index)
    node = draft.nodes[index]
    for position in range(node.start, node.stop):
        entry = rows.entries[position]
        draft.counts[index, entry.label] += entry.weight
        if entry.has_missing:
            node.all_complete = False
        else:
            draft.complete[index, entry.label] += entry.weight


@helper
def _count_children(draft: Draft, index: int) -> tuple[float, int]:
    """Give the sum of their estimates, and the largest. As in J48, of equals that is the last."""
    _clear(draft, index)
    nodes = draft.nodes
    node = draft.nodes[index]
    node.saw_missing = node.n_missing > 0
    total = 0.0
    most = 0.0
    largest = node.first_child
    child = node.first_child
    while child != NONE:
        weight = 0.0
        for label in range(len(draft.trial)):
            weight += draft.counts[child, label]
            draft.counts[index, label] += draft.counts[child, label]
            draft.complete[index, label] += draft.complete[child, label]
        if weight - most > (-C45_EPSILON if nodes[child].branch >= nodes[largest].branch else C45_EPSILON):
            most, largest = weight, child
        node.all_complete &= nodes[child].all_complete or not nodes[child].n_rows
        total = total + nodes[child].estimate
        child = nodes[child].sibling
    return total, largest


@helper
def _drop_children(nodes: np.ndarray, node: Record) -> None:
    while node.first_child != NONE:
        child = nodes[node.first_child]
        child.parent, node.first_child = NONE, child.sibling
