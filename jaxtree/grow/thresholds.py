"""From the bins on either side of a cut to a threshold on raw values."""

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.edges import midway

SNAP_TOLERANCE = 2.0**-50  # a midpoint may round to just below the value that it equals in decimal


def thresholds(bins: Bins, feature: np.ndarray, below: np.ndarray, above: np.ndarray, snap: bool) -> np.ndarray:
    """`below` and `above` are the node's nearest bins. If only missing values lie above, the threshold is infinite.

    A lossless column is cut midway between them, or with `snap` at its highest value up to there, as C4.5 does.
    A lossy one is cut at the middle one of the edges between them.
    """
    start, lossless = bins.start[feature], bins.lossless[feature]
    middle = midway(bins.upper[start + below], bins.upper[start + above])
    if snap:
        limit = middle + SNAP_TOLERANCE * np.abs(np.where(np.isfinite(middle), middle, 0))
        low, high = start + below, start + above
        while (high - low > 1).any():
            half = (low + high) // 2
            fits = bins.upper[half] <= limit
            low, high = np.where(fits, half, low), np.where(fits, high, half)
        middle = bins.upper[low]
    found = np.where(lossless, middle, bins.upper[start + (below + above - 1) // 2])
    return np.where(above == bins.missing[feature], np.inf, found)


def margins(bins: Bins, feature: np.ndarray, above: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """How far the node's values stay from a midway threshold. A lossy column's may lie anywhere in their bins."""
    with np.errstate(invalid="ignore", over="ignore"):
        margin = bins.upper[bins.start[feature] + above] - threshold
    return np.where(bins.lossless[feature] & np.isfinite(margin), margin, 0)
