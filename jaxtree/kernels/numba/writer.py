"""Left sums into a tile."""

from typing import NamedTuple

from jaxtree.kernels.numba.cells import Source
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, stay_apart
from jaxtree.kernels.numba.jit import helper, subroutine
from jaxtree.kernels.numba.tiles import LANES, MULTIWAY_FIELD, N_FIELDS, Tile
from jaxtree.split import candidates
from jaxtree.split.candidates import MISSING_ALONE, MISSING_LEFT, MISSING_RIGHT, POSITION_SHIFT

pack = helper(candidates.pack)


class Writer(NamedTuple):
    """A node's live channel `k` goes to the tile's channel `k`, but a count of rows to its last."""

    n_channels: int
    channels: Pointer
    n_live: int
    left: Pointer
    cuts: Pointer
    room: int  # for candidates
    last: int  # the tile's channel for the last live one


@helper
def writer_for(tile: Tile, source: Source) -> Writer:
    last = (len(tile.left) if source.rows_channel else source.n_live) - 1
    target = pointer(tile.left, 0), pointer(tile.cuts, 0), len(tile.cuts), last
    return Writer(source.n_channels, source.channels, source.n_live, *target)


@helper
def tile_channel(writer: Writer, live: int) -> int:
    return live if live < writer.n_live - 1 else writer.last


@subroutine
def write_pair(
    one: Pointer, other: Pointer, stride: int, order: Pointer, count: int,
    one_out: Pointer, other_out: Pointer, cuts: Pointer, cut: int, step: int, skips: bool, clears: bool,
) -> int:  # fmt: skip
    """Two channels of each prefix. With `skips`, one that ends between two cells of the same class is written over."""
    stay_apart()
    at, one_sum, other_sum, one_before, other_before, always = -step, 0, 0, 1, 1, int64(skips) - 1
    for cell in range(count):
        source = order[cell] * stride
        one_now, other_now = int64(one[source]), int64(other[source])
        # The sign says whether the two cells hold both classes. A condition would become a branch, and be mispredicted.
        at += step & (-(one_now | one_before) & -(other_now | other_before) | always) >> 63
        one_sum, other_sum, one_before, other_before = one_sum + one_now, other_sum + other_now, one_now, other_now
        one_out[at], other_out[at], cuts[at] = one_sum, other_sum, cut | order[cell] << POSITION_SHIFT
        if clears:
            one[source] = other[source] = 0
    return at


@helper
def write_prefixes(
    writer: Writer, sums: Pointer, order: Pointer, count: int, cut: int, at: int, step: int, skips: bool, clears: bool
) -> int:
    """Each proper prefix of the cells, `step` apart from `at`. Returns where the list now ends."""
    written = 0
    for live in range(0, writer.n_live, 2):
        source = pointer(sums, writer.channels[live]), pointer(sums, writer.channels[live + 1]), writer.n_channels
        one = pointer(writer.left, tile_channel(writer, live) * writer.room + at)
        other = pointer(writer.left, tile_channel(writer, live + 1) * writer.room + at)
        written = write_pair(*source, order, count, one, other, pointer(writer.cuts, at), cut, step, skips, clears)
    return at + written


@subroutine
def write_range(writer: Writer, sums: Pointer, low: int, count: int, cut: int, at: int) -> int:
    """`write_prefixes` of consecutive bins, in a quarter of the instructions."""
    stay_apart()
    stride = writer.n_channels
    for live in range(0, writer.n_live, 2):
        one, other = pointer(sums, writer.channels[live]), pointer(sums, writer.channels[live + 1])
        one_out = pointer(writer.left, tile_channel(writer, live) * writer.room + at - low)
        other_out = pointer(writer.left, tile_channel(writer, live + 1) * writer.room + at - low)
        one_sum = other_sum = 0
        for found in range(low, low + count - 1):
            one_sum, other_sum = one_sum + one[found * stride], other_sum + other[found * stride]
            one_out[found], other_out[found] = one_sum, other_sum
    for cell in range(count - 1):
        writer.cuts[at + cell] = cut | low + cell << POSITION_SHIFT
    return at + count - 1


@subroutine
def write_cell(writer: Writer, sums: Pointer, at: int, cut: int, found: int, base: int) -> None:
    """One bin's sums, plus those of the candidate `base` unless that is -1."""
    stay_apart()
    writer.cuts[at] = cut
    for live in range(writer.n_live):
        out = pointer(writer.left, tile_channel(writer, live) * writer.room)
        out[at] = sums[found * writer.n_channels + writer.channels[live]] + out[max(base, 0)] * (base >= 0)


@helper
def write_gaps(writer: Writer, sums: Pointer, begin: int, end: int, feature: int, missing: int) -> int:
    """Follow each candidate with its twin that has the missing values on the left, and end with them alone.

    That last one is written the other way round, which scores the same.
    """
    for live in range(writer.n_live):
        out = pointer(writer.left, tile_channel(writer, live) * writer.room)
        out[end] = gaps = sums[missing * writer.n_channels + writer.channels[live]]
        for at in range(begin, end, 2):
            out[at + 1] = out[at] + gaps
    for at in range(begin, end, 2):
        writer.cuts[at + 1] = writer.cuts[at] - MISSING_RIGHT + MISSING_LEFT
    writer.cuts[end] = pack(feature, missing - 1, 0, MISSING_ALONE)
    return end + 1


@helper
def describe_blocks(
    writer: Writer, tile: Tile, begin: int, end: int, totals: Pointer, context: Pointer, multiway: bool
) -> None:
    """Give a job's blocks their node's totals and context, and clear the channels that it does not use."""
    first, stop, n_blocks = begin // LANES, (end + LANES - 1) // LANES, tile.total.shape[1]
    for channel in range(len(tile.left)):
        used = channel < writer.n_live - 1 or channel == writer.last
        total, blocks = totals[min(channel, writer.n_live - 1)] * used, pointer(tile.total, channel * n_blocks)
        for block in range(first, stop):
            blocks[block] = total
        for at in range(begin, begin if used else end):
            writer.left[channel * writer.room + at] = 0
    for field in range(N_FIELDS):
        fact, blocks = multiway if field == MULTIWAY_FIELD else context[field], pointer(tile.context, field * n_blocks)
        for block in range(first, stop):
            blocks[block] = fact
