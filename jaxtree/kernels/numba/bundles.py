"""Features that together take at most 256 combinations of bins, as one column of bytes: a *bundle*.

A row then adds to one sum for all of them, and they are given their sums once the histogram is complete. One-hot
columns are the best case. Finding bundles takes as long as a few trees, so it is done for boosters alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jaxtree.data.bins import Bins
from jaxtree.data.matrices import DENSE_COST, NARROW, SPARSE, SPARSE_ROW_COST, STORED_COST, PackedBins, split_codes
from jaxtree.kernels.numba.jit import kernel
from jaxtree.kernels.numba.state import LANE
from jaxtree.runtime.memory import fits_in_memory, frozen

CODES = LANE  # of a bundle, as of any narrow column
MOST_BINS = 250  # a column with more is continuous, and has no room for another
OPEN_BUNDLES = 8  # the latest, in which a feature looks for room
MOST_SPARSE = 512  # features; each is made dense in turn
BYTES_A_CODE = 6  # half of them while the bundles are laid out, and half left for the fit
LEAST_SAVING = 0.1  # of the narrow columns, that is worth another copy of them


class Bundle(NamedTuple):
    codes: np.ndarray  # uint8 [rows]
    features: list[int]
    bins: np.ndarray  # uint8 [features, codes]: what each code stands for


def find_bundles(packed: PackedBins, bins: Bins) -> list[Bundle]:
    """Of all the narrow features, and of all the sparse ones or none. There are none if they would not pay or fit."""
    most_bundles = len(packed.by_column) + _most_sparse_bundles(packed)
    if not fits_in_memory(BYTES_A_CODE * packed.n_rows * most_bundles):
        return []
    bundles = _bundle_sparse(packed, bins)
    has_sparse = bool(bundles)
    for feature in _fewest_bins_first(packed, bins, NARROW):
        _admit(bundles, feature, packed.by_column[packed.place[feature]], bins)
    return bundles if has_sparse or len(bundles) < (1 - LEAST_SAVING) * len(packed.by_column) else []


def _bundle_sparse(packed: PackedBins, bins: Bins) -> list[Bundle]:
    n_bins = bins.missing[packed.storage == SPARSE] + 1
    if not 0 < len(n_bins) <= MOST_SPARSE or n_bins.max() > CODES:
        return []
    bundles: list[Bundle] = []
    for feature, column in _sparse_columns(packed, bins):
        _admit(bundles, feature, column, bins)
        if len(bundles) > _most_sparse_bundles(packed):
            return []
    return bundles


def _most_sparse_bundles(packed: PackedBins) -> int:
    """That are added up sooner than the stored values are."""
    return int((SPARSE_ROW_COST + STORED_COST * len(packed.sparse_bin) / packed.n_rows) / DENSE_COST)


def _admit(bundles: list[Bundle], feature: int, column: np.ndarray, bins: Bins) -> None:
    """To the first bundle that has room for it, or else to one of its own."""
    n_bins = bins.missing[feature] + 1
    if n_bins <= MOST_BINS:
        for place in range(len(bundles))[-OPEN_BUNDLES:]:
            if joined := _with_feature(bundles[place], feature, column):
                bundles[place] = joined
                return
    bundles.append(Bundle(column, [feature], np.arange(n_bins, dtype=np.uint8)[None]))


def _sparse_columns(packed: PackedBins, bins: Bins) -> Iterator[tuple[int, np.ndarray]]:
    cells = packed.sparse_bin, bins.feature_of[packed.sparse_bin], packed.row_start
    by_feature = csr_array(cells, shape=(packed.n_rows, len(packed.storage))).tocsc()
    common_bin, _ = split_codes(packed.common, bins.has_steps)
    for feature in _fewest_bins_first(packed, bins, SPARSE):
        stored = slice(*by_feature.indptr[feature : feature + 2])
        column = np.full(packed.n_rows, common_bin[feature], np.uint8)
        column[by_feature.indices[stored]] = by_feature.data[stored] - bins.start[feature]
        yield feature, column


def _fewest_bins_first(packed: PackedBins, bins: Bins, storage: int) -> list[int]:
    features = np.flatnonzero(packed.storage == storage)
    return features[bins.missing[features].argsort(kind="stable")].tolist()


def _with_feature(bundle: Bundle, feature: int, column: np.ndarray) -> Bundle | None:
    codes = np.empty_like(bundle.codes)
    pairs = np.empty((2, CODES), np.uint8)
    code_of_pair = np.full((bundle.bins.shape[1], CODES), -1, np.int16)
    count = _number_pairs(frozen(bundle.codes), frozen(column), code_of_pair, pairs, codes)
    if count > CODES:
        return None
    old_code, found = pairs[:, :count]
    return Bundle(codes, [*bundle.features, feature], np.vstack([bundle.bins[:, old_code], found]))


@kernel
def _number_pairs(one: np.ndarray, other: np.ndarray, code_of: np.ndarray, pairs: np.ndarray, codes: np.ndarray) -> int:
    """Number the pairs of bytes as they first occur. Returns how many there are, but gives up beyond CODES."""
    count = 0
    for row in range(len(codes)):
        if code_of[one[row], other[row]] < 0:
            if count == CODES:
                return count + 1
            code_of[one[row], other[row]] = count
            pairs[0, count] = one[row]
            pairs[1, count] = other[row]
            count += 1
        codes[row] = code_of[one[row], other[row]]
    return count
