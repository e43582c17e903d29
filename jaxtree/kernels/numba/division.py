"""A node with an accepted split becomes its children: their entries, totals and histograms."""

import numpy as np

from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.partition import find_branches, halve
from jaxtree.kernels.numba.state import Open, Team, Workspace
from jaxtree.kernels.numba.structs import call, copy, item, step
from jaxtree.kernels.numba.team import OUT_OF_STACK, acquire, fail, release
from jaxtree.kernels.numba.tiles import C45
from jaxtree.split.candidates import MULTIWAY, NONE_MISSING
from jaxtree.split.policy import child_key


@helper
def take_histogram(team: Team, node: Open) -> int:
    """The address of a free one, or 0 if there is none or the node is too small for it to pay."""
    if node.rows < team.histogram_rows:
        return 0
    acquire(team, team.lock)
    address = team.free[team.n_free[0] - 1] if team.n_free[0] else 0
    team.n_free[0] -= address != 0
    release(team.lock)
    return address


@helper
def free_histogram(team: Team, node: Open) -> None:
    if node.histogram:
        acquire(team, team.lock)
        team.free[team.n_free[0]] = node.histogram
        team.n_free[0] += 1
        release(team.lock)
        node.histogram = 0


@step
def divide(work: Workspace, node: Open) -> int:
    """Push the children that may split on this thread's stack. Of two the smaller is on top, which keeps it short."""
    if work.n_open + node.n_branches + 1 > work.stack_capacity:
        fail(work.team, OUT_OF_STACK)
        return 0
    kept = item(work.tree.nodes, node.number)
    children = item(work.stack, work.n_open)
    kept.n_branches = node.n_branches
    work.n_made += node.n_branches
    _beget(work, node, children)

    is_multiway = work.rules.method[kept.feature] == MULTIWAY
    spreads = work.rules.choice == C45 and kept.side != NONE_MISSING
    if not is_multiway:
        find_branches(work, node, kept)
        if work.steps.bound_children:
            call(work.steps.bound_children, work, node, children)
    if is_multiway or spreads:
        call(work.steps.fan_out, work, node, children)
        free_histogram(work.team, node)
        if spreads and not is_multiway:
            _name_heir(node, children)
        work.n_open += node.n_branches if spreads else _keep_open(work, children, node.n_branches)
    else:
        halve(work, node, children)
        work.n_open += _keep_pair_open(work, node, children)
    return 0


@helper
def _beget(work: Workspace, node: Open, children: Open) -> None:
    kept = item(work.tree.nodes, node.number)
    words = work.rules.group_words
    for branch in range(node.n_branches):
        child = item(children, branch)
        copy(node, child)
        child.number = kept.first_child + branch
        child.depth += 1
        child.key = child_key(node.key, np.uint64(branch))
        child.histogram = 0
        child.is_measured = False
        item(work.tree.nodes, child.number).parent = node.number
        for word in range(words):
            allowed = work.tree.groups[node.number * words + word]
            work.tree.groups[child.number * words + word] = allowed & work.rules.groups[kept.feature * words + word]


@helper
def _keep_open(work: Workspace, children: Open, count: int) -> int:
    n_open = 0
    for branch in range(count):
        if call(work.steps.measure, work, item(children, branch), False):
            copy(item(children, branch), item(children, n_open))
            n_open += 1
    return n_open


@helper
def _by_size(children: Open) -> tuple[Open, Open]:
    """Put the larger of two first."""
    large = children
    small = item(children, 1)
    if large.rows < small.rows:
        spare = item(children, 2)
        copy(large, spare)
        copy(small, large)
        copy(spare, small)
    return large, small


@helper
def _name_heir(node: Open, children: Open) -> None:
    heir, _ = _by_size(children)
    heir.is_heir = True
    heir.parent_start = node.start
    heir.parent_twin = node.twin


@helper
def _keep_pair_open(work: Workspace, node: Open, children: Open) -> int:
    large, small = _by_size(children)
    rules = work.rules
    is_small_open = call(work.steps.measure, work, small, rules.splits_tell_totals and not rules.subtracts_squares)
    if rules.subtracts_squares:
        large.totals.squares = node.totals.squares - small.totals.squares
    is_large_open = call(work.steps.measure, work, large, rules.splits_tell_totals)
    if (
        node.histogram
        and is_large_open
        and large.inherits
        and small.inherits
        and large.rows >= work.team.histogram_rows
    ):
        _subtract(work, node, large, small, is_small_open)
    free_histogram(work.team, node)
    if not is_large_open:
        copy(small, large)
    return is_large_open + is_small_open


@helper
def _subtract(work: Workspace, node: Open, large: Open, small: Open, is_small_open: int) -> None:
    """The larger child takes over the node's histogram, less the smaller's entries."""
    large.histogram = node.histogram
    node.histogram = 0
    small.histogram = take_histogram(work.team, small) if is_small_open else 0
    if small.histogram:
        call(work.steps.fill_histogram, work, small, small.histogram, 1)
        call(work.steps.subtract, work, large.histogram, small.histogram)
    else:
        call(work.steps.fill_histogram, work, small, large.histogram, -1)
