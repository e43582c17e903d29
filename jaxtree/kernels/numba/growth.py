"""The order in which nodes are grown, and how threads come by them. No order changes the tree.

A thread goes depth first, so that a subtree's rows and histograms stay in its cache. It hands its oldest open node to
the queue when another thread is idle. Under a limit on leaves one thread goes best first, and the others help.
"""

import numpy as np

from jaxtree.kernels.numba.division import free_histogram, take_histogram
from jaxtree.kernels.numba.intrinsics import atomic_add, atomic_read
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import Open, Workspace
from jaxtree.kernels.numba.structs import call, copy, item, step
from jaxtree.kernels.numba.team import acquire, pause, release, share_entries, visit
from jaxtree.split.policy import rank

TURN = 1 << 26  # values searched, or looks for work, before a thread returns to Python to heed Ctrl-C
NODE_ROWS = 16  # what a node counts for beside its entries
HANDED_ROWS = 32  # a smaller node is grown sooner than handed over


@step
def take_turn(work: Workspace) -> int:
    """Returns whether there is nothing more to do."""
    team = work.team
    effort = 0
    while effort < TURN and not atomic_read(team.failure):
        if work.n_open:
            effort += (NODE_ROWS + call(work.steps.advance, work)) * work.table.values_a_row
            if not work.n_open:
                atomic_add(team.holders, -1)
        elif atomic_read(team.holders):
            effort += _wait_for_work(work, TURN - effort)
        else:
            return True
    return atomic_read(team.failure) != 0


@helper
def _wait_for_work(work: Workspace, most: int) -> int:
    """Help the others until a node is queued or the tree is done. Returns the effort."""
    team = work.team
    atomic_add(team.idle, 1)
    looks = effort = 0
    while effort < most and not work.n_open and atomic_read(team.holders) and not atomic_read(team.failure):
        if atomic_read(team.n_queued):
            acquire(team, team.lock)
            if team.n_queued[0]:
                copy(item(team.queue, atomic_add(team.n_queued, -1) - 1), work.stack)
                work.n_open = 1
            release(team.lock)
        for thread in range(team.n_threads):
            effort += TURN // 256 if visit(work, thread) else 1
        looks = pause(team, looks)
    atomic_add(team.idle, -1)
    return effort


@helper
def _find_split(work: Workspace, node: Open) -> bool:
    """Whether the node has one that the policy accepts."""
    if not node.is_measured:
        if not node.depth:
            share_entries(work, work.steps.load, node, 0)
        elif not call(work.steps.gather, work, node):
            return False
        may_split = call(work.steps.measure, work, node, False)
        if not node.depth:
            work.tree.root_weight[0] = node.weight
        if not may_split:
            return False
    if not node.histogram:
        node.histogram = take_histogram(work.team, node)
        if node.histogram:
            call(work.steps.fill_histogram, work, node, node.histogram, 1)
    if call(work.steps.search, work, node):
        return True
    free_histogram(work.team, node)
    return False


@step
def advance_depth_first(work: Workspace) -> int:
    """Grow one node. Returns its entries."""
    node = work.current
    work.n_open -= 1
    copy(item(work.stack, work.n_open), node)
    if _find_split(work, node):
        call(work.steps.divide, work, node)
    if work.n_open > 1 and atomic_read(work.team.idle) > atomic_read(work.team.n_queued):
        _hand_over(work)
    return node.rows


@helper
def _hand_over(work: Workspace) -> None:
    team, oldest = work.team, work.stack
    if oldest.spill_top or oldest.rows + oldest.spread_rows < HANDED_ROWS:
        return
    if oldest.is_heir and item(work.stack, 1).spread_start == oldest.spread_start and item(work.stack, 1).spread_rows:
        return  # it would write over entries that its sibling has yet to copy
    acquire(team, team.lock)
    if team.n_queued[0] < team.n_threads:
        atomic_add(team.holders, 1)
        copy(oldest, item(team.queue, team.n_queued[0]))
        atomic_add(team.n_queued, 1)
        work.n_open -= 1
        for at in range(work.n_open):
            copy(item(work.stack, at + 1), item(work.stack, at))
    release(team.lock)


@step
def advance_best_first(work: Workspace) -> int:
    """Split the best leaf, and search its children. Open nodes stay on the stack, and the heap holds their places."""
    first = rows = 0
    if work.n_waiting:
        node = item(work.stack, _pop(work))
        work.n_leaves += node.n_branches - 1
        first, rows = work.n_open, node.rows
        if work.n_leaves >= work.rules.limits.max_leaves:
            free_histogram(work.team, node)  # so that its children, which are never searched, get none
        if work.n_leaves <= work.rules.limits.max_leaves:
            call(work.steps.divide, work, node)
    if work.n_leaves >= work.rules.limits.max_leaves:
        work.n_waiting = 0
    else:
        for place in range(first, work.n_open):
            if _find_split(work, item(work.stack, place)):
                _push(work, place)
    if not work.n_waiting:
        work.n_open = 0
    return rows


@helper
def _goes_before(work: Workspace, one_place: int, other_place: int) -> bool:
    one = item(work.stack, one_place)
    other = item(work.stack, other_place)
    if rank(one.gain) != rank(other.gain):
        return rank(one.gain) > rank(other.gain)
    if one.depth != other.depth:
        return one.depth < other.depth
    nodes = work.tree.nodes
    left, right = one.number, other.number
    while item(nodes, left).parent != item(nodes, right).parent:
        left = np.int64(item(nodes, left).parent)
        right = np.int64(item(nodes, right).parent)
    return left < right


@helper
def _push(work: Workspace, place: int) -> None:
    heap, at = work.heap, work.n_waiting
    work.n_waiting += 1
    while at and _goes_before(work, place, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = place


@helper
def _pop(work: Workspace) -> int:
    heap = work.heap
    work.n_waiting -= 1
    best = heap[0]
    sinking = heap[work.n_waiting]
    at = 0
    while 2 * at + 1 < work.n_waiting:
        child = 2 * at + 1
        child += child + 1 < work.n_waiting and _goes_before(work, heap[child + 1], heap[child])
        if not _goes_before(work, heap[child], sinking):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = sinking
    return best
