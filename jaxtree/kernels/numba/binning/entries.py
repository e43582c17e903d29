"""Cells that are binned one by one: those of sparse columns, and the few that a grid leaves in doubt.

An entry's *code* is its bin, or in a column with steps what data/steps.py says.
"""

from typing import NamedTuple

import numpy as np

from jaxtree.data.steps import LAST_STEP, STEP_BITS, step_of
from jaxtree.kernels.numba.binning.vectors import choose
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper, kernel, subroutine

UNSEEN = 2**32 - 1  # the code of a value that its lossless column has no bin for
LANES = 256  # searches that take each step together, so that one's wait for memory hides another's


class Codebook(NamedTuple):
    """The arrays of `Bins` and of its steps."""

    upper: np.ndarray
    start: np.ndarray
    lossless: np.ndarray
    has_steps: np.ndarray
    steps: np.ndarray  # float64 [bins, 2]: the density and the origin, which are read together


class Shelves(NamedTuple):
    """The arrays of `PackedBins` that an entry may be written to."""

    is_sparse: np.ndarray
    place: np.ndarray
    step_place: np.ndarray
    common: np.ndarray
    by_column: np.ndarray
    steps: np.ndarray


class SparseEntries(NamedTuple):
    """Those of a row's sparse columns come in the order of the features."""

    row: np.ndarray  # uint32
    feature: np.ndarray  # int32
    value: np.ndarray  # the raw value, or its uint32 code


@subroutine
def search(upper: Pointer, values: Pointer, count: int, low: Pointer, last: Pointer, reach: int) -> None:
    """Each value's bin is from `low` to `last`, which are at most `reach` apart. Move `low` to it."""
    leap = 1
    while leap <= reach:
        leap *= 2
    while leap > 1:
        leap >>= 1
        for lane in range(count):
            probe = low[lane] + leap - 1
            probe = choose(probe < last[lane], probe, last[lane])
            low[lane] = found = choose(values[lane] > upper[probe], probe + 1, low[lane])
            prefetch(pointer(upper, found + (leap >> 1) - 1))
    for lane in range(count):
        low[lane] = min(low[lane], last[lane])


@kernel
def encode(
    book: Codebook, features: np.ndarray, values: np.ndarray, lanes: np.ndarray, codes: np.ndarray,
    has_missing: np.ndarray,
) -> int:  # fmt: skip
    """Write each value's code, and give the number that are UNSEEN. `lanes` is int64 [2, LANES], to work in."""
    upper = pointer(book.upper, 0)
    low = pointer(lanes, 0)
    last = pointer(lanes, LANES)
    n_unseen = 0
    for first in range(0, len(values), LANES):
        count = min(LANES, len(values) - first)
        reach = 0
        for lane in range(count):
            start = pointer(book.start, pointer(features, first)[lane])
            low[lane] = start[0]
            last[lane] = max(start[1] - 2, start[0])
            reach |= last[lane] - low[lane]
        search(upper, pointer(values, first), count, low, last, reach)
        for lane in range(count):
            feature = np.uint32(pointer(features, first)[lane])
            value = pointer(values, first)[lane]
            code = low[lane] - book.start[feature]
            if value != value:
                has_missing[feature] = True
                code = (book.start[feature + 1] - book.start[feature] - 1) << (STEP_BITS * book.has_steps[feature])
            elif book.has_steps[feature]:
                at = np.uint64(low[lane])
                code = (code << STEP_BITS) | step_of(value, book.steps[at, 0], book.steps[at, 1])
            else:
                is_unseen = book.lossless[feature] & (value != upper[low[lane]])
                code |= UNSEEN * is_unseen
                n_unseen += is_unseen
            pointer(codes, first)[lane] = code
    return n_unseen


