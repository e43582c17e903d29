"""Cuts inside a bin: zooming in on a feature, and refining the cut that won. split/candidates.py defines both."""

from jaxtree.data.steps import LAST_STEP, STEP_BITS
from jaxtree.kernels.numba.columns import code_of, missing_bin
from jaxtree.kernels.numba.cuts import BY_CODE, pack, position_of
from jaxtree.kernels.numba.intrinsics import MARKS, int64, lowest_bit, pointer, sign_bits
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.judging import first_reaching, score_all
from jaxtree.kernels.numba.ordering import extremes_of
from jaxtree.kernels.numba.partition import NEAR, branches_of
from jaxtree.kernels.numba.state import CHUNK, PIECE, Node, Open, Workspace
from jaxtree.kernels.numba.structs import call, item, step
from jaxtree.kernels.numba.tiles import C45, left_of, limit_as_c45, prepare, tolerance_of
from jaxtree.split.candidates import ZOOMED_BINS

ZOOMED_CODES = ZOOMED_BINS << STEP_BITS  # and then one for the missing values


@step
def zoom(work: Workspace, node: Open, feature: int, lowest_bin: int) -> int:
    """Running sums by code, in place of those by bin at the tile's end. Returns how many."""
    table = work.table
    tile = work.tile
    bins = work.scratch.bins
    base = lowest_bin << STEP_BITS
    missing = missing_bin(table, feature) << STEP_BITS
    stop = node.start + node.rows
    for first in range(node.start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        rows = pointer(work.entries.row, first)
        for at in range(count):
            code = code_of(table, feature, int64(rows[at]))
            bins[at] = code - base if code < missing else ZOOMED_CODES
        call(work.steps.tally_codes, work, node, first, count, False)
    count = call(work.steps.read_marked, work, ZOOMED_CODES + 1)
    for at in range(tile.size, tile.size + count):
        tile.cuts[at] += pack(BY_CODE, base, 0)
    return count


@step
def refine(work: Workspace, node: Open, low_bin: int) -> int:
    """Settle the cut of a node whose entries are classified, and the branches of those that were NEAR it."""
    kept = item(work.tree.nodes, node.number)
    scratch = work.scratch
    search = work.search
    branches = branches_of(work, node)
    base = low_bin << STEP_BITS
    count, on_right = _list_near(work, node)
    if not node.is_code:
        kept.position = base | LAST_STEP
        if on_right <= 1 and count - on_right <= 1:  # a row in each bin at most, so there is no other cut
            for at in range(count):
                branches[scratch.chosen[at]] -= NEAR
            return 0
    rows = pointer(work.entries.row, node.start)
    for at in range(count):
        scratch.codes[at] = code_of(work.table, kept.feature, int64(rows[scratch.chosen[at]])) - base
    if not node.is_code and not work.rules.random_cuts:
        _move_cut(work, node, kept, count, base)
    for at in range(count):
        entry = scratch.chosen[at]
        code = base + scratch.codes[at]
        is_right = int64(code > kept.position)
        search.on_left[entry // PIECE] += (branches[entry] - NEAR) - is_right
        branches[entry] = is_right
        search.above = min(search.above, code) if is_right else search.above
    return 0


@helper
def _list_near(work: Workspace, node: Open) -> tuple[int, int]:
    """Returns how many there are, and how many of them were put on the right."""
    branches = branches_of(work, node)
    chosen = work.scratch.chosen
    count = on_right = 0
    for first in range(0, node.rows, MARKS):
        bits = sign_bits(pointer(branches, first))
        bits &= -1 if node.rows - first >= MARKS else (1 << (node.rows - first)) - 1
        while bits:
            chosen[count] = entry = first + lowest_bit(bits)
            on_right += branches[entry] - NEAR
            count += 1
            bits &= bits - 1
    return count, on_right


@helper
def _move_cut(work: Workspace, node: Open, kept: Node, n_near: int, base: int) -> None:
    tile, n_channels = work.tile, work.rules.n_channels
    prepare(work, node)
    call(work.steps.tally_codes, work, node, node.start, n_near, True)
    count = call(work.steps.read_marked, work, 2 << STEP_BITS)
    in_first_bin = 0
    while in_first_bin < count and position_of(tile.cuts[in_first_bin]) <= LAST_STEP:
        in_first_bin += 1
    tile.size = max(count - 1, in_first_bin)
    if tile.size < 2:
        return
    sums = pointer(work.tree.sums, kept.first_child * n_channels)
    for channel in range(tile.n_channels):
        left = left_of(tile, channel)
        own = tile.channels[channel]
        tile.totals[channel] = sums[own] + sums[n_channels + own]
        below = sums[own] - left[in_first_bin - 1]
        for at in range(tile.size):
            left[at] += below
    if work.rules.choice == C45:
        limit_as_c45(work, node, False)
    score_all(work, node)
    if work.steps.forbid_disorder:
        call(work.steps.forbid_disorder, work, node, kept.feature, 0, tile.size)
    winner = first_reaching(tile, 0, tile.size, extremes_of(tile.gains, 0, tile.size)[1] - tolerance_of(work, node))
    kept.position = base + position_of(tile.cuts[winner])
    for channel in range(tile.n_channels):
        own = tile.channels[channel]
        sums[own] = left_of(tile, channel)[winner]
        sums[n_channels + own] = tile.totals[channel] - sums[own]
