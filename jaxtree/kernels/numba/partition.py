"""A binary split's entries to its two children, keeping their order: first each one's branch, and then the move."""

import numpy as np

from jaxtree.data.steps import STEP_BITS
from jaxtree.kernels.numba.columns import missing_bin
from jaxtree.kernels.numba.entries import cargo_of, carry, carry_marked
from jaxtree.kernels.numba.intrinsics import CAN_COMPRESS, MARKS, Pointer, count_bits, int64, nonzero_bits, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import CHUNK, PIECE, Node, Open, Workspace
from jaxtree.kernels.numba.structs import call, item, step
from jaxtree.kernels.numba.team import claim_near, enter, entries_of, leave, share_entries
from jaxtree.kernels.numba.tiles import C45
from jaxtree.split.candidates import MISSING_ALONE, MISSING_LEFT

SPREAD = 2  # the branch of an entry that C4.5 sends down both
NEAR = 128  # added to the branch of an entry whose step may yet change it

u32 = np.uint32


@helper
def branches_of(work: Workspace, node: Open) -> Pointer:
    """One for each of the node's entries."""
    return pointer(work.branch, min(node.start, node.twin))


@helper
def fill_branch_table(work: Workspace, kept: Node, missing_branch: int) -> None:
    table, tree = work.scratch.branch_of, work.tree
    for at in range(kept.first_category, kept.first_category + kept.n_categories):
        table[tree.category[at]] = tree.branch[at]
    table[missing_bin(work.table, kept.feature)] = missing_branch


@helper
def find_branches(work: Workspace, node: Open, kept: Node) -> None:
    """Also counts the left branch by piece, and completes the record of an ordered split."""
    missing = missing_bin(work.table, kept.feature)
    shift = STEP_BITS * work.table.has_steps[kept.feature]
    if kept.n_categories:
        fill_branch_table(work, kept, kept.side != MISSING_LEFT)
    if kept.side == MISSING_ALONE:
        kept.position = missing - 1
        node.is_code = False
    last_bin = kept.position >> shift if node.is_code else kept.position
    work.search.above = missing
    share_entries(work, work.steps.classify, node, last_bin)
    work.search.above = ((work.search.above + 1) << shift) - 1  # its last step, which `refine` may lower
    if shift and kept.side != MISSING_ALONE:
        call(work.steps.refine, work, node, last_bin)
    elif shift:
        kept.position <<= shift
    kept.above = work.search.above


@step
def classify(work: Workspace, owner: Workspace, node: Open, last_bin: int) -> int:
    kept = item(work.tree.nodes, node.number)
    bins = work.scratch.bins
    missing = missing_bin(work.table, kept.feature)
    missing_branch = SPREAD if work.rules.choice == C45 else int64(kept.side != MISSING_LEFT)
    has_steps = work.table.has_steps[kept.feature] and kept.side != MISSING_ALONE
    n_near = min(1 if node.is_code else 2, missing - last_bin) if has_steps else 0
    piece = claim_near(work, owner)
    while piece >= 0:
        low, high = entries_of(node, piece)
        on_left = 0
        above = missing
        for first in range(low, high, CHUNK):
            count = call(work.steps.fetch_bins, work, kept.feature, first, high)
            branches = pointer(branches_of(work, node), first - node.start)
            if kept.n_categories:
                on_left += _look_up(bins, count, owner.scratch.branch_of, branches)
            else:
                found = _compare(bins, count, u32(last_bin), u32(n_near), u32(missing), u32(missing_branch), branches)
                on_left += found[0]
                above = min(above, found[1])
        owner.search.on_left[piece] = on_left
        enter(owner)
        owner.search.above = min(owner.search.above, above)
        leave(owner)
        piece = claim_near(work, owner)
    return 0


@helper
def _look_up(bins: Pointer, count: int, table: Pointer, branches: Pointer) -> int:
    on_right = 0
    for at in range(count):
        branches[at] = branch = table[bins[at]]
        on_right += branch
    return count - on_right


@helper
def _compare(
    bins: Pointer, count: int, last_bin: int, n_near: int, missing: int, missing_branch: int, branches: Pointer
) -> tuple[int, int]:
    """Returns how many go left, and the lowest bin on the right. All in 32 bits, for the most lanes in a vector."""
    on_left = u32(0)
    above = missing
    for at in range(count):
        found = bins[at]
        branch = missing_branch if found == missing else u32(found > last_bin)
        above = min(above, found if found > last_bin else missing)
        on_left = u32(on_left + u32(branch == 0))
        branches[at] = branch + (u32(NEAR) if u32(found - last_bin) < n_near else u32(0))
    return int64(on_left), int64(above)


@helper
def halve(work: Workspace, node: Open, children: Open) -> None:
    """Of entries whose branches are found."""
    on_left = work.search.on_left
    total = 0
    for piece in range((node.rows + PIECE - 1) // PIECE):
        count = on_left[piece]
        on_left[piece] = total
        total += count
    share_entries(work, work.steps.move, node, total)
    place_child(node, children, 0, total)
    place_child(node, item(children, 1), total, node.rows - total)


@helper
def place_child(node: Open, child: Open, offset: int, rows: int) -> None:
    child.start = node.twin + offset
    child.twin = node.start + offset
    child.rows = rows


@step
def move(work: Workspace, owner: Workspace, node: Open, n_left: int) -> int:
    cargo = cargo_of(work, node)
    branches = pointer(branches_of(work, node), -node.start)
    piece = claim_near(work, owner)
    while piece >= 0:
        low, high = entries_of(node, piece)
        left = node.twin + owner.search.on_left[piece]
        right = node.twin + n_left + piece * PIECE - owner.search.on_left[piece]
        while CAN_COMPRESS and low + MARKS <= high:
            goes_right = nonzero_bits(pointer(branches, low))
            carry_marked(work, cargo, low, ~goes_right, left)
            carry_marked(work, cargo, low, goes_right, right)
            left += MARKS - count_bits(goes_right)
            right += count_bits(goes_right)
            low += MARKS
        for entry in range(low, high):
            side = int64(branches[entry])
            carry(work, cargo, entry, left + ((right - left) & -side))
            left += 1 - side
            right += side
        piece = claim_near(work, owner)
    return 0