@kernel
def shelve(coded: SparseEntries, shelves: Shelves) -> int:
    """Write the entries of narrow columns where they belong, and drop those that have a sparse column's common code.

    The others, which are sparse or UNSEEN, move to the front. Gives their number.
    """
    n_kept = np.uint64(0)
    for at in range(len(coded.row)):
        row = coded.row[at]
        feature = np.uint32(coded.feature[at])
        code = coded.value[at]
        if shelves.is_sparse[feature] or code == UNSEEN:
            coded.row[n_kept] = row
            coded.feature[n_kept] = feature
            coded.value[n_kept] = code
            n_kept += np.uint64(code != shelves.common[feature])
        elif shelves.step_place[feature] < 0:
            shelves.by_column[shelves.place[feature], row] = code
        else:
            shelves.by_column[shelves.place[feature], row] = code >> STEP_BITS
            shelves.steps[shelves.step_place[feature], row] = code & LAST_STEP
    return int64(n_kept)


@kernel
def recode_entries(coded: SparseEntries, first_code: np.ndarray, codes: np.ndarray) -> None:
    """Bin `b` of a feature becomes `codes[first_code[feature] + b]`, unless its `first_code` is negative."""
    for at in range(len(coded.row)):
        first = first_code[np.uint32(coded.feature[at])]
        if (first >= 0) & (coded.value[at] != UNSEEN):
            coded.value[at] = pointer(codes, first)[coded.value[at]]


@kernel
def recode_column(bins: np.ndarray, steps: np.ndarray, codes: np.ndarray) -> None:
    """Bin `b` of a narrow column becomes `codes[b]`. `steps` is empty unless the column has them now."""
    for row in range(len(steps)):
        code = codes[bins[row]]
        bins[row] = code >> STEP_BITS
        steps[row] = code & LAST_STEP
    for row in range(0 if len(steps) else len(bins)):
        bins[row] = codes[bins[row]]


@kernel
def sort_by_row(
    coded: SparseEntries, first_row: int, stop_row: int, offset: int, book: Codebook,
    row_start: np.ndarray, sparse_bin: np.ndarray, sparse_step: np.ndarray,
) -> None:  # fmt: skip
    """Store the entries of a range of rows from `offset` on, as `PackedBins` holds them."""
    ends = pointer(row_start, 1)
    _find_starts(coded.row, first_row, stop_row, offset, ends)
    for at in range(len(coded.row)):
        feature = np.uint32(coded.feature[at])
        shift = STEP_BITS * book.has_steps[feature]
        end = ends[coded.row[at]]
        pointer(sparse_bin, end)[0] = book.start[feature] + (coded.value[at] >> shift)
        pointer(sparse_step, end)[0] = coded.value[at] & ((1 << shift) - 1)
        ends[coded.row[at]] = end + 1


@helper
def _find_starts(rows: np.ndarray, first_row: int, stop_row: int, offset: int, starts: Pointer) -> None:
    for row in range(first_row, stop_row):
        starts[row] = 0
    for at in range(len(rows)):
        starts[rows[at]] += 1
    for row in range(first_row, stop_row):
        count = starts[row]
        starts[row] = offset
        offset += count


@kernel
def separate(
    row_start: np.ndarray, features: np.ndarray, values: np.ndarray, first_row: int, column_of: np.ndarray,
    columns: np.ndarray, raw: SparseEntries,
) -> int:  # fmt: skip
    """Of a block in CSR form: write to `columns` the values whose feature has one, and list the others."""
    n_listed = np.uint64(0)
    for row in range(len(row_start) - 1):
        for at in range(np.uint64(row_start[row] - row_start[0]), np.uint64(row_start[row + 1] - row_start[0])):
            column = column_of[np.uint32(features[at])]
            if column >= 0:
                columns[column, row] = values[at]
            else:
                raw.row[n_listed] = first_row + row
                raw.feature[n_listed] = features[at]
                raw.value[n_listed] = values[at]
                n_listed += np.uint64(1)
    return int64(n_listed)
