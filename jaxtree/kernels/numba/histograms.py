"""Whole histograms, kept for large nodes so that a sibling's can be had by subtraction.

A node without one is tallied a few features at a time as it is searched, so their budget limits speed and nothing else.
"""

from jaxtree.kernels.numba.entries import Cargo, add, addend, amounts_of, cargo_of, carries, columns_of, sums_at
from jaxtree.kernels.numba.intrinsics import Pointer, add_pair, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import AMOUNTS, CHUNK, COLUMNS, TWO_CHANNELS, Open, Workspace
from jaxtree.kernels.numba.structs import address_of, call, step
from jaxtree.kernels.numba.team import claim_near, enter, leave, share

AHEAD = 48  # entries
WORD_HISTOGRAMS = 2  # times the rows that make a histogram pay, make it pay to go through words
PIECE_CELLS = 1 << 17  # and no fewer than the histogram has sums, which a thread that helps must clear and add


@helper
def rows_channel_of(work: Workspace) -> int:
    return (work.rules.n_channels - 1) * work.rules.counts_rows


@step
def fill_histogram(work: Workspace, node: Open, histogram: int, sign: int) -> int:
    """Make the node's histogram, or with a sign of -1 take its entries out of another's."""
    if sign > 0:
        _clear(sums_at(work, histogram), work.team.histogram_size)
    length = _piece_length(work)
    share(work, work.steps.accumulate, node, sign * histogram, (node.rows + length - 1) // length, True)
    if carries(work, AMOUNTS):
        _unbundle(work, sums_at(work, histogram))
    return 0


@helper
def _unbundle(work: Workspace, sums: Pointer) -> None:
    """Move the sums of bundles to their features."""
    bundles = work.table.bundles
    sources, targets = bundles.link_source, bundles.link_target
    for link in range(bundles.n_links):
        source = pointer(sums, 2 * sources[link])
        add_pair(pointer(sums, 2 * targets[link]), source[0], source[1])
    of_features = 2 * work.table.first_bin[work.table.n_features]
    _clear(pointer(sums, of_features), work.team.histogram_size - of_features)


@step
def subtract(work: Workspace, minuend: int, subtrahend: int) -> int:
    _combine(sums_at(work, minuend), sums_at(work, subtrahend), work.team.histogram_size, -1)
    return 0


@step
def accumulate(work: Workspace, owner: Workspace, node: Open, signed_histogram: int) -> int:
    """The owner adds to the histogram itself. A guest adds to one of its own, and then that to the owner's."""
    sign = 1 if signed_histogram > 0 else -1
    histogram = sign * signed_histogram
    piece = claim_near(work, owner)
    if address_of(work) == address_of(owner):
        enter(owner)
        _add_pieces(work, owner, node, piece, histogram, sign)
        leave(owner)
    elif piece >= 0:
        own = sums_at(work, work.scratch.histogram)
        _clear(own, work.team.histogram_size)
        _add_pieces(work, owner, node, piece, work.scratch.histogram, sign)
        enter(owner)
        _combine(sums_at(work, histogram), own, work.team.histogram_size, 1)
        leave(owner)
    return 0


@helper
def _piece_length(work: Workspace) -> int:
    return max(PIECE_CELLS // max(work.table.bundles.count + work.table.n_wide, 8), work.team.histogram_rows)


@helper
def _add_pieces(work: Workspace, owner: Workspace, node: Open, piece: int, histogram: int, sign: int) -> None:
    length = _piece_length(work)
    in_words = work.steps.add_words != 0 and node.rows >= WORD_HISTOGRAMS * work.team.histogram_rows
    narrow_adder = work.steps.add_words if in_words else work.steps.add_narrow
    while piece >= 0:
        low = node.start + piece * length
        high = min(low + length, node.start + node.rows)
        for adder in (narrow_adder, work.steps.add_wide, work.steps.add_sparse):
            if adder:
                call(adder, work, node, low, high, histogram, sign)
        piece = claim_near(work, owner)
    if in_words:
        call(work.steps.empty_words, work, histogram, sign, -1)


@helper
def _clear(sums: Pointer, size: int) -> None:
    for at in range(size):
        sums[at] = 0


@helper
def _combine(sums: Pointer, more: Pointer, size: int, sign: int) -> None:
    for at in range(size):
        sums[at] += sign * more[at]


@step
def add_narrow(work: Workspace, node: Open, low: int, high: int, histogram: int, sign: int) -> int:
    cargo = cargo_of(work, node)
    sums = sums_at(work, histogram)
    last = node.start + node.rows - 1
    n_channels = 2 if carries(work, TWO_CHANNELS) else work.rules.n_channels
    rows_channel = 0 if carries(work, TWO_CHANNELS) else rows_channel_of(work)
    for stripe in range(work.team.n_stripes):
        columns = work.team.stripes[stripe], work.team.stripes[stripe + 1]
        _add_rows(work, cargo, sums, n_channels, rows_channel, *columns, low, high, last, sign)
    return 0


@helper
def fetch_ahead(work: Workspace, cargo: Cargo, columns: Pointer, width: int, span: int, entry: int, last: int) -> None:
    """Ask for the bins of an entry to come."""
    row = int64(cargo.row[min(entry + AHEAD, last)])
    prefetch(pointer(columns, row * width))
    prefetch(pointer(columns, row * width + span))
    if carries(work, AMOUNTS):
        prefetch(amounts_of(cargo, row))
    if carries(work, COLUMNS):
        prefetch(columns_of(work, row))


@helper
def _add_rows(
    work: Workspace, cargo: Cargo, sums: Pointer, n_channels: int, rows_channel: int,
    first_column: int, last_column: int, low: int, high: int, last: int, sign: int,
) -> None:  # fmt: skip
    """Four entries at a time, which share the work of going through the columns, and then the rest."""
    width = work.table.bundles.count
    columns = pointer(work.table.bundles.by_row, first_column)
    first_bin = pointer(work.table.bundles.first_bin, first_column)
    n_columns = last_column - first_column
    rest = high - (high - low) % 4
    for entry in range(low, rest, 4):
        for coming in range(4):
            fetch_ahead(work, cargo, columns, width, n_columns - 1, entry + coming, last)
        a = addend(work, cargo, entry, sign)
        bins_a = pointer(columns, cargo.row[entry] * width)
        b = addend(work, cargo, entry + 1, sign)
        bins_b = pointer(columns, cargo.row[entry + 1] * width)
        c = addend(work, cargo, entry + 2, sign)
        bins_c = pointer(columns, cargo.row[entry + 2] * width)
        d = addend(work, cargo, entry + 3, sign)
        bins_d = pointer(columns, cargo.row[entry + 3] * width)
        for column in range(n_columns):
            first = int64(first_bin[column])
            found = bins_a[column], bins_b[column], bins_c[column], bins_d[column]
            add(work, sums, (first + found[0]) * n_channels, a, rows_channel, sign)
            add(work, sums, (first + found[1]) * n_channels, b, rows_channel, sign)
            add(work, sums, (first + found[2]) * n_channels, c, rows_channel, sign)
            add(work, sums, (first + found[3]) * n_channels, d, rows_channel, sign)
    for entry in range(rest, high):
        amounts = addend(work, cargo, entry, sign)
        bins = pointer(columns, cargo.row[entry] * width)
        for column in range(n_columns):
            add(work, sums, int64(first_bin[column] + bins[column]) * n_channels, amounts, rows_channel, sign)


@step
def add_wide(work: Workspace, node: Open, low: int, high: int, histogram: int, sign: int) -> int:
    cargo = cargo_of(work, node)
    n_channels = work.rules.n_channels
    rows_channel = rows_channel_of(work)
    bins = work.scratch.bins
    for column in range(work.table.n_wide):
        feature = work.table.wide_feature[column]
        sums = pointer(sums_at(work, histogram), work.table.first_bin[feature] * n_channels)
        for first in range(low, high, CHUNK):
            count = call(work.steps.fetch_bins, work, feature, first, high)
            for at in range(count):
                add(work, sums, bins[at] * n_channels, addend(work, cargo, first + at, sign), rows_channel, sign)
    return 0


@helper
def stored_of(row_start: Pointer, sparse_bin: Pointer, rows: Pointer, entry: int, stop: int) -> tuple[int, int]:
    """The range of an entry's stored values. Also asks for those of entries to come, in two stages."""
    prefetch(pointer(row_start, rows[min(entry + AHEAD, stop - 1)]))
    prefetch(pointer(sparse_bin, row_start[rows[min(entry + AHEAD // 2, stop - 1)]]))
    return row_start[rows[entry]], row_start[rows[entry] + 1]


@step
def add_sparse(work: Workspace, node: Open, low: int, high: int, histogram: int, sign: int) -> int:
    """Only the stored values. The common bin gets the rest of the node's totals when it is read."""
    cargo = cargo_of(work, node)
    n_channels = work.rules.n_channels
    rows_channel = rows_channel_of(work)
    sums = sums_at(work, histogram)
    row_start, sparse_bin = work.table.row_start, work.table.sparse_bin
    for entry in range(low, high):
        amounts = addend(work, cargo, entry, sign)
        first, stop = stored_of(row_start, sparse_bin, cargo.row, entry, high)
        for at in range(first, stop):
            add(work, sums, sparse_bin[at] * n_channels, amounts, rows_channel, sign)
    return 0
