"""One typed column as numbers: at training, where its type is learned, and at prediction, where it is followed."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from jaxtree.data.schema import UNSEEN, Column, Kind

IDENTIFIER_ROWS = 20  # a text column is an identifier if it has this many values
IDENTIFIER_SHARE = 0.9  # and this share of them is distinct

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def from_arrow(values: Any) -> pd.Series:
    """An Arrow column in the pandas type that means the same. pandas' own choice for these is `object`."""
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())  # through text, to round as a parser would
    return values.to_pandas(date_as_object=False, types_mapper={pa.bool_(): pd.BooleanDtype()}.get)


def blank(n_rows: int) -> np.ndarray:
    return np.broadcast_to(np.float32(0), n_rows)


def learn(name: str, values: pd.Series, nominal: bool, guarded: bool) -> tuple[Column, np.ndarray]:
    values = _plain(values)
    dtype = values.dtype
    if types.is_complex_dtype(dtype):
        raise ValueError(f"Complex data not supported, in column {name!r}.")
    if nominal or not (types.is_numeric_dtype(dtype) or dtype.kind in "mM"):
        return _learn_levels(name, values, nominal, guarded)
    if dtype.kind in "mM":
        zone = getattr(dtype, "tz", None)
        kind = Kind.DATE if dtype.kind == "M" else Kind.DURATION
        column = Column(name, kind, origin=_origin(values), zone=zone and str(zone))
        return column, _times(column, values)
    return Column(name, Kind.BOOL if dtype.kind == "b" else Kind.NUMBER), _numbers(values)


def follow(column: Column, values: pd.Series) -> np.ndarray:
    values = _plain(values)
    if column.kind in (Kind.NOMINAL, Kind.ORDINAL):
        codes, levels = _factorize(column.name, values)
        _refuse_other_type(column, levels)
        known = {level: code for code, level in enumerate(column.levels)}
        return _recode(codes, [known.get(level, UNSEEN) for level in levels])
    try:
        return _numbers(values) if column.kind in (Kind.NUMBER, Kind.BOOL) else _times(column, values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} held a {column.kind} in each training row: {error}") from error


def _plain(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.ArrowDtype):
        return from_arrow(pa.array(values.array))
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    return values.sparse.to_dense() if isinstance(values.dtype, pd.SparseDtype) else values


def _numbers(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "mMc":
        raise TypeError(f"it now has the type {values.dtype}.")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return values.to_numpy()
    return values.astype(object if values.dtype == "category" else values.dtype).to_numpy(np.float64, na_value=np.nan)


def _ticks(values: pd.Series) -> tuple[np.ndarray, int]:
    """Whole units since 1970 UTC, or of duration, and the nanoseconds in one unit."""
    return values.array.asi8, NANOSECONDS[values.dt.unit]


def _origin(values: pd.Series) -> int:
    """Counted from 1970, float64 tells microseconds apart. Finer times are counted from the middle of the column."""
    ticks, unit = _ticks(values.dropna())
    return int(np.median(ticks)) // NANOSECONDS["s"] if unit == 1 and (ticks % 1000).any() else 0


def _times(column: Column, values: pd.Series) -> np.ndarray:
    gaps = values.isna().to_numpy()
    if gaps.all():
        return np.full(len(values), np.nan)
    if types.is_numeric_dtype(values.dtype):
        raise TypeError("it now holds numbers.")
    if column.kind is Kind.DURATION:
        values = values if values.dtype.kind == "m" else pd.to_timedelta(values.astype(object))
    else:
        values = values if values.dtype.kind == "M" else pd.to_datetime(values.astype(object), format="ISO8601")
        if (values.dt.tz is None) != (column.zone is None):
            raise ValueError("either both have a time zone or neither has. Use tz_localize to add or drop it.")
    ticks, unit = _ticks(values)
    # Whole seconds and the rest are subtracted apart: the difference in nanoseconds can overflow.
    seconds, rest = np.divmod(ticks, NANOSECONDS["s"] // unit)
    return np.where(gaps, np.nan, (seconds - column.origin) * 1e9 + rest * unit)


def _learn_levels(name: str, values: pd.Series, nominal: bool, guarded: bool) -> tuple[Column, np.ndarray]:
    codes, levels = _factorize(name, values)
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    ordinal = declared and values.dtype.ordered and not nominal
    if guarded and not (nominal or ordinal) and _is_identifier(codes, len(levels)):
        return Column(name, Kind.IGNORED), blank(len(values))
    order = list(range(len(levels))) if declared else _sorting(levels)
    column = Column(name, Kind.ORDINAL if ordinal else Kind.NOMINAL, tuple(levels[code] for code in order))
    return column, _recode(codes, np.argsort(order))


def _factorize(name: str, values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's index in a list of levels; -1 where it is missing."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.codes, values.dtype.categories.tolist()
    try:
        codes, levels = values.factorize()
    except (TypeError, pa.ArrowException) as error:
        raise TypeError(f"Column {name!r} holds values that cannot be levels, such as lists or dicts.") from error
    return codes, levels.tolist()


def _sorting(levels: list[Any]) -> list[int]:
    """The order of the levels by value, so that the order of the rows does not decide their codes."""
    try:
        return sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        return sorted(range(len(levels)), key=lambda code: (type(levels[code]).__name__, str(levels[code])))


def _recode(codes: np.ndarray, new_codes: Any) -> np.ndarray:
    # Code -1 wraps round to the NaN.
    return (
        np.append(new_codes, np.nan).astype(np.float32 if np.max(new_codes, initial=0) < 2**24 else float).take(codes)
    )


def _is_identifier(codes: np.ndarray, n_levels: int) -> bool:
    if n_levels < IDENTIFIER_SHARE * IDENTIFIER_ROWS:
        return False
    n_values = np.count_nonzero(codes >= 0)
    enough = IDENTIFIER_SHARE * n_values
    return n_values >= IDENTIFIER_ROWS and n_levels >= enough and len(np.unique(codes[codes >= 0])) >= enough


def _refuse_other_type(column: Column, levels: list[Any]) -> None:
    """Numbers never equal text, so every row would silently count as an unseen level."""
    before, now = ({isinstance(level, str) for level in found} for found in (column.levels, levels))
    if before and now and not before & now:
        was = "text" if True in before else "not text"
        raise ValueError(f"The levels of column {column.name!r} were {was} in training. Convert it to the same type.")
