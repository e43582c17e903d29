"""A finished tree out of the workspace, numbered breadth first."""

from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import Totals, Workspace
from jaxtree.kernels.numba.structs import copy, item, like, step

# The rows of the matrix that `list_nodes` fills. NUMBER is a node's in the workspace.
NUMBER, ROWS, N_BRANCHES, FEATURE, SIDE, POSITION, ABOVE, N_CATEGORIES = range(8)
N_FIELDS = 8
LEAF_BLOCK = 1 << 16  # rows whose leaves are written together, and stay in cache


@step
def list_nodes(work: Workspace, count: int, matrix: int, sums: int, totals: Totals) -> int:
    """Returns how many categories the splits have."""
    tree, n_channels = work.tree, work.rules.n_channels
    fields = like(tree.sums, matrix)
    all_sums = like(tree.sums, sums)
    fields[0] = 0
    n_listed, n_categories = 1, 0
    for at in range(count):
        number = fields[at]
        node = item(tree.nodes, number)
        for branch in range(node.n_branches):
            fields[n_listed + branch] = node.first_child + branch
        n_listed += node.n_branches
        own = pointer(fields, at)
        own[ROWS * count] = node.rows
        own[N_BRANCHES * count] = node.n_branches
        own[FEATURE * count] = node.feature
        own[SIDE * count] = node.side
        own[POSITION * count] = node.position
        own[ABOVE * count] = node.above
        own[N_CATEGORIES * count] = node.n_categories if node.n_branches else 0
        n_categories += own[N_CATEGORIES * count]
        for channel in range(n_channels):
            all_sums[at * n_channels + channel] = tree.sums[number * n_channels + channel]
        if tree.keeps_totals:
            copy(item(tree.totals, number), item(totals, at))
    return n_categories


@step
def list_categories(work: Workspace, count: int, matrix: int, categories: int, branches: int) -> int:
    tree = work.tree
    fields = like(tree.sums, matrix)
    category = like(tree.category, categories)
    branch = like(tree.branch, branches)
    n_listed = 0
    for at in range(count):
        first = item(tree.nodes, fields[at]).first_category
        for offset in range(fields[N_CATEGORIES * count + at]):
            category[n_listed] = tree.category[first + offset]
            branch[n_listed] = tree.branch[first + offset]
            n_listed += 1
    return 0


@step
def mark_leaves(work: Workspace, count: int, matrix: int, low: int, high: int, leaves: int) -> int:
    """The leaf of each row from `low` to `high`."""
    tree = work.tree
    fields = like(tree.sums, matrix)
    leaf_of_row = like(tree.branch, leaves)
    block = max(LEAF_BLOCK, 256 * count)
    for first_row in range(low, high, block):
        stop_row = min(first_row + block, high)
        for at in range(count):
            node = item(tree.nodes, fields[at])
            if not node.n_branches:
                rows = pointer(work.entries.row, node.start)
                for entry in range(_count_below(rows, node.rows, first_row), _count_below(rows, node.rows, stop_row)):
                    leaf_of_row[rows[entry]] = at
    return 0


@helper
def _count_below(rows: Pointer, count: int, limit: int) -> int:
    low = 0
    while count > 1:
        half = count >> 1
        low += half & -int64(rows[low + half - 1] < limit)
        count -= half
    return low + (rows[low] < limit)
