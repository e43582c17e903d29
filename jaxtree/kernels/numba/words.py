"""Histograms from Newton's amounts as *words*: a count, a hessian and a moment in one int64, which is quick to add.

Each bin has a word of its own, which is emptied into the histogram before it can overflow. So the sums are the same.
"""

from jaxtree.kernels.numba.entries import Cargo, cargo_of, sums_at
from jaxtree.kernels.numba.histograms import AHEAD
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import LANE, Open, Workspace
from jaxtree.kernels.numba.structs import call, step
from jaxtree.split.objectives import WORD_ROWS, from_word

SPARE = 255  # rows that a word may hold before a block
BLOCK = WORD_ROWS - SPARE
RUN = 64  # words that are emptied together
STRIDE = LANE + 8  # from one column's words to the next's: an odd number of cache lines, to spread them over the cache


@step
def add_words(work: Workspace, node: Open, low: int, high: int, histogram: int, sign: int) -> int:
    """As `add_narrow`, but some of the sums stay in the words."""
    cargo = cargo_of(work, node)
    last = node.start + node.rows - 1
    for stripe in range(work.team.n_stripes):
        columns = work.team.stripes[stripe], work.team.stripes[stripe + 1]
        for first in range(low, high, BLOCK):
            _add_rows(work, cargo, *columns, first, min(first + BLOCK, high), last)
            call(work.steps.empty_words, work, histogram, sign, WORD_ROWS & ~SPARE)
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
            # This is always RUN, but as a constant the loop would be unrolled and not made of vectors.
            for at in range((count + RUN - 1) & -RUN):
                seen |= words[at]
            if seen & mask:
                sums = pointer(sums_at(work, histogram), 2 * (bundles.first_bin[column] + first))
                _empty(work, words, sums, count, sign)
    return 0


@helper
def _empty(work: Workspace, words: Pointer, sums: Pointer, count: int, sign: int) -> None:
    count_bits = work.rules.count_bits
    moment_shift = work.rules.moment_shift
    for at in range(count):
        mass, moment = from_word(words[at], count_bits, moment_shift)
        words[at] = 0
        sums[2 * at] += sign * mass
        sums[2 * at + 1] += sign * moment


@helper
def _add_rows(
    work: Workspace, cargo: Cargo, first_column: int, last_column: int, low: int, high: int, last: int
) -> None:
    bundles = work.table.bundles
    words = pointer(work.scratch.words, first_column * STRIDE)
    width = bundles.count
    columns = pointer(bundles.by_row, first_column)
    n_columns = last_column - first_column
    for entry in range(low, high):
        coming = int64(cargo.row[min(entry + AHEAD, last)])
        prefetch(pointer(columns, coming * width))
        prefetch(pointer(columns, coming * width + n_columns - 1))
        prefetch(pointer(cargo.amounts, coming))
        word = cargo.amounts[cargo.row[entry]]
        bins = pointer(columns, cargo.row[entry] * width)
        for column in range(n_columns):
            pointer(words, column * STRIDE)[bins[column]] += word
