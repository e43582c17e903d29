"""The two forms in which a table's bins are held: dense for a device, and packed for the CPU."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.data.bins import Bins

NARROW, WIDE, SPARSE = range(3)  # how a feature is stored
NO_STEPS = -1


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
    by_row: np.ndarray  # uint8 [rows, narrow columns]
    by_column: np.ndarray  # uint8 [narrow columns, rows]
    steps: np.ndarray  # uint8 [narrow columns with steps, rows]
    wide: np.ndarray  # uint16 if all fit, or else uint32 [wide columns, rows]
    row_start: np.ndarray  # int64 [rows + 1], or empty without sparse columns: each row's part of the next two
    sparse_bin: np.ndarray  # uint32: `bins.start[feature] + bin`, ascending in a row
    sparse_step: np.ndarray  # uint8; 0 in a column without steps

    @property
    def n_rows(self) -> int:
        return len(self.by_row)

    def dense(self, bins: Bins) -> DenseBins:
        return DenseBins(self.by_row, self.wide.T.astype(np.uint32, order="C"), np.ascontiguousarray(self.steps.T))

    @classmethod
    def of(cls, dense: DenseBins, bins: Bins, is_sparse: np.ndarray | None = None) -> "PackedBins":
        narrow, wide, steps = map(np.asarray, dense)
        n_features = len(bins.lossless)
        found = np.hstack([narrow, wide])[:, bins.side_by_side].astype(np.int64)
        step = np.zeros_like(found)
        step[:, bins.stepped] = steps
        storage = np.where(bins.missing > 255, WIDE, NARROW).astype(np.int8)
        storage[slice(0) if is_sparse is None else is_sparse] = SPARSE
        place, step_place, common = np.zeros(n_features, int), np.full(n_features, NO_STEPS), np.zeros(n_features, int)
        for kind in range(3):
            place[storage == kind] = np.arange(np.count_nonzero(storage == kind))
        with_steps = bins.has_steps & (storage == NARROW)
        step_place[with_steps] = np.arange(np.count_nonzero(with_steps))
        sparse = np.flatnonzero(storage == SPARSE)
        codes = np.where(bins.has_steps, found << 8 | step, found)[:, sparse]
        common[sparse] = [np.bincount(column).argmax() for column in codes.T]
        row, column = np.nonzero(codes != common[sparse])
        by_row = np.ascontiguousarray(found[:, storage == NARROW], np.uint8)
        return cls(
            storage,
            place,
            step_place,
            common,
            by_row,
            np.ascontiguousarray(by_row.T),
            np.ascontiguousarray(step[:, with_steps].T, np.uint8),
            np.ascontiguousarray(found[:, storage == WIDE].T, np.uint16 if bins.missing.max() < 2**16 else np.uint32),
            ragged.offsets(np.bincount(row, minlength=len(found))) if len(sparse) else np.empty(0, np.int64),
            (bins.start[sparse[column]] + found[row, sparse[column]]).astype(np.uint32),
            step[row, sparse[column]].astype(np.uint8),
        )
