"""The bins of every column, judged on a sample. The work is on many columns at a time, since there may be millions."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from jaxtree import ragged
from jaxtree.data.schema import Schema
from jaxtree.data.tables import EVERY, SparseMatrix, Table
from jaxtree.kernels.numba.binning.tallies import SHORT, DraftBins, Tally, group, pick, redraft, sort_short
from jaxtree.kernels.numba.blocks import flatten
from jaxtree.runtime.memory import require_memory
from jaxtree.runtime.threads import Workers

SAMPLE_CELLS = 1 << 19  # about as many as one thread sorts at once
THREADED_CELLS = 1 << 17
THINNING = 13  # a prime, which few tables repeat by
LEAST_THIN_ROWS = 1_000
NO_LIMIT = 1 << 62
BYTES_PER_BIN = 12
FEWER_BINS = 'Use max_bins="auto", or fewer rows or columns.'

# Of a range of features: their values, each one's sorted, and where each one's begin.
Sorted = Callable[[slice], tuple[np.ndarray, np.ndarray]]


class Drafter:
    def __init__(self, schema: Schema, limit: int | None, workers: Workers) -> None:
        self._schema = schema
        self._is_nominal = schema.is_nominal
        self._limits = np.where(self._is_nominal, NO_LIMIT, limit or NO_LIMIT)
        self._workers = workers

    def draft(self, sample: Table) -> DraftBins:
        return self._draft_sparse(sample) if isinstance(sample, SparseMatrix) else self._draft_dense(sample)

    def including(self, draft: DraftBins, features: np.ndarray, values: np.ndarray) -> DraftBins:
        """With these values from outside the sample, which may repeat and may be in it."""
        return self._add(draft, *_by_feature(features, values, len(self._limits)), is_sample=False)

    def _draft_sparse(self, sample: SparseMatrix) -> DraftBins:
        """Each column starts with its zeros."""
        stored = sample.stored(EVERY)
        bounds, ordered = _by_feature(stored.indices, stored.data, sample.shape[1])
        n_zeros = len(sample) - np.diff(bounds)
        return self._add(_blank(n_zeros > 0, n_zeros), bounds, ordered, is_sample=True)

    def _draft_dense(self, sample: Table) -> DraftBins:
        """A nominal column starts with a bin for each category."""
        schema = self._schema
        blank = _blank(schema.n_categories * self._is_nominal, 0)
        if len(sample) < THINNING * LEAST_THIN_ROWS:
            bounds = np.arange(len(schema) + 1) * len(sample)
            return self._add(blank, bounds, partial(_sorted_columns, sample), is_sample=True)
        # These stay lossless whatever the sample holds, and fewer rows will do to find their commonest value.
        is_thin = self._is_nominal | schema.is_bool
        thin = sample.select(np.arange(0, len(sample), THINNING))

        def ordered(chosen: slice) -> tuple[np.ndarray, np.ndarray]:
            return _sorted_columns(thin if is_thin[chosen.start] else sample, chosen)

        bounds = ragged.offsets(np.where(is_thin, len(thin), len(sample)))
        return self._add(blank, bounds, ordered, is_sample=True, breaks=(np.flatnonzero(np.diff(is_thin)) + 1).tolist())

    def _add(
        self, old: DraftBins, bounds: np.ndarray, ordered: Sorted, is_sample: bool, breaks: Sequence[int] = ()
    ) -> DraftBins:
        """`bounds` counts the values of all the features before each. No range of features spans one of `breaks`."""
        sizes = bounds + old.start
        most = sizes[1:] - sizes[:-1]  # bins that each column may come to, with the missing one

        def add(chosen: slice) -> DraftBins:
            capacity = int(np.minimum(most[chosen], self._limits[chosen] + 1).sum())
            require_memory(BYTES_PER_BIN * capacity, f"Up to {capacity:,} bins", FEWER_BINS)
            new = _empty(chosen.stop - chosen.start, capacity)
            length = most[chosen].max()
            tally = Tally(np.empty(length), np.empty(length, np.int64), np.empty(length, np.uint8))
            redraft(old, chosen.start, *ordered(chosen), is_sample, self._limits, tally, new)
            return new._replace(upper=new.upper[: new.start[-1]], n_sampled=new.n_sampled[: new.start[-1]])

        return _joined(self._workers.map(add, _ranges(sizes, self._workers.count, breaks)))


def _blank(n_bins: np.ndarray, n_zeros: np.ndarray | int) -> DraftBins:
    """Each column has the values from 0 up to its `n_bins`."""
    start = ragged.offsets(n_bins + 1)
    upper = np.arange(float(start[-1])) - start[:-1].repeat(n_bins + 1)
    count = np.zeros(len(upper), np.uint32)
    count[start[:-1]] = n_zeros
    return DraftBins(upper, start, np.ones(len(n_bins), bool), count, np.zeros(len(n_bins)), np.ones(len(n_bins)))


def _empty(n_features: int, capacity: int) -> DraftBins:
    return DraftBins(
        upper=np.empty(capacity),
        start=np.empty(n_features + 1, np.int64),
        lossless=np.empty(n_features, bool),
        n_sampled=np.empty(capacity, np.uint32),
        common=np.empty(n_features),
        common_share=np.empty(n_features),
    )


def _ranges(sizes: np.ndarray, threads: int, breaks: Sequence[int]) -> list[slice]:
    """Of features, each with about as many values."""
    ends = {0, len(sizes) - 1, *breaks}
    if sizes[-1] >= THREADED_CELLS:
        n_ranges = threads * -(-sizes[-1] // (threads * SAMPLE_CELLS))
        ends.update(sizes.searchsorted(np.arange(n_ranges) * sizes[-1] // n_ranges).tolist())
    return [slice(*pair) for pair in pairwise(sorted(ends))]


def _joined(parts: Sequence[DraftBins]) -> DraftBins:
    if len(parts) == 1:
        return parts[0]
    n_bins = sum(len(part.upper) for part in parts)
    require_memory(BYTES_PER_BIN * n_bins, f"{n_bins:,} bins", FEWER_BINS)
    start = ragged.offsets(np.concatenate([np.diff(part.start) for part in parts]))
    return DraftBins(*map(np.concatenate, zip(*parts, strict=True)))._replace(start=start)


def _sorted_columns(sample: Table, chosen: slice) -> tuple[np.ndarray, np.ndarray]:
    block, rows, first = sample.locate(chosen)
    picked = np.empty((chosen.stop - chosen.start, len(rows)), block.dtype)
    pick(*flatten(block), rows, first, picked)
    picked.sort()
    return picked.ravel(), np.arange(0, picked.size + 1, len(rows))


def _by_feature(features: np.ndarray, values: np.ndarray, n_features: int) -> tuple[np.ndarray, Sorted]:
    bounds = ragged.offsets(np.bincount(features, minlength=n_features))
    grouped = np.empty_like(values)
    group(features, values, bounds.copy(), grouped)

    def ordered(chosen: slice) -> tuple[np.ndarray, np.ndarray]:
        own = bounds[chosen.start : chosen.stop + 1]
        sort_short(grouped, own)
        long = np.flatnonzero(np.diff(own) > SHORT)
        for start, stop in zip(own[long].tolist(), own[long + 1].tolist(), strict=True):
            grouped[start:stop].sort()
        return grouped, own

    return bounds, ordered
