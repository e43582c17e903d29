"""A dense block to bins, a column at a time and in vectors.

Each way of binning a run of values *marks* those that it cannot settle, and they become entries. In a sparse column,
all but the common value are marked.
"""

from typing import NamedTuple

import numpy as np

from jaxtree.data.steps import step_of
from jaxtree.kernels.numba.binning.entries import Codebook, Shelves, SparseEntries, search
from jaxtree.kernels.numba.binning.grids import CROWDED, FINE_BITS, LAST_FINE, SQUARES, Grids, position_of, shape_of
from jaxtree.kernels.numba.binning.vectors import copy_pair, list_marked, transpose
from jaxtree.kernels.numba.intrinsics import Pointer, pointer, prefetch
from jaxtree.kernels.numba.jit import helper, kernel, subroutine
from jaxtree.portable import clip
from jaxtree.runtime.memory import aligned

RUN = 512  # rows taken together, so that their values stay in cache from column to column
GROUP = 16  # columns of a block in row order that are transposed together
PITCH = RUN + 16  # from one of them to the next. A power of two would put them all in the same sets of the cache.
LINE = 64  # bytes that one prefetch brings
HAS_MISSING, HAS_MARKS = 1, 2


class Bench(NamedTuple):
    """To work in."""

    columns: np.ndarray  # [GROUP, PITCH], of the block's type
    found: np.ndarray  # int32 [RUN]
    marks: np.ndarray  # uint8 [RUN]
    looked_up: np.ndarray  # float64 [2 * RUN]: of each value's bin, its own value or its density and origin
    lanes: np.ndarray  # int64 [2, PITCH]

    @classmethod
    def of(cls, dtype: np.dtype) -> "Bench":
        """Aligned, as a vector that straddles two cache lines takes twice as long."""
        return cls(
            aligned((GROUP, PITCH), dtype),
            aligned((RUN,), np.int32),
            aligned((RUN,), np.uint8),
            aligned((2 * RUN,), np.float64),
            np.empty((2, PITCH), np.int64),
        )


