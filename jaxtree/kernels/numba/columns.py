"""One feature's bins or codes for some entries, however it is stored."""

from jaxtree.data.matrices import NARROW, WIDE
from jaxtree.data.steps import STEP_BITS
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import CHUNK, LANE, PackedTable, Workspace
from jaxtree.kernels.numba.structs import address_of, step

AHEAD = 16  # entries


@helper
def missing_bin(table: PackedTable, feature: int) -> int:
    return table.first_bin[feature + 1] - table.first_bin[feature] - 1


@helper
def common_bin(table: PackedTable, feature: int) -> int:
    return table.common[feature] >> (STEP_BITS * table.has_steps[feature])


@step
def fetch_bins(work: Workspace, feature: int, first: int, stop: int) -> int:
    """Fill `scratch.bins` for the entries from `first`, with at most a chunk. Returns how many."""
    table = work.table
    count = min(stop - first, CHUNK)
    rows = pointer(work.entries.row, first)
    bins = work.scratch.bins
    column = table.place[feature] * table.n_rows
    if table.storage[feature] == NARROW:
        _gather(pointer(table.by_column, column), rows, count, bins)
    elif table.storage[feature] != WIDE and address_of(table.bundles.by_column):
        codes = pointer(table.bundles.by_column, table.bundles.bundle_of[feature] * table.n_rows)
        bin_of_code = pointer(table.bundles.bin_of_code, feature * LANE)
        for at in range(count):
            bins[at] = bin_of_code[codes[rows[at]]]
    elif table.storage[feature] != WIDE:
        for at in range(count):
            prefetch(pointer(table.sparse_bin, table.row_start[rows[min(at + AHEAD, count - 1)]]))
            stored = _find(table, feature, rows[at])
            bins[at] = common_bin(table, feature) if stored < 0 else table.sparse_bin[stored] - table.first_bin[feature]
    elif table.wide_bytes == 2:
        _gather(pointer(table.wide_shorts, column), rows, count, bins)
    else:
        _gather(pointer(table.wide_words, column), rows, count, bins)
    return count


@helper
def code_of(table: PackedTable, feature: int, row: int) -> int:
    """Of a column with steps."""
    if table.storage[feature] == NARROW:
        found = int64(table.by_column[table.place[feature] * table.n_rows + row])
        return (found << STEP_BITS) | table.steps[table.step_place[feature] * table.n_rows + row]
    stored = _find(table, feature, row)
    if stored < 0:
        return table.common[feature]
    return ((table.sparse_bin[stored] - table.first_bin[feature]) << STEP_BITS) | table.sparse_step[stored]


@helper
def _gather(column: Pointer, rows: Pointer, count: int, bins: Pointer) -> None:
    for at in range(count):
        bins[at] = column[rows[at]]


@helper
def _find(table: PackedTable, feature: int, row: int) -> int:
    """Where a row stores its value of a sparse feature, or -1."""
    wanted = table.first_bin[feature]
    low = table.row_start[row]
    stop = table.row_start[row + 1]
    count = stop - low
    if not count:
        return -1
    while count > 1:
        half = count >> 1
        low += half & -int64(table.sparse_bin[low + half - 1] < wanted)
        count -= half
    return low if (table.sparse_bin[low] >= wanted) & (table.sparse_bin[low] < table.first_bin[feature + 1]) else -1
