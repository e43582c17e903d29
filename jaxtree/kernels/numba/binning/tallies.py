"""From each column's values to its draft: they are picked, sorted, counted, and given edges if they are too many."""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.binning.edges import lossy_edges
from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper, kernel

PICKED_ROWS = 128  # whose cache lines serve one column after another
LEAP = 32  # equal values that are passed over at once
SHORT = 64  # values that are sorted sooner by insertion than by a call of NumPy


class DraftBins(NamedTuple):
    """Bins, and what the sample showed. A row outside the sample may yet add a value to a lossless column."""

    upper: np.ndarray  # these three as in `Bins`
    start: np.ndarray
    lossless: np.ndarray
    n_sampled: np.ndarray  # uint32, beside `upper`: the sampled rows that have a lossless column's value
    common: np.ndarray  # float64 [features]: the commonest value in the sample, which may be NaN
    common_share: np.ndarray  # float64 [features]: of the sampled rows, which have it


class Tally(NamedTuple):
    """To work in, for one column at a time."""

    values: np.ndarray  # float64: distinct and ascending
    ranks: np.ndarray  # int64: how many rows have each or a lower one
    cuts: np.ndarray  # uint8


@kernel
def pick(block: np.ndarray, row_step: int, column_step: int, rows: np.ndarray, first: int, picked: np.ndarray) -> None:
    """`picked[:] = block[rows, first:].T`, for as many columns as it has."""
    height = PICKED_ROWS if row_step > 1 else len(rows)
    for top in range(0, len(rows), height):
        chosen = pointer(rows, top)
        for column in range(len(picked)):
            source = pointer(block, (first + column) * column_step)
            target = pointer(picked, column * len(rows) + top)
            for at in range(min(height, len(rows) - top)):
                target[at] = source[chosen[at] * row_step]


@kernel
def group(features: np.ndarray, values: np.ndarray, ends: np.ndarray, grouped: np.ndarray) -> None:
    """Put each feature's values together. `ends` says where each feature's begin, and afterwards where they end."""
    for at in range(len(values)):
        end = pointer(ends, features[at])
        pointer(grouped, end[0])[0] = values[at]
        end[0] += 1


@kernel
def sort_short(values: np.ndarray, bounds: np.ndarray) -> None:
    """Sort each list of up to SHORT values, with NaN last."""
    for index in range(len(bounds) - 1):
        items = pointer(values, bounds[index])
        count = bounds[index + 1] - bounds[index]
        for first in range(1, count if count <= SHORT else 0):
            value = items[first]
            at = first
            while at > 0 and value == value and not items[at - 1] <= value:
                items[at] = items[at - 1]
                at -= 1
            items[at] = value


@kernel
def redraft(
    old: DraftBins, first: int, ordered: np.ndarray, bounds: np.ndarray, is_sample: bool, limits: np.ndarray,
    tally: Tally, new: DraftBins,
) -> None:  # fmt: skip
    """Add sorted values to the columns from `first` on. Outside the sample, a value counts once and only if new."""
    values = pointer(tally.values, 0)
    ranks = pointer(tally.ranks, 0)
    new.start[0] = 0
    for column in range(len(bounds) - 1):
        feature = first + column
        old_upper = pointer(old.upper, old.start[feature])
        old_count = pointer(old.n_sampled, old.start[feature])
        upper = pointer(new.upper, new.start[column])
        count = pointer(new.n_sampled, new.start[column])
        n_bins = old.start[feature + 1] - old.start[feature] - 1
        n_added = bounds[column + 1] - bounds[column]
        new.lossless[column] = old.lossless[feature]
        new.common[column] = old.common[feature]
        new.common_share[column] = old.common_share[feature]
        if not (n_added and old.lossless[feature]):
            for at in range(n_bins):
                upper[at] = old_upper[at]
                count[at] = old_count[at]
        else:
            # The old values are merged in from below, so the new ones leave room for them.
            added = pointer(ordered, bounds[column])
            n_values, n_missing = _count_values(added, n_added, pointer(values, n_bins), pointer(ranks, n_bins))
            if n_bins or not is_sample:
                n_values = _merge(old_upper, old_count, n_bins, values, ranks, n_values, is_sample)
            if is_sample:
                new.common[column], new.common_share[column] = _commonest(values, ranks, n_values, n_missing)
            if n_values > limits[feature]:
                new.lossless[column] = False
                n_bins = lossy_edges(values, ranks, n_values, limits[feature], pointer(tally.cuts, 0), upper)
            else:
                n_bins = n_values
                _keep_all(values, ranks, n_values, upper, count)
        upper[n_bins] = np.nan
        new.start[column + 1] = new.start[column] + n_bins + 1


@helper
def _count_values(ordered: Pointer, count: int, values: Pointer, ranks: Pointer) -> tuple[int, int]:
    """Gives the number of distinct values, and of rows that lack one."""
    n_known = count
    while n_known and ordered[n_known - 1] != ordered[n_known - 1]:
        n_known -= 1
    n_values = 0
    for first in range(0, n_known - 1, LEAP):
        last = min(first + LEAP, n_known - 1)
        for at in range(first, last if ordered[first] != ordered[last] else first):
            values[n_values] = ordered[at] + 0.0  # which turns -0.0 into 0.0
            ranks[n_values] = at + 1
            n_values += ordered[at] != ordered[at + 1]
    if n_known:
        values[n_values] = ordered[n_known - 1] + 0.0
        ranks[n_values] = n_known
        n_values += 1
    return n_values, count - n_known


@helper
def _merge(
    old_values: Pointer, old_count: Pointer, n_old: int, values: Pointer, ranks: Pointer, n_new: int, is_sample: bool
) -> int:
    """The new values lie after the first `n_old` places, and the result from the first on. Gives its length."""
    old = n_merged = rank = new_rank = 0
    new = n_old
    while old < n_old or new < n_old + n_new:
        has_old = old < n_old
        has_new = new < n_old + n_new
        takes_old = has_old and not (has_new and values[new] < old_values[old])
        takes_new = has_new and not (has_old and old_values[old] < values[new])
        if takes_new:
            rank += ranks[new] - new_rank if is_sample else int(not takes_old)
            new_rank = ranks[new]
            values[n_merged] = values[new]
            new += 1
        if takes_old:
            rank += old_count[old]
            values[n_merged] = old_values[old]
            old += 1
        ranks[n_merged] = rank
        n_merged += 1
    return n_merged


@helper
def _commonest(values: Pointer, ranks: Pointer, n_values: int, n_missing: int) -> tuple[float, float]:
    most = ranks[0] if n_values else 0
    for at in range(1, n_values):
        most = max(most, ranks[at] - ranks[at - 1])
    n_rows = n_missing + (ranks[n_values - 1] if n_values else 0)
    if n_missing >= most:
        return np.nan, n_missing / n_rows
    at = below = 0
    while ranks[at] - below < most:
        below = ranks[at]
        at += 1
    return values[at], most / n_rows


@helper
def _keep_all(values: Pointer, ranks: Pointer, n_values: int, upper: Pointer, count: Pointer) -> None:
    below = 0
    for at in range(n_values):
        upper[at] = values[at]
        count[at] = ranks[at] - below
        below = ranks[at]
