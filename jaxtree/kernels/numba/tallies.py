"""The sums by bin of a node that keeps no histogram. Bins that get rows are marked, so that no other need be read."""

from jaxtree.kernels.numba.entries import Cargo, add, addend, cargo_of, live_addend, sums_at
from jaxtree.kernels.numba.histograms import fetch_ahead, rows_channel_of, stored_of
from jaxtree.kernels.numba.intrinsics import MARKS, int64, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import GROUP, LANE, Open, Workspace
from jaxtree.kernels.numba.structs import step

COLUMN_START = GROUP * LANE  # in the scratch, the bin at which a single column's follow the group's


@helper
def live_rows_channel(work: Workspace) -> int:
    return work.tile.n_live * work.rules.counts_rows


@step
def tally_group(work: Workspace, node: Open, size: int) -> int:
    """The narrow column `scratch.group[lane]` gets the bins from `lane * LANE`."""
    cargo = cargo_of(work, node)
    if work.tile.n_channels == 2 and size == GROUP:  # as constants, for the commonest case
        _tally_group(work, cargo, node, GROUP, 2, 0)
    else:
        _tally_group(work, cargo, node, size, work.tile.n_channels, live_rows_channel(work))
    return 0


@helper
def _tally_group(work: Workspace, cargo: Cargo, node: Open, size: int, n_channels: int, rows_channel: int) -> None:
    sums = sums_at(work, work.scratch.sums)
    marks = work.scratch.marks
    by_row, width = work.table.by_row, work.table.n_narrow
    group, live_of = work.scratch.group, work.tile.live_of
    lowest = highest = group[0]
    for lane in range(size):
        lowest = min(lowest, group[lane])
        highest = max(highest, group[lane])
    last = node.start + node.rows - 1
    for entry in range(node.start, last + 1):
        fetch_ahead(work, cargo, pointer(by_row, lowest), width, highest - lowest, entry, last)
        bins = pointer(by_row, cargo.row[entry] * width)
        amounts = live_addend(work, cargo, entry, live_of)
        for lane in range(GROUP):  # a constant, so that the loop is unrolled
            if lane == size:
                break
            found = lane * LANE + bins[group[lane]]
            add(work, sums, found * n_channels, amounts, rows_channel, 1)
            marks[found] = 1


@step
def tally_codes(work: Workspace, node: Open, first: int, count: int, are_chosen: int) -> int:
    """Into the sums of one column: `scratch.bins` of the entries from `first`, or the codes of the chosen ones."""
    cargo = cargo_of(work, node)
    scratch, live_of = work.scratch, work.tile.live_of
    n_channels = work.tile.n_channels
    rows_channel = live_rows_channel(work)
    sums = pointer(sums_at(work, scratch.sums), COLUMN_START * n_channels)
    marks = pointer(scratch.marks, COLUMN_START)
    coarse_marks = scratch.coarse_marks
    bins = scratch.bins
    codes = scratch.codes
    chosen = scratch.chosen
    for at in range(count):
        found = int64(codes[at]) if are_chosen else int64(bins[at])
        entry = first + (int64(chosen[at]) if are_chosen else at)
        add(work, sums, found * n_channels, live_addend(work, cargo, entry, live_of), rows_channel, 1)
        marks[found] = 1
        coarse_marks[found // MARKS] = 1
    return 0


@step
def tally_sparse(work: Workspace, node: Open, sign: int) -> int:
    """All the stored values at once. A sign of -1 takes them out again."""
    cargo = cargo_of(work, node)
    table, scratch = work.table, work.scratch
    n_channels = work.rules.n_channels
    rows_channel = rows_channel_of(work)
    sums = sums_at(work, scratch.sparse_sums)
    marks = scratch.sparse_marks
    touched = scratch.touched
    row_start = table.row_start
    sparse_bin = table.sparse_bin
    feature_of_bin = table.feature_of_bin
    stop = node.start + node.rows
    for entry in range(node.start, stop):
        amounts = addend(work, cargo, entry, sign)
        low, high = stored_of(row_start, sparse_bin, cargo.row, entry, stop)
        for at in range(low, high):
            found = sparse_bin[at]
            add(work, sums, found * n_channels, amounts, rows_channel, sign)
            marks[found] = touched[feature_of_bin[found]] = sign > 0
    return 0
