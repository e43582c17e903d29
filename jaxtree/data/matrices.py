"""The two forms in which a table's bins are held: dense for a device, and packed for the CPU."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.data.bins import NARROW_BINS, Bins
from jaxtree.data.steps import LAST_STEP, STEP_BITS
from jaxtree.data.tables import EVERY
from jaxtree.runtime.memory import aligned, require_memory

NARROW, WIDE, SPARSE = range(3)  # how a feature is stored
NO_STEPS = -1

# About what the engine spends, in nanoseconds, each time that it reads a row.
DENSE_COST = 0.3  # on a dense cell
STORED_COST = 1.0  # on a sparse one that is stored
SPARSE_ROW_COST = 2.0  # on finding those
MOST_STORED = 0.15  # well short of where the two break even, as a stored cell is slower to bin and to partition by

TRANSPOSED_CELLS = 1 << 15
SPARSE_ROWS = 1 << 12
FEWER_BYTES = "Use fewer rows or columns, or max_bins=255, which takes two bytes a cell."
STAY_PACKED = 'kernel="numba" needs no such matrix, and keeps a sparse table sparse.'


class DenseBins(NamedTuple):
    """NumPy's or JAX's arrays. Column `j` of `narrow` is feature `bins.narrow[j]`, and likewise for the others."""

    narrow: Any  # uint8 [rows, features of up to 255 bins]
    wide: Any  # uint32 [rows, the other features]
    steps: Any  # uint8 [rows, features with steps]

    @property
    def n_rows(self) -> int:
        return len(self.narrow)


class PackedBins(NamedTuple):
    """Histograms read whole rows and partitions read one column, so narrow columns are held both ways.

    A sparse column stores only the rows that lack its common code. How a feature is stored never changes a tree.
    """

    storage: np.ndarray  # int8 [features]
    place: np.ndarray  # int64 [features]: among those of its storage, which come in the order of the features
    step_place: np.ndarray  # int64 [features]: the row of `steps`, or NO_STEPS, as for every sparse column
    common: np.ndarray  # int64 [features]: a sparse column's common bin, or code if it has steps
    by_row: np.ndarray  # uint8 [rows, narrow columns], followed in memory by 64 bytes that may be read
    by_column: np.ndarray  # uint8 [narrow columns, rows]
    steps: np.ndarray  # uint8 [narrow columns with steps, rows]
    wide: np.ndarray  # uint16 if all fit, or else uint32 [wide columns, rows]
    row_start: np.ndarray  # int64 [rows + 1], or empty without sparse columns: each row's part of the next two
    sparse_bin: np.ndarray  # uint32: `bins.start[feature] + bin`, ascending in a row
    sparse_step: np.ndarray  # uint8; 0 in a column without steps

    @property
    def n_rows(self) -> int:
        return len(self.by_row)

    @staticmethod
    def storage_of(bins: Bins, is_sparse: np.ndarray | None = None) -> np.ndarray:
        storage = np.where(bins.missing > NARROW_BINS, np.int8(WIDE), np.int8(NARROW))
        if is_sparse is not None:
            storage[is_sparse] = SPARSE
        return storage

    @classmethod
    def blank(cls, bins: Bins, n_rows: int, is_sparse: np.ndarray | None = None) -> "PackedBins":
        """With the dense matrices not yet filled, and no capacity for sparse cells."""
        storage = cls.storage_of(bins, is_sparse)
        place, counts = places_of(storage)
        step_place, n_stepped = step_places_of(storage, bins)
        wide_type = wide_type_of(storage, bins)
        row_bytes = 2 * counts[NARROW] + n_stepped + counts[WIDE] * wide_type.itemsize
        require_memory(n_rows * row_bytes, f"The bins of {n_rows:,} rows and {len(storage):,} columns", FEWER_BYTES)
        return cls(
            storage,
            place,
            step_place,
            common=np.zeros(len(storage), np.int64),
            by_row=aligned((n_rows, counts[NARROW]), np.uint8),
            by_column=np.empty((counts[NARROW], n_rows), np.uint8),
            steps=np.empty((n_stepped, n_rows), np.uint8),
            wide=np.empty((counts[WIDE], n_rows), wide_type),
            row_start=np.empty(0, np.int64),
            sparse_bin=np.empty(0, np.uint32),
            sparse_step=np.empty(0, np.uint8),
        )

    @classmethod
    def of(cls, dense: DenseBins, bins: Bins, is_sparse: np.ndarray | None = None) -> "PackedBins":
        dense = DenseBins(*map(np.asarray, dense))
        packed = cls.blank(bins, dense.n_rows, is_sparse)
        is_dense = packed.storage != SPARSE
        narrow = _columns(dense.narrow, is_dense[bins.narrow])
        packed.by_row[:] = narrow
        _transpose(narrow, packed.by_column.T)
        _transpose(_columns(dense.steps, is_dense[bins.stepped]), packed.steps.T)
        _transpose(_columns(dense.wide, is_dense[bins.wide]), packed.wide.T)
        return packed if is_dense.all() else packed._with_sparse_of(dense, bins)

    def dense(self, bins: Bins, with_steps: bool = True) -> DenseBins:
        """Without sparse columns, `narrow` is `by_row` itself."""
        is_dense = self.storage != SPARSE
        shares_rows = is_dense[bins.narrow].all()
        stepped = bins.stepped if with_steps else bins.stepped[:0]
        row_bytes = len(bins.narrow) * (not shares_rows) + 4 * len(bins.wide) + len(stepped)
        what = f"A dense matrix of the bins of {self.n_rows:,} rows and {len(is_dense):,} columns"
        require_memory(self.n_rows * row_bytes, what, STAY_PACKED)
        common_bin, common_step = split_codes(self.common, bins.has_steps)

        def spread(by_column: np.ndarray, features: np.ndarray, common: np.ndarray, dtype: type) -> np.ndarray:
            matrix = aligned((self.n_rows, len(features)), dtype)
            if is_dense[features].all():
                _transpose(by_column.T, matrix)
            else:
                matrix[:] = common[features].astype(dtype)
                _transpose(by_column.T, matrix, np.flatnonzero(is_dense[features]))
            return matrix

        dense = DenseBins(
            self.by_row if shares_rows else spread(self.by_column, bins.narrow, common_bin, np.uint8),
            spread(self.wide, bins.wide, common_bin, np.uint32),
            spread(self.steps[: len(stepped)], stepped, common_step, np.uint8),
        )
        for first in range(0, len(self.row_start) - 1, SPARSE_ROWS):
            self._write_sparse(np.arange(first, min(first + SPARSE_ROWS, self.n_rows)), bins, dense)
        return dense

    def codes(self, bins: Bins, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """uint32 [features, rows]: the bins, or in a column with steps the codes. No feature may repeat."""
        rows = rows.astype(np.intp, copy=False)
        codes = np.empty((len(features), len(rows)), np.uint32)
        storage = self.storage[features]
        for at, feature in zip(np.flatnonzero(storage != SPARSE), features[storage != SPARSE], strict=True):
            codes[at] = (self.by_column if storage[at] == NARROW else self.wide)[self.place[feature]].take(rows)
            if self.step_place[feature] != NO_STEPS:
                codes[at] <<= STEP_BITS
                codes[at] |= self.steps[self.step_place[feature]].take(rows)
        if (storage == SPARSE).any():
            codes[storage == SPARSE] = self.common[features[storage == SPARSE], None]
            line_of = np.full(len(self.storage), -1)
            line_of[features] = np.arange(len(features))
            row, feature, found, step = self.sparse_cells(bins, rows)
            wanted = line_of[feature] >= 0
            codes[line_of[feature[wanted]], row[wanted]] = join_codes(found, step, bins.has_steps[feature])[wanted]
        return codes

    def sparse_cells(self, bins: Bins, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Of each cell that these rows store: its row among them, its feature, its bin and its step."""
        lengths = self.row_start[1:][rows] - self.row_start[rows]
        cells = ragged.ranges(self.row_start[rows], lengths)
        feature = bins.feature_of[self.sparse_bin[cells]]
        return ragged.owners(lengths), feature, self.sparse_bin[cells] - bins.start[feature], self.sparse_step[cells]

    def with_steps_of(self, bins: Bins) -> "PackedBins":
        """With rows of `steps`, not yet filled, for the columns that have steps in these bins and had none."""
        step_place, n_stepped = step_places_of(self.storage, bins)
        if n_stepped == len(self.steps):
            return self
        steps = np.empty((n_stepped, self.n_rows), np.uint8)
        steps[step_place[self.step_place != NO_STEPS]] = self.steps
        return self._replace(step_place=step_place, steps=steps)

    def with_capacity(self, n_stored: int) -> "PackedBins":
        """For the cells of the sparse columns."""
        require_memory(5 * n_stored + 8 * self.n_rows, f"The bins of {n_stored:,} stored values", "Use fewer rows.")
        return self._replace(
            row_start=np.zeros(self.n_rows + 1, np.int64),
            sparse_bin=np.empty(n_stored, np.uint32),
            sparse_step=np.empty(n_stored, np.uint8),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, tuple(self)

    def _with_sparse_of(self, dense: DenseBins, bins: Bins) -> "PackedBins":
        sparse = np.flatnonzero(self.storage == SPARSE)
        codes = PackedBins.of(dense, bins).codes(bins, np.arange(self.n_rows), sparse)
        self.common[sparse] = [np.bincount(column).argmax() for column in codes]
        row, column = np.nonzero(self.common[sparse] != codes.T)
        found, step = split_codes(codes[column, row], bins.has_steps[sparse[column]])
        return self._replace(
            row_start=ragged.offsets(np.bincount(row, minlength=self.n_rows)),
            sparse_bin=(bins.start[sparse[column]] + found).astype(np.uint32),
            sparse_step=step.astype(np.uint8),
        )

    def _write_sparse(self, rows: np.ndarray, bins: Bins, dense: DenseBins) -> None:
        row, feature, found, step = self.sparse_cells(bins, rows)
        row = rows[row]
        place = bins.place[feature]
        is_narrow = place >= 0
        dense.narrow[row[is_narrow], place[is_narrow]] = found[is_narrow]
        dense.wide[row[~is_narrow], ~place[~is_narrow]] = found[~is_narrow]
        if dense.steps.size:
            has_steps = bins.has_steps[feature]
            dense.steps[row[has_steps], bins.stepped.searchsorted(feature[has_steps])] = step[has_steps]


def worth_sparse(stored_share: np.ndarray) -> np.ndarray:
    """Which columns to store sparsely, given the share of each one's rows that lack its common value."""
    is_rare = stored_share <= MOST_STORED
    saved = (DENSE_COST - STORED_COST * stored_share[is_rare]).sum()
    return is_rare & (saved > SPARSE_ROW_COST)


def places_of(storage: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each feature's place among those of its storage, and the number of features of each storage."""
    counts = np.bincount(storage, minlength=3).tolist()
    if max(counts) == len(storage):
        return np.arange(len(storage)), counts
    place = np.empty(len(storage), np.int64)
    for kind, count in enumerate(counts):
        place[storage == kind] = np.arange(count)
    return place, counts


def step_places_of(storage: np.ndarray, bins: Bins) -> tuple[np.ndarray, int]:
    has_row = bins.has_steps & (storage == NARROW)
    return has_row * has_row.cumsum() - 1, int(np.count_nonzero(has_row))


def wide_type_of(storage: np.ndarray, bins: Bins) -> np.dtype:
    return np.dtype(np.uint32 if np.count_nonzero(bins.missing[storage == WIDE] >> 16) else np.uint16)


def split_codes(codes: np.ndarray, has_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Into bins and steps."""
    return np.where(has_steps, codes >> STEP_BITS, codes), (codes & LAST_STEP) * has_steps


def join_codes(found: np.ndarray, step: np.ndarray, has_steps: np.ndarray) -> np.ndarray:
    return np.where(has_steps, (found << STEP_BITS) | step, found)


def _columns(matrix: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    return matrix if is_kept.all() else matrix[:, is_kept]


def _transpose(source: np.ndarray, target: np.ndarray, columns: np.ndarray | slice = EVERY) -> None:
    """`target[:, columns] = source` for [rows, columns] in opposite orders, a block at a time to stay in cache."""
    step = max(256, TRANSPOSED_CELLS // max(source.shape[1], 1))
    for first in range(0, len(source) if source.size else 0, step):
        target[first : first + step, columns] = source[first : first + step]


def _unpickled(*arrays: np.ndarray) -> PackedBins:
    """A pickle keeps nothing of what lies past the end of `by_row`."""
    packed = PackedBins(*arrays)
    by_row = aligned(packed.by_row.shape, np.uint8)
    by_row[:] = packed.by_row
    return packed._replace(by_row=by_row)
