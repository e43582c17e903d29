"""Where the bins of a column end, if it has more values than may have a bin each.

A frequent value takes a bin alone, some edges run geometrically into both tails, and the other values share the
remaining bins equally. Cut `i` lies between values `i` and `i + 1`.
"""

import numpy as np

from jaxtree.data.edges import between
from jaxtree.kernels.numba.intrinsics import Pointer
from jaxtree.kernels.numba.jit import helper, subroutine

TAIL_SHARE = 16  # each tail may take one in this many edges
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that float64 holds exactly


@subroutine
def lossy_edges(values: Pointer, ranks: Pointer, n_values: int, n_bins: int, cuts: Pointer, upper: Pointer) -> int:
    """Write the upper edges of at most `n_bins` bins, and give their number.

    `ranks` says how many rows have each value or a lower one. It is overwritten, and `cuts` is to work in.
    """
    for at in range(n_values):
        cuts[at] = False
    n_cuts = _cut_tails(ranks, n_values, n_bins, cuts)
    n_cuts = _cut_around_frequent(ranks, n_values, n_bins, cuts, n_cuts)
    n_shares = n_bins - n_cuts
    for share in range(1, n_shares):
        _cut_at(ranks, n_values, ranks[n_values - 1] * share // n_shares, cuts)
    n_edges = 0
    for at in range(n_values - 1):
        if cuts[at]:
            upper[n_edges] = _short_edge(values[at], values[at + 1])
            n_edges += 1
    upper[n_edges] = np.inf
    return n_edges + 1


@helper
def _cut_at(ranks: Pointer, n_values: int, rank: int, cuts: Pointer) -> bool:
    """Cut after the first value that reaches this rank, or else before the last. Says whether the cut is new."""
    low = 0
    size = n_values - 1
    while size > 1:
        half = size >> 1
        low += half * (ranks[low + half - 1] < rank)
        size -= half
    is_new = not cuts[low]
    cuts[low] = True
    return is_new


@helper
def _cut_tails(ranks: Pointer, n_values: int, n_bins: int, cuts: Pointer) -> int:
    total = ranks[n_values - 1]
    n_depths = n_bins // TAIL_SHARE
    n_cuts = 0
    for index in range(n_depths):
        depth = max(total / n_bins, 1.0) ** (index / n_depths)
        n_cuts += _cut_at(ranks, n_values, int(np.ceil(depth)), cuts)
        n_cuts += _cut_at(ranks, n_values, int(np.ceil(total - depth)), cuts)
    return n_cuts


@helper
def _cut_around_frequent(ranks: Pointer, n_values: int, n_bins: int, cuts: Pointer, n_cuts: int) -> int:
    """A value is frequent if it would fill a bin. Once it is taken out of `ranks`, others may be."""
    while n_cuts < n_bins - 1:
        least = max(1, -(-ranks[n_values - 1] // (n_bins - n_cuts)))
        n_frequent = int(ranks[0] >= least)
        n_new = 0
        for at in range(1, n_values):
            n_frequent += ranks[at] - ranks[at - 1] >= least
        if not n_frequent:
            break
        below = 0
        for at in range(n_values - 1):
            n_new += (max(ranks[at] - below, ranks[at + 1] - ranks[at]) >= least) & (not cuts[at])
            below = ranks[at]
        if n_cuts + n_new >= n_bins:
            break
        n_cuts += n_new
        _take_out(ranks, n_values, least, cuts)
    return n_cuts


@helper
def _take_out(ranks: Pointer, n_values: int, least: int, cuts: Pointer) -> None:
    below = taken = 0
    for at in range(n_values):
        count = ranks[at] - below
        below = ranks[at]
        if count >= least:
            taken += count
            cuts[at] = cuts[max(at - 1, 0)] = True
        ranks[at] -= taken


@helper
def _short_edge(below: float, above: float) -> float:
    """Near the midpoint, with few decimals. Any edge between the two will do, and this one is printed."""
    middle = between(below, above)
    needed = 4 / (above - below)
    power = 0
    while power < len(POWERS_OF_TEN) - 1 and POWERS_OF_TEN[power] < needed:
        power += 1
    short = np.rint(middle * POWERS_OF_TEN[power]) / POWERS_OF_TEN[power] + 0.0
    return short if below < short < above else middle
