"""One feature's cells in one node: read from the node's histogram, or tallied from its entries."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.kernels.numba.histograms import add, addend
from jaxtree.kernels.numba.intrinsics import (
    COMPARED,
    MARKS,
    Pointer,
    differing_bits,
    int64,
    lowest_bit,
    nonzero_bits,
    pointer,
    prefetch,
    stay_apart,
)
from jaxtree.kernels.numba.jit import helper, subroutine
from jaxtree.kernels.numba.workspace import Matrix, Workspace

GROUP = 8  # narrow columns tallied in one pass: a row is fetched once, and no addition waits for the one before
NARROW = 256  # bins
WIDE_START = GROUP * NARROW  # in `sums` and `marks`, the bin at which a wide column's follow the group's
AHEAD = 32  # entries


class Scratch(NamedTuple):
    """One thread's room for a node. `sums`, `marks` and `coarse` are all zero between nodes."""

    sums: np.ndarray  # [bins × channels]
    marks: np.ndarray  # uint8 [bins]: not 0 where the bin has rows
    coarse: np.ndarray  # uint8 [bins / MARKS]: not 0 where some of a wide column's marks are not
    varies: np.ndarray  # a bit for each narrow column, COMPARED to a word: 0 where the node has a single bin
    group: np.ndarray  # the columns being tallied
    occupied: np.ndarray  # the cells' bins, ascending
    order: np.ndarray  # the cells' bins, as a subset search sorts them
    keys: np.ndarray
    is_left: np.ndarray  # by bin, under the winning subset
    channels: np.ndarray  # the channels that the node has
    totals: np.ndarray  # and its sum in each

    @classmethod
    def of(cls, space: Workspace) -> "Scratch":
        n_channels, words = space.plan.n_channels, int(space.matrix.missing.max() + 1) // MARKS + 1
        n_bins = words * MARKS
        sums = np.zeros((WIDE_START + n_bins) * n_channels, space.sum_dtype)
        marks, coarse = np.zeros(WIDE_START + n_bins, np.uint8), np.zeros(words + MARKS, np.uint8)
        varies = np.empty(space.matrix.narrow.shape[1] // COMPARED + 1, np.int64)
        occupied, order, is_left = np.empty((3, n_bins), np.int64)
        channels, totals = np.empty((2, n_channels + 1), np.int64)
        group, keys = np.empty(GROUP, np.int64), np.empty(n_bins)
        return cls(sums, marks, coarse, varies, group, occupied, order, keys, is_left, channels, totals)


class Source(NamedTuple):
    """A node's entries, and the channels that they fill."""

    rows: Pointer
    low: int
    high: int
    last: int  # of the whole level
    n_channels: int
    rows_channel: int
    channels: Pointer
    n_live: int


@helper
def list_channels(totals: Pointer, n_channels: int, renumbers: bool, channels: Pointer) -> int:
    """List the channels to score, and return how many. The last stands twice, since loops take them in pairs."""
    n_live = 0
    for channel in range(n_channels):
        channels[n_live] = channel
        n_live += (totals[channel] != 0) | (not renumbers)
    channels[n_live] = channels[n_live - 1]
    return n_live


@helper
def fetch_ahead(columns: Pointer, width: int, lowest: int, highest: int, source: Source, entry: int) -> None:
    """Ask for the row of an entry to come. It may be the next node's, since most nodes end before it would arrive."""
    coming = pointer(columns, source.rows[min(entry + AHEAD, source.last)] * width)
    prefetch(pointer(coming, lowest))
    prefetch(pointer(coming, highest))


@helper
def find_varying(narrow: np.ndarray, source: Source, varies: Pointer) -> bool:
    """Compare a node's rows with its first. Returns whether it did: it reads past a row, but not the table."""
    width, rows = narrow.shape[1], source.rows
    if (rows[source.high - 1] + 1) * width + COMPARED > narrow.size:
        return False
    for word in range((width + COMPARED - 1) // COMPARED):
        columns, differences = pointer(narrow, word * COMPARED), 0
        first = pointer(columns, rows[source.low] * width)
        for entry in range(source.low, source.high):
            fetch_ahead(columns, width, 0, COMPARED - 1, source, entry)
            differences |= differing_bits(pointer(columns, rows[entry] * width), first)
        varies[word] = differences
    return True


@helper
def is_varying(varies: Pointer, column: int) -> bool:
    return varies[column >> 6] >> (column & COMPARED - 1) & 1 == 1


@subroutine
def tally_group(
    narrow: np.ndarray, group: Pointer, size: int, source: Source, sums: Pointer, marks: Pointer,
    label: Any, mass: Any, moment: Any,
) -> None:  # fmt: skip
    """Column `group[lane]` gets the bins from `lane * NARROW`."""
    stay_apart()
    width, rows, lowest, highest = narrow.shape[1], source.rows, group[0], group[0]
    for lane in range(size):
        lowest, highest = min(lowest, group[lane]), max(highest, group[lane])
    for entry in range(source.low, source.high):
        fetch_ahead(pointer(narrow, 0), width, lowest, highest, source, entry)
        bins = pointer(narrow, rows[entry] * width)
        amounts = addend(sums, entry, label, mass, moment)
        for lane in range(GROUP):  # a constant, so that the loop is unrolled
            if lane == size:
                break
            found = lane * NARROW + bins[group[lane]]
            add(amounts, found * source.n_channels, source.rows_channel, mass, moment)
            marks[found] = 1


@helper
def collect(marks: Pointer, word: int, occupied: Pointer, count: int) -> int:
    """List the marked bins of one word, and unmark them."""
    bits = nonzero_bits(pointer(marks, word * MARKS))
    for at in range(MARKS):
        marks[word * MARKS + at] = 0
    while bits:
        occupied[count] = word * MARKS + lowest_bit(bits)
        bits &= bits - 1
        count += 1
    return count


@helper
def narrow_cells(scratch: Scratch, lane: int, n_bins: int, n_channels: int) -> tuple[Pointer, int]:
    """The sums by bin of a tallied column, and how many bins `scratch.occupied` now lists, the missing one included."""
    count = 0
    for word in range((n_bins + MARKS - 1) >> 6):
        count = collect(pointer(scratch.marks, lane * NARROW), word, pointer(scratch.occupied, 0), count)
    return pointer(scratch.sums, lane * NARROW * n_channels), count


@helper
def wide_cells(
    wide: np.ndarray, place: int, n_bins: int, source: Source, scratch: Scratch, label: Any, mass: Any, moment: Any
) -> tuple[Pointer, int]:
    sums, marks = pointer(scratch.sums, WIDE_START * source.n_channels), pointer(scratch.marks, WIDE_START)
    column, width, coarse, count = pointer(wide, place), wide.shape[1], pointer(scratch.coarse, 0), 0
    for entry in range(source.low, source.high):
        found = int64(column[source.rows[entry] * width])
        amounts = addend(sums, entry, label, mass, moment)
        add(amounts, found * source.n_channels, source.rows_channel, mass, moment)
        marks[found] = coarse[found >> 6] = 1
    for base in range(0, (n_bins + MARKS - 1) >> 6, MARKS):
        words = nonzero_bits(pointer(coarse, base))
        while words:
            word = base + lowest_bit(words)
            count = collect(marks, word, pointer(scratch.occupied, 0), count)
            coarse[word] = 0
            words &= words - 1
    return sums, count


@helper
def is_filled(sums: Pointer, found: int, source: Source) -> bool:
    filled = 0
    for live in range(source.n_live):
        filled |= sums[found * source.n_channels + source.channels[live]]
    return filled != 0


@helper
def stored_cells(sums: Pointer, n_bins: int, loosely: bool, source: Source, occupied: Pointer) -> tuple[Pointer, int]:
    """With `loosely`, empty bins between occupied ones are listed too. Each only repeats the candidate before it."""
    low, high, count = 0, n_bins - 1, 0
    while low < high and not is_filled(sums, low, source):
        low += 1
    while low < high and not is_filled(sums, high - 1, source):
        high -= 1
    if loosely:
        count = high - low
        for cell in range(count):
            occupied[cell] = low + cell
    else:
        for found in range(low, high):
            occupied[count] = found
            count += is_filled(sums, found, source)
    occupied[count] = n_bins - 1
    return sums, count + is_filled(sums, n_bins - 1, source)


@helper
def read_cells(
    feature: int, lane: int, histogram: Pointer, stored: bool, loosely: bool, matrix: Matrix, source: Source,
    scratch: Scratch, label: Any, mass: Any, moment: Any,
) -> tuple[Pointer, int]:  # fmt: skip
    """A narrow column is in the node's `histogram` if that is `stored`, and otherwise has been tallied in `lane`."""
    place, n_bins = matrix.place[feature], matrix.missing[feature] + 1
    if place < 0:
        return wide_cells(matrix.wide, ~place, n_bins, source, scratch, label, mass, moment)
    if stored:
        sums = pointer(histogram, matrix.cell_start[place])
        return stored_cells(sums, n_bins, loosely, source, pointer(scratch.occupied, 0))
    return narrow_cells(scratch, lane, n_bins, source.n_channels)


@helper
def clear_cells(sums: Pointer, occupied: Pointer, first: int, stop: int, source: Source) -> None:
    for cell in range(first, stop):
        for live in range(source.n_live):
            sums[occupied[cell] * source.n_channels + source.channels[live]] = 0


@helper
def clear_group(sums: Pointer, marks: Pointer, n_channels: int) -> None:
    """Forget the columns that were tallied and will not be read."""
    for cell in range(WIDE_START * n_channels):
        sums[cell] = 0
    for cell in range(WIDE_START):
        marks[cell] = 0
