"""One feature's cells in one node: read from the node's histogram, or tallied from its entries."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.kernels.numba.histograms import NONE, add, addend
from jaxtree.kernels.numba.jit import MARKS, Pointer, helper, lowest_bit, nonzero_bits, pointer
from jaxtree.kernels.numba.workspace import Matrix, Workspace

MIXED = 255  # the mark of a cell that is not known to hold a single class; others are marked with the class, plus one


class Scratch(NamedTuple):
    """One thread's room for a feature. `sums`, `marks` and `coarse` are all zero between features."""

    sums: np.ndarray  # [bins × channels]
    marks: np.ndarray  # uint8 [bins]: not 0 where the bin has rows
    coarse: np.ndarray  # uint8 [bins / MARKS]: not 0 where some of these marks are not, in a wide column
    occupied: np.ndarray  # the cells' bins, ascending
    kinds: np.ndarray  # uint8: the cells' marks
    order: np.ndarray  # the cells' bins, as a subset search sorts them
    keys: np.ndarray
    spots: np.ndarray  # where in the tile each prefix goes
    channels: np.ndarray  # the channels that the node has
    totals: np.ndarray  # and its sum in each

    @classmethod
    def of(cls, space: Workspace) -> "Scratch":
        n_channels, words = space.plan.n_channels, int(space.matrix.missing.max() + 1) // MARKS + 1
        n_bins = words * MARKS
        marks, coarse = np.zeros(n_bins, np.uint8), np.zeros(words + MARKS, np.uint8)
        occupied, order, spots = np.empty((3, n_bins), np.int64)
        sums, kinds = np.zeros(n_bins * n_channels, space.sum_dtype), np.zeros(n_bins, np.uint8)
        channels, totals = np.empty((2, n_channels + 1), np.int64)
        return cls(sums, marks, coarse, occupied, kinds, order, np.empty(n_bins), spots, channels, totals)


@helper
def tally(
    column: Pointer, stride: int, rows: Pointer, low: int, high: int, n_channels: int, rows_channel: int,
    sums: Pointer, marks: Pointer, coarse: Any, label: Any, mass: Any, moment: Any,
) -> None:  # fmt: skip
    for entry in range(low, high):
        found = np.int64(column[rows[entry] * stride])
        channel, amount, product = addend(entry, label, mass, moment)
        add(pointer(sums, found * n_channels), channel, amount, product, rows_channel, mass, moment)
        if label is None:
            marks[found] = MIXED
        else:
            own, mark = min(channel + 1, MIXED), np.int64(marks[found])
            marks[found] = own | -np.int64((mark != 0) & (mark != own))
        if coarse is not None:
            coarse[found >> 6] = 1


@helper
def collect_word(marks: Pointer, word: int, occupied: Pointer, kinds: Pointer, count: int) -> int:
    bits = nonzero_bits(pointer(marks, word * MARKS))
    while bits:
        found = word * MARKS + lowest_bit(bits)
        occupied[count], kinds[count] = found, marks[found]
        bits &= bits - 1
        count += 1
    for at in range(MARKS):
        marks[word * MARKS + at] = 0
    return count


@helper
def read_cells(
    feature: int, low: int, high: int, slot: int, n_live: int, n_channels: int, rows_channel: int,
    matrix: Matrix, store: np.ndarray, scratch: Scratch, rows: Pointer, label: Any, mass: Any, moment: Any,
) -> tuple[Pointer, int, bool]:  # fmt: skip
    """The sums by bin; how many bins `scratch.occupied` lists, the missing one included; and whether they were tallied."""
    place, n_bins = matrix.place[feature], matrix.missing[feature] + 1
    occupied, kinds, count = pointer(scratch.occupied, 0), pointer(scratch.kinds, 0), 0
    if place >= 0 and slot != NONE:
        sums, channels = pointer(store, slot * store.shape[1] + matrix.cell_start[place]), pointer(scratch.channels, 0)
        first, second = channels[0], channels[1]
        for found in range(n_bins):
            cell = pointer(sums, found * n_channels)
            filled = np.int64(cell[first] | cell[second])
            if n_live > 2 and not filled:
                for live in range(2, n_live):
                    filled |= cell[channels[live]]
            occupied[count] = found
            count += filled != 0
        return sums, count, False
    sums, marks, coarse = pointer(scratch.sums, 0), pointer(scratch.marks, 0), pointer(scratch.coarse, 0)
    entries = rows, low, high, n_channels, rows_channel, sums, marks
    if place >= 0:
        tally(pointer(matrix.narrow, place), matrix.narrow.shape[1], *entries, None, label, mass, moment)
        for word in range((n_bins + MARKS - 1) >> 6):
            count = collect_word(marks, word, occupied, kinds, count)
    else:
        tally(pointer(matrix.wide, ~place), matrix.wide.shape[1], *entries, coarse, label, mass, moment)
        for base in range(0, (n_bins + MARKS - 1) >> 6, MARKS):
            words = nonzero_bits(pointer(coarse, base))
            while words:
                word = base + lowest_bit(words)
                count = collect_word(marks, word, occupied, kinds, count)
                coarse[word] = 0
                words &= words - 1
    return sums, count, True


@helper
def clear_cells(sums: Pointer, occupied: Pointer, count: int, channels: Pointer, n_live: int, n_channels: int) -> None:
    for live in range(0, n_live, 2):
        first, second = pointer(sums, channels[live]), pointer(sums, channels[live + 1])
        for cell in range(count):
            at = occupied[cell] * n_channels
            first[at] = second[at] = 0


@helper
def list_channels(totals: Pointer, n_channels: int, renumbers: bool, channels: Pointer) -> int:
    """List the channels to score, and return how many. The last stands twice, since loops take them in pairs."""
    n_live = 0
    for channel in range(n_channels):
        channels[n_live] = channel
        n_live += totals[channel] != 0 or not renumbers
    channels[n_live] = channels[n_live - 1]
    return n_live
