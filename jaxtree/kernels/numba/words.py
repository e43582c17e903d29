"""Newton's three sums of a bin in one int64, a *word*, which is added to half as fast again as a pair.

From the lowest bit, a word holds the count, the hessians and the moment. Before any can overflow, it is emptied into
the histogram. So the sums are the same as without words.
"""

from jaxtree.kernels.numba.entries import Cargo, cargo_of, sums_at
from jaxtree.kernels.numba.histograms import fetch_ahead
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import LANE, Open, Workspace
from jaxtree.kernels.numba.structs import call, step
from jaxtree.split.objectives import WORD_COUNT_BITS

HALF_FULL = 1 << (WORD_COUNT_BITS - 1)  # rows. A word that has fewer can take as many again.
RUN = 64  # words that are emptied together
STRIDE = LANE + 8  # from one column's words to the next's: an odd number of cache lines, to spread them over the cache


@step
def add_words(work: Workspace, node: Open, low: int, high: int, histogram: int, sign: int) -> int:
    """As `add_narrow`, but some of the sums stay in the words."""
    cargo = cargo_of(work, node)
    last = node.start + node.rows - 1
    for stripe in range(work.team.n_stripes):
        columns = work.team.stripes[stripe], work.team.stripes[stripe + 1]
        for first in range(low, high, HALF_FULL):
            _add_rows(work, cargo, *columns, first, min(first + HALF_FULL, high), last)
            call(work.steps.empty_words, work, histogram, sign, HALF_FULL)
    return 0


@step
def empty_words(work: Workspace, histogram: int, sign: int, mask: int) -> int:
    """Those that have a bit of the mask, and their neighbours."""
    bundles = work.table.bundles
    for column in range(bundles.count):
        for first in range(0, bundles.n_codes[column], RUN):
            count = min(RUN, bundles.n_codes[column] - first)
            words = pointer(work.scratch.words, column * STRIDE + first)
            seen = 0
            for at in range(
                (count + RUN - 1) & -RUN
            ):  # always RUN, but a constant would be unrolled and not vectorised
                seen |= words[at]
            if seen & mask:
                sums = pointer(sums_at(work, histogram), 2 * (bundles.first_bin[column] + first))
                _empty(work, words, sums, count, sign)
    return 0


@helper
def _empty(work: Workspace, words: Pointer, sums: Pointer, count: int, sign: int) -> None:
    count_bits = work.rules.count_bits
    moment_shift = work.rules.moment_shift
    hessian_shift = WORD_COUNT_BITS if moment_shift > WORD_COUNT_BITS else 0
    for at in range(count):
        word = words[at]
        words[at] = 0
        rows = word & ((1 << WORD_COUNT_BITS) - 1)
        hessian = (word & ((1 << moment_shift) - 1)) >> hessian_shift
        sums[2 * at] += sign * ((hessian << count_bits) | rows)
        sums[2 * at + 1] += sign * (word >> moment_shift)


@helper
def _word_of(cargo: Cargo, entry: int, mass_shift: int, moment_shift: int) -> int:
    amounts = pointer(cargo.amounts, 2 * int64(cargo.row[entry]))
    return (amounts[1] << moment_shift) | (amounts[0] >> mass_shift) | 1


@helper
def _add_rows(
    work: Workspace, cargo: Cargo, first_column: int, last_column: int, low: int, high: int, last: int
) -> None:
    bundles = work.table.bundles
    words = pointer(work.scratch.words, first_column * STRIDE)
    moment_shift = work.rules.moment_shift
    shifts = work.rules.count_bits - WORD_COUNT_BITS if moment_shift > WORD_COUNT_BITS else 63, moment_shift
    width = bundles.count
    columns = pointer(bundles.by_row, first_column)
    n_columns = last_column - first_column
    for entry in range(low, high):
        fetch_ahead(work, cargo, columns, width, n_columns - 1, entry, last)
        word = _word_of(cargo, entry, *shifts)
        bins = pointer(columns, cargo.row[entry] * width)
        for column in range(n_columns):
            pointer(words, column * STRIDE)[bins[column]] += word
