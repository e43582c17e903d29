"""Times and whole numbers as float64. Where that would merge them, they are counted from an origin among them."""

import numpy as np
import pandas as pd

from jaxtree.data.schema import EXACT_INTEGERS

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
EXACT_SECONDS = 2**32  # this near the origin, nanoseconds in float64 still tell microseconds apart
HALF_WORD = 2**32


def is_long(values: pd.Series) -> bool:
    """Whether the type is one of integers that float64 may round."""
    return values.dtype.kind in "iu" and values.dtype.itemsize == 8


def need_origin(values: pd.Series) -> np.ndarray:
    """Which values are too fine or too far off to be told apart from 0, or from 1970."""
    if is_long(values):
        integers = _integers(values)
        return (integers > EXACT_INTEGERS) | (integers < -EXACT_INTEGERS)
    if values.dtype.kind not in "mM" or values.dt.unit not in ("ns", "us"):
        return np.zeros(len(values), bool)
    ticks, unit = _ticks(values)
    return values.notna().to_numpy() & (ticks % 1000 != 0 if unit == 1 else np.abs(ticks) > EXACT_SECONDS * 10**6)


def choose(values: pd.Series) -> int:
    """The middle one of the distinct values, if they need an origin, and otherwise 0."""
    if not need_origin(values).any():
        return 0
    if not is_long(values):
        ticks, unit = _ticks(values.dropna())
        return int(np.median(pd.unique(ticks))) // (NANOSECONDS["s"] // unit)
    distinct = values.dropna().drop_duplicates()
    middle = int(np.median(_integers(distinct)))  # it is a float64, so floats are counted from it exactly too
    # Hashes gain nothing from an origin, and small numbers beside them would merge.
    return max(0, middle, key=lambda origin: len(pd.unique(count_integers(distinct, origin))))


def count_integers(values: pd.Series, origin: int) -> np.ndarray:
    """`values - origin`, rounded once. The halves are subtracted apart, as the difference can overflow."""
    high, low = (half.astype(np.float64) for half in np.divmod(_integers(values), HALF_WORD))
    difference = (high - origin // HALF_WORD) * HALF_WORD + (low - origin % HALF_WORD)
    return np.where(values.isna().to_numpy(), np.nan, difference)


def count_nanoseconds(values: pd.Series, origin: int) -> np.ndarray:
    """From an origin in seconds. Whole seconds and the rest are subtracted apart, as the difference can overflow."""
    ticks, unit = _ticks(values)
    seconds, rest = np.divmod(ticks, NANOSECONDS["s"] // unit)
    return np.where(values.isna().to_numpy(), np.nan, (seconds - origin) * 1e9 + rest * unit)


def _integers(values: pd.Series) -> np.ndarray:
    """With 0 for a missing value."""
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.to_numpy(values.dtype.type, na_value=0)


def _ticks(values: pd.Series) -> tuple[np.ndarray, int]:
    """Whole units since 1970 UTC, or of duration, and the nanoseconds in one unit."""
    return values.array.asi8, NANOSECONDS[values.dt.unit]