@kernel
def bin_narrow(
    block: np.ndarray, row_step: int, column_step: int, first_row: int, features: np.ndarray, is_wide: np.ndarray,
    common: np.ndarray, book: Codebook, grids: Grids, shelves: Shelves, bench: Bench,
    has_missing: np.ndarray, raw: SparseEntries, n_listed: int,
) -> int:  # fmt: skip
    """The block's narrow and sparse columns. `raw` has `n_listed` entries; gives how many it has afterwards."""
    n_columns = len(features)
    n_rows = len(block) // n_columns
    marks = pointer(bench.marks, 0)
    for top in range(0, n_rows, RUN):
        count = min(RUN, n_rows - top)
        for column, feature in enumerate(features):
            if row_step == 1:
                values = pointer(block, column * column_step + top)
            else:
                if column % GROUP == 0:
                    corner = pointer(block, top * row_step + column)
                    transpose(corner, row_step, pointer(bench.columns, 0), PITCH, count, min(GROUP, n_columns - column))
                values = pointer(bench.columns, column % GROUP * PITCH)
                # Each column fetches a share of the next run, which would otherwise all be waited for at its start.
                for at in range(0, RUN, LINE // block.itemsize):
                    prefetch(pointer(block, (top + RUN) * row_step + column * RUN + at))
            if is_wide[feature]:
                continue
            if shelves.is_sparse[feature]:
                flags = _mark_uncommon(values, count, common[feature], marks)
            else:
                flags = _bin_run(values, count, feature, first_row + top, book, grids, shelves, bench)
            has_missing[feature] |= flags & HAS_MISSING
            if flags & HAS_MARKS:
                n_listed = _list(values, count, feature, first_row + top, bench, raw, n_listed)
    return n_listed


@kernel
def bin_wide(
    block: np.ndarray, row_step: int, column_step: int, first_row: int, features: np.ndarray, is_wide: np.ndarray,
    place: np.ndarray, book: Codebook, grids: Grids, wide: np.ndarray, bench: Bench,
    has_missing: np.ndarray, raw: SparseEntries, n_listed: int,
) -> int:  # fmt: skip
    """Likewise its wide columns, each to its end, since the edges of all would not stay in cache."""
    n_rows = len(block) // len(features)
    values = pointer(bench.columns, 0)
    marks = pointer(bench.marks, 0)
    for column, feature in enumerate(features):
        edges = pointer(book.upper, book.start[feature])
        missing = book.start[feature + 1] - book.start[feature] - 1
        for top in range(0, n_rows if is_wide[feature] else 0, RUN):
            count = min(RUN, n_rows - top)
            source = pointer(block, top * row_step + column * column_step)
            for at in range(count):
                values[at] = source[at * row_step]
            bins = pointer(wide, place[feature] * wide.shape[1] + first_row + top)
            if grids.consecutive[place[feature]]:
                flags = _count_up(values, count, edges[0], missing, bins, marks)
            else:
                _search_squares(values, count, edges, grids, place[feature], bench)
                flags = _verify(values, count, edges, missing, book.lossless[feature], bench, bins)
            has_missing[feature] |= flags & HAS_MISSING
            if flags & HAS_MARKS:
                n_listed = _list(values, count, feature, first_row + top, bench, raw, n_listed)
    return n_listed


@helper
def _flags(is_missing: bool, is_marked: bool) -> np.uint8:
    return np.uint8(HAS_MISSING * is_missing | HAS_MARKS * is_marked)


@helper
def _list(
    values: Pointer, count: int, feature: int, first_row: int, bench: Bench, raw: SparseEntries, n_listed: int
) -> int:
    marked = pointer(bench.found, 0)
    n_marked = list_marked(pointer(bench.marks, 0), count, marked)
    rows = pointer(raw.row, n_listed)
    features = pointer(raw.feature, n_listed)
    listed = pointer(raw.value, n_listed)
    for at in range(n_marked):
        rows[at] = first_row + marked[at]
        features[at] = feature
        listed[at] = values[marked[at]]
    return n_listed + n_marked


@subroutine
def _mark_uncommon(values: Pointer, count: int, common: float, marks: Pointer) -> int:
    if common == common:
        for at in range(count):
            marks[at] = values[at] != common
        return HAS_MARKS
    n_known = 0
    for at in range(count):
        marks[at] = values[at] == values[at]
        n_known += marks[at]
    return HAS_MARKS | HAS_MISSING * (n_known < count)


@helper
def _bin_run(
    values: Pointer, count: int, feature: int, row: int, book: Codebook, grids: Grids, shelves: Shelves, bench: Bench
) -> int:
    """Of a narrow column. Like each way of binning below, it gives its flags."""
    column = shelves.place[feature]
    first = book.start[feature]
    missing = book.start[feature + 1] - first - 1
    n_rows = shelves.by_column.shape[1]
    bins = pointer(shelves.by_column, column * n_rows + row)
    marks = pointer(bench.marks, 0)
    if grids.consecutive[column]:
        return _count_up(values, count, book.upper[first], missing, bins, marks)
    found = pointer(bench.found, 0)
    _locate(values, count, grids, column, found)
    carries = pointer(grids.table, column * (SQUARES + 1))
    looked_up = pointer(bench.looked_up, 0)
    if book.lossless[feature]:
        _carry(found, count, carries, pointer(book.upper, first), None, looked_up)
        return _match(values, count, found, looked_up, missing, bins, marks)
    if book.has_steps[feature]:
        steps = pointer(shelves.steps, shelves.step_place[feature] * n_rows + row)
        _carry(found, count, carries, None, pointer(book.steps, 2 * first), looked_up)
        _divide(values, count, looked_up, steps)
    else:
        _carry(found, count, carries, None, None, looked_up)
    return _settle(values, count, found, missing, bins, marks)


@subroutine
def _count_up(values: Pointer, count: int, first: float, missing: int, bins: Pointer, marks: Pointer) -> int:
    lowest = np.float32(first)  # which is exact, and spares float32 values a conversion
    highest = np.float32(first + missing - 1)
    flags = np.uint8(0)
    for at in range(count):
        whole = np.int32(clip(values[at], lowest, highest))
        is_missing = values[at] != values[at]
        marks[at] = is_marked = (values[at] != np.float32(whole)) & (not is_missing)
        bins[at] = np.int32(missing) if is_missing else np.int32(whole - np.int32(lowest))
        flags = np.uint8(flags | _flags(is_missing, is_marked))
    return int(flags)


@helper
def _locate(values: Pointer, count: int, grids: Grids, column: int, positions: Pointer) -> None:
    shape = shape_of(grids, column)
    for at in range(count):
        positions[at] = position_of(values[at], *shape)


@subroutine
def _carry(found: Pointer, count: int, carries: Pointer, upper: Pointer, steps: Pointer, looked_up: Pointer) -> None:
    """Add its carry to each position, and look up its bin in whichever is not None. Only this is not in vectors."""
    for at in range(count):
        position = np.uint32(found[at])
        carried = np.uint32(position + np.uint32(carries[position >> FINE_BITS]))
        found[at] = carried
        if upper is not None:
            looked_up[at] = upper[np.uint8(carried >> FINE_BITS)]
        if steps is not None:
            copy_pair(pointer(steps, 2 * np.uint8(carried >> FINE_BITS)), pointer(looked_up, 2 * at))


@subroutine
def _match(
    values: Pointer, count: int, found: Pointer, expected: Pointer, missing: int, bins: Pointer, marks: Pointer
) -> int:
    flags = np.uint8(0)
    for at in range(count):
        is_missing = values[at] != values[at]
        marks[at] = is_marked = (values[at] != expected[at]) & (not is_missing)
        bins[at] = np.uint8(missing) if is_missing else np.uint8(found[at] >> FINE_BITS)
        flags = np.uint8(flags | _flags(is_missing, is_marked))
    return int(flags)


@subroutine
def _divide(values: Pointer, count: int, looked_up: Pointer, steps: Pointer) -> None:
    """NaN comes out as step 0."""
    for at in range(count):
        steps[at] = step_of(values[at], looked_up[2 * at], looked_up[2 * at + 1])


@subroutine
def _settle(values: Pointer, count: int, found: Pointer, missing: int, bins: Pointer, marks: Pointer) -> int:
    flags = np.uint8(0)
    for at in range(count):
        is_missing = values[at] != values[at]
        is_in_doubt = (found[at] >= CROWDED) | (found[at] & LAST_FINE == LAST_FINE)
        marks[at] = is_marked = is_in_doubt & (not is_missing)
        bins[at] = np.uint8(missing) if is_missing else np.uint8(found[at] >> FINE_BITS)
        flags = np.uint8(flags | _flags(is_missing, is_marked))
    return int(flags)


@helper
def _search_squares(values: Pointer, count: int, edges: Pointer, grids: Grids, column: int, bench: Bench) -> None:
    """Leaves the bins in the first row of `bench.lanes`."""
    found = pointer(bench.found, 0)
    low = pointer(bench.lanes, 0)
    last = pointer(bench.lanes, PITCH)
    _locate(values, count, grids, column, found)
    reach = 0
    for at in range(count):
        lowest = pointer(grids.table, column * (SQUARES + 1) + (found[at] >> FINE_BITS))
        low[at] = lowest[0]
        last[at] = lowest[1]
        reach |= lowest[1] - lowest[0]
    search(edges, values, count, low, last, reach)


@helper
def _verify(values: Pointer, count: int, edges: Pointer, missing: int, exact: bool, bench: Bench, bins: Pointer) -> int:
    found = pointer(bench.lanes, 0)
    marks = pointer(bench.marks, 0)
    flags = np.uint8(0)
    for at in range(count):
        is_missing = values[at] != values[at]
        marks[at] = is_marked = exact & (values[at] != edges[found[at]]) & (not is_missing)
        bins[at] = missing if is_missing else found[at]
        flags = np.uint8(flags | _flags(is_missing, is_marked))
    return int(flags)
