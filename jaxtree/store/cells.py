"""A dataset's packed bins as the arrays of a file, and back. The kernels index with them and check no bounds."""

from typing import Any

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import (
    NARROW,
    NO_STEPS,
    SPARSE,
    SPARSE_ROWS,
    WIDE,
    DenseBins,
    PackedBins,
    join_codes,
    places_of,
    split_codes,
    step_places_of,
    wide_type_of,
)
from jaxtree.kernels.numba.binning.vectors import to_rows
from jaxtree.runtime.memory import frozen
from jaxtree.store.checks import require, require_array

DERIVED = "place", "step_place"  # from `storage`, and so not saved
COMPARED_CELLS = 1 << 20
OUTSIDE = "a row lies in a bin that its column lacks"
STRAY_STEP = "a value has a step that its bin lacks"


def saved_form(packed: PackedBins) -> dict[str, np.ndarray]:
    return {name: array for name, array in packed._asdict().items() if name not in DERIVED}


def restore_packed(saved: dict[str, Any], bins: Bins) -> tuple[PackedBins, np.ndarray]:
    """The bins, still mapped, and the mask of the columns in which they have missing values."""
    storage = saved["storage"]
    require_array(storage, np.int8, bins.lossless.shape, "list of storages")
    require(storage == PackedBins.storage_of(bins, storage == SPARSE), "a column is stored in the wrong form")
    packed = PackedBins(**saved, place=places_of(storage)[0], step_place=step_places_of(storage, bins)[0])
    _check_shapes(packed, bins)
    has_missing = np.zeros(len(storage), bool)
    for kind, matrix in (NARROW, packed.by_column), (WIDE, packed.wide):
        has_missing[storage == kind] = _check_range(matrix.max(1), bins.missing[storage == kind])
    _check_rows_match_columns(packed)
    for feature in np.flatnonzero(has_missing & (packed.step_place != NO_STEPS)):
        is_missing = packed.by_column[packed.place[feature]] == bins.missing[feature].item()
        require(not (packed.steps[packed.step_place[feature]] * is_missing).any(), STRAY_STEP)
    if len(packed.row_start):
        has_missing |= _check_sparse(packed, bins)
    return packed, has_missing


def restore_dense(narrow: Any, wide: Any, bins: Bins) -> tuple[DenseBins, np.ndarray]:
    """Likewise from a file of format 1, which has no steps."""
    require(not bins.divided, "it lacks its steps")
    _check_length(narrow)
    has_missing = np.zeros(len(bins.lossless), bool)
    for matrix, dtype, features in (narrow, np.uint8, bins.narrow), (wide, np.uint32, bins.wide):
        require_array(matrix, dtype, (len(narrow), len(features)), "matrix of bins")
        has_missing[features] = _check_range(matrix.max(0), bins.missing[features])
    return DenseBins(narrow, wide, np.empty((len(narrow), 0), np.uint8)), has_missing


def _check_length(matrix: Any) -> None:
    require(0 < len(matrix) <= np.iinfo(np.uint32).max, "it has no rows, or too many")


def _check_range(highest: np.ndarray, missing: np.ndarray) -> np.ndarray:
    require(highest <= missing, OUTSIDE)
    return highest == missing


def _check_shapes(packed: PackedBins, bins: Bins) -> None:
    _check_length(packed.by_row)
    n_rows = packed.n_rows
    counts = np.bincount(packed.storage, minlength=3)
    n_stepped = step_places_of(packed.storage, bins)[1]
    require_array(packed.common, np.int64, packed.storage.shape, "list of common bins")
    require_array(packed.by_row, np.uint8, (n_rows, counts[NARROW]), "matrix of bins")
    require_array(packed.by_column, np.uint8, (counts[NARROW], n_rows), "matrix of bins")
    require_array(packed.steps, np.uint8, (n_stepped, n_rows), "matrix of steps")
    require_array(packed.wide, wide_type_of(packed.storage, bins), (counts[WIDE], n_rows), "matrix of bins")
    require_array(packed.row_start, np.int64, (n_rows + 1 if counts[SPARSE] else 0,), "index of rows")
    n_stored = packed.row_start[-1] if counts[SPARSE] else 0
    require_array(packed.sparse_bin, np.uint32, (n_stored,), "list of sparse bins")
    require_array(packed.sparse_step, np.uint8, (n_stored,), "list of sparse steps")
    # The engine reads a little past the last row. After a mapped array there is always the file's index.
    require(not packed.by_row.flags.writeable, "its matrix of bins is compressed")


def _check_rows_match_columns(packed: PackedBins) -> None:
    step = max(1, COMPARED_CELLS // max(len(packed.by_column), 1))
    for first in range(0, packed.n_rows, step):
        rows = packed.by_row[first : first + step]
        expected = np.empty(rows.shape, np.uint8)
        to_rows(frozen(packed.by_column), first, expected)
        require(rows == expected, "its rows and its columns hold different bins")


def _check_sparse(packed: PackedBins, bins: Bins) -> np.ndarray:
    is_sparse = packed.storage == SPARSE
    require(packed.row_start[0] == 0 and (packed.row_start[1:] >= packed.row_start[:-1]).all(), "a row ends too soon")
    require(packed.sparse_bin.max(initial=0) < len(bins.upper), OUTSIDE)
    common_bin, common_step = split_codes(packed.common, bins.has_steps)
    require((common_bin >= 0) & (common_bin <= bins.missing), OUTSIDE)
    require((common_step == 0) | (common_bin < bins.missing), STRAY_STEP)
    has_missing = np.zeros(len(is_sparse), bool)
    n_stored = np.zeros(len(is_sparse), np.int64)
    for first in range(0, packed.n_rows, SPARSE_ROWS):
        row, feature, found, step = packed.sparse_cells(bins, np.arange(first, min(first + SPARSE_ROWS, packed.n_rows)))
        is_missing = found == bins.missing[feature]
        require(is_sparse[feature], "a dense column has a sparse cell")
        require((row[1:] > row[:-1]) | (feature[1:] > feature[:-1]), "a row's sparse cells are out of order")
        require((step == 0) | (bins.has_steps[feature] & ~is_missing), STRAY_STEP)
        require(join_codes(found, step, bins.has_steps[feature]) != packed.common[feature], "a common bin is stored")
        has_missing[feature[is_missing]] = True
        np.add.at(n_stored, feature, 1)
    return has_missing | (is_sparse & (common_bin == bins.missing) & (n_stored < packed.n_rows))
