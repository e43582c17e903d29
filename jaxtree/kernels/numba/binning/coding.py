"""The codes of any values, one by one."""

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.kernels.numba.binning.entries import LANES, Codebook, encode
from jaxtree.runtime.memory import frozen


def codebook(bins: Bins) -> Codebook:
    steps = np.stack(bins.steps, axis=1) if len(bins.stepped) else np.empty((0, 2))
    return Codebook(*map(frozen, (bins.upper, bins.start, bins.lossless, bins.has_steps, steps)))


def codes_of(
    book: Codebook, features: np.ndarray, values: np.ndarray, has_missing: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    """The codes, and how many are UNSEEN. Features that have a missing value are marked in `has_missing`."""
    codes = np.empty(len(values), np.uint32)
    has_missing = np.empty(len(book.lossless), bool) if has_missing is None else has_missing
    return codes, encode(book, features, values, np.empty((2, LANES), np.int64), codes, has_missing)


def cuts_of(bins: Bins, features: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The last code on the left of each threshold, which a tree that was grown from these bins has."""
    book = codebook(bins)._replace(lossless=frozen(np.zeros(len(bins.lossless), bool)))
    codes = codes_of(book, features.astype(np.int32), thresholds.copy())[0].astype(np.int64)
    is_lossless = bins.lossless[features]
    return codes - (is_lossless & (bins.upper[bins.start[features] + codes * is_lossless] > thresholds))
