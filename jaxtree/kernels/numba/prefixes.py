"""A feature's occupied bins in a node, as running sums at the end of the tile. The missing bin is the last of them.

Each step returns how many it wrote, and leaves the tile's size as it was. A cut's position is the bin.
"""

from jaxtree.kernels.numba.columns import common_bin, missing_bin
from jaxtree.kernels.numba.cuts import POSITION_SHIFT
from jaxtree.kernels.numba.entries import sums_at
from jaxtree.kernels.numba.intrinsics import MARKS, Pointer, count_bits, int64, lowest_bit, nonzero_bits, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import CHUNK, LANE, Open, Tile, Workspace
from jaxtree.kernels.numba.structs import call, step
from jaxtree.kernels.numba.tallies import COLUMN_START

BATCH = 4  # bits of a word that are listed before asking whether there are more, which is hard to predict


@step
def read_narrow(work: Workspace, node: Open, feature: int, lane: int, loosely: int) -> int:
    """From the node's histogram, or else from the lane that it was tallied in.

    With `loosely`, empty bins between occupied ones may be listed too. Each only repeats the candidate before it.
    """
    tile, occupied = work.tile, work.scratch.occupied
    n_bins = missing_bin(work.table, feature) + 1
    if not node.histogram:
        marks = pointer(work.scratch.marks, lane * LANE)
        count = 0
        for word in range((n_bins + MARKS - 1) // MARKS):
            count = _collect(marks, word, occupied, count)
        _write_and_clear(
            tile, pointer(sums_at(work, work.scratch.sums), lane * LANE * tile.n_channels), occupied, count
        )
        return count
    stride = work.rules.n_channels
    sums = pointer(sums_at(work, node.histogram), work.table.first_bin[feature] * stride)
    if loosely:
        return _write_range(tile, sums, stride, n_bins)
    return _write(tile, sums, stride, occupied, _list_filled(tile, sums, stride, n_bins, occupied))


@step
def read_wide(work: Workspace, node: Open, feature: int) -> int:
    n_bins = missing_bin(work.table, feature) + 1
    if node.histogram:
        stride, occupied = work.rules.n_channels, work.scratch.occupied
        sums = pointer(sums_at(work, node.histogram), work.table.first_bin[feature] * stride)
        return _write(work.tile, sums, stride, occupied, _list_filled(work.tile, sums, stride, n_bins, occupied))
    stop = node.start + node.rows
    for first in range(node.start, stop, CHUNK):
        count = call(work.steps.fetch_bins, work, feature, first, stop)
        call(work.steps.tally_codes, work, node, first, count, False)
    return call(work.steps.read_marked, work, n_bins)


@step
def read_marked(work: Workspace, n_bins: int) -> int:
    """What `tally_codes` has added up."""
    scratch = work.scratch
    count = 0
    for base in range(0, (n_bins + MARKS - 1) // MARKS, MARKS):
        words = nonzero_bits(pointer(scratch.coarse_marks, base))
        while words:
            word = base + lowest_bit(words)
            count = _collect(pointer(scratch.marks, COLUMN_START), word, scratch.occupied, count)
            scratch.coarse_marks[word] = 0
            words &= words - 1
    sums = pointer(sums_at(work, scratch.sums), COLUMN_START * work.tile.n_channels)
    _write_and_clear(work.tile, sums, scratch.occupied, count)
    return count


@step
def read_sparse(work: Workspace, owner: Workspace, node: Open, feature: int) -> int:
    """Returns 0 if the node stores no value of the feature."""
    tile = work.tile
    occupied = work.scratch.occupied
    stride = work.rules.n_channels
    first_bin = work.table.first_bin[feature]
    n_bins = missing_bin(work.table, feature) + 1
    sums = pointer(sums_at(work, node.histogram or owner.scratch.sparse_sums), first_bin * stride)
    if node.histogram:
        count = _list_filled(tile, sums, stride, n_bins, occupied)
    else:
        count = 0
        for base in range(0, n_bins, MARKS):
            bits = nonzero_bits(pointer(owner.scratch.sparse_marks, first_bin + base))
            count = _list_bits(
                bits & (-1 if n_bins - base >= MARKS else (1 << (n_bins - base)) - 1), base, occupied, count
            )
    if not count:
        return 0
    has_rest = False
    for channel in range(tile.n_channels):
        rest = tile.totals[channel]
        for cell in range(count):
            rest -= sums[occupied[cell] * stride + tile.channels[channel]]
        work.scratch.cell_sums[channel] = rest
        has_rest |= rest != 0
    if not has_rest:
        return _write(tile, sums, stride, occupied, count)
    common, count = _insert(occupied, count, common_bin(work.table, feature))
    _write(tile, sums, stride, occupied, count)
    for channel in range(tile.n_channels):
        left = _column(tile, channel)
        rest = work.scratch.cell_sums[channel]
        for cell in range(common, count):
            left[cell] += rest
    return count


@helper
def _insert(occupied: Pointer, count: int, wanted: int) -> tuple[int, int]:
    """Where a bin stands among the occupied ones once it is there, and how many they then are."""
    place = 0
    while place < count and occupied[place] < wanted:
        place += 1
    if place < count and occupied[place] == wanted:
        return place, count
    for cell in range(count, place, -1):
        occupied[cell] = occupied[cell - 1]
    occupied[place] = wanted
    return place, count + 1


@helper
def _column(tile: Tile, channel: int) -> Pointer:
    return pointer(tile.left, channel * tile.capacity + tile.size)


@helper
def _list_bits(bits: int, base: int, occupied: Pointer, count: int) -> int:
    """May write a batch more than it lists."""
    stop = count + count_bits(bits)
    while True:
        for offset in range(BATCH):
            occupied[count + offset] = base + lowest_bit(bits)
            bits &= bits - 1
        count += BATCH
        if not bits:
            return stop


@helper
def _collect(marks: Pointer, word: int, occupied: Pointer, count: int) -> int:
    """List the marked bins of one word, and unmark them."""
    bits = nonzero_bits(pointer(marks, word * MARKS))
    for at in range(MARKS):
        marks[word * MARKS + at] = 0
    return _list_bits(bits, word * MARKS, occupied, count)


@helper
def _is_filled(tile: Tile, sums: Pointer, at: int) -> bool:
    filled = 0
    for channel in range(tile.n_live):
        filled |= int64(sums[at + tile.channels[channel]])
    return filled != 0


@helper
def _list_filled(tile: Tile, sums: Pointer, stride: int, n_bins: int, occupied: Pointer) -> int:
    count = 0
    for found in range(n_bins):
        occupied[count] = found
        count += (sums[2 * found] | sums[2 * found + 1]) != 0 if stride == 2 else _is_filled(tile, sums, found * stride)
    return count


@helper
def _write(tile: Tile, sums: Pointer, stride: int, occupied: Pointer, count: int) -> int:
    """Of sums that have the objective's channels."""
    for channel in range(tile.n_channels):
        source = pointer(sums, tile.channels[channel])
        left = _column(tile, channel)
        total = 0
        for cell in range(count):
            total += source[occupied[cell] * stride]
            left[cell] = total
    cuts = pointer(tile.cuts, tile.size)
    for cell in range(count):
        cuts[cell] = int64(occupied[cell]) << POSITION_SHIFT
    return count


@helper
def _write_and_clear(tile: Tile, sums: Pointer, occupied: Pointer, count: int) -> None:
    """Of sums that have the tile's channels, two at a time. An odd one out is taken twice."""
    stride = tile.n_channels
    cuts = pointer(tile.cuts, tile.size)
    if stride == 2:
        _write_pair(sums, pointer(sums, 1), 2, occupied, count, _column(tile, 0), _column(tile, 1), cuts)
        return
    for one in range(0, stride, 2):
        other = min(one + 1, stride - 1)
        sources = pointer(sums, one), pointer(sums, other)
        _write_pair(*sources, stride, occupied, count, _column(tile, one), _column(tile, other), cuts)


@helper
def _write_pair(
    one: Pointer, other: Pointer, stride: int, occupied: Pointer, count: int,
    one_left: Pointer, other_left: Pointer, cuts: Pointer,
) -> None:  # fmt: skip
    one_total = other_total = 0
    for cell in range(count):
        found = int64(occupied[cell])
        one_total += one[found * stride]
        other_total += other[found * stride]
        one[found * stride] = other[found * stride] = 0
        one_left[cell] = one_total
        other_left[cell] = other_total
        cuts[cell] = found << POSITION_SHIFT


@helper
def _write_range(tile: Tile, sums: Pointer, stride: int, n_bins: int) -> int:
    """Every bin from the first that is occupied to the last, and then the missing one if it is."""
    missing = n_bins - 1
    low, high = 0, missing
    while low < high and not _is_filled(tile, sums, low * stride):
        low += 1
    while low < high and not _is_filled(tile, sums, (high - 1) * stride):
        high -= 1
    count = high - low
    for first in range(0, tile.n_channels, 2):
        second = min(first + 1, tile.n_channels - 1)
        one = pointer(sums, low * stride + tile.channels[first])
        one_left = _column(tile, first)
        other = pointer(sums, low * stride + tile.channels[second])
        other_left = _column(tile, second)
        one_total = other_total = 0
        for cell in range(count):
            one_total += one[cell * stride]
            other_total += other[cell * stride]
            one_left[cell] = one_total
            other_left[cell] = other_total
        one_left[count] = tile.totals[first]
        other_left[count] = tile.totals[second]
    cuts = pointer(tile.cuts, tile.size)
    for cell in range(count):
        cuts[cell] = (low + cell) << POSITION_SHIFT
    cuts[count] = missing << POSITION_SHIFT
    return count + _is_filled(tile, sums, missing * stride)
