"""From the bins on either side of a cut to a threshold on raw values."""

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.edges import midway
from jaxtree.data.steps import LAST_STEP, STEP_BITS

SNAP_TOLERANCE = 2.0**-50  # a midpoint may round to just below the value that it equals in decimal


def thresholds(bins: Bins, feature: np.ndarray, below: np.ndarray, above: np.ndarray, snap: bool) -> np.ndarray:
    """`below` and `above` are the node's nearest bins, or codes. If only missing values lie above, it is infinite.

    A lossless column is cut midway between them, or with `snap` at its highest value up to there, as C4.5 does.
    A lossy one is cut at the middle one of the edges between them: of bins if there are any, and otherwise of steps.
    """
    shift = STEP_BITS * bins.has_steps[feature]
    low = bins.start[feature] + (below >> shift)
    high = bins.start[feature] + (above >> shift)
    middle = midway(bins.upper[low], bins.upper[high])
    exact = _snapped(bins.upper, low, high, middle) if snap else middle
    found = np.where(bins.lossless[feature], exact, bins.upper[(low + high - 1) // 2])
    if len(inside := np.flatnonzero((low == high) & (shift > 0))):
        step = ((below[inside] + above[inside]) // 2) & LAST_STEP
        found[inside] = bins.steps.edge(bins.upper, low[inside], step)
    return np.where(above >> shift == bins.missing[feature], np.inf, found)


def margins(bins: Bins, feature: np.ndarray, above: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """How far the node's values stay from a midway threshold. A lossy column's may lie anywhere in their bins."""
    is_lossless = bins.lossless[feature]
    with np.errstate(invalid="ignore", over="ignore"):
        margin = bins.upper[bins.start[feature] + above * is_lossless] - threshold
    return np.where(is_lossless & np.isfinite(margin), margin, 0)


def _snapped(upper: np.ndarray, low: np.ndarray, high: np.ndarray, middle: np.ndarray) -> np.ndarray:
    limit = middle + SNAP_TOLERANCE * np.abs(np.where(np.isfinite(middle), middle, 0))
    while (high - low > 1).any():
        half = (low + high) // 2
        fits = upper[half] <= limit
        low = np.where(fits, half, low)
        high = np.where(fits, high, half)
    return upper[low]
