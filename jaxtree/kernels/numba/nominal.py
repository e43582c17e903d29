"""The candidates of a nominal feature, as split/candidates.py orders them, and the levels of the one that wins."""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.cells import Scratch, Source
from jaxtree.kernels.numba.intrinsics import Pointer, lowest_bit, pointer, stay_apart
from jaxtree.kernels.numba.jit import helper, subroutine
from jaxtree.kernels.numba.writer import Writer, pack, write_cell, write_prefixes
from jaxtree.split import candidates
from jaxtree.split.candidates import (
    EXHAUSTIVE_LEVELS,
    MISSING_ALONE,
    MULTIWAY,
    ONEHOT,
    ORDERINGS,
    POSITION_SHIFT,
    RARE_ROWS,
    SUBSET,
)

unpack = helper(candidates.unpack)


class Cells(NamedTuple):
    """A nominal feature in one node."""

    sums: Pointer
    size: int  # of `scratch.occupied`
    method: int
    guarded: bool
    merged: int  # the bin for rare cells. A guarded column is wide, so it is scratch memory, which the caller clears.
    n_weights: int  # how many of the live channels add up to the weight
    leading: Pointer


@helper
def weight_of(cells: Cells, source: Source, found: int) -> int:
    weight = 0
    for live in range(cells.n_weights):
        weight += cells.sums[found * source.n_channels + source.channels[live]]
    return weight


@helper
def is_rare(cells: Cells, source: Source, found: int) -> bool:
    if not cells.guarded:
        return False
    if source.rows_channel:
        return cells.sums[found * source.n_channels + source.rows_channel] < RARE_ROWS
    return weight_of(cells, source, found) < RARE_ROWS


@subroutine
def gather_levels(cells: Cells, source: Source, occupied: Pointer, order: Pointer) -> tuple[int, bool]:
    """List the cells in `order`, the rare ones as one. Returns how many, and whether to try every subset of them."""
    stay_apart()
    kept, any_rare = 0, False
    for cell in range(cells.size):
        found = occupied[cell]
        if is_rare(cells, source, found):
            any_rare = True
            for live in range(source.n_live):
                channel = pointer(cells.sums, source.channels[live])
                channel[cells.merged * source.n_channels] += channel[found * source.n_channels]
        else:
            order[kept] = found
            kept += 1
    order[kept] = cells.merged
    return kept + any_rare, kept + any_rare <= EXHAUSTIVE_LEVELS and cells.leading[2] >= 0


@subroutine
def sort_levels(cells: Cells, source: Source, order: Pointer, count: int, channel: int, keys: Pointer) -> None:
    """Sort `order` by the share of `channel`, then by bin. Shell's sort, since it needs no memory."""
    stay_apart()
    for cell in range(count):
        part = cells.sums[order[cell] * source.n_channels + channel]
        keys[cell] = np.float64(part) / np.float64(weight_of(cells, source, order[cell]))
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap:
        for cell in range(gap, count):
            key, found, at = keys[cell], order[cell], cell
            while at >= gap and (keys[at - gap] > key or (keys[at - gap] == key and order[at - gap] > found)):
                keys[at], order[at] = keys[at - gap], order[at - gap]
                at -= gap
            keys[at], order[at] = key, found
        gap //= 3


@helper
def write_nominal(writer: Writer, cells: Cells, source: Source, scratch: Scratch, cut: int, at: int, step: int) -> int:
    """Returns where the list now ends, or -1 if the tile has no room."""
    occupied, order, sums = pointer(scratch.occupied, 0), pointer(scratch.order, 0), cells.sums
    if cells.method != SUBSET:
        for cell in range(cells.size):
            write_cell(writer, sums, at + cell * step, cut | occupied[cell] << POSITION_SHIFT, occupied[cell], -1)
        return at + cells.size * step
    count, exhaustive = gather_levels(cells, source, occupied, order)
    most = 1 << count - 1 if exhaustive else count * (1 if cells.leading[1] < 0 else ORDERINGS)
    if at + step * most >= writer.room:
        return -1
    if exhaustive:
        for mask in range(1, 1 << count - 1):
            rest = mask & mask - 1
            base = at + (rest - 1) * step if rest else -1
            named = cut | mask << POSITION_SHIFT
            write_cell(writer, sums, at + (mask - 1) * step, named, order[lowest_bit(mask)], base)
        return at + ((1 << count - 1) - 1) * step
    for ordering in range(ORDERINGS):
        if cells.leading[ordering] < 0:
            break
        sort_levels(cells, source, order, count, cells.leading[ordering], pointer(scratch.keys, 0))
        named = cut | pack(0, 0, ordering, 0)
        at = write_prefixes(writer, sums, order, count, named, at, step, False, False)
    return at


@helper
def branch_levels(cells: Cells, source: Source, scratch: Scratch, cut: int, level: Pointer, branch: Pointer) -> None:
    """List the cells' bins, and the branch that the cut gives each."""
    _, position, ordering, side = unpack(cut)
    occupied, order, is_left = pointer(scratch.occupied, 0), pointer(scratch.order, 0), pointer(scratch.is_left, 0)
    if cells.method == SUBSET and side != MISSING_ALONE:
        count, exhaustive = gather_levels(cells, source, occupied, order)
        if not exhaustive:
            sort_levels(cells, source, order, count, cells.leading[ordering], pointer(scratch.keys, 0))
        on_left = True
        for cell in range(count):
            is_left[order[cell]] = position >> cell & 1 if exhaustive else on_left
            on_left &= order[cell] != position
    for cell in range(cells.size):
        level[cell] = found = occupied[cell]
        if cells.method == MULTIWAY:
            branch[cell] = cell
        elif side == MISSING_ALONE:
            branch[cell] = 0
        elif cells.method == ONEHOT:
            branch[cell] = found != position
        else:
            branch[cell] = 1 - is_left[cells.merged if is_rare(cells, source, found) else found]
