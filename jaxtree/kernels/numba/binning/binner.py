"""Blocks of a table, dense or sparse, straight into `PackedBins`."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.data.bins import Bins
from jaxtree.data.matrices import NARROW, SPARSE, WIDE, PackedBins
from jaxtree.data.tables import BLOCK_CELLS, SparseMatrix, Stored, Table
from jaxtree.kernels.binning import BinningPlan, Listing
from jaxtree.kernels.numba.binning import entries
from jaxtree.kernels.numba.binning.coding import codebook, codes_of
from jaxtree.kernels.numba.binning.dense import RUN, Bench, bin_narrow, bin_wide
from jaxtree.kernels.numba.binning.entries import UNSEEN, Shelves, SparseEntries
from jaxtree.kernels.numba.binning.grids import Grids
from jaxtree.kernels.numba.binning.vectors import to_rows
from jaxtree.kernels.numba.blocks import flatten
from jaxtree.runtime.memory import frozen, require_memory, touch

TALL_BLOCK_CELLS = 1 << 22
CACHED_BINS = 1 << 17  # with more, a block must be tall for a column's edges to be read more than once
BYTES_PER_ENTRY = 17  # as it waits, and in `PackedBins`
NO_FEATURES = np.empty(0, np.int32)
NO_VALUES = np.empty(0)

_threads_own = threading.local()


class Pending(NamedTuple):
    """The entries of a block that wait for the end: those of sparse columns, and those that are UNSEEN."""

    rows: slice
    coded: SparseEntries
    unseen: np.ndarray  # the raw values of the latter


class NumbaBinner:
    """See kernels/binning.py. It can `mend`, so that rare values seldom cost a second reading."""

    def __init__(self, plan: BinningPlan) -> None:
        self._workers = plan.workers
        self._common = plan.common
        self._packed = packed = PackedBins.blank(plan.bins, plan.n_rows, plan.is_sparse)
        self._is_wide = packed.storage == WIDE
        self._is_sparse = packed.storage == SPARSE
        self._sparse = np.flatnonzero(self._is_sparse).astype(np.int32)
        self._parts: list[Pending] = []
        self._adopt(plan.bins)
        self._narrow = Grids.of(self._book, np.flatnonzero(packed.storage == NARROW), is_narrow=True)
        self._wide = Grids.of(self._book, np.flatnonzero(self._is_wide), is_narrow=False)
        self._features = np.arange(len(packed.storage))
        self._dense = self._features[~self._is_sparse]
        self._column_of = np.where(self._is_sparse, -1, (~self._is_sparse).cumsum() - 1).astype(np.int32)
        touch([packed.by_column, packed.steps, packed.wide], plan.workers)

    def blocks(self, part: Table) -> list[slice]:
        if isinstance(part, SparseMatrix):
            n_stored = part.n_stored
            require_memory(BYTES_PER_ENTRY * n_stored, f"The bins of {n_stored:,} stored values", "Use fewer rows.")
            return part.stored_blocks(len(self._dense))
        is_tall = len(self._packed.wide) and len(self._bins.upper) > CACHED_BINS
        cells = TALL_BLOCK_CELLS if is_tall else min(max(2 * BLOCK_CELLS, RUN * part.shape[1]), TALL_BLOCK_CELLS)
        return part.blocks(self._workers.count if is_tall else 1, cells)

    def fill(self, block: np.ndarray | Stored, rows: slice) -> Listing:
        has_missing = np.zeros(len(self._features), bool)
        if isinstance(block, Stored):
            raw = self._bin_stored(block, rows, has_missing)
        else:
            raw = self._bin_dense(block, self._features, rows, has_missing, _empty_entries(block.size, block.dtype), 0)
        if not len(raw.row) and not len(self._sparse):
            return Listing(has_missing, NO_FEATURES, NO_VALUES)
        codes, n_unseen = codes_of(self._book, raw.feature, raw.value, has_missing)
        unseen = np.flatnonzero(codes == UNSEEN) if n_unseen else np.empty(0, np.int64)
        listing = Listing(has_missing, raw.feature[unseen], raw.value[unseen])
        coded = self._shelve(raw._replace(value=codes))
        self._parts.append(Pending(rows, SparseEntries(*(array.copy() for array in coded)), listing.values))
        return listing

    def mend(self, bins: Bins) -> bool:
        """A lossless bin stands for one value, so its rows can all be given that value's new code."""
        old = self._bins
        changed = (bins.missing != old.missing) | (bins.lossless != old.lossless)
        if (changed & (PackedBins.storage_of(bins, self._is_sparse) == WIDE)).any():
            return False
        if (changed & self._is_wide).any():
            return False
        self._packed = self._packed.with_steps_of(bins)
        self._adopt(bins)
        features = np.flatnonzero(changed).astype(np.int32)
        lengths = old.missing[features] + 1
        values = old.upper[ragged.ranges(old.start[features], lengths)]
        codes, _ = codes_of(self._book, features.repeat(lengths), values)
        first_code = np.full(len(changed), -1)
        first_code[features] = ragged.offsets(lengths)[:-1]
        narrow = np.flatnonzero(changed & ~self._is_sparse).tolist()
        self._workers.map(lambda feature: self._mend_column(feature, codes[first_code[feature] :]), narrow)
        self._parts = self._workers.map(partial(self._mend_part, first_code, codes), self._parts)
        return True

    def finished(self) -> PackedBins:
        packed = self._with_sparse() if len(self._sparse) else self._packed
        by_column = frozen(packed.by_column)
        step = max(RUN, TALL_BLOCK_CELLS // max(len(by_column), 1))
        firsts = range(0, packed.n_rows if len(by_column) else 0, step)
        self._workers.map(lambda first: to_rows(by_column, first, packed.by_row[first : first + step]), firsts)
        return packed

    def _adopt(self, bins: Bins) -> None:
        packed = self._packed
        self._bins = bins
        self._book = codebook(bins)
        self._shelves = Shelves(
            self._is_sparse, packed.place, packed.step_place, packed.common, packed.by_column, packed.steps
        )
        if len(self._sparse):
            packed.common[self._sparse], _ = codes_of(self._book, self._sparse, self._common[self._sparse])

    def _bin_stored(self, block: Stored, rows: slice, has_missing: np.ndarray) -> SparseEntries:
        """Only the columns that are to be stored densely are filled in with their zeros."""
        columns = np.zeros((len(self._dense), rows.stop - rows.start), block.data.dtype)
        raw = _empty_entries(len(block.data) + columns.size, block.data.dtype)
        n_listed = entries.separate(*map(frozen, block), rows.start, self._column_of, columns, raw)
        return self._bin_dense(columns.T, self._dense, rows, has_missing, raw, n_listed)

    def _bin_dense(
        self,
        block: np.ndarray,
        features: np.ndarray,
        rows: slice,
        has_missing: np.ndarray,
        raw: SparseEntries,
        n_listed: int,
    ) -> SparseEntries:
        """Gives the first `n_listed` entries of `raw`, and those that the block adds."""
        packed = self._packed
        given = *flatten(block), rows.start, features, self._is_wide
        found = _bench(block.dtype), has_missing, raw
        if len(features) > len(packed.wide):
            n_listed = bin_narrow(*given, self._common, self._book, self._narrow, self._shelves, *found, n_listed)
        if len(packed.wide):
            n_listed = bin_wide(*given, packed.place, self._book, self._wide, packed.wide, *found, n_listed)
        return _first(raw, n_listed)

    def _shelve(self, coded: SparseEntries) -> SparseEntries:
        return _first(coded, entries.shelve(coded, self._shelves))

    def _mend_column(self, feature: int, codes: np.ndarray) -> None:
        packed = self._packed
        steps = packed.steps[packed.step_place[feature]] if self._bins.has_steps[feature] else np.empty(0, np.uint8)
        entries.recode_column(packed.by_column[packed.place[feature]], steps, codes)

    def _mend_part(self, first_code: np.ndarray, codes: np.ndarray, part: Pending) -> Pending:
        coded = part.coded
        entries.recode_entries(coded, first_code, codes)
        if len(part.unseen):
            unseen = np.flatnonzero(coded.value == UNSEEN)
            coded.value[unseen], _ = codes_of(self._book, coded.feature[unseen], part.unseen)
        return Pending(part.rows, self._shelve(coded), NO_VALUES)

    def _with_sparse(self) -> PackedBins:
        parts = sorted(self._parts, key=lambda part: part.rows.start)
        offsets = ragged.offsets(np.array([len(part.coded.row) for part in parts], np.int64)).tolist()
        packed = self._packed.with_capacity(offsets[-1])

        def store(index: int) -> None:
            rows, coded, _ = parts[index]
            arrays = packed.row_start, packed.sparse_bin, packed.sparse_step
            entries.sort_by_row(coded, rows.start, rows.stop, offsets[index], self._book, *arrays)

        self._workers.map(store, range(len(parts)))
        self._parts.clear()
        return packed


def _bench(dtype: np.dtype) -> Bench:
    """Each thread keeps its own, since making one takes a tenth of a small table's time."""
    benches = vars(_threads_own)
    if dtype.char not in benches:
        benches[dtype.char] = Bench.of(dtype)
    return benches[dtype.char]


def _empty_entries(capacity: int, dtype: np.dtype) -> SparseEntries:
    """Only the pages that are written take memory."""
    return SparseEntries(np.empty(capacity, np.uint32), np.empty(capacity, np.int32), np.empty(capacity, dtype))


def _first(listed: SparseEntries, count: int) -> SparseEntries:
    return SparseEntries(listed.row[:count], listed.feature[:count], listed.value[:count])
