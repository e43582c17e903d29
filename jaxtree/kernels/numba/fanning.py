"""Entries to any number of children, and C4.5's entries to all of them.

An entry to spread stays in one place until each child's turn comes, and the child then copies it to its thread's
*spill*. So memory follows the depth of one path, and not the number of branches. Of two children the larger is the
*heir*, which comes last and takes its parent's place, so that a long chain of splits needs no more.
"""

from jaxtree.kernels.numba.entries import addend, cargo_of, carries, carry
from jaxtree.kernels.numba.intrinsics import pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.partition import branches_of, fill_branch_table, place_child
from jaxtree.kernels.numba.state import CHUNK, WEIGHT, Node, Open, Workspace
from jaxtree.kernels.numba.structs import call, item, step
from jaxtree.kernels.numba.team import OUT_OF_SPILL, fail
from jaxtree.kernels.numba.tiles import C45
from jaxtree.portable import as_float


@step
def fan_out(work: Workspace, node: Open, children: Open) -> int:
    """A counting sort. Entries to spread count as one more branch. An ordered split's branches must have been found."""
    kept = item(work.tree.nodes, node.number)
    cargo = cargo_of(work, node)
    n_branches = node.n_branches
    cursors = work.scratch.cursors
    masses = work.scratch.masses
    branches = work.scratch.bins
    if kept.n_categories:
        fill_branch_table(work, kept, n_branches if work.rules.choice == C45 else n_branches - 1)
    for branch in range(n_branches + 1):
        cursors[branch] = masses[branch] = 0
    stop = node.start + node.rows
    for first in range(node.start, stop, CHUNK):
        for at in range(_fetch_branches(work, node, kept, first, stop)):
            cursors[branches[at]] += 1
            if carries(work, WEIGHT):
                masses[branches[at]] += addend(work, cargo, first + at, 1).mass
    _lay_out(work, node, children)
    for first in range(node.start, stop, CHUNK):
        for at in range(_fetch_branches(work, node, kept, first, stop)):
            carry(work, cargo, first + at, cursors[branches[at]])
            cursors[branches[at]] += 1
    return 0


@helper
def _fetch_branches(work: Workspace, node: Open, kept: Node, first: int, stop: int) -> int:
    """Into `scratch.bins`, for a chunk. Returns how many."""
    found = work.scratch.bins
    count = min(stop - first, CHUNK)
    if kept.n_categories:
        call(work.steps.fetch_bins, work, kept.feature, first, stop)
        table = work.scratch.branch_of
        for at in range(count):
            found[at] = table[found[at]]
    else:
        branches = pointer(branches_of(work, node), first - node.start)
        for at in range(count):
            found[at] = branches[at]
    return count


@helper
def _lay_out(work: Workspace, node: Open, children: Open) -> None:
    """Turn the counts into the places where each branch begins."""
    cursors = work.scratch.cursors
    masses = work.scratch.masses
    n_branches = node.n_branches
    n_spread = cursors[n_branches]
    cursors[n_branches] = node.twin + node.rows - n_spread
    known = offset = 0
    for branch in range(n_branches):
        known += masses[branch]
    for branch in range(n_branches):
        child = item(children, branch)
        place_child(node, child, offset, cursors[branch])
        offset += child.rows
        cursors[branch] = child.start
        child.spread_start = cursors[n_branches]
        child.spread_rows = n_spread
        child.share = as_float(masses[branch]) / max(known, 1)


@step
def gather(work: Workspace, node: Open) -> int:
    """Give a child its own entries and its share of those that were spread. Returns whether they fitted."""
    rows = node.rows + node.spread_rows
    start, twin = node.parent_start, node.parent_twin
    if not node.is_heir:
        start = node.spill_top or work.spill_start
        twin = start + rows
        node.spill_top = twin + rows
    if node.spill_top > work.spill_stop:
        fail(work.team, OUT_OF_SPILL)
        return False
    cargo = cargo_of(work, node)
    for at in range(node.rows):
        carry(work, cargo, node.start + at, start + at)
    source = node.spread_start
    target = start + node.rows
    share = node.share
    for at in range(node.spread_rows):
        carry(work, cargo, source + at, target + at)
        cargo.weight[target + at] *= share
    node.start = start
    node.twin = twin
    node.rows = rows
    node.is_heir = False
    node.spread_rows = 0
    return True
