"""Where one column's bins end."""

import numpy as np

TAIL_SHARE = 16  # each tail may take one in this many edges
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that float64 holds exactly


def count_values(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a sorted column as float64, without NaN, and how many rows have each or a lower one."""
    known = ordered[: ordered.searchsorted(ordered.dtype.type(np.nan))]
    is_last = np.ones(len(known), bool)
    np.not_equal(known[1:], known[:-1], out=is_last[:-1])
    last = np.flatnonzero(is_last)
    return np.add(known.take(last), 0.0, dtype=np.float64), last + 1  # adding zero turns -0.0 into 0.0


def midway(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A threshold `t` with `below <= t < above`: the midpoint, or `below` where there is none."""
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def lossy_edges(values: np.ndarray, ranks: np.ndarray, n_bins: int) -> np.ndarray:
    """The upper edges of at most `n_bins` bins, for a column with more values than that.

    A frequent value takes a bin alone, some edges run geometrically into both tails, and the other values share the
    remaining bins equally. Cut `i` lies between `values[i]` and `values[i + 1]`.
    """
    total = ranks[-1]
    steps = n_bins // TAIL_SHARE
    depths = max(total / n_bins, 1) ** (np.arange(steps) / max(steps, 1))
    cuts = np.zeros(len(values) - 1, bool)
    tails = np.ceil(np.concatenate([depths, total - depths])).astype(np.int64)
    cuts[ranks.searchsorted(tails).clip(max=len(cuts) - 1)] = True

    counts = np.diff(ranks, prepend=0)
    spare = n_bins - 1 - np.count_nonzero(cuts)
    while spare and counts.max() * (spare + 1) >= ranks[-1] > 0:
        frequent = counts * (spare + 1) >= ranks[-1]
        wider = cuts | frequent[:-1] | frequent[1:]
        if np.count_nonzero(wider) >= n_bins:
            break
        cuts, counts = wider, np.where(frequent, 0, counts)
        spare, ranks = n_bins - 1 - np.count_nonzero(cuts), counts.cumsum()

    quantiles = ranks[-1] * np.arange(1, spare + 1) // (spare + 1)
    cuts[ranks.searchsorted(quantiles).clip(max=len(cuts) - 1)] = True
    at = np.flatnonzero(cuts)
    return np.append(_short_edges(values[at], values[at + 1]), np.inf)


def _short_edges(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Near the midpoint, with few decimals. Any edge between the two will do, and this one is printed."""
    middle = midway(below, above)
    with np.errstate(all="ignore"):
        scale = POWERS_OF_TEN[POWERS_OF_TEN.searchsorted(4 / (above - below)).clip(max=len(POWERS_OF_TEN) - 1)]
        short = np.rint(middle * scale) / scale + 0.0
    return np.where((below < short) & (short < above), short, middle)
